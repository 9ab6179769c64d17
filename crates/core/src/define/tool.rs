//! Tools.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use toolweir_protocol::headers::MirroredParam;
use toolweir_protocol::json::{Document, MAX_DEPTH};
use toolweir_protocol::{ToolInfo, ToolResult};

use super::operation::{Input, MakeSchema, NO_OBJECT};
use super::{Common, Compiler, Operation, Route};
use crate::Limits;
use crate::catalog::Entry;
use crate::handler::{Erased, Handler, Role};
use crate::schema::{Formats, Schema};

/// A function that a model can call. It is a read or an effect, and its scope and its annotations
/// follow from which.
pub struct Tool {
    pub(super) info: ToolInfo,
    pub(super) common: Common,
    handler: Erased<ToolResult>,
    input_schema: Option<Value>,
    exact_schema: Option<MakeSchema>,
    offers_key: bool,
    task: Option<TaskMode>,
}

/// How a tool uses the Tasks extension, by which a client polls for a call's result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TaskMode {
    /// A client without the extension is refused. Otherwise it gets an ordinary call.
    pub required: bool,
    /// An effect prepares, asks and is confirmed in ordinary rounds, and only then becomes a task.
    /// Otherwise its questions are asked from within the task.
    pub asks_first: bool,
}

/// The argument that carries an effect's idempotency key.
pub(crate) const KEY_ARGUMENT: &str = "idempotency_key";

/// Whether a tool takes [`KEY_ARGUMENT`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyArgument {
    /// It is a read, or its schema was written by its author.
    No,
    /// It was added to the listed schema, and the handler never sees it.
    Added,
    /// The handler's own type has such a field.
    Own,
}

pub(crate) struct ToolEntry {
    pub operation: Operation<ToolResult>,
    pub output: Option<Arc<Schema>>,
    pub key_argument: KeyArgument,
    pub task: Option<TaskMode>,
    pub route: Route,
}

impl Tool {
    /// A tool that changes nothing. It is stopped when its client goes away.
    #[track_caller]
    pub fn read<T>(name: impl Into<String>, handler: impl Handler<T, ToolResult>) -> Self {
        let mut tool = Self::effect(name, handler);
        tool.info.annotations.read_only_hint = true;
        tool
    }

    /// A tool that changes something. Once it has started, only its deadline stops it.
    ///
    /// To ask for input first, return a [`Commit`](crate::handler::Commit).
    #[track_caller]
    pub fn effect<T>(name: impl Into<String>, handler: impl Handler<T, ToolResult>) -> Self {
        let info = ToolInfo { name: name.into(), ..ToolInfo::default() };
        let (common, handler) = (Common::here(&info.name), Erased::new(handler));
        Self {
            info,
            common,
            handler,
            input_schema: None,
            exact_schema: None,
            offers_key: false,
            task: None,
        }
    }

    /// Uses this JSON Schema, as written, in place of the one from the handler's `Args<T>`. For a
    /// tool that is known only at run time, take `Args<serde_json::Value>`.
    #[must_use]
    pub fn input_schema(self, schema: Value) -> Self {
        Self { input_schema: Some(schema), ..self }
    }

    /// Lists `listed`, but holds arguments to the schema that `exact` makes when the tool is first
    /// called. This suits tools that come by the thousand, or whose rules are too long to list.
    /// [`check_schema`](Self::check_schema) tells beforehand whether that schema will compile.
    #[must_use]
    pub fn late_schema(
        self,
        listed: Value,
        exact: impl FnOnce() -> Value + Send + 'static,
    ) -> Self {
        Self { exact_schema: Some(Box::new(exact)), ..self.input_schema(listed) }
    }

    /// An input schema with these parameters and no others. Each is required unless it has a
    /// `default`, or says `required = false`.
    pub fn schema_of_params(
        params: impl IntoIterator<Item = (String, Map<String, Value>)>,
    ) -> Value {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for (name, mut schema) in params {
            let said = schema.get("required").and_then(Value::as_bool);
            said.inspect(|_| drop(schema.remove("required")));
            if said.unwrap_or(!schema.contains_key("default")) {
                required.push(name.clone());
            }
            // Some hosts refuse every tool for one array without it.
            if schema.get("type").is_some_and(|it| it == "array") {
                schema.entry("items").or_insert(json!({}));
            }
            properties.insert(name, schema.into());
        }
        let mut schema =
            json!({ "type": "object", "properties": properties, "additionalProperties": false });
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        schema
    }

