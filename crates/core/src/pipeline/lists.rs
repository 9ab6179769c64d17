//! The lists, a page at a time.

use std::time::Duration;

use toolweir_protocol::{CacheHint, Entries, ListKind, ListPage, Outcome, RpcError};

use super::invoke::Subject;
use super::{Job, no_arguments};
use crate::access::Access;
use crate::catalog::{Listing, Room, Slice};
use crate::handler::Page;
use crate::policy::Viewer;
use crate::store::StoreError;
use crate::{Caller, ToolError, Unsealed, cursor};

/// How long a sealed cursor works.
const CURSOR_LIFETIME: Duration = Duration::from_secs(24 * 3600);

fn invalid_cursor() -> RpcError {
    RpcError::invalid_params("params.cursor is not a cursor of this list")
}

/// How to cache what changes only when the server restarts.
pub(super) fn fixed_list_hint(caller: &Caller) -> CacheHint {
    const TTL: Duration = Duration::from_secs(60);
    if caller.is_credentialed() { CacheHint::private(TTL) } else { CacheHint::public(TTL) }
}

impl Job<'_> {
    pub(super) fn position(&self, listing: &str) -> Result<Option<String>, RpcError> {
        let Some(token) = self.request.optional_param::<String>("cursor")? else { return Ok(None) };
        cursor::decode(listing, &token).ok_or_else(invalid_cursor).map(Some)
    }

    pub(super) fn room(&self) -> Room {
        let limits = self.engine.limits();
        Room { entries: limits.list, bytes: limits.result / 2 }
    }

    pub(super) fn list_hint(&self, kind: ListKind) -> CacheHint {
        let offers = self.catalog.capabilities;
        let capability = match kind {
            ListKind::Tools => offers.tools,
            ListKind::Prompts => offers.prompts,
            ListKind::Resources | ListKind::Templates | ListKind::Skills => offers.resources,
        };
        let mut hint = fixed_list_hint(self.peer.caller);
        if capability.is_some_and(|it| it.list_changed) {
            hint.ttl = Duration::ZERO;
        }
        // What a check decides may differ by caller, and from one moment to the next.
        if matches!(kind, ListKind::Resources | ListKind::Skills)
            && self.catalog.skills_vary_by_call
        {
            hint = CacheHint::default();
        }
        if kind == ListKind::Resources && self.catalog.has_listers() {
            hint = CacheHint::default();
        }
        hint
    }

    pub(super) fn page(&self, kind: ListKind, entries: Entries, next: Option<&str>) -> Outcome {
        self.page_of(kind.member(), kind, entries, next)
    }

    /// A page whose cursor is good for `listing` alone.
    pub(super) fn page_of(
        &self,
        listing: &str,
        kind: ListKind,
        entries: Entries,
        next: Option<&str>,
    ) -> Outcome {
        let next_cursor = next.map(|position| cursor::encode(listing, position));
        Outcome::List(ListPage { kind, entries, next_cursor }, self.list_hint(kind))
    }

    pub(super) fn list<T>(
        &self,
        kind: ListKind,
        listing: &Listing<T>,
    ) -> Result<Outcome, RpcError> {
        let after = self.position(kind.member())?;
        let slice = listing.slice(self.peer.caller, after.as_deref(), self.room());
        Ok(self.page(kind, slice.json, slice.more_after))
    }

    /// The fixed resources, and then each template's own, in the order of the templates.
    pub(super) async fn list_resources(&self) -> Result<Outcome, RpcError> {
        let (kind, room) = (ListKind::Resources, self.room());
        let position = self.position(kind.member())?;
        let (from, after) = Position::parse(position.as_deref());
        let fixed = match from {
            "" if self.catalog.skills_vary_by_call => self.readable_resources(after).await,
            "" => self.catalog.resources.slice(self.peer.caller, after, room),
            _ => Slice { json: Entries::default(), count: 0, more_after: None },
        };
        if let Some(last) = fixed.more_after {
            return Ok(self.page(kind, fixed.json, Some(&Position::write("", Some(last)))));
        }

        let (mut json, mut count, mut next) = (fixed.json.to_vec(), fixed.count, None);
        for template in self.catalog.templates.iter().filter(|it| it.key() >= from) {
            let may_list = Viewer::new(self.peer.caller).sees(&template.access);
            let Some(lister) = template.item.lister.as_ref().filter(|_| may_list) else { continue };
            if count >= room.entries || json.len() >= room.bytes {
                next = Some(Position::write(template.key(), None));
                break;
            }
            let after = match after.filter(|_| template.key() == from) {
                Some(after) => Some(self.unveiled(&template.access, after).await?),
                None => None,
            };
            let page = Page { after, limit: room.entries - count, bytes: room.bytes - json.len() };
            let subject =
                Subject { target: template.key(), arguments: no_arguments(), page: Some(&page) };
            self.engine.check_room(self.peer.caller)?;
            let listed =
                self.run_handler(lister, subject, None).await.map_err(ToolError::into_rpc)?;
            for resource in &listed.resources {
                if matches!(self.probe(&resource.uri, false).await, Some(Err(_))) {
                    continue;
                }
                if count > 0 {
                    json.push(b',');
                }
                serde_json::to_writer(&mut json, resource).expect("list entries serialize");
                count += 1;
            }
            if let Some(after) = listed.next {
                let after = self.veiled(&template.access, after).await?;
                next = Some(Position::write(template.key(), Some(&after)));
                break;
            }
        }
        Ok(self.page(kind, Entries::new(json), next.as_deref()))
    }

    /// Where rules thin out what a lister gave, its place in the list may name what they denied.
    async fn veiled(&self, template: &Access, place: String) -> Result<String, RpcError> {
        if !template.varies_by_call() {
            return Ok(place);
        }
        let binding = self.name("list position", template, &template.key, &[]);
        let sealed =
            self.engine.sealer().seal(&[&binding], place.as_bytes(), CURSOR_LIFETIME).await;
        sealed.map_err(StoreError::into_rpc)
    }

    async fn unveiled(&self, template: &Access, place: &str) -> Result<String, RpcError> {
        if !template.varies_by_call() {
            return Ok(place.into());
        }
        let binding = self.name("list position", template, &template.key, &[]);
        match self.engine.sealer().open(&[&binding], place).await.map_err(StoreError::into_rpc)? {
            Unsealed::Valid(place, _) => String::from_utf8(place).map_err(|_| invalid_cursor()),
            Unsealed::Expired | Unsealed::Invalid => Err(invalid_cursor()),
        }
    }
}

/// A place in `resources/list`: a template, or nothing for the fixed resources, and then a space
/// and what to resume after. No template holds a space.
struct Position;

impl Position {
    fn write(template: &str, after: Option<&str>) -> String {
        after.map_or_else(|| template.to_owned(), |after| format!("{template} {after}"))
    }

    fn parse(position: Option<&str>) -> (&str, Option<&str>) {
        let position = position.unwrap_or_default();
        position
            .split_once(' ')
            .map_or((position, None), |(template, after)| (template, Some(after)))
    }
}
