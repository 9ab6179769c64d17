//! HTTP load from `wrk`.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use crate::http::Post;
use crate::process::PATIENCE;

pub const CONNECTIONS: u32 = 32;

/// In a request, this stands for text that differs each time. It is spelled in the script too.
pub const UNIQUE: &str = "@unique@";

const SCRIPT: &str = include_str!("wrk.lua");

/// The last line that the script prints.
#[derive(Debug, Deserialize)]
struct Summary {
    replies: u64,
    wrong_replies: u64,
    http_errors: u64,
    socket_errors: u64,
}

/// Repeats `post` and counts the replies. With `expected`, every body must equal it.
pub fn run(post: &Post, duration: Duration, expected: Option<&str>) -> Result<u64> {
    let folder = TempDir::new()?;
    fs::write(folder.path().join("wrk.lua"), SCRIPT)?;
    fs::write(folder.path().join("request"), &post.body)?;
    fs::write(folder.path().join("tokens"), post.tokens.join("\n"))?;
    if let Some(expected) = expected {
        fs::write(folder.path().join("expected"), expected)?;
    }

    let mut command = Command::new("wrk");
    command
        .current_dir(folder.path())
        .args(["--threads=1", "--script=wrk.lua"])
        .arg(format!("--connections={CONNECTIONS}"))
        .arg(format!("--duration={}s", duration.as_secs()))
        .arg(format!("--timeout={}s", PATIENCE.as_secs()));
    for (name, value) in &post.headers {
        command.arg(format!("--header={name}: {value}"));
    }
    let output = command.arg(&post.url).output().context("cannot start wrk")?;
    ensure!(output.status.success(), "wrk failed: {}", String::from_utf8_lossy(&output.stderr));

    let stdout = String::from_utf8(output.stdout)?;
    let summary: Summary = serde_json::from_str(stdout.lines().last().unwrap_or_default())
        .with_context(|| format!("wrk printed no summary: {stdout}"))?;
    let errors = summary.wrong_replies + summary.http_errors + summary.socket_errors;
    ensure!(errors == 0, "errors under load: {summary:?}");
    Ok(summary.replies)
}
