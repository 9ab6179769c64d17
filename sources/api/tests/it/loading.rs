//! Reading descriptions, and choosing what to serve of them.

use serde_json::json;
use toolweir_api::{Endpoint, Mode};

use crate::*;

const YAML: &str = "\
openapi: 3.1
x-id: &id { name: id, in: query, schema: { enum: [no, 007] } }
paths:
  /größe:
    get:
      operationId: op
      summary: first
      summary: second
      parameters: [*id]
      responses: { 200: { description: fine } }
";

#[tokio::test]
async fn a_description_loads_however_it_was_saved() {
    let rig = Rig::new(json!({}));
    let utf16 = |text: &str| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))
    };
    let json = one("GET", "/größe", json!({ "parameters": [{ "name": "id", "in": "query" }] }));
    for saved in [
        YAML.into(),
        format!("\u{feff}---\n{YAML}").replace('\n', "\r\n").into(),
        utf16(YAML),
        format!("\u{feff}\r\n {json:#}").into(),
    ] {
        rig.write("api.json", saved);
        for id in ["no", "007"] {
            assert_eq!(
                rig.sent("api_op", json!({ "id": id })).await.path,
                format!("/v1/gr%C3%B6%C3%9Fe?id={id}")
            );
        }
    }
}

#[tokio::test]
async fn what_is_no_description_is_refused_with_its_cause() {
    let rig = Rig::new(json!({}));
    let laughs = (1..30).fold("openapi: 3.0.0\na0: &a0 [x]\n".to_owned(), |all, at| {
        format!("{all}a{at}: &a{at} [*a{0}, *a{0}]\n", at - 1)
    });
    for (saved, cause) in [
        (&b"{\n\"openapi\": }"[..], "not valid JSON: expected value at line 2"),
        (b"openapi: 3.0.0\npaths: [\n", "not valid YAML at line"),
        (b"name: package", "no OpenAPI description"),
        (b"", "no OpenAPI description"),
        (b"swagger: '1.2'", "version is 1.2"),
        (b"openapi: 3.0.0", "no operations"),
        (b"openapi: 3.0.0 # \xFF", "save it as UTF-8"),
        (laughs.as_bytes(), "YAML"),
    ] {
        rig.write("api.json", saved);
        has(rig.load_error().await, cause);
    }
}

#[tokio::test]
async fn references_reach_the_files_beside_it_and_nothing_else() {
    let (mut rig, elsewhere) = (Rig::new(json!({})), Mock::start(|_| Answer::json("{}")));
    let post = |id: &str, to: &str| {
        (
            format!("/{id}"),
            json!({ "post": { "operationId": id, "requestBody": json_body(json!({ "$ref": to })) } }),
        )
    };
    let unreachable = [
        ("up", "../api.json"),
        ("url", &elsewhere.url),
        ("env", "secrets.env"),
        ("gone", "#/nothing"),
        ("link", "link.json"),
    ];
    let mut description = openapi(unreachable.iter().map(|(id, to)| post(id, to)).collect());
    description["paths"]["/pets"] = json!({ "$ref": "paths/my%20pets.yaml" });
    description["components"] = json!({ "schemas": { "Age": { "type": "integer" } } });
    rig.api.spec = Some(Spec::File(rig.write("spec/root.json", description.to_string())));
    rig.write("spec/paths/my pets.yaml", post("pets", "../pet.yml#/Pet").1.to_string());
    rig.write("spec/pet.yml", "Pet: { properties: { age: { $ref: './root.json#/components/schemas/Age' }, pal: { $ref: '#/Pet' } } }");
    rig.write("spec/secrets.env", "{}");
    #[cfg(unix)]
    std::os::unix::fs::symlink("../api.json", rig.folder.path().join("spec/link.json")).unwrap();

    let census = rig.service().await.census().clone();
    assert_eq!((census.operations, census.served, census.skipped.len()), (6, 1, 5));
    census.skipped.iter().for_each(|it| has(&it.reason, "the reference"));
    has(rig.unsent("api_pets", json!({ "body": { "pal": { "age": "old" } } })).await, "pal.age");
    assert!(elsewhere.received().is_empty());
}

