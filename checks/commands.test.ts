// The example configs, each on a published project, and progress as clients see it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFile, cp, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { connectV2, PAIRINGS, textOf } from "./support/clients.ts";
import { serve, temporaryFolder, toolweir } from "./support/servers.ts";

const root = join(import.meta.dirname, "..");

async function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(command, args, { cwd, maxBuffer: 1 << 26 })).stdout;
}

/** Serves a project with an example config, and gives what its tool `test` says to each call. */
async function tested(example: string, project: string, ...calls: Record<string, unknown>[]) {
  await using state = await temporaryFolder();
  const config = join(project, "toolweir.toml");
  await copyFile(join(root, "examples/commands", example), config);
  await using server = await serve(toolweir(state.path, "--config", config), "stdio");
  await using connection = await connectV2(server);
  const results = [];
  for (const args of calls) {
    const result = await connection.client.callTool({ name: "test", arguments: args });
    results.push({ isError: result.isError === true, ...JSON.parse(textOf(result.content)) });
  }
  return results;
}

test("cargo test runs on the crate heck, in the sandbox", async () => {
  await using project = await temporaryFolder();
  type Metadata = { packages: { name: string; manifest_path: string }[] };
  const host = (await run(root, "rustc", "--print", "host-tuple")).trim();
  const options = ["--locked", "--format-version", "1", "--filter-platform", host];
  const { packages }: Metadata = JSON.parse(await run(root, "cargo", "metadata", ...options));
  const manifest = packages.find(({ name }) => name === "heck")?.manifest_path;
  assert(manifest, "heck is no longer a dependency");
  await cp(dirname(manifest), project.path, { recursive: true });
  await run(project.path, "cargo", "fetch");

  const [all, some] = await tested("rust.toml", project.path, {}, { filter: "snake::tests" });
  assert.equal(all.exit_code, 0, all.stderr);
  assert.match(all.stdout, /test kebab::tests::test1 \.\.\. ok/);
  assert.match(all.stderr, /Doc-tests heck/);
  assert.match(some.stdout, /test snake::tests::test1 \.\.\. ok/);
  assert.doesNotMatch(some.stdout, /test kebab/);
});

test("pytest runs on the package six, in the sandbox", async () => {
  await using folder = await temporaryFolder();
  await run(folder.path, "python3", "-m", "venv", ".venv");
  const pip = (...args: string[]) => run(folder.path, ".venv/bin/pip", "--quiet", ...args);
  const pinned = join(import.meta.dirname, "python/mcp2.txt");
  await pip("install", "--constraint", pinned, "pytest");
  await pip("download", "--no-deps", "--no-binary", "six", "six==1.17.0");
  await run(folder.path, "tar", "-xzf", "six-1.17.0.tar.gz", "--strip-components", "1");
  const source = `def test_escape():\n    open(${JSON.stringify(pinned)})\n`;
  await writeFile(join(folder.path, "test_escape.py"), source);

  const [some, denied] = await tested(
    "python.toml",
    folder.path,
    { files: ["test_six.py"], match: "not move_items" },
    { files: ["test_escape.py"], exit_first: true },
  );
  assert.equal(some.exit_code, 0, some.stdout + some.stderr);
  assert.match(some.stdout, /\d\d passed, \d+ deselected/);
  assert.deepEqual([denied.isError, denied.exit_code], [true, 1]);
  assert.match(denied.stdout, /PermissionError/);
});

test("npm test runs on the package concat-map, in the sandbox", async () => {
  await using folder = await temporaryFolder();
  const file = (await run(folder.path, "npm", "pack", "--silent", "concat-map@0.0.1")).trim();
  await run(folder.path, "tar", "-xzf", file, "--strip-components", "1");
  await run(folder.path, "npm", "install", "--silent", "--include=dev", "--ignore-scripts");

  const [passing] = await tested("node.toml", folder.path, {});
  assert.equal(passing.exit_code, 0, passing.stderr);
  assert.match(passing.stdout, /# pass {2}5/);
  const source = join(folder.path, "index.js");
  await writeFile(source, (await readFile(source, "utf8")).replace("return res", "return []"));
  const [failing] = await tested("node.toml", folder.path, {});
  assert.equal(failing.isError, true);
  assert.match(failing.stdout, /not ok 1/);
});

for (const { name, connect, transport } of PAIRINGS) {
  test(`${name} hears what a command prints while it runs`, async () => {
    await using folder = await temporaryFolder();
    const config = join(folder.path, "toolweir.toml");
    await writeFile(config, `commands.slow.argv = ["sh", "-c", "echo compiling; sleep 1"]`);
    const program = toolweir(join(folder.path, "state"), "--notes", "--config", config);
    await using server = await serve(program, transport);
    await using connection = await connect(server);
    const steps = await connection.progressOf("slow");
    assert(
      steps.some(({ message }) => message === "compiling"),
      JSON.stringify(steps),
    );
  });
}
