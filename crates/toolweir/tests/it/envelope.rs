//! Each request stands alone, and each result is wrapped.

use serde_json::{Value, json};
use toolweir::{Caller, Tool};
use toolweir_testkit::{CAPABILITIES, MODERN, VERSION, bare, call, code, request, text};

use crate::fixture::{server, serving};
use crate::harness::{Served, on_both};

#[test]
fn discovery_names_only_what_the_server_offers() {
    on_both(&server().0, |link| {
        let result = link.ask(&request(1, "server/discover", json!({})))["result"].take();
        assert_eq!(
            (&result["supportedVersions"], &result["instructions"]),
            (&json!([MODERN]), &json!("Be brief."))
        );
        let offered = json!({ "tools": { "listChanged": true }, "resources": { "subscribe": true }, "prompts": {}, "logging": {} });
        assert_eq!(result["capabilities"], offered);
    });
    on_both(&serving([Tool::read("only", async || "")]), |link| {
        assert_eq!(
            link.ask(&request(1, "server/discover", json!({})))["result"]["capabilities"],
            json!({ "tools": {} })
        );
        for method in
            ["prompts/list", "resources/list", "resources/templates/list", "completion/complete"]
        {
            assert_eq!(code(&link.ask(&request(2, method, json!({})))), -32601);
        }
    });
}

#[test]
fn every_result_has_its_type_the_server_s_identity_and_cache_hints_where_due() {
    on_both(&server().0, |link| {
        for (method, params, cacheable) in [
            ("tools/call", json!({ "name": "array" }), false),
            ("tools/call", json!({ "name": "echo" }), false),
            ("tools/list", json!({}), true),
            ("prompts/list", json!({}), true),
            ("resources/list", json!({}), true),
            ("resources/templates/list", json!({}), true),
            ("resources/read", json!({ "uri": "test://fixed" }), true),
            ("server/discover", json!({}), true),
        ] {
            let result = link.ask(&request(1, method, params))["result"].take();
            assert_eq!(result["resultType"], "complete", "{method}");
            assert_eq!(
                result["_meta"]["io.modelcontextprotocol/serverInfo"],
                json!({ "name": "test", "version": "1.2.3", "title": "Test" })
            );
            assert_eq!(
                [result["ttlMs"].is_u64(), result["cacheScope"].is_string()],
                [cacheable; 2],
                "{method}"
            );
        }
    });
}

#[test]
fn missing_or_malformed_meta_is_invalid_params_and_names_the_key() {
    let with =
        |key: &str, value: Value| request(1, "tools/list", json!({ "_meta": { key: value } }));
    on_both(&server().0, |link| {
        for (message, named) in [
            (bare(1, "tools/list", json!({})), "protocolVersion"),
            (bare(1, "tools/list", json!({ "_meta": { VERSION: MODERN } })), "clientCapabilities"),
            (bare(1, "tools/list", json!({ "_meta": { CAPABILITIES: {} } })), "protocolVersion"),
            (with(VERSION, json!(2026)), "protocolVersion"),
            (with(CAPABILITIES, json!([])), "clientCapabilities"),
            (with(CAPABILITIES, json!({ "sampling": true })), "clientCapabilities"),
            (with("io.modelcontextprotocol/clientInfo", json!("me")), "clientInfo"),
            (with("io.modelcontextprotocol/clientInfo", json!({ "name": "me" })), "clientInfo"),
            (with("io.modelcontextprotocol/logLevel", json!("loud")), "logLevel"),
            (with("progressToken", json!(1.5)), "progressToken"),
            (bare(1, "tools/list", json!([])), "params"),
        ] {
            let reply = link.ask(&message);
            assert_eq!((code(&reply), &reply["id"]), (-32602, &json!(1)), "{message}");
            assert!(reply["error"]["message"].as_str().unwrap().contains(named), "{reply}");
        }
    });
}

#[test]
fn an_unsupported_version_is_told_what_is_supported() {
    on_both(&server().0, |link| {
        for version in ["1999-01-01", "2025-11-25", "2099-01-01"] {
            let reply =
                link.ask(&request(1, "tools/list", json!({ "_meta": { VERSION: version } })));
            assert_eq!(code(&reply), -32022);
            assert_eq!(
                reply["error"]["data"],
                json!({ "requested": version, "supported": [MODERN] })
            );
        }
    });
}

#[test]
fn capabilities_are_never_reused_from_an_earlier_request() {
    on_both(&server().0, |link| {
        let declaring = |name: &str| {
            request(
                1,
                "tools/call",
                json!({ "name": name, "_meta": { CAPABILITIES: { "elicitation": {} } } }),
            )
        };
        assert_eq!(text(&link.ask(&declaring("capabilities"))), "elicitation (form)");
        assert_eq!(text(&link.ask(&call(2, "capabilities", json!({})))), "");
        assert_eq!(link.ask(&declaring("greet"))["result"]["resultType"], "input_required");
        assert_eq!(code(&link.ask(&call(3, "greet", json!({})))), -32021);
    });
}

