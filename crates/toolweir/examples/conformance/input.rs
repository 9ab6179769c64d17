//! Handlers that ask the client for input. Each is written once, and serves both eras.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolweir::{
    Answer, Args, Ask, ClientCapabilities, Item, Prompt, Resource, Sampling, Tool, ToolError,
};

type Text = Result<String, ToolError>;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Name {
    name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Colour {
    color: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Confirmation {
    ok: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Context {
    context: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Account {
    /// The user's name.
    username: String,
    /// The user's email address.
    email: String,
}

#[derive(Deserialize, JsonSchema)]
struct Question {
    /// What to ask the person.
    message: String,
}

#[derive(Deserialize, JsonSchema)]
struct Completing {
    /// What to ask the model.
    prompt: String,
}

fn report(answer: Answer<impl Serialize>) -> String {
    match answer {
        Answer::Accepted(content) => format!("action=accept, content={}", json!(content)),
        Answer::Declined => "action=decline".into(),
        Answer::Cancelled => "action=cancel".into(),
    }
}

fn ask_name(ask: &Ask) -> Text {
    Ok(match ask.form("user_name", "What is your name?")? {
        Answer::Accepted(Name { name }) => format!("Hello, {name}!"),
        refusal => format!("No name was given: {}", report(refusal)),
    })
}

fn ask_model(ask: &Ask) -> Text {
    Ok(ask.sample("capital_question", Sampling::new("What is the capital of France?", 100))?.text())
}

fn ask_roots(ask: &Ask) -> Text {
    let roots: Vec<_> = ask.roots("client_roots")?.into_iter().map(|root| root.uri).collect();
    Ok(format!("Roots: {}", roots.join(", ")))
}

async fn confirm(ask: Ask) -> Text {
    // State that fails its check never reaches a handler.
    Ok(format!("state-ok: {}", report(ask.form::<Confirmation>("confirm", "Please confirm")?)))
}

async fn several(ask: Ask) -> Text {
    let (name, roots) = (ask_name(&ask), ask_roots(&ask));
    let greeting = ask.sample("greeting", Sampling::new("Generate a greeting", 50));
    Ok([name?, greeting?.text(), roots?].join("\n"))
}

async fn rounds(ask: Ask) -> Text {
    let name = ask.form::<Name>("step1", "Step 1: What is your name?")?;
    let colour = ask.form::<Colour>("step2", "Step 2: What is your favorite color?")?;
    Ok(format!("{}\n{}", report(name), report(colour)))
}

async fn what_it_can(ask: Ask, client: ClientCapabilities) -> Text {
    let name = client.contains(ClientCapabilities::FORMS).then(|| ask_name(&ask));
    let model = client.contains(ClientCapabilities::SAMPLING).then(|| ask_model(&ask));
    let answers = [name, model].into_iter().flatten().collect::<Result<Vec<_>, _>>()?;
    Ok(format!("{} answers. {}", answers.len(), answers.join(" ")))
}

async fn account(ask: Ask, Args(question): Args<Question>) -> Text {
    Ok(format!("User response: {}", report(ask.form::<Account>("account", question.message)?)))
}

async fn sample(ask: Ask, Args(request): Args<Completing>) -> Text {
    Ok(format!(
        "LLM response: {}",
        ask.sample("response", Sampling::new(request.prompt, 100))?.text()
    ))
}

async fn visit(ask: Ask) -> Text {
    Ok(report(ask.visit("sign_in", "Please sign in", "https://example.com/sign-in")?))
}

async fn context(ask: Ask) -> Text {
    Ok(report(ask.form::<Context>("user_context", "What context should the prompt use?")?))
}

fn fill_in(ask: &Ask, fields: Value) -> Text {
    let schema = json!({ "type": "object", "properties": fields });
    Ok(format!(
        "Elicitation completed: {}",
        report(ask.form_with_schema("form", "Please fill this in", &schema)?)
    ))
}

async fn defaults(ask: Ask) -> Text {
    let fields = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true },
    });
    fill_in(&ask, fields)
}

async fn enums(ask: Ask) -> Text {
    let options = ["option1", "option2", "option3"];
    let titled = |noun: &str| {
        let places = ["First", "Second", "Third"].into_iter().zip(1..);
        places.map(|(place, n)| json!({ "const": format!("value{n}"), "title": format!("{place} {noun}") })).collect::<Value>()
    };
    let fields = json!({
        "untitledSingle": { "type": "string", "enum": options },
        "titledSingle": { "type": "string", "oneOf": titled("Option") },
        "legacyEnum": {
            "type": "string",
            "enum": ["opt1", "opt2", "opt3"],
            "enumNames": ["Option One", "Option Two", "Option Three"],
        },
        "untitledMulti": { "type": "array", "items": { "type": "string", "enum": options } },
        "titledMulti": { "type": "array", "items": { "anyOf": titled("Choice") } },
    });
    fill_in(&ask, fields)
}

pub fn items() -> Vec<Item> {
    let name = async |ask: Ask| ask_name(&ask);
    let model = async |ask: Ask| ask_model(&ask);
    let roots = async |ask: Ask| ask_roots(&ask);
    let tools = [
        Tool::read("test_elicitation", account).description("Ask for an account."),
        Tool::read("test_elicitation_sep1034_defaults", defaults)
            .description("Show a form with defaults."),
        Tool::read("test_elicitation_sep1330_enums", enums)
            .description("Show each kind of choice."),
        Tool::read("test_streaming_elicitation", name).description("Ask for a name."),
        Tool::read("test_url_elicitation", visit).description("Send the person to a page."),
        Tool::read("test_sampling", sample).description("Pass a prompt to the client's model."),
        Tool::read("test_missing_capability", model).description("Need the client's model."),
        Tool::read("test_input_required_result_elicitation", name).description("Ask for a name."),
        Tool::read("test_input_required_result_sampling", model)
            .description("Ask the client's model."),
        Tool::read("test_input_required_result_list_roots", roots).description("Ask for roots."),
        Tool::read("test_input_required_result_request_state", confirm)
            .description("Ask yes or no."),
        Tool::read("test_input_required_result_tampered_state", confirm)
            .description("Ask yes or no."),
        Tool::read("test_input_required_result_multiple_inputs", several)
            .description("Ask three things at once."),
        Tool::read("test_input_required_result_multi_round", rounds)
            .description("Ask two things in turn."),
        Tool::read("test_input_required_result_capabilities", what_it_can)
            .description("Ask what the client can answer."),
    ];
    let others = [
        Prompt::new("test_input_required_result_prompt", context)
            .description("Ask for context.")
            .into(),
        Resource::new("test://with-input", "with-input", name)
            .description("A greeting, once a name is given.")
            .into(),
    ];
    tools.into_iter().map(Item::from).chain(others).collect()
}
