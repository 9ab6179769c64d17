//! The servers under test. Each serves stdio, or HTTP at `/mcp` when given `--http ADDR`.

use std::fs::File;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

pub const SERVERS: &[Server] = &[
    Server {
        name: "floor",
        about: "hyper with a fixed reply, or a bare line loop",
        role: Role::Floor,
        cargo_args: &["--manifest-path", "bench/floor/Cargo.toml"],
        target_dir: "bench/target/floor",
        binary: "bench-floor",
    },
    Server {
        name: "rmcp",
        about: "the same tools on rmcp, in its fastest setting",
        role: Role::Peer,
        cargo_args: &["--manifest-path", "bench/rmcp/Cargo.toml"],
        target_dir: "bench/target/rmcp",
        binary: "bench-rmcp",
    },
    Server {
        name: SUBJECT,
        about: "the library's `bench` example",
        role: Role::Subject,
        cargo_args: &["-p", "toolweir", "--example", "bench", "--features", "http"],
        target_dir: "target",
        binary: "examples/bench",
    },
];

/// The `toolweir` command, for the workloads that measure a source.
pub const BINARY: Server = Server {
    name: SUBJECT,
    about: "the `toolweir` command",
    role: Role::Subject,
    cargo_args: &["-p", "toolweir-cli"],
    target_dir: "target",
    binary: "toolweir",
};

/// A database's driver behind a line loop, for the SQL workloads.
pub const DRIVER: Server = Server {
    name: "driver",
    about: "a bare database driver",
    role: Role::Floor,
    cargo_args: &["--manifest-path", "bench/driver/Cargo.toml"],
    target_dir: "bench/target/driver",
    binary: "bench-driver",
};

/// The server that the targets are set for.
pub const SUBJECT: &str = "toolweir";

pub struct Server {
    pub name: &'static str,
    pub about: &'static str,
    pub role: Role,
    /// What follows `cargo build` in the repository root.
    cargo_args: &'static [&'static str],
    target_dir: &'static str,
    /// Relative to the release folder of `target_dir`.
    binary: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Shown for scale only.
    Floor,
    /// Gets a row of ratios to the subject.
    Peer,
    Subject,
}

impl Server {
    pub fn build(&self) -> Result<()> {
        let status = Command::new("cargo")
            .args(["build", "--release", "--locked", "--target-dir", self.target_dir])
            .args(self.cargo_args)
            .status()
            .context("cannot start cargo")?;
        ensure!(status.success(), "cannot build {}", self.name);
        Ok(())
    }

    /// Drops its program from the page cache. How much of a program gets mapped, and how fast,
    /// depends on whether that cache was filled by the linker or, as for users, from the disk.
    pub fn evict(&self) -> Result<()> {
        let program = File::open(self.path()).with_context(|| format!("no {}", self.path()))?;
        program.sync_all()?;
        Ok(posix_fadvise(program, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
    }

    pub fn path(&self) -> String {
        format!("{}/release/{}", self.target_dir, self.binary)
    }
}
