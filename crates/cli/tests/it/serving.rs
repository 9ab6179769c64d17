//! `serve`: processes, signals and durability.

use std::io::Write;
use std::process::Stdio as Piped;

use serde_json::{Value, json};
use toolweir_testkit::{CAPABILITIES, Link, SUBSCRIPTION, bare, call, initialize, request, text};

use crate::{Ran, User};

fn create(id: u32, title: &str) -> Value {
    call(id, "notes_create", json!({ "title": title }))
}

fn id_of(reply: &Value) -> &str {
    reply["result"]["structuredContent"]["id"].as_str().unwrap_or_else(|| panic!("{reply}"))
}

#[test]
fn one_request_and_the_end_of_input_give_a_reply_and_a_clean_exit() {
    let user = User::new();
    let input =
        std::fs::File::open(user.write("input", create(1, "piped").to_string() + "\n")).unwrap();
    let ran = Ran::of(user.command(&["serve"]).env("TOOLWEIR_LOG", "trace").stdin(input));
    assert_eq!((ran.status, ran.stdout.lines().count()), (0, 1));
    assert!(ran.stderr.contains("notes_create") && !ran.stderr.contains("piped"), "{}", ran.stderr);
    assert_eq!(
        serde_json::from_str::<Value>(&ran.stdout).unwrap()["result"]["structuredContent"]["title"],
        "piped"
    );
}

