//! Clients that open with `initialize`, on both transports.

use std::time::Duration;

use serde_json::{Value, json};
use toolweir::{Ask, ClientCapabilities, Tool};
use toolweir_testkit::{
    Link, MODERN, VERSION, bare, call, cancel, code, initialize, request, text,
};

use crate::fixture::{INTERVIEWED, accept, answer, builder, limited, server};
use crate::harness::{Served, on_both, stdio};
use crate::subscriptions::add_tool;

pub const LATEST: &str = "2025-11-25";

pub fn open(link: &mut dyn Link, revision: &str) -> Value {
    let result =
        link.ask(&initialize(revision, ClientCapabilities::ALL.to_value()))["result"].take();
    link.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    result
}

pub fn old_call(id: u32, name: &str, arguments: Value) -> Value {
    bare(id, "tools/call", json!({ "name": name, "arguments": arguments }))
}

pub fn respond(question: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": question["id"], "result": result })
}

#[test]
fn initialize_settles_on_a_revision_that_the_transport_has() {
    let (server, _) = server();
    let served = Served::new(&server);
    for (asked, on_stdio, on_http) in [
        (LATEST, LATEST, LATEST),
        ("2025-06-18", "2025-06-18", "2025-06-18"),
        ("2025-03-26", "2025-03-26", "2025-03-26"),
        ("2024-11-05", "2024-11-05", LATEST),
        (MODERN, LATEST, LATEST),
        ("1999-01-01", LATEST, LATEST),
    ] {
        assert_eq!(open(&mut stdio(&server), asked)["protocolVersion"], on_stdio);
        let result = open(&mut served.client(), asked);
        assert_eq!(
            [&result["protocolVersion"], &result["serverInfo"]["name"], &result["instructions"]],
            [on_http, "test", "Be brief."]
        );
    }
    on_both(&server, |link| assert_eq!(code(&link.ask(&bare(1, "initialize", json!({})))), -32602));
}

#[test]
fn a_modern_request_never_enters_the_adapter_before_or_after_initialize() {
    on_both(&server().0, |link| {
        for _ in ["before", "after"] {
            assert_eq!(link.ask(&call(1, "array", json!({})))["result"]["resultType"], "complete");
            assert_eq!(code(&link.ask(&request(2, "ping", json!({})))), -32601);
            assert_eq!(
                code(&link.ask(&request(3, "initialize", json!({ "protocolVersion": LATEST })))),
                -32601
            );
            assert_eq!(
                code(&link.ask(&call(4, "greet", json!({})))),
                -32021,
                "the session's capabilities were used"
            );
            assert_eq!(
                code(&link.ask(&bare(5, "tools/list", json!({ "_meta": { VERSION: MODERN } })))),
                -32602
            );
            assert_eq!(
                code(&link.ask(&request(6, "resources/read", json!({ "uri": "test://none" })))),
                -32602
            );
            assert_eq!(
                text(&link.ask(&call(7, "chatty", json!({})))),
                "done",
                "the session's log level was used"
            );
            open(link, LATEST);
            link.ask(&bare(8, "logging/setLevel", json!({ "level": "debug" })));
        }
    });
}

#[test]
fn legacy_replies_hold_only_what_their_revision_has() {
    let modern = ["resultType", "ttlMs", "cacheScope", "io.modelcontextprotocol"];
    let newer = [
        ("2025-11-25", &["icons"][..]),
        (
            "2025-06-18",
            &["\"title\"", "structuredContent", "outputSchema", "resource_link", "lastModified"],
        ),
        ("2025-03-26", &["readOnlyHint", "\"type\":\"audio\""]),
    ];
    for revision in [LATEST, "2025-06-18", "2025-03-26", "2024-11-05"] {
        on_both(&server().0, |link| {
            let mut replies = vec![open(link, revision)];
            let revision = replies[0]["protocolVersion"].as_str().unwrap().to_owned();
            for (method, params) in [
                ("ping", json!({})),
                ("tools/list", json!({})),
                ("prompts/list", json!({})),
                ("resources/list", json!({})),
                ("resources/templates/list", json!({})),
                ("resources/read", json!({ "uri": "test://fixed" })),
                ("tools/call", json!({ "name": "content" })),
                ("tools/call", json!({ "name": "object", "arguments": { "text": "" } })),
            ] {
                replies.push(link.ask(&bare(1, method, params)).get("result").unwrap().clone());
            }
            let all = json!(replies).to_string();
            modern.iter().for_each(|field| assert!(!all.contains(field), "{field} in {revision}"));
            for (since, fields) in newer {
                fields.iter().for_each(|field| {
                    assert_eq!(all.contains(field), *revision >= *since, "{field} in {revision}")
                });
            }
        });
    }
}

