//! Notes in the store.
//!
//! Each note is two records, written together: `notes/<owner>/note/<id>` holds it as JSON, and
//! `notes/<owner>/text/<id>` its folded text. Ids are UUIDv7, so keys sort by time of creation.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolweir::handler::{Call, FromCall, Needs};
use toolweir::protocol::excerpt;
use toolweir::store::{Batch, Record, Scan, Store, Version};
use toolweir::{Caller, Guard, Owner, ToolError, Writes};

use crate::note::{Note, URI_PREFIX, first_match};

pub(crate) const PREFIX: &str = "notes/";
/// How many notes are read at a time.
pub(crate) const STEP: usize = 64;
/// A selection stops once its bodies have this many bytes.
const MOST_BYTES: usize = 4 << 20;
/// Folding more than this can hold up other calls for over a millisecond.
const FOLDED_IN_PLACE: usize = 32 << 10;

#[derive(Clone)]
pub(crate) struct Shelf {
    pub store: Arc<dyn Store>,
    pub max_note: usize,
}

/// Whose notes a call reaches, and which of them policy leaves it.
pub(crate) struct User {
    owner: Owner,
    guard: Guard<Note>,
}

impl FromCall for User {
    fn describe(needs: &mut Needs) {
        Caller::describe(needs);
        Guard::<Note>::describe(needs);
    }

    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(Self { owner: Caller::from_call(call)?.owner(), guard: Guard::from_call(call)? })
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<N> {
    owner: String,
    note: N,
}

/// A note as it was read, which a write can be made to depend on.
pub(crate) struct Found {
    pub note: Note,
    pub version: Version,
}

/// Which of an owner's notes to go through, the newest first.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// Folded text that each must contain.
    pub needles: Vec<String>,
    /// What each id must start with.
    pub id_prefix: String,
    /// The id to resume after.
    pub after: Option<String>,
}

pub(crate) struct Selected {
    pub note: Note,
    /// How far through the body a needle first appears, from 0 to 1.
    pub matched_at: Option<f64>,
}

fn note_key(owner: Owner, id: &str) -> String {
    format!("{PREFIX}{owner}/note/{id}")
}

fn text_key(owner: Owner, id: &str) -> String {
    format!("{PREFIX}{owner}/text/{id}")
}

/// The owner and id of the note at `key`, if a note is there.
pub(crate) fn parse_key(key: &str) -> Option<(Owner, &str)> {
    let (owner, id) = key.strip_prefix(PREFIX)?.split_once("/note/")?;
    Some((Owner::parse(owner)?, id))
}

fn no_such_note(id: &str) -> ToolError {
    ToolError::new(format!(
        "There is no note with the id {:?}. notes_search and notes_list give ids.",
        excerpt(id)
    ))
}

/// Every read, update and delete comes through here. The key already names the owner; the record
/// must agree, so that a note is never served or removed on the strength of its place alone.
fn visible_to(user: &User, record: &Record) -> Result<Option<Found>, ToolError> {
    let stored: Stored<Note> = serde_json::from_slice(&record.value)
        .map_err(|error| ToolError::internal(format_args!("{} is damaged: {error}", record.key)))?;
    let is_theirs =
        Owner::parse(&stored.owner) == Some(user.owner) && user.guard.shows(&stored.note);
    Ok(is_theirs.then_some(Found { note: stored.note, version: record.version }))
}

impl Shelf {
    pub async fn get(&self, user: &User, id: &str) -> Result<Option<Found>, ToolError> {
        let record = self.store.get(note_key(user.owner, id)).await?;
        record.map_or(Ok(None), |record| visible_to(user, &record))
    }

    /// The note that a model or a person means by `id`, which may be its address or in capitals.
    pub async fn find(&self, user: &User, id: &str) -> Result<Found, ToolError> {
        let plain = id.trim().to_ascii_lowercase();
        let plain = plain.strip_prefix(URI_PREFIX).unwrap_or(&plain);
        let found = self.get(user, plain).await?.ok_or_else(|| no_such_note(id))?;
        user.guard.check(&found.note).map(|()| found)
    }

