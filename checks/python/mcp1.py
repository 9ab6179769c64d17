"""Connects with mcp 1.x, which knows only the legacy revisions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import httpx
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import AnyUrl, BaseModel

from host import Connection, Host


@asynccontextmanager
async def connect(server: str | Path, host: Host) -> AsyncIterator[Connection]:
    async def elicit(context: object, params: BaseModel) -> types.ElicitResult:
        return types.ElicitResult.model_validate(host.elicit(params))

    async def sample(context: object, params: BaseModel) -> types.CreateMessageResult:
        return types.CreateMessageResult.model_validate(host.sample(params))

    async def roots(context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate(host.roots())

    # Over HTTP, changes arrive on a stream that the client opens in the background.
    stream_open = asyncio.Event()

    async def on_response(response: httpx.Response) -> None:
        if response.request.method == "GET" and response.is_success:
            stream_open.set()

    async def watch(uri: str) -> None:
        await stream_open.wait()
        await session.subscribe_resource(AnyUrl(uri))

    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        if isinstance(server, Path):
            read, write = await enter(stdio_client(StdioServerParameters(command=str(server))))
            stream_open.set()
        else:
            http = httpx.AsyncClient(event_hooks={"response": [on_response]}, timeout=None)
            read, write, _ = await enter(
                streamable_http_client(server, http_client=await enter(http))
            )
        session = ClientSession(
            read,
            write,
            elicitation_callback=elicit,
            sampling_callback=sample,
            list_roots_callback=roots,
            logging_callback=host.log,
            message_handler=host.receive,
        )
        await enter(session)
        assert (await session.initialize()).protocolVersion == "2025-11-25"
        await session.set_logging_level("info")
        yield Connection(session, host, watch)
