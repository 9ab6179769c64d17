//! `toolweir new`. What it writes is built, tested and served by `checks/run scaffold`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Ran, User};

const URL: &str = "https://git.example/toolweir";

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

fn read(user: &User, file: &str) -> String {
    std::fs::read_to_string(user.home().join(file)).unwrap()
}

/// The project's workspace, as cargo reads it.
fn metadata(folder: &Path) -> Value {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--offline", "--no-deps", "--format-version", "1"]);
    Ran::of(cargo.current_dir(folder)).json()
}

fn library_of(user: &User, project: &str) -> Value {
    let metadata = metadata(&user.home().join(project));
    let dependencies = metadata["packages"][0]["dependencies"].as_array().unwrap();
    dependencies.iter().find(|it| it["name"] == "toolweir").unwrap().clone()
}

fn real(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap()
}

#[test]
fn a_project_takes_the_library_from_the_checkout_that_built_the_program() {
    let user = User::new();
    let printed = user.run(&["new", "my-shop"]).ok();
    assert!(printed.contains("cd my-shop\n  cargo test"), "{printed}");
    let path = library_of(&user, "my-shop")["path"].take();
    assert_eq!(real(path.as_str().unwrap()), real(checkout().join("crates/toolweir")));
}

#[test]
fn the_report_lists_each_file_and_none_has_a_blank_left() {
    let user = User::new();
    let report = user.run(&["new", "shop", "--git", URL, "--tag", "v1", "--json"]).json();
    assert_eq!(real(report["folder"].as_str().unwrap()), real(user.home().join("shop")));
    assert_eq!(report["library"], json!({ "git": URL, "tag": "v1" }));
    assert_eq!((&report["legacy"], &report["workspace"]), (&json!(true), &Value::Null));
    let files = report["files"].as_array().unwrap();
    assert!(files.contains(&json!(".gitignore")));
    for file in files {
        assert!(!read(&user, &format!("shop/{}", file.as_str().unwrap())).contains("{{"), "{file}");
    }
    assert!(read(&user, "shop/README.md").starts_with("# shop"));
}

#[test]
fn a_flag_sets_the_switch_for_legacy_clients() {
    let user = User::new();
    user.run(&["new", "both"]).ok();
    user.run(&["new", "modern", "--no-legacy"]).ok();
    assert!(read(&user, "both/src/server.rs").contains("LEGACY_CLIENTS: bool = true;"));
    assert!(read(&user, "modern/src/server.rs").contains("LEGACY_CLIENTS: bool = false;"));
}

#[test]
fn a_git_reference_reaches_cargo() {
    let user = User::new();
    for key in ["rev", "branch", "tag"] {
        user.run(&["new", key, "--git", URL, &format!("--{key}"), "abc"]).ok();
        assert_eq!(library_of(&user, key)["source"], format!("git+{URL}?{key}=abc"));
    }
}

#[cfg(unix)]
#[test]
fn a_relative_path_stays_relative_whatever_it_holds() {
    let (user, odd) = (User::new(), "thư \"viện\" {{name}}");
    let manifest = "\u{feff}[package]\r\nname   = 'toolweir'\r\n";
    let library = user.write(&format!("{odd}/crates/toolweir/Cargo.toml"), manifest);
    let library = library.parent().unwrap();
    for (name, given) in [("a", format!("./{odd}/")), ("b", format!("{odd}/crates/toolweir"))] {
        let report = user.run(&["new", name, "--path", &given, "--json"]).json();
        assert_eq!(report["library"]["path"], format!("../{odd}/crates/toolweir"));
        let written: toml::Table = read(&user, &format!("{name}/Cargo.toml")).parse().unwrap();
        let path = written["dependencies"]["toolweir"]["path"].as_str().unwrap();
        assert_eq!(real(user.home().join(name).join(path)), real(library));
    }
}

