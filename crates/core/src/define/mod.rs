//! Tools, resources, prompts and skills as their authors define them, and their checks at registration.

mod dispatch;
mod operation;
mod prompt;
mod resource;
mod skill;
mod tool;

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use dispatch::{Resolve, Route};
pub(crate) use operation::{Compiler, Completer, Completers, Operation};
pub use prompt::Prompt;
pub(crate) use prompt::PromptEntry;
pub(crate) use resource::{Readable, TemplateEntry};
pub use resource::{Resource, ResourceTemplate};
pub use skill::Skill;
pub(crate) use skill::SkillTree;
pub(crate) use tool::{KEY_ARGUMENT, KeyArgument, ToolEntry};
pub use tool::{TaskMode, Tool};
use toolweir_protocol::ListKind;
use toolweir_protocol::json::Document;

use crate::access::Access;

/// Anything that a server can list.
#[allow(missing_docs)]
pub enum Item {
    Tool(Tool),
    Resource(Resource),
    Template(ResourceTemplate),
    Prompt(Prompt),
    Skill(Skill),
}

/// What every kind of item has.
#[derive(Clone)]
pub(crate) struct Common {
    pub location: &'static Location<'static>,
    /// Its name, address or template.
    key: Arc<str>,
    source: Option<String>,
    backend: Arc<str>,
    shared: bool,
    timeout: Option<Duration>,
    within: Option<Arc<Access>>,
    object: Option<Arc<Document>>,
    route: Route,
}

impl Common {
    #[track_caller]
    fn here(key: &str) -> Self {
        let (source, backend, shared, timeout, within, object, route) = Default::default();
        Self {
            location: Location::caller(),
            key: key.into(),
            source,
            backend,
            shared,
            timeout,
            within,
            object,
            route,
        }
    }
}

macro_rules! items {
    ($($kind:ident($item:ident),)*) => {
        $(impl $item {
            /// Says what it is or does. Models choose by this, so keep it short and exact.
            #[must_use]
            pub fn description(mut self, text: impl Into<String>) -> Self {
                self.info.presentation.description = Some(text.into());
                self
            }

            /// Sets a name for people.
            #[must_use]
            pub fn title(mut self, text: impl Into<String>) -> Self {
                self.info.presentation.title = Some(text.into());
                self
            }

            /// Adds an image for hosts to show.
            #[must_use]
            pub fn icon(mut self, icon: toolweir_protocol::Icon) -> Self {
                self.info.presentation.icons.push(icon);
                self
            }

            /// Adds extension data to its entry in the list.
            #[must_use]
            pub fn meta(mut self, key: impl Into<String>, value: serde_json::Value) -> Self {
                self.info.presentation.meta.get_or_insert_default().insert(key.into(), value);
                self
            }

            /// Names the source whose scopes guard it: `<source>:read`, or `<source>:write` for an
            /// effect. The default is the server's name.
            #[must_use]
            pub fn source(mut self, name: impl Into<String>) -> Self {
                self.common.source = Some(name.into());
                self
            }

            /// Declares that every tenant may see the same of it. Where callers have tenants, an
            /// item whose handler does not take its `Caller` is refused without this.
            #[must_use]
            pub fn shared(mut self) -> Self {
                self.common.shared = true;
                self
            }

            /// Names what it acts on, such as a database's address. Idempotency keys, handles and
            /// sealed state are bound to that, so that staging never replays production's.
            #[must_use]
            pub fn backend(mut self, name: &str) -> Self {
                self.common.backend = name.into();
                self
            }

            /// Gives its calls another time limit than the server's.
            #[must_use]
            pub fn timeout(mut self, limit: Duration) -> Self {
                self.common.timeout = Some(limit);
                self
            }
        }

        impl From<$item> for Item {
            fn from(item: $item) -> Self {
                Self::$kind(item)
            }
        })*

        impl Item {
            /// Names the source whose scopes guard the item.
            #[must_use]
            pub fn source(self, name: &str) -> Self {
                match self {
                    $(Self::$kind(item) => item.source(name).into(),)*
                }
            }

            /// Declares that every tenant may see the same of the item.
            #[must_use]
            pub fn shared(self) -> Self {
                match self {
                    $(Self::$kind(item) => item.shared().into(),)*
                }
            }

            /// Names what the item acts on.
            #[must_use]
            pub fn backend(self, name: &str) -> Self {
                match self {
                    $(Self::$kind(item) => item.backend(name).into(),)*
                }
            }

            pub(crate) fn location(&self) -> &'static Location<'static> {
                match self {
                    $(Self::$kind(item) => item.common.location,)*
                }
            }
        }
    };
}

items! {
    Tool(Tool),
    Resource(Resource),
    Template(ResourceTemplate),
    Prompt(Prompt),
    Skill(Skill),
}

impl Item {
    /// The list that the item is in, and its name or address there.
    pub fn listed_as(&self) -> (ListKind, &str) {
        match self {
            Self::Tool(tool) => (ListKind::Tools, &tool.common.key),
            Self::Resource(resource) => (ListKind::Resources, &resource.common.key),
            Self::Template(template) => (ListKind::Templates, &template.common.key),
            Self::Prompt(prompt) => (ListKind::Prompts, &prompt.common.key),
            Self::Skill(skill) => (ListKind::Skills, &skill.common.key),
        }
    }

    /// The item's kind and name, for an error.
    pub(crate) fn label(&self) -> String {
        match self {
            Self::Tool(tool) if matches!(tool.common.route, Route::Behind(_)) => {
                format!("unlisted tool {:?}", tool.info.name)
            }
            Self::Tool(tool) => format!("tool {:?}", tool.info.name),
            Self::Resource(resource) => format!("resource {:?}", resource.info.uri),
            Self::Template(template) => format!("template {:?}", template.info.uri_template),
            Self::Prompt(prompt) => format!("prompt {:?}", prompt.info.name),
            Self::Skill(skill) => format!("skill {:?}", skill.info.uri),
        }
    }
}
