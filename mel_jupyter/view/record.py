"""A run as static output, which needs no kernel and no script."""

from collections.abc import Iterator
from dataclasses import replace
from textwrap import indent

from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.state import Call, RunState, Step, TaskCard
from mel_jupyter.view import lines, wording
from mel_jupyter.view.assets import stylesheet
from mel_jupyter.view.blocks import Block, group, to_html
from mel_jupyter.view.layout import ROOT, Layout
from mel_jupyter.view.markup import Html, el, join
from mel_jupyter.view.previews import Look
from mel_jupyter.view.text import one_line, plain

_RESULT_CHARACTERS = 30_000
"""Shared among a record's results, so that a long run does not bloat its notebook. The journal has them all."""
_PAGE_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def record_html(state: RunState, look: Look) -> str:
    return styled(Layout(state, record_look(state, look)).block())


def record_look(state: RunState, look: Look) -> Look:
    calls = sum(not wording.writes_tasks(call) for call in state.all_calls())
    return replace(look, live=False, limit=min(6000, max(300, _RESULT_CHARACTERS // max(1, calls))))


def styled(card: Block) -> Html:
    return join(el("style", Html(stylesheet())), to_html(card))


def page_html(state: RunState, blobs: Blobs) -> str:
    """One file that stands alone, with the request and every result in full."""
    request = Block("request", el("p.said", el("b", "You "), state.started.prompt, dir="auto"))
    title = one_line(state.started.prompt) or "Agent run"
    head = el(
        "head",
        el("meta", charset="utf-8"),
        el("meta", http_equiv="Content-Security-Policy", content=_PAGE_POLICY),
        el("meta", name="viewport", content="width=device-width, initial-scale=1"),
        el("meta", name="color-scheme", content="light dark"),
        el("title", title),
    )
    card = styled(group("card", ROOT, [request, *Layout(state, Look(blobs)).parts()]))
    body = el("body", el("main", card, style="max-width:60rem;margin:2rem auto;padding:0 1rem"))
    return "<!doctype html>\n" + el("html", head, body, lang="en")


def record_text(state: RunState) -> str:
    return plain("\n".join([lines.status_line(state), *_transcript(state), *lines.closing_lines(state)]))


def _transcript(state: RunState) -> Iterator[str]:
    limit = max(100, 10_000 // max(1, len(state.calls)))
    for item in state.items:
        match item:
            case Step():
                yield from filter(None, (wording.change_of_source(state, item), item.text.strip()))
            case TaskCard() if item.tasks:
                yield from ("Tasks", *lines.task_lines(item))
            case Call():
                yield from filter(None, [lines.call_line(state, item)])
                if item.proposal and not lines.is_quiet(item):
                    yield from lines.proposal_lines(item.proposal, limit)
                    yield from lines.last_output(item, limit)
                if item.child:
                    yield indent(record_text(item.child), "    │ ")
                yield from lines.result_lines(item, limit)
            case _:
                yield from lines.fixed_lines(state, item)
