"""A Python client against the conformance server."""

import asyncio
from collections.abc import Callable

from mcp.types import PromptReference

from conftest import Case
from host import Connection, wire

WATCHED = "test://watched-resource"


def connected(case: Case) -> Callable[..., None]:
    """Makes a test of a coroutine that takes a connection."""

    def test(run: Callable[[Case], None]) -> None:
        run(case)

    return test


@connected
async def test_lists_tools(mcp: Connection) -> None:
    tools = {tool["name"]: tool for tool in wire(await mcp.client.list_tools())["tools"]}
    assert tools["test_elicitation"]["inputSchema"]["required"] == ["message"]


@connected
async def test_calls_a_tool(mcp: Connection) -> None:
    assert await mcp.call("test_simple_text") == "This is a simple text response for testing."


@connected
async def test_reads_a_resource(mcp: Connection) -> None:
    result = await mcp.client.read_resource("test://static-text")
    assert result.contents[0].text == "This is the content of the static text resource."


@connected
async def test_gets_a_prompt(mcp: Connection) -> None:
    result = await mcp.client.get_prompt("test_prompt_with_arguments", {"arg1": "a", "arg2": "b"})
    assert result.messages[0].content.text == "Prompt with arguments: arg1='a', arg2='b'"


@connected
async def test_completes_an_argument(mcp: Connection) -> None:
    prompt = PromptReference(type="ref/prompt", name="test_prompt_with_arguments")
    result = await mcp.client.complete(prompt, {"name": "arg1", "value": "par"})
    assert result.completion.values == ["paris", "park", "party"]


@connected
async def test_accepts_a_form(mcp: Connection) -> None:
    mcp.host.answers.append({"action": "accept", "content": {"name": "Lan"}})
    assert await mcp.call("test_input_required_result_elicitation") == "Hello, Lan!"
    assert mcp.host.questions[0]["message"] == "What is your name?"


@connected
async def test_declines_a_form(mcp: Connection) -> None:
    mcp.host.answers.append({"action": "decline"})
    text = await mcp.call("test_input_required_result_elicitation")
    assert text == "No name was given: action=decline"


@connected
async def test_answers_a_form_sampling_and_roots_at_once(mcp: Connection) -> None:
    mcp.host.answers.append({"action": "accept", "content": {"name": "Lan"}})
    text = await mcp.call("test_input_required_result_multiple_inputs")
    assert text == "Hello, Lan!\nEcho: Generate a greeting\nRoots: file:///one, file:///two"


@connected
async def test_answers_two_rounds(mcp: Connection) -> None:
    mcp.host.answers.append({"action": "accept", "content": {"name": "Lan"}})
    mcp.host.answers.append({"action": "accept", "content": {"color": "red"}})
    assert (await mcp.call("test_input_required_result_multi_round")).splitlines() == [
        'action=accept, content={"name":"Lan"}',
        'action=accept, content={"color":"red"}',
    ]


@connected
async def test_accepts_a_visit_to_a_url(mcp: Connection) -> None:
    mcp.host.answers.append({"action": "accept"})
    assert (await mcp.call("test_url_elicitation")).startswith("action=accept")
    asked = [(question["mode"], question["url"]) for question in mcp.host.questions]
    assert asked == [("url", "https://example.com/sign-in")]


@connected
async def test_hears_of_progress(mcp: Connection) -> None:
    steps: asyncio.Queue[tuple[float, float | None]] = asyncio.Queue()

    async def report(progress: float, total: float | None, message: str | None) -> None:
        steps.put_nowait((progress, total))

    await mcp.client.call_tool("test_tool_with_progress", {}, progress_callback=report)
    assert [await steps.get() for _ in range(3)] == [(0, 100), (50, 100), (100, 100)]


@connected
async def test_hears_log_messages(mcp: Connection) -> None:
    await mcp.call("test_tool_with_logging")
    logs = [await mcp.host.logs.get() for _ in range(3)]
    assert [(log["level"], log["data"]) for log in logs] == [
        ("info", "Tool execution started"),
        ("info", "Tool processing data"),
        ("info", "Tool execution completed"),
    ]


@connected
async def test_hears_that_the_tools_changed(mcp: Connection) -> None:
    async def names() -> list[str]:
        return [tool.name for tool in (await mcp.client.list_tools()).tools]

    await mcp.watch(WATCHED)
    assert "test_dynamic_tool" not in await names()
    await mcp.call("test_trigger_tool_change")
    assert (await mcp.host.changes.get())["method"] == "notifications/tools/list_changed"
    assert "test_dynamic_tool" in await names()


@connected
async def test_hears_that_a_resource_changed(mcp: Connection) -> None:
    await mcp.watch(WATCHED)
    await mcp.call("test_trigger_resource_change")
    change = await mcp.host.changes.get()
    assert change["method"] == "notifications/resources/updated"
    assert change["params"]["uri"] == WATCHED


@connected
async def test_sends_header_parameters_that_are_not_ascii(mcp: Connection) -> None:
    # The list tells a client which arguments to mirror.
    await mcp.client.list_tools()
    arguments = {"region": "Hà Nội 東京", "priority": 7}
    result = await mcp.client.call_tool("test_header_params", arguments)
    assert wire(result)["structuredContent"] == arguments
