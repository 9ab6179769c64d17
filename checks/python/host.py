"""What both generations of the client share. Their types differ, so values cross as wire JSON."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

Json = dict[str, Any]


def wire(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


@dataclass
class Host:
    """What stands behind a client: a person, a model and a workspace."""

    answers: list[Json] = field(default_factory=list)
    questions: list[Json] = field(default_factory=list)
    logs: asyncio.Queue[Json] = field(default_factory=asyncio.Queue)
    changes: asyncio.Queue[Json] = field(default_factory=asyncio.Queue)
    errors: list[Exception] = field(default_factory=list)

    def elicit(self, params: BaseModel) -> Json:
        self.questions.append(wire(params))
        return self.answers.pop(0)

    def sample(self, params: BaseModel) -> Json:
        text = "Echo: " + wire(params)["messages"][0]["content"]["text"]
        return {"role": "assistant", "model": "echo", "content": {"type": "text", "text": text}}

    def roots(self) -> Json:
        return {"roots": [{"uri": "file:///one"}, {"uri": "file:///two"}]}

    async def log(self, params: BaseModel) -> None:
        self.logs.put_nowait(wire(params))

    async def receive(self, message: object) -> None:
        # A message that a client cannot make sense of fails no call: it only arrives here.
        if isinstance(message, Exception):
            self.errors.append(message)
        elif isinstance(message, BaseModel):
            notification = wire(message)
            if notification["method"].endswith(("/list_changed", "/updated")):
                self.changes.put_nowait(notification)


@dataclass
class Connection:
    client: Any
    """The generation's own client. The methods that the tests call have the same names in both."""
    host: Host
    watch: Callable[[str], Awaitable[None]]
    """Returns once changes to the tools and to this resource will be announced."""

    async def call(self, tool: str) -> str:
        """Calls a tool, which must succeed, and gives its text."""
        result = wire(await self.client.call_tool(tool, {}))
        assert not result.get("isError"), result
        return str(result["content"][0]["text"])
