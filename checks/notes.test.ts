// The `toolweir` binary as a host uses it: notes that outlive a process and are shared by several.

import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, test } from "node:test";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { type Connection, connectV2, PAIRINGS, textOf } from "./support/clients.ts";
import { serve, TRANSPORTS, temporaryFolder, toolweir } from "./support/servers.ts";

const NOTE = { title: "Bảo trì", body: "Khởi động lại máy chủ lúc 9 giờ." };

async function create({ call }: Connection): Promise<string> {
  const { data } = await call("notes_create", NOTE);
  assert(typeof data.id === "string");
  return data.id;
}

async function search({ call }: Connection): Promise<string[]> {
  const { data } = await call("notes_search", { query: "may chu" });
  assert(Array.isArray(data.notes));
  return data.notes.map(({ id }) => id);
}

async function read({ call }: Connection, id: string): Promise<object> {
  const { title, body } = (await call("notes_get", { id })).data;
  return { title, body };
}

for (const { name, connect, transport } of PAIRINGS) {
  test(`${name} creates, finds, reads and deletes a note`, async () => {
    await using state = await temporaryFolder();
    await using server = await serve(toolweir(state.path), transport);
    await using connection = await connect(server);
    const { call, client } = connection;
    // Once it has the list, a client checks each result against the tool's output schema.
    await client.listTools();

    const id = await create(connection);
    await call("notes_create", { title: "Something else" });
    assert.deepEqual(await search(connection), [id]);
    assert.deepEqual(await read(connection, id), NOTE);
    const { contents } = await client.readResource({ uri: `notes://${id}` });
    assert.equal(textOf(contents), `# ${NOTE.title}\n\n${NOTE.body}`);

    assert.deepEqual((await call("notes_delete", { id })).data, { id, deleted: true });
    assert.deepEqual(await search(connection), []);
    assert.equal((await client.callTool({ name: "notes_get", arguments: { id } })).isError, true);
  });
}

for (const transport of TRANSPORTS) {
  describe(`processes that serve ${transport}`, () => {
    test("keep a note across a restart", async () => {
      await using state = await temporaryFolder();
      let id: string;
      {
        await using server = await serve(toolweir(state.path), transport);
        await using before = await connectV2(server);
        id = await create(before);
      }
      await using server = await serve(toolweir(state.path), transport);
      await using after = await connectV2(server);
      assert.deepEqual(await read(after, id), NOTE);
      assert.deepEqual(await search(after), [id]);
    });

    test("share a note, and announce each other's updates", async () => {
      await using state = await temporaryFolder();
      await using first = await serve(toolweir(state.path), transport);
      await using second = await serve(toolweir(state.path), transport);
      await using writer = await connectV2(first);
      await using reader = await connectV2(second);

      // The creation is announced too. Once that has passed, it cannot be taken for the update.
      await reader.client.listen({ resourcesListChanged: true });
      const created = once(reader.host.notifications, "notifications/resources/list_changed");
      const id = await create(writer);
      assert.deepEqual(await read(reader, id), NOTE);
      await created;

      const uri = `notes://${id}`;
      await reader.client.listen({ resourceSubscriptions: [uri] });
      const updated = once(reader.host.notifications, "notifications/resources/updated");
      await writer.call("notes_update", { id, body: "Xong." });
      assert.equal((await updated)[0].uri, uri);
      const { contents } = await reader.client.readResource({ uri });
      assert.equal(textOf(contents), `# ${NOTE.title}\n\nXong.`);
    });

    test("end a subscription gracefully on SIGTERM", async () => {
      await using state = await temporaryFolder();
      await using server = await serve(toolweir(state.path), transport);
      await using connection = await connectV2(server);
      const subscription = await connection.client.listen({ resourcesListChanged: true });
      const pipe = connection.client.transport;
      if (pipe instanceof StdioClientTransport && pipe.pid) process.kill(pipe.pid, "SIGTERM");
      else await server.stop?.();
      assert.equal(await subscription.closed, "graceful");
    });
  });
}
