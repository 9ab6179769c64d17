//! Lists: their order, their pages, and who sees what.

use serde_json::{Value, json};
use toolweir::{
    CacheHint, Caller, Client, Edit, Item, Limits, ListKind, Page, Prompt, Resource, ResourceInfo,
    ResourcePage, ResourceTemplate, Scopes, Server, Tool,
};
use toolweir_testkit::{code, request};

use crate::fixture::serving;
use crate::harness::{RUNTIME, on_both};

const LISTS: [(&str, &str); 4] = [
    ("tools/list", "tools"),
    ("prompts/list", "prompts"),
    ("resources/list", "resources"),
    ("resources/templates/list", "resourceTemplates"),
];

/// One item of each kind, in the source `name`.
fn items(name: &str) -> [Item; 4] {
    let items: [Item; 4] = [
        Tool::read(name, async || "").into(),
        Prompt::new(name, async || "").into(),
        Resource::new(format!("test://{name}"), name, async || "").into(),
        ResourceTemplate::new(format!("test://{name}/{{id}}"), name, async || "").into(),
    ];
    items.map(|item| item.source(name))
}

fn paged(size: usize, items: impl IntoIterator<Item = Item>) -> Server {
    let mut limits = Limits::default();
    limits.list = size;
    Server::builder("test", "1").items(items).limits(limits).build().unwrap()
}

fn result(client: &Client, method: &str, params: Value) -> Value {
    RUNTIME.block_on(client.request(method, params)).unwrap()
}

#[test]
fn reversing_the_order_of_registration_changes_no_list() {
    let all = || ["b", "a", "c", "B"].into_iter().flat_map(items);
    let (forward, backward) = (Client::new(&paged(3, all())), Client::new(&paged(3, all().rev())));
    for (method, _) in LISTS {
        let first = result(&forward, method, json!({}));
        assert_eq!(first, result(&backward, method, json!({})));
        let next = json!({ "cursor": first["nextCursor"] });
        assert_eq!(result(&forward, method, next.clone()), result(&backward, method, next));
    }
}

#[test]
fn pages_give_each_entry_once_and_the_last_has_no_cursor() {
    on_both(&paged(2, ["a", "b", "c", "d"].into_iter().flat_map(items)), |link| {
        for (method, member) in LISTS {
            let first = link.ask(&request(1, method, json!({})))["result"].take();
            let second =
                link.ask(&request(2, method, json!({ "cursor": first["nextCursor"] })))["result"]
                    .take();
            let entries = [&first, &second].map(|page| page[member].as_array().unwrap());
            assert_eq!(
                entries.into_iter().flatten().map(|it| &it["name"]).collect::<Vec<_>>(),
                ["a", "b", "c", "d"]
            );
            assert_eq!(
                (second.get("nextCursor"), &second["cacheScope"]),
                (None, &first["cacheScope"])
            );

            let other = if method == "tools/list" { "prompts/list" } else { "tools/list" };
            assert_eq!(
                code(&link.ask(&request(3, other, json!({ "cursor": first["nextCursor"] })))),
                -32602
            );
            for junk in [json!("junk"), json!(""), json!(2)] {
                assert_eq!(code(&link.ask(&request(4, method, json!({ "cursor": junk })))), -32602);
            }
        }
    });
}

#[test]
fn a_hundred_and_fifty_tools_come_on_the_first_page() {
    let client = Client::new(&serving((0..150).map(|n| Tool::read(format!("t{n}"), async || ""))));
    let page = result(&client, "tools/list", json!({}));
    assert_eq!((page["tools"].as_array().unwrap().len(), page.get("nextCursor")), (150, None));
}

#[test]
fn a_list_too_large_for_one_result_is_paged_by_size() {
    let mut limits = Limits::default();
    limits.result = 10_000;
    let tools =
        (0..30).map(|n| Tool::read(format!("t{n}"), async || "").description("x".repeat(1000)));
    let server = Server::builder("test", "1")
        .items(tools)
        .tool(Tool::effect("e", async || ""))
        .limits(limits)
        .build()
        .unwrap();
    let reader =
        Client::new(&server).as_caller(Caller::local().with_scopes(Scopes::only(["test:read"])));
    assert_eq!(RUNTIME.block_on(Client::new(&server).tools()).unwrap().len(), 31);
    assert_eq!(RUNTIME.block_on(reader.tools()).unwrap().len(), 30);
}

#[test]
fn templates_add_their_own_resources_after_the_fixed_ones() {
    let counting = |name: &'static str| {
        let list = move |page: Page| async move {
            let from = page.after.map_or(0, |after| after.parse().unwrap());
            let to = 5.min(from + page.limit);
            let resources =
                (from..to).map(|n| ResourceInfo::new(format!("{name}://{n}"), name)).collect();
            ResourcePage { resources, next: (to < 5).then(|| to.to_string()) }
        };
        Item::from(ResourceTemplate::new(format!("{name}://{{n}}"), name, async || "").list(list))
    };
    let numbered =
        ["x", "y"].into_iter().flat_map(|name| (0..5).map(move |n| format!("{name}://{n}")));
    let expected: Vec<_> =
        ["test://a".into(), "test://b".into()].into_iter().chain(numbered).collect();
    for size in 1..14 {
        let client = Client::new(&paged(
            size,
            [counting("y"), counting("x")].into_iter().chain(items("a")).chain(items("b")),
        ));
        let listed = RUNTIME.block_on(client.resources()).unwrap();
        assert_eq!(
            listed.into_iter().map(|it| it.uri).collect::<Vec<_>>(),
            expected,
            "pages of {size}"
        );
        let first = result(&client, "resources/list", json!({}));
        assert_eq!(
            (first["resources"].as_array().unwrap().len(), &first["cacheScope"]),
            (size.min(12), &json!("private"))
        );
    }
}

