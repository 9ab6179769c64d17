//! A handler together with the guards in front of it.

use std::any::TypeId;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::HashMap;
use serde_json::Value;
use toolweir_protocol::Completion;
use toolweir_protocol::headers::MirroredParam;

use super::{Common, Route};
use crate::access::{Access, Scope};
use crate::engine::Settings;
use crate::handler::{Erased, Needs, Role};
use crate::policy::Compiled;
use crate::reload::Terms;
use crate::schema::generate::Described;
use crate::schema::shape::Shape;
use crate::schema::{Formats, Schema};
use crate::{Error, Limits, ToolError};

/// What the pipeline needs in order to run one handler.
pub(crate) struct Operation<O> {
    pub handler: Erased<O>,
    pub access: Arc<Access>,
    pub input: Input,
    pub mirrored: Vec<MirroredParam>,
    pub timeout: Duration,
    /// Whether its last commit was one write to the server's store, and nothing else.
    pub only_wrote: AtomicBool,
}

pub(super) const NO_OBJECT: &str = r#"its "type" must be "object""#;

pub(super) type MakeSchema = Box<dyn FnOnce() -> Value + Send>;
type CompileSchema = Box<dyn FnOnce() -> Result<Schema, String> + Send>;

/// The schema that a handler's arguments are held to.
#[derive(Default)]
pub(crate) enum Input {
    #[default]
    None,
    Compiled(Arc<Schema>),
    Late(Box<LazyLock<Result<Schema, String>, CompileSchema>>),
}

impl Input {
    pub(super) fn late(make: MakeSchema, limits: &Limits) -> Self {
        let limits = limits.clone();
        let compile = move || Schema::new(make(), Formats::AsTheDialectSays, &limits);
        Self::Late(Box::new(LazyLock::new(Box::new(compile))))
    }

    #[inline]
    pub fn schema(&self) -> Result<Option<&Schema>, ToolError> {
        match self {
            Self::None => Ok(None),
            Self::Compiled(schema) => Ok(Some(schema)),
            Self::Late(schema) => LazyLock::force(schema).as_ref().map(Some).map_err(|problem| {
                ToolError::unavailable(format!("This tool's schema cannot be enforced: {problem}"))
            }),
        }
    }
}

/// How a prompt's arguments, or a template's variables, are completed.
pub(crate) struct Completers(pub Vec<(String, Completer)>);

pub(crate) enum Completer {
    Handler(Box<Operation<Completion>>),
    /// The values that the argument's schema lists, if any.
    Choices(Vec<String>),
}

impl<O> Operation<O> {
    /// Checks that a lister or a completer is as careful as the item that it serves.
    pub(super) fn check_sibling<S>(
        &self,
        sibling: &Operation<S>,
        role: Role,
    ) -> Result<(), String> {
        if self.access.shows.iter().all(|kind| sibling.access.shows.contains(kind)) {
            return Ok(());
        }
        Err(format!("its handler takes a `Guard`, so its {role:?} handler must take the same"))
    }
}

impl Completers {
    pub(super) fn check_against<O>(&self, item: &Operation<O>) -> Result<(), String> {
        self.handlers().try_for_each(|completer| item.check_sibling(completer, Role::Completer))
    }

    pub fn handlers(&self) -> impl Iterator<Item = &Operation<Completion>> {
        self.0.iter().filter_map(|(_, completer)| match completer {
            Completer::Handler(handler) => Some(&**handler),
            Completer::Choices(_) => None,
        })
    }

    pub fn offer_anything(&self) -> bool {
        self.0.iter().any(|(_, it)| !matches!(it, Completer::Choices(none) if none.is_empty()))
    }
}

/// Checks definitions and compiles their schemas, each only once.
pub(crate) struct Compiler<'a> {
    settings: &'a Settings,
    terms: &'a Terms,
    schemas: HashMap<Origin, Arc<Schema>>,
    /// Whether any handler sends log messages.
    pub logs: bool,
}

/// What a schema is made from.
#[derive(PartialEq, Eq, Hash)]
enum Origin {
    Input(TypeId),
    Output(TypeId),
    Written(String),
}

impl<'a> Compiler<'a> {
    pub fn new(settings: &'a Settings, terms: &'a Terms) -> Result<Self, Error> {
        let mut compiler = Self { settings, terms, schemas: HashMap::default(), logs: false };
        for rule in &terms.policy.rules {
            if let Some(check) = &rule.check {
                compiler.check_needs(&check.needs, Role::Check).map_err(|it| rule.invalid(it))?;
            }
        }
        Ok(compiler)
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.terms.limits
    }

    fn check_needs(&mut self, needs: &Needs, role: Role) -> Result<(), String> {
        if let Some((_, name)) = needs.states.iter().find(|(id, _)| !self.settings.has_state(*id)) {
            return Err(format!(
                "it takes `State<{name}>`, but `with_state` was given no such value"
            ));
        }
        if let Some((home, name)) = needs.roles.iter().find(|(home, _)| *home != role) {
            return Err(format!("`{name}` belongs in a {home:?} handler"));
        }
        if matches!(role, Role::Completer | Role::Lister)
            && (needs.ask || needs.arguments.is_some())
        {
            return Err(format!("a {role:?} handler can take neither `Ask` nor `Args`"));
        }
        if role == Role::Check && needs.ask {
            return Err("its check cannot take `Ask`".into());
        }
        if needs.repeats_arguments {
            return Err("it takes `Args` twice; join the types with `#[serde(flatten)]`".into());
        }
        self.logs |= needs.log;
        Ok(())
    }

