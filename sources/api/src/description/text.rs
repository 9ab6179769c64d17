//! From the bytes of a description to its JSON.

use serde_json::Value;
use serde_saphyr::{
    DuplicateKeyPolicy, MessageFormatter, NonFiniteFloatPolicy, UserMessageFormatter,
};

/// The most bytes in a description, with all its files.
pub(crate) const LARGEST: usize = 128 << 20;

pub(super) fn parse_root(bytes: &[u8]) -> Result<Value, String> {
    let root = parse(bytes)?;
    let version = root
        .get("openapi")
        .or(root.get("swagger"))
        .ok_or("it has no `openapi` or `swagger` field, so it is no OpenAPI description")?;
    let version = version.as_str().map_or_else(|| version.to_string(), String::from);
    match version.trim().starts_with(['2', '3']) {
        true => Ok(root),
        false => Err(format!("its version is {version:.20}; Swagger 2.0 and OpenAPI 3 are read")),
    }
}

pub(super) fn parse(bytes: &[u8]) -> Result<Value, String> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(format!("it is not valid {}; save it as UTF-8", encoding.name()));
    }
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(&text).map_err(|it| format!("it is not valid JSON: {it}"));
    }
    serde_saphyr::from_str_with_options(&text, yaml_options(text.len())).map_err(|error| {
        let line = error.location().map(|it| format!(" at line {}", it.line()));
        let cause = UserMessageFormatter.format_message(&error);
        format!("it is not valid YAML{}: {cause}", line.unwrap_or_default())
    })
}

/// YAML 1.2, with limits that grow with the text, so that aliases cannot make a small file costly.
fn yaml_options(bytes: usize) -> serde_saphyr::Options {
    let most = bytes + (1 << 20);
    let mut options = serde_saphyr::Options::default();
    options.strict_booleans = true;
    options.allow_numeric_underscores = false;
    options.leading_zero_numbers_as_strings = true;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = most;
    if let Some(budget) = &mut options.budget {
        (budget.max_events, budget.max_nodes, budget.max_merge_keys) = (2 * most, 2 * most, most);
        (budget.max_aliases, budget.max_anchors) = (most, most);
        (budget.max_recorded_anchor_events, budget.max_recorded_anchor_bytes) = (most, 8 * most);
        (budget.max_total_scalar_bytes, budget.max_depth) = (32 * most, 100);
        budget.enforce_alias_anchor_ratio = false;
    }
    options
}
