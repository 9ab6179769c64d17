//! A project's test commands. None is run here, so each is on only where its files show that it
//! has all it needs in the sandbox.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolweir_sandbox::{SYSTEM_FOLDERS, real_path};

use super::table::{Table, string};

const LARGEST_MANIFEST: u64 = 8 << 20;

/// Where version managers put programs, within a home folder.
const NODE_HOMES: [&str; 3] = [".nvm/versions", ".local/share/fnm", ".local/share/mise/installs"];
const PYTHON_HOMES: [&str; 3] =
    [".pyenv/versions", ".local/share/uv/python", ".local/share/mise/installs"];
const GO_HOMES: [&str; 2] = ["sdk", ".local/share/mise/installs"];

const MAY_WRITE: &str = "it may write files; name them in write_paths";

const VITE_CACHES: [&str; 2] = ["node_modules/.vite/", "node_modules/.vite-temp/"];
/// Programs that a `test` script may run, as they write nothing in the project but those caches.
const READING_SCRIPTS: [&str; 7] = ["eslint", "jest", "mocha", "node", "tape", "uvu", "vitest"];

struct Project<'a>(&'a Path);

/// A folder that a toolchain keeps for each user.
struct Kept {
    path: PathBuf,
    /// As a config names it.
    written: String,
}

pub fn tables(folder: &Path) -> Vec<Table> {
    let project = Project(folder);
    let found = [project.cargo(), project.npm(), project.pytest(), project.go()];
    let mut tables = Vec::from_iter(found.into_iter().flatten());
    // A Makefile beside one of those mostly runs it.
    if tables.is_empty() {
        tables.extend(project.make());
    }
    if let [only] = &mut tables[..] {
        only.name = "test".into();
    }
    let finished = |it: Table| it.hiding(secret_files(folder)).toml(r#"timeout = "10m""#);
    tables.into_iter().map(|it| finished(it).unless(lack_of_sandbox())).collect()
}

/// Those at the top, as TOML strings. npm cannot do without its settings.
fn secret_files(folder: &Path) -> BTreeSet<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let files = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_file()));
    let names = files.filter_map(|it| it.file_name().into_string().ok());
    let secrets =
        names.filter(|it| toolweir_files::is_secret(it) && ![".git", ".npmrc"].contains(&&**it));
    secrets.map(|it| string(&format!("./{it}"))).collect()
}

