//! The results of requests, before an era's wrapper is put around them.

use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::input::InputRequired;
use crate::json::{Object, to_line};
use crate::skill::SkillInfo;
use crate::task::Task;
use crate::{Content, ListKind, ResourceContents, Revision, Role, ServerCapabilities};

/// Who may be served a cached result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CacheScope {
    /// Only the credential that asked.
    #[default]
    Private,
    /// Anyone.
    Public,
}

/// How long a result stays fresh, and for whom. The default is not at all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CacheHint {
    /// How long the result stays fresh.
    pub ttl: Duration,
    /// Who may be served it.
    pub scope: CacheScope,
}

impl CacheHint {
    /// Fresh for `ttl`, for the credential that asked.
    pub const fn private(ttl: Duration) -> Self {
        Self { ttl, scope: CacheScope::Private }
    }

    /// Fresh for `ttl`, for anyone.
    pub const fn public(ttl: Duration) -> Self {
        Self { ttl, scope: CacheScope::Public }
    }
}

/// A tool's structured content, as JSON text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Structured(String);

impl Structured {
    /// Serializes `value`.
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Self, serde_json::Error> {
        serde_json::to_string(value).map(Self)
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads it as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Structured {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|value| Self(value.to_string()))
    }
}

/// What a tool call gives back.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolResult {
    /// What the model reads.
    pub content: Vec<Content>,
    /// What a program reads.
    pub structured_content: Option<Structured>,
    /// Whether the call failed.
    pub is_error: bool,
    /// Extension data.
    #[serde(rename = "_meta")]
    pub meta: Option<Map<String, Value>>,
}

impl ToolResult {
    /// A success with these blocks.
    #[inline]
    pub fn new(content: impl Into<Vec<Content>>) -> Self {
        Self { content: content.into(), ..Self::default() }
    }

    /// A success with `value` as structured content, and the same JSON as text.
    pub fn structured(value: &(impl Serialize + ?Sized)) -> Result<Self, serde_json::Error> {
        serde_json::to_string(value).map(Self::of_json)
    }

    /// The same, from text that the caller has written. It must be one JSON value, which is checked
    /// only if the tool has an output schema.
    pub fn of_json(json: String) -> Self {
        let text = Self::new([Content::text(json.as_str())]);
        Self { structured_content: Some(Structured(json)), ..text }
    }

    /// A failure that the model can read.
    pub fn error(message: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new([Content::text(message)]) }
    }

    /// The text blocks, joined by line ends.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }

    /// The fewest bytes that it takes on the wire.
    #[inline]
    pub fn min_size(&self) -> usize {
        let structured = self.structured_content.as_ref().map_or(0, |it| it.0.len());
        structured + self.content.iter().map(Content::min_size).sum::<usize>()
    }

    /// Appends it in the form in which it is stored: its JSON, but with no `content` where that
    /// only repeats the structured content.
    pub fn write_stored(&self, out: &mut Vec<u8>) {
        let mut result = Object::open(out);
        match &self.structured_content {
            Some(Structured(json)) if !self.is_error && self.content == [Content::text(json)] => {
                result.raw("structuredContent", json);
            }
            _ => self.write(&mut result),
        }
        result.optional("_meta", self.meta.as_ref());
        result.close();
    }

    /// Reads what [`Self::write_stored`] wrote. Structured content keeps its very text.
    pub fn from_stored(json: &[u8]) -> Result<Self, serde_json::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Stored {
            content: Option<Vec<Content>>,
            #[serde(deserialize_with = "present")]
            structured_content: Option<Structured>,
            is_error: bool,
            #[serde(rename = "_meta")]
            meta: Option<Map<String, Value>>,
        }
        fn present<'de, D: Deserializer<'de>>(it: D) -> Result<Option<Structured>, D::Error> {
            Ok(Some(Structured(Box::<RawValue>::deserialize(it)?.get().into())))
        }
        let Stored { content, structured_content, is_error, meta } = serde_json::from_slice(json)?;
        let repeated = || structured_content.iter().map(|it| Content::text(it.as_str())).collect();
        Ok(Self { content: content.unwrap_or_else(repeated), structured_content, is_error, meta })
    }

    #[inline]
    fn write(&self, result: &mut Object<'_>) {
        result.objects("content", &self.content, Content::write);
        if let Some(structured) = &self.structured_content {
            result.raw("structuredContent", structured.as_str());
        }
        if self.is_error {
            result.raw("isError", "true");
        }
    }
}

/// One message of a prompt, or of a conversation to sample.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct PromptMessage {
    /// Who says it.
    pub role: Role,
    /// What they say.
    pub content: Content,
}

impl PromptMessage {
    /// A message from the person.
    pub fn user(content: impl Into<Content>) -> Self {
        Self { role: Role::User, content: content.into() }
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self { role: Role::Assistant, content: content.into() }
    }

    pub(crate) fn write(&self, message: &mut Object<'_>) {
        message.value("role", &self.role);
        message.object("content", |block| self.content.write(block));
    }
}

