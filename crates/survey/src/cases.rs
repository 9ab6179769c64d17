//! What is timed.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::link::{Link, Request};
use crate::site::{LONG_FILE_LINES, Prose, RARE_WORD, Script, Site, Source};

const MIB: usize = 1 << 20;

type Prepare = dyn Fn(&Site, &mut dyn Link) -> Result<Request>;

pub struct Case {
    pub name: &'static str,
    pub source: Source,
    /// Makes the request, after any others that it needs. Those are not timed.
    pub prepare: Box<Prepare>,
    /// What only the right reply holds.
    pub expected: &'static str,
    /// Whether a request can be sent only once.
    pub is_spent: bool,
    pub eras: Eras,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Eras {
    Both,
    Modern,
    Legacy,
}

impl Case {
    fn spent(self) -> Self {
        Self { is_spent: true, ..self }
    }

    fn only(self, eras: Eras) -> Self {
        Self { eras, ..self }
    }
}

impl Source {
    fn prepared(
        self,
        name: &'static str,
        expected: &'static str,
        prepare: impl Fn(&Site, &mut dyn Link) -> Result<Request> + 'static,
    ) -> Case {
        let prepare = Box::new(prepare);
        Case { name, source: self, prepare, expected, is_spent: false, eras: Eras::Both }
    }

