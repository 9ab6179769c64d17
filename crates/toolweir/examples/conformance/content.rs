//! Tools, resources and prompts that give each kind of content.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use toolweir::{
    Args, Content, Item, Json, Partial, Prompt, PromptMessage, Resource, ResourceContents,
    ResourceInfo, ResourceTemplate, Tool, ToolError,
};

const PIXEL: &[u8] = include_bytes!("pixel.png");
const SILENCE: &[u8] = include_bytes!("silence.wav");

#[derive(Deserialize, JsonSchema)]
struct Id {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Pair {
    /// The first value.
    arg1: String,
    /// The second value.
    arg2: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Embed {
    /// The address to give the embedded resource.
    resource_uri: String,
}

fn image() -> Content {
    Content::image(PIXEL, "image/png")
}

fn embedded(uri: impl Into<String>, mime_type: &str, text: &str) -> Content {
    Content::resource(ResourceContents::text(uri, text).mime_type(mime_type))
}

pub fn items() -> Vec<Item> {
    tools()
        .map(Item::from)
        .into_iter()
        .chain(resources())
        .chain(prompts().map(Item::from))
        .collect()
}

fn tools() -> [Tool; 7] {
    let mixed = async || {
        let resource = embedded(
            "test://mixed-content-resource",
            "application/json",
            r#"{"test":"data","value":123}"#,
        );
        vec![Content::text("Multiple content types test:"), image(), resource]
    };
    let resource = async || {
        embedded("test://embedded-resource", "text/plain", "This is an embedded resource content.")
    };
    let link = async || Content::link(ResourceInfo::new("test://static-text", "static-text"));
    let fail = async || {
        Err::<String, _>(ToolError::new("This tool intentionally returns an error for testing"))
    };
    [
        Tool::read("test_simple_text", async || "This is a simple text response for testing.")
            .description("Give text."),
        Tool::read("test_image_content", async || image()).description("Give an image."),
        Tool::read("test_audio_content", async || Content::audio(SILENCE, "audio/wav"))
            .description("Give sound."),
        Tool::read("test_embedded_resource", resource).description("Give a resource."),
        Tool::read("test_resource_link", link).description("Link to a resource."),
        Tool::read("test_multiple_content_types", mixed)
            .description("Give several kinds of content."),
        Tool::read("test_error_handling", fail).description("Fail."),
    ]
}

fn resources() -> [Item; 3] {
    let data = async |Args(Id { id })| {
        Json(json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") }))
    };
    [
        Resource::new(
            "test://static-text",
            "static-text",
            async || "This is the content of the static text resource.",
        )
        .description("Fixed text.")
        .mime_type("text/plain")
        .into(),
        Resource::new("test://static-binary", "static-binary", async || PIXEL.to_vec())
            .description("A fixed image.")
            .mime_type("image/png")
            .into(),
        ResourceTemplate::new("test://template/{id}/data", "data", data)
            .description("Data by id.")
            .into(),
    ]
}

fn prompts() -> [Prompt; 4] {
    let pair = async |Args(Pair { arg1, arg2 })| {
        format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
    };
    let words = async |typed: Partial| {
        let words = ["paris", "park", "party", "test"]
            .into_iter()
            .filter(|it| it.starts_with(&typed.value));
        words.map(String::from).collect::<Vec<_>>()
    };
    let embed = async |Args(Embed { resource_uri })| {
        let resource =
            embedded(resource_uri, "text/plain", "Embedded resource content for testing.");
        vec![
            PromptMessage::user(resource),
            PromptMessage::user("Please process the embedded resource above."),
        ]
    };
    let picture = async || {
        vec![PromptMessage::user(image()), PromptMessage::user("Please analyze the image above.")]
    };
    [
        Prompt::new("test_simple_prompt", async || "This is a simple prompt for testing.")
            .description("Fixed text."),
        Prompt::new("test_prompt_with_arguments", pair)
            .description("Two values in text.")
            .complete("arg1", words),
        Prompt::new("test_prompt_with_embedded_resource", embed)
            .description("A resource, then text."),
        Prompt::new("test_prompt_with_image", picture).description("An image, then text."),
    ]
}
