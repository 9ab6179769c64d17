//! Page cursors.
//!
//! A cursor names the last item served, so it stays right while items come and go, and on any
//! replica. It is checked, not secret: each page is authorized again.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};

use crate::digest::digest;

const VERSION: &[u8] = b"1";
const CHECK_LEN: usize = 6;
const MAX_LEN: usize = 32 * 1024;

/// A cursor for `position` in `listing`, which names the list and any query that shapes it.
pub fn encode(listing: &str, position: &str) -> String {
    let check = digest([VERSION, listing.as_bytes(), position.as_bytes()]);
    BASE64_URL_SAFE_NO_PAD.encode([&check[..CHECK_LEN], position.as_bytes()].concat())
}

/// The position in a cursor. `None` if the cursor is damaged or belongs to another listing.
pub fn decode(listing: &str, cursor: &str) -> Option<String> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(cursor.get(..cursor.len().min(MAX_LEN))?).ok()?;
    let position = str::from_utf8(bytes.get(CHECK_LEN..)?).ok()?;
    (encode(listing, position) == cursor).then(|| position.to_owned())
}
