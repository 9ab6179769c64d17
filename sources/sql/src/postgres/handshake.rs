//! Logging in and cancelling, both of which the driver does on a socket that is lent to it.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres::{CancelToken, Config};
use toolweir_connect::postgres::{Connector, Host, MakeRustlsConnect, Refusal};

pub(super) trait Io: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Io for T {}

pub(super) type Stream = Box<dyn Io>;

/// Stops a session's statement, through a connection of its own to the same server.
pub(super) struct Canceller {
    token: CancelToken,
    host: Host,
}

/// A socket on which the server is ready for a query.
pub(super) async fn log_in(
    connector: &Connector,
    host: &Host,
) -> Result<(Stream, Canceller), Refusal> {
    let attempt = |way| async move {
        let (socket, host) = open(host, &connector.url.config).await?;
        let (socket, tls, returned) = lend(connector, &host, socket);
        let (client, connection) =
            connector.url.config.clone().ssl_mode(way).connect_raw(socket, tls).await?;
        drop(connection);
        let stream = returned.try_recv().map_err(|it| Refusal::Other(it.to_string()))?;
        Ok((stream, Canceller { token: client.cancel_token(), host }))
    };
    connector.negotiate(host, attempt).await
}

impl Canceller {
    /// Returns once the server has taken the request in. A pooler drops one whose sender has left.
    pub async fn cancel(&self, connector: &Connector) -> Result<(), Refusal> {
        let (socket, _) = open(&self.host, &connector.url.config).await?;
        let (socket, tls, returned) = lend(connector, &self.host, socket);
        self.token.cancel_query_raw(socket, tls).await?;
        if let Ok(mut stream) = returned.try_recv() {
            let _ = stream.read_u8().await;
        }
        Ok(())
    }
}

/// A socket, and the host with the very address that it reached.
async fn open(host: &Host, config: &Config) -> Result<(Stream, Host), Refusal> {
    let opened = async {
        #[cfg(unix)]
        if host.is_socket() {
            let path = format!("{}/.s.PGSQL.{}", host.name, host.port);
            return Ok((
                Box::new(tokio::net::UnixStream::connect(path).await?) as Stream,
                host.clone(),
            ));
        }
        let socket = match host.address {
            Some(address) => TcpStream::connect(SocketAddr::new(address, host.port)).await?,
            None => TcpStream::connect((&*host.name, host.port)).await?,
        };
        tune(&socket, config)?;
        let address = Some(socket.peer_addr()?.ip());
        io::Result::Ok((Box::new(socket) as Stream, Host { address, ..host.clone() }))
    };
    opened.await.map_err(|cause| Refusal::Other(format!("cannot connect: {cause}")))
}

fn tune(socket: &TcpStream, config: &Config) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (socket, keepalive) =
        (SockRef::from(socket), TcpKeepalive::new().with_time(config.get_keepalives_idle()));
    #[cfg(target_os = "linux")]
    let keepalive = {
        socket.set_tcp_user_timeout(config.get_tcp_user_timeout().copied())?;
        let keepalive = config
            .get_keepalives_interval()
            .into_iter()
            .fold(keepalive, TcpKeepalive::with_interval);
        config.get_keepalives_retries().into_iter().fold(keepalive, TcpKeepalive::with_retries)
    };
    if config.get_keepalives() { socket.set_tcp_keepalive(&keepalive) } else { Ok(()) }
}

/// The first stream to come back is the outermost: the encrypted one, if TLS was started.
fn lend(
    connector: &Connector,
    host: &Host,
    socket: Stream,
) -> (Lent, LendingTls, Receiver<Stream>) {
    let (owner, returned) = mpsc::channel();
    let socket = Lent { stream: Some(socket), owner: owner.clone(), binding: Mutex::default() };
    (socket, LendingTls { tls: connector.tls.clone(), name: host.name.clone(), owner }, returned)
}

/// A stream that goes back to its owner, still open, when its borrower drops it.
struct Lent {
    stream: Option<Stream>,
    owner: Sender<Stream>,
    /// What ties the one login on it to its TLS session.
    binding: Mutex<Option<ChannelBinding>>,
}

impl Lent {
    fn pinned(&mut self) -> Pin<&mut Stream> {
        Pin::new(self.stream.as_mut().expect("it is there until it is dropped"))
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let _ = self.stream.take().map(|stream| self.owner.send(stream));
    }
}

impl AsyncRead for Lent {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.pinned().poll_read(cx, buffer)
    }
}

impl AsyncWrite for Lent {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.pinned().poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pinned().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

impl TlsStream for Lent {
    fn channel_binding(&self) -> ChannelBinding {
        self.binding.lock().take().unwrap_or_else(ChannelBinding::none)
    }
}

struct LendingTls {
    tls: MakeRustlsConnect,
    name: String,
    owner: Sender<Stream>,
}

impl TlsConnect<Lent> for LendingTls {
    type Stream = Lent;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Lent>>;

    fn connect(mut self, socket: Lent) -> Self::Future {
        let Ok(tls) = MakeTlsConnect::<Lent>::make_tls_connect(&mut self.tls, &self.name);
        Box::pin(async move {
            let stream = tls.connect(socket).await?;
            let binding = Mutex::new(Some(stream.channel_binding()));
            Ok(Lent { stream: Some(Box::new(stream)), owner: self.owner, binding })
        })
    }
}
