// What the release workflow does to the tree before it builds.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";
import type { ServerJson } from "../../packaging/tree.ts";
import { ROOT, run, scratch, VERSION } from "../support/building.ts";

const read = (folder: string, file: string) => readFileSync(join(folder, file), "utf8");

function copyOfTree(): string {
  const tree = scratch();
  for (const name of ["Cargo.toml", "LICENSE", "packaging", "server.json"]) {
    cpSync(join(ROOT, name), join(tree, name), { recursive: true });
  }
  return tree;
}

function stamp(cwd: string, tag: string): string {
  const args = ["packaging/stamp.ts", "Example/weir", tag];
  const { status, stderr } = spawnSync("node", args, { cwd, encoding: "utf8" });
  assert.equal(status === 0, stderr === "", stderr);
  return stderr;
}

test("server.json fits the MCP registry's schema", () => {
  const schema = JSON.parse(read(ROOT, "checks/.tools/server.schema.json"));
  const server = JSON.parse(read(ROOT, "server.json"));
  const validate = new AjvJsonSchemaValidator().getValidator(schema);
  assert.equal(server.$schema, schema.$id);
  assert.equal(validate(server).errorMessage, undefined);
  assert(!validate({ ...server, name: "toolweir" }).valid);
});

test("a stamped tree names its repository wherever the MCP registry looks", () => {
  const cwd = copyOfTree();
  assert.equal(stamp(cwd, `v${VERSION}`), "");
  assert.doesNotMatch(read(cwd, "server.json"), /OWNER|REPOSITORY/);
  const server: ServerJson = JSON.parse(read(cwd, "server.json"));
  assert.equal(server.name, "io.github.Example/toolweir");
  assert.equal(server.packages.at(-1)?.identifier, `ghcr.io/example/toolweir:${VERSION}`);
  assert(read(cwd, "packaging/README.md").includes(`mcp-name: ${server.name} `));

  run("node", ["packaging/npm/pack.ts", ".", "linux-x64=LICENSE", "win32-x64=LICENSE"], { cwd });
  run("tar", ["-xzf", `toolweir-${VERSION}.tgz`], { cwd });
  const launcher = JSON.parse(read(cwd, "package/package.json"));
  assert.equal(launcher.mcpName, server.name);
  assert.equal(launcher.repository.url, "git+https://github.com/Example/weir.git");
  assert.deepEqual(launcher.optionalDependencies, {
    "toolweir-linux-x64": VERSION,
    "toolweir-win32-x64": VERSION,
  });
});

test("a tag or a server.json of another version stops the release", () => {
  const tree = copyOfTree();
  assert.match(stamp(tree, "v99.0.0"), /the tag is v99.0.0/);
  const stale = read(tree, "server.json").replace(`toolweir:${VERSION}`, "toolweir:0.0.1");
  writeFileSync(join(tree, "server.json"), stale);
  assert.match(stamp(tree, `v${VERSION}`), /server.json has 0.0.1/);
});

test("the image and the workflow build with the workspace's version of Rust", () => {
  const rust = /^rust-version = "(.+)"/m.exec(read(ROOT, "Cargo.toml"))?.[1];
  assert(read(ROOT, "Dockerfile").includes(`FROM rust:${rust}-`));
  assert(read(ROOT, ".github/workflows/release.yml").includes(`RUST_VERSION: "${rust}"`));
});
