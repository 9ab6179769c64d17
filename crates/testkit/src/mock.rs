//! An HTTP server on loopback that keeps each request, and answers as a test says.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rustls::{ServerConnection, StreamOwned};

use crate::Certificates;

/// A server that runs until it is dropped. Each connection carries one request.
pub struct Mock {
    /// Its origin.
    pub url: String,
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    answer: Box<dyn Fn(&Received) -> Answer + Send + Sync>,
    received: Mutex<Vec<Received>>,
    abandoned: AtomicUsize,
}

/// A request, as it arrived.
#[derive(Debug, Clone)]
pub struct Received {
    /// How many came before it.
    pub number: usize,
    /// Its method.
    pub method: String,
    /// Its path and query.
    pub path: String,
    /// Its headers, with their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// Its body.
    pub body: Vec<u8>,
}

/// What to do with a request.
#[derive(Clone)]
pub enum Answer {
    /// Send these bytes, and close the connection.
    Send(Vec<u8>),
    /// Send these bytes, and wait for the client to close it.
    Stall(Vec<u8>),
}

impl Answer {
    /// A response with this status, and any header lines after it.
    pub fn new(head: &str, body: impl AsRef<[u8]>) -> Self {
        let (head, body) = (head.replace("\r\n", "\n").replace('\n', "\r\n"), body.as_ref());
        let head = format!(
            "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        Self::Send([head.as_bytes(), body].concat())
    }

    /// A success with this JSON.
    pub fn json(body: impl ToString) -> Self {
        Self::new("200 OK\ncontent-type: application/json", body.to_string())
    }

    /// No response, and no connection either.
    pub fn hang_up() -> Self {
        Self::Send(Vec::new())
    }

    /// No response, ever.
    pub fn silence() -> Self {
        Self::Stall(Vec::new())
    }
}

impl Mock {
    /// Starts one on plain HTTP.
    pub fn start(answer: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Self {
        Self::start_with(None, answer)
    }

    /// Starts one, on HTTPS if there are certificates.
    pub fn start_with(
        certificates: Option<&Certificates>,
        answer: impl Fn(&Received) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, tls) =
            (listener.local_addr().unwrap(), certificates.map(Certificates::server));
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let (received, abandoned) = Default::default();
        let shared = Arc::new(Shared { answer: Box::new(answer), received, abandoned });
        let running = Arc::downgrade(&shared);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (Some(shared), tls) = (running.upgrade(), tls.clone()) else { return };
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        shared.serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket))
                    }
                    None => shared.serve(socket),
                });
            }
        });
        Self { url, address, shared }
    }

    /// Each request so far.
    pub fn received(&self) -> Vec<Received> {
        self.shared.received.lock().unwrap().clone()
    }

    /// The newest request.
    #[track_caller]
    pub fn last(&self) -> Received {
        self.received().pop().expect("no request has come")
    }

    /// How many stalled requests their clients have given up.
    pub fn abandoned(&self) -> usize {
        self.shared.abandoned.load(SeqCst)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        // Wakes the listener, which then finds nothing to answer with.
        let (received, abandoned) = Default::default();
        self.shared =
            Arc::new(Shared { answer: Box::new(|_| Answer::hang_up()), received, abandoned });
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn serve(&self, socket: impl Read + Write) -> Option<()> {
        let mut socket = BufReader::new(socket);
        let mut head = (&mut socket).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let first = head.next()?;
        let (method, rest) = first.split_once(' ')?;
        let mut headers = BTreeMap::<String, String>::new();
        for line in head {
            let (name, value) = line.split_once(':')?;
            let all = headers.entry(name.to_lowercase()).or_default();
            *all += &format!("{}{}", if all.is_empty() { "" } else { "\n" }, value.trim());
        }
        let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
        socket.read_exact(&mut body).ok()?;

        let (method, path) = (method.into(), rest.split(' ').next()?.into());
        let mut all = self.received.lock().unwrap();
        let received = Received { number: all.len(), method, path, headers, body };
        all.push(received.clone());
        drop(all);
        let answer = (self.answer)(&received);
        let (Answer::Send(bytes) | Answer::Stall(bytes)) = &answer;
        socket.get_mut().write_all(bytes).and_then(|()| socket.get_mut().flush()).ok()?;
        if let Answer::Stall(_) = answer {
            let _ = socket.read(&mut [0]);
            self.abandoned.fetch_add(1, SeqCst);
        }
        Some(())
    }
}

impl Received {
    /// A header's value. A repeated one has a line for each.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// Whether this text is anywhere in its body.
    pub fn contains(&self, text: &str) -> bool {
        self.body.windows(text.len()).any(|window| window == text.as_bytes())
    }

    /// Its body, as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }
}
