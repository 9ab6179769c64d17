//! Resources, singly and by template.

use serde_json::Value;
use toolweir_protocol::json::JsonType;
use toolweir_protocol::uri_template::{Matched, UriTemplate};
use toolweir_protocol::{
    Annotations, CacheHint, CacheScope, Completion, ResourceContents, ResourceInfo, TemplateInfo,
};

use super::operation::Input;
use super::{Common, Compiler, Completers, Operation};
use crate::catalog::Entry;
use crate::changes::Feed;
use crate::handler::{Erased, Handler, ResourcePage, Role};
use crate::schema::shape::Shape;
use crate::{Changes, Following, ToolError};

/// Data at one fixed address.
pub struct Resource {
    pub(super) info: ResourceInfo,
    pub(super) common: Common,
    reading: Reading,
}

/// Data at every address that fits an RFC 6570 template.
pub struct ResourceTemplate {
    pub(super) info: TemplateInfo,
    pub(super) common: Common,
    reading: Reading,
    input_schema: Option<Value>,
    lister: Option<Erased<ResourcePage>>,
    completers: Vec<(String, Erased<Completion>)>,
}

struct Reading {
    handler: Erased<Vec<ResourceContents>>,
    cache: CacheHint,
    subscribable: bool,
    feed: Option<Feed>,
}

/// A resource or a template, as `resources/read` and subscriptions need it.
pub(crate) struct Readable {
    pub operation: Operation<Vec<ResourceContents>>,
    pub mime_type: Option<String>,
    pub cache: CacheHint,
    pub subscribable: bool,
    pub feed: Option<Feed>,
}

pub(crate) struct TemplateEntry {
    pub readable: Readable,
    pub template: UriTemplate,
    pub lister: Option<Operation<ResourcePage>>,
    pub completers: Completers,
    /// The variables that the handler takes as lists.
    lists: Vec<String>,
}

macro_rules! reading_options {
    ($($item:ident)*) => {$(
        impl $item {
            /// Sets the media type, for contents that name none themselves.
            #[must_use]
            pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
                self.info.mime_type = Some(mime_type.into());
                self
            }

            /// Adds hints for the host.
            #[must_use]
            pub fn annotations(mut self, annotations: Annotations) -> Self {
                self.info.annotations = Some(annotations);
                self
            }

            /// Lets clients cache what they read. It stays private, whatever is set here, if the
            /// handler looks at its caller or the caller has a credential.
            #[must_use]
            pub fn cache(mut self, hint: CacheHint) -> Self {
                self.reading.cache = hint;
                self
            }

            /// Lets clients subscribe. Announce each change through [`Changes`].
            #[must_use]
            pub fn subscribable(mut self) -> Self {
                self.reading.subscribable = true;
                self
            }

            /// Lets clients subscribe, and watches the backend for as long as any of them does.
            ///
            /// `start` sets the watch up and returns the future that announces changes. No
            /// subscription is acknowledged until it has, so none misses a change.
            #[must_use]
            pub fn watch<S, R>(mut self, start: impl Fn(Changes) -> S + Send + Sync + 'static) -> Self
            where
                S: Future<Output = Result<R, ToolError>> + Send + 'static,
                R: Future<Output = ()> + Send + 'static,
            {
                self.reading.feed = Some(Feed::new(start));
                self.subscribable()
            }
        }
    )*};
}

reading_options!(Resource ResourceTemplate);

impl Reading {
    fn new<T>(handler: impl Handler<T, Vec<ResourceContents>>) -> Self {
        let (cache, subscribable, feed) = (CacheHint::default(), false, None);
        Self { handler: Erased::new(handler), cache, subscribable, feed }
    }

    fn compile(
        self,
        compiler: &mut Compiler<'_>,
        mime_type: Option<String>,
        common: &Common,
    ) -> Result<Readable, String> {
        let Self { handler, mut cache, subscribable, feed } = self;
        if handler.needs.caller {
            cache.scope = CacheScope::Private;
        }
        let operation = compiler.operation(handler, Role::Resource, false, common)?;
        Ok(Readable { operation, mime_type, cache, subscribable, feed })
    }
}

impl Resource {
    /// A resource at `uri`, whose contents the handler gives.
    #[track_caller]
    pub fn new<T>(
        uri: impl Into<String>,
        name: impl Into<String>,
        handler: impl Handler<T, Vec<ResourceContents>>,
    ) -> Self {
        let info = ResourceInfo::new(uri, name);
        Self { common: Common::here(&info.uri), info, reading: Reading::new(handler) }
    }

    pub(crate) fn compile(self, compiler: &mut Compiler<'_>) -> Result<Entry<Readable>, String> {
        let Self { info, common, reading } = self;
        let scheme = info.uri.split_once(':').map_or("", |(scheme, _)| scheme);
        if !scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            || !scheme.bytes().all(|c| c.is_ascii_alphanumeric() || b"+-.".contains(&c))
            || info.uri.contains(|c: char| c.is_whitespace() || c.is_control())
        {
            return Err("its address must be a URI with a scheme and no spaces".into());
        }
        if reading.handler.needs.arguments.is_some() || info.uri.contains('{') {
            return Err("it has variables, so define it with `ResourceTemplate::new`".into());
        }
        let readable = reading.compile(compiler, info.mime_type.clone(), &common)?;
        Ok(Entry::new(&info, readable.operation.access.clone(), readable))
    }
}

