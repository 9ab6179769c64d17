//! What a server on stdio needs of its machine, and giving up the rest.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::path::{Path, PathBuf};

use serde::Serialize;
use toolweir::telemetry::Traces;
use toolweir_core::private;
use toolweir_files::Files;
use toolweir_sandbox::{Network, Rights, SYSTEM_FOLDERS, confine, real_path};
use toolweir_sql::Need;

use crate::config::Config;
use crate::setup::Purpose;
use crate::sources::Sources;

/// Its own mounts and share of the cores, and the time zone.
const BASICS: [&str; 6] = [
    "/etc/localtime",
    "/etc/zoneinfo",
    "/proc/self",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/usr/share/zoneinfo",
];

/// Where the server keeps its own files.
pub struct Places {
    pub state: Option<PathBuf>,
    /// `None` if the store is a server.
    pub store: Option<PathBuf>,
    pub audit: Option<PathBuf>,
    /// The config's files, if they are to be read again.
    pub reloaded: Vec<PathBuf>,
}

/// The rights in force.
#[derive(Serialize)]
pub struct Confinement {
    pub confined: bool,
    /// Why it is not.
    #[serde(rename = "reason", skip_serializing_if = "Option::is_none")]
    pub gap: Option<String>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
}

#[derive(Default)]
struct Needs {
    read: BTreeSet<PathBuf>,
    write: BTreeSet<PathBuf>,
    network: bool,
}

impl Confinement {
    pub fn enter(config: &Config, sources: &Sources, places: &Places, purpose: Purpose) -> Self {
        if config.server.confine == Some(false) {
            return Self::of(Needs::default(), Some("the config says `confine = false`".into()));
        }
        let mut needs = Needs::default();
        needs.read.extend(config.ca_file().map(|it| real_path(&it)));
        needs.add_own(places);
        needs.add_folders(sources);
        needs.add_descriptions(sources);
        needs.add_databases(sources, places.state.as_deref());
        needs.network |= !sources.apis().is_empty()
            || Traces::is_in_env()
            || config.metrics_address().is_ok_and(|it| it.is_some());
        #[cfg(target_os = "linux")]
        needs.hire_courier(&places.reloaded);
        // A server on stdio asks no issuer, and the report is of such a server.
        let asks_issuer = purpose == Purpose::Check { offline: false } && config.has_issuer();
        let gap = confine(&needs.rights(needs.network || asks_issuer)).err();
        Self::of(needs, gap)
    }

    fn of(Needs { read, write, network }: Needs, gap: Option<String>) -> Self {
        let write = outermost(write);
        let mut read = outermost(read);
        read.retain(|path| !write.iter().any(|it| path.starts_with(it)));
        Self { confined: gap.is_none(), gap, read, write, network }
    }
}

impl Needs {
    /// Journals and rotation make files beside these, and only a folder that exists can be granted.
    fn add_own(&mut self, Places { store, audit, .. }: &Places) {
        self.network |= store.is_none();
        // A link or a device, such as /dev/stderr, is never rotated.
        let is_plain = |it: &&PathBuf| it.symlink_metadata().ok().is_none_or(|it| it.is_file());
        for file in store.iter().chain(audit.iter().filter(is_plain)).map(|it| real_path(it)) {
            // Whatever uses it says why, if this failed.
            let _ = private::create_folder_of(&file);
            self.write.insert(folder_of(&file));
        }
        for link in audit.iter().filter(|it| !is_plain(it)) {
            if !link.exists() {
                let _ = private::file(OpenOptions::new().append(true).create(true)).open(link);
            }
            self.write.insert(real_path(link));
        }
    }

    fn add_folders(&mut self, sources: &Sources) {
        let folders = sources.folders.iter().chain(sources.repos.iter().map(|it| it.files()));
        let roots =
            folders.clone().map(Files::root).chain(sources.live_folders.iter().map(|it| &**it));
        self.read.extend(roots.map(|root| work_tree(real_path(root))));
        self.read.extend(sources.repos.iter().flat_map(|it| it.folders()).map(|it| real_path(&it)));
        self.write.extend(folders.filter(|it| it.is_writable()).map(|it| real_path(it.root())));
    }

