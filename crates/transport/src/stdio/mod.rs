//! One message a line, over standard streams or any other pair.
//!
//! The reader gives each request its first poll, which is all that most need. Only a request that
//! has to wait becomes a task. Another thread does any writing that could block,
//! so a client that sends a great deal before it reads cannot stall the reader.

mod at_once;
mod connection;
mod lines;
mod output;
mod readiness;
mod reading;

use std::io::{self, Read, Write};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use connection::Connection;
use output::Output;
use reading::{on_thread, read_all};
use toolweir_core::{Caller, Engine};

/// How long requests may run on after the end of input.
const GRACE: Duration = Duration::from_secs(3);

/// Serves `caller` until `input` ends, `output` closes or `stop` completes.
///
/// Subscriptions then end gracefully, and calls get three seconds to finish. An effect that has
/// started is always waited for.
pub async fn serve(
    engine: &Engine,
    caller: Caller,
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    engine.attach();
    let lines = Arc::new(Output::new(at_once::write_at_once(&output)));
    let connection = Arc::new(Connection::new(engine, caller, Arc::clone(&lines)));
    let writer = Arc::clone(&lines);
    let mut writing = pin!(on_thread("stdio-writer", move || writer.write_all(output))?);
    let mut stop = pin!(stop);

    let (mut read, mut written, mut stopped) = (Ok(()), None, false);
    tokio::select! {
        result = read_all(engine, Arc::clone(&connection), input) => read = result,
        result = &mut writing => written = Some(result),
        () = &mut stop => stopped = true,
    }
    connection.finish(GRACE).await;
    lines.close();
    let give_up = async {
        if !stopped {
            stop.await;
        }
        tokio::time::sleep(GRACE).await;
    };
    let written = match written {
        Some(result) => result,
        None => tokio::select! {
            result = writing => result,
            () = give_up => Ok(()),
        },
    };
    engine.flush_audit().await;
    match read.and(written) {
        // That is how a client that has had enough looks from here.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
