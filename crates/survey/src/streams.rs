//! What open subscriptions cost.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::host::Host;
use crate::link::{Form, Http, Link, Request};
use crate::site::{Site, Source};
use crate::table;
use crate::timing::{Budget, micros};

const ROWS: [&str; 5] = [
    "opening a stream with `subscriptions/listen`",
    "memory for a stream, KiB",
    "echo beside the streams",
    "a change that one stream follows",
    "a change that all follow",
];

pub fn print(whole: &Site, tenth: &Site, budget: Budget) -> Result<()> {
    let (few, many) = (figures(tenth, budget)?, figures(whole, budget)?);
    let heading = |site: &Site| format!("{} streams", site.count());
    table::head(&[&heading(tenth), &heading(whole), "growth"]);
    for (label, (few, many)) in ROWS.iter().zip(few.into_iter().zip(many)) {
        table::row(label, [few, many, many / few].map(table::figure));
    }
    Ok(())
}

fn figures(site: &Site, budget: Budget) -> Result<[f64; 5]> {
    let echo = Request::call("echo", json!({ "text": "hello" }));
    let (host, address) = Host::on_http(site, &[Source::Own])?;
    let uri = |n: usize| format!("own://fixed/{n}");
    let listen = |n| {
        let wanted = json!({ "notifications": { "resourceSubscriptions": [uri(0), uri(n)] } });
        let mut stream = Http::new(address, Form::Events)?;
        stream.open(&Request::new("subscriptions/listen", wanted))?;
        hear(&mut stream, "acknowledged").map(|()| stream)
    };
    let mut streams = vec![listen(1)?];
    let (before, started) = (host.resident_kib()?, Instant::now());
    for n in 2..site.count() {
        streams.push(listen(n)?);
    }
    let count = (streams.len() - 1) as f64;
    let (open, memory) =
        (micros(started.elapsed()) / count, (host.resident_kib()? - before) / count);

    let mut link = Http::new(address, Form::Json)?;
    let beside = budget.median(|| link.ask(&echo)?.checked("hello"))?;
    let mut announce = |uri: String, streams: &mut [Http]| {
        budget.median(|| {
            let started = Instant::now();
            link.ask(&Request::call("touch", json!({ "text": uri })))?.checked("touched")?;
            streams.iter_mut().try_for_each(|it| hear(it, &uri))?;
            Ok(started.elapsed())
        })
    };
    let to_one = announce(uri(1), &mut streams[..1])?;
    Ok([open, memory, beside, to_one, announce(uri(0), &mut streams)?])
}

fn hear(stream: &mut Http, expected: &str) -> Result<()> {
    loop {
        let event = String::from_utf8(stream.chunk()?)?;
        if !event.starts_with(':') {
            ensure!(event.contains(expected), "no {expected:?} in {event:?}");
            return Ok(());
        }
    }
}
