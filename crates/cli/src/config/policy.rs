//! The `[[policy]]` tables.

use schemars::JsonSchema;
use serde::Deserialize;
use toolweir::{Per, Rule};

use super::values::{Pace, Text, Texts, schemas};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with match")]
pub struct RuleTable {
    /// The names or addresses that the rule guards, as they are listed. `*` stands for any text.
    #[serde(rename = "match")]
    patterns: Texts,
    /// Guard only the items of this source.
    source: Option<Text>,
    /// The rule's name in refusals and audit records. By default, `match`.
    name: Option<Text>,
    /// A condition in CEL, over caller, args, object, target and effect. Unless it is true, the call
    /// is denied.
    // Read as written, so that a variable's value can never become part of an expression.
    require: Option<String>,
    /// What a denied caller is told.
    message: Option<Text>,
    /// `true`, or a condition: the person must agree to the call.
    confirm: Option<Confirm>,
    /// Calls in a period, such as "10/m", across replicas.
    rate: Option<Pace>,
    /// Calls that run at once, in each process.
    concurrency: Option<usize>,
    /// Who shares `rate` and `concurrency`. Default: `"principal"`.
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = ["principal", "tenant", "server"]))]
    per: Per,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected true, false, or a condition in a string")]
enum Confirm {
    Always(bool),
    If(String),
}

schemas! { Confirm: { "type": ["boolean", "string"] } }

impl RuleTable {
    pub fn rule(&self, place: String) -> Result<Rule, String> {
        let mut rule = Rule::matching_any(&self.patterns.0).defined_at(&place).per(self.per);
        let condition = match &self.confirm {
            Some(Confirm::Always(true)) => Some("true"),
            Some(Confirm::If(condition)) => Some(condition.as_str()),
            Some(Confirm::Always(false)) | None => None,
        };
        let conditions = [("require", self.require.as_deref()), ("confirm", condition)];
        if let Some((key, _)) =
            conditions.iter().find(|it| it.1.is_some_and(|it| it.contains("${")))
        {
            return Err(format!(
                "{place}: `{key}` cannot read the environment; for the text itself, write '$' + '{{'"
            ));
        }
        macro_rules! set {
            ($($method:ident = $value:expr,)*) => {$(
                if let Some(value) = $value {
                    rule = rule.$method(value);
                }
            )*};
        }
        set! {
            source = self.source.as_ref().map(|it| &it.0),
            name = self.name.as_ref().map(|it| &it.0),
            require = &self.require,
            message = self.message.as_ref().map(|it| &it.0),
            confirm_if = condition,
            rate = self.rate.and_then(|it| it.0),
            concurrency = self.concurrency,
        }
        Ok(rule)
    }
}
