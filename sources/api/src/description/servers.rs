//! Where a description says that its operations are served.

use reqwest::Url;
use serde_json::Value;

use super::{Description, elements, members, strings};
use crate::upstream::Base;

impl Description {
    /// Its first server. That is only a path if neither it nor the description has a host.
    pub fn server(&self) -> String {
        let root = &self.root;
        if !self.is_swagger() {
            return self.first_server(root).unwrap_or_else(|| self.absolute("/".into()));
        }
        let path = root["basePath"].as_str().unwrap_or_default().trim().trim_start_matches('/');
        let Some(host) = root["host"].as_str().map(str::trim).filter(|it| !it.is_empty()) else {
            return self.absolute(format!("/{path}"));
        };
        let schemes = Vec::from_iter(strings(&root["schemes"]));
        let offers = |scheme| schemes.is_empty() || schemes.contains(&scheme);
        let fetched_by = self.url.as_ref().map(Url::scheme).filter(|it| offers(it));
        let scheme = fetched_by.unwrap_or(if offers("https") { "https" } else { "http" });
        format!("{scheme}://{host}/{path}")
    }

    fn first_server(&self, node: &Value) -> Option<String> {
        let server = elements(&node["servers"]).next()?;
        let mut url = server["url"].as_str()?.trim().to_owned();
        for (name, variable) in members(&server["variables"]) {
            let default = &variable["default"];
            let default = default.as_str().map_or_else(|| default.to_string(), String::from);
            url = url.replace(&format!("{{{name}}}"), &default);
        }
        Some(self.absolute(url))
    }

    fn absolute(&self, url: String) -> String {
        self.url.as_ref().and_then(|it| it.join(&url).ok()).map_or(url, Url::into)
    }

    /// What an operation's own server adds to the path of `base`, which stands for the first one.
    pub(super) fn prefix(&self, nodes: [&Value; 2], base: Option<&Base>) -> Result<String, String> {
        let Some(own) = nodes.into_iter().find_map(|it| self.first_server(it)) else {
            return Ok(String::new());
        };
        let below = |server: &str| {
            let rest = own.trim_end_matches('/').strip_prefix(server.trim_end_matches('/'))?;
            (rest.is_empty() || rest.starts_with('/') && !rest.starts_with("//"))
                .then(|| rest.into())
        };
        (below(&self.server()).or_else(|| below(base?.as_str())))
            .ok_or_else(|| format!("it is served at {own}, outside the base URL"))
    }
}
