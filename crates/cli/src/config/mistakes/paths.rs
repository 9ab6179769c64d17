//! Advice on paths that lead nowhere, such as those written for Windows. None is resolved otherwise.

use std::path::Path;

use super::outline::{Entry, Outline, Step};
use super::{Mistake, spelling};

/// If one of these leads nowhere, the start fails and its error has the advice.
const OPENED_AT_START: [&str; 4] = ["dir", "env_file", "root", "spec"];
const OTHER_PATHS: &str =
    "ca_file cwd exclude hidden_paths path read_paths reveal tls_cert tls_key url write_paths";

impl Outline<'_> {
    /// The paths that stop nothing at the start, but are unlikely to mean what their author did.
    pub fn doubtful_paths(&self, folder: &Path) -> impl Iterator<Item = Mistake> {
        self.entries.iter().filter_map(move |entry| {
            let advice =
                entry.path_advice().filter(|_| !OPENED_AT_START.contains(&entry.name()))?;
            if folder.join(entry.as_path()?).exists() {
                return None;
            }
            let message = format!("{} looks like a Windows path", self.shown_path(&entry.path));
            Some(self.in_value(entry, message, Some(advice.into())))
        })
    }

    /// Suggests a neighbour of a file or a folder that is not there.
    pub(super) fn similar_path(&self, entry: &Entry) -> Option<String> {
        const MOST_NEIGHBOURS: usize = 1000;
        let written = entry.as_path().filter(|_| OPENED_AT_START.contains(&entry.name()))?;
        let path = Path::new(".").join(self.file.parent()?).join(written);
        let neighbours = path.parent().filter(|_| !path.exists())?.read_dir().ok()?.flatten();
        let names = neighbours.take(MOST_NEIGHBOURS).flat_map(|it| it.file_name().into_string());
        let names = Vec::from_iter(names);
        let name = spelling::nearest(path.file_name()?.to_str()?, names.iter().map(|it| &**it))?;
        Some(format!("did you mean {name:?}, in the same folder?"))
    }
}

impl Entry {
    fn as_path(&self) -> Option<&str> {
        let (text, name) = (self.text()?, self.name());
        let is_path = OPENED_AT_START.contains(&name)
            || OTHER_PATHS.split(' ').any(|it| it == name)
            || matches!(&self.path[..], [_, _, Step::Key(key), Step::Item(0)] if key == "argv");
        let text = text.strip_prefix("sqlite://").or(text.strip_prefix("sqlite:")).unwrap_or(text);
        (is_path && !text.contains("://")).then_some(text)
    }

    pub(super) fn path_advice(&self) -> Option<&'static str> {
        let path = self.as_path()?;
        let is_pattern = matches!(self.name(), "exclude" | "reveal");
        // Before punctuation, a backslash may well be a pattern's escape.
        let starts_name = |it: &str| it.starts_with(char::is_alphanumeric);
        let advice = if path.trim_end_matches('\n').contains(char::is_control) {
            r#"between " and ", \n, \t and the like are control characters; write a Windows path with /, or between ' and '"#
        } else if cfg!(windows) && !is_pattern {
            return None;
        } else if matches!(path.as_bytes(), [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic())
        {
            "this system has no drive letters; write a path from / or from the config's folder"
        } else if path.split('\\').skip(1).any(|it| !is_pattern || starts_name(it)) {
            "a backslash does not part folders here; write / in its place, which Windows takes too"
        } else {
            return None;
        };
        self.shape_of_key().map(|_| advice)
    }
}
