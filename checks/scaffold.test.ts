// The projects that `toolweir new` writes: built, linted, tested, and served to real clients.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  cargo,
  lintAndBuild,
  ROOT,
  repository,
  run,
  scratch,
  shareVersions,
} from "./support/building.ts";
import { connectV1, connectV2, PAIRINGS, textOf } from "./support/clients.ts";
import { withEnv, withHeader } from "./support/installed.ts";
import { ROBOT, startIssuer } from "./support/issuer.ts";
import { binary, type Program, serve, TRANSPORTS } from "./support/servers.ts";

const TEA = { name: "tea", url: "https://example.com/tea" };

/** Makes a project inside a workspace with a style of its own, and gives its program. */
function scaffold(name: string, ...flags: string[]): string {
  const cwd = scratch();
  writeFileSync(join(cwd, "Cargo.toml"), "[workspace]\n");
  writeFileSync(join(cwd, "rustfmt.toml"), "hard_tabs = true\n");
  run(binary("toolweir"), ["new", name, ...flags], { cwd });
  const project = join(cwd, name);
  shareVersions(project);
  cargo(project, ["fmt", "--check"]);
  const program = lintAndBuild(project, name);
  assert.match(cargo(project, ["test"]), /test result: ok. [1-9]/);
  return program;
}

const { url, commit } = repository();
const PROGRAMS = {
  // Named for the scopes that the issuer grants.
  "a path": scaffold("notes", "--path", ROOT),
  "a git URL": scaffold("from-git", "--git", url, "--rev", commit),
};
const modernOnly = scaffold("modern_only", "--path", ROOT, "--no-legacy");
const command = PROGRAMS["a path"];

const inState = (command: string, state = scratch()): Program => ({
  command,
  args: ["--state-dir", state],
});

for (const [source, command] of Object.entries(PROGRAMS)) {
  for (const { name, connect, transport } of PAIRINGS) {
    test(`a project with the library from ${source} serves ${name}`, async () => {
      await using server = await serve(inState(command), transport);
      await using connection = await connect(server);
      const { call, client, host } = connection;
      await client.listTools();

      await call("add_bookmark", TEA);
      assert.deepEqual((await call("list_bookmarks")).data, { bookmarks: [TEA] });
      const { contents } = await client.readResource({ uri: "bookmarks://tea" });
      assert.deepEqual(JSON.parse(textOf(contents)), TEA);
      const prompt = { name: "summarize_bookmark", arguments: { name: "tea" } };
      assert(textOf((await client.getPrompt(prompt)).messages[0].content).includes(TEA.url));

      host.answers.push({ action: "accept", content: {} });
      assert.equal((await call("delete_bookmark", { name: "tea" })).text, "Deleted tea.");
      assert(host.questions[0].message.includes(TEA.url));
      assert.deepEqual((await call("list_bookmarks")).data, { bookmarks: [] });
    });
  }
}

for (const transport of TRANSPORTS) {
  test(`without legacy support, only the modern client is served over ${transport}`, async () => {
    await using server = await serve(inState(modernOnly), transport);
    await assert.rejects(connectV1(server), /2026-07-28/);
    await using connection = await connectV2(server);
    assert.deepEqual((await connection.call("add_bookmark", TEA)).data, TEA);
  });
}

test("its data outlasts a restart, and its effects are audited", async () => {
  const state = scratch();
  {
    await using server = await serve(inState(command, state), "http");
    await using before = await connectV2(server);
    await before.call("add_bookmark", TEA);
  }
  assert.match(readFileSync(join(state, "audit.jsonl"), "utf8"), /add_bookmark.*"committed"/);
  await using after = await connectV2(await serve(inState(command, state), "stdio"));
  assert.deepEqual((await after.call("list_bookmarks")).data, { bookmarks: [TEA] });
});

test("it refuses to listen beyond loopback with no authentication", () => {
  const args = [...inState(command).args, "--http", "0.0.0.0:0"];
  const { status, stderr } = spawnSync(command, args, { encoding: "utf8", timeout: 60_000 });
  assert.equal(status, 1);
  assert.match(stderr, /beyond loopback.*pass --issuer, or set MCP_KEY/);
});

test("with a key, it serves only those who send it", async () => {
  const MCP_KEY = crypto.randomUUID();
  const program = withEnv({ MCP_KEY }, command, ...inState(command).args);
  await using server = await serve(program, "http");
  assert(server.target instanceof URL);
  assert.equal((await fetch(server.target, { method: "POST" })).status, 401);
  await using team = await connectV2(withHeader(server, "authorization", `Bearer ${MCP_KEY}`));
  assert.deepEqual((await team.call("add_bookmark", TEA)).data, TEA);
});

test("with an issuer, it serves a token's tenant within the token's scope", async () => {
  await using issuer = await startIssuer("jwt");
  const [state, resource] = [scratch(), "https://mcp.example.com/mcp"];
  const form = { ...ROBOT, grant_type: "client_credentials", scope: "notes:read", resource };
  const body = new URLSearchParams(form);
  const granted = await fetch(`${issuer.url}/token`, { method: "POST", body });
  const token = `Bearer ${Object(await granted.json()).access_token}`;

  const program = inState(command, state);
  program.args.push(
    "--public-url",
    resource,
    "--issuer",
    issuer.url,
    "--tenant-claim",
    "client_id",
  );
  {
    await using server = await serve(program, "http");
    await using robot = await connectV2(withHeader(server, "authorization", token));
    const { tools } = await robot.client.listTools();
    assert.deepEqual(
      tools.map((tool) => tool.name),
      ["list_bookmarks"],
    );
  }
  assert.match(readFileSync(join(state, "audit.jsonl"), "utf8"), /"tenant":"robot"/);
});
