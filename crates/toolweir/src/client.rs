//! A client that needs no transport.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use toolweir_core::audit::{Trail, Transport};
use toolweir_core::{Caller, Event, Exchange, Origin, Reply};
use toolweir_protocol::headers::NoHeaders;
use toolweir_protocol::notification::Filter;
use toolweir_protocol::skill::SkillInfo;
use toolweir_protocol::{
    ClientCapabilities, Completion, ErrorKind, ListKind, LogLevel, Message, Method, PromptInfo,
    PromptResult, Rejection, ResourceContents, ResourceInfo, Revision, RpcError, TemplateInfo,
    ToolInfo, ToolResult, keys,
};

use crate::Server;

type Answerer = dyn Fn(&str, &Value) -> Value + Send + Sync;
type Observer = dyn Fn(Value) + Send + Sync;
type Params = BTreeMap<String, Box<RawValue>>;

/// A client in the server's own process, for tests and command lines. Its messages are real JSON,
/// and pass every guard that a remote client's do.
#[derive(Clone)]
pub struct Client {
    server: Server,
    caller: Caller,
    capabilities: ClientCapabilities,
    answerer: Option<Arc<Answerer>>,
    observer: Option<Arc<Observer>>,
}

/// A JSON-RPC error.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message} (error {code})")]
pub struct ClientError {
    /// The error's code.
    pub code: i32,
    /// Its cause.
    pub message: String,
    /// Its details, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl From<serde_json::Error> for ClientError {
    fn from(error: serde_json::Error) -> Self {
        Self { code: ErrorKind::Parse.code(), message: error.to_string(), data: None }
    }
}

impl Client {
    /// A client of `server`, as the local user.
    pub fn new(server: &Server) -> Self {
        let (caller, capabilities) = (Caller::local(), ClientCapabilities::NONE);
        Self { server: server.clone(), caller, capabilities, answerer: None, observer: None }
    }

    /// Calls as someone else.
    #[must_use]
    pub fn as_caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Declares `capabilities`, such as [`ClientCapabilities::TASKS`], and leaves any questions in
    /// the result.
    #[must_use]
    pub fn declaring(self, capabilities: ClientCapabilities) -> Self {
        Self { capabilities, ..self }
    }

