//! A request's body, in its media type.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use foldhash::HashSet;
use toolweir::ToolError;
use toolweir::protocol::excerpt;
use toolweir::protocol::json::{JsonRef, JsonType, Object};

use super::multipart::Multipart;
use super::style::{self, Escape};
use super::{Draft, invalid};
use crate::json;
use crate::operation::{BODY, Body, BodyKind, CONTENT_TYPE, Field, Format, Style};

type Member<'a> = (Cow<'a, str>, JsonRef<'a>);

/// A media type, and the bytes.
pub(super) type Payload = (String, Vec<u8>);

impl Draft<'_> {
    pub(super) fn payload(&self, body: &Body) -> Result<Option<Payload>, ToolError> {
        // Unlike a parameter, a body can be `null`.
        let given = self.arguments.members().find(|(name, _)| name == BODY).map(|(_, it)| it);
        let given = given
            .filter(|it| !it.is_null() || body.kind == BodyKind::Json && body.bound.is_empty());
        if given.is_none() && body.bound.is_empty() {
            return Ok(None);
        }
        let bound = body.bound.iter().map(|(name, it)| Ok((name, it.value(self.caller)?)));
        let bound = bound.collect::<Result<Vec<_>, ToolError>>()?;
        let bound = bound.iter().map(|(name, it)| (Cow::from(*name), it.root()));
        self.encode(body, given, bound.collect()).map(Some).map_err(|it| invalid(BODY, &it))
    }

    fn encode<'a>(
        &self,
        body: &Body,
        given: Option<JsonRef<'a>>,
        bound: Vec<Member<'a>>,
    ) -> Result<Payload, String> {
        let chosen = self.arguments.get(CONTENT_TYPE).and_then(JsonRef::as_str);
        let media_type = body.media_types.iter().find(|it| chosen.as_deref() == Some(it));
        let media_type = media_type.or(body.media_types.first()).cloned().unwrap_or_default();
        let mut bytes = Vec::new();
        match (body.kind, given) {
            (BodyKind::Binary, Some(file)) => return binary(file, body),
            (BodyKind::Text, Some(text)) => {
                return Ok((media_type, json::text(text).into_owned().into()));
            }
            (BodyKind::Json, Some(value)) if !value.is_object() && bound.is_empty() => {
                json::write(&mut bytes, value);
                return Ok((media_type, bytes));
            }
            (_, Some(value)) if !value.is_object() => return Err("it must be an object".into()),
            _ => {}
        }
        let mut members = Vec::from_iter(given.into_iter().flat_map(JsonRef::members));
        let is_forbidden = |name: &str| match body.kind {
            BodyKind::Json => self.reserved.binding(name).is_some() || name == "_method",
            _ => self.reserved.forbids_field(name),
        };
        let refuse = |name: &str| Err(format!("{:?} is not the caller's to set", excerpt(name)));
        if let Some((name, _)) = members.iter().find(|(name, _)| is_forbidden(name)) {
            return refuse(name);
        }
        members.extend(bound);

        if body.kind == BodyKind::Json {
            let mut object = Object::open(&mut bytes);
            members.iter().for_each(|(name, it)| json::write(object.escaped_key(name), *it));
            object.close();
            return Ok((media_type, bytes));
        }
        given.map_or(Ok(()), |it| style::check_size("", it))?;
        let taken = HashSet::from_iter(members.iter().map(|(name, _)| &**name));
        let (usual, mut fields, mut multipart) = (Field::default(), Vec::new(), Multipart::new());
        let escape = if body.kind == BodyKind::Form { Escape::Form } else { Escape::None };
        for (own, value) in &members {
            let field = body.fields.get(&**own).unwrap_or(&usual);
            let within = |problem| format!("{}: {problem}", excerpt(own));
            if body.kind == BodyKind::Multipart && (field.is_file || field.format.is_none()) {
                multipart.add_value(own, *value, field).map_err(within)?;
                continue;
            }
            for (name, text) in form_pairs(own, *value, field, escape).map_err(within)? {
                if name != *own && (is_forbidden(&name) || taken.contains(&*name)) {
                    return refuse(&name);
                }
                match body.kind {
                    BodyKind::Form => fields.push(format!("{}={text}", escape.of(&name))),
                    _ => multipart.add(&name, None, None, text.as_bytes()),
                }
            }
        }
        Ok(if body.kind == BodyKind::Form {
            (media_type, fields.join("&").into())
        } else {
            multipart.finish()
        })
    }
}

fn form_pairs(
    name: &str,
    value: JsonRef<'_>,
    field: &Field,
    escape: Escape,
) -> Result<Vec<(String, String)>, String> {
    // A form has no null, and an empty field is what APIs take for it.
    if value.is_null() {
        return Ok(vec![(name.into(), String::new())]);
    }
    let is_json =
        value.is_object() || field.media_type.as_ref().is_some_and(|it| it.ends_with("json"));
    let usual = Format::of(if is_json { Style::Json } else { Style::Form });
    style::pairs(name, value, field.format.unwrap_or(usual), escape)
}

fn binary(value: JsonRef<'_>, body: &Body) -> Result<Payload, String> {
    let file = File::new(value)?;
    Ok((file.media_type(body.media_types.iter().map(String::as_str))?, file.bytes))
}

/// A file, given as Base64 or as an object that says more of it.
pub(super) struct File<'a> {
    pub bytes: Vec<u8>,
    pub name: Option<Cow<'a, str>>,
    media_type: Option<Cow<'a, str>>,
}

impl<'a> File<'a> {
    pub fn new(value: JsonRef<'a>) -> Result<Self, String> {
        let text = |name| value.get(name).and_then(JsonRef::as_str);
        let bytes = match (value.kind(), text("base64"), text("text")) {
            (JsonType::String, ..) => decoded(&json::text(value))?,
            (_, Some(base64), None) => decoded(&base64)?,
            (_, None, Some(text)) => text.into_owned().into(),
            _ => return Err("a file needs either `base64` or `text`".into()),
        };
        let given = |name| text(name).filter(|it| !it.is_empty());
        Ok(Self { bytes, name: given("filename"), media_type: given("content_type") })
    }

    /// The one that was given, or else the best of those that the API has `offered`.
    pub fn media_type<'o>(&self, offered: impl Iterator<Item = &'o str>) -> Result<String, String> {
        const ANY: &str = "application/octet-stream";
        if let Some(given) = &self.media_type {
            // Any of these would have the API read fields that nothing has validated.
            let is_read = |it: &mime::Mime| {
                it.type_() == mime::MULTIPART || it.subtype() == mime::WWW_FORM_URLENCODED
            };
            let parsed = given.parse::<mime::Mime>().ok().filter(|it| !is_read(it));
            return parsed
                .map(|it| it.to_string())
                .ok_or("`content_type` is no media type of a file".into());
        }
        let guessed = self.name.as_ref().and_then(|it| mime_guess::from_path(&**it).first_raw());
        let offered = Vec::from_iter(offered.map(str::trim).filter(|it| !it.contains('*')));
        let fitting = guessed.filter(|it| offered.is_empty() || offered.contains(it));
        Ok(fitting.or(offered.first().copied()).unwrap_or(ANY).into())
    }
}

fn decoded(base64: &str) -> Result<Vec<u8>, String> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    // `base64` wraps its lines. Spaces stay, as they tell plain text from Base64.
    (LENIENT.decode(base64.replace(['\r', '\n'], "")))
        .map_err(|_| r#"it is not Base64; give plain text as {"text": "..."}"#.into())
}