/// A prompt, filled in.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct PromptResult {
    /// What this use of the prompt is for.
    pub description: Option<String>,
    /// The conversation to start with.
    pub messages: Vec<PromptMessage>,
}

/// Suggestions for an argument, the best first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Completion {
    /// The suggestions.
    pub values: Vec<String>,
    /// How many there are in all, if known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<usize>,
    /// Whether some were left out.
    pub has_more: bool,
}

impl Completion {
    /// The most values that one result may hold.
    pub const MAX_VALUES: usize = 100;
}

/// A list's entries as JSON, joined by commas, and made safe for a line once and for all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entries(Bytes);

impl Entries {
    /// Takes JSON values that are joined by commas.
    pub fn new(json: Vec<u8>) -> Self {
        Self(to_line(json).into())
    }

    /// Some of the entries, without a copy.
    #[must_use]
    pub fn slice(&self, bytes: std::ops::Range<usize>) -> Self {
        Self(self.0.slice(bytes))
    }
}

impl std::ops::Deref for Entries {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// One page of a list.
#[derive(Debug, Clone)]
pub struct ListPage {
    /// Which list.
    pub kind: ListKind,
    /// The entries.
    pub entries: Entries,
    /// Where the next page starts, if there is one.
    pub next_cursor: Option<String>,
}

/// What `server/discover` tells.
#[derive(Debug, Clone)]
pub struct Discovery {
    /// What the server offers.
    pub capabilities: ServerCapabilities,
    /// How a model should use it.
    pub instructions: Option<String>,
}

/// A request's successful end.
#[derive(Debug)]
pub enum Outcome {
    /// Of `tools/call`.
    Tool(ToolResult),
    /// Of `server/discover`.
    Discovery(Discovery, CacheHint),
    /// Of the list methods.
    List(ListPage, CacheHint),
    /// Of `resources/read`.
    Contents(Vec<ResourceContents>, CacheHint),
    /// Of `skills/get`.
    Skill(Box<SkillInfo>, CacheHint),
    /// Of `prompts/get`.
    Prompt(PromptResult),
    /// Of `completion/complete`.
    Completion(Completion),
    /// Of any request that needs the client's input first.
    InputRequired(InputRequired),
    /// Of `tools/call`, when it goes on as a task.
    TaskCreated(Box<Task>),
    /// Of `tasks/get`.
    Task(Box<Task>),
    /// Of `tasks/update` and `tasks/cancel`.
    Acknowledged,
    /// Of `subscriptions/listen`, when the server ends it.
    SubscriptionEnded,
}

impl Outcome {
    /// How the result may be cached, for the kinds that say so.
    #[inline]
    pub fn cache_hint(&self) -> Option<CacheHint> {
        match self {
            Self::Discovery(_, hint)
            | Self::List(_, hint)
            | Self::Contents(_, hint)
            | Self::Skill(_, hint) => Some(*hint),
            _ => None,
        }
    }

    /// The fewest bytes that the payload takes on the wire.
    #[inline]
    pub fn min_size(&self) -> usize {
        match self {
            Self::Tool(result) => result.min_size(),
            Self::List(page, _) => page.entries.len(),
            Self::Contents(contents, _) => contents.iter().map(ResourceContents::min_size).sum(),
            Self::Prompt(prompt) => prompt.messages.iter().map(|it| it.content.min_size()).sum(),
            _ => 0,
        }
    }

    /// The result's own extension data, which the wrapper puts in `_meta`.
    #[inline]
    pub fn meta(&self) -> Option<&Map<String, Value>> {
        match self {
            Self::Tool(result) => result.meta.as_ref(),
            _ => None,
        }
    }

    /// Writes the members that every era's result has.
    pub(crate) fn write_members(&self, result: &mut Object<'_>) {
        match self {
            Self::Tool(tool) => tool.write(result),
            Self::Discovery(discovery, _) => {
                result.value("supportedVersions", &[Revision::MODERN.as_str()]);
                result.value("capabilities", &discovery.capabilities);
                result.optional_str("instructions", discovery.instructions.as_deref());
            }
            Self::List(page, _) => {
                let out = result.key(page.kind.member());
                out.push(b'[');
                out.extend_from_slice(&page.entries);
                out.push(b']');
                result.optional_str("nextCursor", page.next_cursor.as_deref());
            }
            Self::Contents(contents, _) => {
                result.objects("contents", contents, ResourceContents::write);
            }
            Self::Prompt(prompt) => {
                result.optional_str("description", prompt.description.as_deref());
                result.objects("messages", &prompt.messages, PromptMessage::write);
            }
            Self::Skill(skill, _) => result.value("skill", skill),
            Self::Completion(completion) => result.value("completion", completion),
            Self::InputRequired(required) => required.write(result),
            Self::TaskCreated(task) | Self::Task(task) => result.flatten(task),
            Self::Acknowledged | Self::SubscriptionEnded => {}
        }
    }
}