    /// A handler that takes no validated input yet.
    pub(super) fn operation<O>(
        &mut self,
        handler: Erased<O>,
        role: Role,
        effect: bool,
        common: &Common,
    ) -> Result<Operation<O>, String> {
        let needs = &handler.needs;
        self.check_needs(needs, role)?;
        if needs.prepares && !effect {
            return Err("it returns a `Commit`, so define it with `Tool::effect`".into());
        }
        if effect && needs.ask && !needs.prepares {
            return Err(
                "an effect that asks runs several times, so it must act in a `Commit`".into()
            );
        }
        let timeout = common.timeout.unwrap_or(self.terms.limits.timeout).min(Limits::LONGEST);
        let source = common.source.as_ref().unwrap_or(&self.settings.identity.name);
        let policy = &self.terms.policy;
        let rules = match &common.route {
            Route::Behind(dispatcher) => policy.rules_for(&[&common.key, dispatcher], source),
            Route::Dispatcher(_) => policy.rules_for_front(&common.key, source, false),
            Route::Listed if needs.lists => policy.rules_for_front(&common.key, source, true),
            Route::Listed => policy.rules_for(&[&common.key], source),
        };
        let is_template = role != Role::Prompt && common.key.contains('{');
        let decides =
            |rule: &&Arc<Compiled>| rule.decides_alone(is_template, common.object.is_some());
        let access = Arc::new(Access {
            key: Arc::clone(&common.key),
            source: source.as_str().into(),
            backend: Arc::clone(&common.backend),
            scope: Scope::new(source, effect),
            deciding: rules.iter().filter(decides).cloned().collect(),
            rules_read_arguments: rules.iter().any(|it| {
                [&it.require, &it.confirm].into_iter().flatten().any(|it| it.reads("args"))
            }),
            rules,
            shows: needs.objects.clone(),
            object: common.object.clone(),
            within: common.within.clone(),
            suits_tenants: common.shared || needs.identity,
        });
        let (input, mirrored, only_wrote) = Default::default();
        Ok(Operation { handler, access, input, mirrored, timeout, only_wrote })
    }

    /// The schema of a handler's arguments: the one `written`, or else that of their type.
    pub(super) fn input(
        &mut self,
        written: Option<Value>,
        described: Option<Described>,
    ) -> Result<Arc<Schema>, String> {
        #[derive(schemars::JsonSchema)]
        struct NoArguments {}

        let compiled = match written {
            Some(schema) if schema["type"] != "object" => Err(NO_OBJECT.into()),
            Some(schema) => self.written(schema),
            None => {
                let described = described.unwrap_or_else(Described::of::<NoArguments>);
                self.once(Origin::Input(described.id), |it| {
                    Schema::of_input(described.input()?, it)
                })
            }
        };
        compiled.map_err(|problem| format!("input schema: {problem}"))
    }

    /// The schema of a tool's structured content, if it has one.
    pub(super) fn output(
        &mut self,
        written: Option<Value>,
        described: Option<Described>,
    ) -> Result<Option<Arc<Schema>>, String> {
        let compiled = match (written, described) {
            (Some(schema), _) if !schema.is_object() => Err("it must be a JSON object".into()),
            (Some(schema), _) => self.written(schema),
            (None, Some(described)) => self.once(Origin::Output(described.id), |limits| {
                Schema::new(described.output(), Formats::AsTheDialectSays, limits)
            }),
            (None, None) => return Ok(None),
        };
        compiled.map(Some).map_err(|problem| format!("output schema: {problem}"))
    }

    fn written(&mut self, schema: Value) -> Result<Arc<Schema>, String> {
        let origin = Origin::Written(schema.to_string());
        self.once(origin, |limits| Schema::new(schema, Formats::AsTheDialectSays, limits))
    }

    fn once(
        &mut self,
        origin: Origin,
        compile: impl FnOnce(&Limits) -> Result<Schema, String>,
    ) -> Result<Arc<Schema>, String> {
        if let Some(schema) = self.schemas.get(&origin) {
            return Ok(Arc::clone(schema));
        }
        let schema = Arc::new(compile(&self.terms.limits)?);
        self.schemas.insert(origin, Arc::clone(&schema));
        Ok(schema)
    }

    /// A completer for each of `names`: the author's, or else the choices in `schema`.
    pub(super) fn completers(
        &mut self,
        names: &[&str],
        mut handlers: Vec<(String, Erased<Completion>)>,
        schema: Option<&Value>,
        common: &Common,
    ) -> Result<Completers, String> {
        let mut completers = Vec::new();
        for name in names {
            let completer = match handlers.extract_if(.., |(key, _)| key == name).last() {
                Some((_, handler)) => Completer::Handler(
                    self.operation(handler, Role::Completer, false, common)?.into(),
                ),
                None => {
                    let choices = schema.map(|it| Shape::of(it).member(it, name).choices());
                    Completer::Choices(choices.into_iter().flatten().map(String::from).collect())
                }
            };
            completers.push((name.to_string(), completer));
        }
        match handlers.first() {
            Some((name, _)) => Err(format!("it has no argument {name:?} to complete")),
            None => Ok(Completers(completers)),
        }
    }
}
