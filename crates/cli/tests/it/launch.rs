//! The command line that `install` gives a host: its pin, its variables and its state.

use std::process::Command;

use serde_json::{Value, json};
use toolweir_testkit::{Answer, Link, Mock, call, text};

use crate::api::BILLING;
use crate::sql::with_shop;
use crate::{CONFIG, Ran, User};

const SECRET: &str = "it's-a-$ecret#1";

const INSTALLED: &str = r#"
files.docs = { root = "docs", exclude = ["private/"] }
sql.shop = { url = "shop.db", tools.count.sql = "select count(*) from orders" }
api.billing = { spec = "billing.yaml", auth.bearer = "${TOKEN}", exclude = ["tag:admin"] }
commands.test = { argv = ["true"], description = "Tests." }
sql.tenants.urls.acme = "postgres://app@127.0.0.1:1/acme?password=a"
server.env_file = 'local.vars'

[[policy]]
match = "docs_read"
require = "true"
"#;

fn install(command: &mut Command) -> Value {
    let ran = Ran::of(command);
    assert!(ran.status == 0 && !ran.stdout.contains("ecret"), "{}{}", ran.stdout, ran.stderr);
    serde_json::from_str::<Value>(&ran.stdout).unwrap()["entry"].take()
}

/// The entry as a desktop app starts it.
fn launched(entry: &Value) -> Command {
    let string = |it: &Value| it.as_str().unwrap().to_owned();
    let mut command = Command::new(string(&entry["command"]));
    command.args(entry["args"].as_array().unwrap().iter().map(string));
    let env = entry["env"].as_object().unwrap().iter().map(|(name, it)| (name, string(it)));
    command.env_clear().envs(env).current_dir(std::env::temp_dir());
    command
}

fn installed_project() -> (User, Value) {
    let user = with_shop(User::new());
    for file in ["docs/a.md", "docs/private/a.md", "other/a.md"] {
        user.write(file, "text");
    }
    user.write("billing.yaml", BILLING.replace("billing.example.com", "127.0.0.1:1"));
    user.write("local.vars", "");
    user.write("config.toml", INSTALLED);
    let mut command = user.command(&[&["install", "cursor", "--json"], &CONFIG[..]].concat());
    let entry = install(command.env("TOKEN", SECRET).env("PATH", std::env::var("PATH").unwrap()));
    (user, entry)
}

