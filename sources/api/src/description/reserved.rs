//! The parameters that no argument may set.

use reqwest::header::HeaderName;

use super::{Description, members};
use crate::names::{are_alike, stems};
use crate::operation::Place;
use crate::{Api, Binding};

/// They carry credentials, frame the message, or tell a server to take it for another request.
const HEADERS: &str = "accept accept-encoding authorization connection content-encoding \
    content-length content-type cookie expect forwarded host http2-settings keep-alive te trailer \
    transfer-encoding upgrade via x-http-method x-http-method-override x-method-override \
    x-original-url x-real-ip x-rewrite-url";
const HEADER_FAMILIES: [&str; 3] = ["mcp-", "proxy-", "x-forwarded-"];

/// Frameworks read this field, in a query or a form, as the request's real method.
const METHOD_FIELD: &str = "_method";

pub(crate) struct Reserved {
    /// What the server sets, or the description names as a credential.
    names: Vec<(Place, String)>,
    /// The configured keys that travel in the query.
    query_keys: Vec<String>,
    pub bindings: Vec<Bind>,
    pub idempotency_header: Option<HeaderName>,
}

pub(crate) struct Bind {
    pub name: String,
    /// Where it is sent even to an operation that does not declare it.
    pub always: Option<Place>,
    pub to: Binding,
}

impl Reserved {
    pub fn new(api: &Api, description: &Description) -> Result<Self, String> {
        let auths = || api.tenants.values().chain([&api.auth]);
        let headers = auths().flat_map(|it| it.header.keys()).chain(api.headers.keys());
        let query_keys = Vec::from_iter(auths().flat_map(|it| it.query.keys().cloned()));
        let mut names = Vec::from_iter(headers.map(|it| (Place::Header, it.clone())));
        names.extend(query_keys.iter().map(|it| (Place::Query, it.clone())));

        let cookies =
            auths().flat_map(|it| &it.header).filter(|(it, _)| it.eq_ignore_ascii_case("cookie"));
        let cookies =
            cookies.flat_map(|(_, all)| all.split(';')).filter_map(|it| it.split_once('='));
        names.extend(cookies.map(|(name, _)| (Place::Cookie, name.into())));

        let root = &description.root;
        let schemes = members(&root["components"]["securitySchemes"]);
        for (_, scheme) in schemes.chain(members(&root["securityDefinitions"])) {
            let scheme = description.follow(scheme).unwrap_or(scheme);
            let place = scheme["in"].as_str().and_then(Place::named);
            names.extend(place.zip(scheme["name"].as_str().map(String::from)));
        }
        let header = |setting: &str, name: &str| {
            HeaderName::try_from(name)
                .map_err(|_| format!("{setting}: {name:?} is no header's name"))
        };
        let bind = |(key, to): (&String, &Binding)| {
            let (always, name) = match key
                .split_once(':')
                .map(|(it, name)| (Place::named(it), name))
            {
                Some((place @ Some(Place::Header | Place::Query), name)) => (place, name.trim()),
                _ => (None, key.trim()),
            };
            if always == Some(Place::Header) {
                header("bind", name)?;
            }
            Ok(Bind { name: name.into(), always, to: to.clone() })
        };
        Ok(Self {
            names,
            query_keys,
            bindings: api.bind.iter().map(bind).collect::<Result<_, String>>()?,
            idempotency_header: (api.idempotency_header.as_ref())
                .map(|name| header("idempotency_header", name.trim()))
                .transpose()?,
        })
    }

    pub fn binding(&self, name: &str) -> Option<&Bind> {
        self.bindings.iter().find(|it| are_alike(&it.name, name))
    }

    /// Whether a parameter that a description declares is left out of the schema.
    pub fn withholds(&self, place: Place, name: &str) -> bool {
        let header = name.to_lowercase().replace('_', "-");
        let is_structural = match place {
            Place::Header => {
                HEADERS.split(' ').any(|it| it == header)
                    || HEADER_FAMILIES.iter().any(|it| header.starts_with(it))
            }
            _ => name == METHOD_FIELD,
        };
        is_structural || self.names.iter().any(|it| it.0 == place && are_alike(&it.1, name))
    }

    /// Whether a field that the caller named, in a form or a query, could stand in for the method,
    /// a configured key or a bound parameter.
    pub fn forbids_field(&self, name: &str) -> bool {
        stems(name).any(|name| {
            name.trim().replace('.', "_").eq_ignore_ascii_case(METHOD_FIELD)
                || self.binding(name).is_some()
                || self.query_keys.iter().any(|it| are_alike(it, name))
        })
    }
}

impl Place {
    pub(super) fn named(name: &str) -> Option<Self> {
        let all = [Self::Path, Self::Query, Self::Header, Self::Cookie];
        all.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(name.trim()))
    }
}