#[test]
fn output_that_is_not_an_object_comes_as_text_alone() {
    on_both(&server().0, |link| {
        open(link, LATEST);
        let listed = link.ask(&bare(1, "tools/list", json!({})))["result"]["tools"][0].take();
        assert_eq!((&listed["name"], listed.get("outputSchema")), (&json!("array"), None));
        assert_eq!(
            link.ask(&old_call(2, "array", json!({})))["result"],
            json!({ "content": [{ "type": "text", "text": "[1,2]" }] })
        );
    });
}

#[test]
fn a_changed_list_is_shaped_afresh() {
    let (server, _) = server();
    let served = Served::new(&server);
    let mut client = served.client();
    open(&mut client, LATEST);
    let mut count = || {
        client.ask(&bare(1, "tools/list", json!({})))["result"]["tools"].as_array().unwrap().len()
    };
    let before = count();
    add_tool(&server);
    assert_eq!(count(), before + 1);
}

#[test]
fn both_eras_pass_the_same_guards_and_errors_have_their_era_s_codes() {
    on_both(&limited(|limits| limits.result = 5000).0, |link| {
        open(link, LATEST);
        assert!(
            text(&link.ask(&old_call(1, "echo", json!({ "txt": "" })))).contains("did you mean")
        );
        assert!(
            text(&link.ask(&old_call(2, "echo", json!({ "text": "x".repeat(6000) }))))
                .contains("result limit")
        );
        assert_eq!(
            code(&link.ask(&bare(3, "resources/read", json!({ "uri": "test://none" })))),
            -32002
        );
        for method in ["server/discover", "subscriptions/listen", "completion/complete"] {
            assert_eq!(code(&link.ask(&bare(4, method, json!({})))), -32601);
        }
    });
}

#[test]
fn questions_become_requests_and_the_handler_is_written_once() {
    on_both(&server().0, |link| {
        open(link, LATEST);
        let form = link.ask(&old_call(1, "interview", json!({})));
        link.send(&respond(&form, answer(&form)));
        let together = [(); 3].map(|()| link.next());
        assert!(together[2]["params"]["elicitationId"].is_string());
        together.iter().rev().for_each(|question| link.send(&respond(question, answer(question))));
        assert_eq!(text(&link.next()), INTERVIEWED);

        let form = link.ask(&bare(2, "prompts/get", json!({ "name": "greet" })));
        let prompt = link.ask(&respond(&form, json!({ "action": "decline" })));
        assert_eq!(prompt["result"]["messages"][0]["content"]["text"], "declined");

        let form = link.ask(&old_call(3, "greet", json!({})));
        let failed = link.ask(&json!({ "jsonrpc": "2.0", "id": form["id"], "error": { "code": -1, "message": "no screen" } }));
        assert!(failed["error"]["message"].as_str().unwrap().contains("no screen"));
    });
}

#[test]
fn a_client_that_cannot_answer_is_never_asked() {
    for (revision, capabilities) in
        [(LATEST, json!({})), ("2025-03-26", json!({ "elicitation": {} }))]
    {
        on_both(&server().0, |link| {
            link.ask(&initialize(revision, capabilities.clone()));
            let reply = link.ask(&old_call(1, "confirmed", json!({})));
            assert!(
                reply["result"]["isError"] == true && text(&reply).contains("elicitation"),
                "{reply}"
            );
            assert_eq!(
                code(&link.ask(&bare(2, "prompts/get", json!({ "name": "greet" })))),
                -32600
            );
        });
    }
}

#[test]
fn a_form_is_restated_for_the_first_revision_with_forms() {
    let form = |field: Value| {
        move |ask: Ask| {
            std::future::ready(
                ask.form_with_schema("f", "?", &json!({ "properties": { "f": field } }))
                    .map(|_| ""),
            )
        }
    };
    let titled = json!([{ "const": "s", "title": "Small" }]);
    let tools = [
        Tool::read("one", form(json!({ "type": "string", "oneOf": titled }))),
        Tool::read("many", form(json!({ "type": "array", "items": { "anyOf": titled } }))),
    ];
    let mut link = stdio(&builder().0.items(tools).build().unwrap());
    open(&mut link, "2025-06-18");
    assert!(text(&link.ask(&old_call(1, "many", json!({})))).contains(LATEST));
    let field = link.ask(&old_call(2, "one", json!({})))["params"]["requestedSchema"]["properties"]
        ["f"]
        .take();
    assert_eq!(field, json!({ "type": "string", "enum": ["s"], "enumNames": ["Small"] }));
}

#[test]
fn waiting_for_a_person_has_its_own_limit_and_does_not_use_up_the_deadline() {
    let brief = Duration::from_millis(50);
    let mut link = stdio(&limited(|limits| limits.timeout = brief).0);
    open(&mut link, LATEST);
    let form = link.ask(&old_call(1, "greet", json!({})));
    std::thread::sleep(brief * 3);
    assert_eq!(text(&link.ask(&respond(&form, accept("Ada")))), "Hello, Ada");

    on_both(&limited(|limits| (limits.input_timeout, limits.streams) = (brief, 2)).0, |link| {
        open(link, LATEST);
        for id in 0..3 {
            let form = link.ask(&old_call(id, "greet", json!({})));
            assert_eq!(link.next()["params"]["requestId"], form["id"], "the question is withdrawn");
            assert!(link.next()["error"]["message"].as_str().unwrap().contains("No answer came"));
        }
    });
}

