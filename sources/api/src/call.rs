//! The handler of every operation's tool.

use std::sync::Arc;

use reqwest::header::HeaderValue;
use toolweir::handler::{Call, FromCall, Handler, IntoOutput, Needs, Running, Step};
use toolweir::protocol::json::JsonRef;
use toolweir::{Caller, Cancellation, Commit, ToolError, ToolResult};

use crate::operation::{JSONPATH, Operation};
use crate::reply::{Reading, Selector};
use crate::request::{Draft, invalid};
use crate::schema::check_spelling;
use crate::service::Shared;
use crate::upstream::{Credential, Request};

/// A larger reply is worked on away from the threads that serve requests.
const SMALL_REPLY: usize = 128 << 10;

/// Calls the operation at this position. It builds the request from the arguments where they lie.
///
/// Only a source that is scoped `BY_TENANT` tells the server that it looks at its callers.
pub(crate) struct Invoke<const EFFECT: bool, const BY_TENANT: bool>(pub Arc<Shared>, pub usize);

struct Prepared {
    shared: Arc<Shared>,
    at: usize,
    request: Request,
    credential: Arc<Credential>,
    selector: Option<Selector>,
    cancellation: Cancellation,
}

impl<const EFFECT: bool, const BY_TENANT: bool> Handler<Self, ToolResult>
    for Invoke<EFFECT, BY_TENANT>
{
    fn describe(needs: &mut Needs) {
        Cancellation::describe(needs);
        if BY_TENANT {
            Caller::describe(needs);
        }
        if EFFECT {
            Commit::<ToolResult>::describe(needs);
        }
    }

    fn start(&self, call: &Call<'_>) -> Result<Running<ToolResult>, ToolError> {
        let Self(shared, at) = self;
        let (operation, arguments, caller) =
            (&shared.operations[*at], call.arguments(), &Caller::from_call(call)?);
        let credential = shared.credential_for(caller, operation)?;
        if arguments.members().any(|(_, it)| it.count() > 0) {
            check_spelling(shared.enforced_schema(operation), arguments)
                .map_err(|problem| ToolError::new(format!("Invalid arguments:\n- {problem}")))?;
        }
        let selector = arguments.get(JSONPATH).and_then(JsonRef::as_str);
        let selector = selector
            .map_or(Ok(None), |it| Selector::parse(&it))
            .map_err(|it| invalid(JSONPATH, &it))?;
        let draft = Draft {
            operation,
            arguments,
            caller,
            reserved: &shared.reserved,
            routes: &shared.routes,
        };
        let mut request = draft.request(shared.base()?)?;
        let key = call.backend_key();
        let is_keyed = key.is_some();
        if let Some(header) =
            operation.idempotency_header.as_ref().filter(|_| !operation.method.is_safe())
        {
            // Without a key of the caller's, one for this call still makes our own retries safe.
            let key = key.map_or_else(uuid::Uuid::new_v4, |it| {
                uuid::Builder::from_random_bytes(it).into_uuid()
            });
            request.headers.insert(header, HeaderValue::try_from(key.to_string())?);
        }
        let (shared, cancellation) = (Arc::clone(shared), Cancellation::from_call(call)?);
        let prepared = Prepared { shared, at: *at, request, credential, selector, cancellation };
        Ok(match EFFECT {
            true => {
                Box::pin(std::future::ready(Commit::new(prepared.commit(is_keyed)).into_output()))
            }
            false => Box::pin(async { prepared.run().await.map(Step::Done) }),
        })
    }
}

impl Prepared {
    /// A keyed effect runs on when its client goes, so that the retry gets its result.
    async fn commit(self, is_keyed: bool) -> Result<ToolResult, ToolError> {
        let cancellation = self.cancellation.clone();
        tokio::select! {
            biased;
            () = cancellation.cancelled(), if !is_keyed => Err(ToolError::unavailable("Cancelled.").outcome_unknown()),
            result = self.run() => result,
        }
    }

    async fn run(self) -> Result<ToolResult, ToolError> {
        let Self { shared, at, request, credential, selector, cancellation } = self;
        let reply = shared
            .upstream
            .send(&request, shared.base()?, &credential, cancellation.deadline())
            .await?;
        let is_small =
            reply.body.len() <= SMALL_REPLY && selector.as_ref().is_none_or(Selector::is_light);
        let turn = match is_small {
            true => None,
            false => Some(Arc::clone(&shared.heavy_work).acquire_owned().await?),
        };
        let read = move || {
            let _turn = turn;
            shared.reading(&shared.operations[at], selector.as_ref()).result(reply)
        };
        if is_small { read() } else { tokio::task::spawn_blocking(read).await? }
    }
}

impl Shared {
    fn reading<'a>(
        &'a self,
        operation: &'a Operation,
        selector: Option<&'a Selector>,
    ) -> Reading<'a> {
        let (source, limits, hint) = (&*self.name, &self.limits, self.hint.as_deref());
        Reading { source, operation, selector, limits, max_reply: self.upstream.max_reply, hint }
    }
}
