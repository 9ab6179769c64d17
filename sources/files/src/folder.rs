//! A folder's settings, and the items that serve it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use toolweir::handler::{Handler, IntoOutput};
use toolweir::{Args, Error, Item, Limits, Tool, ToolError, ToolResult};

use crate::hidden::{Hidden, Reserved};
use crate::root::Root;
use crate::tools::{change, list, read, search};
use crate::watch::Watches;
use crate::{View, Visit, resources};

/// The settings of a folder to serve.
#[derive(Debug, Clone)]
#[must_use]
pub struct Folder {
    name: String,
    root: PathBuf,
    write: bool,
    shared: bool,
    stays: bool,
    exclude: Vec<String>,
    reveal: Vec<String>,
    encoding: Option<String>,
    reserved: Vec<(Reserved, PathBuf)>,
}

impl Folder {
    /// The folder `root` as the source `name`. With `{tenant}` in it, each tenant has its own.
    pub fn new(name: impl Into<String>, root: impl Into<PathBuf>) -> Self {
        let (write, shared, exclude, reveal, encoding) = Default::default();
        // It holds the server's environment and memory.
        let reserved = vec![(Reserved::Folder, "/proc".into())];
        let (name, root) = (name.into(), root.into());
        Self { name, root, write, shared, stays: false, exclude, reveal, encoding, reserved }
    }

    /// The source's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The root, as it was given.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Adds the tools that write and edit.
    pub fn write(self, write: bool) -> Self {
        Self { write, ..self }
    }

    /// Declares that every tenant may see this one folder.
    pub fn shared(self, shared: bool) -> Self {
        Self { shared, ..self }
    }

    /// Refuses calls while a link leads the root elsewhere than when it was opened.
    pub fn stay_in_place(self, stays: bool) -> Self {
        Self { stays, ..self }
    }

    /// Hides what these patterns match. They are written as in `.gitignore`.
    pub fn exclude(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.exclude.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Serves what these patterns match even if it looks like a secret.
    pub fn reveal(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.reveal.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Names the encoding of text without a byte order mark, such as `windows-1252`. The default
    /// is UTF-8.
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Self { encoding: Some(label.into()), ..self }
    }

    /// Hides a file of the server's own, which need not exist yet, and those that are named after
    /// it, such as `store.db-wal` and `audit.jsonl.1`.
    pub fn protect_file(self, path: impl Into<PathBuf>) -> Self {
        self.reserve(Reserved::File, path.into())
    }

    /// Hides a folder of the server's own, if it is inside the root.
    pub fn protect_folder(self, path: impl Into<PathBuf>) -> Self {
        self.reserve(Reserved::Folder, path.into())
    }

    /// Refuses writes within a folder.
    pub fn read_only(self, path: impl Into<PathBuf>) -> Self {
        self.reserve(Reserved::ReadOnly, path.into())
    }

    fn reserve(mut self, how: Reserved, path: PathBuf) -> Self {
        self.reserved.push((how, path));
        self
    }

    /// Checks the settings, and that the folder is there.
    pub fn open(self) -> Result<Files, Error> {
        let name = self.name.clone();
        let settings = self.settings().map_err(|it| Error::Setting(format!("{name}: {it}")))?;
        Ok(Files(Arc::new(settings)))
    }

    fn settings(self) -> Result<Settings, String> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if self.name.is_empty() || !self.name.bytes().all(is_plain) {
            return Err("a source's name must be letters, digits, `_` and `-`".into());
        }
        let encoding = self.encoding.map_or(Ok(encoding_rs::UTF_8), |label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                format!("{label:?} is not an encoding; try \"utf-8\" or \"windows-1252\"")
            })
        })?;
        let root = Root::new(&self.root, self.stays)?;
        if self.shared && root.is_per_tenant() {
            return Err("a root with {tenant} in it cannot also be shared".into());
        }
        let hidden = Hidden::new(&self.exclude, &self.reveal, self.reserved)?;
        let Self { name, write, shared, .. } = self;
        Ok(Settings { name, root, hidden, encoding, write, shared, watches: Watches::default() })
    }
}

pub(crate) struct Settings {
    pub name: String,
    pub root: Root,
    pub hidden: Hidden,
    pub encoding: &'static Encoding,
    pub watches: Watches,
    write: bool,
    shared: bool,
}

/// A folder that is ready to serve. Clones are cheap.
#[derive(Clone)]
pub struct Files(pub(crate) Arc<Settings>);

impl Files {
    /// The source's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The root as it was written but absolute, or the folder that holds those of the tenants.
    pub fn root(&self) -> &Path {
        self.0.root.base()
    }

    /// Whether it has the tools that write and edit.
    pub fn is_writable(&self) -> bool {
        self.0.write
    }

    /// Whether each tenant has a folder of its own.
    pub fn is_per_tenant(&self) -> bool {
        self.0.root.is_per_tenant()
    }

    /// The folder as no caller in particular sees it: secrets are hidden, but no rule applies.
    pub fn view(&self) -> Result<View, ToolError> {
        View::open(self, None, None, &Limits::default())
    }

    /// The tools and the resource template, to add to a server.
    pub fn items(&self) -> Vec<Item> {
        let read = self.brief_tool("read", read::DESCRIPTION, read::read);
        self.items_reading_with(read)
    }

    /// The same, with another tool in place of `N_read`.
    pub fn items_reading_with(&self, read: Item) -> Vec<Item> {
        let mut items = vec![
            self.read_tool("list", list::DESCRIPTION, list::list),
            read,
            self.read_tool("search", search::DESCRIPTION, search::search),
            self.claim(resources::template(self)),
        ];
        if self.0.write {
            items.extend(change::tools(self).map(|tool| self.claim(tool.closed_world())));
        }
        items
    }

    /// The tool `N_{verb}`, which runs `work` on a thread that may block.
    pub fn read_tool<A, O>(
        &self,
        verb: &str,
        description: &str,
        work: impl Fn(&View, A) -> Result<O, ToolError> + Clone + Send + Sync + 'static,
    ) -> Item
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        O: IntoOutput<ToolResult> + Send + 'static,
    {
        let files = self.clone();
        let handler = move |visit: Visit, Args(arguments): Args<A>| {
            let work = work.clone();
            visit.run(&files, move |view| work(&view, arguments))
        };
        self.tool(verb, description, handler)
    }

    /// The same, by way of [`Visit::run_briefly`].
    pub fn brief_tool<A, O>(
        &self,
        verb: &str,
        description: &str,
        work: fn(&View, &A) -> Result<O, ToolError>,
    ) -> Item
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        O: IntoOutput<ToolResult> + Send + 'static,
    {
        let files = self.clone();
        self.tool(verb, description, move |visit: Visit, Args(arguments): Args<A>| {
            visit.run_briefly(files.clone(), move |view| work(view, &arguments))
        })
    }

    fn tool<T>(&self, verb: &str, description: &str, handler: impl Handler<T, ToolResult>) -> Item {
        let tool = Tool::read(format!("{}_{verb}", self.name()), handler);
        self.claim(tool.description(description).closed_world())
    }

    /// Makes an item part of this source. Its handlers must reach the folder through [`Visit`].
    pub fn claim(&self, item: impl Into<Item>) -> Item {
        let item = item.into().source(self.name()).backend(&self.0.root.to_string());
        // A `Visit` keeps tenants apart only if the root does, so it does not vouch for that itself.
        if self.0.shared || self.is_per_tenant() { item.shared() } else { item }
    }
}