#[test]
fn the_log_level_lasts_for_the_session() {
    on_both(&server().0, |link| {
        open(link, LATEST);
        assert_eq!(link.ask_all(&old_call(1, "chatty", json!({}))).len(), 2);
        for (level, messages) in [("debug", 3), ("error", 1)] {
            assert_eq!(
                link.ask(&bare(2, "logging/setLevel", json!({ "level": level })))["result"],
                json!({})
            );
            assert_eq!(link.ask_all(&old_call(3, "chatty", json!({}))).len(), messages);
        }
        assert_eq!(
            code(&link.ask(&bare(4, "logging/setLevel", json!({ "level": "loud" })))),
            -32602
        );
    });
}

#[test]
fn on_stdio_changes_and_cancellation_work_as_they_used_to() {
    let (server, probe) = server();
    let mut link = stdio(&server);
    open(&mut link, LATEST);
    for (method, uri) in [("subscribe", "live"), ("subscribe", "other"), ("unsubscribe", "live")] {
        assert_eq!(
            link.ask(&bare(
                1,
                &format!("resources/{method}"),
                json!({ "uri": format!("test://{uri}") })
            ))["result"],
            json!({})
        );
    }
    server.changes().resources_updated_under("test://");
    assert_eq!(link.next()["params"], json!({ "uri": "test://other" }));
    add_tool(&server);
    assert_eq!(
        link.next(),
        json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": {} })
    );
    assert_eq!(
        code(&link.ask(&bare(2, "resources/subscribe", json!({ "uri": "test://none" })))),
        -32002
    );

    link.send(&old_call(3, "wait", json!({})));
    link.send(&cancel(3));
    probe.expect(1, 0, 1);
    assert_eq!(link.finish(), [Value::Null; 0]);
}

#[test]
fn only_the_one_revision_with_batches_takes_them() {
    let batch = json!([
        old_call(1, "array", json!({})),
        cancel(9),
        bare(2, "ping", json!({})),
        call(3, "array", json!({}))
    ]);
    on_both(&server().0, |link| {
        open(link, "2025-03-26");
        let mut replies: Vec<Value> = serde_json::from_value(link.ask(&batch)).unwrap();
        replies.sort_by_key(|reply| reply["id"].as_u64());
        assert_eq!(
            (text(&replies[0]), &replies[1]["result"], code(&replies[2]), replies.len()),
            ("[1,2]", &json!({}), -32600, 3)
        );
        open(link, LATEST);
        assert_eq!(code(&link.ask(&batch)), -32600);
    });
}

#[test]
fn with_the_adapter_off_initialize_is_told_the_supported_versions() {
    on_both(&builder().0.legacy(false).build().unwrap(), |link| {
        let reply = link.ask(&initialize(LATEST, json!({})));
        assert_eq!(reply["error"]["data"], json!({ "requested": LATEST, "supported": [MODERN] }));
        assert!(reply["error"]["message"].as_str().unwrap().contains(MODERN));
        assert_eq!(code(&link.ask(&bare(1, "ping", json!({})))), -32602);
        assert_eq!(text(&link.ask(&call(2, "array", json!({})))), "[1,2]");
    });
}

#[test]
fn progress_does_not_go_back_when_a_handler_runs_again() {
    let steps = async |ask: Ask, progress: toolweir::Progress| {
        progress.report(1.0, None, None);
        ask.roots("roots").map(|_| progress.report(2.0, None, None))
    };
    let mut link = stdio(&builder().0.tool(Tool::read("steps", steps)).build().unwrap());
    open(&mut link, LATEST);
    let first = link.ask(&bare(
        1,
        "tools/call",
        json!({ "name": "steps", "_meta": { "progressToken": 1 } }),
    ));
    let question = link.next();
    let second = link.ask(&respond(&question, answer(&question)));
    assert_eq!([&first["params"]["progress"], &second["params"]["progress"]], [1, 2]);
}

#[test]
fn an_answer_that_cannot_be_read_fails_its_call() {
    let mut link = stdio(&server().0);
    open(&mut link, LATEST);
    let form = link.ask(&old_call(1, "greet", json!({})));
    link.send_raw(respond(&form, accept("@")).to_string().replace('@', "\\ud83d") + "\n");
    let reply = link.next();
    assert!(
        reply["id"] == 1 && reply["error"]["message"].as_str().unwrap().contains("not valid JSON"),
        "{reply}"
    );
}
