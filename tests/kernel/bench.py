"""Drives the Python tools as a session does: the loop on a thread of its own, the main thread serving."""

import asyncio
import atexit
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from mel_jupyter.engine.tool import CallContext, Stopped
from mel_jupyter.kernel.main_thread import MainThread
from mel_jupyter.kernel.namespace import Namespace
from mel_jupyter.settings import Settings
from mel_jupyter.store.blobs import BlobStore
from mel_jupyter.tools.python import python_tool


@contextmanager
def plain_bench():
    """Around a fresh plain shell, in this process."""
    main = sys.modules["__main__"]
    InteractiveShell.clear_instance()
    bench = Bench(InteractiveShell.instance(config=Config(HistoryManager={"enabled": False})))
    try:
        yield bench
    finally:
        bench.close()
        bench.shell.user_ns.clear()
        # Each shell would collect all garbage at exit, which takes minutes for the suite's hundreds.
        atexit.unregister(bench.shell.atexit_operations)
        InteractiveShell.clear_instance()
        sys.modules["__main__"] = main


class Bench:
    def __init__(self, shell, folder="blobs"):
        self.shell, self.variables = shell, shell.user_ns
        self.main, self.namespace = MainThread(shell), Namespace(shell)
        self.blobs = BlobStore(Path(folder))
        self.settings = Settings()
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def close(self):
        self.loop.call_soon_threadsafe(self.loop.stop)

    def cell(self, code):
        """Run a cell as the user."""
        return self.shell.run_cell(code, store_history=True)

    def given(self, code):
        self.cell(code).raise_error()

    def value(self, expression):
        return self.shell.ev(expression)

    def start(self, code, run="run", write=None):
        """Returns a future of the outcome, whose output begins with what was printed."""
        self.lane, printed = self.main.lane(), []
        tool = python_tool(self.namespace, self.lane, self.blobs, self.settings)

        async def act():
            self.task = asyncio.current_task()
            action = await tool.prepare({"code": code}, CallContext(run, {}, 16_000))
            try:
                outcome = await action.apply(write or printed.append)
            except Stopped as stopped:
                outcome = stopped.outcome
            return outcome.model_copy(update={"output": "".join(printed) + outcome.output})

        self.future = asyncio.run_coroutine_threadsafe(act(), self.loop)
        return self.future

    def stop(self):
        self.loop.call_soon_threadsafe(lambda: self.task.cancel())

    def run(self, code, run="run", write=None):
        future = self.start(code, run, write)
        self.interrupted = False
        try:
            self.lane.serve(future)
        except KeyboardInterrupt:
            self.interrupted, self.moved_on = True, future.done()
            self.stop()
            self.lane.serve(future)
        return future.result()

    def ok(self, code, run="run"):
        outcome = self.run(code, run)
        assert outcome.status == "ok", outcome.output
        return outcome

    def undo(self, run="run"):
        return self.namespace.revert(run, "undo")

    def redo(self, run="run"):
        return self.namespace.revert(run, "redo")