#[test]
fn replies_that_overfill_the_pipe_come_whole_once_the_client_reads() {
    let user = User::new();
    user.write("config.toml", "limits.rate = 'off'");
    let mut command = user.command(&["serve", "--config", "config.toml"]);
    let mut child = command.stdin(Piped::piped()).stdout(Piped::piped()).spawn().unwrap();
    for id in 0..2000 {
        let line = format!("{}\n", request(id, "prompts/list", json!({})));
        child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let id = |line| serde_json::from_str::<Value>(line).unwrap()["id"].as_u64().unwrap();
    assert!(output.lines().map(id).eq(0..2000));
}

#[test]
fn the_store_is_not_touched_until_it_is_needed() {
    let user = User::new();
    let (mut server, mut link) = user.serve_stdio(&[]);
    link.ask(&request(1, "tools/list", json!({ "_meta": { CAPABILITIES: {} } })));
    link.finish();
    assert_eq!(server.exit_status(), Some(0));
    let state = user.home().join(".local/state/toolweir/toolweir").read_dir().unwrap();
    assert_eq!(state.map(|it| it.unwrap().file_name()).collect::<Vec<_>>(), ["audit.jsonl"]);
}

#[test]
fn every_acknowledged_note_survives_being_killed() {
    let (user, mut acknowledged) = (User::new(), Vec::new());
    for _ in 0..3 {
        let (server, mut link) = user.serve_stdio(&[]);
        (0..200).for_each(|id| link.send(&create(id, "durable")));
        acknowledged.extend((0..60).map(|_| id_of(&link.next()).to_owned()));
        drop(server);
    }
    let (_server, mut link) = user.serve_stdio(&[]);
    for id in acknowledged {
        assert_eq!(id_of(&link.ask(&call(1, "notes_get", json!({ "id": id })))), id);
    }
}

#[test]
fn processes_that_start_together_share_their_notes() {
    let user = User::new();
    let mut servers = [(); 4].map(|()| user.serve_stdio(&[]));
    servers.iter_mut().for_each(|(_, link)| link.send(&create(1, "shared")));
    let ids: Vec<_> = servers.iter_mut().map(|(_, link)| id_of(&link.next()).to_owned()).collect();
    let (_server, mut http) = user.serve_http(&[]);
    let found = text(&http.ask(&call(1, "notes_search", json!({ "query": "SHARED" })))).to_owned();
    assert!(ids.iter().all(|id| found.contains(id)));
}

#[test]
fn a_change_made_by_another_process_is_announced_to_either_era() {
    let user = User::new();
    let id = user.run(&["call", "notes_create", "title=watched"]).json()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let uri = format!("notes://{id}");
    let (_modern_server, mut modern) = user.serve_http(&[]);
    let wanted = json!({ "resourcesListChanged": true, "resourceSubscriptions": [uri] });
    assert_eq!(
        modern.ask(&request(1, "subscriptions/listen", json!({ "notifications": wanted })))["params"]
            ["notifications"],
        wanted
    );
    let (_legacy_server, mut legacy) = user.serve_stdio(&[]);
    legacy.ask(&initialize("2025-06-18", json!({})));
    legacy.ask(&bare(1, "resources/subscribe", json!({ "uri": uri })));

    user.run(&["call", "notes_update", &format!("id={id}"), "body=changed"]).ok();
    for link in [&mut modern as &mut dyn Link, &mut legacy] {
        let mut heard = [link.next(), link.next()];
        heard.sort_by_key(|message| message["method"].to_string());
        assert_eq!(
            [&heard[0]["method"], &heard[1]["params"]["uri"]],
            ["notifications/resources/list_changed", &uri]
        );
    }
}

#[test]
fn a_legacy_session_outlives_its_process() {
    let user = User::new();
    let (first, mut link) = user.serve_http(&[]);
    link.ask(&initialize("2025-11-25", json!({})));
    drop(first);
    let (_second, fresh) = user.serve_http(&[]);
    assert_eq!(
        link.at(fresh.url).ask(&bare(1, "tools/list", json!({})))["result"]["tools"][0]["name"],
        "notes_create"
    );
}

#[cfg(unix)]
#[test]
fn sigterm_ends_subscriptions_gracefully_on_both_transports() {
    let user = User::new();
    let ((first, mut stdio), (second, mut http)) = (user.serve_stdio(&[]), user.serve_http(&[]));
    for (mut server, link) in [(first, &mut stdio as &mut dyn Link), (second, &mut http)] {
        link.ask(&request(7, "subscriptions/listen", json!({ "notifications": {} })));
        server.terminate();
        assert_eq!(
            (&link.next()["result"]["_meta"][SUBSCRIPTION], server.exit_status()),
            (&json!(7), Some(0))
        );
    }
}

#[test]
fn a_refused_host_is_logged_with_the_setting_that_would_allow_it() {
    let user = User::new();
    let (mut server, mut link) = user.serve_http(&[]);
    assert_eq!(link.post_with(&create(1, "no"), &[("host", "other.example.test")]).status, 403);
    let line = server.log_line();
    assert!(line.contains("other.example.test") && line.contains("allowed_hosts"), "{line}");
}

#[test]
fn a_legacy_client_hears_of_changes_once_a_store_that_was_down_is_back() {
    let user = User::new();
    let obstacle = user.write("state/store.db/obstacle", "");
    let (_server, mut link) = user.serve_stdio(&["--state-dir", "state"]);
    link.ask(&initialize("2025-11-25", json!({})));
    let subscribe = bare(1, "resources/subscribe", json!({ "uri": "notes://any" }));
    assert!(
        link.ask(&subscribe)["error"]["message"].as_str().unwrap().contains("store is unavailable")
    );
    std::fs::remove_dir_all(obstacle.parent().unwrap()).unwrap();
    toolweir_testkit::eventually(|| link.ask(&subscribe).get("result").is_some());
    user.run(&["call", "--state-dir", "state", "notes_create", "title=new"]).ok();
    assert_eq!(link.next()["method"], "notifications/resources/list_changed");
}

#[cfg(unix)]
#[test]
fn standard_input_may_be_a_file_or_a_pipe_with_an_overlong_line_and_no_last_line_end() {
    let user = User::new();
    user.write("config.toml", "limits.request = '100KiB'");
    let lines =
        format!("{}\r\n\n{}\n{}", create(1, "a"), create(2, &"b".repeat(300_000)), create(3, "c"));
    let mut piped = std::process::Command::new("cat")
        .arg(user.write("input", lines))
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let file = std::fs::File::open(user.home().join("input")).unwrap();
    for input in [std::process::Stdio::from(piped.stdout.take().unwrap()), file.into()] {
        let printed =
            crate::Ran::of(user.command(&["serve", "--config", "config.toml"]).stdin(input)).ok();
        let replies = printed.lines().map(|it| serde_json::from_str::<Value>(it).unwrap());
        let mut outcomes =
            Vec::from_iter(replies.map(|it| (it["id"].as_u64(), it.get("error").is_some())));
        outcomes.sort();
        assert_eq!(outcomes, [(Some(1), false), (Some(2), true), (Some(3), false)]);
    }
    piped.wait().unwrap();
}
