"""One round-trip with the model: fit the context, stream the reply, and ride out the provider's failures."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from mel_jupyter.engine import events as e
from mel_jupyter.engine import prompts
from mel_jupyter.engine.compaction import Window
from mel_jupyter.engine.context import count_rounds, entries_of, messages_for
from mel_jupyter.engine.log import Log
from mel_jupyter.engine.messages import Request, Usage
from mel_jupyter.engine.model import Channel, Model, ModelError
from mel_jupyter.engine.rig import Rig
from mel_jupyter.engine.state import ContextEntry, RunState
from mel_jupyter.errors import MelError

T = TypeVar("T")
_FRAGMENT_SECONDS = 0.02
_GATHERING_SECONDS = 0.003
"""Fragments that were read together come out of a client one by one, and belong in one frame."""
_LONGEST_WAIT = 10
"""With longer waits, one of a class on a shared rate limit can lose every one of its few tries."""
_SHARE_AFTER_REFUSAL = 0.75
_SUMMARISE_AT_SHARE = 0.6
_SUMMARISE_AT_TOKENS = 100_000


def request_at(runs: Sequence[RunState]) -> Request:
    """The request that the last of these runs would send next, or is sending."""
    state = runs[-1]
    connected = next((run.connected for run in reversed(runs) if run.connected), e.Connected(model="", window=0))
    messages = messages_for(entries_of(runs), state.compaction, images=connected.takes_images)
    replies = sum(step.reply is not None for step in state.steps[state.turn_start :])
    return Request(connected.system, connected.tools, messages, state.prompt, replies)


class Stepper:
    def __init__(self, log: Log, rig: Rig, model: Model, window: Window, history: Sequence[RunState]) -> None:
        self._log = log
        self._rig = rig
        self._model = model
        self._window = window
        self._runs = [*history, log.state]

    async def step(self) -> None:
        while True:
            request, tokens = self.fitted()
            try:
                with self._rig.budget.reserve(self._model, tokens):
                    self._log.emit(e.StepStarted(tokens=tokens))
                    await self._retried(partial(self._stream, request))
                return
            except ModelError as error:
                self._recover(error, request, tokens)

    def conversation_is_long(self) -> bool:
        window = self._window
        earlier = window.messages(entries_of(self._runs, inbox=False), e.Compacted())
        room = (window.usable - window.fixed) * _SUMMARISE_AT_SHARE
        return len(earlier) > 1 and window.tokens(earlier) - window.fixed > min(room, _SUMMARISE_AT_TOKENS)

    async def summarise(self) -> None:
        """Have the model sum up all that it has heard. The system prompt and tools stay, for the cache's sake."""
        window, marks = self._window, self._log.state.compaction
        words = min(600, window.result_bytes(marks) // 8)
        ask = e.Said(kind="note", text=prompts.SUMMARISE.format(words=words))
        entries: list[ContextEntry] = [*entries_of(self._runs, inbox=False), ask]
        if window.tokens(window.messages(entries, marks)) > window.budget(marks):
            marks = window.compact(entries, marks, (), window.budget(marks), share=1)
        request = Request(window.connected.system, window.connected.tools, window.messages(entries, marks), ask.text)
        self._log.emit(e.Progress(text="Summarising the conversation"))
        with self._rig.budget.reserve(self._model, window.tokens(request.messages)):
            reply = await self._retried(lambda: self._model.reply(request, lambda channel, text: None))
            if reply.calls or not reply.text.strip():
                raise ModelError("The model gave no summary, so the conversation is as it was.")
            older = self._runs[0].summary
            covers = (*(older.covers if older else ()), *(run.id for run in self._runs[:-1]))
            usage = Usage() if reply.source == "replayed" else reply.usage
            self._log.emit(e.Summarised(text=reply.text, covers=covers, usage=usage))

    def fitted(self) -> tuple[Request, int]:
        window, state = self._window, self._log.state
        if state.compaction.rounds > count_rounds(entries_of(self._runs)):
            # Earlier turns have been deleted, so the old marks would fold away rounds that are still to come.
            self._log.emit(e.Compacted(ceiling=state.compaction.ceiling))
        request = request_at(self._runs)
        tokens = window.tokens(request.messages)
        budget = int(window.budget(state.compaction) / self._density())
        if tokens > budget and self._compact(tokens, budget):
            request = request_at(self._runs)
            tokens = window.tokens(request.messages)
        if tokens > window.usable:
            raise self._too_small(f"The request needs about {tokens:,} tokens, and room for a reply.")
        return request, tokens

    def _density(self) -> float:
        """How far the provider's last count was above our estimate, as it is for tables of digits."""
        last = next((step for step in reversed(self._log.state.steps) if step.reply), None)
        return min(3, max(1, last.reply.usage.input_tokens / max(1, last.tokens))) if last and last.reply else 1

    def _compact(self, tokens: int, budget: int, **learnt: Any) -> bool:
        """Compact, if that makes the request smaller than `tokens`."""
        window, state, entries = self._window, self._log.state, entries_of(self._runs)
        marks = window.compact(entries, state.compaction.model_copy(update=learnt), state.tasks, budget)
        smaller = window.tokens(window.messages(entries, marks)) < tokens
        if smaller:
            self._log.emit(marks)
        return smaller

    def _recover(self, error: ModelError, request: Request, tokens: int) -> None:
        marks = self._log.state.compaction
        if error.kind == "too_long":
            ceiling = int(tokens * _SHARE_AFTER_REFUSAL)
            if not self._compact(tokens, ceiling, ceiling=ceiling):
                raise self._too_small("The provider finds even the shortest request too long.") from error
        elif error.kind == "image" and any(getattr(message, "images", ()) for message in request.messages):
            imageless = count_rounds(entries_of(self._runs))
            self._log.emit(marks.model_copy(update={"imageless": imageless, "time": time.time()}))
        else:
            raise error

    def _too_small(self, problem: str) -> MelError:
        return MelError(
            f"{problem} The window is set to {self._window.connected.window:,} tokens. Shorten the request, "
            "or give the model a larger window and set MEL_CONTEXT_TOKENS to match."
        )

    async def _retried(self, attempt: Callable[[], Awaitable[T]]) -> T:
        first_failure, backoff = None, 0.5
        while True:
            try:
                return await attempt()
            except ModelError as error:
                if error.kind != "passing":
                    raise
                first_failure = first_failure or time.monotonic()
                left = self._rig.retry_seconds - (time.monotonic() - first_failure)
                # The jitter keeps a class's kernels from all coming back at once.
                wait = max(error.retry_after or 0, min(left, backoff * random.uniform(0.75, 1.25)))
                if left <= 0 or wait > left:
                    asked = f" It asked for a wait of {wait:.0f} s." if error.retry_after else ""
                    raise ModelError(f"Gave up on the model for now: {error}{asked}") from error
                self._log.emit(e.Retrying(reason=str(error), wait=round(wait, 1)))
                await asyncio.sleep(wait)
                backoff = min(backoff * 2, _LONGEST_WAIT)

    async def _stream(self, request: Request) -> None:
        """Fragments become events in small batches. The reply holds all of them, so the last batch is dropped."""
        fragments: list[tuple[Channel, str]] = []
        loop = asyncio.get_running_loop()
        flushed = loop.time()

        def flush() -> None:
            nonlocal flushed
            flushed = loop.time()
            for channel, group in groupby(fragments, key=lambda fragment: fragment[0]):
                self._log.emit(e.Fragment(channel=channel, text="".join(text for _, text in group)))
            fragments.clear()

        def on_fragment(channel: Channel, text: str) -> None:
            if not fragments:
                loop.call_at(max(flushed + _FRAGMENT_SECONDS, loop.time() + _GATHERING_SECONDS), flush)
            fragments.append((channel, text))

        try:
            reply = await self._model.reply(request, on_fragment)
        finally:
            fragments.clear()
        if reply.source == "model" and reply.usage.cost == 0 and not reply.usage.input_tokens:
            # A server that counts no tokens would otherwise never reach a budget.
            written = len(reply.thinking + reply.text + "".join(call.arguments for call in reply.calls)) // 4
            cost = self._model.price(self._log.state.steps[-1].tokens, written)
            reply = reply.model_copy(update={"usage": reply.usage.model_copy(update={"cost": cost})})
        self._log.emit(e.Replied(reply=reply))
