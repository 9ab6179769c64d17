//! The handlers: an example to replace with your own.
//!
//! Schemas come from the types, and a field's comment is the description that a model reads.
//! Arguments have been validated by the time a handler runs.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolweir::store::{Batch, Scan, Store, Version};
use toolweir::{Args, Caller, Commit, Json, State, ToolError, Writes};

const PAGE: usize = 50;

/// The backend. A database pool or an HTTP client would go here.
#[derive(Clone)]
pub struct Bookmarks(pub Arc<dyn Store>);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Bookmark {
    /// Lowercase letters, digits and hyphens, such as "rust-book".
    #[schemars(regex(pattern = "^[a-z0-9-]{1,64}$"))]
    name: String,
    /// The link.
    #[schemars(url, length(max = 2000))]
    url: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Which {
    /// The bookmark's name.
    #[schemars(length(max = 64))]
    name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Listing {
    /// The `next_cursor` of the page before.
    #[schemars(length(max = 64))]
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Page {
    bookmarks: Vec<Bookmark>,
    /// Present if there are more.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// The owner covers the caller's issuer, subject and tenant, so no one can name another's key.
fn key(caller: &Caller, name: &str) -> String {
    format!("bookmarks/{}/{name}", caller.owner())
}

impl Bookmarks {
    async fn find(&self, key: &str) -> Result<(Bookmark, Version), ToolError> {
        let record = self.0.get(key.into()).await?;
        let record = record.ok_or_else(ToolError::not_found)?;
        Ok((serde_json::from_slice(&record.value)?, record.version))
    }
}

/// A read. An error that is passed on with `?` is logged, and its cause kept from the client.
pub async fn list(
    State(Bookmarks(store)): State<Bookmarks>,
    caller: Caller,
    Args(Listing { cursor }): Args<Listing>,
) -> Result<Json<Page>, ToolError> {
    let mut scan = Scan::new(key(&caller, ""), PAGE);
    scan.after = cursor.map(|name| key(&caller, &name));
    let found = store.scan(scan).await?;
    let mut bookmarks = Vec::<Bookmark>::new();
    for record in &found.records {
        bookmarks.push(serde_json::from_slice(&record.value)?);
    }
    let last = bookmarks.last().filter(|_| found.more);
    Ok(Json(Page {
        next_cursor: last.map(|bookmark| bookmark.name.clone()),
        bookmarks,
    }))
}

/// An effect. The handler only prepares, and runs again if the batch's condition fails. What it
/// returns is committed once for each idempotency key.
pub async fn add(
    State(Bookmarks(store)): State<Bookmarks>,
    caller: Caller,
    Args(bookmark): Args<Bookmark>,
) -> Result<Commit<Json<Bookmark>>, ToolError> {
    let key = key(&caller, &bookmark.name);
    if store.get(key.clone()).await?.is_some() {
        return Err(ToolError::new("That name is taken. Choose another."));
    }
    let value = serde_json::to_vec(&bookmark)?;
    let batch = Batch::new().expect(&key, None).put(key, value);
    Ok(Writes::new(store, batch).returning(Json(bookmark)))
}

/// An effect that the person must agree to. To act on another system, return
/// `Commit::new(async move { .. }).confirm(..)`.
pub async fn delete(
    State(bookmarks): State<Bookmarks>,
    caller: Caller,
    Args(Which { name }): Args<Which>,
) -> Result<Commit<String>, ToolError> {
    let key = key(&caller, &name);
    let (bookmark, version) = bookmarks.find(&key).await?;
    let batch = Batch::new().expect(&key, Some(version)).delete(key);
    Ok(Writes::new(bookmarks.0, batch)
        .returning(format!("Deleted {name}."))
        .confirm(format!("Delete the bookmark of {}?", bookmark.url)))
}

/// A resource, whose arguments are its template's variables.
pub async fn read(
    State(bookmarks): State<Bookmarks>,
    caller: Caller,
    Args(Which { name }): Args<Which>,
) -> Result<Json<Bookmark>, ToolError> {
    let (bookmark, _) = bookmarks.find(&key(&caller, &name)).await?;
    Ok(Json(bookmark))
}

/// A prompt.
pub async fn summarize(
    State(bookmarks): State<Bookmarks>,
    caller: Caller,
    Args(Which { name }): Args<Which>,
) -> Result<String, ToolError> {
    let (bookmark, _) = bookmarks.find(&key(&caller, &name)).await?;
    Ok(format!("Summarize {} in three sentences.", bookmark.url))
}
