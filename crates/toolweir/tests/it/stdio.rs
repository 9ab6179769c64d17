//! Framing, concurrency and the end of input.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use toolweir_testkit::{Link, call, cancel, code, text};

use crate::fixture::{limited, server};
use crate::harness::stdio;

fn echo(id: u32, text: &str) -> Value {
    call(id, "echo", json!({ "text": text }))
}

#[test]
fn broken_lines_get_a_parse_error_and_the_rest_are_served() {
    let mut link = stdio(&server().0);
    link.send_raw(format!("\u{feff}{}\r\n{{oops\n\n  \r\n", echo(1, "first")));
    link.send_raw(b"\"\xFF\"\n");
    link.send_raw(format!("{0}{0}\n", echo(2, "two on a line")));
    link.send_raw(echo(3, "@").to_string().replace('@', "\\ud800") + "\n");
    link.send_raw(echo(4, "no line end").to_string());
    let replies = link.finish();
    assert_eq!((text(&replies[0]), text(&replies[5]), replies.len()), ("first", "no line end", 6));
    assert_eq!(replies[1..5].iter().map(code).collect::<Vec<_>>(), [-32700; 4]);
    assert_eq!(
        replies[1..5].iter().map(|it| it.get("id")).collect::<Vec<_>>(),
        [None, None, None, Some(&json!(3))]
    );
}

#[test]
fn a_message_may_arrive_in_pieces_and_a_reply_does_not_wait_for_the_next() {
    let mut link = stdio(&server().0);
    let second = echo(2, "é").to_string();
    let (head, tail) = second.as_bytes().split_at(second.find('é').unwrap() + 1);
    link.send_raw([format!("{}\n", echo(1, "first")).as_bytes(), head].concat());
    assert_eq!(text(&link.next()), "first");
    link.send_raw([tail, b"\n"].concat());
    assert_eq!(text(&link.next()), "é");
}

#[test]
fn an_overlong_line_is_refused_under_its_id_where_that_can_be_found() {
    let mut link = stdio(&limited(|limits| limits.request = 100_000).0);
    let padding = "x".repeat(200_000);
    link.send_raw(
        format!(r#"{{"method":"tools/call","params":{{"a":"{padding}"}},"id":"last"}}"#) + "\n",
    );
    link.send_raw(format!("{}\n{}\n", "[".repeat(50_000), "x".repeat(5_000_000)));
    link.send(&echo(1, "next"));
    let replies = link.finish();
    assert_eq!(
        (replies[..3].iter().map(code).collect::<Vec<_>>(), &replies[0]["id"]),
        (vec![-32600; 3], &json!("last"))
    );
    assert_eq!(text(&replies[3]), "next");
}

#[test]
fn notifications_and_stray_responses_get_no_response() {
    let mut link = stdio(&server().0);
    let mut without_id = echo(1, "");
    without_id.as_object_mut().unwrap().remove("id");
    for message in [
        without_id,
        cancel(99),
        cancel(json!({})),
        json!({ "jsonrpc": "2.0", "method": "nope" }),
        json!({ "jsonrpc": "2.0", "id": 1, "result": {} }),
    ] {
        link.send(&message);
    }
    assert_eq!(link.finish(), [Value::Null; 0]);
}

#[test]
fn cancelling_stops_only_the_call_with_that_very_id() {
    let (server, probe) = server();
    let mut link = stdio(&server);
    link.send(&call(0, "wait", json!({})));
    link.send(&call("0", "wait", json!({})));
    assert_eq!(text(&link.ask(&echo(1, "not held up"))), "not held up");
    link.send(&cancel(0));
    probe.expect(2, 0, 1);
    probe.release(2);
    assert_eq!(link.finish().iter().map(|reply| &reply["id"]).collect::<Vec<_>>(), ["0"]);
}

#[test]
fn a_cancelled_commit_finishes_unanswered_and_is_waited_for_at_the_end() {
    let (server, probe) = server();
    let mut link = stdio(&server);
    link.send(&call(1, "wait_effect", json!({})));
    link.send(&cancel(1));
    link.ask(&echo(2, ""));
    let releaser = probe.clone();
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        releaser.release(1);
    });
    assert_eq!(link.finish(), [Value::Null; 0]);
    assert_eq!(probe.finished.load(SeqCst), 1);
}

#[test]
fn the_end_of_input_does_not_wait_for_a_read_that_never_ends() {
    let (server, probe) = limited(|limits| limits.timeout = toolweir_testkit::PATIENCE * 2);
    let mut link = stdio(&server);
    link.send(&call(1, "wait", json!({})));
    assert_eq!(link.finish().iter().map(code).collect::<Vec<_>>(), [-31503]);
    probe.expect(1, 0, 1);
}

#[test]
fn a_client_may_write_far_more_than_a_pipe_holds_before_it_reads() {
    let mut link = stdio(&server().0);
    let words = "x".repeat(20_000);
    (0..100).for_each(|id| link.send(&echo(id, &words)));
    assert_eq!(
        link.finish().iter().map(|reply| reply["id"].as_u64().unwrap()).collect::<Vec<_>>(),
        Vec::from_iter(0..100)
    );
}

#[test]
fn an_effect_that_outlasts_the_grace_and_the_server_s_time_limit_is_still_answered() {
    let slow = async || tokio::time::sleep(std::time::Duration::from_millis(3300)).await;
    let mut limits = toolweir::Limits::default();
    limits.timeout = std::time::Duration::from_millis(10);
    let tool = toolweir::Tool::effect("slow", slow).timeout(toolweir_testkit::PATIENCE);
    let mut link = stdio(&crate::fixture::builder().0.tool(tool).limits(limits).build().unwrap());
    link.send(&call(1, "slow", json!({})));
    assert_eq!(text(&link.finish()[0]), "Done.");
}

#[test]
fn calls_pause_while_their_client_is_far_behind_and_then_go_on() {
    let (made, limit) = (std::sync::Arc::new(AtomicUsize::new(0)), 16);
    let large = async |toolweir::State(made): toolweir::State<std::sync::Arc<AtomicUsize>>| {
        tokio::task::yield_now().await;
        made.fetch_add(1, SeqCst);
        "x".repeat(8_000_000)
    };
    let builder = crate::fixture::builder().0.tool(toolweir::Tool::read("large", large));
    let mut link = stdio(&builder.with_state(made.clone()).build().unwrap());
    (0..limit).for_each(|id| link.send(&call(id, "large", json!({}))));
    toolweir_testkit::eventually(|| made.load(SeqCst) >= 5);
    std::thread::sleep(std::time::Duration::from_millis(1000));
    assert!(made.load(SeqCst) < limit);
    (0..limit).for_each(|_| assert_eq!(text(&link.next()).len(), 8_000_000));
}
