"""The usage summary, which unfolds to the totals, a chart of the context's size, and each step."""

from collections.abc import Sequence

from mel_jupyter.engine.messages import Reply
from mel_jupyter.engine.state import RunState, Step
from mel_jupyter.view import wording
from mel_jupyter.view.blocks import Block, group, slot
from mel_jupyter.view.markup import Html, el, fold
from mel_jupyter.view.text import count, dollars, dotted, duration

_CHART_HEIGHT = 48
_MOST_BARS = 100


class UsageSummary:
    def __init__(self, state: RunState, unfolds_steps: bool) -> None:
        self._state = state
        self._unfolds_steps = unfolds_steps
        self._rows: list[Block] = []
        self._drawn: tuple[object, Block] | None = None

    def block(self) -> Block | None:
        state = self._state
        if not state.steps:
            return None
        version = (state.steps[-1].key, state.usage, state.saved, state.ended)
        if self._drawn is None or self._drawn[0] != version:
            parts = [Block("totals", _totals(state)), Block("chart", _chart(state.steps)), self._steps()]
            self._drawn = version, group("usage", fold("details.line.usage", wording.usage_line(state), slot()), parts)
        return self._drawn[1]

    def _steps(self) -> Block | None:
        if not self._unfolds_steps:
            return None
        # Only the last step that was drawn can have changed since.
        del self._rows[-1:]
        self._rows += map(_step_row, self._state.steps[len(self._rows) :])
        return group("steps", slot("div.scroll"), self._rows)


def _totals(state: RunState) -> Html:
    usage = state.usage
    facts = {
        "Input tokens": f"{usage.input_tokens:,}",
        "Cached tokens": f"{usage.cached_tokens:,}",
        "Output tokens": f"{usage.output_tokens:,}",
        "Cost": "not known" if usage.cost is None else dollars(usage.cost),
        "Time": duration(state.seconds),
        "Run": state.id,
    }
    return el("dl", ((el("dt", name), el("dd", fact)) for name, fact in facts.items()))


def _chart(steps: Sequence[Step]) -> Html:
    size = -(-len(steps) // _MOST_BARS)
    bins = [steps[start : start + size] for start in range(0, len(steps), size)]
    peak = max(step.tokens for step in steps)
    width = min(20, 400 // len(bins))
    bars, marks = "", ""
    for index, members in enumerate(bins):
        tall = max(1, round((_CHART_HEIGHT - 8) * max(step.tokens for step in members) / max(1, peak)))
        bars += f"M{index * width} {_CHART_HEIGHT}v-{tall}h{width - 1}v{tall}z"
        if any(step.compacted for step in members):
            marks += f"M{index * width + width // 2} {_CHART_HEIGHT - tall - 1}l-4-6h8z"
    compactions = sum(step.compacted for step in steps)
    caption = dotted(
        f"Context by step, up to {count(peak, 'token')}", f"▼ {count(compactions, 'compaction')}" if marks else ""
    )
    paths = el("path", d=bars), el("path.compacted", d=marks)
    box = f"0 0 {width * len(bins)} {_CHART_HEIGHT}"
    return el(
        "div.chart",
        el("svg", paths, viewBox=box, height=_CHART_HEIGHT, role="img", aria_label=caption),
        el("p", caption),
    )


def _step_row(step: Step) -> Block:
    reply = step.reply
    summary = dotted(
        f"Step {step.number}",
        count(step.tokens, "token"),
        "after a compaction" if step.compacted else "",
        ", ".join(call.name for call in reply.calls) if reply else "",
        reply.source if reply and reply.source != "model" else "",
    )
    # A new key makes the page drop what it fetched before the reply came, or before a player went back.
    key = f"{step.key} replied" if reply else step.key
    return Block(key, fold("details.line", summary, el("div", data_fetched=True), data_step=step.number))


def step_detail(sent: str, reply: Reply | None) -> Html:
    """What the model was sent and what it returned. The page asks for this when a step is unfolded."""
    parts = [reply.thinking, reply.text, *(f"{call.name}({call.arguments})" for call in reply.calls)] if reply else []
    returned = "\n\n".join(part for part in parts if part) or "(nothing)"
    return el(
        "div",
        el("p.title", "Sent"),
        el("pre.output", sent),
        el("p.title", "Returned"),
        el("pre.output", returned),
    )
