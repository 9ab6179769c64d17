//! Edits to the config of a running server.

use std::process::{Command, Stdio as Piped};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use toolweir_testkit::{
    Answer, CAPABILITIES, Certificates, Http, Link, Mock, Stdio, bare, call, eventually,
    initialize, request, text,
};

use crate::api::BILLING;
use crate::sql::with_shop;
use crate::{CONFIG, Ran, Running, User};

const DOCS: &str = "files.docs.root = 'docs'\n";
const DENY: &str = "[[policy]]\nmatch = 'docs_read'\nrequire = 'false'\n";
const KEYS: [&str; 2] = ["first-key-that-is-long-enough", "second-key-that-is-long-enough"];

struct Served {
    user: User,
    running: Running,
}

impl Served {
    fn user(config: &str) -> User {
        let user = with_shop(User::new());
        for file in ["docs/a.md", "docs/inner/b.md", "docs/.hidden/c.md", "other/a.md"] {
            user.write(file, file);
        }
        user.write("config.toml", config);
        user
    }

    fn on_http(user: User) -> (Self, Http) {
        let (running, link) = user.serve_http(&CONFIG);
        (Self { user, running }, link)
    }

    fn on_stdio(user: User) -> (Self, Stdio) {
        let mut command = user.command(&["serve", "--config", "config.toml"]);
        let (running, mut link) = User::connect(command.stderr(Piped::piped()));
        link.ask(&request(0, "server/discover", json!({})));
        (Self { user, running }, link)
    }

    /// Saves a file as editors do, by putting another in its place.
    fn save(&self, name: &str, contents: &str) {
        std::fs::rename(self.user.write("saved", contents), self.user.home().join(name)).unwrap();
    }

    fn outcome(&mut self) -> String {
        let mut lines = std::iter::repeat_with(|| self.running.log_line());
        lines.find(|line| line.is_empty() || line.contains("reloaded")).unwrap()
    }

    #[track_caller]
    fn apply(&mut self, name: &str, contents: &str) {
        self.save(name, contents);
        let line = self.outcome();
        assert!(line.ends_with("INFO reloaded\n"), "{contents}\n{line}{}", self.running.log_line());
    }

    #[track_caller]
    fn refuse(&mut self, config: &str, cause: &str) {
        self.save("config.toml", config);
        let mut logged = self.outcome();
        assert!(logged.contains("not reloaded, and nothing has changed"), "{config}\n{logged}");
        while !logged.contains(cause) {
            assert!(!logged.ends_with("restart the server.\n"), "{logged}");
            logged += &self.running.log_line();
        }
    }

    #[cfg(unix)]
    fn hang_up(&self) {
        Ran::of(Command::new("sh").args(["-c", &format!("kill -HUP {}", self.running.0.id())]))
            .ok();
    }
}

fn tools(link: &mut dyn Link) -> Vec<String> {
    let listed = link.ask(&request(1, "tools/list", json!({})));
    let tools = listed["result"]["tools"].as_array().unwrap_or_else(|| panic!("{listed}"));
    tools.iter().map(|it| it["name"].as_str().unwrap().into()).collect()
}

fn read(link: &mut dyn Link, tool: &str) -> String {
    text(&link.ask(&call(1, tool, json!({ "path": "a.md" })))).into()
}

fn listen(wanted: Value) -> Value {
    request("listen", "subscriptions/listen", json!({ "notifications": wanted }))
}

fn keyed(key: &str) -> String {
    format!("{DOCS}auth.keys.one = {{ secret = '{key}', scopes = ['docs:read'] }}\n")
}

#[test]
fn sources_rules_limits_and_instructions_follow_the_file_and_listeners_are_told() {
    let (mut served, mut link) = Served::on_http(Served::user(DOCS));
    let mut stream = link.post(&listen(json!({ "toolsListChanged": true })));
    assert_eq!(stream.message()["params"]["notifications"], json!({ "toolsListChanged": true }));

    served.apply("config.toml", "files.docs.root = 'other'\nserver.instructions = 'New.'\n[notes]");
    assert_eq!(stream.message()["method"], "notifications/tools/list_changed");
    assert_eq!(read(&mut link, "docs_read"), "other/a.md");
    assert!(tools(&mut link).contains(&"notes_create".into()));
    let discovered = link.ask(&request(1, "server/discover", json!({})));
    assert_eq!(discovered["result"]["instructions"], "New.");
    assert_eq!(discovered["result"]["capabilities"]["prompts"], json!({ "listChanged": true }));

    served.apply("config.toml", &format!("{DOCS}{DENY}"));
    assert_eq!(tools(&mut link), ["docs_list", "docs_search"]);
    assert!(read(&mut link, "docs_read").starts_with("Denied"));

    served.apply("config.toml", &format!("{DOCS}limits = {{ rate = '1/h', burst = 1 }}"));
    assert_eq!(read(&mut link, "docs_read"), "docs/a.md");
    assert_eq!(link.post(&call(1, "docs_list", json!({}))).status, 429);
    served.apply("config.toml", DOCS);
    assert_eq!(read(&mut link, "docs_read"), "docs/a.md");
}

