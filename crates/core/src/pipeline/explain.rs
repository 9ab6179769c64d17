//! Each guard's verdict on a call that is not made.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use toolweir_protocol::json::{Document, JsonRef, MAX_DEPTH};
use toolweir_protocol::{Message, Method, RpcError};

use super::invoke::Subject;
use super::{Job, Mode, Peer, canonical_target};
use crate::access::Access;
use crate::audit::Trail;
use crate::define::{Route, ToolEntry};
use crate::policy::{Compiled, Condition, Per, Scene};
use crate::{Caller, Engine, ToolError};

/// A call to explain.
#[derive(Debug, Clone, Copy)]
pub struct Question<'a> {
    /// Who would make it.
    pub caller: &'a Caller,
    /// The tool's name.
    pub tool: &'a str,
    /// Its arguments, as a JSON object.
    pub arguments: &'a RawValue,
    /// What its handler would show to the rules that read `object`. Without it, they are left open.
    pub object: Option<&'a RawValue>,
}

/// The verdicts, in the order in which a call meets the guards.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// Unlike a call, this goes on past a denial.
    pub verdicts: Vec<Verdict>,
}

/// What one guard says.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Which guard.
    pub guard: Stage,
    /// The name of the rule, if it is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// What it does with the call.
    pub verdict: Ruling,
    /// Why.
    pub reason: String,
}

/// A kind of guard.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// Who is calling.
    Caller,
    /// Finding the tool.
    Tool,
    /// The caller's scopes.
    Scope,
    /// The caller's tenant.
    Tenant,
    /// The input schema.
    Arguments,
    /// A policy rule.
    Rule,
    /// The server's limit on each caller's requests.
    Rate,
}

/// What a guard does with a call, from the mildest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    /// It lets the call through.
    Pass,
    /// It has a person confirm the call.
    Confirm,
    /// It cannot say until the call runs.
    Open,
    /// It refuses the call.
    Deny,
}

impl Explanation {
    /// The strictest verdict.
    pub fn ruling(&self) -> Ruling {
        self.verdicts.iter().map(|it| it.verdict).max().unwrap_or(Ruling::Pass)
    }

    /// Adds the verdict of a guard that stands outside the server, such as authentication.
    pub fn add(&mut self, guard: Stage, verdict: Ruling, reason: impl Into<String>) {
        self.verdicts.push(Verdict { guard, rule: None, verdict, reason: reason.into() });
    }

    fn add_rule(&mut self, rule: &Compiled, (verdict, reason): (Ruling, String)) {
        let (guard, reason) = (Stage::Rule, format!("{reason} ({})", rule.place));
        self.verdicts.push(Verdict { guard, rule: Some(rule.name.to_string()), verdict, reason });
    }

    fn passes<T>(&mut self, guard: Stage, result: Result<T, ToolError>) -> Option<T> {
        result.inspect_err(|error| self.add(guard, Ruling::Deny, error.to_string())).ok()
    }
}

impl Engine {
    /// Each guard's verdict on a call. No handler runs, and nothing is counted or recorded.
    pub fn explain(&self, question: &Question<'_>) -> Explanation {
        let mut report = Explanation::default();
        self.examine(question, &mut report);
        report
    }

    fn examine(&self, question: &Question<'_>, report: &mut Explanation) -> Option<()> {
        let Question { caller, tool: name, arguments, object } = *question;
        let (method, quoted) = (Method::CallTool.as_str(), serde_json::json!(name));
        let json = format!(
            r#"{{"jsonrpc":"2.0","id":0,"method":"{method}","params":{{"name":{quoted},"arguments":{arguments}}}}}"#
        );
        let limits = self.limits();
        let message = match json.len() > limits.request {
            true => Err(RpcError::too_large(limits.request)),
            false => Message::parse(json.into(), limits.depth).map_err(|it| it.error),
        };
        let message = report.passes(Stage::Arguments, message.map_err(ToolError::rpc))?;
        let object = object.map(|it| Document::parse(it.get().to_owned().into(), MAX_DEPTH));
        let object = object.transpose().map_err(|it| ToolError::new(format!("The object is {it}")));
        let object = report.passes(Stage::Rule, object)?;

        let (catalog, trail) = (self.catalog(), Trail::default());
        let (request, peer) = (message.request()?, &Peer::silent(caller, &trail));
        let job = Job { mode: Mode::Probe, engine: self, catalog: &catalog, request, peer };
        let tool = catalog.tool(name).ok_or_else(|| ToolError::rpc(job.unknown_tool(name)));
        let tool = &report.passes(Stage::Tool, tool)?.item;
        let arguments = report.passes(Stage::Arguments, job.arguments().map_err(ToolError::rpc))?;
        let subject = Subject { target: name, arguments, page: None };
        job.examine(tool, subject, None, object.as_ref().map(Document::root), report);
        let rate = self.limits().rate?;
        report.add(Stage::Rate, Ruling::Pass, format!("up to {rate} requests for each caller"));
        Some(())
    }
}

