//! A private MariaDB or MySQL server for one test.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::eventually;
use crate::scratch::{Scratch, free_port, installed, output};

/// A server in a temporary folder, on a free loopback port. Dropping it stops it.
///
/// The account `app` has every right in the database `app` and no other, and logs in with
/// [`Self::PASSWORD`]. On the Unix socket, `root` needs no password.
///
/// It is MySQL itself if `TOOLWEIR_TEST_MYSQL` names the folder of that server's programs.
pub struct MariaDb {
    folder: Scratch,
    port: u16,
    server: Option<Child>,
    /// The folder of MySQL's programs, if it is that.
    mysql: Option<PathBuf>,
}

impl MariaDb {
    /// The password of the account `app`.
    pub const PASSWORD: &str = "open-sesame";

    /// Starts a server without TLS.
    pub fn new() -> Self {
        Self::create(false, std::env::var_os("TOOLWEIR_TEST_MYSQL").map(Into::into))
    }

    /// Starts a server that also offers TLS, with the certificates of
    /// [`Postgres::with_tls`](crate::Postgres::with_tls).
    pub fn with_tls() -> Self {
        Self::create(true, std::env::var_os("TOOLWEIR_TEST_MYSQL").map(Into::into))
    }

    /// Whether it is MySQL itself.
    pub fn is_mysql(&self) -> bool {
        self.mysql.is_some()
    }

    fn create(tls: bool, mysql: Option<PathBuf>) -> Self {
        let mut this = Self { folder: Scratch::new(), port: 0, server: None, mysql };
        let folder = this.path().display();
        let mut settings = format!(
            "[mysqld]\ndatadir = {folder}/data\nsocket = {folder}/socket\ntmpdir = {folder}\n\
             bind_address = 127.0.0.1\nskip_name_resolve\ncharacter_set_server = utf8mb4\n\
             innodb_buffer_pool_size = 32M\ninnodb_log_file_size = 16M\nmax_allowed_packet = 256M\n"
        );
        if tls {
            this.folder.issue_certificates();
            settings += &format!(
                "ssl_ca = {folder}/ca.crt\nssl_cert = {folder}/server.crt\nssl_key = {folder}/server.key\n"
            );
        }
        if this.is_mysql() {
            settings += "mysqlx = OFF\nskip_log_bin\ninnodb_flush_log_at_trx_commit = 2\n";
            // It would otherwise make a certificate for itself.
            settings += if tls { "" } else { "tls_version = ''\n" };
        }
        this.folder.write("my.cnf", &settings);
        if this.is_mysql() {
            output(this.command("mariadbd").arg("--initialize-insecure"));
        } else {
            let options = ["--auth-root-authentication-method=normal", "--skip-test-db", "--force"];
            // It is a shell script.
            let path = std::env::var_os("PATH").unwrap_or_default();
            output(this.command("mariadb-install-db").args(options).env("PATH", path));
        }
        // Someone else may take the port before the server does.
        let has_started = (0..5).any(|_| {
            this.port = free_port();
            this.try_start()
        });
        assert!(has_started, "MariaDB did not start: {}", this.folder.log());
        let accounts = format!(
            "CREATE DATABASE app; CREATE USER app IDENTIFIED BY '{}'; GRANT ALL ON app.* TO app",
            Self::PASSWORD
        );
        output(this.client().args(["--execute", &accounts]));
        this
    }

    /// The URL of the database `app`, for its account. It has no parameters.
    pub fn url(&self) -> String {
        format!("mysql://app:{}@127.0.0.1:{}/app", Self::PASSWORD, self.port)
    }

    /// Its folder, which holds its Unix socket and any certificates.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Runs SQL in `app` as `root`, and gives the rows with tabs between their columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        output(self.client().args(["--execute", sql, "app"]))
    }

    /// Runs a script in `app` as `root`.
    #[track_caller]
    pub fn load(&self, script: &str) {
        self.folder.write("script.sql", script);
        output(self.client().arg("app").stdin(File::open(self.path().join("script.sql")).unwrap()));
    }

    /// Kills the server, as in a crash, and waits until it has gone.
    pub fn stop(&mut self) {
        let mut server = self.server.take().expect("the server is not running");
        let _ = (server.kill(), server.wait());
    }

    /// Starts a stopped server, and waits until it is ready.
    pub fn start(&mut self) {
        assert!(self.server.is_none(), "the server is running");
        eventually(|| self.try_start());
    }

    fn try_start(&mut self) -> bool {
        self.server =
            Some(self.folder.spawn(self.command("mariadbd").arg(format!("--port={}", self.port))));
        eventually(|| {
            self.server.take_if(|server| server.try_wait().unwrap().is_some());
            self.server.is_none()
                || self.client().arg("--execute=DO 1").output().unwrap().status.success()
        });
        self.server.is_some()
    }

    fn command(&self, name: &str) -> Command {
        let mut command = self.folder.command(match &self.mysql {
            Some(folder) => folder.join(name.replace("mariadb", "mysql")),
            None => installed(name, None),
        });
        command.arg(format!("--defaults-file={}/my.cnf", self.path().display()));
        command
    }

    fn client(&self) -> Command {
        let mut command = self.command("mariadb");
        command.arg(format!("--socket={}/socket", self.path().display()));
        command.args([
            "--user=root",
            "--batch",
            "--raw",
            "--skip-column-names",
            "--default-character-set=utf8mb4",
        ]);
        command
    }
}

impl Default for MariaDb {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for MariaDb {
    fn drop(&mut self) {
        if self.server.is_some() {
            self.stop();
        }
    }
}
