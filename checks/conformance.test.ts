// The official conformance suite, at each revision that it has requirements for.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { conformance, LEGACY, MODERN, serve, temporaryFolder, words } from "./support/servers.ts";
import { tally } from "./support/tally.ts";

for (const revision of [MODERN, LEGACY]) {
  test(`the conformance suite passes at ${revision}`, async (t) => {
    await using results = await temporaryFolder();
    await using server = await serve(conformance(), "http");
    const args = ["--url", ...words(server), "--requirements", revision, "-o", results.path];
    const suite = spawn("conformance", ["server", ...args], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    const [output, [status]] = await Promise.all([text(suite.stdout), once(suite, "close")]);

    const { scenarios, successes, problems } = tally(revision, results.path);
    t.diagnostic(`${successes} checks succeeded in ${scenarios} scenarios`);
    assert.deepEqual(problems, []);
    assert.equal(status, 0, output);
  });
}
