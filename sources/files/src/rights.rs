//! Who may use a file that takes another's place.

use std::fs::File;
use std::io;

/// Gives `new` the permissions of `old`, and its owner and extended attributes as far as this user
/// can.
pub fn keep_rights(new: &File, old: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};

        use xattr::FileExt;
        /// Without it, the same mode would give other rights.
        const ACCESS_LIST: &str = "system.posix_acl_access";

        let give = |user| fchown(new, user, Some(metadata.gid()));
        // Only root can give a file away, but anyone can give it a group that they are in.
        let _ = give(Some(metadata.uid())).or_else(|_| give(None));
        let _ = new.remove_xattr(ACCESS_LIST);
        for name in old.list_xattr().into_iter().flatten() {
            let copied =
                old.get_xattr(&name).and_then(|it| new.set_xattr(&name, &it.unwrap_or_default()));
            if name == ACCESS_LIST {
                copied?;
            }
        }
    }
    new.set_permissions(metadata.permissions())
}
