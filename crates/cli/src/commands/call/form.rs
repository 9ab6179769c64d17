//! An elicitation as a conversation in lines: a confirmation, a form, or a page to visit.

use std::io;

use serde_json::{Map, Number, Value, json};

/// Where the conversation is held. All the text may be someone else's.
pub trait Prompter {
    fn say(&mut self, text: &str) -> io::Result<()>;

    /// The line that is typed after `prompt`, or `None` if input has ended.
    fn ask(&mut self, prompt: &str) -> io::Result<Option<String>>;
}

/// Why there is no answer.
enum Stop {
    Declined,
    Cancelled,
    Failed(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// Whether all that it wants is a yes.
pub fn is_confirmation(question: &Value) -> bool {
    question["requestedSchema"]["properties"].as_object().is_some_and(Map::is_empty)
}

/// Puts the params of an `elicitation/create` to the person, and gives its result.
pub fn answer(person: &mut impl Prompter, question: &Value) -> io::Result<Value> {
    person.say(question["message"].as_str().unwrap_or_default())?;
    let accepted = |content| json!({ "action": "accept", "content": content });
    let answered = match question["url"].as_str().filter(|_| question["mode"] == "url") {
        Some(url) => visit(person, url).map(|()| json!({ "action": "accept" })),
        None if is_confirmation(question) => {
            agree(person, "Go ahead?").map(|()| accepted(Map::new()))
        }
        None => fill(person, &question["requestedSchema"]).map(accepted),
    };
    match answered {
        Ok(answer) => Ok(answer),
        Err(Stop::Declined) => Ok(json!({ "action": "decline" })),
        Err(Stop::Cancelled) => Ok(json!({ "action": "cancel" })),
        Err(Stop::Failed(error)) => Err(error),
    }
}

/// Asks until `read` takes what is typed.
fn ask<T>(
    person: &mut impl Prompter,
    prompt: &str,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<T, Stop> {
    loop {
        match read(&person.ask(prompt)?.ok_or(Stop::Cancelled)?) {
            Ok(value) => return Ok(value),
            Err(problem) => person.say(&format!("  {problem}"))?,
        }
    }
}

fn yes_or_no(typed: &str) -> Result<bool, String> {
    match typed.trim().to_lowercase().as_str() {
        "y" | "yes" | "true" => Ok(true),
        "n" | "no" | "false" => Ok(false),
        _ => Err("answer y or n".into()),
    }
}

fn agree(person: &mut impl Prompter, question: &str) -> Result<(), Stop> {
    let read = |typed: &str| if typed.trim().is_empty() { Ok(false) } else { yes_or_no(typed) };
    ask(person, &format!("{question} [y/N]"), read)?.then_some(()).ok_or(Stop::Declined)
}

/// The page is neither opened nor fetched. Its host is shown by itself, as an address can be made
/// to look like another's.
fn visit(person: &mut impl Prompter, url: &str) -> Result<(), Stop> {
    person.say(&format!("\n  {}\n", url.escape_debug()))?;
    let parsed = url::Url::parse(url).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
    person.say(&match parsed.as_ref().and_then(|it| it.host_str()) {
        Some(host) if host.split('.').any(|label| label.starts_with("xn--")) => {
            format!("That page is on {host}. Beware: such a name can pass for another.")
        }
        Some(host) => format!("That page is on {host}."),
        None => "Beware: that is not the address of a web page.".into(),
    })?;
    agree(person, "If you trust it, open it yourself. Have you finished there?")
}

fn fill(person: &mut impl Prompter, schema: &Value) -> Result<Map<String, Value>, Stop> {
    person.say("Enter takes what is in brackets. Ctrl-D cancels.")?;
    let mut content = Map::new();
    loop {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let required = schema["required"].as_array().into_iter().flatten().any(|it| it == name);
            let default = content.get(name).or(field.get("default")).filter(|it| !it.is_null());
            let value = Field { name, schema: field, required, default }.ask(person)?;
            content.extend(value.map(|it| (name.clone(), it)));
        }
        let read = |typed: &str| match typed.trim().to_lowercase().as_str() {
            "e" | "edit" => Ok(None),
            typed => yes_or_no(typed).map(Some).map_err(|_| "answer y, n or e".into()),
        };
        match ask(person, &format!("Send {}? [y/n/edit]", json!(content)), read)? {
            Some(true) => return Ok(content),
            Some(false) => return Err(Stop::Declined),
            None => {}
        }
    }
}

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    required: bool,
    default: Option<&'a Value>,
}

impl Field<'_> {
    fn ask(&self, person: &mut impl Prompter) -> Result<Option<Value>, Stop> {
        let Self { name, schema, required, default } = *self;
        let options = jsonschema::options().offline().should_validate_formats(true);
        let validator = options.build(schema).map_err(|it| io::Error::other(it.to_string()))?;
        if let Some(description) = schema["description"].as_str() {
            person.say(description)?;
        }
        for (number, (_, title)) in (1..).zip(self.choices()) {
            person.say(&format!("  {number}. {title}"))?;
        }
        let hint = match schema["type"].as_str() {
            Some("boolean") => Some("y/n"),
            Some("array") => Some("parted by commas"),
            Some(kind @ ("integer" | "number")) => Some(kind),
            _ => schema["format"].as_str(),
        };
        let mut prompt = schema["title"].as_str().unwrap_or(name).to_owned();
        prompt.extend(hint.map(|it| format!(" ({it})")));
        prompt.extend(match default {
            Some(default) => Some(format!(" [{default}]")),
            None => (!required).then(|| " [none]".to_owned()),
        });
        ask(person, &format!("{prompt}:"), |typed| {
            let value = match (typed.trim(), default) {
                ("", Some(default)) => default.clone(),
                ("", None) if !required => return Ok(None),
                ("", None) if schema["type"] != "array" => return Err("this is required".into()),
                _ => self.read(typed)?,
            };
            validator.validate(&value).map_err(|it| it.to_string())?;
            Ok(Some(value))
        })
    }

