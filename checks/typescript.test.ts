// The TypeScript clients against the conformance server.

import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, test } from "node:test";
import { type Connection, PAIRINGS, textOf } from "./support/clients.ts";
import { conformance, serve } from "./support/servers.ts";

const WATCHED = "test://watched-resource";

const cases: Record<string, (connection: Connection) => Promise<void>> = {
  async "lists tools"({ client }) {
    const { tools } = await client.listTools();
    const tool = tools.find(({ name }) => name === "test_elicitation");
    assert.deepEqual(tool?.inputSchema.required, ["message"]);
  },

  async "calls a tool"({ call }) {
    const { text } = await call("test_simple_text");
    assert.equal(text, "This is a simple text response for testing.");
  },

  async "reads a resource"({ client }) {
    const { contents } = await client.readResource({ uri: "test://static-text" });
    assert.equal(textOf(contents), "This is the content of the static text resource.");
  },

  async "gets a prompt"({ client }) {
    const { messages } = await client.getPrompt({
      name: "test_prompt_with_arguments",
      arguments: { arg1: "a", arg2: "b" },
    });
    assert.equal(textOf(messages[0]?.content), "Prompt with arguments: arg1='a', arg2='b'");
  },

  async "completes an argument"({ client }) {
    const { completion } = await client.complete({
      ref: { type: "ref/prompt", name: "test_prompt_with_arguments" },
      argument: { name: "arg1", value: "par" },
    });
    assert.deepEqual(completion.values, ["paris", "park", "party"]);
  },

  async "accepts a form"({ call, host }) {
    host.answers.push({ action: "accept", content: { name: "Lan" } });
    assert.equal((await call("test_input_required_result_elicitation")).text, "Hello, Lan!");
    assert.equal(host.questions[0]?.message, "What is your name?");
  },

  async "declines a form"({ call, host }) {
    host.answers.push({ action: "decline" });
    const { text } = await call("test_input_required_result_elicitation");
    assert.equal(text, "No name was given: action=decline");
  },

  async "answers a form, sampling and roots at once"({ call, host }) {
    host.answers.push({ action: "accept", content: { name: "Lan" } });
    const { text } = await call("test_input_required_result_multiple_inputs");
    assert.equal(text, "Hello, Lan!\nEcho: Generate a greeting\nRoots: file:///one, file:///two");
  },

  async "answers two rounds"({ call, host }) {
    host.answers.push({ action: "accept", content: { name: "Lan" } });
    host.answers.push({ action: "accept", content: { color: "red" } });
    const { text } = await call("test_input_required_result_multi_round");
    assert.deepEqual(text.split("\n"), [
      'action=accept, content={"name":"Lan"}',
      'action=accept, content={"color":"red"}',
    ]);
  },

  async "accepts a visit to a URL"({ call, host }) {
    host.answers.push({ action: "accept" });
    assert.match((await call("test_url_elicitation")).text, /^action=accept/);
    const asked = host.questions.map(({ mode, url }) => [mode, url]);
    assert.deepEqual(asked, [["url", "https://example.com/sign-in"]]);
  },

  async "hears of progress"({ progressOf }) {
    const steps = [0, 50, 100].map((progress) => ({ progress, total: 100 }));
    assert.deepEqual(await progressOf("test_tool_with_progress"), steps);
  },

  async "hears log messages"({ call, host, enableLogs }) {
    const lines: string[] = [];
    host.notifications.on("notifications/message", (it) => lines.push(`${it.level}: ${it.data}`));
    await enableLogs();
    await call("test_tool_with_logging");
    assert.deepEqual(lines, [
      "info: Tool execution started",
      "info: Tool processing data",
      "info: Tool execution completed",
    ]);
  },

  async "hears that the tools changed"({ call, client, host, watch }) {
    const listed = async (): Promise<boolean> =>
      (await client.listTools()).tools.some(({ name }) => name === "test_dynamic_tool");
    await watch(WATCHED);
    assert.equal(await listed(), false);
    const heard = once(host.notifications, "notifications/tools/list_changed");
    await call("test_trigger_tool_change");
    await heard;
    assert.equal(await listed(), true);
  },

  async "hears that a resource changed"({ call, host, watch }) {
    await watch(WATCHED);
    const heard = once(host.notifications, "notifications/resources/updated");
    await call("test_trigger_resource_change");
    assert.equal((await heard)[0].uri, WATCHED);
  },

  async "sends header parameters that are not ASCII"({ call, client }) {
    // The list tells a client which arguments to mirror.
    await client.listTools();
    const args = { region: "Hà Nội 東京", priority: 7 };
    assert.deepEqual((await call("test_header_params", args)).data, args);
  },
};

for (const { name, connect, transport } of PAIRINGS) {
  describe(name, () => {
    for (const [title, run] of Object.entries(cases)) {
      test(title, { timeout: 30_000 }, async () => {
        await using server = await serve(conformance(), transport);
        await using connection = await connect(server);
        await run(connection);
      });
    }
  });
}