    /// Says why a server with these limits could not enforce `schema`.
    pub fn check_schema(schema: Value, limits: &Limits) -> Result<(), String> {
        Schema::new(schema, Formats::AsTheDialectSays, limits).map(drop)
    }

    /// Shows policy this as the `object` of every call, for a tool that always reaches the same
    /// one. A rule that denies it also hides the tool.
    #[must_use]
    pub fn object(mut self, object: &impl Serialize) -> Self {
        let json = serde_json::to_vec(object).unwrap_or_default();
        // Without one, a rule that reads it cannot be evaluated, and so denies.
        self.common.object = Document::parse(json.into(), MAX_DEPTH).ok().map(Arc::new);
        self
    }

    /// Adds the `idempotency_key` argument to an effect's [`input_schema`](Self::input_schema), as
    /// it is added to a schema that comes from a type.
    #[must_use]
    pub fn offer_key(self) -> Self {
        Self { offers_key: true, ..self }
    }

    /// Uses this JSON Schema, as written, in place of the one from the handler's `Json<T>`.
    #[must_use]
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.info.output_schema = Some(schema);
        self
    }

    /// Runs each call as a task, for clients that have them. Give it a [`timeout`](Self::timeout)
    /// to match.
    #[must_use]
    pub fn task(self, mode: TaskMode) -> Self {
        Self { task: Some(mode), ..self }
    }

    /// Hints that an effect only adds: it overwrites and removes nothing.
    #[must_use]
    pub fn additive(mut self) -> Self {
        self.info.annotations.destructive_hint = Some(false);
        self
    }

    /// Hints that repeating an effect changes nothing more.
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        self.info.annotations.idempotent_hint = true;
        self
    }

    /// Hints that the tool reaches only the server's own data, and not the world beyond.
    #[must_use]
    pub fn closed_world(mut self) -> Self {
        self.info.annotations.open_world_hint = Some(false);
        self
    }

    pub(crate) fn compile(self, compiler: &mut Compiler<'_>) -> Result<Entry<ToolEntry>, String> {
        let Self { mut info, common, handler, input_schema, exact_schema, offers_key, task } = self;
        let allowed = |c: u8| c.is_ascii_alphanumeric() || c == b'_' || c == b'-';
        if !(1..=64).contains(&info.name.len()) || !info.name.bytes().all(allowed) {
            return Err("hosts take only names of 1 to 64 letters, digits, `_` and `-`".into());
        }
        let (effect, is_generated) = (!info.annotations.read_only_hint, input_schema.is_none());
        if task.is_some_and(|mode| mode.asks_first) && !effect {
            return Err("only an effect can ask before it becomes a task".into());
        }
        if task.is_some() && !matches!(common.route, Route::Listed) {
            return Err("a dispatched call cannot become a task".into());
        }
        let (input, mirrored) = match exact_schema {
            Some(exact) => {
                info.input_schema =
                    input_schema.filter(|it| it["type"] == "object").ok_or(NO_OBJECT)?;
                (Input::late(exact, compiler.limits()), Vec::new())
            }
            None => {
                let input = compiler.input(input_schema, handler.needs.arguments)?;
                info.input_schema = input.listed().clone();
                let mirrored = MirroredParam::find_all(input.listed())?;
                (Input::Compiled(input), mirrored)
            }
        };
        let output = compiler.output(info.output_schema.take(), handler.needs.output)?;
        // The schema of free-form JSON says nothing, so it is not worth a model's attention.
        let output = output.filter(|it| it.listed().as_object().is_some_and(|it| !it.is_empty()));
        info.output_schema = output.as_ref().map(|schema| schema.listed().clone());

        let key_argument = match effect && (is_generated || offers_key) {
            true => offer_key(&mut info.input_schema),
            false => KeyArgument::No,
        };
        let mut operation = compiler.operation(handler, Role::Tool, effect, &common)?;
        (operation.input, operation.mirrored) = (input, mirrored);
        let access = Arc::clone(&operation.access);
        Ok(Entry::new(
            &info,
            access,
            ToolEntry { operation, output, key_argument, task, route: common.route },
        ))
    }
}

fn offer_key(schema: &mut Value) -> KeyArgument {
    let property = &mut schema["properties"][KEY_ARGUMENT];
    if !property.is_null() {
        return KeyArgument::Own;
    }
    *property = json!({
        "type": "string",
        "description": "Any unique text. A retry with the same key gets the first result, and does not act again.",
    });
    KeyArgument::Added
}
