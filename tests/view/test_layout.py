import json
import re

from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Gate, Outcome
from mel_jupyter.view.assets import script, stylesheet
from mel_jupyter.view.blocks import Block, patch, to_html
from mel_jupyter.view.diff import diff_html
from mel_jupyter.view.highlight import highlighted
from mel_jupyter.view.layout import Layout
from mel_jupyter.view.previews import Look
from mel_jupyter.view.text import visible
from tests.view.story import Page, Story, edit, snippet


def live(state, blobs=None):
    return Layout(state, Look(blobs, live=True, limit=100))


def buttons(state):
    return re.findall(r"<button[^>]*>([^<]*)", to_html(live(state).block()))


def patched(old, changes):
    """What js/patch.js does."""
    children = old.children if old else ()
    if "children" in changes:
        by_key = {child.key: child for child in children}
        rest = (patched(by_key.get(child["key"]), child) for child in changes["children"])
        children = (*children[: changes["kept"]], *rest)
    return Block(changes["key"], changes.get("html") or old.html, children)


MOVES = {
    "stream": lambda story: story.tell(e.StepStarted(), e.Fragment(channel="text", text="Half")),
    "act": lambda story: story.act(snippet("x = 1"), "Working.", output="out"),
    "edit": lambda story: story.act(edit("-a", "+b")),
    "ask": lambda story: story.ask(snippet("y = 2")),
    "plan": lambda story: story.tasks(Load="in_progress"),
    "tick": lambda story: story.tasks(Load="completed"),
    "steer": lambda story: story.tell(e.Said(kind="steering", text="Hurry")),
    "stop": lambda story: story.tell(e.Ended(status="stopped"), e.Resumed()),
    "again": lambda story: story.tell(e.Ended(status="completed"), e.Resumed(), e.Said(kind="request", text="More")),
}


@given(st.lists(st.sampled_from(sorted(MOVES)), max_size=25), st.integers(1, 5))
def test_patches_always_add_up_to_a_fresh_drawing(moves, every):
    story, shown, page = Story(), None, None
    layout = live(story.state)

    def draw(always=False):
        nonlocal shown, page
        if always or len(story.events) % every == 0:
            block = layout.block()
            page, shown = patched(page, patch(shown, block)), block

    story.listeners.append(draw)
    for move in moves:
        MOVES[move](story)
    story.end(status="stopped")
    draw(always=True)
    assert to_html(page) == to_html(live(story.state).block())


def test_a_step_costs_the_page_as_much_late_in_a_run_as_early(story):
    layout, sizes = live(story.state), []
    shown = layout.block()
    for _ in range(400):
        story.act(snippet("x = 1"), "Working.", output="out")
        shown, before = layout.block(), shown
        sizes.append(len(json.dumps(patch(before, shown))))
    assert max(sizes) < 5000


@given(
    st.text(st.sampled_from([*"ab \t\n'\"#<&\\\r\0\x1b\u202e\u200b\u00a0\ufe0fé日"])),
    st.sampled_from(["python", "bash", "?"]),
)
def test_highlighting_shows_every_character(code, language):
    shown = Page(highlighted(code, language)).text
    assert shown == visible(code)
    assert not set(shown) & set("\r\0\x1b\u202e\u200b\u00a0\ufe0f")


@given(st.lists(st.tuples(st.sampled_from("+- "), st.text("ab (),'\"#\u202e\r", max_size=12)), min_size=1))
def test_a_diff_shows_every_line_as_it_is(rows):
    shown = Page(diff_html(edit(*(sign + text for sign, text in rows)).diff)).text.split("\n")[:-1]
    expected = [f"{sign.replace('-', '−')} {visible(text)}" for sign, text in rows]
    assert [re.sub(r"^ *\d+ ", "", line) for line in shown] == expected


def test_a_diff_has_line_numbers_colours_and_changed_words():
    html = diff_html(edit(" def f():", "-    return old + x", "+    return new + x", "+    pass", " y", start=11).diff)
    assert [line[:4] for line in Page(html).text.splitlines()] == ["11  ", "12 −", "12 +", "13 +", "14  "]
    assert re.findall("<mark>(.*?)</mark>", html) == ["old", "new"]
    assert '<span class="mel-k">return</span>' in html


def test_a_huge_diff_keeps_every_line_on_its_own_side():
    lines = [f"{'--++ '[number % 5]}<line {number}> \u202e" for number in range(10_000)]
    html = diff_html(edit(*lines).diff)
    for tag, sign in (("ins", "+"), ("del", "-")):
        shown = Page("".join(re.findall(f"<{tag}>.*?</{tag}>", html, re.DOTALL))).text.splitlines()
        assert [line[8:] for line in shown] == [visible(line[1:]) for line in lines if line[0] == sign]


def test_an_approval_is_never_shortened_or_folded(story):
    story.ask(snippet("x = 1\n" * 500 + "remove_everything()").model_copy(update={"details": {"Why": "long " * 500}}))
    page = Page(to_html(live(story.state).block()))
    assert page.unfolded.count("x = 1") >= 500 and "remove_everything()" in page.unfolded
    assert page.unfolded.count("long") == 500 and "501 lines" in page.unfolded


def test_buttons_are_offered_only_where_they_apply():
    code, change, download, done = Story(), Story(), Story(), Story()
    code.ask(snippet("x"))
    change.ask(edit("+x"))
    download.tell(e.Asked(gate=Gate(id="g", kind="download", text="2 GB")))
    assert buttons(code.state) == ["Approve", "Edit", "Deny", "Stop"]
    assert buttons(change.state) == ["Approve", "Always allow", "Deny", "Stop"]
    assert buttons(download.state) == ["Approve", "Deny", "Stop"]
    assert buttons(code.end(status="paused")) == ["Send", "Continue"]
    assert buttons(done.act(edit("+x")).end("Ok.")) == ["Send", "Undo"]
    assert buttons(done.tell(e.Reverted(direction="undo")).state) == ["Send", "Redo"]


def test_a_retry_counts_down_and_a_download_has_a_bar(story):
    retry = e.Retrying(reason="Rate limited.", wait=30)
    assert "Rate limited · trying again in 20 s" in to_html(live(story.tell(retry).state).block(retry.time + 10))
    story.tell(e.Progress(text="Downloading", share=0.25))
    assert '<progress value="0.250"' in to_html(live(story.state).block())


def test_what_each_widget_saves_is_small():
    assert len(script()) + len(stylesheet(live=True)) < 32_000


def test_names_in_backticks_are_code_in_tasks_and_never_markup():
    story = Story().tasks(**{"Load `<b>.csv`": "completed"})
    assert to_html(live(story.state).block()).count("Load <code>&lt;b&gt;.csv</code>") == 2


def test_a_call_that_could_not_be_prepared_says_why_without_unfolding():
    story = Story()
    key = story.step(tool="edit_file")
    story.tell(e.CallFinished(call=key, outcome=Outcome(status="error", output="There is no a.py.")))
    assert "edit_file · failed · There is no a.py." in Page(to_html(live(story.state).block())).unfolded
