//! From an operator's settings to a service: reading the description, and choosing what to serve.

use std::sync::Arc;

use tokio::sync::Semaphore;
use toolweir::outbound::{is_near, place};
use toolweir::{Error, Limits};

use crate::description::{Description, Reader, Reserved, Written};
use crate::operation::Operation;
use crate::routes::Routes;
use crate::schema::Definitions;
use crate::selection::Selection;
use crate::service::{Shared, Tenancy};
use crate::upstream::{Base, Credential, Upstream, fetch_description, http_url};
use crate::{Api, Binding, Census, Mode, Service, Skipped, Spec, names, prose};

/// With more operations than this, they are searched for and not listed.
const MOST_LISTED: usize = 40;
/// It leaves the rest of a tool's name to the operation.
const LONGEST_NAME: usize = 32;
/// How many large replies are worked on at once.
const HEAVY_REPLIES: usize = 4;

struct Chosen {
    operations: Vec<Operation>,
    definitions: Definitions,
    routes: Routes,
    census: Census,
}

impl Api {
    /// Reads or fetches the description, for a server with these limits. An operation that cannot
    /// be served is left out, and is in the [`Census`] with the reason.
    pub async fn load(&self, limits: &Limits) -> Result<Service, Error> {
        let load = async {
            if !names::is_plain(&self.name) || self.name.len() > LONGEST_NAME {
                return Err(format!(
                    "a source's name must be up to {LONGEST_NAME} letters, digits, `_` and `-`"
                ));
            }
            let base = self
                .base_url
                .as_deref()
                .map(Base::new)
                .transpose()
                .map_err(|it| format!("base_url {it}"))?;
            let tenancy = self.tenancy()?;
            let description = self.description(base.as_ref()).await?;
            self.service(description, base, tenancy, limits)
        };
        load.await.map_err(|problem| Error::Setting(format!("{}: {problem}", self.name)))
    }

    async fn description(&self, base: Option<&Base>) -> Result<Description, String> {
        let mut description = match &self.spec {
            Some(Spec::File(path)) => {
                Description::read(path).map_err(|it| format!("{}: {it}", path.display()))?
            }
            Some(Spec::Url(url)) => {
                let url = http_url(url).map_err(|it| format!("spec {it}"))?;
                let (place, bytes) = (place(&url), fetch_description(self, &url, base).await);
                bytes
                    .and_then(|it| Description::fetched(&it, url))
                    .map_err(|it| format!("{place}: {it}"))?
            }
            None if self.endpoints.is_empty() || base.is_none() => {
                return Err("it needs a `spec`, or else a `base_url` and `endpoints`".into());
            }
            None => Description::default(),
        };
        self.endpoints.iter().for_each(|(name, it)| description.declare(name, it));
        Ok(description)
    }

    fn tenancy(&self) -> Result<Tenancy, String> {
        let credential = |setting: &str, auth| {
            Credential::new(auth).map(Arc::new).map_err(|it| format!("{setting}: {it}"))
        };
        let own = |(tenant, auth): (&String, _)| {
            Ok((tenant.clone(), credential(&format!("tenants.{tenant}.auth"), auth)?))
        };
        let has_common = self.tenants.is_empty() || !self.auth.is_empty();
        Ok(Tenancy {
            common: has_common.then(|| credential("auth", &self.auth)).transpose()?,
            own: self.tenants.iter().map(own).collect::<Result<_, String>>()?,
            is_shared: self.shared,
            is_scoped: !self.tenants.is_empty()
                || self.bind.values().any(|it| *it == Binding::Tenant),
        })
    }

    /// The description's own server, where that can be trusted with the traffic.
    fn described_base(&self, description: &Description) -> Result<Option<Base>, String> {
        let Ok(base) = Base::new(&description.server()) else { return Ok(None) };
        let is_secret = !self.auth.is_empty() || !self.tenants.is_empty();
        let problem = match &description.url {
            // Whoever serves it could otherwise aim the server, and its credential, anywhere.
            Some(url) if url.origin() != base.url().origin() => {
                "is not where the description came from"
            }
            None if is_secret && base.url().scheme() == "http" && !is_near(base.url()) => {
                "would get the credential without TLS"
            }
            _ => return Ok(Some(base)),
        };
        Err(format!(
            "the description's server, {}, {problem}; to use it, set it as the base URL",
            base.as_str()
        ))
    }

