//! What a command can reach, and how long it can last.

use std::ffi::OsStr;
use std::io::ErrorKind::WouldBlock;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::Path;

use serde_json::{Value, json};
use toolweir_testkit::{CAPABILITIES, Link, Stdio, call, cancel, eventually, request, text};

use crate::{Ran, Running, User};

/// A server whose tool `run` runs any script, in the folder `project` of its user's home.
struct Project {
    running: Running,
    link: Stdio,
    user: User,
}

struct Outcome {
    code: i64,
    stdout: String,
    /// All the text of the result.
    said: String,
}

const CONFIG: [&str; 2] = ["--config", "project/toolweir.toml"];
const RUN: &str = "[commands.run]\nargv = ['sh', '-c', '{script}']\nparams.script.type = 'string'";

impl Project {
    fn new(settings: &str) -> Self {
        Self::of(User::new(), settings, &[])
    }

    fn of(user: User, settings: &str, flags: &[&str]) -> Self {
        user.write("project/toolweir.toml", format!("{RUN}\n{settings}"));
        user.write("project/src/a.txt", "inside");
        user.write("private/b.txt", "outside");
        let (running, link) = user.serve_stdio(&[&CONFIG, flags].concat());
        Self { running, link, user }
    }

    fn run(&mut self, script: &str) -> Outcome {
        Outcome::of(&self.link.ask(&call(1, "run", json!({ "script": script }))))
    }

    #[track_caller]
    fn allows(&mut self, script: &str) -> String {
        let outcome = self.run(script);
        assert_eq!(outcome.code, 0, "{script}: {}", outcome.said);
        outcome.stdout
    }

    #[track_caller]
    fn denies(&mut self, script: &str, advice: &str) {
        let Outcome { code, said, .. } = self.run(script);
        assert!(code != 0 && said.contains(advice), "{script}: {said}");
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.user.home().join(name)
    }

    /// Starts processes that detach themselves in every way, and gives what marks them.
    fn start_strays(&mut self, then: &str, meta: Value) -> String {
        let mark = format!("300.{}", self.running.0.id());
        let script = format!(
            "trap '' TERM; sleep {mark} & setsid sleep {mark} & (setsid sh -c 'sleep {mark} &' &); {then}"
        );
        let params = json!({ "name": "run", "arguments": { "script": script }, "_meta": meta });
        self.link.send(&request(7, "tools/call", params));
        mark
    }
}

impl Outcome {
    fn of(reply: &Value) -> Self {
        let output: Value = serde_json::from_str(text(reply)).unwrap_or_else(|_| panic!("{reply}"));
        let code = output["exit_code"].as_i64().unwrap();
        assert_eq!(reply["result"]["isError"] == true, code != 0, "{reply}");
        let said = reply["result"]["content"].to_string();
        Self { code, stdout: output["stdout"].as_str().unwrap().into(), said }
    }
}

fn sleepers(mark: &str) -> usize {
    let lines = Path::new("/proc").read_dir().unwrap().flatten();
    let lines = lines.filter_map(|it| std::fs::read(it.path().join("cmdline")).ok());
    lines.filter(|line| *line == format!("sleep\0{mark}\0").as_bytes()).count()
}

fn children(parent: u32) -> Vec<u32> {
    let is_child = |pid: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.contains(&format!("\nPPid:\t{parent}\n"))
    };
    let entries = Path::new("/proc").read_dir().unwrap().flatten();
    entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).filter(is_child).collect()
}

fn signal(name: &str, process: u32) {
    Ran::of(std::process::Command::new("sh").args(["-c", &format!("kill -{name} {process}")])).ok();
}

