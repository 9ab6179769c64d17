//! The config file.

use serde_json::{Value, json};
use toolweir_testkit::{Link, call, code, initialize, request, text};

use crate::docs::blocks;
use crate::{Ran, User};

const REFERENCE: &str = include_str!("../../../../docs/config.md");

fn discovered(user: &User, config: impl AsRef<[u8]>) -> Value {
    user.write("config.toml", config);
    let (_server, mut link) = user.serve_stdio(&["--config", "config.toml"]);
    link.ask(&request(1, "server/discover", json!({})))["result"].take()
}

#[test]
fn a_file_as_editors_save_it_means_the_same() {
    let (user, clean) = (
        User::new(),
        "[server]\nname = \"é\"\ninstructions = \"\"\"\na\nb\"\"\"\n[limits]\ntimeout = \"30s\"\nrequest = \"1MiB\"\n",
    );
    let expected = discovered(&user, clean);
    assert_eq!(
        [
            &expected["_meta"]["io.modelcontextprotocol/serverInfo"]["name"],
            &expected["instructions"]
        ],
        ["é", "a\nb"]
    );
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spaced = clean.replace(" = ", "\t=  ").replace("30s", " 30 S").replace("1MiB", "1 mib");
    for saved in [
        format!("\u{feff}{clean}").into_bytes(),
        clean.replace('\n', "\r\n").into_bytes(),
        utf16,
        spaced.into_bytes(),
    ] {
        assert_eq!(discovered(&user, saved), expected);
    }
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    let user = User::new();
    for (config, cause) in [
        (&b"[server]\nnmae = \"x\""[..], "config.toml:2:1"),
        (b"[sever]", "unknown table `sever`"),
        (b"[notes]\nwrite = true", "unknown key `write`"),
        (b"[server]\nlegacy = \"no\"", "true or false"),
        (b"[server]\nname = \"${UNSET}\"", "UNSET is not set"),
        (b"[server]\nname = \"${\"", "write `$${`"),
        (b"[limits]\ntimeout = 30", "with its unit"),
        (b"[limits]\nrequest = \"big\"", "size"),
        (b"[server]\nname = \"caf\xE9\"", "line 2 is not valid UTF-8; save it as UTF-8"),
        (b"[\0n\0o\0t\0e\0s\0]\0", "UTF-16 without a byte order mark"),
        (b"[notes]\r[server]", "LF or CRLF"),
    ] {
        user.write("config.toml", config);
        user.run(&["check", "--config", "config.toml"]).fails(2, cause).fails(2, "config.toml");
    }
}

#[test]
fn a_setting_that_is_unsafe_or_cannot_work_is_refused_at_the_start() {
    let user = User::new();
    for (config, cause) in [
        ("[http]\npublic_url = \"https://mcp.example.test/mcp\"", "beyond loopback"),
        ("[http]\nallowed_hosts = [\"mcp.example.test\"]", "beyond loopback"),
        ("[http]\nallowed_origins = [\"*\"]", "not an origin"),
        ("[limits]\ndepth = 500", "depth"),
        ("[limits]\ntimeout = \"0s\"", "timeout"),
        ("[server]\nname = \" \"", "name"),
        ("[store]\nurl = \"mysql://user:hunter2@db.example.test\"", "sqlite:PATH"),
    ] {
        user.write("config.toml", config);
        assert!(
            !user
                .run(&["serve", "--config", "config.toml"])
                .fails(2, cause)
                .stderr
                .contains("hunter2")
        );
    }
    user.run(&["serve", "--http", "0.0.0.0:0"]).fails(2, "beyond loopback");
}

#[test]
fn variables_are_read_once_and_stay_text() {
    let user = User::new();
    user.write("config.toml", "[server]\nname = \"${A}-$${A}-$5\"");
    let report =
        Ran::of(user.command(&["check", "--json", "--config", "config.toml"]).env("A", "${B}\""))
            .json();
    assert_eq!(report["server"], "${B}\"-${A}-$5");
}

