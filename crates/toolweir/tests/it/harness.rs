//! Running a server in the background of a blocking test.

use std::sync::LazyLock;

use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use toolweir::{Caller, Callers, Error, HttpOptions, Scopes, Server};
use toolweir_testkit::{Http, Link, Stdio};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn stdio(server: &Server) -> Stdio {
    let ((input, to_server), (from_server, output)) =
        (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let server = server.clone();
    RUNTIME.spawn(async move {
        server.serve_streams(Caller::local(), input, output, std::future::pending()).await
    });
    Stdio::new(to_server, from_server)
}

/// A ready-made HTTP server on loopback. It stops when this is dropped.
pub struct Served {
    pub url: String,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

impl Served {
    pub fn new(server: &Server) -> Self {
        Self::with(server, Callers::local(), &HttpOptions::default())
    }

    /// Takes each caller from the header `x-user`, as an app's middleware might.
    pub fn with_users(server: &Server) -> Self {
        let callers = Callers::from_request(|request| {
            Some(Caller::new("test", request.headers.get("x-user")?.to_str().ok()?, Scopes::All))
        });
        Self::with(server, callers, &HttpOptions::default())
    }

    pub fn with(server: &Server, callers: Callers, options: &HttpOptions) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let (service, (stop, stopped)) =
            (server.http(callers, options).unwrap(), oneshot::channel());
        let task = RUNTIME
            .spawn(async move { service.serve(listener, async { _ = stopped.await }).await });
        Self { url, stop, task }
    }

    pub fn client(&self) -> Http {
        Http::new(&self.url)
    }

    pub fn client_for(&self, user: &str) -> Http {
        let mut client = self.client();
        client.headers.push(("x-user", user.into()));
        client
    }

    /// Asks the server to stop, and gives a way to wait until it has.
    pub fn stop(self) -> impl FnOnce() {
        drop(self.stop);
        || RUNTIME.block_on(self.task).unwrap().unwrap()
    }
}

/// Runs one test over stdio, and again over HTTP.
pub fn on_both(server: &Server, test: impl Fn(&mut dyn Link)) {
    test(&mut stdio(server));
    let served = Served::new(server);
    test(&mut served.client());
}
