// What any installed copy of toolweir must do.

import assert from "node:assert/strict";
import { test } from "node:test";
import { run, scratch, VERSION } from "./building.ts";
import { PAIRINGS } from "./clients.ts";
import { type Program, type Server, serve, TRANSPORTS, type Transport } from "./servers.ts";

/** A program with more in its environment. */
export function withEnv(env: Record<string, string>, ...words: string[]): Program {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  return { command: "env", args: [...variables, ...words] };
}

/** The same server, for a client that sends this header. */
export function withHeader(server: Server, name: string, value: string): Server {
  return {
    ...server,
    fetch(url, init) {
      const headers = new Headers(init?.headers);
      headers.set(name, value);
      return fetch(url, { ...init, headers });
    },
  };
}

export function testServing(
  how: string,
  { command, args }: Program,
  transports: readonly Transport[] = TRANSPORTS,
): void {
  test(`${how}, it has the workspace's version`, () => {
    assert.equal(run(command, [...args, "--version"], { cwd: scratch() }), `toolweir ${VERSION}`);
  });
  for (const { name, connect, transport } of PAIRINGS) {
    if (!transports.includes(transport)) continue;
    test(`${how}, it serves ${name}`, async () => {
      const program = { command, args: [...args, "serve", "--state-dir", scratch()] };
      await using server = await serve(program, transport);
      await using connection = await connect(server);
      const { id } = (await connection.call("notes_create", { title: "Trà" })).data;
      assert.equal((await connection.call("notes_get", { id })).data.title, "Trà");
    });
  }
}
