//! Files as resources.

use std::num::NonZeroUsize;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use toolweir::{
    Args, Completion, Page, Partial, ResourceContents, ResourceInfo, ResourcePage,
    ResourceTemplate, ToolError,
};

use crate::text::{encoding_of, media_type_by_name};
use crate::tools::list::next_within;
use crate::tools::read::{most_bytes, peek};
use crate::{Files, Kind, Opened, View, Visit, WalkOptions, kind_of, watch};

#[derive(Deserialize, JsonSchema)]
struct Address {
    path: String,
}

pub(crate) fn uri_of(source: &str, path: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    format!("files://{source}/{}", utf8_percent_encode(path, ESCAPED))
}

pub(crate) fn template(files: &Files) -> ResourceTemplate {
    let [reading, listing, completing, watching] = [(); 4].map(|()| files.clone());
    let name = files.name();
    let read = move |visit: Visit, Args(it): Args<Address>| {
        visit.run_briefly(reading.clone(), move |view| view.resource(&it.path))
    };
    ResourceTemplate::new(uri_of(name, "") + "{+path}", name, read)
        .description(format!("A file in {name}."))
        .list(move |visit, page| or_empty(visit, listing.clone(), |view| list(&view, page)))
        .complete("path", move |visit, it: Partial| {
            or_empty(visit, completing.clone(), move |view| Ok(complete(&view, &it.value)))
        })
        .watch_each(move |changes, following| watch::announce(watching.clone(), changes, following))
}

/// A caller who has no folder here must still get the other sources' resources.
async fn or_empty<T: Default + Send + 'static>(
    visit: Visit,
    files: Files,
    work: impl FnOnce(View) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    if files.serves(visit.tenant()) { visit.run(&files, work).await } else { Ok(T::default()) }
}

impl View {
    /// The whole file at a caller's path, with no address set. `None` if it is missing or hidden.
    fn resource(&self, path: &str) -> Result<Option<ResourceContents>, ToolError> {
        let Some(Opened { path, file, size }) = self.open_file(path)? else { return Ok(None) };
        let file = peek(self, &path, file)?;
        if self.is_probe() {
            return Ok(Some(ResourceContents::text("", "")));
        }
        let advice = format!("{}_read gives text in parts.", self.name());
        let bytes = file.whole(&path, size, most_bytes(self), &advice)?;
        let (encoding, mark) = encoding_of(&bytes, self.encoding());
        let (text, media_type) = match kind_of(&path, &bytes, self.encoding()) {
            // A resource has no place to say that its text is lossy, so it gives the bytes.
            Kind::Text(it) => {
                (encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]), it)
            }
            Kind::Binary(it) => (None, it),
        };
        let text = text.map(|text| ResourceContents::text("", text));
        Ok(Some(text.unwrap_or_else(|| ResourceContents::blob("", bytes)).mime_type(media_type)))
    }
}

fn list(view: &View, page: Page) -> Result<ResourcePage, ToolError> {
    let options =
        WalkOptions { from: page.after.as_deref().unwrap_or_default(), ..WalkOptions::default() };
    let (mut resources, mut bytes) = (Vec::new(), 0);
    for entry in view.walk("", options)?.into_iter().flatten() {
        if !resources.is_empty() && (resources.len() >= page.limit || bytes >= page.bytes) {
            return Ok(ResourcePage { resources, next: Some(entry.path) });
        }
        let resource = ResourceInfo {
            mime_type: media_type_by_name(&entry.path).map(Into::into),
            size: entry.metadata().ok().map(|it| it.len()),
            ..ResourceInfo::new(uri_of(view.name(), &entry.path), entry.path)
        };
        bytes += serde_json::to_vec(&resource)?.len() + 1;
        resources.push(resource);
    }
    Ok(ResourcePage { resources, next: None })
}

/// The names in the folder that has been typed that start with the rest, in any case.
fn complete(view: &View, typed: &str) -> Completion {
    let (folder, start) = typed.rsplit_once('/').unwrap_or(("", typed));
    let walk = view.walk(folder, WalkOptions::default()).ok().flatten();
    let walk = walk.filter(|it| it.is_in_folder()).map(|it| it.beginning_with(start));
    let Some(mut walk) = walk else { return Completion::default() };
    let paths = std::iter::from_fn(|| next_within(&mut walk, Some(NonZeroUsize::MIN)));
    // The pipeline cuts the one too many, and says that there are more.
    Completion {
        values: paths.map(|(path, _)| path).take(Completion::MAX_VALUES + 1).collect(),
        ..Completion::default()
    }
}
