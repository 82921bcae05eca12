"""Calls tools the way the engine does: prepare, then apply."""

import asyncio
import time

import psutil

from mel_jupyter.engine.tool import CallContext
from mel_jupyter.settings import Settings
from mel_jupyter.store.blobs import BlobStore
from mel_jupyter.store.workspace import Workspace
from mel_jupyter.tools.builtin import workspace_tools


class Bench:
    def __init__(self, root, notebook=None, **settings):
        self.blobs = BlobStore(root / ".mel" / "blobs")
        tools = workspace_tools(Workspace(root, notebook), self.blobs, Settings(**settings))
        self.tools = {tool.spec.name: tool for tool in tools}
        self.seen, self.changes, self.printed, self.room = {}, [], [], 16_000

    def prepare(self, name, **arguments):
        return asyncio.run(self.tools[name].prepare(arguments, CallContext("run", self.seen, self.room)))

    def apply(self, action):
        async def applied():
            return await action.apply(self.printed.append)

        if action.proposal.change:
            self.changes.append(action.proposal.change)
        outcome = asyncio.run(applied())
        self.seen.update(outcome.files_seen)
        # Both have to fit in a journal.
        action.proposal.model_dump_json()
        outcome.model_dump_json()
        return outcome

    def __call__(self, name, **arguments):
        return self.apply(self.prepare(name, **arguments))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