    fn service(
        &self,
        description: Description,
        base: Option<Base>,
        tenancy: Tenancy,
        limits: &Limits,
    ) -> Result<Service, String> {
        let hint = base.as_ref().and_then(|it| path_hint(it, &description));
        let base = if base.is_some() { base } else { self.described_base(&description)? };
        let reserved = Reserved::new(self, &description)?;
        let Chosen { operations, definitions, routes, mut census } =
            self.operations(&description, &reserved, base.as_ref(), limits)?;
        census.base_url = base.as_ref().map(|it| it.as_str().into());
        let title = prose::tidy(&description.root["info"]["title"], 80);
        let shared = Shared {
            name: self.name.clone(),
            title: if title.is_empty() { self.name.clone() } else { title },
            upstream: Upstream::new(self)?,
            heavy_work: Arc::new(Semaphore::new(HEAVY_REPLIES)),
            limits: limits.clone(),
            timeout: self.timeout,
            operations,
            definitions,
            routes,
            reserved,
            base,
            hint,
            tenancy,
        };
        Ok(Service { shared: Arc::new(shared), census, files: description.paths })
    }

    fn operations(
        &self,
        description: &Description,
        reserved: &Reserved,
        base: Option<&Base>,
        limits: &Limits,
    ) -> Result<Chosen, String> {
        let written = description.operations(&self.name);
        let identities = Vec::from_iter(written.iter().map(|it| it.identity.clone()));
        if identities.is_empty() {
            return Err("its description has no operations".into());
        }
        let select = |setting, picks| Selection::new(setting, picks, &identities);
        let (include, exclude) =
            (select("include", &self.include)?, select("exclude", &self.exclude)?);
        let reads = select("reads", &self.reads)?;
        let needs_binding = !self.shared
            && self.tenants.is_empty()
            && self.bind.values().any(|it| *it == Binding::Tenant);

        let mut reader = Reader::new(description, reserved, base);
        let (mut served, mut skipped) = (Vec::new(), Vec::new());
        for (written @ Written { is_declared, .. }, identity) in written.iter().zip(&identities) {
            if exclude.takes(identity)
                || !(include.is_empty() || *is_declared || include.takes(identity))
            {
                continue;
            }
            let operation =
                reader.operation(written, reads.takes(identity)).and_then(|it| match it {
                    _ if needs_binding && !it.is_bound_to_tenant() => {
                        Err("nothing in it is bound to the tenant, and the source is not shared"
                            .into())
                    }
                    _ if *is_declared && !it.is_read && !self.write => {
                        Err("it changes something; set `write = true`, or name it in `reads`"
                            .into())
                    }
                    _ if it.schema.len() > limits.schema / 2 => {
                        Err(format!("its schema is over the limit of {} bytes", limits.schema / 2))
                    }
                    _ => Ok(it),
                });
            match operation {
                Ok(operation) => served.push(operation),
                Err(reason) if *is_declared => {
                    return Err(format!("endpoints.{}: {reason}", identity.id));
                }
                Err(reason) => skipped.push(Skipped::new(identity, reason)),
            }
        }
        if let Some(unused) = reserved
            .bindings
            .iter()
            .find(|it| !reader.bound.iter().any(|name| names::are_alike(name, &it.name)))
        {
            return Err(format!(
                "bind: no operation has a parameter {0:?}; to send it all the same, write \"header:{0}\" or \"query:{0}\"",
                unused.name
            ));
        }
        let servable = served.len();
        served.retain(|it| it.is_read || self.write);
        let census = Census {
            operations: identities.len(),
            served: servable,
            excluded: identities.len() - servable - skipped.len(),
            skipped,
            needing_write: servable - served.len(),
            mode: self.mode.unwrap_or(if served.len() > MOST_LISTED {
                Mode::Search
            } else {
                Mode::Tools
            }),
            base_url: None,
        };
        let (definitions, routes) = (reader.into_definitions(), Routes::new(&identities));
        Ok(Chosen { operations: served, definitions, routes, census })
    }
}

/// A base URL replaces the description's path too, which is easily forgotten.
fn path_hint(base: &Base, description: &Description) -> Option<String> {
    let server = base.url().join(&description.server()).ok()?;
    let path = server.path().trim_end_matches('/');
    (base.url().path() == "/" && !path.is_empty()).then(|| {
        format!("Its description puts it under {path}, which the configured base URL lacks.")
    })
}
