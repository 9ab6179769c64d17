// A database, as a host's client sees it: checked against the output schemas, and parsed by JavaScript.

import assert from "node:assert/strict";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { PAIRINGS } from "./support/clients.ts";
import { serve, temporaryFolder, toolweir } from "./support/servers.ts";

for (const { name, connect, transport } of PAIRINGS) {
  test(`${name} reads a database without rounding, and cannot change it`, async () => {
    await using state = await temporaryFolder();
    const file = join(state.path, "app.db");
    using database = new DatabaseSync(file);
    database.exec("CREATE TABLE t (id integer PRIMARY KEY, data blob)");
    database.exec("INSERT INTO t VALUES (9007199254740993, x'00ff')");
    await using server = await serve(toolweir(state.path, "--notes", "--sql", file), transport);
    await using connection = await connect(server);
    const { call, client } = connection;
    assert((await client.listTools()).tools.some((tool) => tool.name === "sql_query"));

    assert.deepEqual((await call("sql_schema")).data.tables, [{ name: "t", columns: "id, data" }]);
    const sql = "SELECT * FROM t WHERE id = ?";
    const { rows } = (await call("sql_query", { sql, params: ["9007199254740993"] })).data;
    assert.deepEqual(rows, [["9007199254740993", "AP8="]]);
    const write = { name: "sql_query", arguments: { sql: "DELETE FROM t" } };
    assert.equal((await client.callTool(write)).isError, true);
  });
}
