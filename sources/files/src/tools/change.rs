//! `N_write` and `N_edit`

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toolweir::protocol::excerpt;
use toolweir::{Args, Commit, Json, Tool, ToolError};

use super::read::peek;
use super::replace::replace;
use super::save::{Locked, may_write};
use crate::resolve::{Place, open_regular};
use crate::root::REPLACED;
use crate::text::{Peeked, encoding_of, is_binary};
use crate::view::blocking;
use crate::{Files, View, Visit};

const LONGEST_NAME: usize = 255;

#[derive(Deserialize, JsonSchema)]
struct Write {
    path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
struct Edit {
    path: String,
    /// The exact text to replace. It must be in the file once, unless `replace_all` is set.
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Saved {
    path: String,
    size: usize,
    created: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    replacements: Option<usize>,
}

type Old<'v> = Option<Peeked<'v, std::fs::File>>;

trait Change: DeserializeOwned + JsonSchema + Send + 'static {
    /// Whether it can make a file where there is none.
    const CREATES: bool;

    fn path(&self) -> &str;

    /// The file's new bytes, and the number of replacements if it is an edit.
    fn apply(
        &self,
        view: &View,
        old: Old<'_>,
        size: u64,
    ) -> Result<(Vec<u8>, Option<usize>), ToolError>;
}

pub(crate) fn tools(files: &Files) -> [Tool; 2] {
    [
        tool::<Write>(files, "write")
            .description("Create a text file, with any missing folders, or replace all of one.")
            .idempotent(),
        tool::<Edit>(files, "edit")
            .description("Replace exact text in a file. Line ends are kept."),
    ]
}

/// A change is worked out before it is confirmed, so that no one is asked about one that must fail,
/// and again as it is made.
fn tool<C: Change>(files: &Files, verb: &str) -> Tool {
    let (name, files) = (format!("{}_{verb}", files.name()), files.clone());
    Tool::effect(name, move |visit: Visit, Args(change): Args<C>| {
        visit.run(&files, move |view| {
            plan(&view, &change)?;
            let commit = move || commit(view, &change).map(Json).map_err(ToolError::without_effect);
            Ok(Commit::new(blocking(commit)))
        })
    })
}

fn commit(mut view: View, change: &impl Change) -> Result<Saved, ToolError> {
    if view.folder.is_none() {
        let created = view.files.0.root.open(&view.tenant, true);
        view.folder = created.map_err(|it| view.failed(change.path(), &it))?.0;
    }
    let failed = |error| view.failed(change.path(), &error);
    let locked = writable(&view, change)?;
    let folder = Locked::above(&view, &locked).map_err(failed)?;
    let (place, contents, replacements) = plan(&view, change)?;
    // Else one path's name would be written in the other's folder, where no rule has allowed it.
    if place.path != locked.path {
        return Err(ToolError::new("A link on that path has just changed; try again."));
    }
    folder.save(&place, &contents).map_err(failed)?;
    Ok(Saved {
        created: place.metadata.is_none(),
        path: place.path,
        size: contents.len(),
        replacements,
    })
}

fn plan(view: &View, change: &impl Change) -> Result<(Place, Vec<u8>, Option<usize>), ToolError> {
    let place = writable(view, change)?;
    let opened = place.file().map(|(folder, name)| open_regular(folder, name));
    let opened = opened.transpose().map_err(|it| view.failed(&place.path, &it))?.flatten();
    let size = opened.as_ref().map_or(0, |(_, metadata)| metadata.len());
    let old = opened.map(|(file, _)| peek(view, &place.path, file)).transpose()?;
    let (contents, replacements) = change.apply(view, old, size)?;
    Ok((place, contents, replacements))
}

fn writable<C: Change>(view: &View, change: &C) -> Result<Place, ToolError> {
    let path = change.path();
    let refusal =
        |why: &str| ToolError::new(format!("{:?} cannot be written: {why}.", excerpt(path)));
    let is_free = |place: &Place| !place.spellings().any(|it| view.reservations.forbid_writing(it));
    let place =
        view.locate(path)?.filter(is_free).ok_or_else(|| refusal("that path is not allowed"))?;
    place.spellings().try_for_each(|path| view.check(path))?;
    match &place.metadata {
        _ if !C::CREATES && place.file().is_none() => Err(view.missing(path)),
        _ if place.is_folder() || path.ends_with('/') => Err(refusal("it names a folder")),
        Some(found) if !found.is_file() => Err(refusal("it is not a regular file")),
        _ if view.files.0.root.has_lost_writing() => Err(ToolError::unavailable(format!(
            "The {} folder cannot be written: {REPLACED}.",
            view.name()
        ))),
        Some(_) if !may_write(&place) => Err(refusal("it is read-only")),
        None if place.rest.iter().any(|name| name.len() > LONGEST_NAME) => {
            Err(refusal(&format!("a name has at most {LONGEST_NAME} bytes")))
        }
        _ => Ok(place),
    }
}

impl Change for Write {
    const CREATES: bool = true;

