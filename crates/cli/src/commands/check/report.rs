//! What `check` found, as `--json` prints it.

use std::collections::BTreeMap;

use serde::Serialize;
use toolweir_api::Census;
use toolweir_prompts::Problem;

use super::NO_BASE_URL;
use super::rights::Rights;
use crate::confinement::Confinement;

#[derive(Serialize)]
pub struct Report<'a> {
    pub ok: bool,
    pub offline: bool,
    pub server: String,
    pub store: Place,
    pub audit: Place,
    pub rights: Option<&'a Confinement>,
    pub issuers: Vec<Probe>,
    pub sources: BTreeMap<String, Source>,
    pub tokens: usize,
}

#[derive(Serialize)]
pub struct Place {
    pub path: String,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// One attempt to reach something remote.
#[derive(Serialize)]
pub struct Probe {
    /// The key or the table that names it.
    pub setting: String,
    pub ok: bool,
    /// What was found, or why it failed.
    pub detail: String,
}

#[derive(Serialize)]
pub struct Source {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub databases: Option<Vec<toolweir_sql::Checked>>,
    pub tools: usize,
    pub templates: usize,
    pub prompts: usize,
    pub skills: usize,
    pub tokens: usize,
    pub tool_list: Vec<Tool>,
    pub rights: Rights,
    pub probes: Vec<Probe>,
    pub problems: Vec<Problem>,
    #[serde(flatten)]
    pub api: Option<Census>,
    #[serde(flatten)]
    pub command: Option<toolweir_commands::Checked>,
    /// Whether it is for want of a tenant that no database was tried.
    #[serde(skip)]
    pub needs_tenant: bool,
}

#[derive(Serialize)]
pub struct Tool {
    pub name: String,
    pub effect: bool,
    pub tokens: usize,
}

impl Place {
    pub fn new(path: &str, probed: Result<(), String>) -> Self {
        Self { path: path.into(), ok: probed.is_ok(), error: probed.err() }
    }
}

impl Probe {
    pub fn new((setting, outcome): (String, Result<String, String>)) -> Self {
        Self { setting, ok: outcome.is_ok(), detail: outcome.unwrap_or_else(|cause| cause) }
    }

    pub fn line(&self) -> String {
        format!("{}: {}", self.setting, self.detail)
    }
}

impl Source {
    pub fn is_ok(&self) -> bool {
        self.errors().is_empty() && self.databases.iter().flatten().all(|it| it.errors.is_empty())
    }

    /// What makes it fail the check, besides what each of its databases says.
    pub fn errors(&self) -> Vec<String> {
        let nowhere = self.api.iter().filter(|it| it.base_url.is_none());
        (nowhere.map(|_| NO_BASE_URL.to_owned()))
            .chain(self.probes.iter().filter(|it| !it.ok).map(Probe::line))
            .chain(self.command.iter().flat_map(|it| it.error.clone()))
            .chain(self.problems.iter().map(Problem::to_string))
            .collect()
    }
}
