//! Listing, ignore files, resources and completion.

use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::json;

use crate::{
    Tree, assert_shows, builder, client, completed, limits, listed, ok, read, refused, runtime,
};

#[tokio::test]
async fn ignore_files_shape_listing_and_search_but_not_reading() {
    let tree = Tree::of(&[
        (".gitignore", "\u{feff}build/\r\n*.log  \r\n.gitignore\r\n[\r\n"),
        ("sub/.gitignore", "!keep.log"),
        (".git/info/exclude", "mine.txt"),
        ("nested/.git", ""),
    ]);
    for path in [
        "build/x",
        "a.log",
        "sub/keep.log",
        "sub/b.log",
        ".git/config",
        "mine.txt",
        "nested/own.log",
    ] {
        tree.write(path, "x");
    }
    let client = tree.client();
    assert_shows(&client, &["nested/own.log", "sub/keep.log"]).await;
    assert_eq!(listed(&client, json!({ "path": "sub" })).await, ["sub/keep.log"]);
    assert_eq!(listed(&client, json!({ "path": "build" })).await, ["build/x"]);
    assert_eq!(
        listed(&client, json!({ "ignored": true, "glob": "?.log" })).await,
        ["a.log", "sub/b.log"]
    );
    assert_eq!(read(&client, "a.log").await.unwrap(), "x");
}

#[tokio::test]
async fn a_root_that_ignores_all_of_itself_is_served_unless_it_is_a_repository() {
    let tree = Tree::of(&[(".gitignore", "*\na\n# x\n"), ("a", "x")]);
    assert_shows(&tree.client(), &[".gitignore", "a"]).await;
    tree.write(".git/HEAD", "");
    assert_shows(&tree.client(), &[]).await;
}

#[tokio::test]
async fn depth_and_glob_narrow_a_listing() {
    let tree = Tree::of(
        &["a.rs", "b.md", "src/c.rs", "src/x/d.rs", "src/x/y/e.md"].map(|it| (it, "four")),
    );
    let client = tree.client();
    for (arguments, expected) in [
        (json!({ "depth": 1 }), &["a.rs", "b.md", "src/"][..]),
        (json!({ "path": "src/", "depth": 2 }), &["src/c.rs", "src/x/d.rs", "src/x/y/"]),
        (json!({ "path": "src/x/d.rs", "depth": 1 }), &["src/x/d.rs"]),
        (json!({ "glob": "*.md" }), &["b.md", "src/x/y/e.md"]),
        (json!({ "glob": "!*.{rs,md}" }), &[]),
        (json!({ "path": "src", "glob": "[cs]*" }), &["src/c.rs"]),
        (json!({ "glob": "./*.rs" }), &["a.rs"]),
        (json!({ "glob": "src/*.rs" }), &["src/c.rs"]),
        (json!({ "path": "src", "glob": "x/*.rs" }), &["src/x/d.rs"]),
        (json!({ "path": "", "glob": "", "cursor": "", "depth": 1 }), &["a.rs", "b.md", "src/"]),
    ] {
        assert_eq!(listed(&client, arguments.clone()).await, expected, "{arguments}");
    }
    let page = ok(&client, "d_list", json!({ "path": "a.rs" })).await;
    assert_eq!(page, json!({ "entries": [{ "path": "a.rs", "size": 4 }] }));
    assert!(refused(&client, "d_list", json!({ "glob": "[a" })).await.contains("unclosed"));
    assert!(
        refused(&client, "d_list", json!({ "glob": "*a".repeat(2000) })).await.contains("limit")
    );
    assert!(refused(&client, "d_list", json!({ "cursor": "x" })).await.contains("cursor"));
}

