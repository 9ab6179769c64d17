//! `toolweir init`.

use std::process::Command;

use serde_json::{Value, json};
use toolweir_testkit::{Answer, Mock};

use crate::api::BILLING;
use crate::{Ran, User};

const SKILL: &str = "---\nname: deploy\ndescription: Ship it\n---\nSteps.";

/// A folder in a user's home.
struct Project {
    user: User,
    name: String,
}

impl Project {
    fn new(name: &str, files: &[(&str, &str)]) -> Self {
        let project = Self { user: User::new(), name: name.into() };
        std::fs::create_dir_all(project.user.home().join(name)).unwrap();
        files.iter().for_each(|(path, text)| drop(project.write(path, text)));
        project
    }

    fn in_git(self) -> Self {
        self.write(".git/HEAD", "ref: refs/heads/main\n");
        self.write(".git/objects/info/packs", "");
        self
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> std::path::PathBuf {
        self.user.write(&format!("{}/{path}", self.name), contents)
    }

    fn add_database(&self, path: &str) {
        let database = rusqlite::Connection::open(self.write(path, "")).unwrap();
        database.execute_batch("create table t (a); insert into t values (7)").unwrap();
    }

    /// It prints its arguments.
    #[cfg(target_os = "linux")]
    fn add_program(&self, path: &str) {
        let program = self.write(path, "#!/bin/sh\necho \"$@\"");
        std::fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.user.command(args);
        command.current_dir(self.user.home().join(&self.name));
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(args).args(["--config", "toolweir.toml"]))
    }

    /// Writes the config, which must pass `check` and serve just the sources that are on.
    fn init(&self) -> Value {
        let report = Ran::of(&mut self.command(&["init", "--json"])).json();
        let checked = self.run(&["check", "--offline", "--json"]).json();
        let mut on = names(&report, true);
        on.sort_unstable();
        let served = checked["sources"].as_object().unwrap().keys().filter(|it| *it != "notes");
        assert_eq!(
            (Vec::from_iter(served.map(|it| &**it)), &checked["server"]),
            (on, &report["name"])
        );
        let config = report["config"].as_str().unwrap();
        assert!(!config.contains(self.user.home().to_str().unwrap()), "{config}");
        report
    }
}

