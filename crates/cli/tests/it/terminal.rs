//! The binary at a terminal: its questions, its progress and its tables.

use std::io::{Read, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use pty_process::Size;
use pty_process::blocking::{Command, Pty};
use serde_json::{Value, json};
use toolweir_testkit::eventually;
use unicode_width::UnicodeWidthStr;

use crate::{CONFIG, Running, User, audit};

const CONFIRM: &str = "[[policy]]\nmatch = 'notes_create'\nconfirm = true";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";

/// A process with a pseudo-terminal of its own.
struct Session {
    running: Running,
    pty: Arc<Pty>,
    written: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
    /// How much of the output has been waited for.
    seen: usize,
}

struct Ended {
    status: i32,
    /// Every byte that was sent to the terminal.
    raw: String,
    /// What is left on it, with no styles.
    screen: String,
}

impl Session {
    fn start(user: &User, columns: u16, args: &[&str]) -> Self {
        Self::with(user, columns, args, |command| command)
    }

    fn with(
        user: &User,
        columns: u16,
        args: &[&str],
        change: impl FnOnce(Command) -> Command,
    ) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(24, columns)).unwrap();
        let command = Command::new(env!("CARGO_BIN_EXE_toolweir")).args(args).env_clear();
        let command =
            command.env("HOME", user.home()).env("TERM", "xterm").current_dir(user.home());
        let running = Running(change(command).spawn(pts).unwrap());
        let (pty, written) = (Arc::new(pty), Arc::<Mutex<Vec<u8>>>::default());
        let (source, sink) = (Arc::clone(&pty), Arc::clone(&written));
        let reader = std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = (&*source).read(&mut chunk) {
                sink.lock().unwrap().extend(&chunk[..length]);
            }
        });
        Self { running, pty, written, reader, seen: 0 }
    }

    /// Waits for `prompt`, and types `keys`.
    fn answer(mut self, prompt: &str, keys: &str) -> Self {
        eventually(|| {
            let written = self.written.lock().unwrap();
            let found = memchr::memmem::find(&written[self.seen..], prompt.as_bytes());
            found.inspect(|start| self.seen += start + prompt.len()).is_some()
        });
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
        self
    }

    fn end(mut self) -> Ended {
        let status = self.running.exit_status().unwrap();
        self.reader.join().unwrap();
        let raw = String::from_utf8(self.written.lock().unwrap().clone()).unwrap();
        let plain = anstream::adapter::strip_str(&raw).to_string();
        let overwritten = |line: &str| {
            let draw = |under: String, over: &str| {
                over.chars().chain(under.chars().skip(over.chars().count())).collect()
            };
            line.split('\r').fold(String::new(), draw).trim_end().to_owned() + "\n"
        };
        Ended { status, screen: plain.lines().map(overwritten).collect(), raw }
    }
}

impl Ended {
    #[track_caller]
    fn shows(self, status: i32, text: &str) -> Self {
        assert!(
            self.status == status && self.screen.contains(text),
            "{}: {}",
            self.status,
            self.screen
        );
        self
    }

    fn widest(&self) -> usize {
        self.screen.lines().map(UnicodeWidthStr::width).max().unwrap()
    }
}

fn call(user: &User, args: &[&str]) -> Session {
    Session::start(user, 80, &[&["call"], args, &CONFIG].concat())
}

fn titles(user: &User) -> Value {
    let notes = user.run(&["call", "notes_list"]).json();
    notes["notes"].as_array().unwrap().iter().map(|it| it["title"].clone()).collect()
}

