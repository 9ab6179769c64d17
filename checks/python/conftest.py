"""Gives each test a conformance server of its own, over each transport."""

import asyncio
import os
import re
import subprocess
from collections.abc import Awaitable, Callable, Iterator
from importlib import import_module
from pathlib import Path

import pytest

from host import Connection, Host

Case = Callable[[Connection], Awaitable[None]]


def pytest_addoption(parser: pytest.Parser) -> None:
    # The two generations share a package name, so each has its own environment and its own run.
    parser.addoption("--client", choices=["mcp1", "mcp2"], required=True)


@pytest.fixture(params=["stdio", "http"])
def server(request: pytest.FixtureRequest) -> Iterator[str | Path]:
    """A URL, or the program that a stdio client starts for itself."""
    program = Path(os.environ["TOOLWEIR_BIN_DIR"], "conformance")
    if request.param == "stdio":
        yield program
        return
    command = [str(program), "--http", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            line = process.stderr.readline()
            address = re.search(r"listening on (http:\S+/mcp)", line)
            assert address, line
            yield address[1]
        finally:
            process.kill()


@pytest.fixture
def run(request: pytest.FixtureRequest, server: str | Path) -> Callable[[Case], None]:
    """Runs a case on a new connection, all in one task, as the clients' task groups need."""
    connect = import_module(request.config.getoption("client")).connect

    async def connected(case: Case) -> None:
        host = Host()
        async with asyncio.timeout(30), connect(server, host) as connection:
            await case(connection)
            assert host.errors == []

    return lambda case: asyncio.run(connected(case))
