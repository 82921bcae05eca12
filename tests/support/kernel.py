"""A real ipykernel, driven the way a front end drives it."""

import os
import queue
import re
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

IPYKERNEL_6 = Path(sys.prefix) / "ipykernel6"
LINES = {"ipykernel7": {}, "ipykernel6": {"PYTHONPATH": str(IPYKERNEL_6)}}


@dataclass
class Cell:
    id: str
    messages: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    done: bool = False

    def contents(self, *kinds):
        return [message["content"] for message in self.messages if message["msg_type"] in kinds]

    @property
    def stdout(self):
        return "".join(content["text"] for content in self.contents("stream"))

    @property
    def error(self):
        lines = [line for content in self.contents("error") for line in content["traceback"]]
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))

    @property
    def outputs(self):
        """Each output's bundle, as it stands after its updates."""
        latest = {}
        for index, content in enumerate(self.contents("display_data", "update_display_data", "execute_result")):
            latest[content.get("transient", {}).get("display_id", index)] = content["data"]
        return list(latest.values())

    @property
    def text(self):
        return "\n".join(bundle.get("text/plain", "") for bundle in self.outputs)

    @property
    def html(self):
        return "\n".join(bundle.get("text/html", "") for bundle in self.outputs)


class Kernel:
    def __init__(self, cwd, env=None, python=sys.executable):
        self.manager = KernelManager()
        argv = [str(python), "-m", "ipykernel_launcher", "--HistoryManager.enabled=False", "-f", "{connection_file}"]
        self.manager._kernel_spec = KernelSpec(argv=argv, language="python")
        self.manager.start_kernel(cwd=str(cwd), env={**os.environ, **(env or {})})
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)
        self.cells = {}

    def start(self, code, *, stdin=False, cell_id=None):
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": stdin, "stop_on_error": True}
        message = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id} if cell_id else {})
        cell = self.cells[message["msg_id"]] = Cell(message["msg_id"])
        self.client.shell_channel.send(message)
        return cell

    def wait_for(self, condition, timeout=120):
        """Take in the kernel's messages until `condition()` holds."""
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, "the kernel did not get there in time"
            if self.client.stdin_channel.msg_ready():
                request = self.client.get_stdin_msg()
                self.cells[request["parent_header"]["msg_id"]].prompts.append(request["content"]["prompt"])
            try:
                message = self.client.get_iopub_msg(timeout=0.02)
            except queue.Empty:
                continue
            if cell := self.cells.get(message["parent_header"].get("msg_id")):
                cell.messages.append(message)
                cell.done |= message["content"].get("execution_state") == "idle"

    def finish(self, cell, timeout=120):
        self.wait_for(lambda: cell.done, timeout)
        return cell

    def run(self, code, *, answers=None, cell_id=None, timeout=120):
        """Run a cell. With `answers` it has stdin, and they are typed at its prompts in order."""
        cell = self.start(code, stdin=answers is not None, cell_id=cell_id)
        self.wait_for(lambda: cell.done or cell.contents("execute_input"), timeout)
        if not cell.contents("execute_input"):
            # For a moment after an error, a kernel aborts the cells that it is sent.
            return self.run(code, answers=answers, cell_id=cell_id, timeout=timeout)
        for count, answer in enumerate(answers or ()):
            self.wait_for(lambda count=count: len(cell.prompts) > count or cell.done, timeout)
            assert not cell.done, f"no prompt came for {answer!r}: {cell.error or cell.text}"
            self.client.input(answer)
        return self.finish(cell, timeout)

    def value(self, expression):
        cell = self.run(f"print(repr({expression}), end='')")
        assert not cell.error, cell.error
        return eval(cell.stdout)

    def interrupt(self):
        self.manager.interrupt_kernel()

    def kill(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)