#[test]
fn a_bad_edit_changes_nothing_and_a_later_good_one_is_applied() {
    let (mut served, mut link) = Served::on_http(Served::user(DOCS));
    let moved = "files.docs.root = 'other'\n";
    for (config, cause) in [
        (format!("{moved}[broken"), "config.toml"),
        (format!("{moved}files.more.root = 'absent'"), "absent"),
        (format!("{moved}[[policy]]\nmatch = 'nothing'\nrequire = 'true'"), "matches no tool"),
        (format!("{moved}server.name = 'renamed'"), "`server.name` takes effect only at the start"),
        (format!("{moved}store.url = 'sqlite:new.db'"), "`store`"),
        (keyed(KEYS[0]), "whether callers need a token"),
        (String::new(), "the config is empty"),
    ] {
        served.refuse(&config, cause);
        assert_eq!(read(&mut link, "docs_read"), "docs/a.md");
    }
    served.apply("config.toml", &format!("\u{feff}{}", moved.replace('\n', "\r\n")));
    assert_eq!(read(&mut link, "docs_read"), "other/a.md");
}

#[test]
fn on_stdio_rights_can_narrow_and_come_back_but_never_widen() {
    let shop = "sql.shop.url = 'shop.db'\n";
    let start = format!("{DOCS}{shop}files.some = {{ root = 'other', exclude = ['b*'] }}\n");
    let (mut served, mut link) = Served::on_stdio(Served::user(&start));
    let before = tools(&mut link);
    for (config, right) in [
        ("files.docs.root = '.'", "docs reads"),
        ("files.docs.root = 'docs/.hidden'", "docs reads"),
        ("files.docs = { root = 'docs', write = true }", "docs writes"),
        ("files.docs = { root = 'docs', reveal = ['.env'] }", "docs shows secrets in"),
        ("files.some.root = 'other'", "some reads"),
        ("commands.run.argv = ['true']", "run runs true"),
        (
            "api.a = { base_url = 'http://127.0.0.1:1', endpoints.b.path = '/' }",
            "a calls http://127",
        ),
        (
            &format!("{shop}sql.shop.tools.t = {{ sql = 'delete from orders', write = true }}"),
            "shop changes",
        ),
    ] {
        served.refuse(config, right);
        assert_eq!(tools(&mut link), before);
    }
    let declared = "sql.shop.tools.count.sql = 'select count(*) from orders'";
    served.apply("config.toml", &format!("files.inner.root = 'docs/inner'\n{shop}{declared}"));
    assert_eq!(tools(&mut link), ["inner_list", "inner_read", "inner_search", "shop_count"]);
    assert!(text(&link.ask(&call(1, "shop_count", json!({})))).contains("[[4]]"));
    served.apply("config.toml", &start);
    assert_eq!(tools(&mut link), before);
}

#[test]
fn on_stdio_a_right_to_write_cannot_move_to_another_database() {
    let config = |scratch| {
        format!(
            "sql.prod.url = 'shop.db'\n\
             sql.scratch = {{ url = '{scratch}', tools.t = {{ sql = 'delete from orders', write = true }} }}"
        )
    };
    let user = Served::user(&config("copy.db"));
    std::fs::copy(user.home().join("shop.db"), user.home().join("copy.db")).unwrap();
    let (mut served, _link) = Served::on_stdio(user);
    served.refuse(&config("shop.db"), "scratch changes its database");
}

