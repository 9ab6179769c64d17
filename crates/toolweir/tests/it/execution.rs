//! While a handler runs: progress, logs, deadlines, cancellation and panics.

use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};
use toolweir::{Caller, Cancellation, Client, Log, Progress, Resource, Scopes, State, Tool};
use toolweir_testkit::{Link, PATIENCE, call, cancel, code, request, text};

use crate::fixture::{builder, limited, server, serving, wait};
use crate::harness::{RUNTIME, Served, on_both, stdio};

const BRIEF: Duration = Duration::from_millis(30);

fn with_meta(tool: &str, meta: Value) -> Value {
    request(1, "tools/call", json!({ "name": tool, "_meta": meta }))
}

#[test]
fn progress_goes_only_to_a_request_that_asked_and_only_forwards() {
    on_both(&server().0, |link| {
        let messages = link.ask_all(&with_meta("chatty", json!({ "progressToken": "p" })));
        assert_eq!(
            messages[0]["params"],
            json!({ "progressToken": "p", "progress": 1, "total": 2, "message": "half" })
        );
        assert_eq!(
            messages[1]["params"],
            json!({ "progressToken": "p", "progress": 2, "total": 2 })
        );
        assert_eq!(text(&messages[2]), "done");
        assert_eq!(text(&link.ask(&call(2, "chatty", json!({})))), "done");
    });
}

#[test]
fn log_messages_go_only_to_a_request_that_asked_at_its_level() {
    on_both(&server().0, |link| {
        let mut levels = |least: &str| {
            let mut messages = link.ask_all(&with_meta(
                "chatty",
                json!({ "io.modelcontextprotocol/logLevel": least }),
            ));
            messages.pop();
            messages.iter().map(|it| it["params"]["level"].clone()).collect::<Vec<_>>()
        };
        assert_eq!(levels("debug"), ["debug", "warning"]);
        assert_eq!(levels("warning"), ["warning"]);
        assert_eq!(levels("error"), [""; 0]);
    });
}

#[test]
fn an_observing_client_sees_progress_and_logs_in_order() {
    let (sender, seen) = mpsc::channel();
    let client = Client::new(&server().0).observing(move |it| sender.send(it).unwrap());
    assert_eq!(RUNTIME.block_on(client.call_tool("chatty", json!({}))).unwrap().text(), "done");
    let gist = |it: Value| it["params"].get("progress").unwrap_or(&it["params"]["data"]).clone();
    let seen: Value = seen.try_iter().map(gist).collect();
    assert_eq!(seen, json!([1, "detail", { "disk": "low" }, 2]));
}

#[test]
fn a_handler_sees_all_that_is_known_of_its_caller() {
    let whoami = async |it: Caller| {
        json!([it.issuer(), it.subject(), it.tenant(), it.purpose(), it.claims()]).to_string()
    };
    let caller = Caller::new("issuer", "subject", Scopes::All)
        .with_tenant("tenant")
        .with_purpose("audit")
        .with_claims([("level".to_owned(), json!(3))].into_iter().collect());
    let client = Client::new(&serving([Tool::read("whoami", whoami)])).as_caller(caller);
    assert_eq!(
        RUNTIME.block_on(client.call_tool("whoami", json!({}))).unwrap().text(),
        r#"["issuer","subject","tenant","audit",{"level":3}]"#
    );
}

#[test]
fn a_flood_of_progress_or_logs_is_bounded_and_says_so() {
    let flood = async |progress: Progress, log: Log| {
        (1..=100_000).for_each(|n| progress.report(n.into(), Some(100_000.0), None));
        (0..100_000).for_each(|_| log.info("x".repeat(100)));
    };
    let meta = json!({ "progressToken": 1, "io.modelcontextprotocol/logLevel": "info" });
    let messages = stdio(&serving([Tool::read("flood", flood)])).ask_all(&with_meta("flood", meta));
    let reports: Vec<_> =
        messages.iter().filter_map(|it| it["params"]["progress"].as_u64()).collect();
    assert!(reports.len() < 1000 && reports.ends_with(&[100_000]) && messages.len() < 10_000);
    assert!(messages[messages.len() - 2]["params"]["data"].as_str().unwrap().contains("dropped"));
}

