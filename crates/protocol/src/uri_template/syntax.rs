//! The grammar of RFC 6570, section 2.

/// Why some text is not a URI template.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not an RFC 6570 template: {0}")]
pub struct TemplateError(pub(super) String);

pub(super) enum Part<'a> {
    Literal(&'a str),
    Expression(Operator, Vec<Variable>),
}

/// How an expression expands, as in the table of the RFC's appendix A.
#[derive(Debug, Clone, Copy)]
pub(super) struct Operator {
    pub first: &'static str,
    pub separator: char,
    pub named: bool,
    pub reserved: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Variable {
    pub name: String,
    pub explode: bool,
    pub prefix: Option<usize>,
}

pub(super) fn parse(mut template: &str) -> Result<Vec<Part<'_>>, TemplateError> {
    let mut parts = Vec::new();
    while !template.is_empty() {
        if let Some(opened) = template.strip_prefix('{') {
            let unclosed = || TemplateError("a `{` is never closed".into());
            let (inner, rest) = opened.split_once('}').ok_or_else(unclosed)?;
            parts.push(expression(inner)?);
            template = rest;
        } else {
            let (text, rest) = template.split_at(template.find('{').unwrap_or(template.len()));
            let forbidden = |c: char| c.is_control() || " \"<>\\^`|}".contains(c);
            if text.contains(forbidden) || !escapes_are_whole(text) {
                return Err(TemplateError(format!("{text:?} needs percent-encoding")));
            }
            parts.push(Part::Literal(text));
            template = rest;
        }
    }
    Ok(parts)
}

fn expression(text: &str) -> Result<Part<'static>, TemplateError> {
    let (first, separator, named, reserved) = match text.as_bytes().first() {
        Some(b'+') => ("", ',', false, true),
        Some(b'#') => ("#", ',', false, true),
        Some(b'.') => (".", '.', false, false),
        Some(b'/') => ("/", '/', false, false),
        Some(b';') => (";", ';', true, false),
        Some(b'?') => ("?", '&', true, false),
        Some(b'&') => ("&", '&', true, false),
        _ => ("", ',', false, false),
    };
    let list = if first.is_empty() && !reserved { text } else { &text[1..] };
    let variables = list.split(',').map(variable).collect::<Option<_>>();
    let variables =
        variables.ok_or_else(|| TemplateError(format!("{{{text}}} is not a valid expression")))?;
    Ok(Part::Expression(Operator { first, separator, named, reserved }, variables))
}

fn variable(spec: &str) -> Option<Variable> {
    let (name, explode, prefix) = match (spec.strip_suffix('*'), spec.split_once(':')) {
        (Some(name), _) => (name, true, None),
        (None, None) => (spec, false, None),
        (None, Some((name, digits))) => {
            let plain = digits.len() <= 4 && digits.starts_with(|c| matches!(c, '1'..='9'));
            (name, false, Some(digits.parse().ok().filter(|_| plain)?))
        }
    };
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|c| c.is_ascii_alphanumeric() || b"_%".contains(&c))
    };
    (name.split('.').all(is_label) && escapes_are_whole(name)).then(|| Variable {
        name: name.to_owned(),
        explode,
        prefix,
    })
}

fn escapes_are_whole(text: &str) -> bool {
    text.split('%').skip(1).all(|rest| {
        rest.as_bytes().get(..2).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
    })
}
