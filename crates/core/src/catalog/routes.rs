//! The templates that could match an address, found by how it starts.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Listing;
use crate::define::TemplateEntry;

pub(super) struct Routes {
    /// Places in the listing.
    by_prefix: HashMap<Box<str>, Vec<usize>>,
    prefix_lengths: BTreeSet<usize>,
}

impl Routes {
    pub fn of(templates: &Listing<TemplateEntry>) -> Self {
        let mut by_prefix = HashMap::<Box<str>, Vec<_>>::default();
        for (place, entry) in templates.iter().enumerate() {
            by_prefix.entry(entry.item.template.prefix().into()).or_default().push(place);
        }
        Self { prefix_lengths: by_prefix.keys().map(|it| it.len()).collect(), by_prefix }
    }

    pub fn places_for(&self, uri: &str) -> impl Iterator<Item = usize> {
        let prefixes = self.prefix_lengths.iter().filter_map(|length| uri.get(..*length));
        prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).flatten().copied()
    }
}
