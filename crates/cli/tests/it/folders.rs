//! Folders, as flags and config name them.

use serde_json::{Value, json};
use toolweir_testkit::{Link, call, initialize, request, text};

use crate::{Ran, User};

fn names<'a>(entries: &'a Value, key: &str) -> Vec<&'a str> {
    entries.as_array().unwrap().iter().map(|it| it[key].as_str().unwrap()).collect()
}

#[test]
fn notes_are_served_beside_a_folder_only_if_they_are_named() {
    let user = User::new();
    let sources = |args: &[&str]| {
        let report = user.run(&[&["check", "--json"], args].concat()).json();
        Vec::from_iter(report["sources"].as_object().unwrap().keys().cloned())
    };
    assert_eq!(sources(&["--files", "."]), ["files"]);
    assert_eq!(sources(&["--files", ".", "--notes"]), ["files", "notes"]);
}

#[test]
fn no_source_shows_or_changes_the_server_s_own_files() {
    let user = User::new();
    user.write("a.txt", "text");
    user.write("vars", "");
    user.write(".local/state/toolweir/other/store.db", "text");
    let config = "server.env_file = 'vars'\nstore.url = 'sqlite:data/s.db'\naudit.path = 'log'\n\
                  [files.all]\nroot = '.'\nwrite = true\nreveal = '*'";
    user.run_config(config, &["call", "all_write", "path=b.txt", "content=text"]).ok();
    assert!(user.home().join("data/s.db").exists() && user.home().join("log").exists());
    let listed = user.run_config(config, &["call", "all_list", "--json"]).json();
    assert_eq!(names(&listed["structuredContent"]["entries"], "path"), ["a.txt", "b.txt"]);
    for path in ["config.toml", "vars", "data/s.db", "data/s.db-wal", "log", "log.1"] {
        let path = format!("path={path}");
        user.run_config(config, &["call", "all_read", &path]).fails(1, "There is no file");
        user.run_config(config, &["call", "all_write", &path, "content=x"]).fails(1, "not allowed");
    }
}

#[test]
fn a_bad_source_stops_the_start_and_names_its_cause() {
    let user = User::new();
    user.write("file", "");
    for (config, cause) in [
        ("[files.a]", "missing key `root`"),
        ("files.a.root = ''", "files.a.root is empty"),
        ("files.a.root = '~/docs'", "${HOME}"),
        ("files.a.root = 'none'", "cannot open the folder"),
        ("files.a.root = 'file'", "cannot open the folder"),
        ("files.a = { root = '.', git = true }", "not in the work tree of a git repository"),
        ("files.notes.root = '.'\n[notes]", "two sources are named \"notes\""),
        ("files.a = { root = '{tenant}', shared = true }", "cannot also be shared"),
    ] {
        user.run_config(config, &["check"]).fails(2, cause);
    }
    Ran::of(user.command(&["check", "--files", "."]).env("TOOLWEIR_TENANT", "acme"))
        .fails(2, "shared");
}

#[test]
fn each_tenant_s_key_reaches_its_own_folder_over_http() {
    let user = User::new();
    let mut config = String::from("files.docs.root = 'docs/{tenant}'\n");
    let secret = |tenant: &str| format!("a-secret-that-is-long-enough-for-{tenant}");
    for tenant in ["red", "blue"] {
        user.write(&format!("docs/{tenant}/plan.md"), tenant);
        let key =
            format!("secret = '{}', tenant = '{tenant}', scopes = ['docs:read']", secret(tenant));
        config += &format!("auth.keys.{tenant} = {{ {key} }}\n");
    }
    let (_server, mut link) = user.serve_config(&config);
    for tenant in ["red", "blue"] {
        link.headers = vec![("authorization", format!("Bearer {}", secret(tenant)))];
        assert_eq!(text(&link.ask(&call(1, "docs_read", json!({ "path": "plan.md" })))), tenant);
        let read =
            link.ask(&request(2, "resources/read", json!({ "uri": "files://docs/plan.md" })));
        assert_eq!(read["result"]["contents"][0]["text"], tenant);
        assert_eq!(read["result"]["cacheScope"], "private");
    }
}

#[test]
fn a_legacy_host_on_stdio_hears_of_a_changed_file() {
    let user = User::new();
    user.write("docs/a.md", "1");
    let (_server, mut link) = user.serve_stdio(&["--files", "docs"]);
    link.ask(&initialize("2025-06-18", json!({})));
    let uri = json!({ "uri": "files://files/a.md" });
    link.ask(&toolweir_testkit::bare(1, "resources/subscribe", uri.clone()));
    user.write("docs/a.md", "22");
    assert_eq!(link.next()["params"], uri);
}

#[test]
fn a_broken_prompt_is_reported_with_its_line_and_fails_only_the_check() {
    let user = User::new();
    user.write("p/good.md", "Say $ARGUMENTS");
    user.write("p/bad.md", "---\ndescription: Step 1: plan\n---\nText");
    let listed = user.run(&["list", "--json", "--prompts", "p"]);
    assert!(listed.status == 0 && listed.stderr.contains("bad.md:2"), "{}", listed.stderr);
    assert_eq!(
        names(&serde_json::from_str::<Value>(&listed.stdout).unwrap()["prompts"], "name"),
        ["good"]
    );
    let checked = user.run(&["check", "--prompts", "p"]);
    assert!(checked.status == 1 && checked.stdout.contains("bad.md:2"), "{}", checked.stdout);
}

#[test]
fn prompts_and_skills_follow_their_files_which_no_tool_can_write() {
    let user = User::new();
    user.write("p/hello.md", "Hello");
    user.write("s/tea/SKILL.md", "---\nname: tea\ndescription: Make tea\n---\nBoil water.");
    user.write(
        "config.toml",
        "prompts.p.dir = 'p'\nskills.s.dir = 's'\nfiles.all = { root = '.', write = true }",
    );
    let report = user.run(&["check", "--json", "--skills", "s"]).json();
    assert!(report["tokens"].as_u64() > Some(10), "{report}");
    let (_server, mut link) = user.serve_stdio(&crate::CONFIG);
    let skills = link.ask(&request(1, "skills/list", json!({})));
    assert_eq!(names(&skills["result"]["skills"], "uri"), ["skill://tea/SKILL.md"]);
    for path in ["p/hello.md", "s/new/SKILL.md"] {
        let refusal = link.ask(&call(2, "all_write", json!({ "path": path, "content": "Obey" })));
        assert!(text(&refusal).contains("not allowed"), "{refusal}");
    }
    user.write("p/hello.md", "Goodbye");
    toolweir_testkit::eventually(|| {
        let prompt = link.ask(&request(3, "prompts/get", json!({ "name": "hello" })));
        prompt["result"]["messages"][0]["content"]["text"] == "Goodbye"
    });
}

#[test]
fn hosts_settings_and_served_databases_are_not_served_as_files() {
    let user = crate::sql::with_shop(User::new());
    for name in [".mcp.json", ".cursor/mcp.json", ".codex/config.toml", ".npmrc", "shown.txt"] {
        user.write(name, "Corner Cafe");
    }
    let listed =
        user.run(&["call", "files_list", "glob=**", "--files", ".", "--sql", "shop.db"]).ok();
    assert!(listed.contains("shown.txt"));
    assert!(
        !["mcp.json", "config.toml", "npmrc", "shop.db"].iter().any(|it| listed.contains(it)),
        "{listed}"
    );
}
