//! A mistake in the config comes with its place, its text and a suggestion.

use serde_json::{Value, json};

use crate::api::BILLING;
use crate::{CONFIG, Ran, User};

fn user() -> User {
    let user = crate::sql::with_shop(User::new());
    user.write("docs/a.md", "text");
    user.write("billing.yaml", BILLING);
    user
}

#[track_caller]
fn mistake(user: &User, config: &str) -> Value {
    let ran = user.run_config(config, &["check", "--offline", "--json"]);
    serde_json::from_str(&ran.fails(2, "").stdout).unwrap()
}

/// Each case is a config, the line that is shown, and words of the message or the help.
#[track_caller]
fn assert_explained(cases: &[(&str, &str, &str)]) {
    let user = user();
    for (config, text, words) in cases {
        let mistake = mistake(&user, config);
        let line = mistake["line"].as_u64().unwrap_or_else(|| panic!("{config}\n{mistake}"));
        let written = config.lines().nth(line as usize - 1).unwrap();
        assert!(
            mistake["text"] == *text
                && written.starts_with(text.split("***").next().unwrap())
                && mistake["error"].as_str().unwrap().contains(words),
            "{config}\n{mistake:#}"
        );
    }
}

#[test]
fn every_command_shows_the_file_the_line_and_a_suggestion_with_colour_only_if_asked() {
    let user = user();
    user.write("config.toml", "\u{feff}# é\r\n[files.docs]\r\nroot = 'docs'\r\nwirte = true\r\n");
    let expected = "error: unknown key `wirte` in files.docs\n --> config.toml:4:1\n  |\n\
                    4 | wirte = true\n  | ^^^^^\n  |\n  = help: did you mean `write`?\n";
    for command in [&["serve"][..], &["list"], &["check"], &["call", "docs_list"]] {
        let ran = user.run(&[command, &CONFIG].concat());
        assert_eq!((ran.status, &*ran.stdout, &*ran.stderr), (2, "", expected));
    }
    Ran::of(user.command(&["check"]).args(CONFIG).env("CLICOLOR_FORCE", "1")).fails(2, "\u{1b}[");
}

#[test]
fn json_has_the_parts_of_a_mistake_and_the_column_is_the_file_s() {
    let (user, config) = (user(), "\nsql.shop = { url = 'a-url-that-is-masked', query = 'no' }");
    let message = "sql.shop.query: expected true or false, found a string";
    let help = "write it without quotes; it cannot come from a variable";
    let expected = json!({
        "ok": false,
        "error": format!("config.toml: line 2, column 52: {message} (help: {help})"),
        "file": "config.toml",
        "line": 2,
        "column": 52,
        "key": "sql.shop.query",
        "text": "sql.shop = { url = '***', query = 'no' }",
        "message": message,
        "help": help,
    });
    assert_eq!(mistake(&user, config), expected);
    user.run_config(config, &["list"]).fails(2, "--> config.toml:2:52\n");
}

#[test]
fn an_unknown_key_gets_the_name_or_the_table_that_was_meant() {
    assert_explained(&[
        ("[sever]", "[sever]", "did you mean `server`?"),
        ("[Server]", "[Server]", "did you mean `server`?"),
        ("[api.a]\nbase-url = 'x'", "base-url = '***'", "did you mean `base_url`?"),
        ("[api.a]\nbaseUrl = 'x'", "baseUrl = '***'", "did you mean `base_url`?"),
        ("[limits]\ntimeout_ms = 5", "timeout_ms = ***", "did you mean `timeout`?"),
        ("[files.a]\npath = '.'", "path = '***'", "did you mean `root`?"),
        ("[server]\npublic_url = 'x'", "public_url = '***'", "it belongs in [http]"),
        ("root = '.'", "root = '***'", "it belongs in [files.NAME]"),
        ("[server]\nlimits.rate = 'off'", "limits.rate = '***'", "above the first header"),
        ("[audit]\ncolour = true", "colour = true", "the keys here are keep, max_size, path"),
        ("[files]\nroot = '.'", "[files]", "write [files.NAME]"),
        ("[commands]\nargv = ['ls']", "[commands]", "write [commands.NAME]"),
        ("[api]\nspec = 'a'\nauth.bearer = 'b'", "[api]", "write [api.NAME]"),
        ("[sql.a.tools]\nsql = 'select 1'", "[sql.a.tools]", "write [sql.a.tools.NAME]"),
        ("[policy]\nmatch = '*'", "[policy]", "write [[policy]]"),
        ("[[files.a]]\nroot = '.'", "[[files.a]]", "write [files.a]"),
        ("[[server]]\nname = 'a'", "[[server]]", "write [server]"),
    ]);
}

