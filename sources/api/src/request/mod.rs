//! From an operation and its arguments to an HTTP request.

mod body;
mod multipart;
mod style;

use reqwest::Method;
use reqwest::header::{
    ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, HeaderValue,
};
use style::Escape;
use toolweir::protocol::excerpt;
use toolweir::protocol::json::{Document, JsonRef};
use toolweir::{Caller, ToolError};

use crate::description::Reserved;
use crate::names::{are_alike, stems};
use crate::operation::{self, Input, Operation, Parameter, Piece, Place, Style};
use crate::routes::Routes;
use crate::upstream::{Base, Request, climbs};

/// Servers refuse longer ones, and so does the HTTP library.
const LONGEST_URL: usize = 60_000;

/// One call of an operation.
pub(crate) struct Draft<'a> {
    pub operation: &'a Operation,
    pub arguments: JsonRef<'a>,
    pub caller: &'a Caller,
    pub reserved: &'a Reserved,
    pub routes: &'a Routes,
}

impl Draft<'_> {
    pub fn request(&self, base: &Base) -> Result<Request, ToolError> {
        let operation = self.operation;
        let (mut query, mut cookies, mut headers) = (Vec::new(), Vec::new(), HeaderMap::new());
        query.extend(Some(operation.fixed_query.clone()).filter(|it| !it.is_empty()));
        for parameter in &operation.parameters {
            self.with_value(parameter, |value| {
                match parameter.place {
                    Place::Path => {}
                    Place::Query => self.add_pairs(parameter, value, &mut query)?,
                    Place::Cookie => self.add_pairs(parameter, value, &mut cookies)?,
                    Place::Header => {
                        let text =
                            style::text(&parameter.name, value, parameter.format, Escape::None)?;
                        let name =
                            HeaderName::try_from(&parameter.name).map_err(|it| it.to_string())?;
                        headers.insert(name, header_value(&text)?);
                    }
                }
                Ok(())
            })?;
        }
        if !cookies.is_empty() {
            headers.insert(COOKIE, header_value(&cookies.join("; ")).map_err(ToolError::new)?);
        }
        let chosen = self.arguments.get(operation::ACCEPT).and_then(JsonRef::as_str);
        let offered = &operation.replies.media_types;
        let accept = offered.iter().find(|it| chosen.as_deref() == Some(it)).or(offered.first());
        let accept = accept.map_or("application/json, */*;q=0.8", String::as_str);
        headers.insert(ACCEPT, header_value(accept).map_err(ToolError::new)?);

        let payload = operation.body.as_ref().map(|it| self.payload(it)).transpose()?.flatten();
        if let Some((media_type, _)) = &payload {
            headers.insert(CONTENT_TYPE, header_value(media_type).map_err(ToolError::new)?);
        }
        let expects_body = [Method::POST, Method::PUT, Method::PATCH].contains(&operation.method);
        if expects_body && payload.as_ref().is_none_or(|(_, bytes)| bytes.is_empty()) {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }

        let mut target = format!("{}{}", operation.prefix, self.path()?);
        if !query.is_empty() {
            target = format!("{target}?{}", query.join("&"));
        }
        if target.len() > LONGEST_URL {
            return Err(ToolError::new(format!(
                "The URL would be over the limit of {LONGEST_URL} bytes."
            )));
        }
        Ok(Request {
            method: operation.method.clone(),
            url: base
                .with(&target)
                .ok_or_else(|| ToolError::new("That would leave the base URL."))?,
            headers,
            body: payload.map(|(_, bytes)| bytes.into()),
            is_read: operation.is_read,
            may_repeat: operation.is_read || operation.idempotency_header.is_some(),
        })
    }

    /// Runs `apply` on the parameter's value, if it has one, and names it in any error.
    fn with_value(
        &self,
        parameter: &Parameter,
        apply: impl FnOnce(JsonRef<'_>) -> Result<(), String>,
    ) -> Result<(), ToolError> {
        let (name, applied) = match &parameter.input {
            Input::Argument(name, default) => {
                let bounded =
                    |value| style::check_size(&parameter.name, value).and_then(|()| apply(value));
                (
                    name,
                    self.arguments
                        .get(name)
                        .or(default.as_ref().map(Document::root))
                        .map_or(Ok(()), bounded),
                )
            }
            Input::Bound(bound) => (&parameter.name, apply(bound.value(self.caller)?.root())),
        };
        applied.map_err(|problem| invalid(name, &problem))
    }

    fn path(&self) -> Result<String, ToolError> {
        let mut path = String::new();
        for piece in &self.operation.path {
            let (parameter, shape) = match piece {
                Piece::Fixed(text) => {
                    path += text;
                    continue;
                }
                Piece::Variable(at, shape) => (&self.operation.parameters[*at], shape),
            };
            let mut text = String::new();
            self.with_value(parameter, |value| {
                text = style::text(&parameter.name, value, parameter.format, Escape::Url)?;
                Ok(())
            })?;
            if text.is_empty() || climbs(&text) {
                return Err(invalid(&parameter.name, "in a path, it cannot be empty, `.` or `..`"));
            }
            if let Some(shape) = shape {
                text = text.replace("%2F", "/").trim_start_matches('/').into();
                if !has_shape(&text, shape) {
                    return Err(invalid(
                        &parameter.name,
                        &format!("it must have the form {shape}"),
                    ));
                }
            }
            path += &text;
        }
        match self.routes.rival(&self.operation.identity, &path) {
            Some(rival) => Err(ToolError::new(format!(
                "With these values, the path is that of another operation: {} {rival}.",
                self.operation.method
            ))),
            None => Ok(path),
        }
    }

    fn add_pairs(
        &self,
        parameter: &Parameter,
        value: JsonRef<'_>,
        out: &mut Vec<String>,
    ) -> Result<(), String> {
        let Parameter { name: own, format, .. } = parameter;
        let escape = match format.style {
            Style::Cookie => Escape::None,
            _ if format.allow_reserved => Escape::Reserved,
            _ => Escape::Url,
        };
        if let Style::WholeQuery { as_json } = format.style {
            let text = style::whole_query(value, as_json);
            for name in text.split(['&', ';']).filter_map(|it| it.split('=').next()) {
                self.check_own_name(
                    &percent_encoding::percent_decode_str(name).decode_utf8_lossy(),
                    parameter,
                )?;
            }
            out.push(text);
            return Ok(());
        }
        for (name, text) in style::pairs(own, value, *format, escape)? {
            if name != *own && matches!(parameter.input, Input::Argument(..)) {
                self.check_own_name(&name, parameter)?;
            }
            if escape == Escape::None && (text.contains(';') || name.contains([';', '='])) {
                return Err("a cookie cannot hold `;`".into());
            }
            let escape = if escape == Escape::Reserved { Escape::Url } else { escape };
            out.push(format!("{}={text}", escape.of(&name)));
        }
        Ok(())
    }

    /// A name that the caller chose must not set a parameter behind the back of a rule or a binding.
    fn check_own_name(&self, name: &str, within: &Parameter) -> Result<(), String> {
        let others = || {
            self.operation
                .parameters
                .iter()
                .filter(|it| it.place == within.place && it.name != within.name)
        };
        let is_another = |stem: &str| {
            self.reserved.withholds(within.place, stem)
                || others().any(|it| are_alike(&it.name, stem))
        };
        let is_taken = self.reserved.forbids_field(name)
            || stems(name).filter(|it| *it != within.name).any(is_another);
        if is_taken { Err(format!("{:?} cannot be set here", excerpt(name))) } else { Ok(()) }
    }
}

/// In a shape, `*` stands for one segment, and `**` for all that remain.
fn has_shape(path: &str, shape: &str) -> bool {
    let mut segments = path.split('/');
    let fits = |wanted: &str| match wanted {
        "**" => segments.by_ref().all(|it| !it.is_empty()),
        _ => segments.next().is_some_and(|it| it == wanted || wanted == "*" && !it.is_empty()),
    };
    shape.split('/').all(fits) && segments.next().is_none()
}

fn header_value(text: &str) -> Result<HeaderValue, String> {
    HeaderValue::from_bytes(text.as_bytes())
        .map_err(|_| "a header cannot hold a line end or another control character".into())
}

pub(crate) fn invalid(name: &str, problem: &str) -> ToolError {
    ToolError::new(format!("Invalid arguments:\n- {name}: {problem}"))
}
