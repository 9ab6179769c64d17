//! The tools.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolweir::cursor::{WRAPPING, cost};
use toolweir::{Args, Commit, Json, Server, Tool, ToolError};

use crate::fold::fold;
use crate::note::{Note, now, tag_needle};
use crate::on;
use crate::pages::{NotePage, Query, page};
use crate::shelf::{Found, Shelf, User};

type Reply<T> = Result<Json<T>, ToolError>;
type Change<T> = Result<Commit<Json<T>>, ToolError>;

pub(crate) fn all(shelf: &Shelf) -> [Tool; 6] {
    [
        Tool::effect("notes_create", on!(shelf, create(user, server, args)))
            .description("Save a new note.")
            .additive(),
        Tool::read("notes_get", on!(shelf, get(user, args))).description("Read a whole note."),
        Tool::read("notes_list", on!(shelf, list(user, server, args)))
            .description("List notes, the newest first."),
        Tool::read("notes_search", on!(shelf, search(user, server, args))).description(
            "Find the notes whose title, body or tags contain every word, the newest first. \
             Case and accents are ignored.",
        ),
        Tool::effect("notes_update", on!(shelf, update(user, server, args)))
            .description("Replace a note's title, body or tags. Fields left out stay as they are."),
        Tool::effect("notes_delete", on!(shelf, delete(user, args)))
            .description("Delete a note for good.")
            .idempotent(),
    ]
    .map(Tool::closed_world)
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Title(#[schemars(length(min = 1, max = 500))] String);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(transparent)]
struct Tags(#[schemars(length(max = 32), inner(length(min = 1, max = 64)))] Vec<String>);

impl Title {
    fn checked(&self) -> Result<String, ToolError> {
        let is_blank = self.0.trim().is_empty();
        if is_blank { Err(ToolError::new("The title is blank.")) } else { Ok(self.0.clone()) }
    }
}

impl Tags {
    fn distinct(&self) -> Vec<String> {
        let is_first = |(at, tag): &(usize, &String)| !self.0[..*at].contains(tag);
        self.0.iter().enumerate().filter(is_first).map(|(_, tag)| tag.clone()).collect()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Create {
    title: Title,
    /// The text, in Markdown.
    body: Option<String>,
    tags: Option<Tags>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Id {
    /// The note's id.
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
struct List {
    /// Only notes with this tag.
    #[schemars(length(max = 64))]
    tag: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Words, or parts of words.
    #[schemars(length(max = 500))]
    query: String,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct Update {
    id: String,
    title: Option<Title>,
    body: Option<String>,
    tags: Option<Tags>,
    /// The `version` that you read. The update fails if the note has changed since.
    if_version: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Delete {
    id: String,
    /// The `version` that you read. The delete fails if the note has changed since.
    if_version: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Deleted {
    id: String,
    deleted: bool,
}

async fn create(shelf: Shelf, user: User, server: Server, Args(new): Args<Create>) -> Change<Note> {
    let created_at = now();
    let note = Note {
        id: uuid::Uuid::now_v7().to_string(),
        title: new.title.checked()?,
        body: new.body.unwrap_or_default(),
        tags: new.tags.unwrap_or_default().distinct(),
        version: 1,
        updated_at: created_at.clone(),
        created_at,
    };
    check_returnable(&note, &server)?;
    Ok(shelf.put(&user, &note, None).await?.returning(Json(note)))
}

async fn get(shelf: Shelf, user: User, Args(Id { id }): Args<Id>) -> Reply<Note> {
    Ok(Json(shelf.find(&user, &id).await?.note))
}

async fn list(shelf: Shelf, user: User, server: Server, Args(list): Args<List>) -> Reply<NotePage> {
    let needles =
        list.tag.iter().filter(|tag| !tag.is_empty()).map(|tag| tag_needle(tag)).collect();
    let query =
        Query { needles, cursor: list.cursor, limit: list.limit, bytes: server.limits().page };
    page(&shelf, &user, query).await.map(Json)
}

async fn search(
    shelf: Shelf,
    user: User,
    server: Server,
    Args(search): Args<Search>,
) -> Reply<NotePage> {
    let needles = words(&search.query);
    if needles.is_empty() {
        return Err(ToolError::new("The query has no words. notes_list gives every note."));
    }
    let query =
        Query { needles, cursor: search.cursor, limit: search.limit, bytes: server.limits().page };
    page(&shelf, &user, query).await.map(Json)
}

/// A query's folded words, without the punctuation of the sentence that they came in.
pub(crate) fn words(query: &str) -> Vec<String> {
    const PUNCTUATION: &str = "\"'.?!:;()[]¿¡«»؟؛।「」『』《》";
    let folded = fold(query);
    // Commas part words too, as Chinese has no spaces.
    let words = folded.split([' ', ',', '،', '、', '。']).filter(|word| !word.is_empty());
    let bare: Vec<_> = words
        .clone()
        .map(|word| word.trim_matches(|c| PUNCTUATION.contains(c)))
        .filter(|word| !word.is_empty())
        .collect();
    if bare.is_empty() {
        words.map(String::from).collect()
    } else {
        bare.into_iter().map(String::from).collect()
    }
}

async fn update(
    shelf: Shelf,
    user: User,
    server: Server,
    Args(change): Args<Update>,
) -> Change<Note> {
    if change.title.is_none() && change.body.is_none() && change.tags.is_none() {
        return Err(ToolError::new("Nothing to change: give a title, a body or tags."));
    }
    // If another write lands in between, this runs again, so that write's other fields are kept.
    let Found { note, version } = current(&shelf, &user, &change.id, change.if_version).await?;
    let note = Note {
        title: change.title.as_ref().map_or(Ok(note.title), Title::checked)?,
        body: change.body.unwrap_or(note.body),
        tags: change.tags.as_ref().map_or(note.tags, Tags::distinct),
        version: note.version + 1,
        updated_at: now(),
        ..note
    };
    check_returnable(&note, &server)?;
    Ok(shelf.put(&user, &note, Some(version)).await?.returning(Json(note)))
}

async fn delete(
    shelf: Shelf,
    user: User,
    Args(Delete { id, if_version }): Args<Delete>,
) -> Change<Deleted> {
    let found = current(&shelf, &user, &id, if_version).await?;
    Ok(shelf.delete(&user, &found).returning(Json(Deleted { id: found.note.id, deleted: true })))
}

/// Whatever the limits are set to, no note is saved that `notes_get` could not give back.
fn check_returnable(note: &Note, server: &Server) -> Result<(), ToolError> {
    let limit = server.limits().result;
    if cost(note)? + WRAPPING <= limit {
        return Ok(());
    }
    Err(ToolError::new(format!(
        "The note would not fit the result limit of {limit} bytes. Nothing was saved; split it."
    )))
}

/// The caller's own note, if it is at the version that they expect.
async fn current(
    shelf: &Shelf,
    user: &User,
    id: &str,
    expected: Option<u64>,
) -> Result<Found, ToolError> {
    let found = shelf.find(user, id).await?;
    match (found.note.version, expected) {
        (actual, Some(expected)) if actual != expected => Err(ToolError::new(format!(
            "The note is at version {actual}, not {expected}, so nothing was changed. Read it again with notes_get."
        ))),
        _ => Ok(found),
    }
}
