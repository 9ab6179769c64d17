//! No tenant reaches another's rows.

use serde_json::json;
use toolweir::Server;
use toolweir_sql::{Database, Declared};

use crate::{Db, SHOP, Served, count, refusal};

on_each!(a_tenant_is_matched_exactly, each_tenant_queries_a_database_of_its_own);

#[test]
fn what_would_serve_every_tenant_alike_is_refused_at_the_start() {
    let source = || Database::new("db", "postgres://db/app");
    let tool = |sql: &str| source().tool("t", Declared::new(sql));
    let template = Declared::new("SELECT :id, :caller_tenant");
    for (database, cause) in [
        (source(), Some("free-form")),
        (source().shared(true), Some("free-form")),
        (tool("SELECT :caller_subject"), Some("tools.t does not use")),
        (
            tool(
                "SELECT ':caller_tenant', $$:caller_tenant$$ /* :caller_tenant */ -- :caller_tenant",
            ),
            Some("tools.t"),
        ),
        (
            source().resource("r", "x://{id}", template.clone().list("SELECT id FROM t")),
            Some("resources.r.list"),
        ),
        (source().resource("r", "x://{id}", template), None),
        (tool("SELECT :caller_tenant"), None),
        (tool("SELECT 1").shared(true), None),
        (source().tool("t", Declared::new("SELECT 1").shared(true)), None),
        (tool("SELECT 1").tenant_setting("app.tenant"), None),
        (Database::new("db", "postgres://db/app_{tenant}"), None),
    ] {
        let source = database.open().unwrap();
        let server = Server::builder("test", "1").items(source.items()).build().unwrap();
        assert_eq!(server.expect_tenants().is_err(), cause.is_some(), "{cause:?}");
        let error = source.expect_tenants().err().map(|it| it.to_string());
        assert!(
            error
                .as_ref()
                .map(|it| cause.is_some_and(|cause| it.contains(cause)))
                .unwrap_or(cause.is_none()),
            "{error:?}"
        );
    }
    for (database, cause) in [
        (source().tenant_setting("app.tenant"), "could change `tenant_setting`"),
        (tool("SELECT 1").tenant_setting("role"), "a dot"),
        (
            Database::new("db", "app.db").query(false).tenant_setting("app.tenant"),
            "needs PostgreSQL",
        ),
        (Database::new("db", "{tenant}.db").shared(true), "cannot also be shared"),
        (Database::new("db", "postgres://{tenant}.example.test/app"), "host"),
        (
            Database::new("db", "postgres://db/app?options=-csearch_path%3D{tenant}"),
            "name of the database",
        ),
        (Database::by_tenant("db", [("a", "x.db"), ("b", "./x.db")]), "the same database"),
        (Database::by_tenant("db", [("a", "x.db"), ("b", "mysql://db/b")]), "one kind"),
    ] {
        let error = refusal(database);
        assert!(error.contains(cause), "{error}");
    }
}

async fn a_tenant_is_matched_exactly(db: Db) {
    db.run(SHOP);
    let names = Declared::new("SELECT name FROM customers WHERE org = :caller_tenant");
    let served = Served::new(
        db.source()
            .query(true)
            .tool("names", names)
            .tool("all", Declared::new("SELECT * FROM customers")),
    );
    assert_eq!(
        served.as_tenant("acme").call("names", json!({})).await["rows"],
        json!([["Corner Cafe"]])
    );
    for other in ["ACME", "acme ", "acmé", "acme' OR ''='"] {
        assert_eq!(
            served.as_tenant(other).call("names", json!({})).await["rows"],
            json!([]),
            "{other}"
        );
    }
    served.call_fails("names", json!({}), "needs a tenant").await;
    // Even on a server that was never told to expect tenants.
    served.as_tenant("acme").call_fails("all", json!({}), "does not keep tenants apart").await;
    served.as_tenant("acme").fails("SELECT 1", "does not keep tenants apart").await;
}

