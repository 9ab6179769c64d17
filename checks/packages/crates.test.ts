// What `cargo package` makes: its contents, and the program built from nothing else.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { CRATES, cargo, ROOT, run, scratch, shareVersions, TARGET } from "../support/building.ts";
import { patch, unpackCrates } from "../support/crates.ts";
import { testServing } from "../support/installed.ts";

const OURS = [`${ROOT}/`, `${homedir()}/.cargo`];

const folder = scratch();
unpackCrates(folder);

// The program is built from a copy, which is then removed.
const source = scratch();
fs.cpSync(join(folder, "crates"), join(source, "crates"), { recursive: true });
fs.cpSync(join(folder, "crates/toolweir-cli"), source, { recursive: true });
patch(
  source,
  CRATES.filter((name) => name !== "toolweir-cli"),
);
shareVersions(source);
cargo(source, ["build"]);
const command = join(scratch(), "toolweir");
fs.copyFileSync(join(TARGET, "debug/toolweir"), command);
fs.rmSync(source, { recursive: true });

for (const name of CRATES) {
  test(`${name} holds its licence, its README and all that it includes, and no more`, () => {
    const crate = join(folder, "crates", name);
    for (const file of ["LICENSE", "README.md"]) {
      assert.deepEqual(fs.readFileSync(join(crate, file)), fs.readFileSync(join(ROOT, file)));
    }
    assert(!fs.existsSync(join(crate, "tests")));
    for (const entry of fs.readdirSync(crate, { recursive: true, withFileTypes: true })) {
      if (!entry.isFile()) continue;
      const file = join(entry.parentPath, entry.name);
      const text = fs.readFileSync(file, "utf8");
      assert(!text.includes("\0"), `${file} is not text`);
      for (const [path] of text.matchAll(/(?<![\w./])\/[\w./-]+/g)) {
        assert(!OURS.some((it) => path.startsWith(it)), `${file} names ${path}`);
      }
      if (!file.endsWith(".rs")) continue;
      // Some are behind a `cfg`, where no build would miss them.
      for (const [, path] of text.matchAll(/include_(?:str|bytes)!\(\s*"(.+?)"/g)) {
        const included = join(dirname(file), path);
        assert(included.startsWith(`${crate}/`) && fs.existsSync(included), `${file}: ${path}`);
      }
    }
  });
}

testServing("built from its crates", { command, args: [] });

test("with its source gone, it says what a project needs, and has the template", () => {
  const cwd = scratch();
  const refusal = spawnSync(command, ["new", "shop"], { cwd, encoding: "utf8" });
  assert.equal(refusal.status, 2);
  assert.match(refusal.stderr, /--path DIR .* --git URL/);
  run(command, ["new", "shop", "--path", ROOT], { cwd });
  const template = fs.readFileSync(join(ROOT, "crates/cli/templates/server/src/main.rs"));
  assert.deepEqual(fs.readFileSync(join(cwd, "shop/src/main.rs")), template);
});
