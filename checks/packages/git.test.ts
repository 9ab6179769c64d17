// `cargo install --git`.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { cargo, repository, run, scratch } from "../support/building.ts";
import { testServing } from "../support/installed.ts";

const { url, commit } = repository();
const root = scratch();
cargo(root, ["install", "--git", url, "--locked", "--debug", "--root", root, "toolweir-cli"]);
const command = join(root, "bin/toolweir");

testServing("installed from git", { command, args: [] });

test("installed from git, it starts projects on the library of its own commit", () => {
  const { library } = JSON.parse(run(command, ["new", "shop", "--json"], { cwd: scratch() }));
  assert.deepEqual(library, { git: url, rev: commit });
});
