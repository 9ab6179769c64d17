//! `toolweir call`, a process for each request.

use std::io::Write;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result};

use super::{Link, Reply, Request};
use crate::host;
use crate::site::{Site, Source};

pub struct CommandLine<'a> {
    pub site: &'a Site,
    pub source: Source,
}

impl Link for CommandLine<'_> {
    fn ask(&mut self, Request { params, .. }: &Request) -> Result<Reply> {
        let mut command = host::binary("call", self.site, self.source)?.context("no binary")?;
        command.arg(params["name"].as_str().context("no tool")?).args(["--json", "--args", "-"]);
        let (arguments, started) = (params["arguments"].to_string(), Instant::now());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.take().context("no pipe")?.write_all(arguments.as_bytes())?;
        let output = child.wait_with_output()?;
        Ok(Reply { took: started.elapsed(), text: String::from_utf8(output.stdout)? })
    }
}
