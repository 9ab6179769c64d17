//! `multipart/form-data`, in one buffer, so that a request can be sent again.

use toolweir::protocol::json::{JsonRef, JsonType};

use super::body::{File, Payload};
use crate::json;
use crate::operation::Field;

pub(super) struct Multipart {
    /// No caller can know it, and so none can end their part early.
    boundary: String,
    bytes: Vec<u8>,
}

impl Multipart {
    pub fn new() -> Self {
        Self { boundary: uuid::Uuid::new_v4().simple().to_string(), bytes: Vec::new() }
    }

    /// Adds one part for a value, or for each item of a list.
    pub fn add_value(
        &mut self,
        name: &str,
        value: JsonRef<'_>,
        field: &Field,
    ) -> Result<(), String> {
        let offered = || field.media_type.iter().flat_map(|it| it.split(','));
        let is_json = !field.is_file && offered().any(|it| it.ends_with("json"));
        let is_list = value.kind() == JsonType::Array && !is_json;
        let items = if is_list { value.elements().collect() } else { vec![value] };
        if value.is_null() {
            // As in a form, an empty field is what APIs take for it.
            self.add(name, None, None, b"");
        }
        for item in items.into_iter().filter(|it| !it.is_null()) {
            if field.is_file {
                let file = File::new(item)?;
                let filename = file.name.as_deref().unwrap_or(name);
                self.add(name, Some(filename), Some(&file.media_type(offered())?), &file.bytes);
            } else if is_json || matches!(item.kind(), JsonType::Object | JsonType::Array) {
                self.add(name, None, Some("application/json"), json::compact(item).as_bytes());
            } else {
                let media_type = offered().next().filter(|it| !it.contains('*'));
                self.add(name, None, media_type, json::text(item).as_bytes());
            }
        }
        Ok(())
    }

    pub fn add(
        &mut self,
        name: &str,
        filename: Option<&str>,
        media_type: Option<&str>,
        content: &[u8],
    ) {
        let mut head = format!(
            "--{}\r\nContent-Disposition: form-data; name=\"{}\"",
            self.boundary,
            quoted(name)
        );
        head.extend(filename.map(|it| format!("; filename=\"{}\"", quoted(it))));
        head.extend(
            media_type.map(|it| format!("\r\nContent-Type: {}", it.replace(['\r', '\n'], ""))),
        );
        self.bytes.extend([head.as_bytes(), b"\r\n\r\n", content, b"\r\n"].into_iter().flatten());
    }

    pub fn finish(mut self) -> Payload {
        self.bytes.extend(format!("--{}--\r\n", self.boundary).as_bytes());
        (format!("multipart/form-data; boundary={}", self.boundary), self.bytes)
    }
}

/// As browsers do it, and with `\` too, which some servers read as an escape.
fn quoted(text: &str) -> String {
    text.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A").replace('\\', "%5C")
}
