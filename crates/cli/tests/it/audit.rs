//! `toolweir audit`, in a pipe.

use std::fs::{self, File, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use toolweir_testkit::{Link, call};

use crate::{CONFIG, Ran, Running, User};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

/// A line as a server writes it, but for `changes`.
pub fn line(id: u64, changes: Value) -> String {
    let mut record = json!({
        "era": "modern", "principal": "local", "tenant": null, "policy": { "rule": null },
        "method": "tools/call", "target": "echo", "request_id": id, "trace_id": null, "input_step": 0,
        "latency_us": 100, "error_class": null, "cancelled": false, "effect": "none",
    });
    let record = record.as_object_mut().unwrap();
    record.extend(changes.as_object().unwrap().clone());
    let time = record.remove("time").unwrap_or(format!("2026-07-28T12:00:00.{id:06}Z").into());
    format!("{{\"time\":{time},{}\n", &json!(record).to_string()[1..])
}

fn lines(ids: std::ops::Range<u64>) -> String {
    ids.map(|id| line(id, json!({}))).collect()
}

fn id(line: &str) -> u64 {
    serde_json::from_str::<Value>(line).unwrap()["request_id"].as_u64().unwrap()
}

fn audit(user: &User, args: &str) -> Ran {
    user.run(&[&["audit", "--file", "log"], &Vec::from_iter(args.split_whitespace())[..]].concat())
}

fn ids(user: &User, args: &str) -> Vec<u64> {
    audit(user, &format!("--json {args}")).ok().lines().map(id).collect()
}

fn append(path: &Path, text: &str) {
    OpenOptions::new()
        .append(true)
        .create(true)
        .open(path)
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

#[test]
fn it_finds_the_log_that_a_server_with_the_same_flags_writes() {
    let user = User::new();
    user.run(&["audit"]).fails(1, "no audit log");
    user.write("config.toml", "audit.path = 'logs/mine'");
    for (flags, tool) in [(&[][..], "a"), (&["--state-dir", "s"], "b"), (&CONFIG, "c")] {
        user.run(&[&["call", tool], flags].concat()).fails(1, "Unknown tool");
        let shown = user.run(&[&["audit"], flags].concat()).ok();
        let fields = Vec::from_iter(shown.split('\t'));
        assert_eq!(fields[1..8], ["local", "-", "tools/call", tool, "invalid_params", "none", "-"]);
    }
    user.run_config("audit.path = 'stderr'", &["audit"]).fails(2, "--file -");
}

#[test]
fn each_filter_keeps_its_own_records() {
    let user = User::new();
    let now = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
    let changes = [
        json!({ "time": "2020-01-01T23:59:59.999999Z", "target": "notes_get", "tenant": "acme" }),
        json!({ "time": "2020-01-02T00:00:00.000000Z", "target": "notes_create", "effect": "committed" }),
        json!({ "time": "2020-01-02T12:00:00.000000Z", "error_class": "denied", "policy": { "rule": "embargo" } }),
        json!({ "time": "2020-01-03T00:00:00.000000Z", "method": "resources/read", "target": "notes://1", "trace_id": TRACE }),
        json!({ "time": now, "principal": "a \"b\"", "effect": "unknown" }),
    ];
    user.write("log", String::from_iter((0..).zip(changes).map(|(id, it)| line(id, it))));
    for (args, expected) in [
        ("", &[0, 1, 2, 3, 4][..]),
        ("--since 2020-01-02 --until 2020-01-03", &[1, 2]),
        ("--since 2020-01-02T14:00+02:00 --until 1d", &[2, 3]),
        ("--until 2020-01-02T12:00", &[0, 1]),
        ("--since 2h", &[4]),
        ("--tool notes_*", &[0, 1]),
        ("--tool notes_get --tool notes://?", &[0, 3]),
        ("--method resources/*", &[3]),
        ("--principal a?\"b\"", &[4]),
        ("--tenant *", &[0]),
        ("--rule embargo", &[2]),
        (&format!("--trace 00-{}-00f067aa0ba902b7-01", TRACE.to_uppercase()), &[3]),
        ("--errors", &[2, 4]),
        ("--effects", &[1, 4]),
        ("--errors --effects", &[4]),
        ("--tool notes* -n 2", &[1, 3]),
        ("-n 0", &[]),
    ] {
        assert_eq!(ids(&user, args), expected, "{args}");
    }
    audit(&user, "--since lately").fails(2, "such as 30m");
    audit(&user, "--trace 12").fails(2, "traceparent");
    audit(&user, "--follow --summary").fails(2, "cannot be used");
}

#[test]
fn rotated_files_come_oldest_first_and_the_last_records_are_found_across_them() {
    let user = User::new();
    user.write("log.10", lines(0..2500));
    user.write("log.2", lines(2500..2501).trim_end());
    user.write("log.1", lines(2501..5000));
    for other in ["log.lock", "log.3.gz", "other.4"] {
        user.write(other, lines(0..1));
    }
    // There is no file of the log's own name between a rotation and the next request.
    assert_eq!(ids(&user, ""), Vec::from_iter(0..5000));
    user.write("log", "");
    let all = user.write("all", lines(0..5000));
    for last in [0, 1, 2499, 2500, 2501, 4000, 5000, 9000] {
        let expected = Vec::from_iter(5000u64.saturating_sub(last)..5000);
        assert_eq!(ids(&user, &format!("-n {last}")), expected);
        let mut piped = user.command(&["audit", "--file", "-", "--json", "-n", &last.to_string()]);
        let piped = Ran::of(piped.stdin(File::open(&all).unwrap())).ok();
        assert_eq!(Vec::from_iter(piped.lines().map(id)), expected);
    }
    // Were this read, its damage would be reported.
    let oldest = user.write("log.11", "{\n");
    assert_eq!(ids(&user, "-n 5000").len(), 5000);
    File::options().write(true).open(oldest).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(ids(&user, "--since 2020-01-01").len(), 5000);
}

#[test]
fn damage_is_counted_and_the_server_s_log_is_passed_over() {
    let user = User::new();
    let one = |id| line(id, json!({})).into_bytes();
    let parts: [&[u8]; 12] = [
        "\u{feff}".as_bytes(),
        &lines(0..1).replace('\n', " \r\n\r\n").into_bytes(),
        b"2026-07-28T12:00:00.000000Z  INFO listening on http://127.0.0.1:8080/mcp\n",
        &one(1)[..40],
        b"\n\xff\xfe\n",
        &one(1)[..40],
        &one(1),
        &one(2)[40..],
        &[b'{'; 600_000],
        b"\n",
        &one(2),
        &one(3)[..90],
    ];
    user.write("log", parts.concat());
    for args in ["--json", "--json -n 3"] {
        let ran = audit(&user, args).fails(0, "passed over 6 damaged lines");
        assert_eq!(ran.stdout, lines(0..3));
    }
    user.write("log", "some other file\n");
    audit(&user, "").fails(0, "no line of this is an audit record");
}

#[test]
fn a_client_s_text_cannot_drive_the_terminal_or_forge_a_line() {
    let user = User::new();
    user.run(&["call", "a\u{1b}[2J\u{9b}\u{202e}\tb\nc"]).fails(1, "Unknown tool");
    for args in [&["audit"][..], &["audit", "--summary"]] {
        let shown = user.run(args).ok();
        assert!(shown.contains(r"a\u001b[2J\u009b\u202e\tb\nc"), "{shown}");
    }
}

fn counts(summary: &Value) -> Vec<(&str, u64, u64)> {
    let rows = summary.as_array().unwrap().iter().map(|row| {
        let name = row["tool"].as_str().or(row["method"].as_str()).unwrap_or("(others)");
        (name, row["calls"].as_u64().unwrap(), row["errors"].as_u64().unwrap())
    });
    rows.collect()
}

#[test]
fn the_summary_counts_a_call_once_whatever_records_it_leaves() {
    let user = User::new();
    let config = "audit.path = 'log'\n[[policy]]\nmatch = 'notes_create'\nconfirm = true";
    for _ in 0..2 {
        user.run_config(config, &["call", "notes_create", "title=a", "--yes"]).ok();
    }
    assert_eq!(ids(&user, "").len(), 6);
    let more = [
        json!({ "target": "build", "latency_us": 5 }),
        json!({ "target": "build", "task": "t", "effect": "started" }),
        json!({ "target": "build", "task": "t", "effect": "failed", "latency_us": 9_000_000 }),
        json!({ "target": "old", "era": "legacy", "input_step": 1 }),
        json!({ "target": "old", "era": "legacy", "input_step": 1 }),
        json!({ "method": "resources/read", "target": "notes://1" }),
        json!({ "method": null, "target": null, "error_class": "unauthenticated" }),
    ];
    append(&user.home().join("log"), &more.map(|it| line(0, it)).concat());
    let summary = audit(&user, "--summary --json").json();
    assert_eq!(
        counts(&summary),
        [
            ("notes_create", 2, 0),
            ("old", 2, 0),
            ("build", 1, 1),
            ("resources/read", 1, 0),
            ("(others)", 1, 1)
        ]
    );
    assert_eq!(summary[2]["p50_us"], 9_000_000);
    let effects = audit(&user, "--summary --json --effects").json();
    assert_eq!(counts(&effects), [("notes_create", 2, 0), ("build", 1, 1)]);
}

#[test]
fn the_summary_has_close_percentiles_and_a_bounded_number_of_rows() {
    let user = User::new();
    let made_up =
        (0..3000).map(|n| json!({ "target": format!("t{n}"), "error_class": "invalid_params" }));
    let real = (1..=1000).map(|n| json!({ "latency_us": n * 1000 }));
    let many = (0..5000).map(|n| json!({ "target": format!("u{n}") }));
    user.write("log", String::from_iter(made_up.chain(real).chain(many).map(|it| line(0, it))));
    let summary = audit(&user, "--summary --json").json();
    let rows = counts(&summary);
    assert_eq!(
        (rows.len(), rows[0], rows[5000]),
        (5001, ("echo", 1000, 0), ("(others)", 3001, 2000))
    );
    for (name, exact) in [("p50_us", 500_000), ("p95_us", 950_000), ("p99_us", 990_000)] {
        let given = summary[0][name].as_u64().unwrap();
        assert!((exact..=exact * 102 / 100).contains(&given), "{name} is {given}");
    }
    let text = audit(&user, "--summary --tool echo -n 1").ok();
    assert_eq!(
        text,
        "tool\tcalls\terrors\tp50_us\tp95_us\tp99_us\tmax_us\necho\t1\t0\t1000000\t1000000\t1000000\t1000000\n"
    );
}

struct Follower {
    _running: Running,
    ids: Receiver<u64>,
}

impl Follower {
    fn start(user: &User, args: &[&str]) -> Self {
        let mut command =
            user.command(&[&["audit", "--file", "log", "--json", "-f"], args].concat());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, ids)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().try_for_each(|it| sender.send(id(&it.unwrap()))));
        Self { _running: Running(child), ids }
    }

    fn next(&self) -> u64 {
        self.ids.recv_timeout(Duration::from_secs(60)).unwrap()
    }

    #[track_caller]
    fn shows(&self, expected: std::ops::Range<u64>) {
        for id in expected {
            assert_eq!(self.next(), id);
        }
    }
}

