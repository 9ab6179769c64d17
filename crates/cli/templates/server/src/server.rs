//! What the server offers, and the rules in front of it.

use std::sync::Arc;
use std::time::Duration;

use toolweir::store::Store;
use toolweir::{Builder, Prompt, Rate, ResourceTemplate, Rule, Server, Tool};

use crate::bookmarks::{self, Bookmarks};

/// The server's name, which its scopes begin with.
pub const NAME: &str = env!("CARGO_PKG_NAME");

/// Whether to serve clients of revisions before 2026-07-28, which open with `initialize`.
const LEGACY_CLIENTS: bool = true;

/// The store holds the bookmarks, and also idempotency keys and spent confirmations.
pub fn builder(store: Arc<dyn Store>) -> Builder<Server> {
    let list = Tool::read("list_bookmarks", bookmarks::list)
        .description("List the user's bookmarks, by name.");
    let add = Tool::effect("add_bookmark", bookmarks::add)
        .description("Save a link under a new name.")
        .additive();
    let delete = Tool::effect("delete_bookmark", bookmarks::delete)
        .description("Delete a bookmark, once the user has agreed.");
    let read = ResourceTemplate::new("bookmarks://{name}", "bookmark", bookmarks::read)
        .description("One of the user's bookmarks.")
        .mime_type("application/json");
    let summarize = Prompt::new("summarize_bookmark", bookmarks::summarize)
        .description("Summarize the page that a bookmark links to.");

    // A rule can also read `caller`, as in "'staff' in caller.claims.groups".
    let secure_links = Rule::matching("add_bookmark")
        .require("args.url.startsWith('https://')")
        .message("Only https:// links can be saved.")
        .rate(Rate::new(60, Duration::from_secs(60)));

    Server::builder(NAME, env!("CARGO_PKG_VERSION"))
        .instructions("Keeps the user's bookmarks.")
        .items([list, add, delete])
        .template(read)
        .prompt(summarize)
        .rule(secure_links)
        .with_state(Bookmarks(Arc::clone(&store)))
        .store(store)
        .legacy(LEGACY_CLIENTS)
}
