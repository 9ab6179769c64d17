// Both generations of the TypeScript client, behind one interface.

import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as v1 from "@modelcontextprotocol/sdk/types.js";
import { LEGACY, MODERN, type Server, TRANSPORTS } from "./servers.ts";

const INFO = { name: "toolweir-checks", version: "0.0.0" };
const capabilities = { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} };

type Question = { mode?: string; message: string; url?: string };
type Answer = { action: "accept" | "decline" | "cancel"; content?: Record<string, string> };

/** What stands behind a client: a person, a model and a workspace. */
export class Host {
  /** What the person will answer, in order. */
  readonly answers: Answer[] = [];
  /** What the person was asked, in order. */
  readonly questions: Question[] = [];
  /** Emits each notification's parameters under its method. */
  readonly notifications = new EventEmitter();

  elicit = ({ params }: { params: Question }): Answer => {
    this.questions.push(params);
    const answer = this.answers.shift();
    assert(answer, `an unexpected question: ${params.message}`);
    return answer;
  };

  sample = ({ params }: { params: { messages: { content: unknown }[] } }) => ({
    role: "assistant" as const,
    model: "echo",
    content: { type: "text" as const, text: `Echo: ${textOf(params.messages[0]?.content)}` },
  });

  roots = () => ({ roots: [{ uri: "file:///one" }, { uri: "file:///two" }] });

  notify = async ({ method, params }: { method: string; params?: unknown }): Promise<void> => {
    this.notifications.emit(method, params);
  };
}

/** The text of a content block, or of the first in a list. */
export function textOf(content: unknown): string {
  const [block] = [content].flat();
  assert(block instanceof Object && "text" in block, `no text in ${JSON.stringify(content)}`);
  return String(block.text);
}

export interface Connection<Client = v2.Client | ClientV1> extends AsyncDisposable {
  client: Client;
  host: Host;
  /** Calls a tool, which must succeed. */
  call(name: string, args?: Record<string, unknown>): Promise<Reply>;
  /** Calls a tool, and gives the progress that it reported before its result. */
  progressOf(name: string): Promise<v2.Progress[]>;
  /** Asks for log messages from later calls. */
  enableLogs(): Promise<void>;
  /** Resolves once changes to this resource, and to the tools if they can change, will be announced. */
  watch(uri: string): Promise<void>;
}

type Reply = { text: string; data: Record<string, unknown> };

function reply(result: Record<string, unknown>): Reply {
  assert(!result.isError, JSON.stringify(result));
  return { text: textOf(result.content), data: Object(result.structuredContent) };
}

export async function connectV2(server: Server): Promise<Connection<v2.Client>> {
  const host = new Host();
  const client = new v2.Client(INFO, {
    capabilities,
    versionNegotiation: { mode: { pin: MODERN } },
  });
  client.setRequestHandler("elicitation/create", host.elicit);
  client.setRequestHandler("sampling/createMessage", host.sample);
  client.setRequestHandler("roots/list", host.roots);
  client.fallbackNotificationHandler = host.notify;
  const errors: Error[] = [];
  client.onerror = (error) => errors.push(error);

  const { target, fetch } = server;
  const transport =
    target instanceof URL
      ? new v2.StreamableHTTPClientTransport(target, { fetch })
      : new StdioV2(target);
  await client.connect(transport);
  assert.equal(client.getNegotiatedProtocolVersion(), MODERN);

  let _meta: Record<string, string> | undefined;
  return {
    client,
    host,
    call: async (name, args) => reply(await client.callTool({ name, arguments: args, _meta })),
    async progressOf(name) {
      const steps: v2.Progress[] = [];
      await client.callTool({ name }, { onprogress: (step) => steps.push(step) });
      return steps;
    },
    async enableLogs() {
      _meta = { "io.modelcontextprotocol/logLevel": "info" };
    },
    async watch(uri) {
      const tools = client.getServerCapabilities()?.tools?.listChanged;
      const filter = { ...(tools && { toolsListChanged: true }), resourceSubscriptions: [uri] };
      assert.deepEqual((await client.listen(filter)).honoredFilter, filter);
    },
    [Symbol.asyncDispose]: () => close(client, errors),
  };
}

export async function connectV1(server: Server): Promise<Connection<ClientV1>> {
  const host = new Host();
  const client = new ClientV1(INFO, { capabilities });
  client.setRequestHandler(v1.ElicitRequestSchema, host.elicit);
  client.setRequestHandler(v1.CreateMessageRequestSchema, host.sample);
  client.setRequestHandler(v1.ListRootsRequestSchema, host.roots);
  client.fallbackNotificationHandler = host.notify;
  const errors: Error[] = [];
  client.onerror = (error) => errors.push(error);

  // Over HTTP, changes arrive on a stream that the client opens in the background.
  const stream = Promise.withResolvers<Response>();
  const watchedFetch = async (url: string | URL, init?: RequestInit): Promise<Response> => {
    const response = await (server.fetch ?? fetch)(url, init);
    if (init?.method === "GET") stream.resolve(response);
    return response;
  };
  const { target } = server;
  const transport =
    target instanceof URL ? new HttpV1(target, { fetch: watchedFetch }) : new StdioV1(target);

  // This client tells only its transport which revision was agreed.
  let revision: string | undefined;
  const tell = transport instanceof HttpV1 && transport.setProtocolVersion.bind(transport);
  const setProtocolVersion = (agreed: string): void => {
    revision = agreed;
    if (tell) tell(agreed);
  };
  await client.connect(Object.assign(transport, { setProtocolVersion }));
  assert.equal(revision, LEGACY);
  const { resources, prompts, tools } = client.getServerCapabilities() ?? {};
  const announces =
    resources?.subscribe || [resources, prompts, tools].some((it) => it?.listChanged);
  if (target instanceof URL) assert.equal((await stream.promise).status, announces ? 200 : 405);

  return {
    client,
    host,
    call: async (name, args) => reply(await client.callTool({ name, arguments: args })),
    async progressOf(name) {
      // Not `onprogress`: this client handles a result ahead of the notifications that came in the
      // same read, and then drops those as unknown. Without its handler, they all reach the host.
      client.removeNotificationHandler("notifications/progress");
      const steps: v2.Progress[] = [];
      host.notifications.on("notifications/progress", ({ progressToken, ...step }) => {
        if (progressToken === name) steps.push(step);
      });
      await client.callTool({ name, _meta: { progressToken: name } });
      return steps;
    },
    async enableLogs() {
      await client.setLoggingLevel("info");
    },
    async watch(uri) {
      await client.subscribeResource({ uri });
    },
    [Symbol.asyncDispose]: () => close(client, errors),
  };
}

/** A message that a client cannot make sense of fails no call: it only reaches `onerror`. */
async function close(client: v2.Client | ClientV1, errors: Error[]): Promise<void> {
  client.onerror = undefined;
  await client.close();
  assert.deepEqual(errors, []);
}

const CLIENTS: [string, (server: Server) => Promise<Connection>][] = [
  ["@modelcontextprotocol/client", connectV2],
  ["@modelcontextprotocol/sdk", connectV1],
];

/** Each client over each transport. */
export const PAIRINGS = CLIENTS.flatMap(([client, connect]) =>
  TRANSPORTS.map((transport) => ({ name: `${client} over ${transport}`, connect, transport })),
);