    /// A name's first word is the method or the tool.
    fn case(self, name: &'static str, expected: &'static str, params: Value) -> Case {
        let first = name.split([' ', ',']).next().unwrap_or(name);
        let request = match first.contains('/') || first == "ping" {
            true => Request::new(first, params),
            false => Request::call(first, params),
        };
        self.prepared(name, expected, move |_, _| Ok(request.clone()))
    }
}

pub fn all() -> Vec<Case> {
    [calls, methods, tasks, notes, files, repo, sql, api, prompts]
        .iter()
        .flat_map(|it| it())
        .collect()
}

fn text(script: Script, bytes: usize) -> String {
    Prose::new(script).line(bytes) + "the end"
}

fn records() -> Value {
    let mut prose = Prose::new(Script::Latin);
    let record =
        |id: u32| json!({ "id": id, "name": prose.line(24), "score": f64::from(id) / 7.0 });
    json!({ "records": Value::from_iter((0..14_000).map(record)) })
}

fn calls() -> Vec<Case> {
    use Source::{Commands, Own};
    let echo = |name, script| Own.case(name, "the end", json!({ "text": text(script, MIB) }));
    let counts = Map::from_iter((0..60_000).map(|n| (format!("key_{n}"), n.into())));
    let mut invalid = records();
    invalid["records"][9000]["id"] = "none".into();
    let mut with_null = records();
    with_null["records"][7]["name"] = "not null".into();
    vec![
        Own.case("echo", "hello", json!({ "text": "hello" })),
        echo("echo, 1 MiB", Script::Latin),
        echo("echo, 1 MiB of other scripts", Script::Mixed),
        echo("echo, 1 MiB with many escapes", Script::Escapes),
        Own.case("records, 1 MiB in and out", "13999", records()),
        Own.case("records, 1 MiB with a mistake", "9000", invalid),
        Own.case("ruled, 1 MiB under a rule", "14000", with_null),
        Own.case("rated, under a rule's rate", "hello", json!({ "text": "hello" })),
        Own.case("count, 60,000 keys", "60000 keys", json!({ "counts": counts })),
        Own.case("echo, with a mistake", "txt", json!({ "txt": "hello" })),
        Own.prepared("a call with progress", "reported", |_, _| {
            let params = json!({ "name": "report", "_meta": { "progressToken": 1 } });
            Ok(Request::new("tools/call", params))
        }),
        Own.case("greet, which asks", "requestState", json!({})).only(Eras::Modern),
        Own.prepared("greet, with the answer", "Hello, Ann.", |_, link| {
            let mut request = Request::call("greet", json!({}));
            request.params["requestState"] = link.fetch(&request, "/requestState")?;
            request.params["inputResponses"] = answers();
            Ok(request)
        })
        .spent()
        .only(Eras::Modern),
        Commands.case("print, a command with one line", "exit_code", json!({ "lines": 1 })),
        Commands.case("print, a command with 7 MB", "999999", json!({ "lines": 1_000_000 })),
    ]
}

fn answers() -> Value {
    json!({ "who": { "action": "accept", "content": { "name": "Ann" } } })
}

fn methods() -> Vec<Case> {
    use Source::Own;
    let (fixed, empty) = (json!({ "uri": "own://fixed/7" }), r#""result":{}"#);
    vec![
        Own.case("server/discover", "capabilities", json!({})).only(Eras::Modern),
        Own.case("tools/list", "field_1", json!({})),
        Own.case("resources/list", "own://fixed/1", json!({})),
        Own.case("resources/templates/list", "own://shelf_1", json!({})),
        Own.case("resources/read", "contents", fixed.clone()),
        Own.prepared("resources/read, the last template", "found", |site, _| {
            let uri = format!("own://shelf_{}/found", site.count() - 1);
            Ok(Request::new("resources/read", json!({ "uri": uri })))
        }),
        Own.prepared("initialize", "serverInfo", |_, _| Ok(Request::initialize()))
            .only(Eras::Legacy),
        Own.case("ping", empty, json!({})).only(Eras::Legacy),
        Own.case("logging/setLevel", empty, json!({ "level": "info" })).only(Eras::Legacy),
        Own.case("resources/subscribe", empty, fixed.clone()).only(Eras::Legacy),
        Own.case("resources/unsubscribe", empty, fixed).only(Eras::Legacy),
    ]
}

fn tasks() -> Vec<Case> {
    let start = || Request::call("greet_later", json!({}));
    let on_task = move |method, expected, is_answered: bool| {
        Source::Own.prepared(method, expected, move |_, link| {
            let mut params = json!({ "taskId": link.fetch(&start(), "/taskId")? });
            let get = Request::new("tasks/get", params.clone());
            while link.fetch(&get, "/status")? == "working" {}
            if is_answered {
                params["inputResponses"] = answers();
            }
            Ok(Request::new(method, params))
        })
    };
    let cases = [
        on_task("tasks/get", "input_required", false),
        on_task("tasks/update", "complete", true).spent(),
        on_task("tasks/cancel", "complete", false).spent(),
        Source::Own.prepared("a call that starts a task", "taskId", move |_, _| {
            Ok(Request::call("echo_later", json!({ "text": "hello" })))
        }),
    ];
    cases.map(|it| it.only(Eras::Modern)).into()
}

fn notes() -> Vec<Case> {
    use Source::Notes;
    let on_note = |name: &'static str, expected, bytes, request: fn(&str) -> Request| {
        Notes.prepared(name, expected, move |_, link| {
            let note = json!({ "title": "New", "body": text(Script::Mixed, bytes) });
            let id = link.fetch(&Request::call("notes_create", note), "/structuredContent/id")?;
            Ok(request(id.as_str().unwrap_or_default()))
        })
    };
    let get = |id: &str| Request::call("notes_get", json!({ "id": id }));
    let template = json!({ "type": "ref/resource", "uri": "notes://{id}" });
    let typed = json!({ "ref": template, "argument": { "name": "id", "value": "depot" } });
    // Those that go through many notes come before any are added.
    vec![
        Notes.case("notes_list", "next_cursor", json!({})),
        Notes.case("notes_search, common words", "next_cursor", json!({ "query": "may chu" })),
        Notes.case("notes_search, a rare word", RARE_WORD, json!({ "query": RARE_WORD })),
        Notes.case("resources/list, notes", "notes://", json!({})),
        Notes.case("completion/complete, notes", r#""values":[""#, typed),
        on_note("notes_get", "the end", 400, get),
        on_note("notes_get, 500 KB", "the end", 500_000, get),
        on_note("resources/read, a note", "the end", 400, |id| {
            Request::new("resources/read", json!({ "uri": format!("notes://{id}") }))
        }),
        on_note("prompts/get, a note", "the end", 400, |id| {
            Request::new("prompts/get", json!({ "name": "review_note", "arguments": { "id": id } }))
        }),
        Notes.case("notes_create", "created_at", json!({ "title": "New", "body": "Short." })),
        on_note("notes_update", "Changed", 400, |id| {
            Request::call("notes_update", json!({ "id": id, "title": "Changed" }))
        }),
        on_note("notes_update, 500 KB", "the end", 500_000, |id| {
            Request::call("notes_update", json!({ "id": id, "title": "Changed" }))
        }),
        on_note("notes_delete", "deleted", 400, |id| {
            Request::call("notes_delete", json!({ "id": id }))
        })
        .spent(),
    ]
}

fn files() -> Vec<Case> {
    use Source::Files;
    let last_lines = json!({ "path": "long.txt", "start_line": LONG_FILE_LINES - 50 });
    let template = json!({ "type": "ref/resource", "uri": "files://files/{+path}" });
    let typed = json!({ "ref": template, "argument": { "name": "path", "value": "deep/0/3/" } });
    let written = |bytes| json!({ "path": "work/new.txt", "content": text(Script::Mixed, bytes) });
    vec![
        Files.case("files_read, 4 KB", "depot", json!({ "path": "small.txt" })),
        Files.case("files_read, the start of 13 MB", "café", json!({ "path": "long.txt" })),
        Files.case("files_read, the end of 13 MB", "café", last_lines),
        Files.case("files_read, a name in Chinese", "café", json!({ "path": "flat/说明.txt" })),
        Files.case("files_list", "file_1", json!({})),
        Files.case("files_list, a flat folder", "file_10", json!({ "path": "flat" })),
        Files.case("files_list, a rare name", "zebra.txt", json!({ "glob": "zeb*" })),
        Files.case("files_search, a common word", "next_cursor", json!({ "pattern": "depot" })),
        Files.case("files_search, a rare word", "zebra.txt", json!({ "pattern": RARE_WORD })),
        Files.case("resources/list, files", "file_1", json!({})),
        Files.case("resources/read, a file", "depot", json!({ "uri": "files://files/small.txt" })),
        Files.case("completion/complete, files", "file_301", typed),
        Files.case("files_write", "work/new.txt", written(400)),
        Files.case("files_write, 1 MiB", "work/new.txt", written(MIB)),
        Files
            .prepared("files_edit, 250 KB", "structuredContent", |_, link| {
                let edit = |old, new| {
                    let change =
                        json!({ "path": "work/edited.txt", "old_text": old, "new_text": new });
                    Request::call("files_edit", change)
                };
                link.ask(&edit("anchor", "moved")).map(|_| edit("moved", "anchor"))
            })
            .spent(),
    ]
}

fn repo() -> Vec<Case> {
    use Source::Repo;
    let story = json!({ "path": "story.txt" });
    vec![
        Repo.case("repo_read, at a ref", "depot", json!({ "path": "story.txt", "ref": "HEAD~5" })),
        Repo.case("repo_log", "Change ", json!({})),
        Repo.case("repo_log, of an old file", "Change 1", json!({ "path": "src/0/1.txt" })),
        Repo.case("repo_show", "new file", json!({})),
        Repo.case("repo_diff, 15 commits", "story.txt", json!({ "ref": "HEAD~15..HEAD" })),
        Repo.case("repo_blame", "ranges", story),
        Repo.case("repo_status", "new.txt", json!({})),
    ]
}

fn sql() -> Vec<Case> {
    use Source::Sql;
    let query = |name, expected, sql| Sql.case(name, expected, json!({ "sql": sql }));
    vec![
        Sql.case("sql_schema", "table_0", json!({})),
        Sql.case("sql_schema, one table", "score", json!({ "table": "table_7" })),
        query("sql_query, one row", "row 77", "SELECT * FROM table_0 WHERE id = 77"),
        query("sql_query, a page", "row 77", "SELECT * FROM table_0"),
        query("sql_query, a scan", "row 77", "SELECT * FROM table_0 WHERE name = 'row 77'"),
    ]
}

fn api_read(which: &str, jsonpath: Option<&str>) -> Value {
    let mut read = json!({ "operation": "list_0", "arguments": { "which": which } });
    jsonpath.into_iter().for_each(|it| read["arguments"]["jsonpath"] = it.into());
    read
}

fn api() -> Vec<Case> {
    use Source::Api;
    let added = json!({ "which": "some", "body": { "note": "By noon." } });
    vec![
        Api.case("api_search", "depot_", json!({ "query": "list the late invoices of a depot" })),
        Api.case("api_describe", "maxLength", json!({ "operation": "add_0" })),
        Api.case("api_read, 1 KB", "paid", api_read("some", None)),
        Api.case("api_read, 1 MiB", "paid", api_read("all", None)),
        Api.case("api_read, 1 MiB filtered", "paid", api_read("all", Some("$..[?@.id == 77]"))),
        Api.case("api_write", "paid", json!({ "operation": "add_0", "arguments": added })),
    ]
}

fn prompts() -> Vec<Case> {
    use Source::Prompts;
    let get =
        |bytes| json!({ "name": "prompt_7", "arguments": { "text": text(Script::Mixed, bytes) } });
    let prompt = json!({ "type": "ref/prompt", "name": "prompt_7" });
    let typed = json!({ "ref": prompt, "argument": { "name": "tone", "value": "f" } });
    let modern = |name, expected, params| Prompts.case(name, expected, params).only(Eras::Modern);
    vec![
        Prompts.case("prompts/list", "prompt_1", json!({})),
        Prompts.case("prompts/get", "the end", get(100)),
        Prompts.case("prompts/get, 1 MiB", "the end", get(MIB)),
        Prompts.case("completion/complete", "formal", typed),
        modern("skills/list", "skill-0", json!({})),
        modern("skills/get", "more.md", json!({ "uri": "skill://skill-0/SKILL.md" })),
        modern("resources/directory/read", "more.md", json!({ "uri": "skill://skill-0/notes" })),
    ]
}
