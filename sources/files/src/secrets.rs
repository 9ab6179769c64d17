//! What looks like a secret, by its name or by how it starts.

use encoding_rs::Encoding;
use memchr::memmem;

const SECRET_NAMES: [&str; 21] = [
    ".git",
    ".hg",
    ".svn",
    ".jj",
    ".ssh",
    ".gnupg",
    ".aws",
    ".envrc",
    ".netrc",
    "_netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    ".npmrc",
    // Hosts keep their other servers' tokens in these.
    ".mcp.json",
    "mcp.json",
    ".claude.json",
    "settings.local.json",
    "claude_desktop_config.json",
    ".codex",
    ".gemini",
];
const SECRET_EXTENSIONS: [&str; 9] =
    ["env", "pem", "key", "p8", "p12", "pfx", "ppk", "jks", "keystore"];
const KEY_PREFIXES: [&str; 5] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "ssh_host_"];
/// The endings of `.env` files that are there to be shared.
const SAMPLES: [&str; 4] = ["example", "sample", "template", "dist"];
/// A copy is as secret as its original.
const COPIES: [&str; 6] = ["bak", "backup", "old", "orig", "save", "swp"];

/// Whether a file or a folder with this name is hidden unless it is revealed.
pub fn is_secret(name: &str) -> bool {
    let name = name.trim_matches('#').trim_end_matches('~');
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_among =
        |known: &[&str], text: &str| known.iter().any(|it| it.eq_ignore_ascii_case(text));
    let starts = |known: &[&str]| {
        known.iter().any(|it| name.get(..it.len()).is_some_and(|start| is_among(&[it], start)))
    };
    is_among(&SECRET_NAMES, name)
        || is_among(&SECRET_EXTENSIONS, extension)
        || (starts(&[".env.", ".env-", ".env_"]) && !is_among(&SAMPLES, extension))
        || (starts(&KEY_PREFIXES) && extension.is_empty())
        || (is_among(&COPIES, extension) && is_secret(stem))
}

/// Whether a file that starts with `head` is a private key, and not text that mentions one.
pub(crate) fn is_private_key(head: &[u8]) -> bool {
    let decoded = Encoding::for_bom(head).map(|(encoding, _)| encoding.decode(head).0);
    let mut head = decoded.as_deref().map_or(head, str::as_bytes).trim_ascii_start();
    while let Some(end) = head.starts_with(b"#").then(|| memchr::memchr(b'\n', head)).flatten() {
        head = head[end..].trim_ascii_start();
    }
    let has = |needle: &str| memmem::find(head, needle.as_bytes()).is_some();
    let starts = |start: &str| head.starts_with(start.as_bytes());
    ((starts("-----BEGIN ") || starts("Bag Attributes")) && has(" PRIVATE KEY"))
        || starts("PuTTY-User-Key-File-")
        || (starts("{") && has("\"-----BEGIN PRIVATE KEY-----\\n"))
}
