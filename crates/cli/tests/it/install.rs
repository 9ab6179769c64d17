//! `toolweir install`.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use toolweir_testkit::{Link, call, text};

use crate::{Ran, User};

const APPS: &str =
    if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
const CONFIG: &str = "server.name = 'acme'\nfiles.docs.root = 'docs'";

/// A folder with a config, in a user's home.
struct Project<'a> {
    user: &'a User,
    folder: PathBuf,
}

impl<'a> Project<'a> {
    fn new(user: &'a User, folder: &str) -> Self {
        user.write(&format!("{folder}/toolweir.toml"), CONFIG);
        user.write(&format!("{folder}/docs/where.txt"), folder);
        Self { user, folder: user.home().join(folder) }
    }

    fn command(&self, args: &str) -> Command {
        let mut command = self.user.command(&["install"]);
        command.args(args.split(' ')).current_dir(&self.folder);
        command
    }

    fn run(&self, args: &str) -> Ran {
        Ran::of(&mut self.command(args))
    }

    fn install(&self, args: &str) -> Ran {
        self.run(&format!("{args} --config toolweir.toml"))
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        self.user.write(self.folder.join(name).to_str().unwrap(), contents)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.join(name)).unwrap()
    }

    fn settings(&self, name: &str) -> Value {
        parse(name, &self.read(name))
    }
}

fn parse(name: &str, text: &str) -> Value {
    match name.ends_with(".toml") {
        true => toml::from_str(text).unwrap(),
        false => {
            let root = jsonc_parser::cst::CstRootNode::parse(text, &Default::default());
            root.unwrap().to_serde_value().unwrap()
        }
    }
}

/// Starts an entry as a desktop app would, and asks it which project it serves.
fn served_by(entry: &Value) -> String {
    let (elsewhere, string) = (User::new(), |it: &Value| it.as_str().unwrap().to_owned());
    let mut command = Command::new(string(&entry["command"]));
    command.args(entry["args"].as_array().unwrap().iter().map(string));
    command.env_clear().env("HOME", elsewhere.home()).current_dir(elsewhere.home());
    command
        .envs(entry["env"].as_object().into_iter().flatten().map(|(name, it)| (name, string(it))));
    let (_server, mut link) = User::connect(&mut command);
    text(&link.ask(&call(1, "docs_read", json!({ "path": "where.txt" })))).into()
}

fn names(servers: &Value) -> Vec<&str> {
    servers.as_object().unwrap().keys().map(|it| &**it).collect()
}

