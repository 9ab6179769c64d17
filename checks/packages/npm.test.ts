// The npm tarballs, through npx and installed, and the launcher that stands before the program.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { ROOT, run, scratch } from "../support/building.ts";
import { testServing, withEnv } from "../support/installed.ts";
import { binary } from "../support/servers.ts";

const PLATFORM = `${process.platform}-${process.arch}`;
const NPM = { npm_config_cache: scratch(), npm_config_offline: "true", npm_config_audit: "false" };

function pack(program: string): string[] {
  const out = scratch();
  run("node", [join(ROOT, "packaging/npm/pack.ts"), out, `${PLATFORM}=${program}`]);
  return readdirSync(out).map((file) => join(out, file));
}

/** Gives the folder of the installed packages. */
function install(tarballs: string[]): string {
  const prefix = scratch();
  run("npm", ["install", "--prefix", prefix, "--ignore-scripts", ...tarballs], { env: NPM });
  return join(prefix, "node_modules");
}

const stripped = join(scratch(), "toolweir");
run("strip", ["-o", stripped, binary("toolweir")]);
const tarballs = pack(stripped);
const npx = ["npx", "--yes", ...tarballs.flatMap((it) => ["--package", it]), "toolweir"];
testServing("through npx", withEnv(NPM, ...npx), ["stdio"]);

// A program that shows what reached it.
const probe = join(scratch(), "probe");
const PROBE = `#!/bin/sh
case $1 in
echo) shift; printf '[%s]' "$@" "$VARIABLE"; cat; echo logged >&2; exit 7 ;;
die) kill -TERM $$ ;;
wait) trap 'exit 11' HUP; trap 'exit 12' INT; trap 'exit 13' TERM; echo ready; read -r _ ;;
esac
`;
writeFileSync(probe, PROBE);
const probeTarballs = pack(probe);
const [real, probed] = [tarballs, probeTarballs].map((it) => join(install(it), ".bin/toolweir"));

const NODES: [string, string[]][] = [
  ["that replaces itself", []],
  [
    "that must stay, as before Node 22.15",
    ["--import", "data:text/javascript,delete process.execve"],
  ],
];
for (const [kind, options] of NODES) {
  describe(`a launcher ${kind}`, () => {
    testServing("installed by npm", { command: "node", args: [...options, real] });

    test("passes on arguments, the environment, each stream and the exit status", () => {
      const env = { ...process.env, VARIABLE: "set" };
      const args = [...options, probed, "echo", "a b", "", "$HOME"];
      const ran = spawnSync("node", args, { env, input: "trà\n", encoding: "utf8" });
      const expected = [7, "[a b][][$HOME][set]trà\n", "logged\n"];
      assert.deepEqual([ran.status, ran.stdout, ran.stderr], expected);
    });

    test("ends by the signal that ended the program", () => {
      assert.equal(spawnSync("node", [...options, probed, "die"]).signal, "SIGTERM");
    });

    for (const [signal, status] of [
      ["SIGHUP", 11],
      ["SIGINT", 12],
      ["SIGTERM", 13],
    ] as const) {
      test(`passes on ${signal}`, async () => {
        const child = spawn("node", [...options, probed, "wait"]);
        await once(child.stdout, "data");
        child.kill(signal);
        assert.deepEqual(await once(child, "exit"), [status, null]);
      });
    }
  });
}

test("the launcher names a package that is missing, or a program that cannot run", () => {
  const complaint = (modules: string): string => {
    const ran = spawnSync(join(modules, ".bin/toolweir"), { encoding: "utf8" });
    assert.deepEqual([ran.status, ran.stdout], [1, ""]);
    return ran.stderr;
  };
  const alone = install(probeTarballs.filter((it) => !it.includes(PLATFORM)));
  assert(complaint(alone).includes(`toolweir-${PLATFORM}, which holds the program, is not`));
  const broken = install(probeTarballs);
  chmodSync(join(broken, `toolweir-${PLATFORM}/bin/toolweir`), 0o644);
  assert.match(complaint(broken), /is not executable/);
});
