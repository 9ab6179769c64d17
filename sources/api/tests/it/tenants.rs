//! Credentials for each tenant, and parameters that are bound to the caller.

use serde_json::json;
use toolweir::{Caller, Scopes};
use toolweir_api::Auth;

use crate::*;

fn of(tenant: &str) -> Caller {
    let claims = json!({ "team": { "id": 7 }, "https://example.test/role": "chef", "none": "" });
    Caller::new("id", "u1", Scopes::All)
        .with_tenant(tenant)
        .with_claims(claims.as_object().unwrap().clone())
}

fn bound(bindings: &[(&str, &str)]) -> Rig {
    let order = json!({ "required": ["orgId"], "properties": { "orgId": { "type": "integer" }, "item": {} } });
    let mut description = openapi(json!({
        "/orgs/{org_id}/orders": { "get": { "operationId": "list", "parameters": [{ "name": "filter", "in": "query" }] } },
        "/orders": { "post": { "operationId": "create", "requestBody": json_body(json!({ "$ref": "#/components/schemas/Order" })) } },
        "/orders/{id}": { "put": { "operationId": "replace", "requestBody": json_body(order.clone()) } },
    }));
    description["components"] = json!({ "schemas": { "Order": order } });
    let mut rig = Rig::new(description);
    rig.api.bind =
        bindings.iter().map(|(name, to)| (name.to_string(), to.parse().unwrap())).collect();
    rig
}

#[tokio::test]
async fn a_bound_parameter_leaves_the_schema_and_comes_from_the_credential() {
    let rig = bound(&[("org_id", "tenant")]);
    let server = rig.builder().await.build().unwrap();
    server.expect_tenants().unwrap();
    let client = Client::new(&server).as_caller(of("42"));
    assert!(
        !json!(client.tools().await.unwrap().iter().map(|it| &it.input_schema).collect::<Vec<_>>())
            .to_string()
            .contains("org")
    );

    ok(&client, "api_list", json!({})).await;
    assert_eq!(rig.mock.last().path, "/v1/orgs/42/orders");
    ok(&client, "api_create", json!({ "body": { "item": 1 } })).await;
    assert_eq!(rig.mock.last().text(), r#"{"item":1,"orgId":42}"#);
    for (tool, arguments) in [
        ("api_list", json!({ "org_id": "7" })),
        ("api_list", json!({ "filter": { "org_id": "7" } })),
        ("api_create", json!({ "body": { "ORG_ID": 7 } })),
        ("api_create", json!({ "body": [{ "orgId": 7 }] })),
    ] {
        refused(&client, tool, arguments).await;
    }
    has(refused(&Client::new(&server), "api_list", json!({})).await, "needs the caller's tenant");
    refused(&Client::new(&server).as_caller(of("..")), "api_list", json!({})).await;
    assert_eq!(rig.mock.received().len(), 2);
}

#[tokio::test]
async fn an_operation_that_the_tenant_does_not_confine_is_served_only_if_shared() {
    let mut rig = bound(&[("org_id", "tenant")]);
    let census = rig.service().await.census().clone();
    assert_eq!((census.served, &*census.skipped[0].operation), (2, "replace"));
    rig.api.shared = true;
    assert_eq!(rig.service().await.census().served, 3);
}

#[tokio::test]
async fn a_binding_can_go_with_every_request() {
    let rig = bound(&[
        ("header:X-Org", "tenant"),
        ("query:team", "claims.team.id"),
        ("header:X-Role", "claims.https://example.test/role"),
        ("id", "subject"),
    ]);
    ok(&rig.client().await.as_caller(of("red")), "api_replace", json!({})).await;
    let sent = rig.mock.last();
    assert_eq!(
        (&*sent.path, sent.header("x-org"), sent.header("x-role")),
        ("/v1/orders/u1?team=7", Some("red"), Some("chef"))
    );
    let empty = bound(&[("query:x", "claims.none")]).client().await.as_caller(of("red"));
    has(refused(&empty, "api_create", json!({})).await, "claim \"none\"");
    has(bound(&[("orgs", "tenant")]).load_error().await, "no operation has a parameter \"orgs\"");
}

#[tokio::test]
async fn each_tenant_uses_its_own_credential_and_no_other() {
    let mut rig = Rig::new(things());
    let bearer = |token: &str| Auth { bearer: Some(token.into()), ..Auth::default() };
    rig.api.tenants = ["red", "blue"].map(|it| (it.into(), bearer(it))).into();
    rig.api.auth = bearer("common");
    let server = rig.builder().await.build().unwrap();
    server.expect_tenants().unwrap();
    for tenant in ["red", "blue"] {
        ok(
            &Client::new(&server).as_caller(of(tenant)),
            "api_post",
            json!({ "idempotency_key": "k" }),
        )
        .await;
        assert_eq!(rig.mock.last().headers["authorization"], format!("Bearer {tenant}"));
    }
    for caller in [of("green"), Caller::local()] {
        has(
            refused(&Client::new(&server).as_caller(caller), "api_get", json!({})).await,
            "no credential",
        );
    }
    rig.api.shared = true;
    ok(&rig.client().await.as_caller(of("green")), "api_get", json!({})).await;
    assert_eq!(rig.mock.last().headers["authorization"], "Bearer common");
}

#[tokio::test]
async fn an_api_that_serves_all_tenants_alike_must_say_so() {
    for mode in [toolweir_api::Mode::Tools, toolweir_api::Mode::Search] {
        let mut rig = bound(&[("org_id", "subject")]);
        rig.api.mode = Some(mode);
        has(
            rig.builder().await.build().unwrap().expect_tenants().unwrap_err().to_string(),
            "shared",
        );
        rig.api.shared = true;
        rig.builder().await.build().unwrap().expect_tenants().unwrap();
    }
}

#[tokio::test]
async fn a_bound_member_of_an_object_in_the_query_is_not_the_caller_s() {
    let page = json!({ "name": "page", "in": "query", "schema": { "properties": { "owner": {}, "size": {} } } });
    let filter = json!({ "name": "filter", "in": "query", "style": "deepObject" });
    let mut rig = Rig::new(one("get", "/p", json!({ "parameters": [page, filter] })));
    rig.api.bind =
        ["owner", "query:filter[user]"].map(|it| (it.into(), "subject".parse().unwrap())).into();
    let sent = rig.sent("api_op", json!({ "page": { "size": 1 }, "filter": { "a": 2 } })).await;
    assert_eq!(sent.path, "/v1/p?owner=local&size=1&filter%5Ba%5D=2&filter%5Buser%5D=local");
    for arguments in [
        json!({ "page": { "owner": "x" } }),
        json!({ "filter": { "user": "x" } }),
        json!({ "filter": { "user": { "ne": "x" } } }),
    ] {
        has(rig.unsent("api_op", arguments).await, "cannot be set here");
    }
}