#[test]
fn a_wrong_or_missing_value_says_what_is_expected() {
    assert_explained(&[
        ("limits.list = '5'", "limits.list = '5'", "without quotes"),
        ("audit.keep = 0", "audit.keep = 0", "expected a whole number from 1"),
        ("server.name = 5", "server.name = 5", "put it in quotes"),
        ("http.allowed_hosts = 'a'", "http.allowed_hosts = 'a'", "between [ and ]"),
        ("api.a.mode = 'Serch'", "api.a.mode = 'Serch'", "did you mean \"search\"?"),
        ("limits.timeout = 30", "limits.timeout = 30", "with its unit"),
        ("[notes]\n[files.a]\ngit = true", "[files.a]", "add `root`"),
        ("[[policy]]\nmatch = 'a'\n[[policy]] # b", "[[policy]]", "`match` in policy[1]"),
        ("commands.a.argv = [\n'a',\n'${NOPE}',\n]", "'${NOPE}',", "NOPE is not set (help: export"),
    ]);
}

#[test]
fn text_that_is_not_toml_has_its_cause_named() {
    assert_explained(&[
        ("[notes]\n[server", "[server", "expected `]`"),
        ("[server]\nname = acme", "name = ***", "must be quoted"),
        ("[server]\nname = 'acme\nlegacy = true", "name = '***", "the same quote"),
        ("[server]\nname = “acme”", "name = “***", "typographic quote"),
        ("[server]\nname = \"acme”", "name = \"***", "typographic quote"),
        ("[server]\nname = '“a”' b", "name = '“a”' ***", "line 2"),
        ("[server]\nname =\u{a0}'a'", "name =***", "invisible character here, U+00A0"),
        ("[server]\nname = ${NAME}", "name = ***", "within quotes"),
        ("server.instructions = '''\na\n[notes]\n", "server.instructions = '''***", "has no end"),
        ("[notes]\n[notes]", "[notes]", "only once"),
        ("```toml\n[notes]\n```", "***", "Markdown"),
        ("server:\n  name: a", "***", "not JSON or YAML"),
    ]);
}