#[tokio::test]
async fn a_fetched_description_leads_only_to_its_own_origin() {
    let described = |server: &str| {
        let mut description = one("get", "/pets", json!({}));
        description["servers"] =
            json!([{ "url": server, "variables": { "v": { "default": "v2" } } }]);
        description["paths"]["/other"] = json!({ "$ref": "other.json" });
        Answer::json(description)
    };
    let mut rig = Rig::answering(json!({}), move |it| match &*it.path {
        "/spec/api.json" => described("/api/{v}/"),
        "/spec/far.json" => described("https://api.example.test"),
        "/spec/old.json" => Answer::json(
            json!({ "swagger": "2.0", "basePath": "/old", "schemes": ["https"], "paths": one("get", "/pets", json!({}))["paths"] }),
        ),
        "/spec/gone.json" => Answer::new("404 Not Found", ""),
        _ => Answer::json("{}"),
    });
    let origin = rig.mock.url.clone();
    let at = |name| Some(Spec::Url(format!("{origin}/spec/{name}.json")));
    rig.api.auth.bearer = Some("service".into());
    (rig.api.spec, rig.api.base_url) = (at("api"), None);
    assert_eq!(rig.sent("api_op", json!({})).await.path, "/api/v2/pets");
    assert_eq!(
        (rig.mock.received().len(), rig.mock.received()[0].header("authorization")),
        (2, None)
    );
    rig.api.spec = at("old");
    assert_eq!(rig.sent("api_op", json!({})).await.path, "/old/pets");
    rig.api.spec = at("gone");
    has(rig.load_error().await, "404");
    rig.api.spec = at("far");
    has(rig.load_error().await, "https://api.example.test, is not where the description came from");
    rig.api.base_url = Some(format!("{origin}/own/"));
    assert_eq!(rig.sent("api_op", json!({})).await.path, "/own/pets");
}

#[tokio::test]
async fn an_operation_that_cannot_be_served_is_skipped_with_its_reason() {
    let mut description = openapi(json!({
        "/far": { "servers": [{ "url": "https://files.example.test" }], "get": {} },
        "/near": { "get": { "servers": [{ "url": "https://api.example.test/beta" }] }, "trace": {}, "query": {}, "additionalOperations": { "PURGE": {} } },
        "/../up": { "get": {} },
        "/odd": { "get": { "parameters": [{ "name": "a", "in": "query", "style": "matrix" }] } },
    }));
    description["servers"] = json!([{ "url": "https://api.example.test" }]);
    let rig = Rig::new(description);
    let census = rig.service().await.census().clone();
    for (skipped, reason) in
        census.skipped.iter().zip(["below the base URL", "outside the base URL", "TRACE", "style"])
    {
        has(&skipped.reason, reason);
    }
    assert_eq!(
        tool_names(&rig.client().await).await,
        ["api_PURGE_near", "api_get_near", "api_query_near"]
    );
    assert_eq!(rig.sent("api_get_near", json!({})).await.path, "/v1/beta/near");
    assert_eq!(rig.sent("api_PURGE_near", json!({})).await.method, "PURGE");
}

#[tokio::test]
async fn tool_names_are_plain_distinct_and_stable() {
    let long = "x".repeat(90);
    let ids = [
        "reports.v2/get all",
        "reports_v2_get_all",
        &format!("{long}a"),
        &format!("{long}b"),
        "twice",
        "twice",
    ];
    let mut rig = Rig::new(openapi(
        ids.iter()
            .enumerate()
            .map(|(at, id)| (format!("/{at}"), json!({ "get": { "operationId": id } })))
            .collect(),
    ));
    let names = tool_names(&rig.client().await).await;
    names.iter().for_each(|it| assert_is_plain(it));
    assert_eq!(
        (names.len(), &*rig.sent("api_reports_v2_get_all", json!({})).await.path),
        (6, "/v1/1")
    );
    rig.api.exclude = vec!["/1".into(), "/4".into()];
    assert!(tool_names(&rig.client().await).await.iter().all(|it| names.contains(it)));
}

