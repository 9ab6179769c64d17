//! Commands in a program that has no helper, as on every system but Linux. The tests of the
//! `toolweir` binary cover those with one.

#![cfg(unix)]

use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};
use toolweir::{Client, Limits, Server, ToolResult};
use toolweir_commands::{Command, Commands};

fn bare(argv: &[&str], params: Value) -> Command {
    let mut command = Command::new("run", argv.iter().copied());
    (command.sandbox, command.params) = (false, serde_json::from_value(params).unwrap());
    command
}

fn run(command: Command, arguments: Value) -> ToolResult {
    let commands = Commands::new([command], None, &Limits::default()).unwrap();
    let server = Server::builder("desk", "1").items(commands.items()).build().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(Client::new(&server).call_tool("run", arguments)).unwrap()
}

fn output(result: &ToolResult) -> Value {
    serde_json::from_str(result.content[0].as_text().unwrap()).unwrap()
}

#[test]
fn a_command_that_needs_a_sandbox_is_disabled() {
    let result = run(Command::new("run", ["true"]), json!({}));
    assert!(result.is_error && result.text().contains("`sandbox = false`"), "{}", result.text());
}

#[test]
fn its_group_and_its_temporary_folder_end_with_it() {
    for (then, code) in [("true", 0), ("wait", 143), ("trap '' TERM; sleep 300", 137)] {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("held");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let script = format!("exec 3>{}; sleep 300 & printf $TMPDIR; {then}", fifo.display());
        let reader = std::thread::spawn(|| std::fs::read(fifo).unwrap());
        let mut command = bare(&["sh", "-c", &script], json!({}));
        command.timeout = Some(Duration::from_secs(1));
        let output = output(&run(command, json!({})));
        assert_eq!(output["exit_code"], code);
        assert!(!std::path::Path::new(output["stdout"].as_str().unwrap()).exists());
        // It ends once no process holds the other end.
        toolweir_testkit::eventually(|| reader.is_finished());
    }
}

proptest! {
    #![proptest_config(toolweir_testkit::seeded(64))]

    #[test]
    fn values_arrive_whole_and_never_as_options(
        first in "[-a{} ]{0,2}",
        rest in prop::collection::vec("[-a{}$'\" \n€]{0,4}", 1..4),
    ) {
        let params = json!({ "a": { "type": "string" }, "rest": { "type": "array" } });
        let command = bare(&["printf", "%s\\0", "{a}{rest}"], params);
        let result = run(command, json!({ "a": first, "rest": rest }));
        let expected = Vec::from_iter(rest.iter().map(|it| format!("{first}{it}\0")));
        prop_assert_eq!(result.is_error, expected.iter().any(|it| it.starts_with('-')));
        if !result.is_error {
            prop_assert_eq!(&output(&result)["stdout"], &expected.concat());
        }
    }

    #[test]
    fn output_is_whole_or_says_exactly_what_it_lacks(text in "[a\"\u{1}€😀]{0,300}", limit in 16..600_usize) {
        let mut command = bare(&["cat"], json!({ "text": { "type": "string" } }));
        (command.stdin, command.max_output) = (Some("text".into()), Some(limit));
        let output = output(&run(command, json!({ "text": text })));
        let kept = output["stdout"].as_str().unwrap();
        let (start, rest) = kept.split_once("\n[").unwrap_or((kept, "0 bytes are left out here]\n"));
        let (left_out, end) = rest.split_once(" bytes are left out here]\n").unwrap();
        prop_assert!(text.starts_with(start) && text.ends_with(end));
        prop_assert_eq!(start.len() + left_out.parse::<usize>().unwrap() + end.len(), text.len());
        prop_assert_eq!(output["truncated"] == true, kept != text);
        prop_assert!(json!([start, end].concat()).to_string().len() <= limit + 2);
    }
}