#[test]
fn by_default_it_reads_its_folder_and_writes_only_a_temporary_one() {
    let mut project = Project::new("");
    assert_eq!(project.allows("cat src/a.txt; ls"), "insidesrc\ntoolweir.toml\n");
    let outside = project.path("private/b.txt");
    symlink(&outside, project.path("project/src/link")).unwrap();
    for script in ["cat ../private/b.txt", "cat src/link", "ls ../private"] {
        project.denies(script, "add that to `read_paths`");
    }
    for script in [
        "echo x > src/a.txt",
        "echo x >> src/a.txt",
        "echo x > new",
        "echo x > ../private/b.txt",
        "truncate -s 0 src/a.txt",
        "rm src/a.txt",
        "mv src/a.txt $TMPDIR",
        "mkdir src/new",
        "ln -s a.txt src/new",
        "mkfifo src/new",
        "echo x > $TMPDIR/../../escaped",
    ] {
        project.denies(script, "`write_paths`");
    }
    assert_ne!(project.run("ln ../private/b.txt $TMPDIR/b").code, 0);
    assert_eq!(project.allows("cat src/a.txt; ls src"), "insidea.txt\nlink\n");

    project.allows("rmdir $TMPDIR; ln -s $PWD/src $TMPDIR");
    let unused = project.allows("printf $TMPDIR");
    assert!(project.path("project/src/a.txt").exists() && !Path::new(&unused).exists());
    let first = project.allows("cd; echo x > f; mkdir -p d/e; chmod 0 d/e d; printf $TMPDIR");
    assert!(!Path::new(&first).exists());
    assert_eq!(project.allows("ls -A $TMPDIR; ls $TMPDIR/.. | wc -l"), "1\n");
}

#[test]
fn modes_owners_and_times_change_only_where_it_may_write() {
    let mut project = Project::new("write_paths = ['out']");
    let state = |path: &Path| path.metadata().map(|it| (it.mode(), it.mtime(), it.ctime_nsec()));
    for file in ["project/src/a.txt", "private/b.txt", "private", "project/toolweir.toml"] {
        let path = project.path(file);
        let (before, name) = (state(&path).unwrap(), path.display());
        for change in ["chmod 777", "touch -d 2001-01-01", "chown $(id -u)"] {
            assert_ne!(project.run(&format!("{change} {name}")).code, 0, "{change} {name}");
            let by_link = format!("ln -sfn {name} out/link; {change} out/link");
            assert_ne!(project.run(&by_link).code, 0, "{by_link}");
        }
        assert_eq!(state(&path).unwrap(), before);
    }
    project.denies(
        "chmod 777 /dev/fd/3 3<src/a.txt || chmod 777 /proc/self/fd/3 3<src/a.txt",
        "a.txt",
    );
    let odd = project.path("project/src").join(OsStr::from_bytes(b"caf\xe9"));
    std::fs::write(odd, "").unwrap();
    project.denies("chmod 777 src/caf*", "`write_paths`");
    project.allows("cd out; touch f; chmod 751 f; touch -d @86400 f; cp -a f g; touch -h link");
    let copy = project.path("project/out/g").metadata().unwrap();
    assert_eq!((copy.mode() & 0o777, copy.mtime()), (0o751, 86400));
}

#[test]
fn paths_widen_what_it_reaches_and_follow_the_disk() {
    let user = User::new();
    user.write("project/.env", "SECRET=1");
    let settings = "read_paths = '../private'\nwrite_paths = ['out']\nhidden_paths = ['.env']";
    let mut project = Project::of(user, settings, &[]);
    assert_eq!(project.allows("cat ../private/b.txt > out/c; cat out/c"), "outside");
    project.denies("echo x > ../private/b.txt", "b.txt; add that to `write_paths`");
    project.denies("cat .env", "hidden_paths");

    for round in ["one", "two"] {
        std::fs::remove_dir_all(project.path("project/out")).unwrap();
        project.user.write(&format!("project/{round}"), round);
        assert_eq!(project.allows(&format!("cp {round} out; cat out/{round}")), round);
    }
    // Whoever writes the project cannot redirect a grant.
    std::fs::remove_dir_all(project.path("project/out")).unwrap();
    symlink("../private", project.path("project/out")).unwrap();
    assert_ne!(project.run("echo x > out/b.txt").code, 0);
    let restarted = project.user.run(&[&["check"][..], &CONFIG].concat());
    restarted.fails(2, "write_paths: out leads out to");
}

