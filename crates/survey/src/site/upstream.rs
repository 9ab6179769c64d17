//! An API on loopback, and its description.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;
use std::thread;

use serde_json::{Map, Value, json};

use super::{Prose, Script};

/// About 1 MiB of orders for a path with `all` in it, and ten for any other.
static REPLIES: LazyLock<[String; 2]> = LazyLock::new(|| [10, 8000].map(reply));

/// Answers for as long as this process runs. Gives a description with so many operations.
pub fn start(operations: usize) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || answer(&socket));
        }
    });
    let mut prose = Prose::new(Script::Latin);
    let paths = Map::from_iter((0..operations / 2).map(|n| path(n, &mut prose)));
    let (info, servers) = (json!({ "title": "Shop", "version": "1" }), json!([{ "url": url }]));
    Ok(json!({ "openapi": "3.1.0", "info": info, "servers": servers, "paths": paths }).to_string())
}

fn path(n: usize, prose: &mut Prose) -> (String, Value) {
    let of = |schema| json!({ "description": "", "content": { "application/json": { "schema": schema } } });
    let mut operation = |verb: &str| {
        let responses = json!({ "200": of(json!({ "type": "object" })) });
        json!({ "operationId": format!("{verb}_{n}"), "summary": prose.line(60), "responses": responses })
    };
    let (get, mut post) = (operation("list"), operation("add"));
    let note = json!({ "type": "string", "maxLength": 1000 + n });
    post["requestBody"] = of(json!({ "type": "object", "properties": { "note": note } }));
    let which =
        json!({ "name": "which", "in": "path", "required": true, "schema": { "type": "string" } });
    (format!("/depot_{n}/{{which}}"), json!({ "parameters": [which], "get": get, "post": post }))
}

fn reply(orders: usize) -> String {
    let mut prose = Prose::new(Script::Mixed);
    let order = |id| json!({ "id": id, "state": "paid", "total": 12.5, "note": prose.line(70) });
    let body = json!({ "orders": Value::from_iter((0..orders).map(order)) }).to_string();
    let head = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}")
}

fn answer(mut socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(socket);
    loop {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let Some(request) = head.first() else { return Ok(()) };
        let length = head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        io::copy(&mut reader.by_ref().take(length.unwrap_or(0)), &mut io::sink())?;
        socket.write_all(REPLIES[usize::from(request.contains("/all"))].as_bytes())?;
    }
}
