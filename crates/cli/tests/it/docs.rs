//! The examples in the README and the manual.

use std::path::Path;
use std::process::Command;

use toolweir_testkit::Certificates;

use crate::api::BILLING;
use crate::{Ran, User};

/// Each fenced block in this language, from every page.
pub fn blocks(language: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let texts =
        pages.chain([root.join("README.md")]).map(|page| std::fs::read_to_string(page).unwrap());
    let fence = format!("```{language}\n");
    let of_page = |text: String| {
        text.split(&fence)
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let blocks: Vec<_> = texts.flat_map(of_page).collect();
    assert!(!blocks.is_empty(), "no {language} block");
    blocks
}

#[test]
fn each_config_passes_check() {
    let certificates = Certificates::generate();
    for config in blocks("toml").iter().filter(|block| !block.starts_with("[dependencies]")) {
        let user = crate::sql::with_shop(User::new());
        user.write("toolweir.toml", config);
        user.write("ca.pem", &certificates.authority);
        user.write("cert.pem", &certificates.certificate);
        user.write("key.pem", &certificates.key);
        user.write("secrets.env", "");
        user.write("billing.yaml", BILLING);
        let variables = config.split("${").skip(1).filter_map(|rest| rest.split('}').next());
        let secrets = variables.map(|name| match name {
            // There is no database at hand. `checks/run replicas` gives such a config a real one.
            "STORE_URL" => (name, "sqlite:store.db".into()),
            _ => (name, format!("a-secret-that-is-long-enough-{name}")),
        });
        Ran::of(user.command(&["check", "--offline", "--config", "toolweir.toml"]).envs(secrets))
            .ok();
    }
}

/// A `console` block holds commands after `$ `, each followed by lines that its output contains.
#[cfg(unix)]
#[test]
fn each_transcript_prints_what_it_shows() {
    let binaries = Path::new(env!("CARGO_BIN_EXE_toolweir")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    for transcript in blocks("console") {
        let user = crate::sql::with_shop(User::new());
        user.write("billing.yaml", BILLING);
        for step in format!("\n{transcript}").split("\n$ ").skip(1) {
            let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
            let mut shell = Command::new("sh");
            shell.current_dir(user.home());
            let ran = Ran::of(
                shell.args(["-c", line]).env_clear().env("PATH", &path).env("HOME", user.home()),
            );
            assert_eq!(ran.status != 0, expected.starts_with("error"), "{line}\n{}", ran.stderr);
            let printed = ran.stdout + &ran.stderr;
            for shown in expected.lines().flat_map(|it| it.split('…')) {
                assert!(printed.contains(shown.trim()), "{line}\ndid not print {shown}\n{printed}");
            }
        }
    }
}

#[test]
fn the_readme_s_first_tool_is_the_example_that_is_compiled() {
    let example = include_str!("../../../toolweir/examples/shop.rs").split_once('\n').unwrap().1;
    assert!(include_str!("../../../../README.md").contains(example));
}