impl Project<'_> {
    fn cargo(&self) -> Option<Table> {
        let manifest = self.text("Cargo.toml")?;
        let (cargo, rustup) =
            (Kept::new("CARGO_HOME", ".cargo"), Kept::new("RUSTUP_HOME", ".rustup"));
        let table = command("cargo-test", "cargo test").toml(&format!(
            r#"description = "Run the Rust tests, or only those whose names contain the filter."
            argv = ["cargo", "test", "--offline", "--target-dir", "target", "--", "{{filter}}"]
            params.filter = {{ type = "string", required = false }}
            env = ["HOME", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"]
            read_paths = ["{0}", "{1}"]
            write_paths = ["target", "Cargo.lock"]
            concurrency = 1"#,
            cargo.written, rustup.written,
        ));
        let table = table.hiding(
            ["credentials", "credentials.toml"].map(|it| format!("\"{}/{it}\"", cargo.written)),
        );
        let lock = self.text("Cargo.lock").and_then(|it| toml::from_str::<Value>(&it).ok());
        let is_built = self.0.join("target").join("debug").is_dir();
        let is_fetched = lock.is_some_and(|it| is_built || has_crates(&it, &cargo.path));
        let is_spread = manifest.contains("\"../") || self.leads_out(&["target", "Cargo.lock"]);
        let table = table
            .unless(self.reach("cargo", &[cargo.path, rustup.path]).err())
            .unless(is_spread.then_some("it uses folders outside this one; add them to its paths"));
        Some(table.unless((!is_fetched).then_some("it has no network; run `cargo fetch` first")))
    }

    fn npm(&self) -> Option<Table> {
        let package: Value = serde_json::from_str(&self.text("package.json")?).ok()?;
        let scripts = &package["scripts"];
        scripts["test"].as_str().filter(|it| !it.contains("no test specified"))?;
        let (homes, obstacle) = self.interpreter(&["npm", "node"], &NODE_HOMES);
        let table = command("npm-test", "npm test").toml(&format!(
            r#"description = "Run the JavaScript tests."
            argv = ["npm", "test", "--no-update-notifier"]
            read_paths = ["/proc", "{homes}"]  # Node reads its own memory use from /proc"#
        ));
        let has_any = |key: &str| package[key].as_object().is_some_and(|it| !it.is_empty());
        let lacks_modules = (has_any("dependencies") || has_any("devDependencies"))
            && !self.0.join("node_modules").is_dir();
        let run = ["pretest", "test", "posttest"].map(|it| scripts[it].as_str());
        let has_vite = run.iter().flatten().any(|it| it.contains("vitest"));
        let may_write = !run.into_iter().flatten().all(only_reads)
            || (has_vite && self.leads_out(&VITE_CACHES));
        let caches = has_vite.then(|| format!("write_paths = {VITE_CACHES:?}"));
        let table = (table.toml(&caches.unwrap_or_default()).unless(obstacle))
            .unless(lacks_modules.then_some("it has no network; run `npm install` first"));
        Some(table.unless(may_write.then_some(MAY_WRITE)))
    }

    fn pytest(&self) -> Option<Table> {
        let settings = ["pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"];
        let settings = String::from_iter(settings.into_iter().filter_map(|it| self.text(it)));
        let has = |name: &str| self.0.join(name).is_file();
        let venv = [".venv", "venv"].into_iter().find(|it| has(&format!("{it}/bin/pytest")));
        let is_marked = ["conftest.py", "tests/conftest.py"].into_iter().any(has);
        if venv.is_none() && !is_marked && !settings.contains("pytest") {
            return None;
        }
        let python = format!("{}/bin/python", venv.unwrap_or(".venv"));
        let (homes, obstacle) = self.interpreter(&[&python], &PYTHON_HOMES);
        let table = command("pytest", "pytest").toml(&format!(
            r#"description = "Run the Python tests, or only those in some files or whose names match."
            argv = ["{python}", "-m", "pytest", "-q", "-p", "no:cacheprovider", ["-k", "{{match}}"], "{{files}}"]
            params.match = {{ type = "string", required = false }}
            params.files = {{ type = "array", items = {{ type = "string" }}, required = false }}
            read_paths = ["{homes}"]"#
        ));
        let writes = ["--cov", "--junit", "--html"].into_iter().any(|it| settings.contains(it));
        let table = table
            .unless(venv.is_none().then_some("there is no .venv with pytest in it"))
            .unless(obstacle);
        Some(table.unless(writes.then_some(MAY_WRITE)))
    }

    fn go(&self) -> Option<Table> {
        let manifest = self.text("go.mod")?;
        let modules = Kept::new("GOMODCACHE", "go/pkg/mod");
        let (homes, obstacle) = self.interpreter(&["go"], &GO_HOMES);
        let table = command("go-test", "go test").toml(&format!(
            r#"description = "Run the Go tests, or only those whose names match the pattern."
            argv = ["go", "test", "-run={{pattern}}", "./..."]
            params.pattern = {{ type = "string", required = false }}
            env = ["GOPROXY=off", "GOMODCACHE={0}"]
            read_paths = ["{0}", "{homes}"]"#,
            modules.written,
        ));
        let is_fetched = self.0.join("vendor").is_dir() || has_modules(&manifest, &modules.path);
        let is_spread = manifest.contains("=> ../");
        let table = table.unless(obstacle).unless(
            is_spread.then_some("it uses folders outside this one; add them to read_paths"),
        );
        Some(
            table.unless((!is_fetched).then_some("it has no network; run `go mod download` first")),
        )
    }

    fn make(&self) -> Option<Table> {
        let rules =
            ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(|it| self.text(it))?;
        let rules =
            rules.lines().filter_map(|it| it.split_once(':')).filter(|it| !it.1.starts_with('='));
        let targets = Vec::from_iter(rules.map(|(target, _)| target.trim_end()));
        let target = ["test", "check"].into_iter().find(|it| targets.contains(it))?;
        let table = command("make-test", &format!("make {target}")).toml(&format!(
            r#"description = "Run the tests."
            argv = ["make", "{target}"]
            write_paths = ["build"]"#
        ));
        Some(table.unless(Some(MAY_WRITE)))
    }

    /// Which of `homes` to grant for these programs, and why they could not run, if so.
    fn interpreter(&self, programs: &[&str], homes: &[&str]) -> (String, Option<String>) {
        let paths = Vec::from_iter(homes.iter().map(|it| in_home(it)));
        let found: Result<Vec<_>, _> = programs.iter().map(|it| self.reach(it, &paths)).collect();
        let at = found.iter().flatten().flatten().next().copied().unwrap_or(0);
        (format!("${{HOME}}/{}", homes[at]), found.err())
    }

    /// Which of the `granted` folders holds a program, unless the sandbox has it anyway.
    fn reach(&self, program: &str, granted: &[PathBuf]) -> Result<Option<usize>, String> {
        // As for a command, a relative folder in PATH does not count.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(std::env::split_paths(&path).filter(|it| it.is_absolute()));
        let file = which::which_in(program, path.ok(), self.0);
        let file = real_path(&file.map_err(|_| format!("the program {program} was not found"))?);
        let holds = |folder: &Path| file.starts_with(real_path(folder));
        match granted.iter().position(|it| holds(it)) {
            None if !holds(self.0) && !SYSTEM_FOLDERS.iter().any(|it| holds(it.as_ref())) => Err(
                format!("{program} is installed outside the sandbox; add its folder to read_paths"),
            ),
            at => Ok(at),
        }
    }

    /// A write path that does so is refused.
    fn leads_out(&self, paths: &[&str]) -> bool {
        paths.iter().any(|it| !real_path(&self.0.join(it)).starts_with(self.0))
    }

    fn text(&self, name: &str) -> Option<String> {
        let (path, mut bytes) = (Some(self.0.join(name)).filter(|it| it.is_file())?, Vec::new());
        std::fs::File::open(path).ok()?.take(LARGEST_MANIFEST).read_to_end(&mut bytes).ok()?;
        Some(encoding_rs::UTF_8.decode(&bytes).0.into())
    }
}