#[test]
fn an_error_after_parsing_points_to_its_key() {
    let key = "auth.keys.k = { secret = '0123456789abcdef01234567', tenant = 't', scopes = [] }";
    let (sql, api) =
        ("[sql.s]\nurl = 'shop.db'\n[sql.s.tools.t]", "[api.a]\nspec = 'billing.yaml'");
    assert_explained(&[
        ("[files.a]\nwrite = true\nroot = 'dosc'", "root = 'dosc'", "did you mean \"docs\""),
        ("[files.a]\nroot = '.'\nencoding = 'utf-9'", "encoding = 'utf-9'", "not an encoding"),
        ("[files.a]\nroot = '.'\ngit = true", "git = true", "git repository"),
        ("[files.a]\nroot = '.'\n[prompts.b]\ndir = 'none'", "dir = 'none'", "cannot open"),
        ("[files.a]\nroot = '.'\n[sql.a]\nurl = 'shop.db'", "[sql.a]", "two sources"),
        (&format!("{key}\n[files.a]\nroot = '.'"), "[files.a]", "mark it as shared"),
        (&format!("{key}\n{sql}\nsql = 'select 1'"), "sql = '***'", "does not use :caller_tenant"),
        (&format!("{sql}\nsql = 'select :a'"), "sql = '***'", ":a"),
        (
            &format!("{sql}\nsql = 'select 1'\nparams.b.type = 'string'"),
            "params.b.type = 'string'",
            ":b",
        ),
        (
            &format!("{sql}\nsql = 'select :a'\nparams.a.type = 'strng'"),
            "params.a.type = 'strng'",
            "strng",
        ),
        ("[sql.s]\nshared = true\nurl = 'oracle://db'", "url = '***'", "must be a SQLite file"),
        (&format!("{api}\nbase_url = 'billing'"), "base_url = 'billing'", "must be a URL"),
        (&format!("{api}\ninclude = [\n'refund',\n'nothing',\n]"), "'nothing',", "matches no"),
        (&format!("{api}\nauth.bearer = ''"), "auth.bearer = '***'", "is empty"),
        (&format!("server.ca_file = 'none'\n{api}"), "server.ca_file = 'none'", "ca_file"),
        ("[commands.a]\nargv = ['ls']\ntimeout = '0s'", "timeout = '0s'", "above zero"),
        ("[[policy]]\nrate = '1/s'\nmatch = [\n'notes_create',\n'x',\n]", "'x',", "matches no"),
        ("[[policy]]\nmatch = '*'\nrequire = 'a =='", "require = 'a =='", "does not compile"),
        ("[limits]\nlist = 5\ndepth = 500", "depth = 500", "from 4 to"),
        ("[http]\ndrain = '1s'\nkeep_alive = '0s'", "keep_alive = '0s'", "above zero"),
        (
            "[http]\ndrain = '1s'\nallowed_hosts = ['a.test']",
            "allowed_hosts = ['a.test']",
            "loopback",
        ),
        ("[http]\ntls_key = 'k'\ntls_cert = 'none'", "tls_cert = 'none'", "tls_cert"),
        ("[auth]\nissuer = 'http://localhost'\nleeway = '1h'", "leeway = '1h'", "at most 5"),
        ("[auth.issuers.b]\naudience = 'a'\nissuer = 'b'", "issuer = 'b'", "must be a URL"),
        ("[auth.keys.ci]\nscopes = []\nsecret = 'short'", "secret = '***'", "too short"),
        ("[server]\nlegacy = true\nname = ' '", "name = ' '", "is empty"),
        ("[server]\nenv_file = 'none'", "env_file = 'none'", "env_file"),
        ("[store]\nurl = 'redis://localhost'", "url = '***'", "sqlite:PATH"),
    ]);
}

#[test]
fn an_error_about_a_flag_is_not_put_down_to_the_config() {
    let ran = user().run_config("[files.docs]\nroot = 'docs'", &["list", "--files", "none"]);
    assert!(!ran.fails(2, "cannot open the folder").stderr.contains("config.toml"));
}

#[test]
fn a_windows_path_has_its_cause_named() {
    assert_explained(&[
        (r#"files.a.root = "C:\Users\x""#, r#"files.a.root = "C:\Users\x""#, "starts an escape"),
        (r#"files.a.root = "D:\data""#, r#"files.a.root = "D:\data""#, "starts an escape"),
        (r#"files.a.root = "docs\""#, r#"files.a.root = "docs\""#, "starts an escape"),
        (r#"files.a.root = "docs\new""#, r#"files.a.root = "docs\new""#, "control characters"),
        (r#"api.a.spec = "a\to.yaml""#, r#"api.a.spec = "a\to.yaml""#, "control characters"),
    ]);
}

#[cfg(unix)]
#[test]
fn on_unix_a_backslash_or_a_drive_is_named_unless_the_path_exists() {
    assert_explained(&[
        (r"files.a.root = 'docs\sub'", r"files.a.root = 'docs\sub'", "write / in its place"),
        ("skills.a.dir = 'C:/skills'", "skills.a.dir = 'C:/skills'", "no drive letters"),
        (r"server.env_file = '.\vars'", r"server.env_file = '.\vars'", "write / in its place"),
    ]);
    let user = user();
    for config in [
        r"audit.path = 'logs\audit.jsonl'",
        r"store.url = 'sqlite:C:\data\store.db'",
        r"files.a = { root = '.', exclude = 'docs\drafts' }",
        r"commands.a = { argv = ['true'], hidden_paths = ['keys\a'] }",
    ] {
        user.run_config(config, &["list"]).fails(0, "config.toml: line 1").fails(0, "Windows path");
    }
    user.write(r"odd\name/a.md", "text");
    let config = r"files.a = { root = 'odd\name', exclude = '\#*' }";
    assert!(user.run_config(config, &["call", "a_list"]).ok().contains("a.md"));
}