#[tokio::test]
async fn it_is_read_only_until_told_and_picks_by_operation_tag_or_path() {
    let operation = |id, tag| json!({ "operationId": id, "tags": [tag] });
    let mut rig = Rig::new(openapi(json!({
        "/pets": { "get": operation("pets/list", "Pets"), "post": operation("pets/add", "Pets") },
        "/admin/find": { "post": operation("find", "Staff") },
        "/admin/index": { "delete": operation("drop", "Find") },
    })));
    let list =
        |all: &str| Vec::from_iter(all.split(',').filter(|it| !it.is_empty()).map(String::from));
    for (write, include, exclude, reads, served) in [
        (false, "", "", "", "api_pets_list"),
        (false, "", "", "find", "api_find,api_pets_list"),
        (true, "pets/*", "", "", "api_pets_add,api_pets_list"),
        (true, "tag: pets", "post  /pets", "", "api_pets_list"),
        (true, "Staff,api_pets_add", "", "", "api_find,api_pets_add"),
        (true, "", "/admin/*", "", "api_pets_add,api_pets_list"),
    ] {
        (rig.api.write, rig.api.include, rig.api.exclude, rig.api.reads) =
            (write, list(include), list(exclude), list(reads));
        assert_eq!(tool_names(&rig.client().await).await, list(served));
    }
    rig.api.exclude = list("/admn/*");
    has(rig.load_error().await, "\"/admn/*\" matches no operation");
}

#[tokio::test]
async fn above_forty_operations_are_searched_for() {
    for (count, mode, tools) in
        [(40, None, 40), (41, None, 3), (41, Some(Mode::Tools), 41), (1, Some(Mode::Search), 3)]
    {
        let mut rig = Rig::new(openapi(
            (0..count).map(|at| (format!("/{at}"), json!({ "get": {} }))).collect(),
        ));
        rig.api.mode = mode;
        assert_eq!(tool_names(&rig.client().await).await.len(), tools);
    }
}

#[tokio::test]
async fn endpoints_can_be_declared_without_a_description() {
    let mut rig = Rig::new(json!({}));
    let params = json!({ "id": { "type": "integer" }, "q": { "type": "string" }, "X-Why": { "in": "header", "default": "b" }, "r": { "required": false } });
    let (method, path, params) =
        ("put".into(), "/notes/{id}?v=2".into(), serde_json::from_value(params).unwrap());
    let endpoint = Endpoint {
        method,
        path,
        params,
        body: Some(json!({ "type": "object" })),
        ..Endpoint::default()
    };
    (rig.api.spec, rig.api.endpoints) = (None, [("save".into(), endpoint)].into());
    let sent = rig.sent("api_save", json!({ "id": "3", "q": "a", "body": { "k": 1 } })).await;
    assert_eq!(
        (&*sent.method, &*sent.path, sent.header("x-why"), &*sent.text()),
        ("PUT", "/v1/notes/3?v=2&q=a", Some("b"), r#"{"k":1}"#)
    );
    has(rig.unsent("api_save", json!({ "id": 3, "body": {} })).await, "\"q\"");
    rig.api.write = false;
    has(rig.load_error().await, "endpoints.save: it changes something");
}

#[tokio::test]
async fn a_setting_that_is_unsafe_or_unclear_is_refused_without_its_secret() {
    let mut description = things();
    description["servers"] = json!([{ "url": "http://api.example.test" }]);
    type Change = fn(&mut Api);
    let cases: [(Change, _); 6] = [
        (|it| it.base_url = Some("https://me:hunter2@example.test".into()), "auth.basic"),
        (|it| it.base_url = Some("https://example.test?key=hunter2".into()), "auth.query"),
        (|it| (it.base_url, it.auth.bearer) = (None, Some("hunter2".into())), "without TLS"),
        (|it| it.auth.bearer = Some(" ".into()), "bearer is empty"),
        (|it| it.auth.bearer = Some("hunter2\nx".into()), "control character"),
        (|it| it.headers = [("Authorization".into(), "hunter2".into())].into(), "auth.header"),
    ];
    for (change, cause) in cases {
        let mut rig = Rig::new(description.clone());
        change(&mut rig.api);
        let error = rig.load_error().await;
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_base_url_that_lacks_the_described_path_is_pointed_out() {
    let mut description = things();
    description["servers"] = json!([{ "url": "/api/v2" }]);
    let mut rig = Rig::answering(description, |_| Answer::new("404 Not Found", ""));
    rig.api.base_url = Some(rig.mock.url.clone());
    has(refused(&rig.client().await, "api_get", json!({})).await, "under /api/v2");
    rig.api.base_url = None;
    has(rig.unsent("api_get", json!({})).await, "base_url");
}
