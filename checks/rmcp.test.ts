// The client in rmcp/ against the conformance server.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import type { CallToolResult, Tool } from "@modelcontextprotocol/client";
import { printedJson } from "./support/commands.ts";
import { conformance, ERAS, serve, TRANSPORTS, words } from "./support/servers.ts";

const CLIENT = join(import.meta.dirname, "rmcp/target/debug/rmcp-client");

type Seen = { revision: string; tools: Tool[]; result: CallToolResult };

for (const [era, revision] of ERAS) {
  for (const transport of TRANSPORTS) {
    test(`rmcp lists and calls at ${revision} over ${transport}`, async () => {
      await using server = await serve(conformance(), transport);
      const args = { region: "Hà Nội", priority: 7 };
      const call = ["test_header_params", JSON.stringify(args)];
      const seen = await printedJson<Seen>(CLIENT, [era, ...words(server), ...call]);

      assert.equal(seen.revision, revision);
      assert(seen.tools.some(({ name }) => name === "test_header_params"));
      assert.deepEqual(seen.result.structuredContent, args);
    });
  }
}
