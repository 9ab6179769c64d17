"""Connects with mcp 2.x, which finds the revision for itself."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import mcp_types as types
from mcp import Client, StdioServerParameters
from pydantic import BaseModel

from host import Connection, Host


@asynccontextmanager
async def connect(server: str | Path, host: Host) -> AsyncIterator[Connection]:
    async def elicit(context: object, params: BaseModel) -> types.ElicitResult:
        return types.ElicitResult.model_validate(host.elicit(params))

    async def sample(context: object, params: BaseModel) -> types.CreateMessageResult:
        return types.CreateMessageResult.model_validate(host.sample(params))

    async def roots(context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate(host.roots())

    async def watch(uri: str) -> None:
        listening = client.listen(tools_list_changed=True, resource_subscriptions=[uri])
        honored = (await subscriptions.enter_async_context(listening)).honored
        assert (honored.tools_list_changed, honored.resource_subscriptions) == (True, [uri])

    client = Client(
        StdioServerParameters(command=str(server)) if isinstance(server, Path) else server,
        elicitation_callback=elicit,
        sampling_callback=sample,
        list_roots_callback=roots,
        logging_callback=host.log,
        log_level="info",
        message_handler=host.receive,
    )
    async with client, AsyncExitStack() as subscriptions:
        # If discovery goes wrong, this client falls back to a legacy revision without a word.
        assert client.protocol_version == "2026-07-28"
        yield Connection(client, host, watch)
