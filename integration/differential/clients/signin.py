"""Usage: signin.py URL

For each line of input, calls the tool of that name with the official Python client, and prints "result TEXT".
Where the user must sign in first, it prints "open URL" and waits for the browser.
"""

import asyncio
import sys

from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.types import TextContent


async def open_url(url: str) -> None:
    print("open", url, flush=True)


async def main() -> None:
    auth = BrowserAuth("Python", open_url=open_url)
    while tool := (await asyncio.to_thread(sys.stdin.readline)).strip():
        async with Client(sys.argv[1], auth=auth) as client:
            result = await client.call_tool(tool, {})
        print("result", *(part.text for part in result.content if isinstance(part, TextContent)), flush=True)


asyncio.run(main())
