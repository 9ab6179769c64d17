//! Answers each line on standard input by running its query with a driver's ordinary call. There
//! is no validation, transaction, time limit, reset or audit.

use std::error::Error;
use std::io::{self, BufRead, Write};

use mysql_async::prelude::Queryable;
use serde::Deserialize;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Row = (i32, String, String, i32, f64);

#[derive(Deserialize)]
struct Request<'a> {
    id: u64,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Arguments<'a>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    sql: &'a str,
}

fn main() -> Result<()> {
    let url = std::env::args().nth(1).ok_or("usage: bench-driver URL")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if url.starts_with("postgres:") {
        let (client, connection) =
            runtime.block_on(tokio_postgres::connect(&url, tokio_postgres::NoTls))?;
        runtime.spawn(connection);
        serve(|sql| {
            let rows = runtime.block_on(client.query(sql, &[]))?;
            Ok(rows
                .iter()
                .map(|it| (it.get(0), it.get(1), it.get(2), it.get(3), it.get(4)))
                .collect())
        })
    } else if url.starts_with("mysql:") {
        // It would otherwise move to the server's Unix socket.
        let url = format!("{url}?prefer_socket=false");
        let mut connection = runtime.block_on(mysql_async::Conn::from_url(url))?;
        serve(|sql| Ok(runtime.block_on(connection.exec(sql, ()))?))
    } else {
        let database = rusqlite::Connection::open(url.trim_start_matches("sqlite://"))?;
        serve(|sql| {
            let mut statement = database.prepare_cached(sql)?;
            let rows = statement.query_map([], |it| Row::try_from(it))?;
            Ok(rows.collect::<rusqlite::Result<_>>()?)
        })
    }
}

/// As the protocol asks, a reply holds its rows as structured content and again as text.
fn serve(mut query: impl FnMut(&str) -> Result<Vec<Row>>) -> Result<()> {
    let mut output = io::stdout().lock();
    for line in io::stdin().lock().lines() {
        let line = line?;
        let Request { id, params } = serde_json::from_str(&line)?;
        let rows =
            format!(r#"{{"rows":{}}}"#, serde_json::to_string(&query(params.arguments.sql)?)?);
        let content = format!(r#"[{{"type":"text","text":{}}}]"#, serde_json::to_string(&rows)?);
        let reply = format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{{\"content\":{content},\"structuredContent\":{rows}}}}}\n"
        );
        output.write_all(reply.as_bytes())?;
    }
    Ok(())
}
