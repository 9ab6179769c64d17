//! Declared tools, resources and templates.

use serde_json::{Value, json};
use toolweir::{Caller, Scopes};
use toolweir_sql::{Database, Declared};

use crate::{Db, SHOP, Served, refusal};

on_each!(
    a_tool_binds_its_arguments_and_its_caller,
    a_write_commits_once_or_not_at_all,
    a_template_is_read_listed_and_completed,
    check_prepares_every_statement_and_runs_none
);

fn integer() -> Value {
    json!({ "type": "integer" })
}

async fn a_tool_binds_its_arguments_and_its_caller(db: Db) {
    db.run(SHOP);
    let orders = Declared::new("SELECT item FROM orders WHERE id >= :least AND (:status IS NULL OR status = :status) ORDER BY item LIMIT :most;")
        .param("least", integer())
        .param("status", json!({ "type": "string", "required": false }))
        .param("most", json!({ "type": "integer", "default": 2 }));
    let who = Declared::new("SELECT :caller_subject, :caller_issuer, :caller_claim_email, :region")
        .param("region", json!({ "claim": "https://example.test/region" }));
    let echo = Declared::new(db.pick(
        "SELECT :data",
        "SELECT :data::bytea",
        "SELECT CAST(:data AS BINARY)",
    ))
    .param("data", json!({ "type": "string", "contentEncoding": "base64" }));
    let served =
        Served::new(db.source().tool("orders", orders).tool("who", who).tool("echo", echo));

    let tools = served.0.tools().await.unwrap();
    assert_eq!(Vec::from_iter(tools.iter().map(|it| &it.name)), ["db_echo", "db_orders", "db_who"]);
    assert_eq!(
        (&tools[1].input_schema["required"], &tools[2].input_schema["properties"]),
        (&json!(["least"]), &json!({}))
    );
    for (arguments, rows) in [
        (json!({ "least": 1 }), json!([["Cups"], ["Fencing"]])),
        (json!({ "least": "2", "status": "open", "most": 9 }), json!([["Fencing"]])),
        (json!({ "least": 1, "status": null, "most": 1 }), json!([["Cups"]])),
        (json!({ "least": 1, "status": "' OR 1=1 --" }), json!([])),
    ] {
        assert_eq!(served.call("orders", arguments).await["rows"], rows);
    }
    served.call_fails("orders", json!({ "least": "one" }), "least").await;
    assert_eq!(served.call("echo", json!({ "data": "AP8=" })).await["rows"], json!([["AP8="]]));
    served.call_fails("echo", json!({ "data": "?" }), "Base64").await;

    let claims = json!({ "email": "u1@example.test", "https://example.test/region": "eu" });
    let person = served.as_caller(
        Caller::new("issuer", "u1", Scopes::All).with_claims(claims.as_object().unwrap().clone()),
    );
    assert_eq!(
        person.call("who", json!({})).await["rows"],
        json!([["u1", "issuer", "u1@example.test", "eu"]])
    );
    person.call_fails("who", json!({ "caller_subject": "u2" }), "caller_subject").await;
    person.call_fails("who", json!({ "region": "us" }), "region").await;
    served.call_fails("who", json!({}), "the claim \"email\"").await;
}

async fn a_write_commits_once_or_not_at_all(db: Db) {
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)",
    );
    let returning = if db.is_mysql() { "" } else { " RETURNING id" };
    let write = |sql: &str| {
        Declared::new(sql.replace(" RETURNING id", returning)).param("id", integer()).write(true)
    };
    let source = (db
        .source()
        .tool("bump", write("UPDATE t SET n = n + 1 WHERE id <= :id").max_affected(2)))
    .tool("add", write("INSERT INTO t VALUES (:id, 0) RETURNING id"))
    .tool(
        "fill",
        write(&format!("INSERT INTO t SELECT n + :id, 0 FROM {} RETURNING id", db.numbers(3000))),
    );
    let served = Served::new(source);
    for _ in 0..2 {
        assert_eq!(
            served.call("bump", json!({ "id": 2, "idempotency_key": "k" })).await["affected"],
            2
        );
    }
    served.call_fails("bump", json!({ "id": 3 }), "would affect 3 rows, over the limit of 2").await;
    assert_eq!(db.value("SELECT sum(n) FROM t"), "2");

    // A failure that changed nothing does not use its key up.
    let add = json!({ "id": 3, "idempotency_key": "k" });
    let error =
        served.call_fails("add", add.clone(), db.pick("UNIQUE", "duplicate", "Duplicate")).await;
    assert!(!error.contains("may have"), "{error}");
    db.run("DELETE FROM t WHERE id = 3");
    let added = served.call("add", add).await;
    let rows = if db.is_mysql() { json!([]) } else { json!([[3]]) };
    assert_eq!((&added["rows"], &added["affected"]), (&rows, &json!(1)));

    let filled = served.call("fill", json!({ "id": 10 })).await;
    assert_eq!((&filled["affected"], &filled["truncated"]), (&json!(3000), &json!(!db.is_mysql())));
    assert_eq!(db.value("SELECT count(*) FROM t"), "3003");
    let reader = served.as_caller(Caller::local().with_scopes(Scopes::only(["db:read"])));
    assert!(reader.0.call_tool("db_bump", json!({ "id": 1 })).await.is_err());
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn a_table_that_cannot_roll_back_is_not_said_to_be_unchanged() {
    let db = Db::mariadb();
    db.run("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY) ENGINE = MyISAM");
    let add =
        |rows| Declared::new(format!("INSERT INTO t VALUES {rows}")).write(true).max_affected(1);
    let served = Served::new(db.source().tool("one", add("()")).tool("two", add("(), ()")));
    assert_eq!(served.call("one", json!({})).await["last_insert_id"], 1);
    served.call_fails("two", json!({}), "may have happened").await;
}

