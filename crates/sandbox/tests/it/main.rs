//! Rights, as grants and as the kernel enforces them.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::ErrorKind::PermissionDenied;
use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::prelude::*;
use toolweir_sandbox::{Grant, Rights, confine};

const TREE: [&str; 9] = ["", "a", "a/a", "a/a/f", "a/a/f.1", "a/f", "ab", "ab/f", "f"];

fn tree() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for name in TREE {
        let path = root.path().join(name);
        if name.contains('f') { fs::write(path, "") } else { fs::create_dir_all(path) }.unwrap();
    }
    root
}

proptest! {
    #![proptest_config(toolweir_testkit::seeded(200))]

    #[test]
    fn grants_reach_exactly_the_files_that_the_rights_do(
        choices in prop::collection::vec((0..5, prop::sample::select(&TREE[..])), 0..6),
    ) {
        let (root, mut rights) = (tree(), Rights::default());
        for (kind, name) in choices {
            let path = PathBuf::from_iter(root.path().join(name).components());
            match kind {
                0 => drop(rights.read.insert(path)),
                1 => drop(rights.write.insert(path)),
                2 => rights.reserved.hide(&path),
                3 => rights.reserved.hide_with_namesakes(&path),
                _ => rights.reserved.freeze(&path),
            }
        }
        let grants = rights.grants().paths;
        for file in TREE.iter().filter(|it| it.contains('f')).map(|it| root.path().join(it)) {
            let has = |wanted| grants.iter().any(|(path, it)| *it == wanted && file.starts_with(path));
            let granted = (has(Grant::Read), has(Grant::Write));
            prop_assert_eq!(granted, (rights.may_read(&file), rights.may_write(&file)), "{:?}", file);
        }
    }
}

/// Confinement is for good, so this runs again as a process of its own.
#[test]
fn a_confined_process_has_its_paths_and_nothing_else() {
    let Some(root) = std::env::var_os("CONFINED_TO") else {
        let (root, mut again) = (tree(), Command::new(std::env::current_exe().unwrap()));
        let ran = again.arg("a_confined_process").env("CONFINED_TO", root.path()).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stdout));
        return assert_eq!(fs::read(root.path().join("ab/f")).unwrap(), b"written");
    };
    let at = |name| Path::new(&root).join(name);
    let (read, write) = ([at("a"), "/usr".into(), "/lib".into()].into(), [at("ab")].into());
    confine(&Rights { read, write, ..Rights::default() }).unwrap();
    let on_another_thread = || {
        fs::read(at("a/f")).unwrap();
        for refused in [
            fs::read(at("f")).map(drop),
            fs::write(at("a/f"), ""),
            fs::remove_file(at("f")),
            Command::new("/usr/bin/env").status().map(drop),
            std::net::TcpListener::bind("127.0.0.1:0").map(drop),
            std::os::unix::net::UnixDatagram::unbound().map(drop),
        ] {
            assert_eq!(refused.unwrap_err().kind(), PermissionDenied);
        }
        fs::write(at("ab/f"), "written").unwrap();
    };
    std::thread::scope(|scope| scope.spawn(on_another_thread).join().unwrap());
}
