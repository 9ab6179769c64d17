//! The examples in the README and the manual.

use std::path::{Path, PathBuf};

use toolweir_testkit::Certificates;

use crate::api::BILLING;
use crate::{Ran, User};

/// A fenced block.
pub struct Block<'a> {
    /// The text since the block before.
    pub lead: &'a str,
    pub language: &'a str,
    pub text: &'a str,
}

/// The pages in this folder of the repository.
pub fn pages(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

pub fn blocks_of(page: &str) -> Vec<Block<'_>> {
    let parts = Vec::from_iter(page.split("```"));
    let blocks = parts.chunks_exact(2).map(|pair| {
        let (language, text) = pair[1].split_once('\n').unwrap_or_default();
        Block { lead: pair[0], language, text }
    });
    blocks.collect()
}

/// Each fenced block in this language, from every page but the guides.
pub fn blocks(language: &str) -> Vec<String> {
    let readme = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../README.md");
    let mut blocks = Vec::new();
    for page in pages("docs").into_iter().chain([readme]) {
        let page = std::fs::read_to_string(page).unwrap();
        let wanted = blocks_of(&page).into_iter().filter(|block| block.language == language);
        blocks.extend(wanted.map(|block| block.text.to_owned()));
    }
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

#[cfg(unix)]
#[test]
fn each_transcript_prints_what_it_shows() {
    for transcript in blocks("console") {
        let user = crate::sql::with_shop(User::new());
        user.write("billing.yaml", BILLING);
        user.write("my-project/docs/a.md", "text");
        crate::shell::Shell::new(&user).follow(&transcript);
    }
}

#[test]
fn the_readme_s_first_tool_is_the_example_that_is_compiled() {
    let example = include_str!("../../../toolweir/examples/shop.rs").split_once('\n').unwrap().1;
    assert!(include_str!("../../../../README.md").contains(example));
}
