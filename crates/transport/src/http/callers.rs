//! Who an HTTP request comes from.

use std::sync::Arc;

use http::request::Parts;
use toolweir_core::Caller;

type Identify = dyn Fn(&Parts) -> Option<Caller> + Send + Sync;

/// How an HTTP service learns its callers. There is no default: it has to be chosen.
#[derive(Clone)]
pub struct Callers(Source);

#[derive(Clone)]
enum Source {
    Local(Caller),
    Anonymous(Caller),
    FromRequest(Arc<Identify>),
}

impl Callers {
    /// Every request is the local user's. This is for the ready-made server on loopback: any other
    /// listener or host is refused, and so is every request to a mounted service.
    pub fn local() -> Self {
        Self::local_as(Caller::local())
    }

    /// The same, with the local user narrowed to `caller`.
    pub fn local_as(caller: Caller) -> Self {
        Self(Source::Local(caller))
    }

    /// Anyone who can reach the service may use all of it, as [`Caller::anonymous`].
    pub fn anonymous() -> Self {
        Self(Source::Anonymous(Caller::anonymous()))
    }

    /// A function names each request's caller, usually from an extension that the app's own
    /// middleware has set. For `None` the answer is 401.
    pub fn from_request(
        identify: impl Fn(&Parts) -> Option<Caller> + Send + Sync + 'static,
    ) -> Self {
        Self(Source::FromRequest(Arc::new(identify)))
    }

    pub(super) fn is_local(&self) -> bool {
        matches!(self.0, Source::Local(_))
    }

    #[inline]
    pub(super) fn identify(&self, request: &Parts) -> Option<Caller> {
        match &self.0 {
            Source::Local(caller) | Source::Anonymous(caller) => Some(caller.clone()),
            Source::FromRequest(identify) => identify(request).map(Caller::credentialed),
        }
    }
}
