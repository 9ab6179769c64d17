//! The loop that takes lines from the input, on a thread of its own or on the runtime.

use std::io::{self, Read};
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use toolweir_core::Engine;

use super::connection::{Connection, Legacy};
use super::lines::{Lines, Next};
use super::readiness::Readiness;

pub(super) async fn read_all(
    engine: &Engine,
    connection: Arc<Connection>,
    input: impl Read + Send + 'static,
) -> io::Result<()> {
    let (readiness, runtime) = (Readiness::of(&input), Handle::current());
    let lines = Lines::new(input, engine.clone());
    match readiness {
        Some(readiness) => on_runtime(&connection, lines, &readiness).await,
        // A read of stdin cannot be interrupted, so on the runtime's own threads it would block exit.
        None => on_thread("stdio-reader", move || blocking(&connection, lines, &runtime))?.await,
    }
}

fn blocking(
    connection: &Arc<Connection>,
    mut lines: Lines<impl Read>,
    runtime: &Handle,
) -> io::Result<()> {
    let (_inside, mut legacy) = (runtime.enter(), None::<Legacy>);
    loop {
        let message = match lines.next() {
            Next::Line(line) => connection.parse(line),
            Next::Overlong => Err(lines.refuse()?),
            Next::End => return Ok(()),
            Next::Wanting => {
                connection.flush();
                lines.fill()?;
                continue;
            }
        };
        if !connection.has_room_for(&message) {
            runtime.block_on(connection.room_for(&message));
        }
        if !connection.receive(message, &mut legacy) {
            return Ok(());
        }
    }
}

async fn on_runtime(
    connection: &Arc<Connection>,
    mut lines: Lines<impl Read + Send + 'static>,
    readiness: &Readiness,
) -> io::Result<()> {
    let mut legacy = None;
    loop {
        let message = match lines.next() {
            Next::Line(line) => connection.parse(line),
            Next::Overlong => {
                let refusal;
                (refusal, lines) =
                    on_thread("stdio-reader", move || Ok((lines.refuse()?, lines)))?.await?;
                Err(refusal)
            }
            Next::End => return Ok(()),
            Next::Wanting => {
                connection.flush();
                readiness.wait().await?;
                lines.fill()?;
                continue;
            }
        };
        if !connection.has_room_for(&message) {
            connection.room_for(&message).await;
        }
        if !connection.receive(message, &mut legacy) {
            return Ok(());
        }
    }
}

pub(super) fn on_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<impl Future<Output = io::Result<T>>> {
    let (sender, result) = oneshot::channel();
    std::thread::Builder::new().name(name.into()).spawn(move || drop(sender.send(work())))?;
    Ok(async { result.await.map_err(io::Error::other)? })
}
