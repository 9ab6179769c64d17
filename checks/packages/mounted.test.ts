// The packaged library in someone else's app: the one in mounted/, with axum, sqlx and sessions.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { lintAndBuild, ROOT, scratch, shareVersions } from "../support/building.ts";
import { PAIRINGS } from "../support/clients.ts";
import { patch, unpackCrates } from "../support/crates.ts";
import { withHeader } from "../support/installed.ts";
import { serve } from "../support/servers.ts";

const PARTS = ["core", "legacy", "protocol", "transport"];

const app = scratch();
cpSync(join(ROOT, "checks/mounted"), app, { recursive: true });
unpackCrates(app);
patch(app, ["toolweir", ...PARTS.map((part) => `toolweir-${part}`)]);
shareVersions(app);
const command = lintAndBuild(app, "mounted");

const start = () => serve({ command, args: [join(scratch(), "shop.db")] }, "http");

for (const { name, connect, transport } of PAIRINGS) {
  if (transport !== "http") continue;
  test(`the app's sessions decide what ${name} may do`, async () => {
    await using server = await start();
    await using buyer = await connect(withHeader(server, "x-session", "t-buyer"));
    await using guest = await connect(withHeader(server, "x-session", "t-guest"));

    const order = { item: "tea", idempotency_key: "k1" };
    assert.equal((await buyer.call("order", order)).text, "Ordered tea.");
    await buyer.call("order", order);
    assert.deepEqual((await buyer.call("orders")).data, { items: ["tea"] });
    assert.deepEqual((await guest.call("orders")).data, { items: [] });
    const { tools } = await guest.client.listTools();
    assert.deepEqual(
      tools.map((tool) => tool.name),
      ["orders"],
    );
  });
}

test("the app keeps its own routes, and refuses a stranger on all of them", async () => {
  await using server = await start();
  assert(server.target instanceof URL);
  const me = new URL("/me", server.target);
  assert.equal(await (await fetch(me, { headers: { "x-session": "t-buyer" } })).text(), "buyer");
  assert.equal((await fetch(me)).status, 401);
  assert.equal((await fetch(server.target, { method: "POST" })).status, 401);
});