#[test]
fn a_confirmation_takes_a_yes_and_nothing_else() {
    let user = User::new();
    user.write("config.toml", CONFIRM);
    for (keys, said) in [
        ("\n", "did not confirm"),
        ("no\n", "did not confirm"),
        (CTRL_D, "did not confirm"),
        (CTRL_C, "cancelled"),
    ] {
        call(&user, &["notes_create", "title=no"]).answer("[y/N]", keys).end().shows(1, said);
    }
    let agreed = call(&user, &["notes_create", "title=\u{1b}[2JTea"]).answer("[y/N]", "sure\n");
    let agreed =
        agreed.answer("[y/N]", "Y\n").end().shows(0, r#"Arguments: {"title": "\u001b[2JTea"}"#);
    assert!(!agreed.raw.contains("\u{1b}[2J"));
    assert!(!call(&user, &["notes_create", "title=Rice", "--yes"]).end().screen.contains("y/N"));
    assert_eq!(titles(&user).as_array().unwrap().len(), 2);
}

#[test]
fn questions_reach_the_terminal_while_arguments_and_the_result_go_through_files() {
    let user = User::new();
    user.write("config.toml", CONFIRM);
    let input = std::fs::File::open(user.write("args", r#"{"title": "Tea"}"#)).unwrap();
    let path = user.home().join("result");
    let output = std::fs::File::create(&path).unwrap();
    let args = [&["call", "notes_create", "--args", "-"], &CONFIG[..]].concat();
    let session = Session::with(&user, 80, &args, |it| it.stdin(input).stdout(output));
    session.answer("[y/N]", "y\n").end().shows(0, "Allow this?");
    let result: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(result["title"], "Tea");

    let args = [&["call", "notes_create", "title=unasked"], &CONFIG[..]].concat();
    Session::with(&user, 80, &args, |it| it.stdin(Stdio::null())).end().shows(1, "--yes");
}

#[test]
fn the_person_s_time_counts_against_the_limit_on_answers_and_not_the_call_s() {
    let user = User::new();
    user.write("config.toml", format!("limits.timeout = '2s'\n{CONFIRM}"));
    user.write("hasty.toml", format!("limits.input_timeout = '2s'\n{CONFIRM}"));
    let patient = call(&user, &["notes_create", "title=Tea"]).answer("[y/N]", "");
    let hasty = ["call", "notes_create", "title=late", "--config", "hasty.toml"];
    let hasty = Session::start(&user, 80, &hasty).answer("[y/N]", "");
    std::thread::sleep(std::time::Duration::from_millis(2100));
    patient.answer("", "y\n").end().shows(0, "Tea");
    hasty.answer("", "y\n").end().shows(1, "input_timeout");
    assert_eq!(titles(&user), json!(["Tea"]));
}

#[cfg(target_os = "linux")]
#[test]
fn progress_keeps_to_one_line_and_gives_way_to_the_command_s_own_text() {
    let user = User::new();
    let script = r#"echo 編集中 $(seq 40); until [ -e go ]; do sleep 0.05; done; printf "\033[2Jdone"; echo careful >&2; exit 3"#;
    user.write("config.toml", format!("commands.work.argv = ['sh', '-c', '{script}']"));
    let session = Session::start(&user, 40, &[&["call", "work"], &CONFIG[..]].concat());
    let session = session.answer("s  編集中 1 2", "");
    user.write("go", "");
    let ended = session.end().shows(
        1,
        " 39 40\n\\u001b[2Jdone\ncareful\nerror: The command failed, with exit code 3.\n",
    );
    assert!(
        ended.screen.starts_with("編集中 1 2") && !ended.screen.contains("work"),
        "{}",
        ended.screen
    );
    let plain = anstream::adapter::strip_str(&ended.raw).to_string();
    assert!(plain.split('\r').filter(|it| it.starts_with("work")).all(|it| it.width() < 40));
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_stops_the_command_and_leaves_its_record() {
    for (rights, effect) in [("", "none"), ("write_paths = ['out']", "failed")] {
        let user = User::new();
        let argv = "argv = ['sh', '-c', 'echo pid=$$.; exec sleep 600']";
        user.write("config.toml", format!("[commands.wait]\ntimeout = '10m'\n{argv}\n{rights}"));
        let ended = call(&user, &["wait"]).answer("pid=", CTRL_C).end().shows(1, "cancelled");
        let pid = ended.raw.split("pid=").nth(1).unwrap().split('.').next().unwrap();
        assert!(!std::path::Path::new("/proc").join(pid).exists(), "{pid} runs on");
        let record = user.run(&["audit", "--json", "-n", "1"]).json();
        assert_eq!([&record["cancelled"], &record["effect"]], [&json!(true), &json!(effect)]);
    }
}

#[test]
fn rows_are_a_table_that_fits_and_leaves_nothing_out() {
    let user = crate::sql::with_shop(User::new());
    let query = |columns, sql: &str| {
        let args = ["call", "--sql", "shop.db", "sql_query", &format!("sql={sql}")];
        Session::start(&user, columns, &args).end()
    };
    let mixed = "select '緑茶' as item, 5 as cents, null as note \
                 union all select 'Tea' || char(27, 10), 1250, 'two words'";
    query(80, mixed).shows(
        0,
        "item         cents  note\n緑茶             5  NULL\nTea\\u001b\\n   1250  two words\n2 rows\n",
    );
    let long = format!("select '{}' as a, 'x' as b, '{}' as c", "茶".repeat(50), "z ".repeat(50));
    for columns in [8, 20, 31, 40, 80] {
        let ended = query(columns, &long).shows(0, "1 row\n");
        assert!(ended.widest() <= columns.into(), "{}", ended.screen);
        assert_eq!(['茶', 'x', 'z'].map(|it| ended.screen.matches(it).count()), [50, 1, 50]);
    }
}

#[test]
fn list_and_audit_are_tables_in_colour_unless_that_is_unwanted() {
    let user = User::new();
    let denied = json!({ "tenant": "東京", "error_class": "denied", "policy": { "rule": "r" }, "latency_us": 2500 });
    user.write("log", audit::line(0, json!({ "target": "e\u{9b}" })) + &audit::line(1, denied));
    let records = "\
time (UTC)           caller      request   took  outcome
2026-07-28 12:00:00  local       e\\u009b  100µs  ok
2026-07-28 12:00:00  東京/local  echo     2.5ms  denied (rule r)
";
    for (args, shown) in [
        (&["list"][..], "  notes_create  effect  title [body]"),
        (&["audit", "--file", "log"], records),
        (
            &["audit", "--file", "log", "--summary"],
            "echo         1       1  2.5ms  2.5ms  2.5ms  2.5ms\n",
        ),
    ] {
        let coloured = Session::start(&user, 80, args).end().shows(0, shown);
        let plain =
            Session::with(&user, 80, args, |it| it.env("NO_COLOR", "1")).end().shows(0, shown);
        assert!(coloured.raw.contains('\u{1b}') && !plain.raw.contains('\u{1b}'));
        assert!(plain.widest() <= 80 && Session::start(&user, 30, args).end().widest() <= 30);
    }
    Session::start(&user, 80, &["audit", "--file", "log", "--json"]).end().shows(0, r#""e\u009b""#);
}