#[test]
fn the_server_s_own_files_stay_out_of_any_grant() {
    let user = User::new();
    user.write("project/secrets.env", "TOKEN=hunter2");
    user.write("project/prompts/hello.md", "Hello");
    let settings = "read_paths = ['/']\nenv = ['KEY=hunter2']\nwrite_paths = ['.']\nnetwork = true\n\
                    [server]\nenv_file = 'secrets.env'\n[prompts.team]\ndir = 'prompts'";
    let mut project = Project::of(user, settings, &["--state-dir", "project/src/state"]);
    project.allows("echo more >> src/a.txt; cat prompts/hello.md ../private/b.txt");
    assert!(project.path("project/src/state/store.db").exists());
    let server = project.running.0.id();
    for script in [
        "cat toolweir.toml",
        "cat secrets.env",
        "cat src/state/store.db",
        "cat src/state/audit.jsonl",
        "echo '[commands.more]' >> toolweir.toml",
        "mv src/a.txt toolweir.toml",
        "mv src moved",
        "mv ../project ../moved",
        "ln toolweir.toml $TMPDIR/config",
        "echo x > prompts/hello.md",
        "echo x > prompts/new.md",
        "chmod 0 .",
        &format!("cat /proc/{server}/environ"),
        &format!("cat /proc/{server}/mem"),
        &format!("cat /proc/{server}/cwd/project/secrets.env"),
        "cat /proc/$PPID/environ",
    ] {
        let outcome = project.run(script);
        assert!(outcome.code != 0 && outcome.stdout.is_empty(), "{script}: {}", outcome.said);
    }
    project.denies(&format!("touch {}", project.path("project/new").display()), "move that out");

    for (setting, cause) in [
        ("read_paths = ['src/state']", "which no command may read"),
        ("write_paths = ['toolweir.toml']", "which no command may change"),
        ("write_paths = ['/']", "overlaps /proc"),
    ] {
        project.user.write("project/toolweir.toml", format!("{RUN}\n{setting}"));
        let flags = [&["check", "--state-dir", "project/src/state"][..], &CONFIG].concat();
        project.user.run(&flags).fails(2, cause);
    }
}

#[test]
fn the_config_is_read_only_if_it_can_hold_no_secret_or_is_named() {
    for (settings, is_read) in [
        ("env = ['HOME']", true),
        ("hidden_paths = 'toolweir.toml'", false),
        ("env.TOKEN = 'hunter2'", false),
        ("[store]\nurl = 'sqlite:../store/s.db'", false),
        ("[auth.keys.a]\nsecret = 'a-secret-that-is-long-enough-for-a-key'\nscopes = []", false),
        ("env.TOKEN = 'hunter2'\nread_paths = 'toolweir.toml'", true),
    ] {
        let mut project = Project::new(settings);
        assert_eq!(project.run("grep -r commands .").code == 0, is_read, "{settings}");
    }
}

#[test]
fn advice_says_what_is_really_lacking() {
    let user = User::new();
    user.write("project/sub/.env", "SECRET=1");
    let settings = "cwd = 'sub'\nhidden_paths = '.env'\nwrite_paths = ['sub/dist', 'sub/a.lock']";
    let mut project = Project::of(user, settings, &[]);
    project.denies("cat .env", ".env is hidden");
    project.denies("rm -r dist", "sub/dist; that takes");
    project.denies("echo > a.lock", "must exist first");
    project.denies("echo > $PWD/b", "project/sub in `write_paths`");
    project.denies("ls /dev/fd/ /proc/self/fd", "add /proc to `read_paths`");
    // To make, a folder that was created for the run is out of date.
    project.allows("[ dist -ot /proc/self ] && ! [ -e a.lock ]");
    std::fs::remove_dir_all(project.allows("dirname $TMPDIR").trim()).unwrap();
    project.allows("touch $TMPDIR/new");
}

#[test]
fn a_config_behind_a_link_cannot_be_swapped() {
    let user = User::new();
    user.write("real/toolweir.toml", format!("{RUN}\nwrite_paths = ['${{HOME}}/links']"));
    std::fs::create_dir(user.home().join("links")).unwrap();
    symlink("../real", user.home().join("links/current")).unwrap();
    let args =
        ["call", "--config", "links/current/toolweir.toml", "run", "script=rm ../links/current"];
    user.run(&args).fails(1, "Permission denied");
}

