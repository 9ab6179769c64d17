//! A server, and the ways to serve it.

use std::io::{Read, Write};

use toolweir_core::explain::{Explanation, Question};
use toolweir_core::handler::{Call, FromCall};
use toolweir_core::{Builder, Caller, Changes, Edit, Engine, Error, Limits, Reload, ToolError};

use crate::shutdown_signal;
#[cfg(feature = "http")]
use crate::{Callers, HttpOptions, HttpService};

/// An MCP server. Clones are cheap and share everything, and a handler can take one as a parameter.
#[derive(Debug, Clone)]
pub struct Server(pub(crate) Engine);

impl Server {
    /// Starts a server with this name and version. The name is also the default source of scopes.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> Builder<Self> {
        Builder::new(name, version)
    }

    /// The server's name.
    pub fn name(&self) -> &str {
        &self.0.identity().name
    }

    /// The least scope of each item that the server offers now.
    pub fn scopes(&self) -> std::collections::BTreeSet<String> {
        self.0.scopes()
    }

    /// The server's limits.
    pub fn limits(&self) -> &Limits {
        self.0.limits()
    }

    /// Where to announce changes to resources.
    pub fn changes(&self) -> &Changes {
        self.0.changes()
    }

    /// Changes the lists while the server runs, and tells the clients that listen. Calls in
    /// progress finish as they began.
    ///
    /// Each list that changes must have been declared, as with [`Builder::changing_tools`].
    pub fn update(&self, edit: Edit) -> Result<(), Error> {
        self.0.update(edit)
    }

    /// Prepares to replace the items, rules, limits and instructions with those of `next`, whose
    /// other settings are not used. If this fails, nothing has changed.
    ///
    /// The server must have been built as [`reloadable`](Builder::reloadable).
    pub fn reload(&self, next: Builder<Self>) -> Result<Reload, Error> {
        self.0.reload(next)
    }

    /// Each guard's verdict on a call. No handler runs, and nothing is counted or recorded.
    pub fn explain(&self, question: &Question<'_>) -> Explanation {
        self.0.explain(question)
    }

    /// Declares that callers have tenants, and checks that each item either looks at its
    /// [`Caller`] or is marked as shared. Bearer authentication with tenants does this by itself.
    pub fn expect_tenants(&self) -> Result<(), Error> {
        self.0.expect_tenants()
    }

    /// Waits until the audit records so far are written. Serving does this as it ends; a program
    /// that mounts the service or calls it in memory does so before it exits.
    pub async fn flush_audit(&self) {
        self.0.flush_audit().await;
    }

    /// Serves the local user on standard input and output, until input ends or a signal to stop
    /// comes. Nothing else may write to standard output.
    pub async fn serve_stdio(&self) -> Result<(), Error> {
        let (input, output) = (std::io::stdin(), std::io::stdout());
        self.serve_streams(Caller::local(), input, output, shutdown_signal()).await
    }

    /// Serves `caller` on any pair of streams, a message a line, until input ends or `stop` completes.
    pub async fn serve_streams(
        &self,
        caller: Caller,
        input: impl Read + Send + 'static,
        output: impl Write + Send + 'static,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        Ok(toolweir_transport::stdio::serve(&self.0, caller, input, output, stop).await?)
    }

    /// Serves the local user at `/mcp` until a signal to stop comes. The listener must be on
    /// loopback; for any other, choose the callers with [`Server::http`].
    #[cfg(feature = "http")]
    pub async fn serve_http(&self, listener: tokio::net::TcpListener) -> Result<(), Error> {
        self.http(Callers::local(), &HttpOptions::default())?
            .serve(listener, shutdown_signal())
            .await
    }

    /// The HTTP endpoint, to mount in an app or to [`serve`](HttpService::serve) by itself.
    #[cfg(feature = "http")]
    pub fn http(&self, callers: Callers, options: &HttpOptions) -> Result<HttpService, Error> {
        HttpService::new(&self.0, callers, options)
    }
}

impl From<Engine> for Server {
    fn from(engine: Engine) -> Self {
        Self(engine)
    }
}

impl FromCall for Server {
    fn from_call(call: &Call<'_>) -> Result<Self, ToolError> {
        Ok(Self(call.engine().clone()))
    }
}
