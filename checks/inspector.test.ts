// The Inspector's command line against the conformance server.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { CallToolResult, ListToolsResult } from "@modelcontextprotocol/client";
import { printedJson } from "./support/commands.ts";
import { conformance, ERAS, serve, TRANSPORTS, temporaryFolder, words } from "./support/servers.ts";

for (const [era, revision] of ERAS) {
  for (const transport of TRANSPORTS) {
    test(`the Inspector lists and calls at ${revision} over ${transport}`, async () => {
      await using home = await temporaryFolder();
      await using server = await serve(conformance(), transport);
      const inspect = async <T>(method: string, ...more: string[]): Promise<T> => {
        const options = ["--protocol-era", era, "--format", "json", "--method", method, ...more];
        const args = ["--cli", ...words(server), ...options];
        // A home of its own keeps it away from the user's Inspector settings.
        return (await printedJson<{ result: T }>("mcp-inspector", args, { HOME: home.path }))
          .result;
      };

      const { protocolVersion } = await inspect<{ protocolVersion: string }>("initialize");
      assert.equal(protocolVersion, revision);

      const { tools } = await inspect<ListToolsResult>("tools/list");
      assert(tools.some(({ name }) => name === "test_header_params"));

      const args = { region: "Hà Nội", priority: 7 };
      const call = ["--tool-name", "test_header_params", "--tool-args-json", JSON.stringify(args)];
      const result = await inspect<CallToolResult>("tools/call", ...call);
      assert.deepEqual(result.structuredContent, args);
    });
  }
}