impl ResourceTemplate {
    /// A template whose variables are the fields of the handler's `Args<T>`.
    #[track_caller]
    pub fn new<T>(
        uri_template: impl Into<String>,
        name: impl Into<String>,
        handler: impl Handler<T, Vec<ResourceContents>>,
    ) -> Self {
        let (uri_template, name) = (uri_template.into(), name.into());
        Self {
            common: Common::here(&uri_template),
            info: TemplateInfo { uri_template, name, ..TemplateInfo::default() },
            reading: Reading::new(handler),
            input_schema: None,
            lister: None,
            completers: Vec::new(),
        }
    }

    /// Validates the variables with this JSON Schema in place of the handler's `Args<T>`.
    #[must_use]
    pub fn input_schema(self, schema: Value) -> Self {
        Self { input_schema: Some(schema), ..self }
    }

    /// Adds the template's resources to `resources/list`. The handler can take a
    /// [`Page`](crate::handler::Page).
    #[must_use]
    pub fn list<T>(self, handler: impl Handler<T, ResourcePage>) -> Self {
        Self { lister: Some(Erased::new(handler)), ..self }
    }

    /// Like [`Self::watch`], for a backend that is too large to watch whole, or that differs by
    /// caller. `start` runs for each listener, and only that listener hears what it announces.
    #[must_use]
    pub fn watch_each<S, R>(
        mut self,
        start: impl Fn(Changes, Following) -> S + Send + Sync + 'static,
    ) -> Self
    where
        S: Future<Output = Result<R, ToolError>> + Send + 'static,
        R: Future<Output = ()> + Send + 'static,
    {
        self.reading.feed = Some(Feed::for_each(start));
        self.subscribable()
    }

    /// Suggests values for a variable. One that is an enum is completed without this.
    #[must_use]
    pub fn complete<T>(
        mut self,
        variable: impl Into<String>,
        handler: impl Handler<T, Completion>,
    ) -> Self {
        self.completers.push((variable.into(), Erased::new(handler)));
        self
    }

    pub(crate) fn compile(
        self,
        compiler: &mut Compiler<'_>,
    ) -> Result<Entry<TemplateEntry>, String> {
        let Self { info, common, reading, input_schema, lister, completers } = self;
        let template = UriTemplate::parse(&info.uri_template).map_err(|it| it.to_string())?;
        let variables: Vec<&str> = template.variables().collect();
        let described = reading.handler.needs.arguments;
        let takes_input = input_schema.is_some() || described.is_some();
        let input = takes_input.then(|| compiler.input(input_schema, described)).transpose()?;
        let schema = input.as_ref().map(|schema| schema.listed());
        let lists = schema.map_or(Ok(Vec::new()), |schema| list_variables(schema, &variables))?;
        let completers = compiler.completers(&variables, completers, schema, &common)?;

        let lister =
            lister.map(|it| compiler.operation(it, Role::Lister, false, &common)).transpose()?;
        let mut readable = reading.compile(compiler, info.mime_type.clone(), &common)?;
        readable.operation.input = input.map_or(Input::None, Input::Compiled);
        completers.check_against(&readable.operation)?;
        lister.iter().try_for_each(|it| readable.operation.check_sibling(it, Role::Lister))?;
        let access = readable.operation.access.clone();
        let entry = TemplateEntry { readable, template, lister, completers, lists };
        Ok(Entry::new(&info, access, entry))
    }
}

/// Checks that a template's variables and its handler's arguments agree, and says which are lists.
fn list_variables(schema: &Value, variables: &[&str]) -> Result<Vec<String>, String> {
    let shape = Shape::of(schema);
    let types = |name: &str| shape.member(schema, name).types();
    if let Some(name) = variables.iter().find(|name| types(name).is_empty()) {
        return Err(format!("its handler has no argument for the variable {name:?}"));
    }
    let unfilled = |name: &&str| shape.requires(name) && !variables.contains(name);
    if let Some(name) = shape.member_names().into_iter().find(unfilled) {
        return Err(format!("it has no variable for its handler's argument {name:?}"));
    }
    let is_list = |name: &&&str| {
        types(name).contains(JsonType::Array) && !types(name).contains(JsonType::String)
    };
    Ok(variables.iter().filter(is_list).map(ToString::to_string).collect())
}

impl TemplateEntry {
    /// The variables that `uri` gives this template, as an object, if it fits.
    pub fn variables(&self, uri: &str) -> Option<Value> {
        let matched = self.template.matches(uri, |name| self.lists.iter().any(|it| it == name))?;
        let to_value = |matched| match matched {
            Matched::Text(text) => Value::from(text),
            Matched::List(items) => Value::from(items),
            Matched::Pairs(pairs) => Value::from_iter(pairs),
        };
        Some(matched.into_iter().map(|(name, matched)| (name, to_value(matched))).collect())
    }
}