async fn each_tenant_queries_a_database_of_its_own(db: Db) {
    for tenant in ["red", "blue"] {
        let table = format!("CREATE TABLE t AS SELECT '{tenant}' AS owner");
        match &db {
            Db::Sqlite(_) => rusqlite::Connection::open(db.folder().join(format!("{tenant}.db"))).unwrap().execute_batch(&table).unwrap(),
            Db::Postgres(server) => server.load(&format!("CREATE DATABASE {tenant} OWNER app;\n\\c {tenant} app\n{table}")),
            Db::Maria(server) => server.load(&format!(
                "CREATE DATABASE {tenant}; USE {tenant}; {table}; CREATE USER {tenant} IDENTIFIED BY 'open-sesame'; GRANT SELECT ON {tenant}.* TO {tenant}"
            )),
        }
    }
    let (url, name) = (db.url(), db.pick("/app.db", "/app", "/app"));
    let one_role =
        format!("{}{}", url.strip_suffix(name).unwrap(), name.replace("app", "{tenant}"));
    let pattern =
        db.pick(one_role.clone(), one_role.clone(), one_role.replace("app:", "{tenant}:"));
    let listed = ["red", "blue"].map(|it| (it, pattern.replace("{tenant}", it)));
    for source in [Database::new("db", &pattern), Database::by_tenant("db", listed)] {
        let served = Served::new(source);
        for tenant in ["red", "blue", "red"] {
            assert_eq!(served.as_tenant(tenant).row("SELECT owner FROM t").await, json!([tenant]));
        }
        for stranger in ["x/../red", "red?", "", "green"] {
            served.as_tenant(stranger).fails("SELECT 1", "database").await;
        }
        served.fails("SELECT 1", "your credential names none").await;
        let (across, cause) = db.pick(
            ("ATTACH 'blue.db' AS blue", "read-only"),
            ("SELECT query FROM pg_stat_activity", "does not allow"),
            ("SELECT * FROM blue.t", "denied"),
        );
        served.as_tenant("red").fails(across, cause).await;
    }
    if let Db::Maria(_) = db {
        db.run("GRANT SELECT ON red.* TO app; GRANT SELECT ON blue.* TO app");
        let red = Served::new(Database::new("db", one_role)).as_tenant("red");
        red.fails("SELECT 1", "other databases").await;
        assert_eq!(
            red.call("schema", json!({})).await["tables"],
            json!([{ "name": "red.t", "columns": "owner" }])
        );
        red.call_fails("schema", json!({ "table": "blue.t" }), "no table").await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn row_level_security_gets_each_tenant_and_no_role_that_bypasses_it() {
    let db = Db::postgres();
    db.run(SHOP);
    let source = db.source().tenant_setting("app.tenant").connections(count(1));
    let source = (source.tool("items", Declared::new("SELECT item FROM orders ORDER BY id")))
        .tool("close", Declared::new("UPDATE orders SET status = 'closed'").write(true));
    let is_refused = async |cause| {
        Served::new(source.clone()).as_tenant("acme").call_fails("items", json!({}), cause).await
    };
    is_refused("no table has it").await;
    db.run("ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON orders USING (org = current_setting('app.tenant'))");
    db.run(is_refused("owns orders").await.split_once("run: ").unwrap().1);
    db.value("ALTER ROLE app BYPASSRLS");
    is_refused("BYPASSRLS").await;
    db.value("ALTER ROLE app NOBYPASSRLS; CREATE VIEW every AS TABLE orders; GRANT SELECT ON every TO app");
    is_refused("every shows the rows of orders").await;
    db.value("REVOKE ALL ON every FROM app; GRANT DELETE ON every TO app");
    is_refused("every shows the rows of orders").await;
    db.value("ALTER VIEW every SET (security_invoker = true); CREATE VIEW over AS TABLE every; GRANT SELECT ON over TO app");
    db.value("CREATE TABLE old () INHERITS (orders); CREATE VIEW past AS TABLE old; GRANT SELECT ON past TO app");
    is_refused("past shows the rows of orders").await;
    db.value("DROP VIEW past; GRANT SELECT ON old TO app");
    db.value(is_refused("old shows the rows of orders").await.split_once("run: ").unwrap().1);

    // The role that logs in bypasses it, and the one that it starts as does not.
    db.value("CREATE ROLE login BYPASSRLS LOGIN PASSWORD 'open-sesame' IN ROLE app; ALTER ROLE login SET role = app");
    let switched =
        Database::new("db", db.url().replace("app:", "login:")).tenant_setting("app.tenant");
    let switched =
        Served::new(switched.tool("count", Declared::new("SELECT count(*) FROM orders")));
    for _ in 0..2 {
        assert_eq!(switched.as_tenant("acme").call("count", json!({})).await["rows"], json!([[2]]));
    }

    let served = Served::new(source.clone());
    assert_eq!(
        served.as_tenant("acme").call("items", json!({})).await["rows"],
        json!([["Tea"], ["Cups"]])
    );
    assert_eq!(
        served.as_tenant("globex").call("items", json!({})).await["rows"],
        json!([["Towels"], ["Fencing"]])
    );
    served.call_fails("items", json!({}), "your credential names none").await;
    assert_eq!(served.as_tenant("acme").call("close", json!({})).await["affected"], 2);
    assert_eq!(db.value("SELECT DISTINCT org FROM orders WHERE status = 'closed'"), "acme");
}