#[test]
fn it_inherits_no_variable_and_no_descriptor() {
    let user = User::new();
    let settings = "env = ['PASSED', 'UNSET', 'SET=${PASSED}!']";
    user.write("project/toolweir.toml", format!("{RUN}\n{settings}"));
    let secret = user.write("secret", "hunter2");
    let line = r#"exec "$0" call --config project/toolweir.toml run "script=$1" 7<secret"#;
    let run = |script| {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", line, env!("CARGO_BIN_EXE_toolweir"), script]).current_dir(user.home());
        Ran::of(shell.env("HOME", user.home()).env("PASSED", "yes").env("TOKEN", &secret))
    };
    let names = run("env | cut -d= -f1 | grep -v -x -e PWD -e SHLVL -e _ | sort; echo $SET").json();
    assert_eq!(names["stdout"], "HOME\nLANG\nPASSED\nPATH\nSET\nTMPDIR\nyes!\n");
    run("cat <&7").fails(1, "Bad file descriptor");
}

/// No program that every machine has can do all of this, so the test below runs itself as a command.
fn probe_sockets(places: &str) -> ! {
    let [tcp, udp, unix, datagram, name] = Vec::from_iter(places.split(' '))[..] else { panic!() };
    let name = SocketAddr::from_abstract_name(name).unwrap();
    let reached = [
        std::net::TcpStream::connect(tcp).is_ok(),
        UdpSocket::bind("127.0.0.1:0").and_then(|it| it.send_to(b"x", udp)).is_ok(),
        std::os::unix::net::UnixStream::connect(unix).is_ok(),
        UnixDatagram::pair().and_then(|(it, _)| it.send_to(b"x", datagram)).is_ok(),
        std::os::unix::net::UnixStream::connect_addr(&name).is_ok(),
    ];
    std::os::unix::net::UnixStream::pair().unwrap();
    panic!("connect: reached {reached:?}; {}", std::io::Error::from_raw_os_error(13));
}

