//! `completion/complete`.

use serde::Deserialize;
use toolweir_protocol::{Completion, Outcome, RpcError};

use super::invoke::Subject;
use super::targets::unknown;
use super::{Job, no_arguments};
use crate::ToolError;
use crate::define::Completer;
use crate::handler::Partial;

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Reference {
    #[serde(rename = "ref/prompt")]
    Prompt { name: String },
    #[serde(rename = "ref/resource")]
    Resource { uri: String },
}

impl Job<'_> {
    pub(super) async fn complete(&self) -> Result<Outcome, RpcError> {
        let reference = self.request.required_param("ref")?;
        let partial = Partial::read(self.request)?;
        let (target, access, completers) = match &reference {
            Reference::Prompt { name } => {
                let prompt =
                    self.catalog.prompts.get(name).ok_or_else(|| unknown("prompt", name))?;
                (name, &prompt.access, &prompt.item.completers)
            }
            Reference::Resource { uri } => {
                let template =
                    self.catalog.templates.get(uri).ok_or_else(|| unknown("template", uri))?;
                (uri, &template.access, &template.item.completers)
            }
        };
        access.check(self.peer.caller)?;
        let completer = completers.0.iter().find(|(name, _)| *name == partial.name);
        let mut completion = match &completer.ok_or_else(|| unknown("argument", &partial.name))?.1 {
            Completer::Handler(operation) => {
                let subject = Subject { target, arguments: no_arguments(), page: None };
                self.invoke(operation, subject).await.map_err(ToolError::into_rpc)?
            }
            Completer::Choices(choices) => {
                let typed = partial.value.to_lowercase();
                let fitting = choices.iter().filter(|it| it.to_lowercase().starts_with(&typed));
                let values: Vec<String> = fitting.cloned().collect();
                Completion { total: Some(values.len()), values, has_more: false }
            }
        };
        completion.has_more |= completion.values.len() > Completion::MAX_VALUES;
        completion.values.truncate(Completion::MAX_VALUES);
        Ok(Outcome::Completion(completion))
    }
}
