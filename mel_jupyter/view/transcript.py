"""Turns a run's items into blocks, drawing again only those that changed."""

from collections.abc import Iterator, Sequence

from mel_jupyter.engine import events
from mel_jupyter.engine.actions import Image
from mel_jupyter.engine.state import Call, Completion, Item, Message, Notice, RunState, Step, TaskCard
from mel_jupyter.engine.tasks import GLYPHS
from mel_jupyter.view import wording
from mel_jupyter.view.blocks import Block, group, leaf, slot
from mel_jupyter.view.calls import call_block
from mel_jupyter.view.gates import gate_block
from mel_jupyter.view.markdown import Stream
from mel_jupyter.view.markup import Html, el, fold, with_code
from mel_jupyter.view.previews import Look
from mel_jupyter.view.text import count, dotted, without_middle

FOLD_PAST_STEPS = 8
_PAGE_ITEMS = 80
_PAGE = slot("div.transcript.page")


class Transcript:
    def __init__(self, state: RunState, look: Look) -> None:
        self._state = state
        self._look = look
        self._drawn: dict[str, tuple[int, Block | None]] = {}
        self._was_active = state.active
        self._streams = {"text": Stream(), "thinking": Stream()}
        self._children: dict[str, Transcript] = {}

    def block(self) -> Block:
        state = self._state
        if state.active != self._was_active:
            # Spinners and the buttons of suggestions depend on it.
            self._was_active = state.active
            for key in state.calls:
                self._drawn.pop(key, None)
        *earlier, current = _turns(state.items)
        blocks = [block for turn in earlier for block in self._finished(turn)]
        blocks += self._paged(current) if state.active else self._finished(current)
        blocks += [
            group(gate.id, slot("div.box.asking"), [gate_block(gate, None, self._look.live)])
            for gate in state.gates.values()
            if gate.call is None
        ]
        return group("transcript", slot("div.transcript"), blocks)

    def _finished(self, turn: Sequence[Item]) -> list[Block | None]:
        """A long turn shows its plan, its changes and its answer. The rest folds away."""
        steps = [item for item in turn if isinstance(item, Step)]
        if len(steps) <= FOLD_PAST_STEPS:
            return [self._item(item) for item in turn]
        first, last = turn.index(steps[0]), turn.index(steps[-1])
        work = turn[first:last]
        key = f"{steps[0].key} folded"
        summary = fold("details.steps", count(len(steps) - 1, "earlier step"), slot("div.transcript"))
        return [
            *map(self._item, turn[:first]),
            group(key, summary, self._paged([item for item in work if not _stands_out(item)])),
            *(self._item(item) for item in work if _stands_out(item)),
            leaf(f"{key} variables", _changed_variables(work)),
            *map(self._item, turn[last:]),
        ]

    def _paged(self, items: Sequence[Item]) -> list[Block | None]:
        """Past the first page, items come in pages, which the browser lays out only while they are in view."""
        starts = range(_PAGE_ITEMS, len(items), _PAGE_ITEMS)
        pages = [items[start : start + _PAGE_ITEMS] for start in starts]
        return [
            *map(self._item, items[:_PAGE_ITEMS]),
            *(group(f"page {number}", _PAGE, map(self._item, page)) for number, page in enumerate(pages)),
        ]

    def _item(self, item: Item) -> Block | None:
        drawn = self._drawn.get(item.key)
        if drawn is None or drawn[0] != item.version:
            drawn = self._drawn[item.key] = (item.version, self._draw(item))
        return drawn[1]

    def _draw(self, item: Item) -> Block | None:
        match item:
            case Step():
                return self._step(item)
            case Call():
                return call_block(self._state, item, self._look, self._child(item))
            case TaskCard() if item.tasks:
                return Block(item.key, el("div.box.tasks", el("p.title", el("b", "Tasks")), checklist(item)))
            case Completion():
                return Block(item.key, el("p.completed", with_code(item.line)))
            case Message() if wording.is_shown(self._state, item):
                unheard = None if item.heard else el("span.quiet", " · for the next step")
                return Block(item.key, el("p.said", el("b", "You "), item.said.text, unheard, dir="auto"))
            case Notice(event=events.Summarised(text=text)):
                return Block(item.key, fold("details.line", wording.notice_lines(item), self._look.prose(text)))
            case Notice() if lines := wording.notice_lines(item):
                return Block(item.key, el("p.notice", "\n".join(lines)))
        return None

    def _step(self, step: Step) -> Block | None:
        source = wording.change_of_source(self._state, step)
        parts = [leaf("source", el("p.notice", source) if source else None)]
        if step.thinking.strip():
            thinking = (
                without_middle(step.thinking, self._look.limit) if step.reply and not self._look.live else step.thinking
            )
            parts.append(
                group("thinking", fold("details.line", "Thoughts", slot()), self._prose(step, "thinking", thinking))
            )
        if step.text.strip():
            parts.append(group("text", slot(), self._prose(step, "text", step.text)))
        return group(step.key, slot("div.step"), parts) if any(parts) else None

    def _prose(self, step: Step, channel: str, text: str) -> list[Block]:
        if step.reply is None and self._state.active:
            return self._streams[channel].blocks(text)
        return [Block("0", self._look.prose(text))]

    def _child(self, call: Call) -> Block | None:
        child = call.child
        if child is None:
            return None
        if call.key not in self._children or self._children[call.key]._state is not child:
            self._children[call.key] = Transcript(child, self._look)
        facts = dotted(wording.status(child)[1], child.started.agent, wording.model_name(child), wording.chip(child))
        message = wording.ending(child)
        parts = [Block("facts", el("p.quiet", dotted(facts, message))), self._children[call.key].block()]
        return group("child", slot("div.child", role="group", aria_label="Sub-agent"), parts)


def checklist(card: TaskCard, *, still: bool = False) -> Html:
    rows = [
        el(
            "li",
            el("span.glyph", GLYPHS[task.status], role="img", aria_label=task.status.replace("_", " ")),
            " ",
            el("span.task", with_code(task.title)),
            [" ", el("i.badge", "unfinished")] if card.unfinished and task.is_open else None,
            data_status=task.status,
        )
        for task in card.tasks
    ]
    selector = "ul.checklist" if still or card.unfinished else "ul.checklist.moving"
    # The glyphs are the bullets, also in an untrusted notebook, which keeps only inline styles.
    return el(selector, rows, aria_label="Tasks", style="list-style-type:none")


def _turns(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    start = 0
    for index, item in enumerate(items):
        if type(item) is Message and item.said.kind == "request":
            yield items[start:index]
            start = index
    yield items[start:]


def _stands_out(item: Item) -> bool:
    if isinstance(item, Notice):
        return isinstance(item.event, events.Noticed | events.Reverted)
    if not isinstance(item, Call):
        return not isinstance(item, Step)
    if item.outcome is None or item.child or item.outcome.status == "suggested" or item.outcome.new_cell:
        return True
    has_edited = item.outcome.status == "ok" and item.proposal is not None and item.proposal.effect == "write"
    return has_edited or any(isinstance(display, Image) for display in item.outcome.displays)


def _changed_variables(items: Sequence[Item]) -> Html | None:
    outcomes = [item.outcome for item in items if isinstance(item, Call) and item.outcome]
    names = {change.name: None for outcome in outcomes for change in outcome.variables}
    return el("p.changes", "Variables changed: ", el("code", ", ".join(names))) if names else None