#[test]
fn a_config_that_grants_more_than_was_installed_is_refused() {
    let (user, entry) = installed_project();
    for (old, new, right) in [
        (r#"root = "docs""#, r#"root = ".""#, "docs reads"),
        (r#"root = "docs""#, r#"root = "docs/private""#, "docs reads"),
        (r#"root = "docs""#, r#"root = "docs", write = true"#, "docs writes"),
        (r#"root = "docs""#, r#"root = "docs", reveal = ".env""#, "docs shows secrets"),
        (r#"["private/"]"#, "[]", "docs reads"),
        (r#"["private/"]"#, r#"["private/", "!private/"]"#, "docs reads"),
        (
            "files.docs",
            "files.twin = { root = 'docs', exclude = 'private/' }\nfiles.docs",
            "twin reads",
        ),
        ("shop.db", "other.db", "shop has its settings (url)"),
        (r#""shop.db""#, r#""shop.db", query = true"#, "shop runs any query"),
        (r#", tools.count.sql = "select count(*) from orders""#, "", "shop runs any query"),
        ("count(*)", "*", "shop runs the statement count"),
        (r#"["tag:admin"]"#, "[]", "billing has its settings"),
        ("exclude = [\"tag", "write = true, exclude = [\"tag", "billing changes"),
        ("exclude = [\"tag", "base_url = 'http://127.0.0.1:2', exclude = [\"tag", "billing calls"),
        ("billing.yaml", "http://127.0.0.1:1/billing.yaml", "billing fetches"),
        ("Tests.", "${TOKEN}", "commands.test.description reads ${TOKEN}"),
        (r#"["true"]"#, r#"["true", "--more"]"#, "test runs true --more"),
        (r#"["true"]"#, r#"["true"], network = true"#, "with the network"),
        (r#"["true"]"#, r#"["true"], read_paths = "/home""#, "test runs true"),
        (r#"["true"]"#, r#"["true"], env = ["TOKEN"]"#, "reads ${TOKEN}"),
        (r#"require = "true""#, r#"require = "1 == 1""#, "[[policy]]"),
        ("files.docs", "audit.path = 'docs/log'\nfiles.docs", "audit.path writes"),
        ("auth.bearer", "auth.header.Sudo = 'root', auth.bearer", "billing has its settings"),
        ("files.docs", "notes = {}\nfiles.docs", "notes keeps notes"),
        ("files.docs", "audit.keep = 1\nfiles.docs", "audit has its settings (keep)"),
        ("server.env_file = 'local.vars'", "", "all but its own files"),
        ("acme?password=a", "payroll?password=a", "tenants has a database for acme"),
        ("password=a", "password=a&options=-cx.pass%3D1", "tenants has a database for acme"),
        ("files.docs", "server.confine = false\nfiles.docs", "server.confine"),
    ] {
        assert!(INSTALLED.contains(old), "{old}");
        user.write("config.toml", INSTALLED.replace(old, new));
        let ran =
            Ran::of(&mut launched(&entry)).fails(2, right).fails(2, "`toolweir install` again");
        assert!(!ran.stderr.contains(SECRET));
    }
}

#[test]
fn a_config_that_grants_no_more_still_starts() {
    let (user, entry) = installed_project();
    for (old, new) in [
        ("\n", "\r\n"),
        ("Tests.\"", "Other words.\", timeout = '5m'"),
        (r#""docs""#, r#""./other/../docs/""#),
        (r#"["private/"]"#, r#"["*.key", "private/"]"#),
        ("password=a", "password=b"),
        (r#"["tag:admin"]"#, r#"["tag:admin", "refund"], shared = false"#),
        (r#"["true"]"#, r#"["true"], hidden_paths = "other""#),
        ("commands.test", "# commands.test"),
        ("files.docs", "server.instructions = 'Hello.'\nlimits.rate = '5/s'\nfiles.docs"),
        ("[[policy]]", "[[policy]]\nmatch = 'test'\nconfirm = true\n[[policy]]\nname = 'named'"),
    ] {
        user.write("config.toml", INSTALLED.replace(old, new));
        let (_running, mut link) = User::connect(&mut launched(&entry));
        assert!(text(&link.ask(&call(1, "shop_count", json!({})))).contains("[[4]]"), "{new}");
    }
}

#[cfg(unix)]
#[test]
fn files_that_a_checkout_brings_cannot_move_a_root_or_an_api() {
    let (user, entry) = installed_project();
    let described = std::fs::read_to_string(user.home().join("billing.yaml")).unwrap();
    user.write("billing.yaml", described.replace("127.0.0.1:1", "127.0.0.1:2"));
    Ran::of(&mut launched(&entry)).fails(2, "billing calls https://127.0.0.1:2");
    user.write("billing.yaml", described);
    std::fs::remove_dir_all(user.home().join("docs")).unwrap();
    std::os::unix::fs::symlink("other", user.home().join("docs")).unwrap();
    Ran::of(&mut launched(&entry)).fails(2, "/other\n");
}

#[test]
fn a_pin_holds_for_a_reload_too() {
    let (user, entry) = installed_project();
    let (mut running, mut link) =
        User::connect(launched(&entry).stderr(std::process::Stdio::piped()));
    link.ask(&call(1, "shop_count", json!({})));
    user.write("config.toml", INSTALLED.replace("count(*)", "item"));
    let mut lines = std::iter::repeat_with(|| running.log_line());
    assert!(
        lines
            .find(|it| it.contains("reloaded"))
            .unwrap()
            .contains("since the server was installed")
    );
    assert!(text(&link.ask(&call(1, "shop_count", json!({})))).contains("[[4]]"));
}

/// Entries outlive releases. This config names no path, so its pin is the same on every machine.
#[test]
fn a_pin_from_an_earlier_release_still_fits() {
    let config = "api.a = { base_url = 'http://127.0.0.1:1', endpoints.b.path = '/', write = true }\n\
                  sql.s = { url = 'postgres://u:pw@127.0.0.1:1/d?sslmode=require', tools.t.sql = 'select 1' }\n\
                  policy = [{ match = 'a_b', confirm = true }]";
    let user = User::new();
    let pin = "2f990ba06444fca45e546b6e,51af883cd767d5d7b155f7b8,87c84f412c8d13e3008eb839,\
               8ae21ab1d9665e70f25f8504,91809f7ee028b345a55b9801,9d1a84e66c63b7de42f17055,\
               a95b3e4cfac90a093f1223fd:f8bcd97614b125f622c525e8,ecb2c97455ab8da46ef7a202,fff2a3bfc5b2577db12ea948";
    user.run_config(config, &["list", "--pin", pin]).ok();
    user.run_config(config, &["list", "--pin", "abc"]).fails(2, "it is damaged");
}

#[test]
fn secrets_reach_the_server_by_a_private_file_that_goes_with_the_entry() {
    let (user, api) = (User::new(), Mock::start(|_| Answer::json(1)));
    let table =
        format!("base_url = '{}', endpoints.b.path = '/', auth.bearer = '${{TOKEN}}'", api.url);
    user.write("app/toolweir.toml", format!("api.a = {{ {table} }}"));
    let in_app = |args: &[&str]| {
        let mut command =
            user.command(&[&["install", "codex", "--config", "toolweir.toml"], args].concat());
        command.current_dir(user.home().join("app"));
        command
    };
    let entry = install(
        in_app(&["--json", "--sql", "postgres://u:a-secret@127.0.0.1:1/d"]).env("TOKEN", SECRET),
    );
    let (_running, mut link) = User::connect(&mut launched(&entry));
    link.ask(&call(1, "a_b", json!({})));
    assert_eq!(api.last().header("authorization"), Some(&*format!("Bearer {SECRET}")));

    let mut args = entry["args"].as_array().unwrap().iter();
    let file = args.find(|it| *it == "--env-file").and(args.next()).unwrap().as_str().unwrap();
    let listed =
        user.run(&["check", "--offline", "--sql", "env:TOOLWEIR_SQL", "--env-file", file]).ok();
    assert!(listed.contains("postgres://u@127.0.0.1:1/d"), "{listed}");
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(file).unwrap()) & 0o777,
        0o600
    );
    Ran::of(&mut in_app(&["--remove"])).ok();
    assert!(!std::fs::exists(file).unwrap());
}

#[test]
fn two_projects_with_no_server_name_keep_their_notes_apart() {
    let user = User::new();
    let mut links = ["one/app", "two/app"].map(|project| {
        let folder = user.write(&format!("{project}/a"), "").with_file_name("");
        User::connect(&mut launched(&install(
            user.command(&["install", "vscode", "--json"]).current_dir(folder),
        )))
    });
    links[0].1.ask(&call(1, "notes_create", json!({ "title": "Private" })));
    let listed = links
        .each_mut()
        .map(|(_, link)| text(&link.ask(&call(2, "notes_list", json!({})))).contains("Private"));
    assert_eq!(listed, [true, false]);
}

#[cfg(unix)]
#[test]
fn a_program_that_runs_from_a_package_cache_is_kept_elsewhere() {
    let user = User::new();
    let cached = user.write(".npm/_npx/0123/bin/a", "").with_file_name("toolweir");
    // Were this process to write it, a child of another test could hold it open, and keep it from running.
    Ran::of(Command::new("cp").arg(env!("CARGO_BIN_EXE_toolweir")).arg(&cached)).ok();
    let mut command = Command::new(cached);
    command.args(["install", "claude-desktop", "--json"]).env_clear().env("HOME", user.home());
    let entry = install(command.current_dir(user.home()));
    std::fs::remove_dir_all(user.home().join(".npm")).unwrap();
    let (_running, mut link) = User::connect(&mut launched(&entry));
    assert!(text(&link.ask(&call(1, "notes_list", json!({})))).contains("notes"));
}

#[cfg(unix)]
#[test]
fn a_running_server_does_not_follow_a_link_that_a_checkout_brings() {
    let (user, entry) = installed_project();
    user.write(".git/config", "token");
    let (_running, mut link) = User::connect(&mut launched(&entry));
    let calls = [call(1, "docs_read", json!({ "path": "a.md" })), call(2, "shop_count", json!({}))];
    assert!(calls.iter().all(|it| link.ask(it)["result"]["isError"] != true));
    for (name, moved) in [("docs", "moved"), ("shop.db", "moved.db")] {
        std::fs::rename(user.home().join(name), user.home().join("was")).unwrap();
        Ran::of(Command::new("cp").args(["-R", "was", moved]).current_dir(user.home())).ok();
        std::fs::rename(user.home().join("was"), user.home().join(format!("{name}-was"))).unwrap();
        std::os::unix::fs::symlink(moved, user.home().join(name)).unwrap();
    }
    for reply in calls.iter().map(|it| link.ask(it)) {
        assert!(text(&reply).contains("a link now leads it elsewhere"), "{reply}");
    }
}

#[test]
fn two_projects_with_one_name_get_a_state_folder_each_and_see_which_variables_are_read() {
    let user = User::new();
    let states = ["one/app", "two/app", "one/app", "two/app"].map(|project| {
        let config = "server = { name = 'app', instructions = '${HOME}' }";
        let folder = user.write(&format!("{project}/toolweir.toml"), config).with_file_name("");
        let mut command =
            user.command(&["install", "cursor", "--json", "--config", "toolweir.toml"]);
        let report = Ran::of(command.current_dir(folder)).json();
        assert_eq!(report["rights"], json!(["server.instructions reads ${HOME}"]));
        report["state"].as_str().unwrap().to_owned()
    });
    assert!(states[0].ends_with("app") && states[0] != states[1] && states[..2] == states[2..]);
}
