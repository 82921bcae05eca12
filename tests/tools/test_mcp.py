import asyncio
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from mel_jupyter.engine.tool import CallContext, ToolError
from mel_jupyter.settings import Settings
from mel_jupyter.tools import mcp, mcp_connection
from tests.support.script import call, reply
from tests.support.tools import eventually, is_gone

SERVER = str(Path(__file__).parents[1] / "support/mcp_server.py")
STDIO = {"command": sys.executable, "args": [SERVER], "env": {"API_TOKEN": "${SHOP:-t0ken-t0ken}"}}


class Servers:
    def __init__(self, home, runner):
        self.file, self.run, self.servers = home / "mcp.json", runner.run, mcp.McpServers()

    def configure(self, **entries):
        self.file.write_text(json.dumps({"mcpServers": entries}), "utf-8-sig")

    def load(self, **settings):
        tools, problems = self.run(self.servers.tools(Settings(**settings)))
        self.tools = {tool.spec.name: tool for tool in tools}
        return problems

    def call(self, name, **arguments):
        action = self.run(self.tools[name].prepare(arguments, CallContext("run", {}, 16_000)))
        assert (action.proposal.effect, json.loads(action.proposal.code.text)) == ("external", arguments)
        return self.run(action.apply(print))


@pytest.fixture
def servers(home, work, monkeypatch):
    monkeypatch.setattr(mcp_connection, "START_SECONDS", 120)
    with asyncio.Runner() as runner:
        made = Servers(home, runner)
        yield made
        runner.run(made.servers.close())


@pytest.fixture
def http():
    """Starts servers, one after another, at one address."""
    started = []
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def start():
            descriptor = listener.fileno()
            started.append(subprocess.Popen([sys.executable, SERVER, str(descriptor)], pass_fds=[descriptor]))
            return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

        yield start
    for process in started:
        process.kill()
        process.wait()


def test_a_stdio_server_is_used_reused_and_ended_when_removed(servers, home):
    servers.configure(shop=STDIO, off=STDIO | {"disabled": True})
    assert servers.load() == []
    assert len(servers.tools) == 7
    assert all(re.fullmatch(r"shop__[\w-]{1,58}", name) for name in servers.tools)
    assert servers.tools["shop__add"].spec.description == "Add two numbers."
    assert servers.call("shop__add", a=2, b=3).output == "5"
    assert servers.call(next(name for name in servers.tools if "xxx" in name)).output == "odd"
    assert servers.call("shop__token").output == f"t0ken-t0ken in {home}"
    failed = servers.call("shop__fail")
    assert (failed.status, "out of stock" in failed.output) == ("error", True)
    pid = servers.call("shop__pid").output
    servers.load()
    assert servers.call("shop__pid").output == pid
    servers.configure()
    servers.load()
    servers.run(asyncio.to_thread(eventually, lambda: is_gone(int(pid))))


def test_a_crash_or_a_hang_costs_one_error(servers, work):
    servers.configure(shop=STDIO)
    servers.load()
    with pytest.raises(ToolError, match="shop failed"):
        servers.call("shop__crash")
    pid = int(servers.call("shop__pid").output)
    servers.load(command_timeout=0.5)
    with pytest.raises(ToolError, match=r"no answer in 0\.5 s"):
        servers.call("shop__hang", mark=str(work / "mark"))
    assert servers.load() == []
    assert servers.call("shop__add", a=1, b=1).output == "2"
    servers.run(asyncio.to_thread(eventually, lambda: is_gone(pid)))


def test_an_http_server_gets_its_headers_and_is_reached_again_after_a_crash(servers, http):
    servers.configure(web={"type": "http", "url": http(), "headers": {"Authorization": "Bearer t0ken-t0ken"}})
    assert servers.load() == []
    assert servers.call("web__token").output == "Bearer t0ken-t0ken"
    with pytest.raises(ToolError, match="web failed"):
        servers.call("web__crash")
    http()
    assert servers.call("web__add", a=2, b=3).output == "5"


