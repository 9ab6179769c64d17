//! The right answers to the runner's requests, which it checks as it does any server's.

/// How every request and reply starts.
pub const ENVELOPE: &str = r#"{"jsonrpc":"2.0","id":"#;

/// The result of the runner's `echo` call.
pub const ECHO: &str =
    r#"{"resultType":"complete","content":[{"type":"text","text":"Hello from the benchmark."}]}"#;

const RECEIPT: &str = r#"{"customer_id":4711,"lines":20,"total":164150.0}"#;

const ECHO_SCHEMA: &str = concat!(
    r#"{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","#,
    r#""properties":{"text":{"description":"The text to return.","type":"string"}},"#,
    r#""required":["text"]}"#,
);

/// Whole HTTP bodies, each for the request id 1.
pub struct Replies {
    pub echo: String,
    pub order: String,
    pub list: String,
    pub blob: String,
}

impl Replies {
    pub fn new() -> Self {
        let reply = |result: &str| format!(r#"{ENVELOPE}1,"result":{result}}}"#);
        Self {
            echo: reply(ECHO),
            order: reply(&order()),
            list: reply(&list()),
            blob: reply(&blob()),
        }
    }
}

fn order() -> String {
    let content = text_content(&RECEIPT.replace('"', r#"\""#));
    format!(r#"{{"resultType":"complete",{content},"structuredContent":{RECEIPT}}}"#)
}

fn blob() -> String {
    let line = r"abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789\n";
    format!(r#"{{"resultType":"complete",{}}}"#, text_content(&line.repeat(4096)))
}

/// Only the size matters to the floor, so every tool has the schema of `echo`.
fn list() -> String {
    let tools: Vec<String> = ["blob", "echo", "order"]
        .into_iter()
        .map(String::from)
        .chain((0..97).map(|n| format!("echo_{n:02}")))
        .map(|name| {
            format!(r#"{{"name":"{name}","description":"Return the text.","inputSchema":{ECHO_SCHEMA}}}"#)
        })
        .collect();
    let tools = tools.join(",");
    format!(r#"{{"resultType":"complete","tools":[{tools}],"ttlMs":0,"cacheScope":"public"}}"#)
}

fn text_content(escaped: &str) -> String {
    format!(r#""content":[{{"type":"text","text":"{escaped}"}}]"#)
}
