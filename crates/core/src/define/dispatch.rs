//! Tools that are not listed, and the one listed tool through which many of them are called.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Tool;
use crate::ToolError;
use crate::handler::Args;

/// Gives the name of the tool that a caller means by `operation`.
pub(crate) type Resolve = Arc<dyn Fn(&str) -> Result<String, ToolError> + Send + Sync>;

/// How a tool is reached, or what it leads to.
#[derive(Clone, Default)]
pub(crate) enum Route {
    #[default]
    Listed,
    /// Through the dispatcher of this name.
    Behind(Arc<str>),
    Dispatcher(Resolve),
}

#[derive(Deserialize, schemars::JsonSchema)]
#[expect(dead_code, reason = "it gives the schema; the pipeline reads the arguments in place")]
struct Dispatch {
    operation: String,
    /// The operation's own arguments.
    arguments: Option<Map<String, Value>>,
}

impl Tool {
    /// A tool that takes `operation` and `arguments`, and calls one of the reads that are
    /// [`behind`](Self::behind) it. `resolve` gives that tool's name.
    ///
    /// The call is validated, authorized, confirmed and audited as one of that tool. A rule that
    /// matches the dispatcher guards every tool behind it.
    #[track_caller]
    pub fn read_dispatcher(
        name: impl Into<String>,
        resolve: impl Fn(&str) -> Result<String, ToolError> + Send + Sync + 'static,
    ) -> Self {
        let mut tool = Self::effect_dispatcher(name, resolve);
        tool.info.annotations.read_only_hint = true;
        tool
    }

    /// The same, for effects.
    #[track_caller]
    pub fn effect_dispatcher(
        name: impl Into<String>,
        resolve: impl Fn(&str) -> Result<String, ToolError> + Send + Sync + 'static,
    ) -> Self {
        let never =
            async |_: Args<Dispatch>| Err::<(), _>(ToolError::internal("it only dispatches"));
        let mut tool = Self::effect(name, never).shared();
        tool.common.route = Route::Dispatcher(Arc::new(resolve));
        tool
    }

    /// Leaves the tool out of the list, to be called through `dispatcher`. Its own name still
    /// reaches it, unless a listed tool has that name too.
    #[must_use]
    pub fn behind(mut self, dispatcher: &str) -> Self {
        self.common.route = Route::Behind(dispatcher.into());
        self
    }
}
