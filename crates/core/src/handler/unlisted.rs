//! Telling a caller of the tools that are behind a dispatcher.

use std::sync::Arc;

use super::{Call, FromCall, Needs};
use crate::catalog::Catalog;
use crate::policy::Viewer;
use crate::{Caller, ToolError};

/// For a tool that searches or describes those that are [`behind`](crate::Tool::behind) a
/// dispatcher.
///
/// Such a tool stands for the list. A rule applies to it only if that spells its name out, or
/// looks at nothing but the caller.
pub struct Unlisted {
    catalog: Arc<Catalog>,
    caller: Caller,
}

impl Unlisted {
    /// Whether the tool called `name` would be in the caller's list, if it were listed.
    pub fn shows(&self, name: &str) -> bool {
        let tool = self.catalog.unlisted.get(name);
        tool.is_some_and(|it| Viewer::new(&self.caller).sees(&it.access))
    }
}

impl FromCall for Unlisted {
    fn describe(needs: &mut Needs) {
        (needs.caller, needs.lists) = (true, true);
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(Self { catalog: call.engine.catalog(), caller: call.peer.caller.clone() })
    }
}