impl Kept {
    /// It is named by `variable` only where that moves it, as others may not have that set.
    fn new(variable: &str, usual: &str) -> Self {
        let moved = std::env::var_os(variable).map(PathBuf::from);
        match moved.filter(|it| it.is_absolute() && *it != in_home(usual)) {
            Some(path) => Self { path, written: format!("${{{variable}}}") },
            None => Self { path: in_home(usual), written: format!("${{HOME}}/{usual}") },
        }
    }
}

fn command(name: &str, found: &str) -> Table {
    Table::new(
        "commands",
        name,
        &format!("tests, by {found}"),
        "The tests, in a sandbox with no network.",
    )
}

fn in_home(path: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(path)
}

fn lack_of_sandbox() -> Option<String> {
    #[cfg(target_os = "linux")]
    let lack = toolweir_sandbox::Sandbox::probe().err();
    #[cfg(not(target_os = "linux"))]
    let lack = Some("it needs Linux");
    let no_home = std::env::var_os("HOME").is_none().then(|| "HOME is not set".into());
    lack.map(|it| {
        format!("there is no sandbox ({it}); add sandbox = false to run it with all your rights")
    })
    .or(no_home)
}

fn only_reads(script: &str) -> bool {
    let is_known =
        |step: &str| step.split_whitespace().next().is_some_and(|it| READING_SCRIPTS.contains(&it));
    let is_wider = ["coverage", "--watch", "--cache", "--fix", ">", ";", "|"]
        .iter()
        .any(|it| script.contains(it));
    !is_wider && script.split("&&").all(is_known)
}

/// Whether all that a Cargo.lock takes from elsewhere has been downloaded.
fn has_crates(lock: &Value, cargo_home: &Path) -> bool {
    let registries = cargo_home.join("registry").join("cache").read_dir();
    let registries = Vec::from_iter(registries.into_iter().flatten().flatten().map(|it| it.path()));
    let packages = lock["package"].as_array().into_iter().flatten();
    packages.filter(|it| it.get("source").is_some()).all(|package| {
        let [name, version] =
            ["name", "version"].map(|it| package[it].as_str().unwrap_or_default());
        registries.iter().any(|it| it.join(format!("{name}-{version}.crate")).exists())
    })
}

/// Whether all that a go.mod requires directly has been downloaded.
fn has_modules(manifest: &str, cache: &Path) -> bool {
    let is_there = |line: &str| {
        match Vec::from_iter(line.trim().trim_start_matches("require ").split_whitespace())[..] {
            [module, version] if version.starts_with('v') && module.contains('.') => {
                // The cache spells a capital as `!` and the small letter.
                let spelled = |it: char| {
                    it.is_ascii_uppercase().then_some('!').into_iter().chain(it.to_lowercase())
                };
                cache
                    .join(String::from_iter(
                        format!("{module}@{version}").chars().flat_map(spelled),
                    ))
                    .exists()
            }
            _ => true,
        }
    };
    manifest.lines().all(is_there)
}