    fn path(&self) -> &str {
        &self.path
    }

    fn apply(
        &self,
        view: &View,
        old: Old<'_>,
        _: u64,
    ) -> Result<(Vec<u8>, Option<usize>), ToolError> {
        let head = old.map(|it| it.head).unwrap_or_default();
        let (encoding, mark) = encoding_of(&head, view.encoding());
        let text =
            self.content.strip_prefix('\u{FEFF}').filter(|_| mark > 0).unwrap_or(&self.content);
        Ok(([&head[..mark], &encoded(text, encoding)?].concat(), None))
    }
}

impl Change for Edit {
    const CREATES: bool = false;

    fn path(&self) -> &str {
        &self.path
    }

    fn apply(
        &self,
        view: &View,
        old: Old<'_>,
        size: u64,
    ) -> Result<(Vec<u8>, Option<usize>), ToolError> {
        let (old, limit) = (old.ok_or_else(|| view.missing(&self.path))?, view.limits.request);
        if is_binary(&old.head, view.encoding()) {
            return Err(ToolError::new("That file is not text."));
        }
        let bytes = old.whole(&self.path, size, limit, "It cannot be edited.")?;
        let (encoding, mark) = encoding_of(&bytes, view.encoding());
        let (mark, body) = bytes.split_at(mark);
        let edit = |text| {
            replace(text, &self.old_text, &self.new_text, self.replace_all == Some(true), limit)
        };
        // UTF-8 is edited as bytes, so that malformed ones survive.
        if encoding == UTF_8 {
            if !(self.old_text.is_ascii() && self.new_text.is_ascii())
                && str::from_utf8(body).is_err()
            {
                return Err(ToolError::new(
                    "That file is not valid UTF-8, so only ASCII can be edited in it. The source's `encoding` setting can name what it is.",
                ));
            }
            return edit(body).map(|(edited, count)| ([mark, &edited].concat(), Some(count)));
        }
        let text = encoding.decode_without_bom_handling(body).0;
        if encoded(&text, encoding).ok().as_deref() != Some(body) {
            let name = encoding.name();
            return Err(ToolError::new(format!(
                "An edit would damage that file, which is not plain {name}."
            )));
        }
        let (edited, count) = edit(text.as_bytes())?;
        Ok(([mark, &encoded(&String::from_utf8_lossy(&edited), encoding)?].concat(), Some(count)))
    }
}

fn encoded<'t>(text: &'t str, encoding: &'static Encoding) -> Result<Cow<'t, [u8]>, ToolError> {
    // `encoding_rs` writes UTF-8 in place of UTF-16.
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(bytes).collect());
    }
    match encoding.encode(text) {
        (bytes, _, false) => Ok(bytes),
        _ => Err(ToolError::new(format!(
            "The text has characters that {} cannot hold.",
            encoding.name()
        ))),
    }
}