#[test]
fn following_loses_and_repeats_nothing_whatever_happens_to_the_file() {
    let user = User::new();
    let (log, named) = (user.home().join("log"), |name| user.home().join(name));
    let follower = Follower::start(&user, &[]);
    let second = lines(1..2);
    append(&log, &(lines(0..1) + &second[..50]));
    follower.shows(0..1);
    append(&log, &second[50..]);
    follower.shows(1..2);

    append(&log, &lines(2..3));
    fs::rename(&log, named("log.1")).unwrap();
    append(&log, &lines(3..4));
    follower.shows(2..4);
    // A writer had opened it before it was renamed.
    append(&named("log.1"), &lines(4..5));
    follower.shows(4..5);

    // It is truncated, and is longer than before by the time that it is next read.
    fs::write(&log, lines(5..9)).unwrap();
    follower.shows(5..9);

    append(&log, &lines(9..10));
    fs::rename(named("log.1"), named("log.2")).unwrap();
    fs::copy(&log, named("log.1")).unwrap();
    fs::write(&log, lines(10..11)).unwrap();
    follower.shows(9..11);

    fs::remove_file(&log).unwrap();
    append(&log, &lines(11..12));
    follower.shows(11..12);
    fs::rename(&log, named("elsewhere")).unwrap();
    append(&log, &lines(12..13));
    follower.shows(12..13);
}

