//! The local user, as the environment narrows them.

use std::env::VarError;

use toolweir::{Caller, Scopes};

use crate::Failure;

/// All that narrow the local user.
pub const VARIABLES: [&str; 4] = [PRINCIPAL, TENANT, SCOPES, PURPOSE];
const PRINCIPAL: &str = "TOOLWEIR_PRINCIPAL";
const TENANT: &str = "TOOLWEIR_TENANT";
pub const SCOPES: &str = "TOOLWEIR_SCOPES";
const PURPOSE: &str = "TOOLWEIR_PURPOSE";

pub fn variable(name: &str) -> Result<Option<String>, Failure> {
    match std::env::var(name) {
        Ok(value) => Ok(Some(value)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Failure::usage(format!("{name} is not valid UTF-8"))),
    }
}

/// An empty name is most likely a variable that failed to expand. Taking it for none would hand
/// over the local user's data.
fn name(variable_name: &str) -> Result<Option<String>, Failure> {
    match variable(variable_name)? {
        Some(value) if value.trim().is_empty() => {
            Err(Failure::usage(format!("{variable_name} is set, but empty")))
        }
        value => Ok(value),
    }
}

pub fn from_environment() -> Result<Caller, Failure> {
    let mut caller = match name(PRINCIPAL)? {
        Some(principal) => Caller::new(Caller::LOCAL, principal, Scopes::All),
        None => Caller::local(),
    };
    if let Some(tenant) = name(TENANT)? {
        caller = caller.with_tenant(tenant);
    }
    if let Some(scopes) = variable(SCOPES)? {
        let scopes = scopes.split(|c: char| c == ',' || c.is_whitespace());
        caller = caller.with_scopes(Scopes::only(scopes.filter(|scope| !scope.is_empty())));
    }
    if let Some(purpose) = variable(PURPOSE)?.filter(|purpose| !purpose.is_empty()) {
        caller = caller.with_purpose(purpose);
    }
    Ok(caller)
}
