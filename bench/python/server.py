"""The benchmark's tools on the Python SDK, in its fastest setting."""

import asyncio
import gc
import os
import stat
import sys
from collections.abc import Callable
from typing import Annotated, Any

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import BaseModel, Field, ValidationError

BLOB = "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789\n" * 4096

Json = dict[str, Any]


class Echo(BaseModel):
    text: Annotated[str, Field(description="The text to return.")]


class Address(BaseModel):
    street: str
    city: str
    zip: str
    country: str


class Customer(BaseModel):
    id: Annotated[int, Field(ge=0)]
    name: str
    email: str
    address: Address


class Item(BaseModel):
    sku: str
    name: str
    qty: Annotated[int, Field(ge=1, le=1000)]
    price: float


class Order(BaseModel):
    customer: Customer
    items: list[Item]
    note: str | None = None


class Receipt(BaseModel):
    customer_id: int
    lines: int
    total: float


def text_result(text: str) -> Json:
    # A result model would only be turned into this before the SDK checks it.
    return {"resultType": "complete", "content": [{"type": "text", "text": text}]}


def echo(arguments: Json) -> Json:
    return text_result(Echo.model_validate(arguments).text)


def order(arguments: Json) -> Json:
    placed = Order.model_validate(arguments)
    total = sum(item.qty * item.price for item in placed.items)
    receipt = Receipt(customer_id=placed.customer.id, lines=len(placed.items), total=total)
    return text_result(receipt.model_dump_json()) | {"structuredContent": receipt.model_dump()}


def blob(_: Json) -> Json:
    return text_result(BLOB)


ECHO = {"description": "Return the text.", "inputSchema": Echo.model_json_schema()}
ORDER = {
    "description": "Total an order.",
    "inputSchema": Order.model_json_schema(),
    "outputSchema": Receipt.model_json_schema(),
}
TOOLS: dict[str, tuple[Callable[[Json], Json], Json]] = {
    "echo": (echo, ECHO),
    "order": (order, ORDER),
    "blob": (blob, {"description": "Return 256 KiB of text.", "inputSchema": {"type": "object"}}),
    **{f"echo_{n:02}": (echo, ECHO) for n in range(97)},
}
LISTED = [{"name": name, **about} for name, (_, about) in TOOLS.items()]


async def list_tools(_: ServerRequestContext, __: types.PaginatedRequestParams) -> Json:
    return {"resultType": "complete", "tools": LISTED, "ttlMs": 0, "cacheScope": "public"}


async def call_tool(_: ServerRequestContext, call: types.CallToolRequestParams) -> Json:
    if call.name not in TOOLS:
        raise MCPError(types.INVALID_PARAMS, f"no tool named {call.name}")
    run, _about = TOOLS[call.name]
    try:
        return run(call.arguments or {})
    except ValidationError as error:
        return text_result(str(error)) | {"isError": True}


def build_server() -> Server:
    # No argument is mirrored in a header. To find that out, each HTTP call would list the tools.
    server = Server("bench", version="1.0.0", get_tool_input_schema=lambda _: None)
    server.add_request_handler("tools/list", types.PaginatedRequestParams, list_tools)
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    # By default it opens a tracing span for every message.
    server.middleware.clear()
    return server


class Pipes(anyio.AsyncFile[str]):
    """Standard input and output, without the SDK's trip to a thread for each read and write."""

    def __init__(self, lines: asyncio.StreamReader) -> None:
        super().__init__(sys.stdout)
        self.lines = lines

    async def readline(self) -> str:
        return (await self.lines.readline()).decode()

    async def write(self, text: str) -> int:
        return self.wrapped.write(text)

    async def flush(self) -> None:
        self.wrapped.flush()


async def open_pipes() -> Pipes | None:
    if not stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode):
        return None
    lines = asyncio.StreamReader(limit=sys.maxsize)
    loop = asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    return Pipes(lines)


async def serve_stdio(server: Server) -> None:
    pipes = await open_pipes()
    async with stdio_server(pipes, pipes) as (requests, replies):
        await server.run(requests, replies, server.create_initialization_options())


async def serve_http(server: Server, address: str) -> None:
    host, _, port = address.rpartition(":")
    mcp = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    # Served without Starlette's router and middleware.
    config = uvicorn.Config(
        mcp.asgi_app,
        host=host,
        port=int(port),
        http="httptools",
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    async with mcp.run():
        await uvicorn.Server(config).serve()


def main() -> None:
    # Spares the collector from walking all that the imports made.
    gc.freeze()
    options = {"use_uvloop": True}
    match sys.argv[1:]:
        case []:
            anyio.run(serve_stdio, build_server(), backend_options=options)
        case ["--http", address]:
            anyio.run(serve_http, build_server(), address, backend_options=options)
        case _:
            sys.exit("usage: server.py [--http ADDR]")


if __name__ == "__main__":
    main()
