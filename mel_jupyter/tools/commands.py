"""run_command."""

import asyncio
import codecs
import os
import secrets
import threading
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from mel_jupyter.engine.actions import Code, Outcome, Proposal
from mel_jupyter.engine.tool import Action, CallContext, InvalidCall, Write
from mel_jupyter.system.processes import ProcessTree, find_bash
from mel_jupyter.tools.command_rules import canonical
from mel_jupyter.tools.disk import reported

# More than a pipe holds, so that one read never splits the end mark.
_READ_BYTES = 1 << 20
_DRAIN_SECONDS = 30


class Command(BaseModel):
    command: str
    timeout: float | None = None


def prepare_command(root: Path, longest: float, call: Command, context: CallContext) -> Action:
    if not call.command.strip() or "\0" in call.command:
        raise InvalidCall("The command is empty or holds a NUL character. Send a shell command.")
    seconds = min(call.timeout, longest) if call.timeout and call.timeout > 0 else longest
    with reported("run a command in", "the working directory"):
        folder = Path.cwd()
    # A standing rule is for one workspace, and a snippet or `%cd` can leave that during a run.
    form = canonical(call.command) if find_bash() and folder.resolve().is_relative_to(root) else None
    first, *rest = call.command.strip().splitlines()
    proposal = Proposal(
        effect="command",
        title=f"Run {first[:80]}{'…' if rest or first[80:] else ''}",
        code=Code(language="bash", text=call.command, argument="command"),
        rule=f"command:{form}" if form else None,
    )
    return Action(proposal, lambda write: _run(call.command, folder, seconds, write))


async def _run(command: str, folder: Path, seconds: float, write: Write) -> Outcome:
    output = _Output(write)
    try:
        with reported("start", "the command"):
            tree = ProcessTree(command, folder, output.pipe)
    except BaseException:
        output.close()
        raise
    loop, exited = asyncio.get_running_loop(), asyncio.Event()

    def wait() -> None:
        tree.shell.wait()
        output.close()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(exited.set)

    # Not the loop's pool: a long command would hold one of its few threads, and Python's exit would wait for it.
    threading.Thread(target=wait, name="mel-command", daemon=True).start()
    try:
        async with asyncio.timeout(seconds):
            await exited.wait()
    except (TimeoutError, asyncio.CancelledError) as cause:
        await asyncio.shield(asyncio.to_thread(tree.end))
        with suppress(TimeoutError):
            await asyncio.wait_for(exited.wait(), 2)
        if isinstance(cause, asyncio.CancelledError):
            raise
        note = f"Timed out after {seconds:g} s. The command and all that it started were ended."
        return Outcome(status="error", note=note, summary="timed out")
    finally:
        tree.release()
    if code := tree.shell.returncode:
        ending = f"exit {code}" if code > 0 else f"killed by signal {-code}"
        return Outcome(status="error", note=f"The command failed: {ending}.", summary=ending)
    return Outcome(summary="exit 0")


class _Output:
    """A pipe whose text goes to `write` until it is closed. A background child may hold it for much longer."""

    def __init__(self, write: Write) -> None:
        source, self.pipe = os.pipe()
        self._end_mark = secrets.token_hex(16).encode()
        self._drained = threading.Event()
        threading.Thread(target=self._pump, args=(source, write), name="mel-command-output", daemon=True).start()

    def close(self) -> None:
        """Blocks until all that was printed so far has been passed on."""
        with suppress(OSError):
            os.write(self.pipe, self._end_mark)
        os.close(self.pipe)
        self._drained.wait(_DRAIN_SECONDS)
        self._drained.set()

    def _pump(self, source: int, write: Write) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        try:
            # Later output is read and dropped, as a closed pipe would kill the child.
            while data := os.read(source, _READ_BYTES):
                if not self._drained.is_set():
                    data, ended, _ = data.partition(self._end_mark)
                    if piece := decoder.decode(data, final=bool(ended)):
                        write(piece)
                    if ended:
                        self._drained.set()
        finally:
            self._drained.set()
            os.close(source)
