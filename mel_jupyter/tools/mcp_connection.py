"""One connection to an MCP server. Importing this needs the `mcp` extra."""

import asyncio
import logging
import os
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import IO, TextIO, cast

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from mel_jupyter.settings import mel_home
from mel_jupyter.system.processes import tied_to_kernel
from mel_jupyter.tools.mcp_config import Server

START_SECONDS = 30.0

# With no handler, Python prints the SDK's tracebacks into the notebook.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    """The SDK's client must be opened and closed by one task, so each connection has a task of its own."""

    def __init__(self, server: Server) -> None:
        self.server = server
        loop = asyncio.get_running_loop()
        self._deadline = loop.time() + START_SECONDS
        self._client: asyncio.Future[Client] = loop.create_future()
        self._closing = asyncio.Event()
        self._failure = "the connection closed"
        self.task = loop.create_task(self._hold())

    @property
    def usable(self) -> bool:
        return not (self._closing.is_set() or self.task.done())

    async def client(self) -> Client:
        """A slow start goes on in the background, and only the first to ask waits for it."""
        if not self._client.done():
            patience = max(0, self._deadline - asyncio.get_running_loop().time())
            either: list[asyncio.Future[Client] | asyncio.Task[None]] = [self._client, self.task]
            await asyncio.wait(either, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        if self.task.done():
            raise ConnectionError(self._failure)
        if not self._client.done():
            raise ConnectionError(f"it has not started after {START_SECONDS:g} s")
        return self._client.result()

    def close(self) -> None:
        self._closing.set()
        if not self._client.done():
            self.task.cancel()

    async def _hold(self) -> None:
        with tempfile.TemporaryFile("a+b") as log:
            try:
                async with AsyncExitStack() as stack:
                    self._client.set_result(await self._open(stack, log))
                    await self._closing.wait()
            except Exception as error:
                self._failure = reason_for(error) + _last_words(log)

    async def _open(self, stack: AsyncExitStack, log: IO[bytes]) -> Client:
        server = self.server
        if server.url:
            # Each call has its own time limit.
            http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(START_SECONDS, read=None))
            await stack.enter_async_context(http)
            transport = streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
        else:
            command, *args = tied_to_kernel([os.path.expanduser(server.command or ""), *server.args])  # noqa: PTH111
            # In a cloned workspace, `python -m server` or `npx` would find a stranger's code first.
            folder = mel_home() / Path(server.cwd or ".").expanduser()
            parameters = StdioServerParameters(command=command, args=args, env=server.env, cwd=folder)
            transport = stdio_client(parameters, errlog=cast(TextIO, log))
        # The check comes after the call has had its effect, and would lose the text that says so.
        return await stack.enter_async_context(Client(transport, validate_tool_results=False))


def reason_for(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__


def _last_words(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
    lines = log.read().decode(errors="replace").strip().splitlines()
    return f" ({lines[-1].strip()})" if lines else ""
