// The wheel, through uvx and pipx.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { BUILD_ENV, ROOT, run, scratch, VERSION } from "../support/building.ts";
import { testServing, withEnv } from "../support/installed.ts";

const tool = (name: string) => join(ROOT, "checks/.venv/packaging/bin", name);

// As the release workflow sets them.
const RELEASE = { git: "https://git.example/toolweir", rev: "0123abc" };
const env = { ...BUILD_ENV, TOOLWEIR_RELEASE_GIT: RELEASE.git, TOOLWEIR_RELEASE_REV: RELEASE.rev };
const out = scratch();
run(tool("maturin"), ["build", "--profile", "dev", "--out", out], { cwd: ROOT, env });
const wheel = join(out, readdirSync(out)[0]);

const uv = { HOME: scratch(), UV_CACHE_DIR: scratch(), UV_PYTHON: tool("python") };
testServing("through uvx", withEnv(uv, tool("uvx"), "--offline", "--from", wheel, "toolweir"));

const pipx = { PIPX_HOME: scratch(), PIPX_BIN_DIR: scratch(), PIPX_MAN_DIR: scratch() };
run(tool("pipx"), ["install", "--quiet", wheel], { env: { ...pipx, UV_CACHE_DIR: scratch() } });
const command = join(pipx.PIPX_BIN_DIR, "toolweir");
testServing("installed by pipx", { command, args: [] });

test("the wheel suits any Python, and holds the licence and the registry's name for the server", () => {
  assert(basename(wheel).startsWith(`toolweir-${VERSION}-py3-none-`), wheel);
  const unpacked = scratch();
  run(tool("python"), ["-m", "zipfile", "--extract", wheel, unpacked]);
  const info = (file: string) =>
    readFileSync(join(unpacked, `toolweir-${VERSION}.dist-info`, file), "utf8");
  assert.doesNotMatch(info("RECORD"), /sboms/);
  assert.match(info("licenses/LICENSE"), /^MIT License/);
  const { name } = JSON.parse(readFileSync(join(ROOT, "server.json"), "utf8"));
  assert(info("METADATA").includes(`mcp-name: ${name} `));
});

test("a release starts projects on the library in its repository", () => {
  const { library } = JSON.parse(run(command, ["new", "shop", "--json"], { cwd: scratch() }));
  assert.deepEqual(library, RELEASE);
});
