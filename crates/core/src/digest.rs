//! One hash for everything that is bound to several values at once.

use sha2::{Digest, Sha256};

/// Hashes `parts` so that no two lists of them share an input.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}
