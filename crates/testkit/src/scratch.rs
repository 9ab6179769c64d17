//! A temporary folder for a database server, and the programs that run in it.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

pub struct Scratch {
    folder: TempDir,
    /// The user and group to run as, since databases refuse to run as root.
    account: Option<(u32, u32)>,
}

impl Scratch {
    pub fn new() -> Self {
        let id = |arguments: &[&str]| output(Command::new("id").args(arguments)).parse().unwrap();
        let account = (id(&["-u"]) == 0).then(|| (id(&["-u", "nobody"]), id(&["-g", "nobody"])));
        let this = Self { folder: tempfile::tempdir().unwrap(), account };
        this.hand_over(this.path());
        this
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path().join("log")).unwrap()
    }

    pub fn issue_certificates(&self) {
        let parameters = |name: &str| {
            let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
            parameters.distinguished_name.push(DnType::CommonName, name);
            parameters
        };
        let [authority, _] = ["ca", "other-ca"].map(|name| {
            let mut parameters = parameters(name);
            parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap());
            let issuer = issuer.unwrap();
            self.write(&format!("{name}.crt"), &issuer.pem());
            issuer
        });
        for (file, name) in [("server", "localhost"), ("client", "app")] {
            let key = KeyPair::generate().unwrap();
            let certificate = parameters(name).signed_by(&key, &authority).unwrap();
            self.write(&format!("{file}.crt"), &certificate.pem());
            self.write(&format!("{file}.key"), &key.serialize_pem());
        }
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        self.hand_over(&path);
    }

    fn hand_over(&self, path: &Path) {
        let (user, group) = self.account.unzip();
        chown(path, user, group).unwrap();
    }

    pub fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        // No variable must point a command at some other server.
        command.current_dir(self.path()).env_clear().env("LC_ALL", "C");
        if let Some((user, group)) = self.account {
            command.uid(user).gid(group);
        }
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Child {
        let log = File::options().create(true).append(true).open(self.path().join("log")).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
    }
}

/// A program in the `preferred` folder, or else on the path.
pub fn installed(name: &str, preferred: Option<PathBuf>) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    (preferred.into_iter().chain(std::env::split_paths(&path)).chain(["/usr/sbin".into()]))
        .map(|folder| folder.join(name))
        .find(|program| program.is_file())
        .unwrap_or_else(|| panic!("this test needs `{name}`, which is not installed"))
}

pub fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port()
}

#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
