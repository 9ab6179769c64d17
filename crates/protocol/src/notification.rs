//! The notifications that a server sends, each as a whole message.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::capabilities::is_false;
use crate::json::{Object, to_line};
use crate::{LogLevel, RequestId, keys};

/// The changes that a listener wants to hear of.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    /// Changes to the list of tools.
    #[serde(skip_serializing_if = "is_false", deserialize_with = "or_default")]
    pub tools_list_changed: bool,
    /// Changes to the list of prompts.
    #[serde(skip_serializing_if = "is_false", deserialize_with = "or_default")]
    pub prompts_list_changed: bool,
    /// Changes to the lists of resources and templates.
    #[serde(skip_serializing_if = "is_false", deserialize_with = "or_default")]
    pub resources_list_changed: bool,
    /// Changes to the resources at these addresses.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub resource_subscriptions: Vec<String>,
}

/// `null` means absent here too.
fn or_default<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
    it: D,
) -> Result<T, D::Error> {
    Option::deserialize(it).map(Option::unwrap_or_default)
}

/// Something that a listener can hear of.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Change {
    /// The list of tools changed.
    Tools,
    /// The list of prompts changed.
    Prompts,
    /// The list of resources or of templates changed.
    Resources,
    /// The resource at this address changed.
    Resource(String),
}

impl Filter {
    /// Each change that the filter names.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        [
            self.tools_list_changed.then_some(Change::Tools),
            self.prompts_list_changed.then_some(Change::Prompts),
            self.resources_list_changed.then_some(Change::Resources),
        ]
        .into_iter()
        .flatten()
        .chain(self.resource_subscriptions.iter().cloned().map(Change::Resource))
    }
}

/// A message from the server with a method: a notification or, given an `id`, a legacy request.
pub fn message(
    id: Option<&RequestId>,
    method: &str,
    params: impl FnOnce(&mut Object<'_>),
) -> Vec<u8> {
    let mut out = Vec::new();
    let mut message = Object::open(&mut out);
    message.raw("jsonrpc", r#""2.0""#);
    message.optional("id", id);
    message.str("method", method);
    message.object("params", params);
    message.close();
    to_line(out)
}

fn tag(params: &mut Object<'_>, subscription: &RequestId) {
    params.object("_meta", |meta| subscription.write(meta.key(keys::SUBSCRIPTION_ID)));
}

/// `notifications/progress`
pub fn progress(token: &RequestId, done: f64, total: Option<f64>, text: Option<&str>) -> Vec<u8> {
    message(None, "notifications/progress", |params| {
        token.write(params.key("progressToken"));
        // `Display` writes whole numbers without a fraction, as people expect of a count.
        params.raw("progress", done.to_string());
        if let Some(total) = total.filter(|total| total.is_finite()) {
            params.raw("total", total.to_string());
        }
        params.optional_str("message", text);
    })
}

/// `notifications/message`
pub fn log(level: LogLevel, logger: &str, data: &Value) -> Vec<u8> {
    message(None, "notifications/message", |params| {
        params.value("level", &level);
        params.str("logger", logger);
        params.value("data", data);
    })
}

/// `notifications/subscriptions/acknowledged`, with what the server agreed to send.
pub fn acknowledged(subscription: &RequestId, agreed: &Filter) -> Vec<u8> {
    message(None, "notifications/subscriptions/acknowledged", |params| {
        tag(params, subscription);
        params.value("notifications", agreed);
    })
}

/// The notification of a change. Legacy clients' carry no subscription.
pub fn changed(change: &Change, subscription: Option<&RequestId>) -> Vec<u8> {
    let (method, uri) = match change {
        Change::Tools => ("notifications/tools/list_changed", None),
        Change::Prompts => ("notifications/prompts/list_changed", None),
        Change::Resources => ("notifications/resources/list_changed", None),
        Change::Resource(uri) => ("notifications/resources/updated", Some(uri.as_str())),
    };
    message(None, method, |params| {
        if let Some(subscription) = subscription {
            tag(params, subscription);
        }
        params.optional_str("uri", uri);
    })
}

/// `notifications/cancelled`. With `is_subscription`, it tears that subscription down.
pub fn cancelled(request: &RequestId, is_subscription: bool) -> Vec<u8> {
    message(None, "notifications/cancelled", |params| {
        if is_subscription {
            tag(params, request);
        }
        request.write(params.key("requestId"));
    })
}
