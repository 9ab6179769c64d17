// APIs as tools: a real Gitea through real clients, and GitHub's description.

import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { chmod, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { type Connection, connectV1, connectV2 } from "./support/clients.ts";
import { printedJson } from "./support/commands.ts";
import { ADMIN, ORGANIZATION, startGitea } from "./support/gitea.ts";
import { binary, type Server, serve, temporaryFolder, toolweir } from "./support/servers.ts";

type Arguments = Record<string, unknown>;

const stack = new AsyncDisposableStack();
after(() => stack.disposeAsync());
const folder = stack.use(await temporaryFolder()).path;
await chmod(folder, 0o711);
const gitea = await startGitea(join(folder, "gitea"), stack);
const keys = { lead: randomUUID(), contractor: randomUUID() };

async function configured(name: string, text: string): Promise<string[]> {
  const file = join(folder, `${name}.toml`);
  await writeFile(file, text);
  return ["--config", file];
}

function giteaConfig(mode: string): string {
  const key = ([name, secret]: string[]) =>
    `[auth.keys.${name}]\nsecret = "${secret}"\nscopes = ["gitea:write"]`;
  return `${Object.entries(keys).map(key).join("\n")}
[api.gitea]
spec = "${gitea.url}/swagger.v1.json"
auth.header.Authorization = "token ${gitea.token}"
write = true
mode = "${mode}"
[[policy]]
match = "gitea_*"
require = """caller.subject != 'contractor' || (
  object.path.startsWith('/repos/{owner}/{repo}') && args.owner == '${ORGANIZATION}')"""`;
}

function bearing(server: Server, secret: string): Server {
  const withKey = (url: string | URL, init?: RequestInit): Promise<Response> => {
    const headers = new Headers(init?.headers);
    headers.set("authorization", `Bearer ${secret}`);
    return fetch(url, { ...init, headers });
  };
  return { ...server, fetch: withKey };
}

/** Calls operations as a model would in this mode. */
function operations({ call }: Connection, mode: string) {
  return async (operation: string, args: Arguments) => {
    if (mode === "tools") return Object((await call(`gitea_${operation}`, args)).data);
    const { tool } = (await call("gitea_describe", { operation })).data;
    return Object((await call(String(tool), { operation, arguments: args })).data);
  };
}

for (const mode of ["tools", "search"]) {
  for (const [era, connect] of Object.entries({ modern: connectV2, legacy: connectV1 })) {
    test(`a ${era} client works on Gitea in ${mode} mode, within its rule`, async () => {
      const sources = await configured(mode, giteaConfig(mode));
      await using server = await serve(toolweir(join(folder, "state"), ...sources), "http");
      await using lead = await connect(bearing(server, keys.lead));
      const { tools } = await lead.client.listTools();
      assert(mode === "search" ? tools.length === 4 : tools.length > 400);

      const [run, repo] = [operations(lead, mode), `${mode}-${era}`];
      const own = { owner: ADMIN, repo };
      const create = { body: { name: repo, private: true }, idempotency_key: repo };
      const created = await run("createCurrentUserRepo", create);
      assert.deepEqual([created.status, created.body.full_name], [201, `${ADMIN}/${repo}`]);
      assert.deepEqual(await run("createCurrentUserRepo", create), created);
      for (const title of ["one", "two", "three", "vier & fünf"]) {
        await run("issueCreateIssue", { ...own, body: { title } });
      }

      const bytes = randomBytes(3000);
      const body = { attachment: { base64: bytes.toString("base64"), filename: "größe.png" } };
      const attached = (await run("issueCreateIssueAttachment", { ...own, index: 1, body })).body;
      assert.equal(attached.name, "größe.png");
      const headers = { authorization: `token ${gitea.token}` };
      const stored = await fetch(attached.browser_download_url, { headers });
      assert.deepEqual(Buffer.from(await stored.arrayBuffer()), bytes);

      const file = { ...own, filepath: "docs/a b.md" };
      await run("repoCreateFile", { ...file, body: { content: btoa("# Hi") } });
      assert.equal((await run("repoGetRawFile", file)).body, "# Hi");

      const pages: string[][] = [];
      for (let next: Arguments | undefined = { limit: 3 }; next; ) {
        const page = await run("issueListIssues", { ...own, ...next, jsonpath: "$[*].title" });
        assert.equal(page.headers["x-total-count"], "4");
        pages.push(page.body);
        next = page.next_page;
      }
      assert.deepEqual(
        pages.map((it) => it.length),
        [3, 1],
      );
      assert.deepEqual(pages.flat().sort(), ["one", "three", "two", "vier & fünf"]);
      await assert.rejects(run("issueGetIssue", { ...own, index: 99 }), /answered 404/);

      await run("createOrgRepo", { org: ORGANIZATION, body: { name: repo } });
      await using contractor = await connect(bearing(server, keys.contractor));
      const [limited, theirs] = [operations(contractor, mode), { owner: ORGANIZATION, repo }];
      const opened = await limited("issueCreateIssue", { ...theirs, body: { title: "Allowed" } });
      assert.equal(opened.body.number, 1);
      for (const [operation, args] of Object.entries({
        repoGet: own,
        issueCreateIssue: { ...own, body: { title: "Denied" } },
        repoSearch: { q: repo },
      })) {
        await assert.rejects(limited(operation, args), /Denied by the policy rule/);
      }
      const around = { ...theirs, repo: `../${ADMIN}/${repo}` };
      await assert.rejects(limited("repoGet", around), /cannot be empty/);
      assert.equal((await run("repoGet", own)).body.open_issues_count, 4);
    });
  }
}

test("GitHub's description loads, lists four small tools and is searched well", async () => {
  const spec = join(import.meta.dirname, ".tools/api.github.com.json");
  const table = `[api.github]\nspec = "${spec}"\nwrite = true\nbase_url = "${gitea.url}"`;
  const program = toolweir(join(folder, "state"), ...(await configured("github", table)));
  type Report = { sources: { github: { operations: number; served: number } } };
  const words = ["check", "--json", ...program.args.slice(1)];
  const { github } = (await printedJson<Report>(binary("toolweir"), words)).sources;
  assert(github.operations === 1234 && github.served >= 0.99 * github.operations);

  await using server = await serve(program, "stdio");
  await using connection = await connectV2(server);
  const { tools } = await connection.client.listTools();
  assert(tools.length === 4 && JSON.stringify(tools).length < 4000);

  const lines = readFileSync(join(import.meta.dirname, "github-requests.tsv"), "utf8").split("\n");
  const requests = lines.filter((it) => it.includes("\t")).map((it) => it.split("\t"));
  const missed: string[] = [];
  for (const [query, operation] of requests) {
    const found = Object((await connection.call("github_search", { query })).data).operations;
    if (!found.slice(0, 5).some((it: Arguments) => it.operation === operation)) missed.push(query);
    await connection.call("github_describe", { operation });
  }
  assert(requests.length === 30 && missed.length <= 3, `missed: ${missed.join("; ")}`);
});