#[cfg(unix)]
#[test]
fn each_host_gets_an_entry_that_starts_from_a_bare_environment() {
    let desktop = format!("../{APPS}/Claude/claude_desktop_config.json");
    let vscode = format!("../{APPS}/Code/User/mcp.json");
    for (args, file, key, transport) in [
        ("claude-code", ".mcp.json", "mcpServers", Some("stdio")),
        ("claude-code --scope user", "../.claude.json", "mcpServers", Some("stdio")),
        ("claude-desktop", &desktop, "mcpServers", None),
        ("cursor", ".cursor/mcp.json", "mcpServers", Some("stdio")),
        ("cursor --scope user", "../.cursor/mcp.json", "mcpServers", Some("stdio")),
        ("vscode", ".vscode/mcp.json", "servers", Some("stdio")),
        ("vscode --scope user", &vscode, "servers", Some("stdio")),
        ("codex", ".codex/config.toml", "mcp_servers", None),
        ("codex --scope user", "../.codex/config.toml", "mcp_servers", None),
        ("gemini", ".gemini/settings.json", "mcpServers", None),
        ("gemini --scope user", "../.gemini/settings.json", "mcpServers", None),
    ] {
        let (user, folder) = (User::new(), r#"it's a "prøject" \ 1"#);
        let project = Project::new(&user, folder);
        let printed = project.install(&format!("{args} --print")).ok();
        assert!(!project.folder.join(file).exists(), "{args}");

        let said = project.install(args).ok();
        assert!(said.contains(file.trim_start_matches("..")) && said.contains("\nnext "), "{said}");
        assert_eq!(project.read(file), printed);
        let entry = &project.settings(file)[key]["acme"];
        assert_eq!((&*served_by(entry), entry["type"].as_str()), (folder, transport), "{args}");

        let again = project.install(&format!("{args} --json")).json();
        assert_eq!(
            [&again["outcome"], &again["entry"]["args"]],
            [&json!("unchanged"), &entry["args"]]
        );
        assert_eq!(project.read(file), printed);
        for outcome in ["removed", "absent"] {
            assert_eq!(project.run(&format!("{args} --remove --json")).json()["outcome"], outcome);
            assert!(!project.read(file).contains("acme"));
        }
    }
}

#[test]
fn variables_move_a_host_s_own_folder() {
    for (host, variable, file) in [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("vscode", "VSCODE_APPDATA", "Code/User/mcp.json"),
        ("vscode", "VSCODE_PORTABLE", "user-data/User/mcp.json"),
        #[cfg(target_os = "linux")]
        ("claude-desktop", "XDG_CONFIG_HOME", "Claude/claude_desktop_config.json"),
    ] {
        let user = User::new();
        let project = Project::new(&user, "shop");
        let mut command = project.command(&format!("{host} --scope user --notes"));
        Ran::of(command.env(variable, user.home().join("moved"))).ok();
        assert!(project.read(&format!("../moved/{file}")).contains("shop"), "{variable}");
    }
}

#[cfg(unix)]
#[test]
fn the_local_scope_is_kept_under_the_repository_s_main_work_tree() {
    let user = User::new();
    let [main, inner, linked] = ["main", "main/inner", "linked"].map(|it| Project::new(&user, it));
    for file in ["HEAD", "objects/info/packs", "worktrees/linked/HEAD"] {
        main.write(&format!(".git/{file}"), "ref: refs/heads/main\n");
    }
    main.write(".git/worktrees/linked/commondir", "../..");
    main.write(".git/worktrees/linked/gitdir", "../../../../linked/.git");
    linked.write(".git", "gitdir: ../main/.git/worktrees/linked");
    // Half of a pair is what JavaScript writes for text that was cut.
    let history = r#"{ "history": "\ud83d", "big": 12345678901234567890123.0 }"#;
    user.write(".claude.json", history);

    inner.install("claude-code --scope local").ok();
    linked.install("claude-code --scope local").fails(1, "was installed for");
    linked.install("claude-code --scope local --name other").ok();
    let written = main.read("../.claude.json");
    assert!(written.contains(r#""\ud83d""#) && written.contains("12345678901234567890123.0"));
    let settings = parse("json", &written.replace(r"\ud83d", ""));
    let servers =
        &settings["projects"][main.folder.canonicalize().unwrap().to_str().unwrap()]["mcpServers"];
    assert_eq!(
        [served_by(&servers["acme"]), served_by(&servers["other"])],
        ["main/inner", "linked"]
    );

    main.install("cursor --scope local").fails(2, "only claude-code");
    main.install("claude-desktop --scope project").fails(2, "only a user scope");
}

#[test]
fn the_rest_of_a_file_stays_byte_for_byte() {
    let json = "// mine\n{\n\t\"inputs\": [], /* none */\n\t\"servers\": {\n\t\t// first\n\t\t\"z\": { \"url\": \"u\" }, // last\n\t\t// \"off\": {},\n\t},\n\t\"a\": 1.0\n}\n";
    let plain = "{\n    \"servers\": {\n        \"z\" : {\"url\":\"u\"}\n    }\n}";
    let toml = "# mine\nmodel   = 'm' # why\n\n[mcp_servers.z]\n  url = 'u'\n\n[a]\nday = 2020-01-01\n# b = 1\n";
    let inline = "mcp_servers = { z = { url = 'u' }}\n";
    let dotted = "a.b = 1\nmcp_servers.z.url = 'u'\na.c = 2\n[ 'd' . e ]\n[d.f]\n";
    let (vscode, codex) =
        (("vscode", ".vscode/mcp.json", "servers"), ("codex", ".codex/config.toml", "mcp_servers"));
    for ((host, file, key), text) in
        [(vscode, json), (vscode, plain), (codex, toml), (codex, inline), (codex, dotted)]
    {
        let crlf = text.replace('\n', "\r\n");
        for old in [text.into(), format!("\u{feff}{crlf}"), text.replacen('\n', "\r\n", 1), crlf] {
            let user = User::new();
            let project = Project::new(&user, "shop");
            project.write(file, &old);
            project.install(host).ok();
            let new = project.read(file);
            assert_eq!(names(&project.settings(file)[key]), ["acme", "z"], "{new}");
            if old.matches('\n').count() == old.matches('\r').count() {
                assert_eq!(new.matches('\n').count(), new.matches('\r').count(), "{new:?}");
            }
            assert!(text != json || new.contains("\n\t\t\t\"command\""), "{new}");
            assert!(text != toml || new.starts_with(&old), "{new}");
            project.run(&format!("{host} --remove")).ok();
            assert_eq!(project.read(file), old, "{new}");
        }
    }
}

#[test]
fn a_file_with_nothing_in_it_is_filled() {
    for old in ["", " \n\n", "\u{feff}", "{}", "// none yet", "{\"servers\":{}}"] {
        let user = User::new();
        let project = Project::new(&user, "shop");
        project.write(".vscode/mcp.json", old);
        project.install("vscode").ok();
        assert_eq!(names(&project.settings(".vscode/mcp.json")["servers"]), ["acme"]);
    }
}

#[test]
fn what_the_host_itself_cannot_read_is_pointed_out() {
    let user = User::new();
    let project = Project::new(&user, "shop");
    for (host, file, old, cause) in [
        ("claude-code", ".mcp.json", "// mine\n{}", "line 1"),
        ("gemini", ".gemini/settings.json", "\u{feff}{}", "byte order mark"),
    ] {
        project.write(file, old);
        let said = project.install(host).ok();
        assert!(said.contains("cannot read the file") && said.contains(cause), "{said}");
    }
}

#[test]
fn keys_that_were_added_to_the_entry_are_kept() {
    let json = r#"{ "mcpServers": { "acme": { "timeout": 5, "command": "/old/toolweir", // why
        "args": [], "env": { "TOOLWEIR_LOG": "warn" } } } }"#;
    let toml = "[mcp_servers.acme]\ntimeout = 5\ncommand = '/old/toolweir' # why\n\n[mcp_servers.acme.env]\nTOOLWEIR_LOG = 'warn'\n";
    for (host, file, key, old) in [
        ("gemini", ".gemini/settings.json", "mcpServers", json),
        ("codex", ".codex/config.toml", "mcp_servers", toml),
    ] {
        let user = User::new();
        let project = Project::new(&user, "shop");
        project.write(file, old);
        let report = project.install(&format!("{host} --json")).json();
        assert_eq!(
            [&report["outcome"], &report["kept"]],
            [&json!("updated"), &json!(["timeout", "env.TOOLWEIR_LOG"])]
        );
        let entry = &project.settings(file)[key]["acme"];
        assert_eq!([&entry["timeout"], &entry["env"]["TOOLWEIR_LOG"]], [&json!(5), &json!("warn")]);
        assert_eq!(served_by(entry), "shop");
        assert!(project.read(file).contains(" why\n"));
    }
}

