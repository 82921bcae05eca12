import json

import pytest

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import ChangedCell, Image, Proposal, Table, VariableChange
from mel_jupyter.engine.fold import apply
from mel_jupyter.engine.tasks import Task
from mel_jupyter.view.previews import Look
from mel_jupyter.view.record import page_html, record_html, record_text
from mel_jupyter.view.runs import listed, runs_bundle
from tests.view.story import Page, Story, edit, snippet

MARKUP = '"><img src=x onerror=alert(1)><script>alert(1)</script> data-slot>'


def both_forms(state, blobs):
    return Page(record_html(state, Look(blobs))).text, record_text(state)


def test_both_forms_hold_the_tasks_their_lines_the_diff_and_the_answer(story, blobs):
    story.tasks(Load="in_progress", Clean="pending", Plot="cancelled").act(edit("-a = 1", "+a = 2", start=12))
    state = story.tasks(Load="completed", Clean="completed", Plot="cancelled").end("All tidy.")
    for text in both_forms(state, blobs):
        for expected in ("✓ Completed Load (1/2)", "✓ Completed Clean (2/2)", "☰ 2/2", "✕ Plot", "a = 2", "All tidy."):
            assert expected in text
        assert "Fix the fares" not in text and "update_tasks" not in text
    page = Page(record_html(state, Look(blobs)))
    assert [found["data-status"] for tag, found in page.elements if tag == "li"] == ["completed"] * 2 + ["cancelled"]
    assert not page.tags & {"script", "button", "textarea", "input"}


def test_the_tasks_card_comes_before_the_later_calls_of_its_reply(story):
    calls = [{"id": name, "name": name, "arguments": "{}"} for name in ("update_tasks", "grep")]
    story.tell(e.StepStarted(), e.Replied(reply={"calls": calls}))
    text = record_text(story.tell(e.TasksWritten(call="1.0", tasks=(Task(title="Load", status="completed"),))).state)
    assert text.index("Tasks") < text.index("✓ Completed Load") < text.index("grep")


def test_the_users_later_messages_are_shown_and_the_engines_are_not(story, blobs):
    story.tell(*(e.Said(kind=kind, text=f"a {kind}!") for kind in ("steering", "note", "reminder", "request")))
    for text in both_forms(story.end("Ok."), blobs):
        assert "a steering!" in text and "a request!" in text
        assert "a note!" not in text and "a reminder!" not in text


def test_text_from_anywhere_stays_text(blobs):
    story = Story(MARKUP, model=MARKUP, agent=MARKUP, notebook=MARKUP)
    story.tasks(**{MARKUP: "completed"}).tell(e.Noticed(text=MARKUP), e.Said(kind="steering", text=MARKUP))
    cell = ChangedCell(row=MARKUP, column=MARKUP, before=MARKUP, after=MARKUP)
    story.act(
        snippet(MARKUP).model_copy(update={"title": MARKUP, "details": {MARKUP: MARKUP}}),
        output=MARKUP,
        summary=MARKUP,
        new_cell=MARKUP,
        variables=(VariableChange(name=MARKUP, kind="made", summary=MARKUP, cells=(cell,)),),
        displays=(
            Table(html=f"<table><tr><td style='background:url(x)' class='mel-gate'>{MARKUP}</table></div>", text=""),
            Image(blob=blobs.put(b"x"), media_type=MARKUP),
            Image(blob="../../secret", media_type="image/png"),
        ),
    )
    story.act(edit("+" + MARKUP, path=MARKUP))
    answer = (
        f"{MARKUP} [a](javascript:alert(1)) ![b](https://example.org/b.png) $\\text{{{MARKUP}}}$\n```{MARKUP}\nx\n```"
    )
    state = story.end(answer, "failed", message=MARKUP)
    for html in (
        record_html(state, Look(blobs)),
        page_html(state, blobs),
        runs_bundle([listed(state)], 1)["text/html"],
    ):
        page = Page(html)
        assert MARKUP in page.text
        assert not page.tags & {"img", "script", "a"}
        assert not [name for _, found in page.elements for name in found if name.startswith("on")]
        assert "url(x)" not in html and html.count("<div") == html.count("</div>")