    /// A reload reads them again, and an editor may have replaced them by then.
    fn add_descriptions(&mut self, sources: &Sources) {
        for file in sources.apis().iter().flat_map(|it| it.files()).map(|it| real_path(it)) {
            let folder = folder_of(&file);
            self.read.insert(if home().starts_with(&folder) { file } else { work_tree(folder) });
        }
    }

    #[cfg(target_os = "linux")]
    fn hire_courier(&self, files: &[PathBuf]) {
        let is_granted = |file: &PathBuf| {
            let folder = folder_of(&real_path(file));
            // Saving a link can put a file in its place, or point it anywhere.
            !file.is_symlink() && self.read.union(&self.write).any(|it| folder.starts_with(it))
        };
        let files =
            Vec::from_iter(files.iter().filter(|it| it.is_file() && !is_granted(it)).cloned());
        if !files.is_empty()
            && let Err(error) = crate::courier::start(files)
        {
            tracing::warn!("the config will not be reloaded: {error}");
        }
    }

    fn add_databases(&mut self, sources: &Sources, state: Option<&Path>) {
        let mut has_sqlite = false;
        for need in sources.databases.iter().flat_map(|it| it.needs()) {
            match need {
                Need::File { path, writes } => {
                    has_sqlite = true;
                    let folder = folder_of(&real_path(&path));
                    // A path that is mistyped must not open a folder up.
                    let is_there = path.exists() || is_pattern(&path);
                    let writes_folder =
                        is_there && (writes || !toolweir_sql::has_rollback_journal(&path));
                    self.write.extend(writes_folder.then(|| folder.clone()));
                    self.read.insert(work_tree(folder));
                }
                Need::Server { tls_files } => {
                    self.network = true;
                    // They are replaced when they are renewed.
                    let spellings = tls_files.iter().flat_map(|it| [it.clone(), real_path(it)]);
                    self.read.extend(spellings.map(|it| folder_of(&it)));
                }
            }
        }
        if has_sqlite {
            let is_usable = |folder: &&Path| {
                private::create_folder_of(&folder.join("file")).is_ok()
                    && toolweir_sql::keep_temporary_files_in(folder).is_ok()
            };
            let temporary = std::env::temp_dir();
            self.write
                .extend(state.into_iter().chain([&*temporary]).find(is_usable).map(real_path));
        }
    }

    fn rights(&self, network: bool) -> Rights {
        let mut system = Vec::from(BASICS.map(PathBuf::from));
        if network {
            // Name lookup loads the system's libraries, and its settings change as a laptop moves.
            system.extend(SYSTEM_FOLDERS.map(PathBuf::from));
            system.push(folder_of(&real_path("/etc/resolv.conf".as_ref())));
            system.extend(["/var/lib/ca-certificates".into()]);
            let named = ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().filter_map(std::env::var_os);
            system.extend(named.flat_map(|it| Vec::from_iter(std::env::split_paths(&it))));
        }
        Rights {
            read: system.iter().map(|it| real_path(it)).chain(self.read.clone()).collect(),
            write: self.write.clone(),
            network: if network { Network::All } else { Network::None },
            ..Rights::default()
        }
    }
}

/// Reads one of the config's files, whether or not the process is confined yet.
pub fn read_config(path: &Path) -> std::io::Result<Vec<u8>> {
    #[cfg(target_os = "linux")]
    if let Some(read) = crate::courier::read(path) {
        return read;
    }
    std::fs::read(path)
}

pub fn is_pattern(path: &Path) -> bool {
    path.to_string_lossy().contains("{tenant}")
}

/// The folder that holds `file`, or that of every tenant.
fn folder_of(file: &Path) -> PathBuf {
    let names = file.parent().unwrap_or(file).iter();
    real_path(
        &Path::new(".").join(PathBuf::from_iter(names.take_while(|it| !is_pattern(it.as_ref())))),
    )
}

/// Rights belong to a folder and not to its name, and a checkout can remove a folder and make it
/// again. So a root within a project's work tree stands for all of that.
fn work_tree(root: PathBuf) -> PathBuf {
    let home = home();
    let mut around = root.ancestors().take_while(|it| !home.starts_with(it));
    around.find(|it| it.join(".git").exists()).map(PathBuf::from).unwrap_or(root)
}

fn home() -> PathBuf {
    real_path(&std::env::home_dir().unwrap_or("/".into()))
}

fn outermost(paths: BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(paths);
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}
