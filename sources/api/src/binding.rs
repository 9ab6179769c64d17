//! Parameters whose values come from the caller's credential.

use std::str::FromStr;

use serde_json::Value;
use toolweir::protocol::json::Document;
use toolweir::{Caller, ToolError};

use crate::json;

/// What a parameter is bound to. It is written `tenant`, `subject` or `claims.NAME`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Binding {
    /// The caller's tenant.
    Tenant,
    /// The caller's name at their issuer.
    Subject,
    /// A claim of their token. Dots lead into one that is an object.
    Claim(String),
}

impl FromStr for Binding {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        match text.strip_prefix("caller.").unwrap_or(text) {
            "tenant" => Ok(Self::Tenant),
            "subject" => Ok(Self::Subject),
            other => (other.strip_prefix("claims.").filter(|name| !name.is_empty()))
                .map(|name| Self::Claim(name.into()))
                .ok_or(r#"expected "tenant", "subject" or "claims.NAME""#),
        }
    }
}

/// A binding, for one parameter or field.
#[derive(Clone)]
pub(crate) struct Bound {
    pub to: Binding,
    /// A tenant is always text, though the API may know it by a number.
    pub is_integer: bool,
}

impl Bound {
    pub fn value(&self, caller: &Caller) -> Result<Document, ToolError> {
        let (value, what) = match &self.to {
            Binding::Tenant => (caller.tenant().map(Value::from), "tenant".into()),
            Binding::Subject => (Some(caller.subject().into()), "subject".into()),
            Binding::Claim(name) => (claim(caller, name).cloned(), format!("claim {name:?}")),
        };
        // An API would take an empty value for no filter at all.
        let is_empty = |it: &Value| {
            it.is_null()
                || it.is_object()
                || it.as_str().is_some_and(|it| it.trim().is_empty())
                || it.as_array().is_some_and(|all| all.iter().all(Value::is_null))
        };
        let value = value.filter(|it| !is_empty(it)).ok_or_else(|| {
            ToolError::new(format!("This needs the caller's {what}, and the caller has none."))
        })?;
        let as_number = |text: &str| text.parse::<i64>().ok().filter(|it| it.to_string() == text);
        let number = value.as_str().filter(|_| self.is_integer).and_then(as_number);
        json::indexed(&number.map_or(value, Value::from))
    }
}

/// A claim's own name may hold dots, as a URL does.
fn claim<'c>(caller: &'c Caller, name: &str) -> Option<&'c Value> {
    caller.claims().get(name).or_else(|| {
        let mut steps = name.split('.');
        let first = caller.claims().get(steps.next()?)?;
        steps.try_fold(first, |value, step| value.get(step))
    })
}
