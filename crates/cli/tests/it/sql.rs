//! Databases, from `--sql` and from the config.

use std::process::Stdio as Piped;

use serde_json::{Value, json};
use toolweir_testkit::{Http, Link, MariaDb, Postgres, Shutdown, call, code, request, text};

use crate::{CONFIG, Ran, User};

const SHOP: &str = include_str!("../../../../examples/shop/shop.sql");
const SHOP_CONFIG: &str = include_str!("../../../../examples/shop/toolweir.toml");

/// Gives a user the example's data in `shop.db`.
pub fn with_shop(user: User) -> User {
    rusqlite::Connection::open(user.home().join("shop.db")).unwrap().execute_batch(SHOP).unwrap();
    user
}

fn rows(link: &mut impl Link, tool: &str, arguments: Value) -> Value {
    let reply = link.ask(&call(1, tool, arguments));
    reply["result"]["structuredContent"].get("rows").unwrap_or_else(|| panic!("{reply}")).clone()
}

/// Tries every route from each tenant to the rows of the other.
fn assert_tenants_are_apart(user: &User, url: &str) {
    let key = |tenant: &str| format!("{tenant}-{}", "0123456789abcdef".repeat(2));
    user.write(
        "shop.env",
        format!("SHOP_URL={url}\nACME_KEY={}\nGLOBEX_KEY={}", key("acme"), key("globex")),
    );
    let config = SHOP_CONFIG.replace("[server]", "[server]\nenv_file = 'shop.env'");
    let report = user.run_config(&config, &["check", "--json"]).json();
    assert_eq!(report["sources"]["shop"]["databases"][0]["statements"], 5);
    let (_server, link) = user.serve_config(&config);
    let [mut acme, mut globex] = ["acme", "globex"].map(|it| link.bearing(&key(it)));

    let everything = |link: &mut Http| {
        let mut requests =
            vec![call(1, "shop_customers", json!({})), request(1, "resources/list", json!({}))];
        for id in 1..=3 {
            requests.push(call(1, "shop_orders", json!({ "customer": id })));
            requests.push(request(
                1,
                "resources/read",
                json!({ "uri": format!("shop://orders/{id}") }),
            ));
        }
        String::from_iter(requests.iter().map(|it| link.ask(it).to_string()))
    };
    let words =
        [&["Corner Cafe", "Tea", "Cups"][..], &["Harbour Hotel", "Hill Farm", "Towels", "Fencing"]];
    for (link, own, other, ids) in
        [(&mut acme, "acme", "globex", ["1", "2"]), (&mut globex, "globex", "acme", ["1", "3"])]
    {
        let seen = everything(link);
        for (tenant, words) in ["acme", "globex"].into_iter().zip(words) {
            assert!(
                words.iter().all(|word| seen.contains(word) == (tenant == own)),
                "{own}: {seen}"
            );
        }
        let params = json!({ "ref": { "type": "ref/resource", "uri": "shop://orders/{id}" }, "argument": { "name": "id", "value": "" } });
        assert_eq!(
            link.ask(&request(1, "completion/complete", params))["result"]["completion"]["values"],
            json!(ids)
        );
        for arguments in
            [json!({ "customer": 1, "caller_tenant": other }), json!({ "customer": "1 or 1=1" })]
        {
            assert!(
                text(&link.ask(&call(1, "shop_orders", arguments)))
                    .starts_with("Invalid arguments")
            );
        }
        assert_eq!(
            code(&link.ask(&call(1, "shop_query", json!({ "sql": "select * from orders" })))),
            -32602
        );
    }
    let cancel = |link: &mut Http, id: u8| {
        let reply = link.ask(&call(
            1,
            "shop_cancel",
            json!({ "id": id, "idempotency_key": id.to_string() }),
        ));
        reply["result"]["structuredContent"]["affected"].clone()
    };
    let before = everything(&mut globex);
    assert_eq!([cancel(&mut acme, 3), cancel(&mut acme, 1), cancel(&mut acme, 1)], [0, 1, 1]);
    assert_eq!(everything(&mut globex), before);
    assert_eq!(cancel(&mut globex, 3), 1);
    assert_eq!(
        rows(&mut acme, "shop_orders", json!({ "customer": 1, "status": "cancelled" })),
        json!([[1, "Tea", 1250, "cancelled"]])
    );
}