#[test]
fn a_call_past_its_deadline_is_stopped_and_names_the_limit() {
    let (builder, probe) = builder();
    let server = builder
        .tool(Tool::read("brief", wait).timeout(BRIEF))
        .tool(Tool::effect("brief_effect", wait).timeout(BRIEF))
        .resource(Resource::new("test://brief", "brief", wait).timeout(BRIEF))
        .build()
        .unwrap();
    on_both(&server, |link| {
        assert_eq!(
            text(&link.ask(&call(1, "brief", json!({})))),
            "Stopped at the time limit of 30ms."
        );
        assert!(
            text(&link.ask(&call(2, "brief_effect", json!({}))))
                .contains("The effect may have happened")
        );
        assert_eq!(
            code(&link.ask(&request(3, "resources/read", json!({ "uri": "test://brief" })))),
            -32603
        );
    });
    probe.expect(6, 0, 6);
}

#[test]
fn work_outside_the_handler_hears_of_a_deadline_and_of_a_cancellation() {
    let spawn = async |State(stopped): State<mpsc::Sender<()>>, cancellation: Cancellation| {
        tokio::spawn(async move {
            cancellation.cancelled().await;
            stopped.send(())
        });
        std::future::pending::<()>().await
    };
    let (sender, stopped) = mpsc::channel::<()>();
    let tools = [
        Tool::read("brief", spawn).timeout(BRIEF),
        Tool::effect("long", spawn).timeout(PATIENCE * 2),
    ];
    let mut link = stdio(&builder().0.items(tools).with_state(sender).build().unwrap());
    link.ask(&call(1, "brief", json!({})));
    stopped.recv_timeout(PATIENCE).unwrap();
    link.send(&call(2, "long", json!({})));
    link.send(&cancel(2));
    stopped.recv_timeout(PATIENCE).unwrap();
}

#[test]
fn a_closed_stream_cancels_a_read_but_not_a_commit() {
    let (server, probe) = server();
    let served = Served::new(&server);
    let streams = ["wait", "wait_effect"]
        .map(|tool| served.client().post(&with_meta(tool, json!({ "progressToken": 1 }))));
    assert!(streams.iter().all(|stream| stream.is_stream()));
    probe.expect(2, 0, 0);
    drop(streams);
    probe.expect(2, 0, 1);
    probe.release(1);
    probe.expect(2, 1, 1);
}

#[test]
fn a_panic_or_an_internal_error_fails_one_request_and_tells_the_client_nothing() {
    async fn late() -> &'static str {
        tokio::task::yield_now().await;
        panic!("hunter2")
    }
    let at_once = || -> std::future::Ready<String> { panic!("hunter2") };
    let io = async || Err::<String, _>(std::io::Error::other("hunter2"));
    let tools = [
        Tool::read("at_once", at_once),
        Tool::read("late", late),
        Tool::effect("effect", late),
        Tool::read("io", io),
    ];
    on_both(&builder().0.items(tools).build().unwrap(), |link| {
        for tool in ["at_once", "late", "effect", "io"] {
            let reply = link.ask(&call(1, tool, json!({})));
            assert!(
                reply["result"]["isError"] == true && !reply.to_string().contains("hunter2"),
                "{reply}"
            );
            assert_eq!(text(&link.ask(&call(2, "echo", json!({ "text": "alive" })))), "alive");
        }
    });
}

#[test]
fn past_the_limit_on_calls_in_flight_http_refuses_and_stdio_waits() {
    let (server, probe) = limited(|limits| limits.in_flight = 2);
    let (mut pipe, served) = (stdio(&server), Served::new(&server));
    (0..3).for_each(|id| pipe.send(&call(id, "wait", json!({}))));
    probe.expect(2, 0, 0);
    toolweir_testkit::eventually(|| {
        served.client().post(&call(1, "array", json!({}))).status == 503
    });
    let refused = served.client().post(&call(1, "array", json!({})));
    assert_eq!((refused.header("retry-after").is_some(), refused.refusal()), (true, (503, -31503)));
    probe.release(3);
    assert_eq!([(); 3].map(|()| text(&pipe.next()).to_owned()), ["released"; 3]);
}