#[test]
fn client_info_is_not_identity() {
    on_both(
        &serving([Tool::read("who", async |caller: Caller| caller.subject().to_owned())]),
        |link| {
            let meta = json!({ "io.modelcontextprotocol/clientInfo": { "name": "admin", "version": "1" } });
            assert_eq!(
                text(&link.ask(&request(1, "tools/call", json!({ "name": "who", "_meta": meta })))),
                "local"
            );
        },
    );
}

#[test]
fn what_is_not_a_request_is_refused_and_the_next_is_served() {
    let valid = call(1, "echo", json!({ "text": "still here" }));
    let changed = |key: &str, value: Value| {
        let mut message = valid.clone();
        message[key] = value;
        message
    };
    on_both(&server().0, |link| {
        for (message, id) in [
            (changed("jsonrpc", json!("1.0")), json!(1)),
            (changed("method", json!(5)), json!(1)),
            (changed("id", Value::Null), Value::Null),
            (changed("id", json!({})), Value::Null),
            (changed("id", json!("x".repeat(2000))), Value::Null),
            (json!("text"), Value::Null),
            (json!([]), Value::Null),
            (json!([valid]), Value::Null),
        ] {
            let reply = link.ask(&message);
            assert_eq!((code(&reply), &reply["id"]), (-32600, &id), "{message}");
            assert_eq!(text(&link.ask(&valid)), "still here");
        }
    });
}

#[test]
fn unknown_methods_tools_and_prompts_are_protocol_errors() {
    on_both(&server().0, |link| {
        for method in ["nope", "initialize", "ping", "logging/setLevel", "resources/subscribe"] {
            assert_eq!(code(&link.ask(&request(1, method, json!({})))), -32601);
        }
        assert_eq!(code(&link.ask(&call(1, "nope", json!({})))), -32602);
        assert_eq!(code(&link.ask(&request(1, "prompts/get", json!({ "name": "nope" })))), -32602);
        assert_eq!(code(&link.ask(&request(1, "tools/call", json!({ "name": 5 })))), -32602);
    });
}

#[test]
fn a_message_past_a_limit_is_refused_by_name_and_the_next_is_served() {
    let nested = |levels: usize| (0..levels).fold(json!(1), |inner, _| json!([inner]));
    let (server, _) = crate::fixture::limited(|limits| limits.request = 2000);
    on_both(&server, |link| {
        // The envelope, its params and the arguments are the first three levels.
        let reply = link.ask(&call(1, "echo", json!({ "text": nested(62) })));
        assert_eq!((code(&reply), &reply["id"]), (-32600, &json!(1)));
        assert!(reply["error"]["message"].as_str().unwrap().contains("limit of 64"));
        assert_eq!(
            link.ask(&call(2, "echo", json!({ "text": nested(61) })))["result"]["isError"],
            true
        );

        let fitting = "x".repeat(2000 - call(3, "echo", json!({ "text": "" })).to_string().len());
        assert_eq!(text(&link.ask(&call(3, "echo", json!({ "text": fitting })))), fitting);
        let reply = link.ask(&call(4, "echo", json!({ "text": fitting.clone() + "x" })));
        assert_eq!(code(&reply), -32600);
        assert!(reply["error"]["message"].as_str().unwrap().contains("limit of 2000"));
        assert_eq!(text(&link.ask(&call(5, "echo", json!({ "text": "next" })))), "next");
    });
}

#[test]
fn line_separators_travel_as_escapes() {
    // The test clients refuse any line that holds one raw.
    on_both(&server().0, |link| {
        let reply = link.ask(&call("\u{2028}", "object", json!({ "text": "a\u{2028}b\u{2029}" })));
        assert_eq!(
            (&reply["id"], &reply["result"]["structuredContent"]["text"]),
            (&json!("\u{2028}"), &json!("a\u{2028}b\u{2029}"))
        );
    });
}

#[test]
fn events_hold_no_line_separators_either() {
    let served = Served::new(&server().0);
    let echo = call(1, "echo", json!({ "text": "a\u{2028}b\u{2029}" }));
    let mut events = served.client().post_with(&echo, &[("accept", "text/event-stream")]);
    assert!(events.is_stream());
    assert_eq!(text(&events.message()), "a\u{2028}b\u{2029}");
}

#[test]
fn lists_hold_no_line_separators_either() {
    let tools = ["a", "b"].map(|name| Tool::read(name, async || "").description("one\u{2028}two"));
    on_both(&serving(tools), |link| {
        let reply = link.ask(&request("\u{2029}", "tools/list", json!({})));
        assert_eq!(reply["result"]["tools"][1]["description"], "one\u{2028}two");
    });
}
