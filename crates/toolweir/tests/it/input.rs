//! Asking the client, over several rounds, with sealed state.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolweir::store::{MemoryStore, Store};
use toolweir::{
    Ask, CacheHint, Client, ClientCapabilities, Commit, Progress, Resource, Server, State, Tool,
    ToolError,
};
use toolweir_testkit::{CAPABILITIES, Link, code, request, text};

use crate::fixture::{
    INTERVIEWED, Person, Probe, accept, answer, builder, limited, server, serving, wait,
};
use crate::harness::{RUNTIME, Served, on_both, stdio};

fn asking(method: &str, mut params: Value) -> Value {
    params["_meta"][CAPABILITIES] = ClientCapabilities::ALL.to_value();
    request(1, method, params)
}

fn calling(tool: &str) -> Value {
    asking("tools/call", json!({ "name": tool }))
}

/// The same request again, with answers and the state of `reply`.
fn retry(request: &Value, reply: &Value, answers: Value) -> Value {
    let mut again = request.clone();
    again["params"]["inputResponses"] = answers;
    again["params"]["requestState"] = reply["result"]["requestState"].clone();
    again
}

fn questions(reply: &Value) -> Vec<&str> {
    assert_eq!(reply["result"]["resultType"], "input_required", "{reply}");
    reply["result"]["inputRequests"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn earlier_answers_travel_in_the_state_unreadable_and_unchangeable() {
    on_both(&server().0, |link| {
        let call = calling("interview");
        let first = link.ask(&call);
        assert_eq!(questions(&first), ["who"]);
        let second = link.ask(&retry(&call, &first, json!({ "who": accept("Ada"), "unasked": 1 })));
        assert_eq!(questions(&second), ["roots", "said", "visit"]);
        let state = base64::Engine::decode(
            &base64::prelude::BASE64_URL_SAFE_NO_PAD,
            second["result"]["requestState"].as_str().unwrap(),
        );
        assert!(!String::from_utf8_lossy(&state.unwrap()).contains("Ada"));

        let asked = &second["result"]["inputRequests"];
        let third = link.ask(&retry(
            &call,
            &second,
            json!({ "said": answer(&asked["said"]), "who": accept("Eve") }),
        ));
        assert_eq!(questions(&third), ["roots", "visit"], "a missing answer is asked for again");
        let rest = json!({ "roots": answer(&asked["roots"]), "visit": answer(&asked["visit"]) });
        assert_eq!(text(&link.ask(&retry(&call, &third, rest))), INTERVIEWED);
    });
}

#[test]
fn a_refusal_reaches_the_handler_and_an_invalid_answer_does_not() {
    on_both(&server().0, |link| {
        let mut with = |answer: Value| {
            link.ask(&retry(&calling("greet"), &Value::Null, json!({ "who": answer })))
        };
        assert_eq!(text(&with(accept("Ada"))), "Hello, Ada");
        assert_eq!(text(&with(json!({ "action": "decline" }))), "declined");
        assert_eq!(text(&with(json!({ "action": "cancel" }))), "cancelled");
        for invalid in
            [accept(""), json!({ "action": "accept" }), json!({ "action": "yes" }), json!(5)]
        {
            assert_eq!(code(&with(invalid)), -32602);
        }
        assert_eq!(code(&link.ask(&retry(&calling("greet"), &Value::Null, json!([])))), -32602);
    });
}

#[test]
fn prompts_and_resources_can_ask_and_the_result_is_not_cached() {
    let name = async |ask: Ask| {
        Ok::<_, ToolError>(ask.form::<Person>("who", "?")?.accepted().map(|it| it.name))
    };
    let resource =
        Resource::new("test://asks", "asks", name).cache(CacheHint::public(Duration::from_secs(9)));
    on_both(&builder().0.resource(resource).build().unwrap(), |link| {
        let mut complete = |request: Value| {
            let first = link.ask(&request);
            assert_eq!((questions(&first), first["result"].get("ttlMs")), (vec!["who"], None));
            link.ask(&retry(&request, &first, json!({ "who": accept("Ada") })))["result"].take()
        };
        assert_eq!(
            complete(asking("prompts/get", json!({ "name": "greet" })))["messages"][0]["content"]["text"],
            "Hello, Ada"
        );
        let read = complete(asking("resources/read", json!({ "uri": "test://asks" })));
        assert_eq!(
            [&read["contents"][0]["text"], &read["ttlMs"], &read["cacheScope"]],
            [&json!("Ada"), &json!(0), &json!("private")]
        );
    });
}

#[test]
fn state_opens_only_for_its_own_caller_and_request() {
    let (server, probe) = server();
    let served = Served::with_users(&server);
    let (mut ada, mut eve) = (served.client_for("ada"), served.client_for("eve"));
    let with = |method, name: &str, arguments: Value| {
        asking(method, json!({ "name": name, "arguments": arguments }))
    };
    let call = with("tools/call", "greet", json!({ "n": "9007199254740992" }));
    let first = ada.ask(&call);
    let again = |request: &Value| retry(request, &first, json!({ "who": accept("Ada") }));
    let state = first["result"]["requestState"].as_str().unwrap();
    let altered = |state: Value| {
        retry(
            &call,
            &json!({ "result": { "requestState": state } }),
            json!({ "who": accept("Ada") }),
        )
    };
    let flipped = (0..state.len()).step_by(7).map(|at| {
        format!(
            "{}{}{}",
            &state[..at],
            if &state[at..=at] == "A" { "B" } else { "A" },
            &state[at + 1..]
        )
    });

    assert_eq!(code(&eve.ask(&again(&call))), -32602);
    let foreign = [
        again(&with("tools/call", "greet_too", call["params"]["arguments"].clone())),
        again(&with("prompts/get", "greet", call["params"]["arguments"].clone())),
        again(&with("tools/call", "greet", json!({ "n": "9007199254740993" }))),
        again(&calling("wait")),
    ];
    let junk = [json!(""), json!("junk"), json!(5), json!(state[1..])]
        .into_iter()
        .chain(flipped.map(Value::from));
    for refused in foreign.into_iter().chain(junk.map(altered)) {
        assert_eq!(code(&ada.ask(&refused)), -32602, "{refused}");
    }
    probe.expect(1, 0, 0);
    assert_eq!(text(&ada.ask(&again(&call))), "Hello, Ada");
}

#[test]
fn state_expires_and_rounds_run_out() {
    let (brief, probe) = limited(|limits| limits.input_timeout = Duration::from_millis(1));
    let mut link = stdio(&brief);
    let first = link.ask(&calling("greet"));
    std::thread::sleep(Duration::from_millis(5));
    let late = link.ask(&retry(&calling("greet"), &first, json!({ "who": accept("Ada") })));
    assert!(late["error"]["message"].as_str().unwrap().contains("expired"), "{late}");
    probe.expect(1, 0, 0);

    let mut link = stdio(&server().0);
    let last = (0..17).fold(Value::Null, |reply, _| {
        assert!(reply.get("error").is_none());
        link.ask(&retry(&calling("greet"), &reply, json!({})))
    });
    assert!(last["error"]["message"].as_str().unwrap().contains("16 rounds"), "{last}");
}

#[test]
fn any_server_of_that_name_on_that_store_takes_the_state() {
    let store: Arc<dyn Store> = Arc::new(MemoryStore::default());
    let start = |name: &str, store: &Arc<dyn Store>| {
        let greet =
            Tool::read("greet", async |ask: Ask| ask.form::<Person>("who", "?").map(|_| "done"));
        stdio(&Server::builder(name, "1").tool(greet).store(store.clone()).build().unwrap())
    };
    let again = retry(
        &calling("greet"),
        &start("prod", &store).ask(&calling("greet")),
        json!({ "who": accept("Ada") }),
    );
    assert_eq!(text(&start("prod", &store).ask(&again)), "done");
    assert_eq!(code(&start("staging", &store).ask(&again)), -32602);
    assert_eq!(code(&start("prod", &(Arc::new(MemoryStore::default()) as _)).ask(&again)), -32602);
}

#[test]
fn a_client_is_asked_only_what_it_declared_and_told_all_that_it_lacks() {
    on_both(&server().0, |link| {
        let mut call = retry(&calling("interview"), &Value::Null, json!({ "who": accept("Ada") }));
        call["params"]["_meta"][CAPABILITIES] = json!({ "elicitation": {}, "roots": {} });
        let reply = link.ask(&call);
        assert_eq!(code(&reply), -32021);
        assert_eq!(
            reply["error"]["data"]["requiredCapabilities"],
            json!({ "elicitation": { "url": {} }, "sampling": {} })
        );
        let url_only =
            json!({ "name": "greet", "_meta": { CAPABILITIES: { "elicitation": { "url": {} } } } });
        assert_eq!(code(&link.ask(&request(2, "tools/call", url_only))), -32021);
    });
}

#[test]
fn no_stream_opens_while_a_missing_capability_could_still_need_its_status() {
    let late = async |ask: Ask, progress: Progress| {
        progress.report(1.0, None, None);
        tokio::time::sleep(Duration::from_millis(20)).await;
        ask.roots("roots").map(|_| "")
    };
    let done_asking = async |ask: Ask, probe: State<Probe>, progress: Progress| {
        drop(ask);
        wait(probe, progress).await
    };
    let served = Served::new(
        &builder()
            .0
            .items([Tool::read("late", late), Tool::read("done", done_asking)])
            .build()
            .unwrap(),
    );
    let post = |name: &str, declared: Value| {
        let meta = json!({ "progressToken": 1, CAPABILITIES: declared });
        served.client().post(&request(1, "tools/call", json!({ "name": name, "_meta": meta })))
    };
    assert_eq!(post("late", json!({})).refusal(), (400, -32021));
    let mut able = post("late", json!({ "roots": {} }));
    assert_eq!(able.message()["method"], "notifications/progress");
    assert_eq!(questions(&able.message()), ["roots"]);
    assert!(post("done", json!({})).is_stream());
}

#[test]
fn an_effect_prepares_on_each_round_and_commits_once() {
    let (server, probe) = server();
    let answering = |answer: Value| {
        Client::new(&server).answering(ClientCapabilities::FORMS, move |_, _| answer.clone())
    };
    let declined = RUNTIME
        .block_on(answering(json!({ "action": "decline" })).call_tool("confirmed", json!({})))
        .unwrap();
    assert_eq!((declined.is_error, &*declined.text()), (true, "not confirmed"));
    probe.expect(2, 0, 0);
    assert_eq!(
        RUNTIME
            .block_on(answering(accept("Ada")).call_tool("confirmed", json!({})))
            .unwrap()
            .text(),
        "committed"
    );
    probe.expect(4, 1, 0);
}

#[test]
fn a_commit_cannot_ask() {
    let sneaky = async |ask: Ask| Commit::new(async move { ask.roots("roots").map(|_| "asked") });
    assert_eq!(
        stdio(&serving([Tool::effect("sneaky", sneaky)])).ask(&calling("sneaky"))["result"]["isError"],
        true
    );
}

#[test]
fn nothing_is_held_for_a_client_that_never_answers() {
    let (server, _) = limited(|limits| (limits.in_flight, limits.streams) = (1, 0));
    let mut link = stdio(&server);
    (0..50).for_each(|_| assert_eq!(questions(&link.ask(&calling("greet"))), ["who"]));
}

#[test]
fn a_form_has_the_flat_schema_that_the_protocol_allows() {
    #[derive(Debug, Deserialize, JsonSchema)]
    enum Size {
        /// For one
        Small,
        Large,
    }
    #[derive(Debug, Deserialize, JsonSchema)]
    #[expect(dead_code)]
    struct Order {
        #[schemars(email, regex(pattern = "test$"))]
        contact: String,
        count: Option<u8>,
        size: Size,
        sides: Vec<Size>,
    }
    #[derive(Deserialize, JsonSchema)]
    #[expect(dead_code)]
    struct Nested {
        person: Person,
    }
    let mut link = stdio(&serving([
        Tool::read("order", async |ask: Ask| {
            ask.form::<Order>("form", "?").map(|it| format!("{it:?}"))
        }),
        Tool::read("nested", async |ask: Ask| ask.form::<Nested>("form", "?").map(|_| "")),
    ]));
    let sizes =
        json!([{ "const": "Large", "title": "Large" }, { "const": "Small", "title": "For one" }]);
    let fields = json!({
        "contact": { "type": "string", "format": "email" },
        "count": { "type": "integer", "minimum": 0, "maximum": 255 },
        "size": { "type": "string", "oneOf": sizes },
        "sides": { "type": "array", "items": { "anyOf": sizes } },
    });
    let schema =
        link.ask(&calling("order"))["result"]["inputRequests"]["form"]["params"]["requestedSchema"]
            .take();
    assert_eq!(
        schema,
        json!({ "type": "object", "properties": fields, "required": ["contact", "size", "sides"] })
    );

    let mut fill = |contact: &str| {
        let content =
            json!({ "contact": contact, "count": "2", "size": "Small", "sides": ["Large"] });
        link.ask(&retry(
            &calling("order"),
            &Value::Null,
            json!({ "form": { "action": "accept", "content": content } }),
        ))
    };
    assert!(text(&fill("a@example.test")).contains("count: Some(2), size: Small, sides: [Large]"));
    assert_eq!(code(&fill("not an address test")), -32602);
    assert_eq!(
        code(&fill("a@example.com")),
        -32602,
        "a rule that the form cannot show still holds"
    );
    assert_eq!(link.ask(&calling("nested"))["result"]["isError"], true);
}
