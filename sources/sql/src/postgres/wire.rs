//! The extended query protocol, with every value as text.

use std::fmt::Write as _;
use std::io;

use bytes::{Buf, BytesMut};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend::{self, BindError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::handshake::Stream;
use crate::driver::Fault;
use crate::param::Param;

const HEADER: usize = 5;
const BUFFER: usize = 32 * 1024;

/// The messages that are more than an acknowledgement.
pub(super) mod tag {
    pub const BOUND: u8 = b'2';
    pub const COLUMNS: u8 = b'T';
    pub const DONE: u8 = b'C';
    pub const ERROR: u8 = b'E';
    pub const PARAMETERS: u8 = b't';
    pub const READY: u8 = b'Z';
    pub const ROW: u8 = b'D';
    pub const SETTING: u8 = b'S';
}

pub(super) struct Wire {
    stream: Stream,
    outgoing: BytesMut,
    incoming: BytesMut,
    /// The length of the message that was last given out, which is still in `incoming`.
    given: usize,
    /// Whether the server has yet to answer all that it was sent.
    pub is_busy: bool,
    pub is_broken: bool,
}

impl Wire {
    pub fn new(stream: Stream) -> Self {
        let (outgoing, incoming, given, is_busy, is_broken) = Default::default();
        Self { stream, outgoing, incoming, given, is_busy, is_broken }
    }

    /// Queues a statement. With `describe`, the server says what its columns are. It stops after
    /// `limit` rows, unless that is zero.
    pub fn queue(
        &mut self,
        sql: &str,
        values: &[Param],
        describe: bool,
        limit: i32,
    ) -> Result<(), Fault> {
        let out = &mut self.outgoing;
        let write = |value: &Param, out: &mut BytesMut| {
            write_param(value, out)?;
            Ok(if *value == Param::Null { IsNull::Yes } else { IsNull::No })
        };
        let queued = frontend::parse("", sql, [], out)
            .and_then(|()| {
                frontend::bind("", "", [], values, write, [], out).map_err(|it| match it {
                    BindError::Conversion(cause) => io::Error::other(cause),
                    BindError::Serialization(cause) => cause,
                })
            })
            .and_then(|()| if describe { frontend::describe(b'P', "", out) } else { Ok(()) })
            .and_then(|()| frontend::execute("", limit, out));
        self.check(queued)
    }

    /// Queues a statement that takes and gives nothing.
    pub fn command(&mut self, sql: &str) -> Result<(), Fault> {
        self.queue(sql, &[], false, 0)
    }

    /// Queues a statement to be checked and described, but not run.
    pub fn queue_description(&mut self, sql: &str) -> Result<(), Fault> {
        let out = &mut self.outgoing;
        let queued =
            frontend::parse("", sql, [], out).and_then(|()| frontend::describe(b'S', "", out));
        self.check(queued)
    }

    fn check(&mut self, queued: io::Result<()>) -> Result<(), Fault> {
        queued.map_err(|cause| {
            self.outgoing.clear();
            Fault::Refused(format!("The statement cannot be sent: {cause}."))
        })
    }

    /// Sends what is queued, in one flight. After an error, the server passes over the rest of it.
    pub async fn send(&mut self) -> Result<(), Fault> {
        frontend::sync(&mut self.outgoing);
        self.is_busy = true;
        let sent =
            async { self.stream.write_all(&self.outgoing).await.and(self.stream.flush().await) }
                .await;
        self.outgoing.clear();
        if self.outgoing.capacity() > BUFFER {
            self.outgoing = BytesMut::new();
        }
        sent.map_err(|cause| self.lost(cause))
    }

    /// The next message. One that is over `longest` is never read, and comes without its body. It
    /// is safe to drop this and call it again.
    pub async fn next(&mut self, longest: usize) -> Result<(u8, Option<Body<'_>>), Fault> {
        let given = std::mem::take(&mut self.given);
        self.incoming.advance(given);
        if given > BUFFER {
            self.incoming = BytesMut::from(&self.incoming[..]);
        }
        loop {
            let mut needed = HEADER;
            if let [tag, a, b, c, d, ..] = self.incoming[..] {
                needed = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_add(1).max(HEADER);
                if needed > longest {
                    return Ok((tag, None));
                }
                if needed <= self.incoming.len() {
                    self.given = needed;
                    self.is_busy &= tag != tag::READY;
                    return Ok((tag, Some(Body(&self.incoming[HEADER..needed]))));
                }
            }
            self.incoming.reserve((needed - self.incoming.len()).max(BUFFER));
            match self.stream.read_buf(&mut self.incoming).await {
                Ok(0) => return Err(self.lost("the server closed it")),
                Ok(_) => {}
                Err(cause) => return Err(self.lost(cause)),
            }
        }
    }

    fn lost(&mut self, cause: impl ToString) -> Fault {
        self.is_broken = true;
        Fault::Lost(cause.to_string())
    }
}

impl Drop for Wire {
    /// A server or a pooler logs each client that leaves without a word.
    fn drop(&mut self) {
        if !self.is_busy && !self.is_broken {
            self.outgoing.clear();
            frontend::terminate(&mut self.outgoing);
            let _ = futures_util::FutureExt::now_or_never(self.stream.write_all(&self.outgoing));
        }
    }
}

fn write_param(value: &Param, out: &mut BytesMut) -> std::fmt::Result {
    match value {
        Param::Null => Ok(()),
        Param::Bytes(bytes) => {
            out.write_str("\\x").and(bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")))
        }
        Param::List(items) => {
            out.write_char('{')?;
            for (at, item) in items.iter().enumerate() {
                out.write_str(if at > 0 { "," } else { "" })?;
                match item {
                    Param::Null => out.write_str("NULL"),
                    Param::List(_) => write_param(item, out),
                    _ => write!(
                        out,
                        "\"{}\"",
                        item.text().replace('\\', "\\\\").replace('"', "\\\"")
                    ),
                }?;
            }
            out.write_char('}')
        }
        _ => out.write_str(&value.text()),
    }
}

/// The rest of a message. Whatever is read past its end is empty or zero.
#[derive(Clone, Copy)]
pub(super) struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    pub fn take(&mut self, count: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(count.min(self.0.len()));
        taken
    }

    pub fn u16(&mut self) -> u16 {
        self.take(2).try_into().map_or(0, u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> u32 {
        self.take(4).try_into().map_or(0, u32::from_be_bytes)
    }

    pub fn text(&mut self) -> String {
        let text = self.take(self.0.iter().take_while(|byte| **byte != 0).count());
        self.take(1);
        String::from_utf8_lossy(text).into_owned()
    }

    /// A row's values.
    pub fn values(mut self) -> impl Iterator<Item = Option<&'a [u8]>> {
        (0..self.u16()).map(move |_| {
            Some(self.u32())
                .filter(|length| *length != u32::MAX)
                .map(|length| self.take(length as usize))
        })
    }

    /// The name and the type of each column.
    pub fn columns(mut self) -> Vec<(String, u32)> {
        let count = self.u16();
        let column = |_| {
            let (name, _table_and_place, oid, _size_and_format) =
                (self.text(), self.take(6), self.u32(), self.take(8));
            (name, oid)
        };
        (0..count).map(column).collect()
    }

    /// An error in `sql`.
    pub fn error(mut self, sql: &str) -> Fault {
        let (mut message, mut code, mut further, mut offset, mut is_fatal) =
            (String::new(), String::new(), String::new(), None, false);
        while let [field] = *self.take(1) {
            let text = self.text();
            match field {
                b'V' | b'S' => is_fatal |= text == "FATAL" || text == "PANIC",
                b'M' => message = text,
                b'C' => code = text,
                b'D' => further += &format!("\nDetail: {text}"),
                b'H' => further += &format!("\nHint: {text}"),
                b'P' => {
                    let before = text.parse::<usize>().ok().and_then(|it| it.checked_sub(1));
                    offset =
                        before.map(|it| sql.char_indices().nth(it).map_or(sql.len(), |(at, _)| at));
                }
                _ => {}
            }
        }
        if is_fatal {
            Fault::Lost(message)
        } else {
            Fault::Sql(format!("{message} (SQLSTATE {code}){further}"), offset)
        }
    }
}