#[test]
fn lists_vary_by_scope_and_execution_authorizes_by_itself() {
    let effect = Tool::effect("change", async || "").source("a");
    let server =
        paged(1, items("a").into_iter().chain(items("b")).chain(items("c")).chain([effect.into()]));
    let with = |scopes: &[&str]| {
        Client::new(&server).as_caller(Caller::new("i", "s", Scopes::only(scopes.iter().copied())))
    };
    let names = |client: &Client| {
        RUNTIME.block_on(client.tools()).unwrap().into_iter().map(|it| it.name).collect::<Vec<_>>()
    };
    assert_eq!(names(&with(&[])), [""; 0]);
    assert_eq!(names(&with(&["a:read", "c:read"])), ["a", "c"]);
    assert_eq!(names(&with(&["a:write"])), ["a", "change"]);

    let reader = with(&["a:read"]);
    for (method, member) in LISTS {
        let page = result(&reader, method, json!({}));
        assert_eq!((page[member].as_array().unwrap().len(), page.get("nextCursor")), (1, None));
    }
    for (method, params, scope) in [
        ("tools/call", json!({ "name": "change" }), "a:write"),
        ("tools/call", json!({ "name": "b" }), "b:read"),
        ("prompts/get", json!({ "name": "b" }), "b:read"),
        ("resources/read", json!({ "uri": "test://b" }), "b:read"),
        ("resources/read", json!({ "uri": "test://b/1" }), "b:read"),
    ] {
        let error = RUNTIME.block_on(reader.request::<Value>(method, params)).unwrap_err();
        assert_eq!((error.code, error.data), (-31403, Some(json!({ "requiredScopes": [scope] }))));
    }
}

#[test]
fn annotations_follow_from_the_kind_of_tool_and_grant_nothing() {
    let server = serving([
        Tool::read("look", async || ""),
        Tool::effect("touch", async || "").additive().idempotent(),
    ]);
    let tools = result(&Client::new(&server), "tools/list", json!({}))["tools"].take();
    assert_eq!(tools[0]["annotations"], json!({ "readOnlyHint": true }));
    assert_eq!(
        tools[1]["annotations"],
        json!({ "readOnlyHint": false, "destructiveHint": false, "idempotentHint": true })
    );
    let reader =
        Client::new(&server).as_caller(Caller::local().with_scopes(Scopes::only(["test:read"])));
    assert_eq!(RUNTIME.block_on(reader.call_tool("touch", json!({}))).unwrap_err().code, -31403);
}

#[test]
fn what_depends_on_the_caller_or_a_credential_is_private() {
    let public = CacheHint::public(std::time::Duration::from_secs(5));
    let server = Server::builder("test", "1")
        .resource(Resource::new("test://same", "r", async || "").cache(public))
        .resource(Resource::new("test://mine", "r", async |_: Caller| "").cache(public))
        .resource(Resource::new("test://unsaid", "r", async || ""))
        .build()
        .unwrap();
    let scopes = |client: Client| {
        let reads = ["same", "mine", "unsaid"]
            .map(|name| ("resources/read", json!({ "uri": format!("test://{name}") })));
        let all = reads
            .into_iter()
            .chain([("resources/list", json!({})), ("server/discover", json!({}))]);
        all.map(|(method, params)| result(&client, method, params)["cacheScope"].take())
            .collect::<Vec<_>>()
    };
    assert_eq!(scopes(Client::new(&server)), ["public", "private", "private", "public", "public"]);
    assert_eq!(
        scopes(Client::new(&server).as_caller(Caller::new("i", "s", Scopes::All))),
        ["private"; 5]
    );
}

#[test]
fn an_edit_applies_whole_or_not_at_all() {
    let server = Server::builder("test", "1").items(items("a")).changing_tools().build().unwrap();
    let names = || {
        RUNTIME
            .block_on(Client::new(&server).tools())
            .unwrap()
            .into_iter()
            .map(|it| it.name)
            .collect::<Vec<_>>()
    };
    let add =
        |name: &str| Edit::new().remove(ListKind::Tools, "a").put(Tool::read(name, async || ""));
    assert!(server.update(add("not valid")).is_err());
    let undeclared = server.update(add("b").remove(ListKind::Prompts, "a")).unwrap_err();
    assert!(undeclared.to_string().contains("changing_prompts()"), "{undeclared}");
    assert_eq!(names(), ["a"]);
    server.update(add("b")).unwrap();
    assert_eq!(names(), ["b"]);
}
