//! Handlers: plain async functions whose parameters are extractors.
//!
//! Each extractor and each return type describes itself when the handler is registered, so schemas
//! and capabilities follow from the function's signature.

mod ask;
mod commit;
mod dialogue;
mod extract;
mod guard;
mod handles;
mod notify;
mod output;
mod unlisted;

use std::any::TypeId;
use std::sync::Arc;
use std::time::Instant;

pub use ask::Ask;
pub(crate) use commit::Work;
pub use commit::{Commit, Plan, Writes};
pub(crate) use dialogue::{Dialogue, Earlier};
pub use extract::{Args, Cancellation, Closing, Page, Partial, State, Uri};
use futures_util::future::{BoxFuture, FutureExt};
pub use guard::Guard;
pub use handles::{Handle, HandleKind, Handles, Held};
pub(crate) use notify::Pace;
pub use notify::{Log, Progress};
pub use output::{IntoOutput, Json, ResourcePage, Step};
use tokio_util::sync::CancellationToken;
use toolweir_protocol::Request;
use toolweir_protocol::json::JsonRef;
pub use unlisted::Unlisted;

use crate::access::Access;
use crate::catalog::Catalog;
use crate::digest::digest;
use crate::schema::generate::Described;
use crate::{Engine, Peer, ToolError};

/// A request that has passed every guard, as extractors see it.
pub struct Call<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) catalog: &'a Catalog,
    pub(crate) access: &'a Arc<Access>,
    pub(crate) request: &'a Request,
    pub(crate) peer: &'a Peer<'a>,
    pub(crate) target: &'a str,
    pub(crate) arguments: JsonRef<'a>,
    pub(crate) page: Option<&'a Page>,
    pub(crate) deadline: Instant,
    pub(crate) cancellation: Option<&'a CancellationToken>,
    pub(crate) dialogue: Option<&'a Dialogue>,
    pub(crate) effect_id: Option<(&'a str, &'a [u8; 32])>,
    pub(crate) is_probe: bool,
}

impl Call<'_> {
    /// Whether a resource is read only to learn if a listener may hear of it. Its contents are then
    /// thrown away, so a costly read can stop once it has shown its object to the [`Guard`].
    pub fn is_probe(&self) -> bool {
        self.is_probe
    }

    /// The validated arguments as the client wrote them, so that no number is rounded.
    pub fn arguments(&self) -> JsonRef<'_> {
        self.arguments
    }

    /// A key for a backend that takes idempotency keys. It is the same for each retry of an effect
    /// that has a key or a confirmation, and tells nothing of either. Other calls have none.
    pub fn backend_key(&self) -> Option<[u8; 16]> {
        let (name, arguments) = self.effect_id?;
        digest([b"backend key", name.as_bytes(), arguments]).first_chunk().copied()
    }

    /// The engine that serves the request.
    pub fn engine(&self) -> &Engine {
        self.engine
    }
}

/// What a handler's signature asks of the server.
#[derive(Default, Clone)]
pub struct Needs {
    pub(crate) arguments: Option<Described>,
    pub(crate) repeats_arguments: bool,
    pub(crate) output: Option<Described>,
    pub(crate) states: Vec<(TypeId, &'static str)>,
    /// The kinds of object that it shows to policy.
    pub(crate) objects: Vec<TypeId>,
    /// Its result may differ from one client to the next.
    pub(crate) caller: bool,
    /// It knows whose data to serve.
    pub(crate) identity: bool,
    pub(crate) cancellation: bool,
    pub(crate) log: bool,
    pub(crate) ask: bool,
    /// It tells of other tools, as a list does.
    pub(crate) lists: bool,
    /// It returns a [`Commit`], so its own body only prepares.
    pub(crate) prepares: bool,
    /// Extractors that make sense in one kind of handler only.
    pub(crate) roles: Vec<(Role, &'static str)>,
}

/// The kinds of handler.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Tool,
    Resource,
    Prompt,
    Completer,
    Lister,
    Check,
}

/// A value that a handler can take as a parameter.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `{Self}` as a parameter",
    note = "wrap arguments in `Args<T>` and shared values in `State<T>`"
)]
pub trait FromCall: Sized {
    /// Records what the extractor needs, when its handler is registered.
    fn describe(_needs: &mut Needs) {}

    /// Takes the value from a call.
    fn from_call(call: &Call<'_>) -> Result<Self, ToolError>;
}

/// A started handler.
pub type Running<O> = BoxFuture<'static, Result<Step<O>, ToolError>>;

/// An async function of up to eight extractors `T`, whose result converts to `O`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler here",
    note = "each parameter must be an extractor, such as `Args<T>`, `State<T>` or `Caller`",
    note = "`Args<T>` needs `T: Deserialize + JsonSchema`, and `Json<T>` needs `T: Serialize + JsonSchema`",
    note = "it must be `async` and `Send`, and return what `IntoOutput` lists for `{O}`",
    note = "in a `Result`, the error must be `ToolError` or implement `std::error::Error`"
)]
pub trait Handler<T, O>: Send + Sync + 'static {
    /// Records what the handler needs and gives.
    fn describe(needs: &mut Needs);

    /// Extracts the parameters and calls the function.
    fn start(&self, call: &Call<'_>) -> Result<Running<O>, ToolError>;

    /// The same, but nothing of the function runs until the future is polled. An effect is started
    /// this way, as it may yet turn out to be a repeat.
    fn defer(self: Arc<Self>, call: &Call<'_>) -> Result<Running<O>, ToolError> {
        self.start(call)
    }
}

macro_rules! handlers {
    ($($first:ident $($rest:ident)*)?) => {
        impl<Func, Fut, O, $($first, $($rest),*)?> Handler<($($first, $($rest,)*)?), O> for Func
        where
            Func: Fn($($first, $($rest),*)?) -> Fut + Send + Sync + 'static,
            Fut: Future<Output: IntoOutput<O>> + Send + 'static,
            O: 'static,
            $($first: FromCall + Send + 'static, $($rest: FromCall + Send + 'static,)*)?
        {
            fn describe(needs: &mut Needs) {
                $($first::describe(needs); $($rest::describe(needs);)*)?
                Fut::Output::describe(needs);
            }

            fn start(&self, _call: &Call<'_>) -> Result<Running<O>, ToolError> {
                let running = self($($first::from_call(_call)?, $($rest::from_call(_call)?),*)?);
                Ok(Box::pin(running.map(IntoOutput::into_output)))
            }

            #[allow(non_snake_case)]
            fn defer(self: Arc<Self>, _call: &Call<'_>) -> Result<Running<O>, ToolError> {
                $(let $first = $first::from_call(_call)?; $(let $rest = $rest::from_call(_call)?;)*)?
                Ok(Box::pin(async move { self($($first, $($rest),*)?).await.into_output() }))
            }
        }
        $(handlers!($($rest)*);)?
    };
}

handlers!(A B C D E F G H);

type Start<O> = dyn Fn(&Call<'_>) -> Result<Running<O>, ToolError> + Send + Sync;

/// A handler with its type erased.
pub(crate) struct Erased<O> {
    pub start: Box<Start<O>>,
    pub defer: Box<Start<O>>,
    pub needs: Needs,
}

impl<O> Erased<O> {
    pub fn new<H: Handler<T, O>, T>(handler: H) -> Self {
        let mut needs = Needs::default();
        H::describe(&mut needs);
        let handler = Arc::new(handler);
        let deferred = Arc::clone(&handler);
        let defer = Box::new(move |call: &Call<'_>| Arc::clone(&deferred).defer(call));
        Self { start: Box::new(move |call| handler.start(call)), defer, needs }
    }
}