impl Job<'_> {
    /// `given` is the key that the tool's dispatcher was called with.
    fn examine(
        &self,
        tool: &ToolEntry,
        subject: Subject<'_>,
        given: Option<&str>,
        object: Option<JsonRef<'_>>,
        report: &mut Explanation,
    ) -> Option<()> {
        let access = &*tool.operation.access;
        self.examine_caller(access, report);
        let keyed = match access.is_effect() {
            true => self.find_key(tool, subject.arguments, given),
            false => Ok((None, None)),
        };
        let (key, without_key) = report.passes(Stage::Arguments, keyed)?;
        let subject = subject.repaired(&without_key);
        let admitted = self.admit_arguments(&tool.operation, subject.arguments);
        let Some(repaired) = report.passes(Stage::Arguments, admitted) else {
            self.examine_rules(access, subject.target, None, object, report);
            return None;
        };
        let arguments = subject.repaired(&repaired).arguments;
        let shown = String::from_utf8_lossy(arguments.raw());
        report.add(Stage::Arguments, Ruling::Pass, format!("valid as {shown}"));
        self.examine_rules(access, subject.target, Some(arguments), object, report);

        let Route::Dispatcher(resolve) = &tool.route else { return Some(()) };
        let behind = self.behind(tool, resolve, Subject { arguments, ..subject });
        let (tool, subject) = report.passes(Stage::Tool, behind)?;
        self.examine(tool, subject, key.as_deref(), object, report)
    }

    fn examine_caller(&self, access: &Access, report: &mut Explanation) {
        let (caller, scope) = (self.peer.caller, access.scope.least());
        let kind = if access.is_effect() { "an effect" } else { "a read" };
        let found = format!("{} is {kind} of the source {}", access.key, access.source);
        report.add(Stage::Tool, Ruling::Pass, found);
        match access.allows(caller) {
            true => report.add(Stage::Scope, Ruling::Pass, format!("the caller has {scope}")),
            false => report.add(Stage::Scope, Ruling::Deny, format!("the caller lacks {scope}")),
        }
        if self.engine.has_tenants() && caller.tenant().is_none() {
            let reason = "the caller has none, so a source that is kept by tenant gives nothing";
            report.add(Stage::Tenant, Ruling::Open, reason);
        }
    }

    /// `arguments` is `None` if they are not valid.
    fn examine_rules(
        &self,
        access: &Access,
        target: &str,
        arguments: Option<JsonRef<'_>>,
        object: Option<JsonRef<'_>>,
        report: &mut Explanation,
    ) {
        let target = canonical_target(target);
        let scene = access.scene(self.peer.caller, Some(&target), arguments);
        let hiding = access
            .shows
            .iter()
            .flat_map(|it| self.catalog.object_rules.hiding(&access.source, *it));
        let is_own = |rule: &Arc<Compiled>| access.rules.iter().any(|it| Arc::ptr_eq(it, rule));
        for rule in access.rules.iter().chain(hiding.clone().filter(|it| !is_own(it))) {
            if let Some(condition) = &rule.require {
                let hides = hiding.clone().any(|it| Arc::ptr_eq(it, rule));
                let verdict =
                    match (access.call_rules().any(|it| std::ptr::eq(it, &**rule)), object) {
                        (true, _) => requirement(rule, condition, scene),
                        (false, None) => (
                            Ruling::Open,
                            "`require` reads the object, which only a run finds".into(),
                        ),
                        // What a caller may not see, they may not change either.
                        (false, object) => [scene.effect && !hides, scene.effect]
                            .map(|effect| {
                                requirement(rule, condition, Scene { object, effect, ..scene })
                            })
                            .into_iter()
                            .max_by_key(|(ruling, _)| *ruling)
                            .expect("there are two"),
                    };
                report.add_rule(rule, verdict);
            }
            if is_own(rule) {
                restrictions(rule, scene).for_each(|it| report.add_rule(rule, it));
            }
        }
    }
}

fn lacks_arguments(condition: &Condition, scene: Scene<'_>) -> Option<(Ruling, String)> {
    (scene.arguments.is_none() && condition.reads("args"))
        .then(|| (Ruling::Open, "it needs valid arguments".into()))
}

fn requirement(rule: &Compiled, condition: &Condition, scene: Scene<'_>) -> (Ruling, String) {
    let advice = rule.message.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    let text = condition.text();
    lacks_arguments(condition, scene).unwrap_or_else(|| match condition.evaluate(scene) {
        Ok(true) => (Ruling::Pass, format!("`{text}` is true")),
        Ok(false) => (Ruling::Deny, format!("`{text}` is false{advice}")),
        Err(fault) => (Ruling::Deny, format!("`{text}` cannot be evaluated: {fault}")),
    })
}

/// All that a rule does besides `require`.
fn restrictions(rule: &Compiled, scene: Scene<'_>) -> impl Iterator<Item = (Ruling, String)> {
    let confirm = |condition: &Condition| {
        lacks_arguments(condition, scene).unwrap_or_else(|| match condition.evaluate(scene) {
            Ok(false) => {
                (Ruling::Pass, format!("no confirmation, as `{}` is false", condition.text()))
            }
            Ok(true) => (Ruling::Confirm, "a person must confirm".into()),
            Err(fault) => (Ruling::Confirm, format!("a person must confirm, as {fault}")),
        })
    };
    let whose = match rule.per {
        Per::Principal => "for each caller",
        Per::Tenant => "for each tenant",
        Per::Server => "in all",
    };
    let at_once = rule.concurrency.as_ref().map(|(most, _)| most);
    [
        rule.check
            .as_ref()
            .map(|_| (Ruling::Open, "its check is a handler, and is not run".into())),
        rule.confirm.as_ref().map(confirm),
        rule.rate.map(|rate| (Ruling::Pass, format!("up to {rate} calls {whose}"))),
        at_once.map(|most| (Ruling::Pass, format!("up to {most} calls at once {whose}"))),
    ]
    .into_iter()
    .flatten()
}
