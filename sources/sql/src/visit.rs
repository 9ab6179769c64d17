//! What a handler needs of its call.

use toolweir::handler::{Call, FromCall, Needs};
use toolweir::{Caller, Cancellation, ToolError};

use crate::param::Param;

/// It does not vouch for keeping tenants apart, as taking a `Caller` would. That depends on the
/// statement.
pub(crate) struct Visit {
    pub caller: Caller,
    pub cancellation: Cancellation,
    pub page: usize,
    pub result: usize,
    arguments: Vec<(String, Param)>,
}

impl Visit {
    /// Gives a statement of the source's own its arguments.
    pub fn set_arguments(
        &mut self,
        arguments: impl IntoIterator<Item = (impl Into<String>, Param)>,
    ) {
        self.arguments = arguments.into_iter().map(|(name, value)| (name.into(), value)).collect();
    }

    /// An argument, which is then gone.
    pub fn take(&mut self, name: &str) -> Option<Param> {
        let at = self.arguments.iter().position(|(key, _)| key == name)?;
        Some(self.arguments.swap_remove(at).1)
    }

    /// Models fill an optional string with "" as readily as they leave it out.
    pub fn take_text(&mut self, name: &str) -> Option<String> {
        match self.take(name)? {
            Param::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }
}

impl FromCall for Visit {
    fn describe(needs: &mut Needs) {
        Cancellation::describe(needs);
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        let limits = call.engine().limits();
        let arguments =
            call.arguments().members().map(|(name, value)| (name.into_owned(), value.into()));
        Ok(Self {
            caller: Caller::from_call(call)?,
            cancellation: Cancellation::from_call(call)?,
            page: limits.page.min(limits.result),
            result: limits.result,
            arguments: arguments.collect(),
        })
    }
}
