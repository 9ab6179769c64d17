//! Where each parameter of a declared statement gets its value.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value};
use toolweir::{Tool, ToolError};

use crate::backend::{Author, Backend};
use crate::param::Param;
use crate::rows::{Room, Rows};
use crate::statement::Statement;
use crate::visit::Visit;

pub(crate) const TENANT: &str = "caller_tenant";
pub(crate) const SUBJECT: &str = "caller_subject";
pub(crate) const ISSUER: &str = "caller_issuer";
const CLAIM: &str = "caller_claim_";

#[derive(Clone)]
enum Origin {
    Argument { default: Param, reading: Reading },
    Tenant,
    Subject,
    Issuer,
    Claim(String),
}

/// What an argument's schema says that its JSON does not.
#[derive(Clone, Copy)]
enum Reading {
    AsWritten,
    Base64,
    /// It is no integer even when it is whole, so that dividing by it does not round.
    Number,
}

/// The parameters that a tool or a template declares.
#[derive(Clone, Default)]
pub(crate) struct Params {
    origins: BTreeMap<String, Origin>,
    properties: BTreeMap<String, Map<String, Value>>,
}

/// A statement, with an origin for each of its slots.
pub(crate) struct Bound {
    pub statement: Statement,
    /// Whether it keeps tenants apart, or is declared not to need to.
    pub suits_tenants: bool,
    origins: Vec<Origin>,
}

impl Params {
    pub fn new(declared: &BTreeMap<String, Value>) -> Result<Self, String> {
        let mut params = Self::default();
        for (name, schema) in declared {
            params.declare(name, schema).map_err(|problem| format!("params.{name}: {problem}"))?;
        }
        Ok(params)
    }

    fn declare(&mut self, name: &str, schema: &Value) -> Result<(), &'static str> {
        if name.starts_with("caller_") || name == "idempotency_key" {
            return Err("that name is reserved, and cannot be an argument");
        }
        let schema = schema
            .as_object()
            .ok_or("it must be a JSON Schema, such as { type = \"string\" }")?
            .clone();
        if let Some(claim) = schema.get("claim") {
            let claim = claim
                .as_str()
                .filter(|_| schema.len() == 1)
                .ok_or("`claim` must be a claim's name, and stand alone")?;
            self.origins.insert(name.into(), Origin::Claim(claim.into()));
            return Ok(());
        }
        let default = schema.get("default").map_or(Param::Null, Param::from);
        let says = |keyword, value: &str| schema.get(keyword).is_some_and(|it| it == value);
        let reading = match (says("contentEncoding", "base64"), says("type", "number")) {
            (true, _) => Reading::Base64,
            (_, true) => Reading::Number,
            _ => Reading::AsWritten,
        };
        self.origins.insert(name.into(), Origin::Argument { default, reading });
        self.properties.insert(name.into(), schema);
        Ok(())
    }

    /// The same claims, with these values of the source's own in place of the arguments.
    pub fn internal(&self, names: impl IntoIterator<Item = String>) -> Self {
        let mut origins = self.origins.clone();
        origins.retain(|name, _| !self.properties.contains_key(name));
        origins.extend(names.into_iter().map(|it| {
            (it, Origin::Argument { default: Param::Null, reading: Reading::AsWritten })
        }));
        Self { origins, ..Self::default() }
    }

    pub fn schema(&self) -> Value {
        Tool::schema_of_params(self.properties.clone())
    }

    pub fn arguments(&self) -> impl Iterator<Item = &String> {
        self.properties.keys()
    }

    /// An argument that goes nowhere would look to its caller like a filter that was applied.
    pub fn check_used_by(&self, statement: &Statement) -> Result<(), String> {
        match self.arguments().find(|name| !statement.uses(name)) {
            Some(name) => Err(format!("the statement does not use :{name}")),
            None => Ok(()),
        }
    }

    /// `is_exempt` says that the statement need not name the caller's tenant.
    pub fn bind(&self, statement: Statement, is_exempt: bool) -> Result<Bound, String> {
        let origin = |name: &String| match (name.as_str(), name.strip_prefix(CLAIM)) {
            (TENANT, _) => Ok(Origin::Tenant),
            (SUBJECT, _) => Ok(Origin::Subject),
            (ISSUER, _) => Ok(Origin::Issuer),
            (_, Some(claim)) => Ok(Origin::Claim(claim.into())),
            _ => self.origins.get(name).cloned().ok_or_else(|| match name.starts_with("caller_") {
                true => {
                    format!(":{name} is none of :{TENANT}, :{SUBJECT}, :{ISSUER} and :{CLAIM}NAME")
                }
                false => format!(":{name} is not among its params"),
            }),
        };
        let origins = statement.slots.iter().map(origin).collect::<Result<_, _>>()?;
        Ok(Bound { suits_tenants: is_exempt || statement.uses(TENANT), statement, origins })
    }
}

impl Bound {
    pub fn author(&self) -> Author {
        Author::Owner { suits_tenants: self.suits_tenants }
    }

    pub fn values(&self, visit: &mut Visit) -> Result<Vec<Param>, ToolError> {
        let lacking = |what: &str| {
            ToolError::new(format!("This needs {what}, which your credential does not have."))
        };
        let mut values = Vec::<Param>::with_capacity(self.origins.len());
        for (name, origin) in self.statement.slots.iter().zip(&self.origins) {
            let earlier = self.statement.slots.iter().zip(&values).find(|(it, _)| *it == name);
            values.push(match (earlier, origin) {
                (Some((_, value)), _) => value.clone(),
                (_, Origin::Tenant) => {
                    visit.caller.tenant().ok_or_else(|| lacking("a tenant"))?.into()
                }
                (_, Origin::Subject) => visit.caller.subject().into(),
                (_, Origin::Issuer) => visit.caller.issuer().into(),
                (_, Origin::Claim(claim)) => {
                    let value = visit.caller.claims().get(claim).filter(|it| !it.is_null());
                    value.ok_or_else(|| lacking(&format!("the claim {claim:?}")))?.into()
                }
                (_, Origin::Argument { default, reading }) => {
                    match (visit.take(name).unwrap_or_else(|| default.clone()), reading) {
                        (Param::Integer(whole), Reading::Number)
                            if whole.unsigned_abs() < 1 << 53 =>
                        {
                            Param::Number(whole.to_string())
                        }
                        (Param::Text(text), Reading::Base64) => {
                            Param::Bytes(BASE64_STANDARD.decode(text).map_err(|_| {
                                ToolError::new(format!("{name} is not valid Base64."))
                            })?)
                        }
                        (value, _) => value,
                    }
                }
            });
        }
        Ok(values)
    }

    pub async fn read(
        &self,
        backend: &Backend,
        visit: &mut Visit,
        room: Room,
    ) -> Result<Rows, ToolError> {
        let values = self.values(visit)?;
        backend.read(visit, self.author(), &self.statement.text, &values, room).await
    }
}