#[cfg(unix)]
#[test]
fn a_program_that_cargo_installed_names_the_source_that_cargo_recorded() {
    // A link and not a copy, which another test's child could still have open for writing.
    let (user, root) = (User::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let program = root.path().join("bin/toolweir");
    std::fs::create_dir(root.path().join("bin")).unwrap();
    std::fs::hard_link(env!("CARGO_BIN_EXE_toolweir"), &program).unwrap();
    let version = env!("CARGO_PKG_VERSION");
    for (name, source, library) in [
        ("a", format!("git+{URL}?branch=next#0123abc"), json!({ "git": URL, "rev": "0123abc" })),
        ("b", "registry+https://index.example/".into(), json!({ "version": version })),
    ] {
        let record = format!("[v1]\n\"toolweir-cli {version} ({source})\" = [\"toolweir\"]\n");
        std::fs::write(root.path().join(".crates.toml"), record).unwrap();
        let mut command = Command::new(&program);
        let report = Ran::of(command.args(["new", name, "--json"]).current_dir(user.home())).json();
        assert_eq!(report["library"], library);
    }
}

#[test]
fn a_project_suits_the_workspace_around_it() {
    for (settings, is_member) in [
        ("members = ['servers/*']", true),
        ("members = ['./servers/*/']", true),
        ("members = ['servers/shop']\nexclude = ['servers']", true),
        ("members = ['servers/*']\nexclude = ['servers/shop']", false),
        ("members = ['s*s']\nexclude = ['servers']", false),
        ("", false),
    ] {
        let user = User::new();
        let manifest = format!("\u{feff}[workspace]\r\nresolver = '3'\r\n{settings}\r\n");
        user.write("Cargo.toml", manifest);
        let servers = user.home().join("servers");
        std::fs::create_dir(&servers).unwrap();
        let mut command = user.command(&["new", "shop", "--git", URL, "--json"]);
        let report = Ran::of(command.current_dir(&servers)).json();
        assert_eq!(report["workspace"].is_string(), is_member, "{settings}");

        let members = metadata(user.home())["workspace_members"].take();
        assert_eq!(members.as_array().unwrap().len(), usize::from(is_member), "{settings}");
        assert_eq!(metadata(&servers.join("shop"))["packages"][0]["name"], "shop");
    }
}

#[test]
fn nothing_is_overwritten() {
    let user = User::new();
    user.write("folder/Cargo.toml", "mine");
    user.write("file", "mine");
    for name in ["folder", "file"] {
        user.run(&["new", name]).fails(2, "already exists");
    }
    assert_eq!([read(&user, "folder/Cargo.toml"), read(&user, "file")], ["mine", "mine"]);
    assert_eq!(user.home().join("folder").read_dir().unwrap().count(), 1);
}

#[test]
fn wrong_usage_names_its_cause_and_creates_nothing() {
    let (user, long) = (User::new(), "a".repeat(65));
    let cases: [(&[&str], &str); 18] = [
        (&[""], "starts with a letter"),
        (&["2fa"], "starts with a letter"),
        (&["My Shop"], "only a-z"),
        (&["café"], "only a-z"),
        (&["../shop"], "not a path"),
        (&[&long], "at most 64"),
        (&["build"], "cargo keeps"),
        (&["toolweir"], "library's packages"),
        (&["toolweir-core"], "library's packages"),
        (&["com1"], "Windows"),
        (&["shop", "--path", "nowhere"], "nowhere is neither a checkout"),
        (&["shop", "--path", env!("CARGO_MANIFEST_DIR")], "neither a checkout"),
        (&["shop", "--git", "git@git.example:toolweir.git"], "ssh://git@HOST/PATH"),
        (&["shop", "--git", "https://me:hunter2@git.example/toolweir"], "holds a password"),
        (&["shop", "--git", URL, "--path", "."], "cannot be used with"),
        (&["shop", "--git", URL, "--rev", "a", "--tag", "b"], "cannot be used with"),
        (&["shop", "--path", ".", "--rev", "a"], "cannot be used with"),
        (&["shop", "--branch", "main"], "--git <URL>"),
    ];
    for (args, cause) in cases {
        let ran = user.run(&[&["new"], args].concat()).fails(2, cause);
        assert!(!ran.stderr.contains("hunter2"));
    }
    assert_eq!(user.home().read_dir().unwrap().count(), 0);
}
