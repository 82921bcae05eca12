"""`replay:FILE`: a recording or a lesson stands in for the model. It finds its place from the request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from mel_jupyter.engine import prompts
from mel_jupyter.engine.events import Said
from mel_jupyter.engine.fold import fold
from mel_jupyter.engine.messages import Message, Reply, Request, ToolResult, UserMessage
from mel_jupyter.engine.model import OnFragment, Profile
from mel_jupyter.engine.output import cap
from mel_jupyter.engine.state import Call, RunState, Step
from mel_jupyter.errors import MelError
from mel_jupyter.models.calls import identified
from mel_jupyter.models.difference import difference
from mel_jupyter.settings import Settings
from mel_jupyter.store.lesson import Lesson
from mel_jupyter.store.portable import Aliases
from mel_jupyter.store.recording import Recording, read_script

_AMPLE_WINDOW = 200_000
_SUMMARY_BYTES = 1000
_GO_LIVE = "To go on with a live model, run the cell with another -m."


@dataclass(frozen=True)
class _Cue:
    reply: Reply
    after: Sequence[Call] | None = None
    """In a recording, the calls of the step before, with what came of them."""
    expect: str | None = None


@dataclass(frozen=True)
class _Turn:
    prompt: str | None
    cues: list[_Cue]


class Replay:
    def __init__(self, name: str, window: int, turns: list[_Turn]) -> None:
        self.profile = Profile(name, window, takes_images=True)
        self._turns = turns
        self._aliases = Aliases.around(Path.cwd())

    @classmethod
    def open(cls, path: Path, settings: Settings) -> "Replay":
        match script := read_script(path):
            case Lesson():
                turns = [_Turn(t.prompt, [_Cue(reply, expect=text) for text, reply in t.replies]) for t in script.turns]
                return cls(path.name, script.window or settings.context_tokens or _AMPLE_WINDOW, turns)
            case Recording():
                runs = [fold(events) for events in script.runs]
                models = [run.connected for run in runs if run.connected]
                if not models:
                    raise MelError(f"{path} holds no reply. Export a run that reached its model.")
                # A small model has a shorter prompt and fewer tools, and its window may not hold the usual ones.
                window = max(model.window if prompts.SYSTEM in model.system else _AMPLE_WINDOW for model in models)
                return cls(path.name, window, [turn for run in runs for turn in _turns_of(run)])

    async def reply(self, request: Request, on_fragment: OnFragment) -> Reply:
        if request.prompt.startswith(prompts.SUMMARISE.partition("{")[0]):
            return Reply(text=_summary(request.messages), source="scripted")
        cues = self._turn(request).cues
        if request.step >= len(cues):
            raise MelError(f"{self.profile.label} has no more replies to this prompt: it holds {len(cues)}. {_GO_LIVE}")
        cue = cues[request.step]
        if request.step and (problem := self._problem(cue, request)):
            raise MelError(f"{self.profile.label} stops after step {request.step}: {problem}\n{_GO_LIVE}")
        source = "scripted" if cue.reply.source == "scripted" else "replayed"
        return cue.reply.model_copy(update={"calls": identified(cue.reply.calls, request), "source": source})

    def price(self, input_tokens: int, output_tokens: int) -> float:
        return 0

    def _turn(self, request: Request) -> _Turn:
        prompt = self._words(request.prompt)
        if matching := [turn for turn in self._turns if turn.prompt and self._words(turn.prompt) == prompt]:
            # A prompt such as "Go on" may come twice.
            times = sum(self._words(message.text) == prompt for message in request.messages if _is_request(message))
            return matching[min(max(times, 1), len(matching)) - 1]
        if self._turns and not self._turns[0].prompt:
            return self._turns[0]
        known = "".join(f"\n- {cap(turn.prompt or '', 500).strip()}" for turn in self._turns[:20])
        raise MelError(f"{self.profile.label} has no reply to this prompt. Use one of its own, or another -m:{known}")

    def _words(self, prompt: str) -> list[str]:
        return self._aliases.hide(prompt).split()

    def _problem(self, cue: _Cue, request: Request) -> str | None:
        latest = _latest(request.messages)
        results = [message for message in latest if isinstance(message, ToolResult)]
        if cue.after is None:
            if cue.expect is not None:
                found = "\n".join(message.text for message in results or latest)
                return None if cue.expect in found else f"it expects {cue.expect!r} in this result:\n{cap(found, 600)}"
            denied = [result.call.name for result in results if result.status == "denied"]
            return f"{denied[0]} was denied, and the script goes on as if it had run." if denied else None
        if cue.after and len(results) != len(cue.after):
            return "its results do not fit the window, so they cannot be checked against the recording."
        for call, result in zip(cue.after, results, strict=False):
            if call.outcome and (lines := difference(call.outcome, result, self._aliases)):
                title = call.proposal.title if call.proposal else call.request.name
                return f"the result of “{title}” differs from the recording.\n{lines}"
        return None


def _turns_of(run: RunState) -> Iterator[_Turn]:
    turns: list[_Turn] = []
    before: Sequence[Call] = ()
    for entry in run.entries:
        if isinstance(entry, Said) and entry.kind == "request":
            turns.append(_Turn(entry.text, []))
            before = ()
        elif isinstance(entry, Step) and entry.reply and turns:
            turns[-1].cues.append(_Cue(entry.reply.model_copy(update={"native": None}), before))
            before = entry.calls
    yield from turns
    for call in run.calls.values():
        if call.child:
            yield from _turns_of(call.child)


def _is_request(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.kind == "request"


def _latest(messages: Sequence[Message]) -> list[Message]:
    """What came after the last reply."""
    is_reply, last = next(groupby(reversed(messages), key=lambda message: isinstance(message, Reply)))
    return [] if is_reply else list(last)[::-1]


def _summary(messages: Sequence[Message]) -> str:
    answers = (
        message for message in messages if _is_request(message) or (isinstance(message, Reply) and not message.calls)
    )
    lines = [f"{'User' if _is_request(message) else 'Agent'}: {message.text}" for message in answers]
    return cap("\n".join(lines), _SUMMARY_BYTES) or "Nothing was said."