def test_a_long_run_is_small_and_shows_only_its_plan_changes_and_answer(story, blobs):
    story.tasks(Load="in_progress").act(edit("+kept = True"))
    story.act(snippet("plot()"), displays=(Image(blob=blobs.put(b"png"), media_type="image/png", alt="Fares"),))
    for number in range(80):
        changed = VariableChange(name="df", kind="changed", summary="1 value changed")
        output = f"<row {number}> & more\n" * 500
        story.act(snippet(f"work({number})"), f"Narration {number}. " * 20, output=output, variables=(changed,))
    state = story.tasks(Load="completed").end("The answer.")

    html = record_html(state, Look(blobs))

    assert len(json.dumps([html, record_text(state)])) < 200_000
    page = Page(html)
    for expected in ("✓ Completed Load (1/1)", "kept = True", "Variables changed: df", "The answer."):
        assert expected in page.unfolded
    assert "Narration 40" in page.text and "Narration" not in page.unfolded and len(page.unfolded) < 500
    assert ("img", {"src": "data:image/png;base64,cG5n", "alt": "Fares"}) in page.elements
    assert Page(page_html(state, blobs)).text.count("<row 79>") == 500


def test_replayed_and_scripted_replies_are_marked(story, blobs):
    story.step("One.", source="replayed", tokens=990)
    story.step("Two.", source="scripted")
    for text in both_forms(story.end("Three."), blobs):
        for expected in ("Replayed 1 of 3 steps", "Scripted replies", "model answers from here", "saved 1,000 tokens"):
            assert expected in text


def test_the_chart_marks_compactions(story, blobs):
    story.step("One.", tokens=7000)
    story.tell(e.Compacted())
    assert "up to 7,000 tokens · ▼ 1 compaction" in Page(record_html(story.end("Two."), Look(blobs))).text


@pytest.mark.parametrize(("started", "expected"), [(True, "outcome unknown"), (False, "not run")])
def test_a_call_cut_off_by_a_kill_is_not_shown_as_running(story, blobs, started, expected):
    key = story.propose(snippet("work()"))
    state = story.tell(*[e.CallStarted(call=key)] * started).end(status="paused", cause="killed")
    assert all(expected in text and "Ended with its kernel" in text for text in both_forms(state, blobs))
    assert "spinner" not in record_html(state, Look(blobs))


def test_a_read_is_one_line_and_a_progress_bar_keeps_its_last_state(story, blobs):
    story.act(Proposal(effect="read", title="Read a.csv"), output="1,2,3", summary="1 line")
    page = Page(record_html(story.act(snippet("go()"), output="10%\r\x1b[32m100%\x1b[0m\r\n").end(), Look(blobs)))
    assert "Read a.csv · 1 line" in page.unfolded and "1,2,3" not in page.unfolded
    assert "100%" in page.unfolded and "10%" not in page.text and "[32m" not in page.text


def test_the_text_form_has_the_end_of_what_was_printed(story):
    text = record_text(story.act(snippet("go()"), output="".join(f"row {n}\n" for n in range(30))).end())
    assert "│ …\n    │ row 20\n" in text and "│ row 29" in text and "row 19" not in text


def test_a_command_that_is_in_its_title_is_shown_once_and_a_short_snippet_is_shown(story, blobs):
    command = snippet("wc -l").model_copy(update={"effect": "command", "title": "Run wc -l"})
    text = Page(record_html(story.act(command).act(snippet("on")).end(), Look(blobs))).text
    assert text.count("wc -l") == 1 and "Run Pythonon" in text


def test_the_run_log_keeps_the_checklist_after_a_follow_up_that_has_none(story):
    state = story.tasks(Load="completed").end()
    apply(state, e.Said(kind="request", text="Thanks"))
    assert "✓ Load" in runs_bundle([listed(state)], 1)["text/plain"]


def test_the_run_log_has_each_checklist_and_how_to_continue(story):
    bundle = runs_bundle(
        [listed(story.tasks(Load="completed", Plot="pending").end(status="paused", cause="killed"))], 30
    )
    for text in (Page(bundle["text/html"]).text, bundle["text/plain"]):
        for expected in ("The latest 1 of 30 runs", "Ended with its kernel", "○ Plot", "☰ 1/2", "%mel resume run-1"):
            assert expected in text
    assert "No runs" in runs_bundle([], 0)["text/plain"]