#[test]
fn following_from_the_last_records_keeps_one_that_is_half_written() {
    let user = User::new();
    let half = lines(3..4);
    user.write("log.1", lines(0..2));
    let log = user.write("log", lines(2..3) + &half[..50]);
    let follower = Follower::start(&user, &["-n", "2"]);
    follower.shows(1..3);
    append(&log, &half[50..]);
    follower.shows(3..4);
}

#[test]
fn following_keeps_up_with_servers_that_rotate_one_file() {
    let user = User::new();
    user.write(
        "config.toml",
        "limits.rate = 'off'\naudit = { path = 'log', max_size = '1KiB', keep = 400 }",
    );
    let follower = Follower::start(&user, &["--effects"]);
    std::thread::scope(|scope| {
        for first in [0, 50] {
            let (running, mut link) = user.serve_stdio(&CONFIG);
            scope.spawn(move || {
                for id in first..first + 50 {
                    link.ask(&call(id, "notes_create", json!({ "title": "a" })));
                }
                drop(link);
                assert_eq!({ running }.exit_status(), Some(0));
            });
        }
    });
    assert!(user.home().join("log.10").exists());
    // Each effect has two lines.
    let mut seen = Vec::from_iter((0..200).map(|_| follower.next()));
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter((0..200).map(|it| it / 2)));
    append(&user.home().join("log"), &line(100, json!({ "effect": "committed" })));
    follower.shows(100..101);
}

#[cfg(target_os = "linux")]
#[test]
fn following_ends_when_its_reader_does_though_nothing_more_is_written() {
    let user = User::new();
    user.write("log", lines(0..1));
    let mut command = user.command(&["audit", "--file", "log", "--follow"]);
    let mut running = Running(command.stdout(Stdio::piped()).spawn().unwrap());
    let first = BufReader::new(running.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.contains("echo"));
    assert_eq!(running.exit_status(), Some(0));
}