async fn a_template_is_read_listed_and_completed(db: Db) {
    db.run(&format!("{SHOP} INSERT INTO customers VALUES ('a/b %', 10, 'Odd')"));
    let uri = "shop://{org}/customers/{id}";
    let customer = Declared::new("SELECT name FROM customers WHERE org = :org AND id = :id")
        .param("id", integer())
        .list("SELECT org, id, name FROM customers; -- all");
    let source = db.source().resource("customer", uri, customer).resource(
        "total",
        "shop://total",
        Declared::new("SELECT count(*) FROM orders"),
    );
    let client = Served::within(source, |limits| limits.list = 2).0;
    let rows = async |uri: &str| {
        let contents = client.read_resource(uri).await.ok()?;
        Some(serde_json::from_str::<Value>(contents[0].as_text().unwrap()).unwrap()["rows"].take())
    };
    let listed = client.resources().await.unwrap();
    assert_eq!(
        Vec::from_iter(listed.iter().map(|it| &it.name)),
        ["total", "Odd", "Corner Cafe", "Harbour Hotel", "Hill Farm"]
    );
    for resource in &listed[1..] {
        assert_eq!(rows(&resource.uri).await, Some(json!([[resource.name]])));
    }
    assert_eq!(rows("shop://total").await, Some(json!([[4]])));
    assert_eq!(
        (rows("shop://acme/customers/2").await, rows("shop://acme/customers/x").await),
        (None, None)
    );

    for (variable, typed, values) in
        [("org", "A", &["a/b %", "acme"][..]), ("org", "%", &[]), ("id", "1", &["1", "10"])]
    {
        assert_eq!(client.complete(uri, variable, typed).await.unwrap().values, values);
    }
    let params = json!({ "ref": { "type": "ref/resource", "uri": uri }, "argument": { "name": "id", "value": "" }, "context": { "arguments": { "org": "globex" } } });
    let completed: Value = client.request("completion/complete", params).await.unwrap();
    assert_eq!(completed["completion"]["values"], json!(["1", "2"]));
}

async fn check_prepares_every_statement_and_runs_none(db: Db) {
    db.run(SHOP);
    let order =
        Declared::new("SELECT * FROM orders WHERE id = :id").list("SELECT item FROM orders");
    let source = (db.source().tool("clear", Declared::new("DELETE FROM orders").write(true)))
        .tool("typo", Declared::new("SELECT itme FROM orders"))
        .resource("order", "shop://{id}", order);
    let [checked] = &source.open().unwrap().check(None).await[..] else { panic!() };
    let [typo, list] = &checked.errors[..] else { panic!("{checked:?}") };
    assert!(
        typo.starts_with("tools.typo: ")
            && typo.contains("itme")
            && list.starts_with("resources.order.list: "),
        "{checked:?}"
    );
    assert_eq!((checked.statements, &*db.value("SELECT count(*) FROM orders")), (2, "4"));
    assert!(!checked.database.contains("sesame"));
}

#[test]
fn a_declaration_that_is_wrong_is_refused_at_the_start() {
    let (new, source) =
        (|sql: &str| Declared::new(sql), || Database::new("db", "postgres://db/app"));
    for (declared, cause) in [
        (new("SELECT :id"), ":id is not among its params"),
        (new("SELECT ':id'").param("id", integer()), "does not use :id"),
        (new("SELECT :caller_tenant").param("caller_tenant", integer()), "reserved"),
        (new("SELECT :caller_org"), ":caller_claim_NAME"),
        (new("SELECT :id").param("id", json!("integer")), "JSON Schema"),
        (new("SELECT $1"), "`:name`"),
        (new("SELECT 1; SELECT 2"), "only one"),
        (new("DELETE FROM t"), "write = true"),
        (new("COMMIT").write(true), "a write must start with"),
        (new("SELECT 1").max_affected(1), "max_affected"),
        (
            new("WITH d AS (DELETE FROM t RETURNING *) INSERT INTO u SELECT count(*) FROM d")
                .write(true)
                .max_affected(1),
            "max_affected",
        ),
    ] {
        let error = refusal(source().tool("t", declared));
        assert!(error.starts_with("db: tools.t: ") && error.contains(cause), "{error}");
    }
    for (declared, cause) in [
        (new("SELECT 1"), "does not use :id"),
        (new("SELECT :id, :n").param("n", integer()), "no variable n"),
        (new("SELECT :id").write(true), "cannot write"),
        (new("SELECT :id").list("SELECT :id"), "list: :id"),
    ] {
        let error = refusal(source().resource("r", "x://{id}", declared));
        assert!(error.contains(cause), "{error}");
    }
}