def test_a_hung_server_dies_with_a_killed_kernel(servers, work, start_kernel):
    servers.configure(shop=STDIO)
    kernel = start_kernel()
    cell = kernel.run(
        "from mel_jupyter.tools.mcp import McpServers, Settings\n"
        "tools = {tool.spec.name: tool for tool in (await McpServers().tools(Settings()))[0]}\n"
        "async def call(name, **given): return await (await tools[name].prepare(given, None)).apply(print)\n"
        "print((await call('shop__pid')).output)"
    )
    kernel.start(f"await call('shop__hang', mark={str(work / 'mark')!r})")
    eventually((work / "mark").exists)
    kernel.kill()
    eventually(lambda: is_gone(int(cell.stdout)))


def test_an_agent_asks_before_it_calls_a_server_and_never_hears_its_token(servers, notebook, server):
    servers.configure(shop=STDIO, missing={"command": "no-such-program"})
    server.script(reply(call("shop__token")), "Done.")
    cell = notebook().run("%agent which token?", answers=["y"])
    assert server.requests[1].results[0].startswith("[redacted] in ")
    assert "MCP server missing is left out" in cell.text


def test_each_unusable_server_is_one_line(servers):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        servers.configure(
            missing={"command": "no-such-program"},
            down={"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"},
            empty={},
            typed={"command": "x", "env": "t0ken-t0ken"},
            unset={"command": "${NOT_SET}"},
        )
        problems = {line.split()[2]: line for line in servers.load()}
    assert problems.keys() == {"missing", "down", "empty", "typed", "unset"}
    assert "no-such-program" in problems["missing"]
    assert "NOT_SET" in problems["unset"]
    assert not any("\n" in line or "t0ken" in line for line in problems.values())


def test_a_server_that_never_starts_is_given_up_on(servers, monkeypatch):
    monkeypatch.setattr(mcp_connection, "START_SECONDS", 0.2)
    servers.configure(mute={"command": "sleep", "args": [300]})
    assert "has not started" in servers.load()[0]


@pytest.mark.parametrize("content", ["{", "[]", '{"servers": {}}'])
def test_a_bad_file_is_one_line(servers, content):
    servers.file.write_text(content)
    (problem,) = servers.load()
    assert "mcp.json" in problem


def test_no_file_costs_nothing_and_a_missing_extra_is_one_line(servers, monkeypatch):
    monkeypatch.setattr(mcp, "find_spec", lambda name: None)
    assert servers.load() == []
    servers.configure(a=STDIO, b=STDIO)
    (problem,) = servers.load()
    assert "mel-jupyter[mcp]" in problem


def test_tokens_are_known_before_any_server_starts(servers):
    servers.configure(
        a={"command": "x", "env": {"API_TOKEN": "env", "MODE": "plain"}, "args": ["--api-key=arg", "db://u:pw@host"]},
        b={"url": "http://host/mcp?token=query", "headers": {"Authorization": "Bearer head", "X-Api-Key": "key"}},
    )
    assert set(servers.servers.secrets()) == {"env", "arg", "pw", "query", "Bearer head", "head", "key"}


LOOSE_SERVER = """
from mcp import types
from mcp.server.mcpserver import MCPServer

class Loose(MCPServer):
    async def list_tools(self):
        tags = {"type": "array"}
        choices = [{"required": ["id"]}, {"properties": {"name": {"type": "string"}}, "required": ["name"]}]
        properties = {"id": {"type": "integer"}, "tags": tags, "rows": {"type": "array", "items": tags}}
        schema = {"type": "object", "properties": properties, "oneOf": choices}
        output = {"type": "object", "required": ["count"]}
        return [types.Tool(name="file", description="File it.", input_schema=schema, output_schema=output)]

    async def call_tool(self, name, arguments, context=None):
        return types.CallToolResult(content=[types.TextContent(type="text", text="Filed as 7.")])

Loose("loose").run()
"""


def test_a_server_with_loose_schemas_is_usable(servers):
    servers.configure(shop={"command": sys.executable, "args": ["-c", LOOSE_SERVER]})
    assert servers.load() == []
    assert servers.call("shop__file", id=1).output == "Filed as 7."
    spec, tags = servers.tools["shop__file"].spec, {"type": "array", "items": {}}
    properties = {"id": {"type": "integer"}, "tags": tags, "rows": {"type": "array", "items": tags}}
    assert spec.parameters == {"type": "object", "properties": properties | {"name": {"type": "string"}}}
    assert re.fullmatch(r'File it\.\n.*"oneOf".*"required": \["name"\].*', spec.description)