/// Asks for ten million rows, and then for one huge value.
#[cfg(target_os = "linux")]
fn assert_memory_stays_flat(user: &User, url: &str, many: &str, huge: Option<&str>) {
    let (server, mut link) = user.serve_stdio(&["--sql", url]);
    let peak_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.0.id())).unwrap();
        status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    rows(&mut link, "sql_query", json!({ "sql": format!("{many} LIMIT 1000") }));
    let before = peak_kib();
    let reply = link.ask(&call(1, "sql_query", json!({ "sql": format!("{many} LIMIT 10000000") })));
    assert_eq!(reply["result"]["structuredContent"]["truncated"], true, "{reply}");
    if let Some(sql) = huge {
        assert!(
            text(&link.ask(&call(1, "sql_query", json!({ "sql": sql })))).contains("result limit")
        );
    }
    let growth = peak_kib() - before;
    assert!(growth < 16 * 1024, "{growth} KiB");
}

#[test]
fn the_shop_example_keeps_tenants_apart_on_sqlite() {
    let user = with_shop(User::new());
    assert_tenants_are_apart(&user, "shop.db");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_shop_example_keeps_tenants_apart_on_postgres() {
    let server = Postgres::new();
    server.load(&format!("SET ROLE app; {SHOP}"));
    assert_tenants_are_apart(&User::new(), &server.url());
}

#[test]
#[ignore = "needs MariaDB"]
fn the_shop_example_keeps_tenants_apart_on_mariadb() {
    let server = MariaDb::new();
    server.load(SHOP);
    assert_tenants_are_apart(&User::new(), &server.url());
}

#[cfg(target_os = "linux")]
#[test]
fn ten_million_rows_from_sqlite_keep_memory_flat() {
    let many =
        "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s) SELECT n, hex(n) FROM s";
    assert_memory_stays_flat(&with_shop(User::new()), "shop.db", many, None);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs PostgreSQL and MariaDB"]
fn ten_million_rows_or_a_huge_value_from_a_server_keep_memory_flat() {
    let (user, huge) = (User::new(), Some("SELECT repeat('x', 200000000)"));
    assert_memory_stays_flat(
        &user,
        &Postgres::new().url(),
        "SELECT generate_series(1, 10000000), md5('')",
        huge,
    );
    assert_memory_stays_flat(
        &user,
        &MariaDb::new().url(),
        "SELECT seq, md5(seq) FROM seq_1_to_10000000",
        huge,
    );
}

#[test]
fn a_flag_names_a_file_from_the_working_folder_and_a_config_from_its_own() {
    let user = with_shop(User::new());
    let query =
        ["call", "sql_query", "sql=select item from orders where cents > ?", "params=[30000]"];
    for url in ["shop.db", "sqlite:shop.db", &format!("sqlite://{}/shop.db", user.home().display())]
    {
        assert_eq!(
            user.run(&[&query[..], &["--sql", url]].concat()).json()["rows"],
            json!([["Fencing"]])
        );
    }
    user.write("etc/toolweir.toml", "sql.sql.url = '../shop.db'");
    user.run(&[&query[..], &["--config", "etc/toolweir.toml"]].concat()).ok();
    user.run(&[&query[..], &["--sql", "typo.db"]].concat()).fails(1, "typo.db");
    assert!(!user.home().join("typo.db").exists());
}

#[test]
fn a_piped_write_is_made_before_the_server_exits() {
    let user = with_shop(User::new());
    user.write(
        "config.toml",
        "[sql.shop]\nurl = 'shop.db'\ntools.clear = { sql = 'delete from orders', write = true }",
    );
    let (mut server, mut link) = user.serve_stdio(&CONFIG);
    link.send(&call(1, "shop_clear", json!({})));
    assert_eq!(link.finish()[0]["result"]["structuredContent"]["affected"], 4);
    assert_eq!(server.exit_status(), Some(0));
}

#[test]
fn a_config_that_is_wrong_or_unsafe_stops_the_start() {
    let user = with_shop(User::new());
    let tenants = "auth.keys.k = { secret = '0123456789abcdef0123456789abcdef', tenant = 'acme', scopes = ['shop:read'] }\n";
    for (auth, table, cause) in [
        ("", "", "needs either `url`"),
        ("", "url = 'shop.db'\nmax_rows = 0", "max_rows"),
        ("", "url = 'shop.db'\nresources.r.sql = 'select 1'", "needs a `uri`"),
        ("", "url = 'config.toml'", "the server's own"),
        ("", "url = 'state/store.db'", "the server's own"),
        (tenants, "url = 'shop.db'\nquery = true", "a URL for each"),
        (
            tenants,
            "url = 'shop.db'\ntools.all.sql = 'select * from orders'",
            "tools.all does not use :caller_tenant",
        ),
    ] {
        user.run_config(&format!("{auth}[sql.shop]\n{table}"), &["list", "--state-dir", "state"])
            .fails(2, cause);
    }
    Ran::of(user.command(&["list", "--sql", "shop.db"]).env("TOOLWEIR_TENANT", "acme"))
        .fails(2, "a URL for each");
    let listed = user.run_config(&format!("{tenants}sql.shop.url = 'shop.db'"), &["list"]);
    assert!(
        listed.stderr.contains("serves nothing") && !listed.stdout.contains("shop_query"),
        "{}",
        listed.stderr
    );
}

#[test]
fn check_fails_for_a_statement_that_does_not_prepare() {
    let user = with_shop(User::new());
    let config = "[sql.shop]\nurl = 'shop.db'\ntools.typo.sql = 'select itme from orders'";
    let ran = user.run_config(config, &["check"]);
    assert!(
        ran.status == 1 && ran.stdout.contains("tools.typo: no such column: itme"),
        "{}",
        ran.stdout
    );
    let ran = user.run_config("sql.shop.url = '{tenant}.db'", &["check"]);
    assert!(ran.ok().contains("no database was checked"));
    let report =
        Ran::of(user.command(&["check", "--json"]).args(CONFIG).env("TOOLWEIR_TENANT", "shop"))
            .json();
    assert_eq!(report["sources"]["shop"]["databases"][0]["tenant"], "shop");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_is_down_fails_its_check_and_its_own_calls_alone() {
    let (user, mut database) = (with_shop(User::new()), Postgres::new());
    database.stop(Shutdown::Fast);
    let config = format!("sql.near.url = 'shop.db'\nsql.far.url = '{}'", database.url());
    let errors = |name: &str| {
        let ran = user.run_config(&config, &["check", "--json"]);
        assert!(
            ran.status == 1 && !(ran.stdout.clone() + &ran.stderr).contains(Postgres::PASSWORD)
        );
        serde_json::from_str::<Value>(&ran.stdout).unwrap()["sources"][name]["databases"][0]["errors"].to_string()
    };
    assert!(errors("far").contains("unavailable") && errors("near") == "[]");

    let mut command = user.command(&["serve", CONFIG[0], CONFIG[1]]);
    command
        .env("TOOLWEIR_LOG", "trace")
        .stdin(Piped::piped())
        .stdout(Piped::piped())
        .stderr(Piped::piped());
    let mut child = command.spawn().unwrap();
    let mut link =
        toolweir_testkit::Stdio::new(child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let one = json!({ "sql": "select 1" });
    assert!(
        text(&link.ask(&call(1, "far_query", one.clone())))
            .starts_with("The database of far is unavailable")
    );
    assert_eq!(rows(&mut link, "near_query", one.clone()), json!([[1]]));
    database.start();
    assert_eq!(rows(&mut link, "far_query", one), json!([[1]]));
    link.finish();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success()
            && !String::from_utf8_lossy(&output.stderr).contains(Postgres::PASSWORD)
    );

    database.sql("ALTER ROLE app SUPERUSER");
    assert!(errors("far").contains("CREATE ROLE toolweir_reader"));
}