    /// Declares `capabilities`, and answers each question with `answer(key, request)`, which
    /// returns the result as the protocol spells it, such as `{"action": "decline"}`.
    #[must_use]
    pub fn answering(
        self,
        capabilities: ClientCapabilities,
        answer: impl Fn(&str, &Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        Self { capabilities, answerer: Some(Arc::new(answer)), ..self }
    }

    /// Asks for progress and for every log message, and passes each notification to `observe`.
    #[must_use]
    pub fn observing(self, observe: impl Fn(Value) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observe)), ..self }
    }

    /// Calls a tool. One that ran and failed gives `Ok`, with `is_error` set.
    pub async fn call_tool(&self, name: &str, arguments: Value) -> Result<ToolResult, ClientError> {
        self.request(Method::CallTool.as_str(), json!({ "name": name, "arguments": arguments }))
            .await
    }

    /// Reads a resource.
    pub async fn read_resource(&self, uri: &str) -> Result<Vec<ResourceContents>, ClientError> {
        self.member(Method::ReadResource, json!({ "uri": uri }), "contents").await
    }

    /// Gets a prompt. Its arguments are strings.
    pub async fn get_prompt(
        &self,
        name: &str,
        arguments: Value,
    ) -> Result<PromptResult, ClientError> {
        self.request(Method::GetPrompt.as_str(), json!({ "name": name, "arguments": arguments }))
            .await
    }

    /// Completes an argument of the prompt with this name, or of the template with this text.
    pub async fn complete(
        &self,
        target: &str,
        argument: &str,
        typed: &str,
    ) -> Result<Completion, ClientError> {
        let reference = match target.contains('{') {
            true => json!({ "type": "ref/resource", "uri": target }),
            false => json!({ "type": "ref/prompt", "name": target }),
        };
        let params = json!({ "ref": reference, "argument": { "name": argument, "value": typed } });
        self.member(Method::Complete, params, "completion").await
    }

    /// Every tool that this caller may use.
    pub async fn tools(&self) -> Result<Vec<ToolInfo>, ClientError> {
        self.list(Method::ListTools, ListKind::Tools).await
    }

    /// Every resource that this caller may read.
    pub async fn resources(&self) -> Result<Vec<ResourceInfo>, ClientError> {
        self.list(Method::ListResources, ListKind::Resources).await
    }

    /// Every resource template that this caller may use.
    pub async fn templates(&self) -> Result<Vec<TemplateInfo>, ClientError> {
        self.list(Method::ListTemplates, ListKind::Templates).await
    }

    /// Every prompt that this caller may use.
    pub async fn prompts(&self) -> Result<Vec<PromptInfo>, ClientError> {
        self.list(Method::ListPrompts, ListKind::Prompts).await
    }

    /// Every skill that this caller may read.
    pub async fn skills(&self) -> Result<Vec<SkillInfo>, ClientError> {
        self.list(Method::ListSkills, ListKind::Skills).await
    }

    /// Subscribes to changes, and returns once the server has acknowledged.
    pub async fn listen(&self, wanted: Filter) -> Result<Listener, ClientError> {
        let mut params = params_of(json!({ "notifications": wanted }))?;
        let mut exchange = self.start(Method::Listen.as_str(), &mut params)?;
        let acknowledgement = match exchange.next().await {
            Event::Message(message) => serde_json::from_slice(&message)?,
            Event::Finished(reply) => result_of::<Value>(&reply)?,
            Event::Opened => Value::Null,
        };
        let agreed = Filter::deserialize(&acknowledgement["params"]["notifications"])?;
        Ok(Listener { agreed, exchange })
    }

    /// Sends any request, with `_meta` added to `params`, and answers its questions until it is
    /// complete. Read the result as a [`Value`] to see all of it.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, ClientError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Questions {
            input_requests: Option<BTreeMap<String, Value>>,
            request_state: Option<String>,
        }
        let mut params = params_of(params)?;
        loop {
            let mut exchange = self.start(method, &mut params)?;
            let reply = loop {
                match (exchange.next().await, &self.observer) {
                    (Event::Finished(reply), _) => break reply,
                    (Event::Message(message), Some(observe)) => {
                        observe(serde_json::from_slice(&message)?)
                    }
                    _ => {}
                }
            };
            let Some(answer) = &self.answerer else { return result_of(&reply) };
            // A task shows its questions too, but they are answered by `tasks/update`.
            let Questions { input_requests: Some(questions), request_state: Some(state) } =
                result_of(&reply)?
            else {
                return result_of(&reply);
            };
            let answers: BTreeMap<_, _> =
                questions.iter().map(|(key, it)| (key, answer(key, it))).collect();
            params.insert("inputResponses".into(), to_raw_value(&answers)?);
            params.insert("requestState".into(), to_raw_value(&state)?);
        }
    }

    async fn member<T: DeserializeOwned>(
        &self,
        method: Method,
        params: Value,
        name: &str,
    ) -> Result<T, ClientError> {
        let mut result: Value = self.request(method.as_str(), params).await?;
        Ok(T::deserialize(result[name].take())?)
    }

    async fn list<T: DeserializeOwned>(
        &self,
        method: Method,
        kind: ListKind,
    ) -> Result<Vec<T>, ClientError> {
        let (mut entries, mut params) = (Vec::new(), json!({}));
        loop {
            let mut page: Value = match self.request(method.as_str(), &params).await {
                // A server with nothing of a kind does not offer its list at all.
                Err(error) if error.code == ErrorKind::MethodNotFound.code() => return Ok(entries),
                page => page?,
            };
            entries.append(&mut Vec::deserialize(page[kind.member()].take())?);
            match page["nextCursor"].take() {
                Value::Null => return Ok(entries),
                cursor => params["cursor"] = cursor,
            }
        }
    }

    fn start(&self, method: &str, params: &mut Params) -> Result<Exchange, ClientError> {
        let mut meta: Map<_, _> =
            params.get("_meta").map_or(Ok(Map::new()), |it| serde_json::from_str(it.get()))?;
        meta.insert(keys::PROTOCOL_VERSION.into(), Revision::MODERN.as_str().into());
        meta.insert(keys::CLIENT_CAPABILITIES.into(), self.capabilities.to_value());
        if self.observer.is_some() {
            meta.insert(keys::PROGRESS_TOKEN.into(), json!(1));
            meta.insert(keys::LOG_LEVEL.into(), json!(LogLevel::Debug));
        }
        params.insert("_meta".into(), to_raw_value(&meta)?);
        let mut bytes =
            Vec::from(format!(r#"{{"jsonrpc":"2.0","id":1,"method":{},"params":"#, json!(method)));
        serde_json::to_writer(&mut bytes, params)?;
        bytes.push(b'}');

        let limits = self.server.limits();
        let message = match bytes.len() > limits.request {
            true => Err(Rejection { id: None, error: RpcError::too_large(limits.request) }),
            false => Message::parse(bytes.into(), limits.depth),
        };
        let (engine, transport, caller) =
            (&self.server.0, Transport::InProcess, self.caller.clone());
        Ok(match message {
            Ok(Message::Request(request)) => engine.exchange(
                request,
                Origin { transport, caller, headers: None::<NoHeaders>, streams: true },
            ),
            Ok(_) => Exchange::finished(None),
            Err(rejection) => {
                Trail::begin(engine, transport, Some(&caller), None, None)
                    .end(Some(rejection.error.kind));
                Exchange::finished(Some(rejection.into()))
            }
        })
    }
}

fn params_of(params: impl Serialize) -> Result<Params, ClientError> {
    Ok(serde_json::from_str(&serde_json::to_string(&params)?)?)
}

fn result_of<T: DeserializeOwned>(reply: &Option<Reply>) -> Result<T, ClientError> {
    #[derive(Deserialize)]
    struct Success<T> {
        result: T,
    }
    #[derive(Deserialize)]
    struct Failure {
        error: ClientError,
    }
    let (body, failed) =
        reply.as_ref().map(|reply| (&*reply.body, reply.error.is_some())).unwrap_or_default();
    if failed {
        return Err(serde_json::from_slice::<Failure>(body)?.error);
    }
    Ok(serde_json::from_slice::<Success<T>>(body)?.result)
}

/// An open subscription. Dropping it ends it.
pub struct Listener {
    /// What the server agreed to send.
    pub agreed: Filter,
    exchange: Exchange,
}

impl Listener {
    /// The next notification, or `None` once the server has ended the subscription.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            match self.exchange.next().await {
                Event::Message(message) => return serde_json::from_slice(&message).ok(),
                Event::Finished(_) => return None,
                Event::Opened => {}
            }
        }
    }
}