    fn read(&self, typed: &str) -> Result<Value, String> {
        match self.schema["type"].as_str() {
            Some("boolean") => yes_or_no(typed).map(Value::from),
            Some("integer" | "number") => match typed.trim().parse::<Number>() {
                Ok(number) => Ok(number.into()),
                Err(_) => Err("answer with a number, such as 1200 or 2.5".into()),
            },
            Some("array") => {
                let picks = typed.split(',').filter(|it| !it.trim().is_empty());
                let mut chosen = picks.map(|it| self.choose(it)).collect::<Result<Vec<_>, _>>()?;
                let mut seen = std::collections::BTreeSet::new();
                chosen.retain(|it| seen.insert(*it));
                Ok(chosen.into())
            }
            _ if self.choices().is_empty() => Ok(typed.into()),
            _ => self.choose(typed).map(Value::from),
        }
    }

    /// Each value that may be chosen, with its title.
    fn choices(&self) -> Vec<(&str, &str)> {
        let schema = self.schema.get("items").unwrap_or(self.schema);
        let all = |keyword| schema[keyword].as_array().into_iter().flatten();
        let plain = all("enum").enumerate().map(|(index, it)| (it, &schema["enumNames"][index]));
        let titled = all("oneOf").chain(all("anyOf")).map(|it| (&it["const"], &it["title"]));
        let choices = plain.chain(titled).filter_map(|(value, title)| {
            value.as_str().map(|value| (value, title.as_str().unwrap_or(value)))
        });
        choices.collect()
    }

    /// A title may itself be a number, so titles come before places in the list.
    fn choose(&self, typed: &str) -> Result<&str, String> {
        let (choices, typed) = (self.choices(), typed.trim());
        let by_title = choices.iter().find(|(_, title)| *title == typed);
        let by_place = || choices.get(typed.parse::<usize>().ok()?.checked_sub(1)?);
        let loosely = || {
            let is_it = |text: &str| text.to_lowercase() == typed.to_lowercase();
            choices.iter().find(|(value, title)| is_it(value) || is_it(title))
        };
        let chosen = by_title.or_else(by_place).or_else(loosely).map(|(value, _)| *value);
        chosen.ok_or_else(|| format!("choose by name, or by a number from 1 to {}", choices.len()))
    }
}