#[test]
fn it_connects_only_as_far_as_its_network_goes() {
    if let Ok(places) = std::env::var("SOCKETS") {
        probe_sockets(&places);
    }
    for (network, ip, unix, advice) in [
        ("false", false, false, r#"`network = \"ip\"`"#),
        ("'ip'", true, false, "`network = true`"),
        ("true", true, true, ""),
    ] {
        let user = User::new();
        let [stream, datagram] = ["stream", "datagram"].map(|it| user.home().join(it));
        let name = stream.to_str().unwrap();
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let _listeners = (
            UnixListener::bind(&stream).unwrap(),
            UnixDatagram::bind(&datagram).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap(),
        );
        let (tcp_at, udp_at) = (tcp.local_addr().unwrap(), udp.local_addr().unwrap());
        let config = format!(
            "[commands.probe]\nargv = [{:?}, 'sandbox::it_connects_only']\n\
             env.SOCKETS = '{tcp_at} {udp_at} {name} {} {name}'\nnetwork = {network}",
            std::env::current_exe().unwrap(),
            datagram.display(),
        );
        let printed = user.run_config(&config, &["call", "--json", "probe"]).stdout;
        let expected = format!("reached {:?}", [ip, ip, unix, unix, unix]);
        assert!(printed.contains(&expected) && printed.contains(advice), "{network}: {printed}");
        tcp.set_nonblocking(true).unwrap();
        assert_eq!(tcp.accept().is_err_and(|it| it.kind() == WouldBlock), !ip);
    }
}

#[test]
fn nothing_outlives_its_call() {
    for settings in ["", "write_paths = ['out']", "sandbox = false"] {
        let mut project = Project::new(&format!("timeout = '1s'\n{settings}"));
        let mark = project.start_strays("sleep 0.2", json!({}));
        assert_eq!((Outcome::of(&project.link.next()).code, sleepers(&mark)), (0, 0));

        project.start_strays("yes", json!({}));
        let Outcome { code, stdout, said } = Outcome::of(&project.link.next());
        assert_eq!((code, sleepers(&mark)), (137, 0));
        assert!(said.contains("time limit of 1s") && stdout.len() < 40 << 10, "{settings}");
    }
}

#[test]
fn a_process_that_keeps_forking_is_caught() {
    let mut project = Project::new("write_paths = ['out']");
    let hop = "echo x >> out/hops; [ $1 -lt 5000 ] && setsid sh out/hop $(($1 + 1)) &";
    project.allows(&format!("echo '{hop}' > out/hop; sh out/hop 0; sleep 0.1"));
    let hops = project.allows("wc -l < out/hops");
    assert_eq!(project.allows("sleep 0.2; wc -l < out/hops"), hops);
}

#[test]
fn nothing_outlives_a_cancellation() {
    for settings in ["", "write_paths = ['out']"] {
        let mut project = Project::new(&format!("timeout = '5m'\n{settings}"));
        let mark = project.start_strays("yes", json!({}));
        eventually(|| sleepers(&mark) == 3);
        project.link.send(&cancel(7));
        eventually(|| sleepers(&mark) == 0);

        let tasks =
            json!({ CAPABILITIES: { "extensions": { "io.modelcontextprotocol/tasks": {} } } });
        project.start_strays("wait", tasks.clone());
        let task = project.link.next()["result"]["taskId"].clone();
        eventually(|| sleepers(&mark) == 3);
        project.link.ask(&request(8, "tasks/cancel", json!({ "taskId": task, "_meta": tasks })));
        eventually(|| sleepers(&mark) == 0);
        assert_eq!(project.allows("echo again"), "again\n");
    }
}

#[test]
fn nothing_outlives_the_server() {
    let endings: [fn(&mut Project); 3] = [
        |project| drop(project.link.finish()),
        |project| project.running.terminate(),
        |project| project.running.0.kill().unwrap(),
    ];
    std::thread::scope(|scope| {
        for end in endings {
            scope.spawn(move || {
                let mut project = Project::new("timeout = '5m'\nwrite_paths = ['out']");
                let scratch = project.allows("printf $TMPDIR");
                let mark = project.start_strays("wait", json!({}));
                eventually(|| sleepers(&mark) == 3);
                end(&mut project);
                if project.running.exit_status().is_some() {
                    assert_eq!(sleepers(&mark), 0);
                }
                eventually(|| {
                    sleepers(&mark) == 0 && !Path::new(&scratch).parent().unwrap().exists()
                });
            });
        }
    });
}

#[test]
fn nothing_outlives_its_runner_and_a_lost_helper_is_reported() {
    let mut project = Project::new("");
    for name in ["KILL", "STOP"] {
        let mark = project.start_strays("wait", json!({}));
        eventually(|| sleepers(&mark) == 3);
        signal(name, children(children(project.running.0.id())[0])[0]);
        assert!(text(&project.link.next()).contains("the process that watched it died"));
        eventually(|| sleepers(&mark) == 0);
    }
    let helper = children(project.running.0.id())[0];
    eventually(|| children(helper).is_empty());
    signal("KILL", helper);
    eventually(|| {
        text(&project.link.ask(&call(1, "run", json!({ "script": "" })))).contains("restart")
    });
}

#[test]
fn a_program_that_is_replaced_or_missing_is_looked_for_on_each_run() {
    let user = User::new();
    user.write("config.toml", "commands.build.argv = ['./build.sh']");
    user.run(&["check", "--config", "config.toml"]).fails(1, "");
    let (_running, mut link) = user.serve_stdio(&["--config", "config.toml"]);
    let mut said = || text(&link.ask(&call(1, "build", json!({})))).to_owned();
    assert!(said().contains("./build.sh was not found"));
    for word in ["first", "second"] {
        let _ = std::fs::remove_file(user.home().join("build.sh"));
        // Written by another process, as a file that a sibling test's fork holds open cannot run.
        let write = format!("printf '#!/bin/sh\\necho {word}' > build.sh");
        Ran::of(std::process::Command::new("sh").args(["-c", &write]).current_dir(user.home()))
            .ok();
        assert!(said().contains("./build.sh is not executable"));
        std::fs::set_permissions(user.home().join("build.sh"), PermissionsExt::from_mode(0o755))
            .unwrap();
        assert!(said().contains(word));
    }
}

#[test]
fn a_confined_server_keeps_its_runner_even_if_its_idle_folder_is_swept_away() {
    let mut project = Project::new("");
    let first = project.run("echo $PPID $TMPDIR").stdout;
    let (runner, scratch) = first.trim().split_once(' ').unwrap();
    let base = Path::new(scratch).parent().unwrap();
    base.read_dir().unwrap().for_each(|it| std::fs::remove_dir(it.unwrap().path()).unwrap());
    assert_eq!(project.run("touch $TMPDIR/a && echo $PPID").stdout.trim(), runner);
    std::fs::remove_dir_all(base).unwrap();
    assert_eq!(project.run("touch $TMPDIR/a").code, 0);
}
