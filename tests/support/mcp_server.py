"""A real MCP server: on stdio, or on streamable HTTP through a listening socket whose descriptor it is given."""

import os
import socket
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("test")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="files.read/" + "x" * 70)
def oddly_named() -> str:
    return "odd"


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def token(context: Context) -> str:
    request = context.request_context.request
    return request.headers["authorization"] if request else f"{os.environ['API_TOKEN']} in {Path.cwd()}"


@server.tool()
def fail() -> str:
    raise ToolError("out of stock")


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
async def hang(mark: str) -> str:
    Path(mark).touch()
    time.sleep(300)  # Blocks the server's loop, so it cannot even see its stdin close.
    return "late"


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