#[test]
fn a_refused_edit_is_applied_once_the_file_that_it_lacked_is_there() {
    let (mut served, mut link) = Served::on_http(Served::user(DOCS));
    served.refuse("files.docs.root = 'later'", "later");
    served.user.write("later/a.md", "found");
    assert!(served.outcome().ends_with("INFO reloaded\n"));
    assert_eq!(read(&mut link, "docs_read"), "found");
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_outlasts_other_sources_and_its_task_can_be_stopped_once_it_is_gone() {
    let command = "commands.wait = { argv = ['sleep', '600'], task = true }\n";
    let start = format!("{DOCS}{command}sql.shop.url = 'shop.db'\nprompts.team.dir = 'other'");
    let (mut served, mut link) = Served::on_stdio(Served::user(&start));
    let meta = json!({ CAPABILITIES: { "extensions": { "io.modelcontextprotocol/tasks": {} } } });
    let task = link.ask(&request(1, "tools/call", json!({ "name": "wait", "_meta": meta })));
    let named = json!({ "taskId": task["result"]["taskId"], "_meta": meta });
    served.apply("config.toml", &format!("{DOCS}{command}"));
    served.apply("config.toml", DOCS);
    assert!(link.ask(&request(2, "tasks/cancel", named.clone()))["result"].is_object());
    served.apply("config.toml", &start);
    eventually(|| {
        link.ask(&request(3, "tasks/get", named.clone()))["result"]["status"] == "cancelled"
    });
}

#[test]
fn an_older_client_is_told_too() {
    let (mut served, mut link) = Served::on_stdio(Served::user(DOCS));
    let offered = link.ask(&initialize("2025-06-18", json!({})))["result"]["capabilities"].take();
    assert_eq!(
        (&offered["tools"], &offered["prompts"]),
        (&json!({ "listChanged": true }), &Value::Null)
    );
    link.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    link.ask(&bare(1, "resources/subscribe", json!({ "uri": "files://docs/a.md" })));
    served.apply("config.toml", &format!("{DOCS}{DENY}"));
    while link.next()["method"] != "notifications/tools/list_changed" {}
    let listed = link.ask_all(&bare(2, "tools/list", json!({}))).pop().unwrap();
    assert_eq!(listed["result"]["tools"].as_array().unwrap().len(), 2);
}

#[test]
fn a_subscription_moves_to_the_new_root() {
    let (mut served, mut link) = Served::on_http(Served::user(DOCS));
    let uri = "files://docs/a.md";
    let mut stream = link.post(&listen(json!({ "resourceSubscriptions": [uri] })));
    stream.message();
    served.apply("config.toml", "files.docs.root = 'other'");
    assert_eq!(stream.message()["params"]["uri"], uri);
    served.user.write("other/a.md", "edited");
    assert_eq!(stream.message()["params"]["uri"], uri);
}

#[test]
fn prompts_are_followed_in_their_new_folder_only() {
    let (mut served, mut link) = Served::on_http(Served::user("prompts.team.dir = 'docs/inner'"));
    served.apply("config.toml", "prompts.team.dir = 'other'");
    served.user.write("docs/inner/stale.md", "text");
    served.user.write("other/fresh.md", "text");
    let mut names = || {
        let listed = link.ask(&request(1, "prompts/list", json!({})))["result"]["prompts"].take();
        Vec::from_iter(listed.as_array().unwrap().iter().map(|it| it["name"].clone()))
    };
    eventually(|| names().len() > 1);
    assert_eq!(names(), ["a", "fresh"]);
}

#[test]
fn a_key_that_is_replaced_in_the_variables_loses_its_calls_and_its_stream() {
    let user = Served::user(&format!("server.env_file = 'keys.env'\n{}", keyed("${KEY}")));
    user.write("keys.env", format!("KEY={}", KEYS[0]));
    let (mut served, link) = Served::on_http(user);
    let [mut old, mut new] = KEYS.map(|key| link.bearing(key));
    let mut stream = old.post(&listen(json!({ "toolsListChanged": true })));
    stream.message();
    served.apply("keys.env", &format!("KEY={}", KEYS[1]));
    assert_eq!(stream.message()["id"], "listen");
    assert_eq!(old.post(&call(1, "docs_list", json!({}))).status, 401);
    assert_eq!(read(&mut new, "docs_read"), "docs/a.md");
    served.refuse(DOCS, "whether callers need a token");
    assert_eq!(link.at(&link.url).post(&call(1, "docs_list", json!({}))).status, 401);
}

#[test]
fn a_renewed_certificate_is_shown() {
    let [first, second] = [(); 2].map(|()| Certificates::generate());
    let user = Served::user("http = { tls_cert = 'both.pem', tls_key = 'both.pem' }");
    user.write("both.pem", first.certificate.clone() + &first.key);
    let (mut served, link) = Served::on_http(user);
    let port = link.url.trim_end_matches("/mcp").rsplit(':').next().unwrap().parse().unwrap();
    let trusts = |it: &Certificates| std::io::Write::flush(&mut it.connect(port)).is_ok();
    assert!(trusts(&first) && !trusts(&second));
    served.apply("both.pem", &(second.certificate.clone() + &second.key));
    assert!(trusts(&second) && !trusts(&first));
}

#[test]
fn an_edited_description_is_served_but_cannot_move_a_stdio_server_s_requests() {
    let api = Mock::start(|it| Answer::json(json!(it.path)));
    let described = |url: &str| BILLING.replace("https://billing.example.com", url);
    let user = Served::user("api.b.spec = 'specs/billing.yaml'");
    user.write("specs/billing.yaml", described(&api.url));
    let (mut served, mut link) = Served::on_stdio(user);
    served.apply("specs/billing.yaml", &described(&api.url).replace("listOrgs", "orgs"));
    assert_eq!(tools(&mut link), ["b_listInvoices", "b_orgs"]);
    served.save("specs/billing.yaml", &described("http://127.0.0.1:1"));
    assert!(served.outcome().contains("not reloaded"));
    assert!(text(&link.ask(&call(1, "b_orgs", json!({})))).contains("/v1/admin/orgs"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_call_in_flight_finishes_though_its_tool_is_gone() {
    let wait = "commands.wait.argv = ['sh', '-c', 'until [ -e docs/go ]; do sleep 0.02; done; echo done']\n";
    let start = format!("{DOCS}{wait}commands.wait.cwd = '.'\n");
    let (over_http, http) = Served::on_http(Served::user(&start));
    let (over_stdio, stdio) = Served::on_stdio(Served::user(&start));
    let links: [(_, Box<dyn Link + Send>); 2] =
        [(over_http, Box::new(http)), (over_stdio, Box::new(stdio))];
    for (mut served, mut link) in links {
        // Its first progress report shows that it has begun.
        link.ask(&request(
            1,
            "tools/call",
            json!({ "name": "wait", "_meta": { "progressToken": 1 } }),
        ));
        served.apply("config.toml", DOCS);
        served.user.write("docs/go", "");
        let reply = std::iter::repeat_with(|| link.next()).find(|it| it["id"] == 1).unwrap();
        assert_eq!(reply["result"]["structuredContent"]["stdout"], "done\n");
        assert!(!tools(&mut *link).contains(&"wait".into()));
        served.apply("config.toml", &format!("{start}commands.wait.description = 'Waits.'"));
        assert!(text(&link.ask(&call(1, "wait", json!({})))).contains("done"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_hundred_reloads_under_load_fail_no_call() {
    let api = Mock::start(|_| Answer::json(1));
    let config = |round: usize| {
        format!(
            "server.instructions = '{round}'\nlimits = {{ rate = 'off', page = {page} }}\nnotes = {{}}\n{DOCS}\
             sql.shop = {{ url = 'shop.db', max_rows = {page} }}\n\
             api.a = {{ base_url = '{}', endpoints.b.path = '/' }}\n\
             commands.run = {{ argv = ['true'], timeout = '{page}s' }}\n\
             [[policy]]\nmatch = '*'\nrequire = 'target != \"{round}\"'\n",
            api.url,
            page = 10_000 + round % 3,
        )
    };
    let calls = [
        call(1, "docs_read", json!({ "path": "a.md" })),
        call(2, "shop_query", json!({ "sql": "select * from orders" })),
        call(3, "notes_create", json!({ "title": "a" })),
        call(4, "a_b", json!({})),
        call(5, "run", json!({})),
    ];
    let (over_http, http) = Served::on_http(Served::user(&config(0)));
    let (over_stdio, stdio) = Served::on_stdio(Served::user(&config(0)));
    let clients = |count| (0..count).map(|_| Box::new(http.at(&http.url)) as Box<dyn Link + Send>);
    for (mut served, mut links) in
        [(over_http, clients(3).collect()), (over_stdio, vec![Box::new(stdio) as _])]
    {
        let is_over = AtomicBool::new(false);
        let load = |link: &mut Box<dyn Link + Send>| {
            while !is_over.load(Relaxed) {
                for reply in calls.iter().map(|it| link.ask(it)) {
                    assert!(
                        reply["result"].is_object() && reply["result"]["isError"] != true,
                        "{reply}"
                    );
                }
            }
        };
        let outcomes = std::thread::scope(|scope| {
            links.iter_mut().for_each(|link| drop(scope.spawn(|| load(link))));
            let outcomes = Vec::from_iter((1..=100).map(|round| {
                served.save("config.toml", &config(round));
                served.hang_up();
                served.outcome()
            }));
            is_over.store(true, Relaxed);
            outcomes
        });
        assert!(outcomes.iter().all(|it| it.ends_with("INFO reloaded\n")), "{outcomes:?}");
        let mut discover = || links[0].ask(&request(1, "server/discover", json!({})));
        eventually(|| discover()["result"]["instructions"] == "100");
    }
}

#[cfg(unix)]
#[test]
fn sighup_does_not_stop_a_server_with_no_config() {
    let user = User::new();
    let (running, mut link) = user.serve_http(&[]);
    let mut served = Served { user, running };
    served.hang_up();
    assert!(served.running.log_line().contains("no config file to reload"));
    assert!(tools(&mut link).contains(&"notes_create".into()));
}
