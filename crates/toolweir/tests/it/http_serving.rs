//! The ready-made server and the mounted service: streams, health, limits and shutdown.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use axum::extract::Request;
use serde_json::{Value, json};
use toolweir::{Args, Caller, Callers, HttpOptions, Scopes, Server, Tool};
use toolweir_testkit::{Http, Link, MODERN, PATIENCE, call, request, text};

use crate::fixture::{limited, server, serving};
use crate::harness::{RUNTIME, Served};

fn address(served: &Served) -> String {
    served.url.replace("http://", "").replace("/mcp", "")
}

/// A connection on which the head of a `tools/call` has been sent.
fn start_call(served: &Served, tool: &str, framing: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address(served)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mirrors =
        format!("mcp-protocol-version: {MODERN}\r\nmcp-method: tools/call\r\nmcp-name: {tool}");
    write!(socket, "POST /mcp HTTP/1.1\r\nhost: localhost\r\n{mirrors}\r\n{framing}\r\n\r\n")
        .unwrap();
    socket
}

fn status(socket: &mut TcpStream) -> String {
    let mut start = [0; 12];
    socket.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[test]
fn a_silent_stream_opens_at_once_and_sends_keep_alives() {
    let (server, probe) = server();
    let options = HttpOptions { keep_alive: Duration::from_millis(10), ..HttpOptions::default() };
    let served = Served::with(&server, Callers::local(), &options);
    let slow = request(1, "tools/call", json!({ "name": "wait", "_meta": { "progressToken": 1 } }));
    let mut stream = served.client().post_with(&slow, &[("accept-encoding", "gzip")]);
    assert_eq!(
        [stream.header("x-accel-buffering"), stream.header("content-encoding")],
        [Some("no"), None]
    );
    assert_eq!([(); 8].map(|()| stream.line().unwrap()), [":", "", ":", "", ":", "", ":", ""]);
    probe.release(1);
    assert_eq!(stream.message()["method"], "notifications/progress");
    assert_eq!((text(&stream.message()), stream.try_next()), ("released", None));
}

#[test]
fn a_client_that_hangs_up_before_a_json_reply_cancels_the_call() {
    let (server, probe) = server();
    let (served, body) = (Served::new(&server), call(1, "wait", json!({})).to_string());
    let mut socket = start_call(&served, "wait", &format!("content-length: {}", body.len()));
    socket.write_all(body.as_bytes()).unwrap();
    probe.expect(1, 0, 0);
    drop(socket);
    probe.expect(1, 0, 1);
}

#[test]
fn an_oversized_body_is_refused_before_it_has_all_arrived() {
    let served = Served::new(&limited(|limits| limits.request = 1000).0);
    assert_eq!(status(&mut start_call(&served, "echo", "content-length: 999999999999")), "413");
    let mut chunked = start_call(&served, "echo", "transfer-encoding: chunked");
    write!(chunked, "3e9\r\n{}\r\n", " ".repeat(1001)).unwrap();
    assert_eq!(status(&mut chunked), "413");
    // A client that writes all of its body before it reads still gets to see why.
    assert_eq!(
        served.client().send_raw("POST", vec![b' '; 20 << 20], &[]).refusal(),
        (413, -32600)
    );
}

#[test]
fn a_body_that_never_comes_is_given_up_on() {
    let served = Served::new(&limited(|limits| limits.timeout = Duration::from_millis(30)).0);
    assert_eq!(status(&mut start_call(&served, "echo", "content-length: 10")), "400");
}

#[test]
fn a_connection_that_goes_quiet_is_closed_but_not_one_that_waits_for_a_call() {
    let (server, probe) = server();
    let (keep_alive, idle_timeout) = (Duration::from_millis(100), Duration::from_millis(300));
    let served = Served::with(
        &server,
        Callers::local(),
        &HttpOptions { keep_alive, idle_timeout, ..HttpOptions::default() },
    );
    let mut client = served.client();
    let slow = std::thread::spawn(move || client.ask(&call(1, "wait", json!({}))));
    probe.expect(1, 0, 0);
    for _ in 0..2 {
        let mut unfinished = TcpStream::connect(address(&served)).unwrap();
        toolweir_testkit::eventually(|| unfinished.write_all(b"P").is_err());
    }
    probe.release(1);
    assert_eq!(text(&slow.join().unwrap()), "released");
}

#[test]
fn health_checks_need_no_credential_and_take_any_host() {
    let served = Served::with_users(&server().0);
    let get = |path: &str| {
        Http::new(served.url.replace("/mcp", path))
            .bodiless("GET", &[("host", "lb.example.test")])
            .status
    };
    assert_eq!(["/healthz", "/readyz", "/other"].map(get), [200, 200, 404]);
}

#[test]
fn shutdown_lets_calls_in_progress_finish() {
    let (server, probe) = server();
    let served = Served::new(&server);
    let (mut client, address) = (served.client(), address(&served));
    let slow = std::thread::spawn(move || client.ask(&call(1, "wait", json!({}))));
    probe.expect(1, 0, 0);
    let stopped = served.stop();
    toolweir_testkit::eventually(|| TcpStream::connect(&address).is_err());
    probe.release(1);
    assert_eq!(text(&slow.join().unwrap()), "released");
    stopped();
}

#[test]
fn the_local_user_is_never_served_beyond_loopback() {
    let (server, everywhere) = (server().0, "0.0.0.0:8080".parse().unwrap());
    let check =
        |callers| server.http(callers, &HttpOptions::default()).unwrap().check_address(everywhere);
    assert!(check(Callers::local()).unwrap_err().to_string().contains("beyond loopback"));
    assert!(check(Callers::anonymous()).is_ok());
}

#[test]
fn a_mounted_service_takes_its_callers_from_the_app_s_middleware() {
    async fn sign_in(mut request: Request) -> Request {
        if let Some(user) = request.headers().get("x-user") {
            let caller = Caller::new("app", user.to_str().unwrap(), Scopes::only(["test:read"]))
                .with_tenant("acme");
            request.extensions_mut().insert(caller);
        }
        request
    }
    let who = async |caller: Caller| {
        format!("{} {} {:?}", caller.issuer(), caller.subject(), caller.tenant())
    };
    let server = serving([Tool::read("who", who), Tool::effect("change", async || "")]);
    let service = server
        .http(Callers::from_request(|it| it.extensions.get().cloned()), &HttpOptions::default())
        .unwrap();
    let local = server.http(Callers::local(), &HttpOptions::default()).unwrap();
    let app = axum::Router::new()
        .route_service("/api/local", local)
        .route_service("/api/mcp", service)
        .layer(axum::middleware::map_request(sign_in));
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let mut client = Http::new(format!("http://{}/api/mcp", listener.local_addr().unwrap()));
    RUNTIME.spawn(axum::serve(listener, app).into_future());

    assert_eq!(
        Http::new(client.url.replace("/mcp", "/local")).post(&call(1, "who", json!({}))).status,
        500
    );
    assert_eq!(client.post(&call(1, "who", json!({}))).refusal(), (401, -31401));
    client.headers.push(("x-user", "u1".into()));
    assert_eq!(text(&client.ask(&call(2, "who", json!({})))), "app u1 Some(\"acme\")");
    assert_eq!(client.post(&call(3, "change", json!({}))).refusal(), (403, -31403));
    assert_eq!(client.ask(&request(4, "tools/list", json!({})))["result"]["cacheScope"], "private");
}

#[test]
fn work_on_a_large_message_holds_up_no_other_connection() {
    let meeting = Arc::new(Barrier::new(2));
    let inside = Arc::clone(&meeting);
    // It stands for a long validation: it keeps its thread until the other call has been answered.
    let busy = Tool::read("busy", move |_: Args<Value>| {
        inside.wait();
        inside.wait();
        async { "done" }
    });
    let tools =
        [busy.input_schema(json!({ "type": "object" })), Tool::read("quick", async || "hi")];
    let server = Server::builder("test", "1").items(tools).build().unwrap();
    let one_thread = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = one_thread.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let service = server.http(Callers::local(), &HttpOptions::default()).unwrap();
    std::thread::spawn(move || {
        one_thread.block_on(service.serve(listener, std::future::pending()))
    });

    let (mut first, mut second) = (Http::new(&url), Http::new(&url));
    let large = call(1, "busy", json!({ "text": "x".repeat(200_000) }));
    let waiting = std::thread::spawn(move || first.ask(&large));
    meeting.wait();
    assert_eq!(text(&second.ask(&call(2, "quick", json!({})))), "hi");
    meeting.wait();
    assert_eq!(text(&waiting.join().unwrap()), "done");
}
