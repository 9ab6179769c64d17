//! Signing in to an API, and keeping the credential from everyone else.

use serde_json::json;
use toolweir_api::{Auth, Basic, OAuth};
use toolweir_testkit::Certificates;

use crate::*;

const SECRET: &str = "s3cret/+&key=9";

fn named(name: &str, value: &str) -> std::collections::BTreeMap<String, String> {
    [(name.into(), value.into())].into()
}

fn each_kind() -> [Auth; 4] {
    let basic = Basic { username: "me".into(), password: SECRET.into() };
    [
        Auth { bearer: Some(format!("{SECRET}\n")), ..Auth::default() },
        Auth { basic: Some(basic), ..Auth::default() },
        Auth { header: named("X-Key", &format!("token {SECRET}")), ..Auth::default() },
        Auth { query: named("key", SECRET), ..Auth::default() },
    ]
}

#[tokio::test]
async fn each_kind_of_credential_is_sent() {
    let mut rig = Rig::new(things());
    let mut seen = Vec::new();
    for auth in each_kind() {
        rig.api.auth = auth;
        let sent = rig.sent("api_get", json!({})).await;
        seen.push(
            sent.header("authorization").or(sent.header("x-key")).unwrap_or(&sent.path).to_owned(),
        );
    }
    let expected = [
        "Bearer s3cret/+&key=9",
        "Basic bWU6czNjcmV0Lysma2V5PTk=",
        "token s3cret/+&key=9",
        "/v1/things?key=s3cret%2F%2B%26key%3D9",
    ];
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn a_credential_that_the_api_repeats_is_taken_out() {
    let mut rig = Rig::answering(things(), |it| {
        let escaped =
            [SECRET.replace('/', "\\/").replace('&', "\\u0026"), SECRET.replace('&', "&amp;")];
        let status = if it.method == "GET" { "200 OK" } else { "500 Oops" };
        Answer::new(
            &format!("{status}\nlink: <{}>", it.path),
            format!("{it:?} {escaped:?}").replace("\\\\", "\\"),
        )
    });
    for auth in each_kind() {
        rig.api.auth = auth;
        for tool in ["api_get", "api_post"] {
            let text = call(&rig.client().await, tool, json!({})).await.text();
            assert!(
                text.contains("[redacted]") && !text.contains("s3cret") && !text.contains("bWU6"),
                "{text}"
            );
        }
    }
    drop(std::mem::replace(&mut rig.mock, Mock::start(|_| Answer::hang_up())));
    assert!(!refused(&rig.client().await, "api_get", json!({})).await.contains("s3cret"));
}

#[tokio::test]
async fn no_argument_sets_a_credential_or_frames_the_request() {
    let headers = [
        "Authorization",
        "Cookie",
        "Host",
        "Transfer-Encoding",
        "Connection",
        "X_Forwarded_For",
        "X-HTTP-Method-Override",
        "Mcp-Name",
        "Sudo",
        "x-key",
        "X-Version",
        "X-Trace",
    ];
    let mut parameters = Vec::from_iter(headers.map(|it| json!({ "name": it, "in": "header" })));
    parameters.extend(["key", "token", "filter"].map(|it| json!({ "name": it, "in": "query" })));
    let mut description = one("get", "/p", json!({ "parameters": parameters }));
    let scheme = |place, name| json!({ "type": "apiKey", "in": place, "name": name });
    description["components"] = json!({ "securitySchemes": { "a": scheme("header", "Sudo"), "b": scheme("query", "token") } });
    let mut rig = Rig::new(description);
    rig.api.auth =
        Auth { header: named("X-Key", "k"), query: named("key", "k"), ..Auth::default() };
    rig.api.headers = named("X-Version", "2");

    let schema = rig.schema("api_op").await;
    assert_eq!(
        Vec::from_iter(schema["properties"].as_object().unwrap().keys()),
        ["X-Trace", "filter", "jsonpath"]
    );
    for arguments in [
        json!({ "Authorization": "x" }),
        json!({ "filter": { "KEY": "x" } }),
        json!({ "filter": { "token": "x" } }),
    ] {
        rig.unsent("api_op", arguments).await;
    }
    assert_eq!(rig.sent("api_op", json!({})).await.header("x-version"), Some("2"));
}

#[tokio::test]
async fn redirects_are_followed_only_within_the_base_url() {
    let elsewhere = Mock::start(|_| Answer::json("{}"));
    let parameters =
        json!([{ "name": "to", "in": "header" }, { "name": "status", "in": "header" }]);
    let operation = |id| json!({ "operationId": id, "parameters": parameters, "requestBody": json_body(json!({})) });
    let mut rig = Rig::answering(
        openapi(json!({ "/go": { "get": operation("get"), "post": operation("post") } })),
        |it| match it.path.starts_with("/v1/go") {
            true => Answer::new(
                &format!("{} Moved\nlocation: {}", it.headers["status"], it.headers["to"]),
                "",
            ),
            false => Answer::json("{}"),
        },
    );
    rig.api.auth.query = named("key", "k");
    assert_eq!(
        rig.sent("api_get", json!({ "status": 301, "to": "there?a=1" })).await.path,
        "/v1/there?a=1&key=k"
    );
    let sent = rig.sent("api_post", json!({ "status": 307, "to": "/v1/there", "body": [1] })).await;
    assert_eq!((&*sent.method, &*sent.text()), ("POST", "[1]"));

    let client = rig.client().await;
    let with_user = rig.mock.url.replace("//", "//user@") + "/v1/there";
    for to in [
        &format!("{}/v1/there", elsewhere.url),
        &with_user,
        "/admin",
        "/v10",
        "/v1/../admin",
        "/v1/%2e%2e/admin",
        "/v1/..%2Fadmin",
        "/v1/go",
    ] {
        has(
            refused(&client, "api_get", json!({ "status": 302, "to": to })).await,
            "was not followed",
        );
        assert!(rig.mock.last().path.starts_with("/v1/go"), "{to}");
    }
    assert!(elsewhere.received().is_empty());
    // Following these would repeat an effect, or make a read of it.
    has(refused(&client, "api_post", json!({ "status": 301, "to": "there" })).await, "301");
    assert_eq!(
        ok(&client, "api_post", json!({ "status": 303, "to": "there" })).await["headers"]["location"],
        "there"
    );
    assert!(rig.mock.last().path.starts_with("/v1/go"));
}

#[tokio::test]
async fn a_declared_redirect_to_another_host_is_the_answer() {
    let rig = Rig::answering(one("get", "/logs", json!({ "responses": { "302": {} } })), |_| {
        Answer::new("302 Found\nlocation: https://files.example.test/a", "")
    });
    assert_eq!(
        ok(&rig.client().await, "api_op", json!({})).await["headers"]["location"],
        "https://files.example.test/a"
    );
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named() {
    let (mut rig, certificates) = (Rig::new(things()), Certificates::generate());
    rig.mock = Mock::start_with(Some(&certificates), |_| Answer::json("{}"));
    (rig.api.base_url, rig.api.retries) = (Some(rig.mock.url.clone()), 0);
    has(rig.unsent("api_get", json!({})).await, "certificate");
    rig.api.ca_file = Some(rig.write("ca.pem", &certificates.authority));
    assert_eq!(rig.sent("api_get", json!({})).await.path, "/things");
}

fn signing_in(rig: &mut Rig, issuer: &Mock) {
    let (client_id, client_secret) = ("the client".into(), SECRET.into());
    let (token_url, scopes) = (format!("{}/token", issuer.url), vec!["a".into(), "b".into()]);
    rig.api.auth.oauth =
        Some(OAuth { token_url, client_id, client_secret, scopes, ..OAuth::default() });
}

fn issuer(lifetime: u32) -> Mock {
    Mock::start(move |it| {
        Answer::json(
            json!({ "access_token": format!("token-no-{}", it.number), "expires_in": lifetime.to_string() }),
        )
    })
}

#[tokio::test]
async fn calls_share_one_token_until_it_expires() {
    for (lifetime, fetches) in [(3600, 1), (0, 5)] {
        let (mut rig, issuer) =
            (Rig::answering(things(), |it| Answer::json(json!(it.headers))), issuer(lifetime));
        signing_in(&mut rig, &issuer);
        let client = rig.client().await;
        let get = || ok(&client, "api_get", json!({}));
        let (echoed, ..) = tokio::join!(get(), get(), get(), get(), get());
        assert_eq!(
            (issuer.received().len(), &echoed["body"]["authorization"]),
            (fetches, &json!("[redacted]"))
        );
        let asked = issuer.last();
        assert_eq!(asked.text(), "grant_type=client_credentials&scope=a+b");
        assert_eq!(
            asked.header("authorization"),
            Some("Basic dGhlJTIwY2xpZW50OnMzY3JldCUyRiUyQiUyNmtleSUzRDk=")
        );
    }
}

#[tokio::test]
async fn a_refused_token_is_renewed_once() {
    let (issuer, takes) = (issuer(3600), |it: &Received| {
        it.method == "POST" && it.headers["authorization"] == "Bearer token-no-1"
    });
    let mut rig = Rig::answering(things(), move |it| {
        Answer::new(if takes(it) { "201 Created" } else { "401 No" }, "")
    });
    signing_in(&mut rig, &issuer);
    let client = rig.client().await;
    assert_eq!(ok(&client, "api_post", json!({})).await["status"], 201);
    has(refused(&client, "api_get", json!({})).await, "401");
    assert!(rig.mock.received().len() <= 4 && issuer.received().len() <= 3);
}

#[tokio::test]
async fn an_issuer_s_refusal_names_its_code_and_no_secret() {
    let issuer = Mock::start(|it| {
        Answer::new(
            "400 Bad",
            json!({ "error": "invalid_client", "error_description": it.text() }).to_string(),
        )
    });
    let mut rig = Rig::new(things());
    signing_in(&mut rig, &issuer);
    rig.api.auth.oauth.as_mut().unwrap().secret_in_body = true;
    let refusal = rig.unsent("api_post", json!({})).await;
    assert!(
        refusal.contains("invalid_client")
            && !refusal.contains("s3cret")
            && !refusal.contains("may have"),
        "{refusal}"
    );
    has(issuer.last().text(), "client_secret=s3cret");
}

#[tokio::test]
async fn a_cookie_that_is_a_credential_is_joined_by_others_and_not_replaced() {
    let cookies = ["session", "theme"].map(|it| json!({ "name": it, "in": "cookie" }));
    let mut rig = Rig::new(one("get", "/p", json!({ "parameters": cookies })));
    rig.api.auth.header = named("Cookie", "session=s");
    assert_eq!(
        rig.sent("api_op", json!({ "theme": "dark" })).await.header("cookie"),
        Some("session=s; theme=dark")
    );
    rig.unsent("api_op", json!({ "session": "mine" })).await;
}

#[tokio::test]
async fn each_key_in_a_header_of_several_is_taken_out() {
    let mut rig = Rig::answering(things(), |_| {
        Answer::new("401 No", "first-key and second-key have expired")
    });
    for text in ["a=first-key; b=second-key", r#"Token a="first-key", b="second-key""#] {
        rig.api.auth.header = named("Cookie", text);
        has(refused(&rig.client().await, "api_get", json!({})).await, "[redacted] and [redacted]");
    }
}

#[tokio::test]
async fn no_call_waits_for_a_renewal_while_its_token_serves() {
    let first = Answer::json(json!({ "access_token": "the-token", "expires_in": 8 }));
    let issuer =
        Mock::start(move |it| if it.number == 0 { first.clone() } else { Answer::silence() });
    let mut rig = Rig::new(things());
    signing_in(&mut rig, &issuer);
    let client = rig.client().await;
    while issuer.received().len() < 2 {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        ok(&client, "api_get", json!({})).await;
    }
    ok(&client, "api_get", json!({})).await;
    assert_eq!(issuer.abandoned(), 0);
}