    /// Writes `note`, if the store still has any `replaced` version of it. A new id is unique.
    pub async fn put(
        &self,
        user: &User,
        note: &Note,
        replaced: Option<Version>,
    ) -> Result<Writes, ToolError> {
        user.guard.check(note)?;
        let owner = user.owner;
        let json = serde_json::to_vec(&Stored { owner: owner.to_string(), note })?;
        if json.len() > self.max_note {
            let (size, limit) = (json.len(), self.max_note);
            return Err(ToolError::new(format!(
                "The note would be {size} bytes, over the limit of {limit} for one note. Nothing was saved; split it."
            )));
        }
        let text = match json.len() {
            ..FOLDED_IN_PLACE => note.search_text(),
            _ => {
                let note = note.clone();
                tokio::task::spawn_blocking(move || note.search_text()).await?
            }
        };
        let key = note_key(owner, &note.id);
        let batch = replaced.map_or_else(Batch::new, |it| Batch::new().expect(&key, Some(it)));
        let batch = batch.put(key, json).put(text_key(owner, &note.id), text);
        Ok(Writes::new(Arc::clone(&self.store), batch))
    }

    /// Removes a note that [`Self::get`] found to be this owner's, if it is still as it was found.
    pub fn delete(&self, User { owner, .. }: &User, found: &Found) -> Writes {
        let owner = *owner;
        let key = note_key(owner, &found.note.id);
        let batch = Batch::new()
            .expect(&key, Some(found.version))
            .delete(key)
            .delete(text_key(owner, &found.note.id));
        Writes::new(Arc::clone(&self.store), batch)
    }

    /// Up to `limit` of the selected notes, and the id to resume after if there may be more.
    pub async fn select(
        &self,
        user: &User,
        selection: &Selection,
        limit: usize,
    ) -> Result<(Vec<Selected>, Option<String>), ToolError> {
        if !user.guard.can_hide() {
            return self.scan(user, selection, limit).await;
        }
        // Neither the id to resume after, nor that there is more, may tell of a hidden note.
        let (mut rest, mut selected, mut bytes) = (selection.clone(), Vec::<Selected>::new(), 0);
        loop {
            let found;
            (found, rest.after) = self.scan(user, &rest, limit.max(STEP)).await?;
            for next in found {
                if selected.len() >= limit || bytes >= MOST_BYTES {
                    let last = selected.last().map(|it| it.note.id.clone());
                    return Ok((selected, last));
                }
                bytes += next.note.body.len();
                selected.push(next);
            }
            if rest.after.is_none() {
                return Ok((selected, None));
            }
        }
    }

    async fn scan(
        &self,
        user: &User,
        selection: &Selection,
        limit: usize,
    ) -> Result<(Vec<Selected>, Option<String>), ToolError> {
        let owner = user.owner;
        let searches = !selection.needles.is_empty();
        let key = if searches { text_key } else { note_key };
        let scan = Scan {
            after: selection.after.as_ref().map(|id| key(owner, id)),
            reverse: true,
            containing: selection.needles.clone(),
            ..Scan::new(key(owner, &selection.id_prefix), limit)
        };
        let scanned = self.store.scan(scan).await?;
        let id_of = |record: &Record| record.key.rsplit('/').next().unwrap_or_default().to_owned();
        let more_after = scanned.records.last().filter(|_| scanned.more).map(id_of);
        let (mut records, mut places) = (scanned.records, HashMap::new());
        if searches {
            let place = |text: &Record| first_match(&text.value, &selection.needles);
            places = records.iter().map(|text| (id_of(text), place(text))).collect();
            let keys = records.iter().map(|text| note_key(owner, &id_of(text)));
            records = self.store.get_all(keys.collect()).await?;
        }
        let mut selected = Vec::with_capacity(records.len());
        for record in &records {
            selected.extend(visible_to(user, record)?.map(|Found { note, .. }| Selected {
                matched_at: places.get(&note.id).copied().flatten(),
                note,
            }));
        }
        Ok((selected, more_after))
    }
}
