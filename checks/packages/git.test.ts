// `cargo install --git`.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BUILD_ENV, repository, run, scratch, TARGET } from "../support/building.ts";
import { testServing } from "../support/installed.ts";

const { url, commit } = repository();
const root = scratch();
// In a target folder that is kept, `cargo install` takes any earlier commit's build for this one's.
// A wrapper's path sets apart the builds of the workspace's own crates, and of no dependency.
const wrapper = join(TARGET, `rustc-${commit}`);
writeFileSync(wrapper, '#!/bin/sh\nexec "$@"\n', { mode: 0o755 });
const install = ["install", "--git", url, "--locked", "--debug", "--root", root, "toolweir-cli"];
run("cargo", install, { cwd: root, env: { ...BUILD_ENV, RUSTC_WORKSPACE_WRAPPER: wrapper } });
const command = join(root, "bin/toolweir");

testServing("installed from git", { command, args: [] });

test("installed from git, it starts projects on the library of its own commit", () => {
  const { library } = JSON.parse(run(command, ["new", "shop", "--json"], { cwd: scratch() }));
  assert.deepEqual(library, { git: url, rev: commit });
});