#[test]
fn pages_join_into_the_sorted_paths() {
    let path = prop::collection::vec("[ab][-.a0é]?", 1..4).prop_map(|it| it.join("d/") + "f");
    let (paths, runtime) = (prop::collection::btree_set(path, 0..40), runtime());
    proptest!(toolweir_testkit::seeded(30), |(paths in paths, page in 1024..1500usize)| {
        let tree = Tree::of(&[]);
        paths.iter().for_each(|path| tree.write(path, "x"));
        let limits = limits(|it| (it.page, it.list) = (page, 3));
        let client = client(builder(tree.folder()).limits(limits));
        let top = |path: &String| path.split_inclusive('/').next().unwrap().to_owned();
        let top = Vec::from_iter(BTreeSet::from_iter(paths.iter().map(top)));
        runtime.block_on(async {
            assert_shows(&client, &Vec::from_iter(paths.iter().map(String::as_str))).await;
            assert_eq!(listed(&client, json!({ "depth": 1 })).await, top);
        });
    });
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn listed_names_can_be_read_and_so_can_their_equivalents() {
    use std::os::unix::ffi::OsStrExt;
    let names = ["100% #1?.md", "9\u{202f}am.txt", "a\\b", "cafe\u{301}.md", "line\nbreak"];
    let tree = Tree::of(&names.map(|name| (name, name)));
    tree.write(std::ffi::OsStr::from_bytes(b"na\xefve"), "na\u{fffd}ve");
    let client = tree.client();
    let all = listed(&client, json!({})).await;
    assert_eq!(all[..5], names);
    for (name, resource) in all.iter().zip(client.resources().await.unwrap()) {
        assert_eq!(&read(&client, name).await.unwrap(), name);
        assert_eq!(client.read_resource(&resource.uri).await.unwrap()[0].as_text(), Some(&**name));
    }
    assert_eq!(read(&client, "café.md").await.unwrap(), "cafe\u{301}.md");
    tree.write("café.md", "exact");
    assert_eq!(read(&client, "café.md").await.unwrap(), "exact");

    tree.write(std::ffi::OsStr::from_bytes(b"na\xeeve"), "");
    let page = ok(&client, "d_list", json!({ "glob": "na*" })).await;
    assert!(
        page["entries"] == json!([]) && page["note"].to_string().contains("na\u{fffd}ve"),
        "{page}"
    );
}

#[tokio::test]
async fn a_path_is_completed_a_name_at_a_time() {
    let tree =
        Tree::of(&["README.md", "src/main.rs", "src/Macros/a.rs", "src/lib.rs"].map(|it| (it, "")));
    (0..101).for_each(|number| tree.write(format!("many/{number}"), ""));
    let client = tree.client();
    assert_eq!(completed(&client, "").await, ["README.md", "many/", "src/"]);
    assert_eq!(completed(&client, "src/ma").await, ["src/Macros/", "src/main.rs"]);
    for typed in ["../", "none/", "src/main.rs/"] {
        assert!(completed(&client, typed).await.is_empty(), "{typed}");
    }
    let many = client.complete("files://d/{+path}", "path", "many/").await.unwrap();
    assert_eq!((many.values.len(), many.has_more), (100, true));
}

#[tokio::test]
async fn a_large_folder_that_was_listed_shows_each_change_at_once() {
    let tree = Tree::of(&[("说明.txt", "x"), ("sub/inner", "x")]);
    (0..1200).for_each(|n| tree.write(format!("file_{n}"), ""));
    // Its names are kept only once it has been still for two seconds.
    tokio::time::sleep(std::time::Duration::from_millis(2100)).await;
    let client = tree.client_with_page(4000);
    let before = listed(&client, json!({})).await;
    assert!(before.len() == 1202 && before.is_sorted());
    assert_eq!(crate::read(&client, "说明.txt").await.unwrap(), "x");

    std::fs::rename(tree.path("说明.txt"), tree.path("手册.txt")).unwrap();
    tree.write(".gitignore", "file_*");
    assert_eq!(listed(&client, json!({})).await, [".gitignore", "sub/inner", "手册.txt"]);
    assert!(crate::read(&client, "说明.txt").await.is_err());
}
