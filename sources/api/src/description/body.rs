//! An operation's body: the media type to send, and the argument that gives it.

use foldhash::HashMap;
use reqwest::Method;
use serde_json::{Value, json};

use super::parameters::format;
use super::reader::Arguments;
use super::uploads::{admit_files, file_schema, is_file, name_untyped_files};
use super::{Reader, essence, members, strings};
use crate::operation::{BODY, Body, BodyKind, CONTENT_TYPE, Field, Place};
use crate::prose;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// A body in one media type.
struct Offer<'d> {
    media_type: String,
    schema: Value,
    /// How some of its fields are spelled.
    encodings: Vec<(&'d str, &'d Value)>,
}

impl<'d> Reader<'d> {
    pub(super) fn body(
        &mut self,
        method: &Method,
        operation: &'d Value,
        parameters: &[&'d Value],
        arguments: &mut Arguments,
    ) -> Result<Option<Body>, String> {
        let whole = parameters.iter().find(|it| it["in"] == "body");
        let fields = Vec::from_iter(parameters.iter().copied().filter(|it| it["in"] == "formData"));
        let node = self.description.follow(whole.map_or(&operation["requestBody"], |it| it))?;
        let consumes = operation.get("consumes").unwrap_or(&self.description.root["consumes"]);
        let mut offers = match whole {
            Some(_) => self.swagger_offers(node, consumes),
            None if !fields.is_empty() => vec![self.swagger_form(&fields, consumes)],
            None => self.offers(node)?,
        };
        // Only multipart can carry a file, though generators list the other types beside it.
        let is_multipart = |it: &Offer<'_>| essence(&it.media_type) == MULTIPART;
        if offers.iter().any(is_multipart) {
            let definitions = self.schemas.definitions();
            offers.retain(|it| {
                is_multipart(it)
                    || !admit_files(&mut it.schema.clone(), &mut HashMap::default(), definitions)
            });
        }
        let kinds = Vec::from_iter(offers.iter().map(|it| self.kind_of(it)));
        let Some(kind) = kinds.iter().flatten().min().copied() else {
            let types = Vec::from_iter(offers.iter().map(|it| &*it.media_type)).join(", ");
            return match offers.is_empty() {
                true => Ok(None),
                false => Err(format!("its body's media type is not supported: {types}")),
            };
        };
        // Some generators give each GET an empty form.
        if method.is_safe() && kind == BodyKind::Form {
            return Ok(None);
        }
        let offers = offers.into_iter().zip(kinds).filter(|(_, it)| *it == Some(kind));
        let offers = choose(kind, offers.map(|(offer, _)| offer).collect());

        let media_types = Vec::from_iter(offers.iter().map(|it| it.media_type.clone()));
        let mut body = Body { media_types, kind, fields: HashMap::default(), bound: Vec::new() };
        for (name, encoding) in offers.iter().flat_map(|it| &it.encodings) {
            body.fields.insert(name.to_string(), field(name, encoding)?);
        }
        let mut schema = match kind {
            BodyKind::Binary => file_schema(&Value::Null),
            BodyKind::Text => json!({ "type": "string" }),
            _ => any_of(offers),
        };
        if kind <= BodyKind::Multipart {
            body.bound = self.take_bound(&mut schema);
        }
        if kind == BodyKind::Multipart {
            name_untyped_files(&mut schema, &body.fields, self.schemas.definitions());
            admit_files(&mut schema, &mut body.fields, self.schemas.definitions());
        }
        let about = prose::tidy(&node["description"], 1000);
        if !about.is_empty() {
            schema["description"] = about.into();
        }
        let is_required = fields.iter().chain([&node]).any(|it| it["required"] == true);
        arguments.add(BODY, schema, is_required);
        if body.media_types.len() > 1 && kind == BodyKind::Json {
            // One kind of patch replaces a list that another would merge, so none is guessed.
            arguments.add(
                CONTENT_TYPE,
                json!({ "type": "string", "enum": body.media_types }),
                true,
            );
        }
        Ok(Some(body))
    }

    fn offers(&mut self, node: &'d Value) -> Result<Vec<Offer<'d>>, String> {
        let offer = |(media_type, media): (&String, &'d Value)| {
            let media = self.description.follow(media)?;
            Ok(Offer {
                media_type: media_type.trim().into(),
                schema: self.schemas.convert(&media["schema"]),
                encodings: members(&media["encoding"]).map(|(name, it)| (&**name, it)).collect(),
            })
        };
        members(&node["content"]).map(offer).collect()
    }

    fn swagger_offers(&mut self, parameter: &'d Value, consumes: &Value) -> Vec<Offer<'d>> {
        let schema = self.schemas.convert(&parameter["schema"]);
        let media_types =
            strings(consumes).chain(strings(consumes).next().is_none().then_some(JSON));
        let offer =
            |it: &str| Offer { media_type: it.into(), schema: schema.clone(), encodings: vec![] };
        media_types.map(offer).collect()
    }

    fn swagger_form(&mut self, fields: &[&'d Value], consumes: &Value) -> Offer<'d> {
        let (mut form, mut encodings) = (Arguments::default(), Vec::new());
        for &field in fields {
            let name = field["name"].as_str().unwrap_or_default();
            form.add(name, self.schemas.convert(field), field["required"] == true);
            encodings.push((name, field));
        }
        let offers = |wanted| strings(consumes).any(|it| essence(it) == wanted);
        let has_file =
            fields.iter().any(|it| it["type"] == "file" || it["items"]["type"] == "file");
        let media_type =
            if has_file || offers(MULTIPART) && !offers(FORM) { MULTIPART } else { FORM };
        Offer { media_type: media_type.into(), schema: form.into_schema(), encodings }
    }

    fn kind_of(&mut self, offer: &Offer<'_>) -> Option<BodyKind> {
        let media_type = essence(&offer.media_type);
        let is_json = media_type.ends_with("json") && !media_type.ends_with("ndjson");
        if is_json && offer.schema["format"] != "binary" {
            return Some(BodyKind::Json);
        }
        let schema = self.schemas.definitions().opened(&offer.schema);
        let is_structured = ["object", "array"].iter().any(|it| schema["type"] == *it)
            || schema.get("properties").is_some();
        let is_text = media_type.starts_with("text/")
            || ["xml", "yaml", "ndjson", "jsonl", "graphql", "sql"]
                .iter()
                .any(|it| media_type.ends_with(it));
        match &*media_type {
            FORM => Some(BodyKind::Form),
            MULTIPART => Some(BodyKind::Multipart),
            _ if media_type.starts_with("multipart/") => None,
            _ if is_file(&schema) => Some(BodyKind::Binary),
            "*/*" | "application/*" => Some(BodyKind::Json),
            // JSON is YAML too.
            _ if is_structured => media_type.ends_with("yaml").then_some(BodyKind::Json),
            _ if is_text => Some(BodyKind::Text),
            _ => Some(BodyKind::Binary),
        }
    }
}

/// The offers of one kind that differ in meaning, as kinds of patch do.
fn choose(kind: BodyKind, mut offers: Vec<Offer<'_>>) -> Vec<Offer<'_>> {
    let rank = |it: &Offer<'_>| match &*essence(&it.media_type) {
        JSON | MULTIPART | "text/plain" | "application/octet-stream" => 0,
        other if other.ends_with("yaml") && !other.contains("patch") => 3,
        other => 1 + u8::from(other.contains('*')),
    };
    offers.sort_by_key(rank);
    if kind != BodyKind::Binary && !offers.iter().all(|it| it.media_type.contains("patch")) {
        offers.truncate(1);
    }
    for offer in &mut offers {
        match kind {
            BodyKind::Json if offer.media_type.contains('*') => offer.media_type = JSON.into(),
            BodyKind::Text if offer.media_type.contains('*') => {
                offer.media_type = "text/plain".into()
            }
            _ => {}
        }
    }
    offers
}

fn any_of(offers: Vec<Offer<'_>>) -> Value {
    let mut distinct = Vec::new();
    for Offer { media_type, schema, .. } in offers {
        // A JSON Patch is a list, though it is often described with the schema of other patches.
        let is_list = media_type.contains("json-patch") && schema["type"] != "array";
        let list = is_list.then(|| json!({ "type": "array", "items": { "type": "object" } }));
        for schema in [schema].into_iter().chain(list) {
            distinct.extend((!distinct.contains(&schema)).then_some(schema));
        }
    }
    if distinct.len() == 1 { distinct.remove(0) } else { json!({ "anyOf": distinct }) }
}

fn field(name: &str, encoding: &Value) -> Result<Field, String> {
    // A Swagger field is a parameter, and has `in`.
    let is_styled =
        ["style", "explode", "allowReserved", "in"].iter().any(|it| !encoding[it].is_null());
    Ok(Field {
        format: is_styled.then(|| format(name, Place::Query, encoding)).transpose()?,
        media_type: encoding["contentType"].as_str().map(String::from),
        is_file: false,
    })
}
