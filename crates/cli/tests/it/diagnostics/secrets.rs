//! However a config is damaged, no error shows a secret in it.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use toolweir_testkit::seeded;

use crate::{CONFIG, Ran, User};

/// `§` is a secret. Each is right, or else a mistake that people make with one.
const PLACES: [&str; 36] = [
    "[auth.keys.ci]\nsecret = \"§\"\nscopes = [\"notes:read\"]",
    "auth.keys.ci = { tenant = \"acme\", secret = '§', scopes = ['notes:read'] }",
    "[auth.keys.ci]\nscopes = [\n\"notes:read\",\n]\nsecret = \"\"\"\n§\"\"\"",
    "[server]\ninstructions = \"\"\"\nHello\n\"\"\"\nsealing_keys = [\"\"\"§\"\"\", '''\n§\n''']",
    "[server]\nname = \"acme\" # it's \"§\"\nsealing_keys = [\n  \"§\", # §\n]",
    "[store]\nurl = \"postgres://app:§@localhost/app\"",
    "sql.a = { tenant_setting = \"app.id\", url = \"postgres://localhost/a?password=§\" }",
    "[sql.a]\nurls.acme = 'mysql://app:§@localhost/a'",
    "[sql.a]\nurl = 'host=localhost user=app pass=§'",
    "[api.a]\nbase_url = 'http://localhost'\nendpoints.b.path = '/'\nauth = { bearer = \"§\" }",
    "api.a = { base_url = \"http://localhost\", auth.header = { name = '§' }, headers.root = \"§\" }",
    "[api.a.auth.query]\nname = \"§\"\ndescription = '§'",
    "[api.a.auth]\nbasic = { username = \"§\", password = \"§\" }",
    "[api.a]\nbase_url = \"http://me:§@localhost\"",
    "[api.a]\nbase_url = \"http://localhost/?key=§\"",
    "[api.a.endpoints.hook]\npath = \"/hooks/§\"",
    "commands.a = { description = \"Deploy\", argv = [\"true\", \"--token\", \"§\"] }",
    "[commands.a]\nargv = [\n\"true\",\n[\"-p\", '§'],\n]\nenv = [\"A=§\"]",
    "[commands.a]\nargv = ['true']\nenv = { name = \"§\", TOKEN = '§' }",
    "[commands.a]\nargv = ['true']\nenv = ['§']",
    "[http]\npublic_url = \"//me:§@localhost\"",
    "[http]\nallowed_origins = [\"http://me:§@localhost/a\"]",
    "[http]\ntls_cert = 'a'\ntls_key = '''\n-----BEGIN PRIVATE KEY-----\n§\n'''",
    "[server]\nenv_file = \"TOKEN=§\"",
    "[files.a]\nroot = \"postgres://app:§@localhost\"",
    "[files.a]\nroot = \"${HELD}\"",
    "[server]\ntoken = \"§\"",
    "[store]\nurl = §",
    "[store]\nurl = “§”",
    "[store]\nurl = \"${§}\"",
    "[auth.keys]\n§",
    "[auth.keys]\n\"§\" = \"ci\"",
    "[auth.keys.§]\nscopes = []",
    "[server]\n§ = true",
    "[api.a]\nbase_url = 'http://localhost'\nauth.header = { \"Bearer §\" = 'a' }",
    "[api.a]\nmode = { § = 1 }\nauth = '§'",
];

/// Each of its runs of letters and digits is long enough not to be printed by chance.
fn secret() -> impl Strategy<Value = String> {
    prop_oneof![
        "[1-9]{4}[a-f1-9]{28}",
        "sk_Q[1-9]{2}[A-Za-z1-9]{20}",
        "Z[1-9]{2}[A-Za-z]{9}[+/.]X[1-9]{2}[A-Za-z]{9}={0,2}",
        "[1-9]{16}",
        "[q-z]{6}[1-9]{1,2}",
    ]
}

/// Changes one character that is not part of a secret, or the rest of its line.
fn damaged(config: &str, at: Index, damage: &str) -> String {
    let places = Vec::from_iter(config.char_indices().filter(|(_, it)| *it != '§'));
    let &(at, old) = at.get(&places);
    let (before, after) = (&config[..at], &config[at + old.len_utf8()..]);
    match damage {
        "nothing" => config.into(),
        "delete" => format!("{before}{after}"),
        "cut" => format!("{before}{}", &after[after.find('\n').unwrap_or(after.len())..]),
        _ => format!("{before}{damage}{old}{after}"),
    }
}

fn assert_hidden(config: &str, secret: &str) {
    let (user, config) = (User::new(), config.replace('§', secret));
    user.write("config.toml", &config);
    let mut check = user.command(&["check", "--offline", "--json"]);
    let ran = Ran::of(check.args(CONFIG).env("HELD", format!("mysql://app:{secret}@localhost")));
    let printed = ran.stdout + &ran.stderr;
    let mut runs = secret.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| it.len() > 6);
    let is_shown = runs.any(|run| (7..=run.len()).any(|end| printed.contains(&run[end - 7..end])));
    assert!(ran.status <= 2 && !is_shown, "{config}\n{printed}");
}

#[test]
fn a_secret_is_not_shown_from_a_line_with_a_mistake() {
    for place in PLACES {
        for config in [place.into(), format!("{place} x"), place.replace(" }", ", oops = 1 }")] {
            assert_hidden(&config, "hunter2hunter2");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(800) })]

    #[test]
    fn no_damage_to_a_config_shows_its_secret(
        place in select(&PLACES[..]),
        secret in secret(),
        at: Index,
        damage in select(&[
            "nothing", "delete", "delete", "delete", "cut", "\"", "'", "\"\"\"", "\n", "\\", "=", ",",
            "[", "]", "{", "}", "#", ".", " ", "x", "”", "\r",
        ][..]),
    ) {
        assert_hidden(&damaged(place, at, damage), &secret);
    }
}
