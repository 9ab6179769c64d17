//! A CEL expression that is true or false of a call.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, CelNull, CelString};
use cel::common::value::Val;
use cel::{Context, Env, ExecutionError, Program, RuntimeOptions, Value};
use parking_lot::RwLock;
use regex::{Regex, RegexBuilder};
use toolweir_protocol::json::JsonRef;

use super::projection::{Mentions, Projection};
use crate::schema::nearest;
use crate::{Caller, Scopes};

const VARIABLES: [&str; 5] = ["caller", "args", "object", "target", "effect"];
/// The most steps of all the loops in one evaluation, as a caller chooses how long lists are.
const MOST_STEPS: u64 = 100_000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_STEPS));
    env.add_extension(cel::extensions::strings)
        .and(env.add_extension(cel::extensions::sets))
        .and(cel::add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>, id = "matches"))
        .and(cel::add_member_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>))
        .expect("these functions are declared once");
    Arc::new(env)
});

/// The patterns that rules spell out. The library's own `matches` compiles one for each call.
static PATTERNS: RwLock<BTreeMap<String, Regex>> = RwLock::new(BTreeMap::new());

fn pattern(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).size_limit(1 << 20).build()
}

fn matches(text: &CelString<'_>, written: &CelString<'_>) -> Result<CelBool, ExecutionError> {
    let known = PATTERNS.read().get(written.inner()).map(|it| it.is_match(text.inner()));
    let found = known.or_else(|| Some(pattern(written.inner()).ok()?.is_match(text.inner())));
    found.map(CelBool::from).ok_or_else(|| ExecutionError::function_error("matches", "bad pattern"))
}

/// What a condition is evaluated on. A part that is absent is `null`.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub caller: &'a Caller,
    pub target: Option<&'a str>,
    pub effect: bool,
    pub arguments: Option<JsonRef<'a>>,
    pub object: Option<JsonRef<'a>>,
}

pub(crate) struct Condition {
    program: Program,
    variables: Projection,
    /// A caller with every scope has these, which are all that the condition can ask about.
    strings: Vec<String>,
}

impl Condition {
    pub fn compile(text: &str) -> Result<Self, String> {
        let program = ENV.compile(text).map_err(|errors| {
            errors
                .errors
                .first()
                .map(ToString::to_string)
                .unwrap_or_default()
                .replace("ERROR: <input>:", "at ")
        })?;
        let Mentions { mut variables, functions, strings, patterns } =
            Mentions::of(program.expression());
        // Namespaces of functions and the names of types are written as variables are.
        let is_function = |name: &str| {
            let qualified = |space: &String| ENV.function(&format!("{space}.{name}")).is_some();
            ENV.function(name).is_some() || variables.members.keys().any(qualified)
        };
        let is_operator = |name: &str| !name.starts_with(char::is_alphabetic);
        if let Some(name) = functions.iter().find(|it| !is_operator(it) && !is_function(it)) {
            return Err(format!("there is no function `{name}`"));
        }
        let is_namespace = |space: &str| {
            functions.iter().any(|name| ENV.function(&format!("{space}.{name}")).is_some())
        };
        variables.members.retain(|it, _| ENV.types().find_type(it).is_none() && !is_namespace(it));
        known_names(&variables, "", &VARIABLES)?;
        if let Some(caller) = variables.members.get("caller") {
            known_names(caller, "caller.", &Caller::FACTS)?;
        }
        for text in patterns {
            let compiled = pattern(text).map_err(|error| error.to_string())?;
            PATTERNS.write().insert(text.to_owned(), compiled);
        }
        let strings = strings.into_iter().map(String::from).collect();
        Ok(Self { program, variables, strings })
    }

    /// As it was written.
    pub fn text(&self) -> &str {
        self.program.source_info().source.trim()
    }

    /// Whether it mentions this variable.
    pub fn reads(&self, variable: &str) -> bool {
        self.variables.members.contains_key(variable)
    }

    /// Whether it depends on this argument.
    pub fn reads_argument(&self, name: &str) -> bool {
        self.variables.members.get("args").is_some_and(|it| it.reads(name))
    }

    /// Appends all that it can tell of `caller`.
    pub fn write_view_of(&self, caller: &Caller, out: &mut Vec<u8>) {
        if let Some((read, facts)) = self.variables.members.get("caller").zip(caller.facts()) {
            read.write(facts, out);
        }
    }

    /// The error names the fault, and quotes no value.
    pub fn evaluate(&self, scene: Scene<'_>) -> Result<bool, String> {
        let with_every_scope;
        let mut caller = scene.caller;
        if *caller.scopes() == Scopes::All
            && self.variables.members.get("caller").is_some_and(|it| it.reads("scopes"))
        {
            with_every_scope = caller.clone().with_scopes(Scopes::only(&self.strings));
            caller = &with_every_scope;
        }
        let mut context = Context::with_env(Arc::clone(&ENV));
        for (name, read) in &self.variables.members {
            let value: Option<Box<dyn Val>> = match name.as_str() {
                "caller" => caller.facts().map(|it| read.convert(it)),
                "args" => scene.arguments.map(|it| read.convert(it)),
                "object" => scene.object.map(|it| read.convert(it)),
                "target" => scene.target.map(|it| Box::new(CelString::from(it)) as _),
                _ => Some(Box::new(CelBool::from(scene.effect))),
            };
            context.add_variable_as_val(name, value.unwrap_or_else(|| Box::new(CelNull)));
        }
        match catch_unwind(AssertUnwindSafe(|| self.program.execute(&context))) {
            Ok(Ok(Value::Bool(verdict))) => Ok(verdict),
            Ok(Ok(_)) => Err("it gives neither true nor false".into()),
            Ok(Err(error)) => Err(self.fault(&error)),
            Err(_) => Err("it panicked".into()),
        }
    }

    fn fault(&self, error: &ExecutionError) -> String {
        match error {
            // A key that the rule does not spell out came from the caller.
            ExecutionError::NoSuchKey(key) if self.text().contains(&**key) => {
                format!("there is no `{key}`; test for it with has()")
            }
            ExecutionError::NoSuchKey(_) => "a key is missing".into(),
            ExecutionError::NoSuchOverload(_) | ExecutionError::IterationBudgetExceeded { .. } => {
                error.to_string()
            }
            _ => "a value has the wrong type, or is out of range".into(),
        }
    }
}

fn known_names(read: &Projection, prefix: &str, known: &[&str]) -> Result<(), String> {
    let Some(name) = read.members.keys().find(|it| !known.contains(&it.as_str())) else {
        return Ok(());
    };
    Err(match nearest(name, known.iter().copied()) {
        Some(nearest) => {
            format!("there is no `{prefix}{name}` (did you mean `{prefix}{nearest}`?)")
        }
        None => format!("there is no `{prefix}{name}`, only {}", known.join(", ")),
    })
}
