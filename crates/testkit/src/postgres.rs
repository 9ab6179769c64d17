//! A private PostgreSQL server for one test.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::eventually;
use crate::scratch::{Scratch, free_port, installed, output};

/// How a server goes down.
#[derive(Debug, Clone, Copy)]
pub enum Shutdown {
    /// It tells its clients, and writes a checkpoint.
    Fast,
    /// As in a crash: what it has not yet written to its log is lost.
    Immediate,
}

/// A server in a temporary folder, on a free loopback port. Dropping it stops it.
///
/// Its database `app` is owned by the role `app`, which has no other rights and logs in with
/// [`Self::PASSWORD`]. On the Unix socket, every role is trusted.
pub struct Postgres {
    folder: Scratch,
    port: u16,
    server: Option<Child>,
    poolers: Vec<Child>,
}

impl Postgres {
    /// The password of the role `app`.
    pub const PASSWORD: &str = "open-sesame";

    /// Starts a server without TLS.
    pub fn new() -> Self {
        Self::create(false)
    }

    /// Starts a server that also offers TLS, with a certificate for `localhost` alone.
    ///
    /// Its [folder](Self::path) has the authority, `ca.crt`; `client.crt` and `client.key` for the
    /// role `app`; and `other-ca.crt`, an authority that has signed nothing.
    pub fn with_tls() -> Self {
        Self::create(true)
    }

    fn create(tls: bool) -> Self {
        let mut this = Self { folder: Scratch::new(), port: 0, server: None, poolers: Vec::new() };
        let options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--username=postgres"];
        output(this.command("initdb").args(options).args(["--auth=trust", "data"]));
        let mut settings = format!(
            "listen_addresses = '127.0.0.1'\nunix_socket_directories = '{}'\n",
            this.folder.path().display()
        );
        settings += "shared_buffers = 32MB\npassword_encryption = scram-sha-256\n";
        if tls {
            this.folder.issue_certificates();
            settings += "ssl = on\nssl_ca_file = '../ca.crt'\n";
            settings += "ssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'\n";
        }
        this.folder.write("data/postgresql.conf", &settings);
        this.admit("host all all 127.0.0.1/32 scram-sha-256");
        // Someone else may take the port before the server does.
        let has_started = (0..5).any(|_| {
            this.port = free_port();
            this.try_start()
        });
        assert!(has_started, "PostgreSQL did not start: {}", this.log());
        this.sql_in("postgres", &format!("CREATE ROLE app LOGIN PASSWORD '{}'", Self::PASSWORD));
        this.sql_in("postgres", "CREATE DATABASE app OWNER app");
        this
    }

    /// The URL of the database `app`, for its owner. It has no parameters.
    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// The same URL with another loopback port, for something that stands in between.
    pub fn url_at(port: u16) -> String {
        format!("postgres://app:{}@127.0.0.1:{port}/app", Self::PASSWORD)
    }

    /// Its port, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its folder, which holds its Unix socket and any certificates.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// All that the server has logged.
    pub fn log(&self) -> String {
        self.folder.log()
    }

    /// Runs SQL in `app` as the superuser, and gives the rows with `|` between their columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.sql_in("app", sql)
    }

    /// Runs a script in `app` as the superuser.
    #[track_caller]
    pub fn load(&self, script: &str) {
        self.folder.write("script.sql", script);
        output(self.psql().args(["-q", "-v", "ON_ERROR_STOP=1", "--file=script.sql"]));
    }

    /// `psql` for `app`, as the superuser.
    pub fn psql(&self) -> Command {
        let mut command = self.client("psql");
        command.args(["-X", "--dbname=app"]);
        command
    }

    #[track_caller]
    fn sql_in(&self, database: &str, sql: &str) -> String {
        output(self.client("psql").args(["-XAtq", "--dbname", database, "--command", sql]))
    }

    /// Sets the `pg_hba.conf` rules for TCP, from the next start on.
    pub fn admit(&self, rules: &str) {
        self.folder.write("data/pg_hba.conf", &format!("local all all trust\n{rules}\n"));
    }

    /// Stops the server, and waits until it has gone.
    pub fn stop(&mut self, how: Shutdown) {
        let mut server = self.server.take().expect("the server is not running");
        output(&mut self.stop_command(how));
        server.wait().unwrap();
    }

    /// Starts a stopped server, and waits until it is ready.
    pub fn start(&mut self) {
        assert!(self.server.is_none(), "the server is running");
        // Someone's outgoing connection may have the port for a moment.
        eventually(|| self.try_start());
    }

    /// Stops the server, and starts it again.
    pub fn restart(&mut self, how: Shutdown) {
        self.stop(how);
        self.start();
    }

    /// Starts a PgBouncer in front of the server, in `session` or `transaction` mode. Gives its URL.
    pub fn pooler(&mut self, mode: &str) -> String {
        let port = free_port();
        self.folder.write("users", &format!("\"app\" \"{}\"\n", Self::PASSWORD));
        let settings = format!(
            "[databases]\napp = host=127.0.0.1 port={}\n[pgbouncer]\npool_mode = {mode}\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users\n",
            self.port
        );
        self.folder.write("pgbouncer.ini", &settings);
        let pooler = self.folder.spawn(self.command("pgbouncer").arg("pgbouncer.ini"));
        self.poolers.push(pooler);
        eventually(|| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
        Self::url_at(port)
    }

    fn try_start(&mut self) -> bool {
        let port = self.port.to_string();
        self.server =
            Some(self.folder.spawn(self.command("postgres").args(["-D", "data", "-p", &port])));
        eventually(|| {
            self.server.take_if(|server| server.try_wait().unwrap().is_some());
            self.server.is_none() || self.client("pg_isready").output().unwrap().status.success()
        });
        self.server.is_some()
    }

    fn stop_command(&self, how: Shutdown) -> Command {
        let mode = match how {
            Shutdown::Fast => "fast",
            Shutdown::Immediate => "immediate",
        };
        let mut command = self.command("pg_ctl");
        command.args(["stop", "--no-wait", "--pgdata=data", "--mode", mode]);
        command
    }

    fn command(&self, name: &str) -> Command {
        self.folder.command(program(name))
    }

    fn client(&self, name: &str) -> Command {
        let mut command = self.command(name);
        command.arg("--host").arg(self.path());
        command.args(["--port", &self.port.to_string(), "--username", "postgres"]);
        command
    }
}

impl Default for Postgres {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        for pooler in &mut self.poolers {
            let _ = (pooler.kill(), pooler.wait());
        }
        if let Some(mut server) = self.server.take() {
            if !self.stop_command(Shutdown::Immediate).output().is_ok_and(|it| it.status.success())
            {
                let _ = server.kill();
            }
            let _ = server.wait();
        }
    }
}

/// Prefers the installation whose `initdb` is on the path, and then the newest of Debian's.
fn program(name: &str) -> PathBuf {
    let path = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    let mut versions =
        Vec::from_iter(fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten());
    versions.sort_by_key(|it| it.file_name().to_str().and_then(|name| name.parse::<u32>().ok()));
    let debian = versions.iter().rev().map(|it| it.path().join("bin"));
    let installation = path.iter().cloned().chain(debian).find(|it| it.join("initdb").exists());
    installed(name, installation)
}
