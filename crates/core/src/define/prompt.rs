//! Prompts.

use serde_json::Value;
use toolweir_protocol::{Completion, PromptArgument, PromptInfo, PromptResult};

use super::operation::Input;
use super::{Common, Compiler, Completers, Operation};
use crate::catalog::Entry;
use crate::handler::{Erased, Handler, Role};

/// Messages that a person can start a conversation with.
pub struct Prompt {
    pub(super) info: PromptInfo,
    pub(super) common: Common,
    handler: Erased<PromptResult>,
    input_schema: Option<Value>,
    order: Vec<String>,
    completers: Vec<(String, Erased<Completion>)>,
}

pub(crate) struct PromptEntry {
    pub operation: Operation<PromptResult>,
    pub completers: Completers,
}

impl Prompt {
    /// A prompt whose arguments are the fields of the handler's `Args<T>`. Clients send them all as
    /// strings, which are read as numbers or booleans where the fields are.
    #[track_caller]
    pub fn new<T>(name: impl Into<String>, handler: impl Handler<T, PromptResult>) -> Self {
        let name = name.into();
        Self {
            common: Common::here(&name),
            info: PromptInfo { name, ..PromptInfo::default() },
            handler: Erased::new(handler),
            input_schema: None,
            order: Vec::new(),
            completers: Vec::new(),
        }
    }

    /// Takes the arguments from this JSON Schema in place of the handler's `Args<T>`.
    #[must_use]
    pub fn input_schema(self, schema: Value) -> Self {
        Self { input_schema: Some(schema), ..self }
    }

    /// Lists these arguments first, and in this order, for hosts that take them by position.
    #[must_use]
    pub fn argument_order(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { order: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Suggests values for an argument. One that is an enum is completed without this.
    #[must_use]
    pub fn complete<T>(
        mut self,
        argument: impl Into<String>,
        handler: impl Handler<T, Completion>,
    ) -> Self {
        self.completers.push((argument.into(), Erased::new(handler)));
        self
    }

    pub(crate) fn compile(self, compiler: &mut Compiler<'_>) -> Result<Entry<PromptEntry>, String> {
        let Self { mut info, common, handler, input_schema, order, completers } = self;
        if info.name.is_empty() {
            return Err("its name is empty".into());
        }
        let input = compiler.input(input_schema, handler.needs.arguments)?;
        info.arguments = PromptArgument::all_in(input.listed());
        let place = |name: &String| order.iter().position(|it| it == name).unwrap_or(order.len());
        info.arguments.sort_by_key(|it| place(&it.name));
        let names: Vec<&str> = info.arguments.iter().map(|it| it.name.as_str()).collect();
        let completers = compiler.completers(&names, completers, Some(input.listed()), &common)?;
        let mut operation = compiler.operation(handler, Role::Prompt, false, &common)?;
        operation.input = Input::Compiled(input);
        completers.check_against(&operation)?;
        Ok(Entry::new(&info, operation.access.clone(), PromptEntry { operation, completers }))
    }
}