#[test]
fn each_server_name_has_its_own_state_and_paths_are_relative_to_the_file() {
    let user = User::new();
    let store = |config: &str| {
        user.write("team/config.toml", config);
        let path =
            user.run(&["check", "--json", "--config", "team/config.toml"]).json()["store"]["path"]
                .take();
        user.home()
            .join(path.as_str().unwrap())
            .strip_prefix(user.home())
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(store(""), ".local/state/toolweir/toolweir/store.db");
    assert_eq!(store("server.name = \"../a\""), ".local/state/toolweir/%2E%2E%2Fa/store.db");
    assert_eq!(store("store.url = \"sqlite:data/notes.db\""), "team/data/notes.db");
    assert!(user.home().join("team/data/notes.db").exists());
}

#[test]
fn a_config_in_the_working_folder_is_never_read_unasked() {
    let user = User::new();
    user.write("toolweir.toml", "server.name = \"planted\"");
    let report: serde_json::Value =
        serde_json::from_str(&user.run(&["check", "--json"]).stdout).unwrap();
    assert_eq!(report["server"], "toolweir");
}

#[test]
fn limits_and_the_legacy_switch_take_effect() {
    let user = User::new();
    user.write("config.toml", "server.legacy = false\nlimits.request = 1000\nnotes.max_note = 300");
    let (_server, mut link) = user.serve_stdio(&["--config", "config.toml"]);
    assert_eq!(code(&link.ask(&initialize("2025-11-25", json!({})))), -32022);
    let mut create = |size: usize| {
        link.ask(&call(1, "notes_create", json!({ "title": "t", "body": "x".repeat(size) })))
    };
    assert_eq!(code(&create(1000)), -32600);
    assert!(text(&create(300)).contains("limit of 300"));
}

fn schema() -> Value {
    User::new().run(&["schema"]).json()
}

/// Each key with its schema, under the header of its table.
fn keys(header: &str, table: &Value) -> Vec<(String, String, Value)> {
    let mut all = Vec::new();
    for (key, schema) in table["properties"].as_object().into_iter().flatten() {
        let path = format!("{header}.{key}").trim_start_matches('.').to_owned();
        all.push((header.into(), key.clone(), schema.clone()));
        all.extend(keys(&path, schema));
        all.extend(keys(&path, &schema["items"]));
        all.extend(keys(&format!("{path}.NAME"), &schema["additionalProperties"]));
    }
    all
}

fn fits(schema: &jsonschema::Validator, config: &str) -> Result<(), String> {
    schema.validate(&toml::from_str::<Value>(config).unwrap()).map_err(|it| it.to_string())
}

#[test]
fn each_config_in_the_docs_and_the_examples_fits_the_schema() {
    let schema = schema();
    assert!(jsonschema::draft7::meta::is_valid(&schema));
    let examples = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
    let folders = examples.read_dir().unwrap().flat_map(|it| it.unwrap().path().read_dir());
    let files = folders.flatten().map(|it| it.unwrap().path());
    let files = files.filter(|it| it.extension().is_some_and(|it| it == "toml"));
    let examples = Vec::from_iter(files.map(|it| std::fs::read_to_string(it).unwrap()));
    assert!(examples.len() >= 4);
    let documented = blocks("toml").into_iter().filter(|it| !it.starts_with("[dependencies]"));
    let schema = jsonschema::validator_for(&schema).unwrap();
    for config in documented.chain(examples) {
        assert_eq!(fits(&schema, &config), Ok(()), "{config}");
    }
}

#[test]
fn the_schema_refuses_what_the_server_does() {
    let (user, schema) = (User::new(), jsonschema::validator_for(&schema()).unwrap());
    for config in [
        "sever.name = 'a'",
        "server.nmae = 'a'",
        "server.legacy = 'no'",
        "limits.timeout = 30",
        "limits.burst = 0",
        "limits.tenant_percent = 300",
        "files.root = '.'",
        "files.a.git = true",
        "files.a = { root = '.', exclude = [1] }",
        "policy.match = '*'",
        "policy = [{ match = '*', rate = '1/s', per = 'user' }]",
        "auth.issuers.a = { issuer = 'http://localhost', keys = {} }",
        "api.a.mode = 'list'",
        "api.a.tenants.b.auth.oauth.client = 'a'",
        "commands.a.argv = 'true'",
        "commands.a = { argv = ['true'], network = 'yes' }",
        "sql.a = { url = 'a.db', tools.b = { sql = 'select :c', params.c = 'string' } }",
    ] {
        assert!(fits(&schema, config).is_err(), "{config}");
        user.run_config(config, &["check", "--offline"]).fails(2, "config.toml:1:");
    }
}

#[test]
fn each_key_has_a_description_and_a_row_in_the_reference_with_the_same_default() {
    let all = keys("", &schema());
    assert!(all.len() > 150);
    for (table, key, schema) in all {
        assert!(
            schema["description"].as_str().is_some_and(|it| it.ends_with('.')),
            "{table}.{key}"
        );
        // A key of the file itself has a section, and any other a row in that of its table.
        let top = table.split('.').next().filter(|it| !it.is_empty()).unwrap_or(&key);
        let is_about = |section: &&str| {
            let title = section.lines().next().unwrap();
            [format!("[{top}]"), format!("[{top}.")].iter().any(|it| title.contains(it))
        };
        let is_parameter = table.ends_with(".params.NAME");
        let sections = Vec::from_iter(REFERENCE.split("\n#").filter(|it| match is_parameter {
            true => it.starts_with("# Parameters"),
            false => is_about(it),
        }));
        assert!(!sections.is_empty(), "no section for {top}");
        let rows = sections.iter().flat_map(|it| it.lines()).filter(|row| {
            let names = row.strip_prefix('|').and_then(|it| it.split('|').next());
            let mut names = names.into_iter().flat_map(|it| it.split('`').skip(1).step_by(2));
            names.any(|name| name.split('.').any(|it| it == key))
        });
        let default = schema.get("default").filter(|it| !it.is_object() && **it != json!([]));
        let default = default.map(|it| format!("`{it}`").replace(',', ", ")).unwrap_or_default();
        let mut defaults = rows.map(|row| row.rsplit('|').nth(1).unwrap());
        assert!(
            table.is_empty() || defaults.any(|it| it.contains(&default)),
            "{table}.{key} {default}"
        );
    }
}

#[test]
fn the_schema_s_defaults_for_limits_are_the_library_s() {
    let (schema, limits) = (schema(), toolweir::Limits::default());
    let default = |key: &str| &schema["properties"]["limits"]["properties"][key]["default"];
    macro_rules! assert_same {
        ($read:expr, $($key:ident)*) => {$(
            assert_eq!($read(default(stringify!($key))), limits.$key, stringify!($key));
        )*};
    }
    let size = |it: &Value| it.as_str().unwrap().parse::<bytesize::ByteSize>().unwrap().0 as usize;
    let time = |it: &Value| humantime::parse_duration(it.as_str().unwrap()).unwrap();
    assert_same!(size, request result page schema);
    assert_same!(time, timeout input_timeout key_lifetime);
    assert_same!(Value::clone, depth list in_flight tenant_percent streams streams_per_caller);
    assert_same!(Value::clone, subscribed_resources input_rounds);
}
