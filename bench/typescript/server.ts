// The benchmark's tools on the TypeScript SDK, in its fastest setting.

import {
  type CallToolResult,
  createMcpHandler,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type Tool,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const BLOB = "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789\n".repeat(4096);

const Echo = z.object({ text: z.string().describe("The text to return.") });
const Address = z.object({
  street: z.string(),
  city: z.string(),
  zip: z.string(),
  country: z.string(),
});
const Customer = z.object({
  id: z.int().min(0),
  name: z.string(),
  email: z.string(),
  address: Address,
});
const Item = z.object({
  sku: z.string(),
  name: z.string(),
  qty: z.int().min(1).max(1000),
  price: z.number(),
});
const Order = z.object({ customer: Customer, items: z.array(Item), note: z.string().nullish() });
const Receipt = z.object({ customer_id: z.int(), lines: z.int(), total: z.number() });

function textResult(text: string): CallToolResult {
  return { content: [{ type: "text", text }] };
}

function define<Input extends z.ZodObject>(
  description: string,
  input: Input,
  run: (args: z.output<Input>) => CallToolResult,
  output?: z.ZodObject,
) {
  const about = {
    description,
    inputSchema: z.toJSONSchema(input, { io: "input" }) as Tool["inputSchema"],
    ...(output && { outputSchema: z.toJSONSchema(output) }),
  };
  const call = (args: unknown): CallToolResult => {
    const { success, data, error } = input.safeParse(args);
    return success ? run(data) : { ...textResult(error.message), isError: true };
  };
  return { about, call };
}

function total({ customer, items }: z.output<typeof Order>): CallToolResult {
  const receipt: z.output<typeof Receipt> = {
    customer_id: customer.id,
    lines: items.length,
    total: items.reduce((sum, item) => sum + item.qty * item.price, 0),
  };
  return { ...textResult(JSON.stringify(receipt)), structuredContent: receipt };
}

const echo = define("Return the text.", Echo, ({ text }) => textResult(text));
const tools = new Map([
  ["echo", echo],
  ["order", define("Total an order.", Order, total, Receipt)],
  ["blob", define("Return 256 KiB of text.", z.object({}), () => textResult(BLOB))],
]);
for (let n = 0; n < 97; n++) {
  tools.set(`echo_${String(n).padStart(2, "0")}`, echo);
}
const listed = Array.from(tools, ([name, { about }]) => ({ name, ...about }));

// `McpServer` would convert every schema again for every list.
function buildServer(): Server {
  const server = new Server({ name: "bench", version: "1.0.0" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({ tools: listed }));
  server.setRequestHandler("tools/call", ({ params }) => {
    const tool = tools.get(params.name);
    if (!tool) {
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `no tool named ${params.name}`);
    }
    return tool.call(params.arguments ?? {});
  });
  return server;
}

// Over HTTP, each request in flight needs a server of its own.
const idle: Server[] = [];
function pooledServer(): Server {
  const server = idle.pop() ?? buildServer();
  server.onclose = () => idle.push(server);
  return server;
}

async function serveHttp(address: string): Promise<void> {
  // Its requests and responses are lighter than the web streams of the SDK's adapter for Node.
  const { serve } = await import("@hono/node-server");
  const mcp = createMcpHandler(pooledServer, { legacy: "reject" });
  const { hostname, port } = new URL(`http://${address}`);
  // Left to read the body, the SDK would clone the request first.
  const fetch = async (request: Request) =>
    mcp.fetch(request, { parsedBody: await request.json().catch(() => undefined) });
  serve({ fetch, hostname, port: Number(port) });
}

const [flag, address, ...rest] = process.argv.slice(2);
if (flag === undefined) {
  serveStdio(buildServer);
} else if (flag === "--http" && address !== undefined && rest.length === 0) {
  await serveHttp(address);
} else {
  console.error("usage: server.ts [--http ADDR]");
  process.exitCode = 1;
}
