//! Content blocks: what tools return, prompts hold and resources contain.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::ResourceInfo;
use crate::json::Object;

/// Who says a message, or who content is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The person.
    User,
    /// The model.
    Assistant,
}

/// Hints on how a host should use some content.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Annotations {
    /// Who it is for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub audience: Vec<Role>,
    /// How much it matters, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<f64>,
    /// When it last changed, in ISO 8601.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified: Option<String>,
}

/// One block of content.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Content {
    /// The content itself.
    #[serde(flatten)]
    pub body: ContentBody,
    /// Hints for the host.
    pub annotations: Option<Box<Annotations>>,
    /// Extension data.
    #[serde(rename = "_meta")]
    pub meta: Option<Map<String, Value>>,
}

/// The kinds of content.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[allow(missing_docs)]
pub enum ContentBody {
    /// Text.
    Text { text: String },
    /// An image, as its file's bytes.
    Image {
        #[serde(deserialize_with = "from_base64")]
        data: Vec<u8>,
        mime_type: String,
    },
    /// Sound, as its file's bytes.
    Audio {
        #[serde(deserialize_with = "from_base64")]
        data: Vec<u8>,
        mime_type: String,
    },
    /// A resource that the client may read.
    ResourceLink(Box<ResourceInfo>),
    /// A resource's contents.
    Resource { resource: Box<ResourceContents> },
}

impl Content {
    /// Text.
    #[inline]
    pub fn text(text: impl Into<String>) -> Self {
        ContentBody::Text { text: text.into() }.into()
    }

    /// An image, from its file's bytes.
    pub fn image(data: impl Into<Vec<u8>>, mime_type: impl Into<String>) -> Self {
        ContentBody::Image { data: data.into(), mime_type: mime_type.into() }.into()
    }

    /// Sound, from its file's bytes.
    pub fn audio(data: impl Into<Vec<u8>>, mime_type: impl Into<String>) -> Self {
        ContentBody::Audio { data: data.into(), mime_type: mime_type.into() }.into()
    }

    /// A link to a resource that the client may read.
    pub fn link(mut resource: ResourceInfo) -> Self {
        // On the wire a link and its block are one object, so these can appear only once.
        let annotations = resource.annotations.take().map(Box::new);
        let meta = resource.presentation.meta.take();
        Self { body: ContentBody::ResourceLink(Box::new(resource)), annotations, meta }
    }

    /// A resource's contents.
    pub fn resource(contents: ResourceContents) -> Self {
        ContentBody::Resource { resource: Box::new(contents) }.into()
    }

    /// Adds hints for the host.
    #[must_use]
    pub fn annotations(self, annotations: Annotations) -> Self {
        Self { annotations: Some(Box::new(annotations)), ..self }
    }

    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        match &self.body {
            ContentBody::Text { text } => Some(text),
            _ => None,
        }
    }

    /// The fewest bytes that the payload takes on the wire.
    #[inline]
    pub(crate) fn min_size(&self) -> usize {
        match &self.body {
            ContentBody::Text { text } => text.len(),
            ContentBody::Image { data, .. } | ContentBody::Audio { data, .. } => data.len() / 3 * 4,
            ContentBody::ResourceLink(link) => link.uri.len(),
            ContentBody::Resource { resource } => resource.min_size(),
        }
    }

    #[inline]
    pub(crate) fn write(&self, block: &mut Object<'_>) {
        let mut media = |kind: &str, data: &[u8], mime_type: &str| {
            block.str("type", kind);
            block.base64("data", data);
            block.str("mimeType", mime_type);
        };
        match &self.body {
            ContentBody::Image { data, mime_type } => media("image", data, mime_type),
            ContentBody::Audio { data, mime_type } => media("audio", data, mime_type),
            ContentBody::Text { text } => {
                block.raw("type", r#""text""#);
                block.str("text", text);
            }
            ContentBody::ResourceLink(link) => {
                block.raw("type", r#""resource_link""#);
                block.flatten(link);
            }
            ContentBody::Resource { resource } => {
                block.raw("type", r#""resource""#);
                block.object("resource", |contents| resource.write(contents));
            }
        }
        block.optional("annotations", self.annotations.as_ref());
        block.optional("_meta", self.meta.as_ref());
    }
}

impl From<ContentBody> for Content {
    #[inline]
    fn from(body: ContentBody) -> Self {
        Self { body, annotations: None, meta: None }
    }
}

impl From<String> for Content {
    #[inline]
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

/// What a resource contains.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceContents {
    /// The resource's address.
    pub uri: String,
    /// Its media type, if known.
    pub mime_type: Option<String>,
    /// Its text or bytes.
    #[serde(flatten)]
    pub body: ResourceBody,
    /// Extension data.
    #[serde(rename = "_meta")]
    pub meta: Option<Map<String, Value>>,
}

/// A resource's text or bytes.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ResourceBody {
    /// Text.
    Text(String),
    /// Anything else.
    Blob(#[serde(deserialize_with = "from_base64")] Vec<u8>),
}

impl ResourceContents {
    /// A text resource.
    pub fn text(uri: impl Into<String>, text: impl Into<String>) -> Self {
        Self { uri: uri.into(), mime_type: None, body: ResourceBody::Text(text.into()), meta: None }
    }

    /// A binary resource.
    pub fn blob(uri: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self { uri: uri.into(), mime_type: None, body: ResourceBody::Blob(data.into()), meta: None }
    }

    /// Sets the media type.
    #[must_use]
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        Self { mime_type: Some(mime_type.into()), ..self }
    }

    /// The text, if this is a text resource.
    pub fn as_text(&self) -> Option<&str> {
        match &self.body {
            ResourceBody::Text(text) => Some(text),
            ResourceBody::Blob(_) => None,
        }
    }

    pub(crate) fn min_size(&self) -> usize {
        match &self.body {
            ResourceBody::Text(text) => text.len(),
            ResourceBody::Blob(data) => data.len() / 3 * 4,
        }
    }

    pub(crate) fn write(&self, contents: &mut Object<'_>) {
        contents.str("uri", &self.uri);
        contents.optional_str("mimeType", self.mime_type.as_deref());
        match &self.body {
            ResourceBody::Text(text) => contents.str("text", text),
            ResourceBody::Blob(data) => contents.base64("blob", data),
        }
        contents.optional("_meta", self.meta.as_ref());
    }
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}
