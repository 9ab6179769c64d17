//! An operation's parameters: how each is spelled, and the argument that gives it.

use reqwest::header::HeaderName;
use serde_json::{Value, json};

use super::declared::SENT_DEFAULT;
use super::reader::Arguments;
use super::{Reader, elements, essence, members};
use crate::binding::Bound;
use crate::names::{self, are_alike};
use crate::operation::{Format, Input, Parameter, Place, Style};
use crate::{json, prose};

/// The pipeline takes this argument for itself.
const KEY_ARGUMENT: &str = "idempotency_key";
const KEY_HEADERS: [&str; 2] = ["idempotency-key", "x-idempotency-key"];

impl<'d> Reader<'d> {
    /// The path item's parameters, and the operation's own in place of any with the same name.
    pub(super) fn declared_parameters(
        &self,
        item: &'d Value,
        operation: &'d Value,
    ) -> Result<Vec<&'d Value>, String> {
        let mut all: Vec<&Value> = Vec::new();
        for written in elements(&item["parameters"]).chain(elements(&operation["parameters"])) {
            let node = self.description.follow(written)?;
            all.retain(|other| other["name"] != node["name"] || other["in"] != node["in"]);
            all.push(node);
        }
        Ok(all)
    }

    /// Adds their arguments too. Gives the header for an idempotency key, if one is declared.
    pub(super) fn parameters(
        &mut self,
        declared: &[&'d Value],
        variables: &[&str],
        arguments: &mut Arguments,
    ) -> Result<(Vec<Parameter>, Option<HeaderName>), String> {
        let (mut all, mut key_header) = (Vec::new(), None);
        for &node in declared {
            let name = node["name"].as_str().ok_or("one of its parameters has no name")?;
            let place = match node["in"].as_str().unwrap_or_default() {
                "body" | "formData" => continue,
                "querystring" => Place::Query,
                other => Place::named(other)
                    .ok_or_else(|| format!("the parameter {name:?} is in {other:?}"))?,
            };
            if place == Place::Header {
                let header = HeaderName::try_from(name)
                    .map_err(|_| format!("the parameter {name:?} is no header's name"))?;
                let configured = self.reserved.idempotency_header.as_ref();
                if KEY_HEADERS.contains(&header.as_str()) || configured == Some(&header) {
                    key_header = Some(header);
                    continue;
                }
            }
            let is_kept = match place {
                Place::Path => variables.contains(&name),
                _ => self.reserved.binding(name).is_some() || !self.reserved.withholds(place, name),
            };
            all.extend(is_kept.then_some((place, name, node)));
        }
        let implied = variables
            .iter()
            .map(|name| (Place::Path, *name))
            .chain(self.reserved.bindings.iter().filter_map(|it| Some((it.always?, &*it.name))));
        for (place, name) in implied {
            let is_it =
                |other: &str| other == name || place != Place::Path && are_alike(other, name);
            if !all.iter().any(|it| it.0 == place && is_it(it.1)) {
                all.push((place, name, &Value::Null));
            }
        }
        // A name that needs no change keeps it, and one in the path comes before its namesakes.
        all.sort_by_key(|(place, name, _)| (!names::is_plain(name), *place));
        let mut parameters = Vec::new();
        all.into_iter().try_for_each(|it| self.add_parameter(it, arguments, &mut parameters))?;
        Ok((parameters, key_header))
    }

    fn add_parameter(
        &mut self,
        (place, name, node): (Place, &str, &'d Value),
        arguments: &mut Arguments,
        all: &mut Vec<Parameter>,
    ) -> Result<(), String> {
        let content = members(&node["content"]).next();
        let (format, written) = match content {
            Some((media_type, media)) => {
                let format = Format::of(style_of_content(&essence(media_type), node));
                (format, &self.description.follow(media)?["schema"])
            }
            None => (format(name, place, node)?, node.get("schema").unwrap_or(node)),
        };
        let mut schema = match node {
            Value::Null => json!({ "type": "string" }),
            _ => self.schemas.convert(written),
        };
        let is_structured = ["array", "object"].iter().any(|it| schema["type"] == *it);
        let input = match self.reserved.binding(name) {
            Some(bind) => {
                self.note_binding(&bind.name);
                Input::Bound(Bound { to: bind.to.clone(), is_integer: false })
            }
            None => {
                // Each member of such an object is sent as a parameter of its own.
                if format.style == Style::Form && format.explode {
                    for (name, bound) in self.take_bound(&mut schema) {
                        all.push(Parameter {
                            name,
                            place,
                            format,
                            input: Input::Bound(bound),
                            is_structured: false,
                        });
                    }
                }
                let is_taken = |it: &str| it == KEY_ARGUMENT || arguments.has(it);
                let argument = names::of_argument(name, place.as_str(), is_taken);
                let mut about = prose::tidy(&node["description"], 1000);
                if argument != name {
                    about = format!("`{name}` in the {}. {about}", place.as_str());
                }
                if !about.is_empty() {
                    schema["description"] = about.trim_end().into();
                }
                let default = node.get(SENT_DEFAULT).and_then(|it| json::indexed(it).ok());
                arguments.add(
                    &argument,
                    schema,
                    (place == Place::Path || node["required"] == true) && default.is_none(),
                );
                Input::Argument(argument, default)
            }
        };
        all.push(Parameter { name: name.into(), place, format, input, is_structured });
        Ok(())
    }
}

fn style_of_content(media_type: &str, node: &Value) -> Style {
    let as_json = media_type.ends_with("json");
    match node["in"] == "querystring" {
        true if media_type.ends_with("urlencoded") => Style::Form,
        true => Style::WholeQuery { as_json },
        false if as_json => Style::Json,
        false => Style::Simple,
    }
}

/// How a parameter, or a field of a form, is spelled.
pub(super) fn format(name: &str, place: Place, node: &Value) -> Result<Format, String> {
    let is_named = matches!(place, Place::Query | Place::Cookie);
    let usual = if is_named { Style::Form } else { Style::Simple };
    let list_format = node["collectionFormat"].as_str();
    let style = match node["style"].as_str().or(list_format) {
        None | Some("csv" | "multi" | "simple" | "form") => usual,
        Some("label") if place == Place::Path => Style::Label,
        Some("matrix") if place == Place::Path => Style::Matrix,
        Some("cookie") if place == Place::Cookie => Style::Cookie,
        Some("deepObject") if place == Place::Query => Style::DeepObject,
        Some("spaceDelimited" | "ssv") => Style::Delimited(' '),
        Some("pipeDelimited" | "pipes") => Style::Delimited('|'),
        Some("tsv") => Style::Delimited('\t'),
        Some(other) => {
            return Err(format!("{name:?} has the style {other:?} in the {}", place.as_str()));
        }
    };
    let explode = match node["explode"].as_bool() {
        // Brackets ask for one pair an item, whatever a generator wrote beside them.
        _ if is_named && name.ends_with("[]") => true,
        Some(explode) => explode,
        // Swagger gives the type here, and joins a list unless told otherwise.
        None if node["type"] == "array" => list_format == Some("multi"),
        None => node["style"] != "simple" && Format::of(style).explode,
    };
    Ok(Format { style, explode, allow_reserved: node["allowReserved"] == true })
}
