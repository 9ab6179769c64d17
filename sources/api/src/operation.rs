//! An operation, with all that is needed to call it and nothing more of its description.

use std::sync::OnceLock;

use foldhash::HashMap;
use reqwest::header::HeaderName;
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde_json::Value;
use toolweir::protocol::json::Document;

use crate::Binding;
use crate::binding::Bound;

/// The arguments that are toolweir's own.
pub(crate) const BODY: &str = "body";
pub(crate) const CONTENT_TYPE: &str = "content_type";
pub(crate) const ACCEPT: &str = "accept";
pub(crate) const JSONPATH: &str = "jsonpath";

/// What an operation is known by. Policy sees this as its `object`.
#[derive(Clone, Serialize)]
pub(crate) struct Identity {
    #[serde(rename = "operation")]
    pub id: String,
    #[serde(skip)]
    pub tool: String,
    /// In capitals.
    pub method: String,
    pub path: String,
    pub tags: Vec<String>,
}

impl Identity {
    pub fn route(&self) -> String {
        format!("{} {}", self.method, self.path)
    }
}

pub(crate) struct Operation {
    pub identity: Identity,
    pub summary: String,
    pub description: String,
    pub is_deprecated: bool,
    pub is_read: bool,
    pub method: Method,
    /// What its own server adds to the base URL's path.
    pub prefix: String,
    pub path: Vec<Piece>,
    pub fixed_query: String,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
    pub replies: Replies,
    pub idempotency_header: Option<HeaderName>,
    /// The names and choices in its arguments, for search.
    pub argument_words: String,
    /// The schema of its arguments, as JSON that refers to the service's definitions.
    pub schema: Box<str>,
    /// The same with those definitions, from its first call on.
    pub enforced: OnceLock<Value>,
}

impl Operation {
    /// Whether the caller's tenant confines what it reaches. A field of the body does so only
    /// where the path names no object, which could be another tenant's.
    pub fn is_bound_to_tenant(&self) -> bool {
        let in_parameter =
            |it: &Parameter| matches!(&it.input, Input::Bound(it) if it.to == Binding::Tenant);
        let mut fields = self.body.iter().flat_map(|body| &body.bound);
        self.parameters.iter().any(in_parameter)
            || (fields.any(|(_, it)| it.to == Binding::Tenant)
                && self.path.iter().all(|piece| matches!(piece, Piece::Fixed(_))))
    }
}

pub(crate) enum Piece {
    Fixed(String),
    /// The parameter at this index, with the shape of its segments if it spans several.
    Variable(usize, Option<String>),
}

pub(crate) struct Parameter {
    pub name: String,
    pub place: Place,
    pub format: Format,
    pub input: Input,
    /// Whether it is a list or an object.
    pub is_structured: bool,
}

pub(crate) enum Input {
    /// Its name, and what to send if it is omitted.
    Argument(String, Option<Document>),
    Bound(Bound),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

impl Place {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Cookie => "cookie",
        }
    }
}

/// How a value is spelled.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub style: Style,
    pub explode: bool,
    pub allow_reserved: bool,
}

impl Format {
    pub const fn of(style: Style) -> Self {
        Self { style, explode: matches!(style, Style::Form | Style::Cookie), allow_reserved: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    Cookie,
    /// Items parted by this character.
    Delimited(char),
    DeepObject,
    Json,
    /// The whole query, with no name in front: as JSON, or as the text that was given.
    WholeQuery {
        as_json: bool,
    },
}

pub(crate) struct Body {
    /// With several, the caller chooses.
    pub media_types: Vec<String>,
    pub kind: BodyKind,
    pub fields: HashMap<String, Field>,
    pub bound: Vec<(String, Bound)>,
}

/// In order of preference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BodyKind {
    Json,
    Form,
    Multipart,
    Text,
    Binary,
}

/// A member of a form or of a multipart body.
#[derive(Default)]
pub(crate) struct Field {
    pub format: Option<Format>,
    pub media_type: Option<String>,
    pub is_file: bool,
}

#[derive(Default)]
pub(crate) struct Replies {
    /// The preferred one first.
    pub media_types: Vec<String>,
    /// The redirects that are its answer.
    pub redirects: Vec<StatusCode>,
    pub headers: Vec<HeaderName>,
    /// The names in a successful reply.
    pub outline: String,
}
