//! Forms and pages. No built-in source asks for one, so these put `call`'s own code before a server
//! that does.

#[path = "../../src/commands/call/form.rs"]
mod form;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolweir::{Ask, Client, ClientCapabilities, Server, Tool, ToolError};

/// The lines that are still to be typed, and all that has been shown.
struct Script(std::str::Lines<'static>, String);

impl form::Prompter for Script {
    fn say(&mut self, text: &str) -> std::io::Result<()> {
        self.1 += &format!("{text}\n");
        Ok(())
    }

    fn ask(&mut self, prompt: &str) -> std::io::Result<Option<String>> {
        self.say(prompt).map(|()| self.0.next().map(String::from))
    }
}

/// What a tool that asks with `question` gets for these lines, and what the person is shown.
async fn converse(
    question: impl Fn(&Ask) -> Result<String, ToolError> + Clone + Send + Sync + 'static,
    typed: &'static str,
) -> (String, String) {
    let tool = Tool::read("ask", move |ask: Ask| std::future::ready(question(&ask)));
    let server = Server::builder("desk", "1").tool(tool).build().unwrap();
    let script = Arc::new(Mutex::new(Script(typed.lines(), String::new())));
    let (person, can) = (Arc::clone(&script), ClientCapabilities::FORMS | ClientCapabilities::URLS);
    let client = Client::new(&server).answering(can, move |_, question| {
        form::answer(&mut *person.lock().unwrap(), &question["params"]).unwrap()
    });
    let result = client.call_tool("ask", json!({})).await.unwrap();
    let script = &mut *script.lock().unwrap();
    assert_eq!(script.0.next(), None, "{}", script.1);
    (result.text(), script.1.clone())
}

async fn fill(field: Value, is_required: bool, typed: &'static str) -> (String, String) {
    let required = Vec::from_iter(is_required.then_some("it"));
    let schema = json!({ "type": "object", "properties": { "it": field }, "required": required });
    let question = move |ask: &Ask| {
        let answer = ask.form_with_schema("form", "Tell me", &schema)?;
        Ok(answer.clone().accepted().map_or(format!("{answer:?}"), |it| it["it"].to_string()))
    };
    converse(question, typed).await
}

#[tokio::test]
async fn each_kind_of_field_is_asked_again_until_its_value_fits() {
    let titled = json!([{ "const": "s", "title": "Small" }, { "const": "l", "title": "Large" }]);
    for (field, typed, value, shown) in [
        (
            json!({ "type": "string", "minLength": 2 }),
            "\na\n007\ny",
            r#""007""#,
            "this is required",
        ),
        (
            json!({ "type": "string", "format": "email" }),
            "me\nme@example.com\ny",
            r#""me@example.com""#,
            "it (email):",
        ),
        (json!({ "type": "integer", "maximum": 9 }), "many\n2.5\n10\n 9 \ny", "9", "maximum of 9"),
        (
            json!({ "type": "number", "title": "Price" }),
            "1,5\nNaN\n-1.5\ny",
            "-1.5",
            "Price (number):",
        ),
        (json!({ "type": "boolean", "description": "Gift?" }), "maybe\nNo\ny", "false", "Gift?"),
        (json!({ "type": "string", "enum": ["2", "1"] }), "0\n3\n1\ny", r#""1""#, "from 1 to 2"),
        (
            json!({ "type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"] }),
            "large\ny",
            r#""l""#,
            "1. Small",
        ),
        (json!({ "type": "string", "oneOf": titled }), "huge\n2\ny", r#""l""#, "2. Large"),
        (
            json!({ "type": "array", "minItems": 1, "items": { "anyOf": titled } }),
            "\ns,x\n2, small, l\ny",
            r#"["l","s"]"#,
            "commas",
        ),
        (json!({ "type": "integer", "default": 3 }), "\ny", "3", "[3]:"),
    ] {
        let (got, screen) = fill(field, true, typed).await;
        assert!(got == value && screen.contains(shown), "{got}\n{screen}");
    }
}

#[tokio::test]
async fn a_form_can_be_left_blank_edited_declined_and_cancelled() {
    for (typed, expected) in [
        ("\ny", "null"),
        ("tae\nedit\ntea\ne\n\n\ny", r#""tea""#),
        ("tea\nn", "Declined"),
        ("tea", "Cancelled"),
        ("", "Cancelled"),
    ] {
        assert_eq!(fill(json!({ "type": "string" }), false, typed).await.0, expected);
    }
}

#[tokio::test]
async fn a_page_is_shown_whole_with_its_real_host() {
    for (url, typed, expected, shown) in [
        ("https://bank.example@other.example/a?b=c", "y", "Accepted(())", "is on other.example."),
        ("https://bänk.example/", "", "Cancelled", "xn--bnk-qla.example. Beware"),
        ("file:///report", "\n", "Declined", "not the address of a web page"),
    ] {
        let question = move |ask: &Ask| Ok(format!("{:?}", ask.visit("page", "Sign in", url)?));
        let (got, screen) = converse(question, typed).await;
        assert!(
            got == expected && screen.contains(url) && screen.contains(shown),
            "{got}\n{screen}"
        );
    }
}