fn names(report: &Value, on: bool) -> Vec<&str> {
    let sources = report["sources"].as_array().unwrap().iter();
    sources
        .filter(|it| it["obstacle"].is_null() == on)
        .map(|it| it["name"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn assert_off(report: &Value, name: &str, cause: &str) {
    let source = report["sources"].as_array().unwrap().iter().find(|it| it["name"] == name);
    let obstacle = source.and_then(|it| it["obstacle"].as_str()).unwrap_or_default();
    assert!(obstacle.contains(cause), "{}", report["sources"]);
    assert!(report["config"].as_str().unwrap().contains(&format!("# Off: {obstacle}.\n# [")));
}

#[test]
fn each_kind_of_source_is_found_and_works_at_once() {
    let api = Mock::start(|_| Answer::new("200 OK", "pong"));
    let spec = json!({
        "openapi": "3.1.0",
        "servers": [{ "url": api.url }],
        "paths": { "/ping": { "get": { "operationId": "ping" }, "post": { "operationId": "poke" } } },
    });
    let files = [
        ("docs/start.md", "Hello."),
        ("service/contract.json", &format!("\u{feff}{spec}")),
        ("prompts/review.md", "Review it."),
        (".github/prompts/plan.prompt.md", "Plan it."),
        (".claude/commands/fix.md", "Fix it."),
        (".claude/skills/deploy/SKILL.md", SKILL),
    ];
    let project = Project::new("shop", &files).in_git();
    project.add_database("data/store");
    let report = project.init();
    assert_eq!(report["name"], "shop");
    assert_eq!(
        names(&report, true),
        ["repo", "sql", "api", "prompts", "github-prompts", "claude-commands", "claude-skills"]
    );
    for (call, expected) in [
        (&["call", "repo_read", "path=docs/start.md"][..], "Hello."),
        (&["call", "repo_status"], "main"),
        (&["call", "sql_query", "sql=select a from t"], "[[7]]"),
        (&["call", "api_ping"], "pong"),
    ] {
        assert!(project.run(call).ok().contains(expected), "{call:?}");
    }
    let listed = project.run(&["list", "--json"]).json();
    assert!(
        listed["tools"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["annotations"]["readOnlyHint"] == true)
    );
    assert_eq!(listed["prompts"].as_array().unwrap().len(), 3);
}

#[test]
fn outside_a_repository_it_serves_the_docs_or_else_the_folder() {
    assert_eq!(names(&Project::new("a", &[("docs/a.md", "")]).init(), true), ["docs"]);
    assert_eq!(names(&Project::new("a", &[]).init(), true), ["files"]);
}

#[test]
fn a_home_folder_is_not_served_or_searched() {
    let project = Project::new(".", &[]).in_git();
    project.add_database("browser/cookies.db");
    let report = project.init();
    assert_eq!(names(&report, true), [""; 0]);
    assert_off(&report, "repo", "home folder");

    let within = Project { name: "browser".into(), ..project };
    assert_eq!(names(&within.init(), true), ["files", "sql"]);
}

#[test]
fn what_is_ignored_or_only_looks_like_a_source_is_passed_over() {
    let files = [
        (".gitignore", "\u{feff}*.local\r\n.claude/\r\n"),
        ("app/.claude/commands/mine.md", "Mine."),
        ("app/node_modules/a/openapi.yaml", BILLING),
        ("app/tests/openapi.yaml", BILLING),
        ("app/a/b/c/d/e/f/openapi.yaml", BILLING),
        ("app/openapi.yaml", "generator: openapi"),
        ("app/package.json", r#"{ "dependencies": { "swagger": "2.0.1" } }"#),
        ("app/empty.db", ""),
        ("app/prompts/__init__.py", ""),
        ("app/skills/__init__.py", ""),
    ];
    let project = Project::new("shop", &files).in_git();
    for path in ["app/dev.local", "app/.cache/a.db", "outside.db"] {
        project.add_database(path);
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink("../outside.db", project.user.home().join("shop/app/linked.db"))
        .unwrap();
    let report = Project { name: "shop/app".into(), ..project }.init();
    assert_eq!((names(&report, true), names(&report, false)), (vec!["repo"], vec![]));
}

#[test]
fn the_search_and_the_config_are_bounded() {
    let project = Project::new("shop", &[("z/api.yaml", BILLING), ("z/api.yml", BILLING)]);
    (0..5_001).for_each(|it| drop(project.write(&format!("images/{it}"), "")));
    ["a/a/1.db", "a/2.db", "z/3.db", "4.db"].into_iter().for_each(|it| project.add_database(it));
    let report = project.init();
    assert_eq!(names(&report, true), ["files", "sql", "sql2", "sql3", "api"]);
    assert!(!report["config"].as_str().unwrap().contains("1.db"));
    let notes = report["notes"].to_string();
    assert!(notes.contains("4 databases") && notes.contains("not all of it"), "{notes}");
}

#[test]
fn what_cannot_work_yet_is_commented_out_with_the_reason() {
    let hostless = "openapi: 3.0.0\r\npaths:\r\n  /a:\r\n    get: {}\r\n";
    let files = [
        ("a.yaml", hostless),
        ("b.yaml", "swagger: '2.0'\npaths: [\n"),
        ("c.yaml", "swagger: '2.0'\nhost: example.com\npaths: { /a: { post: {} } }"),
        ("prompts/fix.md", "Fix it."),
        (".claude/commands/fix.md", "Fix it too."),
        ("skills/a/SKILL.md", "No front matter."),
        ("torn.db", &format!("{:x<512}", "SQLite format 3\0")),
        (".git/config", "[extensions]\nrefStorage = reftable"),
    ];
    let project = Project::new("shop", &files).in_git();
    let report = project.init();
    assert_eq!(names(&report, true), ["repo", "prompts"]);
    assert_off(&report, "api", "base_url");
    assert_off(&report, "api2", "b.yaml: it is not valid YAML");
    assert_off(&report, "api3", "write = true");
    assert_off(&report, "claude-commands", "fix.md");
    assert_off(&report, "skills", "SKILL.md");
    assert_off(&report, "sql", "torn.db");
    let config = report["config"].as_str().unwrap();
    assert!(config.contains("# git = true") && config.contains("reftable"), "{config}");

    let table = config.split("\n\n").find(|it| it.contains("[api.api]")).unwrap();
    project.write(
        "toolweir.toml",
        table[table.find("# [").unwrap()..].replace("\n# ", "\n").trim_start_matches("# "),
    );
    assert_eq!(
        project.run(&["check", "--offline", "--json"]).json()["sources"]["api"]["served"],
        1
    );
}

#[cfg(unix)]
#[test]
fn names_stay_text() {
    let odd = "a\"b'\\ ${HOME} $${X}\n[notes]\x7f\x1b é@:";
    let project = Project::new(
        odd,
        &[(&format!("~{odd}.yaml"), BILLING), (&format!("{odd}.yml"), "openapi: 3.0.0\npaths: [")],
    );
    project.add_database(&format!("{odd}.db"));
    let printed = Ran::of(&mut project.command(&["init", "--print"])).ok();
    let report = project.init();
    assert_eq!(
        (&report["name"], names(&report, true)),
        (&json!(odd), vec!["files", "sql", "api2"])
    );
    assert!(report["config"] == printed && !printed.contains('\x1b'));
    assert!(project.run(&["call", "sql_query", "sql=select a from t"]).ok().contains("[[7]]"));

    Project::new(&"商".repeat(80), &[]).init();
}

#[test]
fn nothing_is_ever_overwritten() {
    let project = Project::new("my shop", &[]);
    let said = project.user.run(&["init", "my shop"]).ok();
    assert!(said.contains("cd 'my shop' && toolweir check --config toolweir.toml\n"), "{said}");
    assert!(said.contains("toolweir install claude-code --config toolweir.toml\n"), "{said}");

    let path = project.write("toolweir.toml", "mine");
    project.user.run(&["init", "my shop"]).fails(1, "is there already");
    assert!(project.user.run(&["init", "my shop", "--print"]).ok().contains("name = \"my shop\""));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "mine");
    project.user.run(&["init", "none"]).fails(2, "none: ");
    #[cfg(unix)]
    {
        std::fs::remove_file(&path).unwrap();
        std::os::unix::fs::symlink("../elsewhere", &path).unwrap();
        project.user.run(&["init", "my shop"]).fails(1, "is there already");
        assert!(!project.user.home().join("elsewhere").exists());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_rust_project_s_tests_run_in_the_sandbox() {
    let files = [
        ("Cargo.toml", "package = { name = 'shop', version = '1.0.0', edition = '2024' }"),
        ("Cargo.lock", "version = 4\n\n[[package]]\nname = \"shop\"\nversion = \"1.0.0\"\n"),
        ("src/lib.rs", "#[test] fn adds() {}"),
        ("api.yaml", BILLING),
    ];
    let project = Project::new("shop", &files);
    let run = |args: &[&str]| {
        let mut command = project.command(args);
        for (name, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            command.env(
                name,
                std::env::var_os(name).unwrap_or(std::env::home_dir().unwrap().join(usual).into()),
            );
        }
        command.envs(
            std::env::vars().filter(|(name, _)| name == "PATH" || name == "RUSTUP_TOOLCHAIN"),
        );
        Ran::of(&mut command).ok()
    };
    let said = run(&["init"]);
    assert!(!said.contains("off:"), "{said}");
    assert!(
        run(&["call", "--config", "toolweir.toml", "test", "filter=adds"])
            .contains("test adds ... ok")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_test_command_that_lacks_something_is_off_and_says_what() {
    let lock = "[[package]]\nname = 'a'\nversion = '1.0.0'\nsource = 'registry'";
    let package = |script: &str| json!({ "scripts": { "test": script } }).to_string();
    let needy = r#"{ "scripts": { "test": "jest" }, "devDependencies": { "jest": "1" } }"#;
    let (cargo, node, go) = (".cargo/bin", ".nvm/versions/node/v1/bin", "sdk/go1/bin");
    for (files, programs, cause) in [
        (&[("Cargo.toml", "")][..], "", "cargo was not found"),
        (&[("Cargo.toml", "")], "odd/bin", "outside the sandbox"),
        (&[("Cargo.toml", "")], cargo, "cargo fetch"),
        (&[("Cargo.toml", ""), ("Cargo.lock", lock)], cargo, "cargo fetch"),
        (&[("Cargo.toml", "a.path = \"../a\"")], cargo, "outside this one"),
        (&[("package.json", needy)], node, "npm install"),
        (&[("package.json", &package("tsc && node --test"))], node, "write_paths"),
        (&[("package.json", &package("jest --coverage"))], node, "write_paths"),
        (&[("pytest.ini", "[pytest]")], "", "no .venv"),
        (&[("go.mod", "module a\nrequire (\n\texample.com/b v1.0.0\n)")], go, "go mod download"),
        (&[("Makefile", "test := 1\ncheck: all\n")], "", "write_paths"),
    ] {
        let project = Project::new("shop", files);
        for name in ["cargo", "npm", "node", "go"].into_iter().filter(|_| !programs.is_empty()) {
            project.add_program(&format!("../{programs}/{name}"));
        }
        let mut command = project.command(&["init", "--json"]);
        let report = Ran::of(command.env("PATH", project.user.home().join(programs))).json();
        assert_off(&report, "test", cause);
        project.run(&["check"]).ok();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn several_test_commands_each_reach_their_program_in_a_version_manager_s_folder() {
    let files = [
        ("package.json", "\u{feff}{ \"scripts\": { \"test\": \"eslint . && vitest run\" } }"),
        ("go.mod", "module a\r\n\r\nrequire example.com/B v1.0.0\r\n"),
        ("../go/pkg/mod/example.com/!b@v1.0.0/go.mod", ""),
        ("Makefile", "test:\n"),
    ];
    let project = Project::new("shop", &files);
    for path in [
        "../.local/share/fnm/npm",
        "../.local/share/fnm/node",
        "../sdk/go",
        ".venv/bin/python",
        ".venv/bin/pytest",
    ] {
        project.add_program(path);
    }
    let path =
        std::env::join_paths([".local/share/fnm", "sdk"].map(|it| project.user.home().join(it)))
            .unwrap();
    let run = |args: &[&str]| Ran::of(project.command(args).env("PATH", &path)).json();
    let report = run(&["init", "--json"]);
    assert_eq!(
        (names(&report, true), names(&report, false)),
        (vec!["files", "npm-test", "pytest", "go-test"], vec![])
    );
    assert!(report["config"].as_str().unwrap().contains("${HOME}/.local/share/fnm"));
    for (call, printed) in [
        (&["npm-test"][..], "test --no-update-notifier\n"),
        (&["pytest", "match=a"], "-m pytest -q -p no:cacheprovider -k a\n"),
        (&["go-test", "pattern=A"], "test -run=A ./...\n"),
    ] {
        let result = run(&[&["call", "--json", "--config", "toolweir.toml"], call].concat());
        assert_eq!(result["structuredContent"]["stdout"], printed);
    }
}
