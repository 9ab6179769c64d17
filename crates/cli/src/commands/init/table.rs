//! One source's table, as text.

use serde::Serialize;

#[derive(Serialize)]
pub struct Table {
    /// As in `[kind.name]`.
    pub kind: &'static str,
    pub name: String,
    /// What was found, for the report.
    pub found: String,
    /// Why it cannot work yet. The table is then commented out.
    pub obstacle: Option<String>,
    #[serde(skip)]
    lines: Vec<String>,
    #[serde(skip)]
    hidden: Vec<String>,
    #[serde(skip)]
    about: &'static str,
}

impl Table {
    /// `about` is the comment above it.
    pub fn new(kind: &'static str, name: &str, found: &str, about: &'static str) -> Self {
        Self {
            kind,
            name: name.into(),
            found: found.into(),
            obstacle: None,
            lines: Vec::new(),
            hidden: Vec::new(),
            about,
        }
    }

    /// Adds lines as they are.
    pub fn toml(mut self, lines: &str) -> Self {
        self.lines.extend(lines.lines().map(|it| it.trim_start().into()));
        self
    }

    pub fn text(self, key: &str, value: &str) -> Self {
        self.toml(&format!("{key} = {}", string(value)))
    }

    /// The path must be relative, with `/` between its names.
    pub fn path(self, key: &str, path: &str) -> Self {
        let is_misread = path.starts_with(|it: char| it == '~' || it.is_whitespace());
        self.text(key, &format!("{}{path}", if is_misread { "./" } else { "" }))
    }

    /// Adds TOML strings to a command's `hidden_paths`.
    pub fn hiding(mut self, paths: impl IntoIterator<Item = String>) -> Self {
        self.hidden.extend(paths);
        self
    }

    /// The first obstacle is the one that is given.
    pub fn unless(self, obstacle: Option<impl Into<String>>) -> Self {
        let one_line = |it: String| it.replace(char::is_control, " ");
        Self { obstacle: self.obstacle.or(obstacle.map(Into::into).map(one_line)), ..self }
    }

    pub fn render(&self) -> String {
        let header = format!("[{}.{}]", self.kind, self.name);
        let off = if self.obstacle.is_some() { "# " } else { "" };
        let hidden = (!self.hidden.is_empty())
            .then(|| format!("hidden_paths = [{}]", self.hidden.join(", ")));
        let lines = [&header]
            .into_iter()
            .chain(&self.lines)
            .chain(&hidden)
            .map(|it| format!("{off}{it}\n"));
        let obstacle = self.obstacle.iter().map(|it| format!("# Off: {it}.\n"));
        format!("# {}\n{}", self.about, String::from_iter(obstacle.chain(lines)))
    }
}

/// A TOML string on one line, in which no variable is read.
pub fn string(text: &str) -> String {
    // TOML has all of JSON's escapes, and needs one more.
    serde_json::json!(text.replace("${", "$${")).to_string().replace('\x7f', "\\u007f")
}
