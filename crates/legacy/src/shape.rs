//! Restating results and questions in what an older revision can carry.

use std::sync::Arc;

use arc_swap::ArcSwap;
use serde_json::{Map, Value};
use toolweir_protocol::Revision::{self, V2025_03_26, V2025_06_18, V2025_11_25};
use toolweir_protocol::input::InputRequest;
use toolweir_protocol::{
    ClientCapabilities, Content, ContentBody, Entries, ErrorKind, Implementation, ListKind,
    ListPage, Outcome, ResourceContents, RpcError, spell_as_object,
};

/// The client capabilities that came after `revision`.
pub(crate) fn unknown_capabilities(revision: Revision) -> ClientCapabilities {
    match revision {
        _ if revision < V2025_06_18 => ClientCapabilities::FORMS | ClientCapabilities::URLS,
        _ if revision < V2025_11_25 => ClientCapabilities::URLS,
        _ => ClientCapabilities::NONE,
    }
}

pub(crate) fn identity(identity: &mut Implementation, revision: Revision) {
    let shown = &mut identity.presentation;
    shown.title.take_if(|_| revision < V2025_06_18);
    if revision < V2025_11_25 {
        (shown.description, shown.icons) = (None, Vec::new());
    }
}

#[inline]
pub(crate) fn outcome(outcome: &mut Outcome, revision: Revision, lists: &ListShaper) {
    match outcome {
        Outcome::Tool(result) => {
            let unknown = |it: &mut toolweir_protocol::Structured| {
                revision < V2025_06_18 || !it.as_str().starts_with('{')
            };
            if let Some(structured) = result.structured_content.take_if(unknown)
                && !result.content.iter().any(|block| block.as_text() == Some(structured.as_str()))
            {
                result.content.push(Content::text(structured.as_str()));
            }
            result.content.iter_mut().for_each(|block| content(block, revision));
        }
        Outcome::Prompt(prompt) => {
            prompt.messages.iter_mut().for_each(|it| content(&mut it.content, revision))
        }
        Outcome::Contents(parts, _) => parts.iter_mut().for_each(|part| contents(part, revision)),
        Outcome::List(page, _) => lists.shape(page, revision),
        _ => {}
    }
}

fn contents(contents: &mut ResourceContents, revision: Revision) {
    contents.meta.take_if(|_| revision < V2025_06_18);
}

fn content(block: &mut Content, revision: Revision) {
    if revision < V2025_06_18 {
        block.meta = None;
        block.annotations.iter_mut().for_each(|it| it.last_modified = None);
    }
    match &mut block.body {
        ContentBody::Audio { data, mime_type } if revision < V2025_03_26 => {
            let size = data.len();
            let text =
                format!("[{size} bytes of {mime_type} left out: MCP {revision} has no audio]");
            block.body = ContentBody::Text { text };
        }
        ContentBody::ResourceLink(link) if revision < V2025_06_18 => {
            block.body = ContentBody::Text { text: format!("{}: {}", link.name, link.uri) };
        }
        ContentBody::ResourceLink(link) if revision < V2025_11_25 => {
            link.presentation.icons.clear()
        }
        ContentBody::Resource { resource } => contents(resource, revision),
        _ => {}
    }
}

/// Shapes pages of lists. Callers who see the same tools get the same pages, so those are kept.
#[derive(Default)]
pub(crate) struct ListShaper(ArcSwap<Vec<Shaped>>);

#[derive(Clone)]
struct Shaped {
    revision: Revision,
    from: Entries,
    to: Entries,
}

impl ListShaper {
    const MOST_PAGES: usize = 32;
    const MOST_BYTES: usize = 16 << 20;

    fn shape(&self, page: &mut ListPage, revision: Revision) {
        if page.kind != ListKind::Tools {
            if revision < V2025_11_25 {
                page.entries = entries(page, revision);
            }
            return;
        }
        let (kept, from) = (self.0.load(), &*page.entries);
        let is_same = |it: &&Shaped| {
            it.revision == revision && (std::ptr::eq(&*it.from, from) || *it.from == *from)
        };
        if let Some(known) = kept.iter().find(is_same) {
            page.entries = known.to.clone();
            return;
        }
        let new = Shaped { revision, from: page.entries.clone(), to: entries(page, revision) };
        page.entries = new.to.clone();
        let mut bytes = 0;
        let older = kept.iter().take(Self::MOST_PAGES - 1).take_while(|it| {
            bytes += it.from.len() + it.to.len();
            bytes <= Self::MOST_BYTES
        });
        self.0.store(Arc::new([new].into_iter().chain(older.cloned()).collect()));
    }
}

fn entries(page: &ListPage, revision: Revision) -> Entries {
    let array = [b"[", &*page.entries, b"]"].concat();
    let Ok(mut entries) = serde_json::from_slice::<Vec<Map<String, Value>>>(&array) else {
        return page.entries.clone();
    };
    entries.iter_mut().for_each(|it| entry(it, page.kind, revision));
    let array = Entries::new(serde_json::to_vec(&entries).expect("JSON serializes"));
    array.slice(1..array.len() - 1)
}

fn entry(entry: &mut Map<String, Value>, kind: ListKind, revision: Revision) {
    entry.retain(|member, value| match member.as_str() {
        "icons" => revision >= V2025_11_25,
        "title" | "_meta" => revision >= V2025_06_18,
        "outputSchema" => revision >= V2025_06_18 && value["type"] == "object",
        "annotations" if kind == ListKind::Tools => revision >= V2025_03_26,
        "annotations" if revision < V2025_06_18 => {
            value.as_object_mut().map(|it| it.remove("lastModified"));
            true
        }
        _ => true,
    });
    // These revisions want each property's schema to be an object.
    for member in ["inputSchema", "outputSchema"] {
        let properties =
            entry.get_mut(member).and_then(|it| it.get_mut("properties")?.as_object_mut());
        properties.into_iter().flat_map(Map::values_mut).for_each(spell_as_object);
    }
}

pub(crate) fn question(question: &mut InputRequest, revision: Revision) -> Result<(), RpcError> {
    match question {
        InputRequest::Sampling(sampling) => {
            sampling.messages.iter_mut().for_each(|it| content(&mut it.content, revision));
        }
        InputRequest::Form { schema, .. } if revision < V2025_11_25 => {
            for (name, field) in schema["properties"].as_object_mut().into_iter().flatten() {
                if field["type"] == "array" {
                    let message = format!(
                        "The form field `{name}` is a list, which needs a client of MCP {V2025_11_25} or later"
                    );
                    return Err(RpcError::new(ErrorKind::MissingCapability, message));
                }
                if let Some(Value::Array(choices)) =
                    field.as_object_mut().and_then(|it| it.remove("oneOf"))
                {
                    field["enum"] = choices.iter().map(|it| it["const"].clone()).collect();
                    field["enumNames"] = choices.iter().map(|it| it["title"].clone()).collect();
                }
            }
        }
        _ => {}
    }
    Ok(())
}
