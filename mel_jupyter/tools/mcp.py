"""Tools from the user's MCP servers."""

import asyncio
import hashlib
import json
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mel_jupyter.engine.actions import Outcome
from mel_jupyter.engine.messages import ToolSpec
from mel_jupyter.engine.tool import Action, CallContext, Tool, ToolError
from mel_jupyter.settings import Settings
from mel_jupyter.tools.mcp_config import Server, config_file, read_servers
from mel_jupyter.tools.user import proposal_to_call

if TYPE_CHECKING:
    from mcp import types

    from mel_jupyter.tools.mcp_connection import Connection

_LONGEST_NAME = 64


class McpServers:
    """One for each kernel. All but `secrets` belong to the loop's thread."""

    def __init__(self) -> None:
        self._connections: dict[str, Connection] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def secrets(self) -> list[str]:
        servers = [*read_servers()[0].values(), *(held.server for held in list(self._connections.values()))]
        return [secret for server in servers for secret in server.secrets()]

    async def tools(self, settings: Settings) -> tuple[list[Tool], list[str]]:
        """The tools of every server that answers, and a line for each problem."""
        servers, problems = read_servers()
        for name in self._connections.keys() - servers.keys():
            self._connections.pop(name).close()
        if not servers:
            return [], problems
        if find_spec("mcp") is None:
            return [], [f"The servers in {config_file()} need an extra: pip install 'mel-jupyter[mcp]'"]
        await asyncio.to_thread(__import__, "mel_jupyter.tools.mcp_connection")  # It takes about a second.
        listings = await asyncio.gather(*(self._list(name, server) for name, server in servers.items()))
        tools: dict[str, Tool] = {}
        for (name, server), listing in zip(servers.items(), listings, strict=True):
            if isinstance(listing, str):
                problems.append(f"MCP server {name} is left out: {listing}. See {config_file()}.")
                continue
            for remote in sorted(listing, key=lambda remote: remote.name):
                local = _local_name(name, remote.name)
                tools[local] = self._tool(local, name, server, remote, settings.command_timeout)
        return list(tools.values()), problems

    async def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _connection(self, name: str, server: Server) -> "Connection":
        from mel_jupyter.tools.mcp_connection import Connection

        held = self._connections.get(name)
        if held and held.usable and held.server == server:
            return held
        if held:
            held.close()
        connection = self._connections[name] = Connection(server)
        # The loop holds tasks weakly, and a replaced connection takes a while to close.
        self._tasks.add(connection.task)
        connection.task.add_done_callback(self._tasks.discard)
        return connection

    async def _list(self, name: str, server: Server) -> "list[types.Tool] | str":
        from mel_jupyter.tools.mcp_connection import START_SECONDS, reason_for

        earlier, connection = self._connections.get(name), self._connection(name, server)
        try:
            client = await connection.client()
        except ConnectionError as error:
            return str(error)
        try:
            async with asyncio.timeout(START_SECONDS):
                page = await client.list_tools(cache_mode="refresh")
                found = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    found += page.tools
        except Exception as error:
            connection.close()
            # It may have died since the last run.
            return await self._list(name, server) if connection is earlier else reason_for(error)
        return found

    def _tool(self, local: str, name: str, server: Server, remote: "types.Tool", seconds: float) -> Tool:
        async def prepare(arguments: dict[str, Any], context: CallContext) -> Action:
            proposal = proposal_to_call(local, arguments, details={"MCP server": name})
            return Action(proposal, lambda _: self._call(name, server, remote.name, arguments, seconds))

        return Tool(_spec(local, remote), prepare)

    async def _call(self, name: str, server: Server, tool: str, arguments: dict[str, Any], seconds: float) -> Outcome:
        from mcp import ConnectionClosedError, MCPError, SessionNotFoundError

        from mel_jupyter.tools.mcp_connection import reason_for

        connection = self._connection(name, server)
        try:
            client = await connection.client()
        except ConnectionError as error:
            raise ToolError(f"MCP server {name} is not available: {error}. The call was not made.") from None
        try:
            async with asyncio.timeout(seconds):
                result = await client.call_tool(tool, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError | SessionNotFoundError):
                raise ToolError(f"MCP server {name} answered with an error: {reason_for(error)}.") from None
            connection.close()
            reason = f"no answer in {seconds:g} s" if isinstance(error, TimeoutError) else reason_for(error)
            raise ToolError(
                f"MCP server {name} failed: {reason}. The call may have taken effect. The next call reconnects."
            ) from None
        return Outcome(status="error" if result.is_error else "ok", output=_text_of(result))


def _spec(local: str, remote: "types.Tool") -> ToolSpec:
    """Providers refuse a whole request for one schema with a union at its top, or an array with no `items`."""
    schema = _with_items({"type": "object", "properties": {}} | remote.input_schema)
    description = remote.description or remote.name
    if unions := {key: schema.pop(key) for key in ("allOf", "anyOf", "oneOf") if key in schema}:
        description += f"\nThe arguments must also match this schema: {json.dumps(unions, ensure_ascii=False)}"
        for branch in (branch for union in unions.values() if isinstance(union, list) for branch in union):
            match branch, schema["properties"]:
                case {"properties": dict(more)}, dict(known):
                    schema["properties"] = more | known
    return ToolSpec(name=local, description=description, parameters=schema)


def _with_items(node: Any) -> Any:
    if isinstance(node, list):
        return [_with_items(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy, kind = {key: _with_items(value) for key, value in node.items()}, node.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        copy.setdefault("items", {})
    return copy


def _local_name(server: str, tool: str) -> str:
    """No built-in tool has `__` in its name. One that had to be altered ends in a digest, which keeps it unique."""
    name = f"{server}__{tool}"
    if re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) and len(name) <= _LONGEST_NAME and "__" not in f"{server}_":
        return name
    digest = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:6]
    plain = re.sub(r"[^\w-]", "_", f"{server[:16]}__{tool}", flags=re.ASCII)
    return f"{plain if plain[0].isalpha() else 'mcp_' + plain}"[: _LONGEST_NAME - 7] + f"_{digest}"


def _text_of(result: "types.CallToolResult") -> str:
    parts = []
    for block in result.content:
        source = getattr(block, "resource", block)
        if (text := getattr(source, "text", None)) is None:
            text = f"[{block.type}, not shown: {getattr(source, 'uri', None) or getattr(source, 'mime_type', '')}]"
        parts.append(text)
    if not parts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(parts)
