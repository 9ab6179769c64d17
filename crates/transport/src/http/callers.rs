//! Who an HTTP request comes from.

use std::sync::Arc;

use http::request::Parts;
use toolweir_core::Caller;

#[cfg(feature = "oauth")]
use super::bearer::Bearer;

pub(super) type Identify = dyn Fn(&Parts) -> Option<Caller> + Send + Sync;

/// How an HTTP service learns its callers. There is no default: it has to be chosen.
#[derive(Clone)]
pub struct Callers(pub(super) Source);

#[derive(Clone)]
pub(super) enum Source {
    Local(Caller),
    Anonymous(Caller),
    FromRequest(Arc<Identify>),
    #[cfg(feature = "oauth")]
    Bearer(Arc<Bearer>),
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

    /// Each request brings a bearer token: an issuer's access token, or a static key. This takes
    /// one [`Issuer`](super::bearer::Issuer), one [`Key`](super::bearer::Key), or a whole [`Bearer`].
    ///
    /// With an issuer, [`HttpOptions::public_url`](super::HttpOptions::public_url) must be set.
    #[cfg(feature = "oauth")]
    pub fn bearer(settings: impl Into<Bearer>) -> Self {
        let settings = settings.into();
        settings.keys.iter().for_each(super::bearer::Key::warn_if_weak);
        Self(Source::Bearer(Arc::new(settings)))
    }

    /// Whether the settings give any caller a tenant. What a function gives cannot be known.
    pub fn have_tenants(&self) -> bool {
        match &self.0 {
            Source::Local(_) | Source::Anonymous(_) | Source::FromRequest(_) => false,
            #[cfg(feature = "oauth")]
            Source::Bearer(settings) => settings.has_tenants(),
        }
    }
}