#[test]
fn removing_a_table_takes_its_own_tables_and_leaves_the_comments_above() {
    let user = User::new();
    let project = Project::new(&user, "shop");
    let ours = "[mcp_servers.acme]\ncommand = 'toolweir'\n\n[mcp_servers.acme.tools.x]\napproval_mode = 'approve'\n";
    project.write(".codex/config.toml", format!("[a]\n# b = 1\n{ours}\n[c]\n"));
    project.run("codex --remove").ok();
    assert_eq!(project.read(".codex/config.toml"), "[a]\n# b = 1\n\n[c]\n");
}

#[test]
fn a_file_that_cannot_be_understood_is_left_alone_and_not_quoted() {
    let utf16 = Vec::from_iter("\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes));
    let (cursor, codex) = (("cursor", ".cursor/mcp.json"), ("codex", ".codex/config.toml"));
    for ((host, file), old, cause) in [
        (cursor, &b"{\n\"token\": \"hunter2\" \"a\": 1 }"[..], "line 2"),
        (cursor, b"{ \"token\": hunter2 }", "line 1"),
        (cursor, b"{ \"mcpServers\": {", "line 1"),
        (cursor, b"[\"hunter2\"]", "not an object"),
        (cursor, b"{ \"mcpServers\": [\"hunter2\"] }", "mcpServers must hold names"),
        (cursor, &utf16, "UTF-8"),
        (cursor, &[b'['; 100_000], "line 1"),
        (codex, b"a = 1\ntoken = hunter2", "line 2"),
        (codex, b"mcp_servers = 'hunter2'", "mcp_servers must hold names"),
        (codex, b"[[mcp_servers]]\nname = 'hunter2'", "mcp_servers must hold names"),
    ] {
        let user = User::new();
        let project = Project::new(&user, "shop");
        let path = project.write(file, old);
        let ran =
            project.install(&format!("{host} --force")).fails(1, cause).fails(1, "was not changed");
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
        assert_eq!(std::fs::read(&path).unwrap(), old);
        assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn another_program_s_entry_is_replaced_or_removed_only_by_force() {
    let user = User::new();
    let project = Project::new(&user, "shop");
    // The second of the two is the one that a host reads.
    let old = r#"{ "mcpServers": { "acme": { "command": "toolweir" }, "acme": { "url": "u", "trust": true } } }"#;
    project.write(".mcp.json", old);
    for args in ["claude-code", "claude-code --remove", "claude-code --remove --name acme"] {
        project.install(args).fails(1, "acme is not toolweir's");
        assert_eq!(project.read(".mcp.json"), old);
    }
    assert_eq!(project.install("claude-code --force --json").json()["outcome"], "replaced");
    assert!(!project.read(".mcp.json").contains("trust"));
    assert_eq!(served_by(&project.settings(".mcp.json")["mcpServers"]["acme"]), "shop");

    project.write(".mcp.json", old);
    project.run("claude-code --remove --name acme --force").ok();
    assert_eq!(project.settings(".mcp.json"), json!({ "mcpServers": {} }));
}

#[test]
fn two_projects_do_not_take_each_other_s_entry_in_a_file_that_they_share() {
    let user = User::new();
    let [one, two] = ["one/api", "two/api"].map(|it| Project::new(&user, it));
    let servers = || one.settings("../../.cursor/mcp.json")["mcpServers"].clone();
    one.install("cursor --scope user").ok();
    two.install("cursor --scope user").fails(1, "was installed for").fails(1, "--name");
    two.install("cursor --scope user --remove").fails(1, "was installed for");
    // There, the project's file is the user's.
    user.run(&["install", "cursor", "--config", "two/api/toolweir.toml"])
        .fails(1, "was installed for");
    assert_eq!(served_by(&servers()["acme"]), "one/api");

    two.install("cursor --scope user --name second").ok();
    assert_eq!(served_by(&servers()["second"]), "two/api");
    two.run("cursor --scope user --remove").ok();
    assert_eq!(names(&servers()), ["acme"]);
    user.run(&["install", "cursor", "--files", "two"]).ok();
    assert_eq!(names(&servers()), ["acme", "two"]);
}

#[test]
fn an_entry_is_removed_although_its_config_is_broken_or_gone() {
    let user = User::new();
    let project = Project::new(&user, "shop");
    let servers = || project.settings(".mcp.json")["mcpServers"].clone();
    project.run("claude-code --notes --name jottings").ok();
    let spoil: [&dyn Fn(); 2] = [&|| drop(project.write("toolweir.toml", "[")), &|| {
        std::fs::remove_file(project.folder.join("toolweir.toml")).unwrap();
    }];
    for spoil in spoil {
        project.write("toolweir.toml", CONFIG);
        project.install("claude-code").ok();
        spoil();
        project.install("claude-code").fails(2, "toolweir.toml");
        project.run("claude-code --remove").fails(2, "which: acme, jottings");
        for outcome in ["removed", "absent"] {
            assert_eq!(project.install("claude-code --remove --json").json()["outcome"], outcome);
            assert_eq!(names(&servers()), ["jottings"]);
        }
    }
}

#[test]
fn a_config_that_is_not_named_is_not_read() {
    let user = User::new();
    let project = Project::new(&user, "shop");
    (project.run("cursor --scope user"))
        .fails(2, "toolweir install cursor --scope user --config toolweir.toml")
        .fails(2, "toolweir install cursor --scope user --notes");
    assert!(!user.home().join(".cursor").exists());
    assert_eq!(project.run("cursor --notes --json").json()["name"], "shop");
}

#[test]
fn a_name_is_one_that_the_host_takes() {
    let user = User::new();
    for (folder, host, name) in [
        ("My Shop (v2.1)", "codex", "My-Shop-v2-1"),
        ("my_shop", "codex", "my_shop"),
        ("my_shop", "gemini", "my-shop"),
        ("workspace", "claude-code", "workspace-toolweir"),
        ("商店", "cursor", "toolweir"),
    ] {
        let report = Project::new(&user, folder).run(&format!("{host} --notes --json")).json();
        assert_eq!(report["name"], name);
    }
    let project = Project::new(&user, "shop");
    project.install("codex --name a.b").fails(2, "letters, digits");
    project.install("gemini --name a_b").fails(2, "policy rules");
    project.install("claude-code --name workspace").fails(2, "keeps that name");
    project.install("cursor").ok();
    assert!(project.install("cursor --name new").ok().contains("acme serves this config too"));
}

#[test]
fn a_path_that_the_host_would_expand_is_refused() {
    for (folder, refusing) in [
        ("${HOME}", &["claude-code", "cursor", "vscode", "gemini"][..]),
        ("$HOME", &["gemini"]),
        ("5$ each", &[]),
    ] {
        let user = User::new();
        let project = Project::new(&user, folder);
        for host in ["claude-code", "claude-desktop", "cursor", "vscode", "codex", "gemini"] {
            let ran = project.install(&format!("{host} --json"));
            match refusing.contains(&host) {
                true => drop(ran.fails(2, "for a variable")),
                false => assert_eq!(served_by(&ran.json()["entry"]), folder),
            }
        }
    }
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_unless_a_project_s_leads_out_of_it() {
    use std::os::unix::fs::symlink;
    let user = User::new();
    let project = Project::new(&user, "shop");
    let dotfile = user.write("dotfiles/claude.json", "{}");
    symlink("dotfiles/claude.json", user.home().join(".claude.json")).unwrap();
    symlink("dotfiles/not-yet", user.home().join(".codex")).unwrap();
    project.install("claude-code --scope user").ok();
    project.install("codex --scope user").ok();
    assert!(user.home().join(".claude.json").is_symlink());
    assert!(project.read("../dotfiles/claude.json").contains("acme"));
    assert!(project.read("../dotfiles/not-yet/config.toml").contains("acme"));

    std::fs::write(&dotfile, "{}").unwrap();
    for (host, link, target, cause) in [
        ("claude-code", ".mcp.json", "../dotfiles/claude.json", "leads out"),
        ("claude-code", ".mcp.json", "../dotfiles/new.json", "leads out"),
        ("claude-code", ".mcp.json", ".git/config", "leads out"),
        ("claude-code", ".mcp.json", ".mcp.json", "circle"),
        ("cursor", ".cursor", "../dotfiles", "leads out"),
        ("cursor", ".cursor", "none/../../dotfiles/new", "leads out"),
    ] {
        symlink(target, project.folder.join(link)).unwrap();
        project.install(&format!("{host} --force")).fails(1, cause);
        std::fs::remove_file(project.folder.join(link)).unwrap();
    }
    assert_eq!(project.read("../dotfiles/claude.json"), "{}");
    assert_eq!(user.home().join("dotfiles").read_dir().unwrap().count(), 2);

    symlink("docs/servers.json", project.folder.join(".mcp.json")).unwrap();
    project.install("claude-code").ok();
    assert!(project.read("docs/servers.json").contains("acme"));
}

#[cfg(unix)]
#[test]
fn a_file_keeps_its_permissions_and_is_replaced_whole() {
    use std::os::unix::fs::PermissionsExt;
    let user = User::new();
    let project = Project::new(&user, "shop");
    let mode = |path: PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    let with_mode = |mode| {
        let path = project.write(".mcp.json", "{}");
        std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)).map(|()| path).unwrap()
    };
    let path = with_mode(0o640);
    let reader = std::fs::File::open(&path).unwrap();
    project.install("claude-code").ok();
    assert_eq!((mode(path), &*std::io::read_to_string(reader).unwrap()), (0o640, "{}"));

    with_mode(0o444);
    project.install("claude-code").fails(1, "read-only");
    project.install("claude-code --scope user").ok();
    assert_eq!(mode(user.home().join(".claude.json")), 0o600);
}

#[test]
fn installs_at_once_lose_no_entry_that_they_report() {
    let user = User::new();
    let project = &Project::new(&user, "shop");
    let install = |name| project.install(&format!("claude-code --name {name}")).status == 0;
    let added = std::thread::scope(|scope| {
        let running =
            ["a", "b", "c", "d", "e", "f"].map(|it| (it, scope.spawn(move || install(it))));
        Vec::from_iter(
            running.into_iter().filter_map(|(name, it)| it.join().unwrap().then_some(name)),
        )
    });
    assert_eq!(names(&project.settings(".mcp.json")["mcpServers"]), added);
}
