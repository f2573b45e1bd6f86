"""Usage: client.py <sessions.json >outcomes.json

Makes the calls of each session with the official Python client.
"""

import asyncio
import json
import sys
from typing import Any, TypedDict

from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client


class Call(TypedDict):
    id: str
    name: str
    description: str
    arguments: dict[str, Any]


class Session(TypedDict):
    transport: str
    url: str
    command: list[str]
    timeout: float
    calls: list[Call]


def connect(session: Session) -> Client:
    timeout = session["timeout"]
    if session["transport"] == "stdio":
        command, *args = session["command"]
        return Client(StdioServerParameters(command=command, args=args), read_timeout_seconds=timeout)
    if session["transport"] == "sse":
        return Client(sse_client(session["url"], timeout=timeout), read_timeout_seconds=timeout)
    return Client(session["url"], read_timeout_seconds=timeout)


async def run(session: Session, outcomes: dict[str, object]) -> None:
    async with connect(session) as client:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools

        for call in session["calls"]:
            names = [t.name for t in tools if t.name == call["name"] or t.description == call["description"]]
            if not names:
                outcomes[call["id"]] = {"error": "the tool is not listed"}
                continue
            try:
                result = await client.call_tool(names[0], call["arguments"])
                outcomes[call["id"]] = {"result": result.model_dump(mode="json", by_alias=True, exclude_none=True)}
            except Exception as error:  # noqa: BLE001 - any failure is the call's outcome
                outcomes[call["id"]] = {"error": repr(error)}


async def main() -> None:
    sessions: list[Session] = json.load(sys.stdin)
    outcomes: dict[str, object] = {}
    failures = await asyncio.gather(*(run(session, outcomes) for session in sessions), return_exceptions=True)
    for session, failure in zip(sessions, failures, strict=True):
        for call in session["calls"]:
            outcomes.setdefault(call["id"], {"error": repr(failure)})
    json.dump(outcomes, sys.stdout)


asyncio.run(main())
