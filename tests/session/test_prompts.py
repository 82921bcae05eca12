"""What the model is sent: the request as typed, and the right conversation before it."""

import pytest

from tests.session.scripts import plan, python
from tests.support.server import reply

TRICKY = r"Explain {c: 0 for c in cols}, \frac{n}{2} and $n"


@pytest.fixture
def kernel(notebook, server):
    server.respond = lambda request: reply(f"Answer {len(server.requests)}.")
    return notebook()


def last_words(server):
    return server.requests[-1].body["messages"][-1]["content"].rpartition("</notebook>\n\n")[2]


def test_case_1_the_request_arrives_as_typed_through_every_door(kernel, server):
    kernel.run("n = 7")
    pasted = ">>> n + 1\n... 'it's\n  In [1]: \\"
    for cell, wanted in [
        (f"%%agent\n{TRICKY}", TRICKY),
        (f"%%agent --new\n{pasted}", pasted),
        (f"%agent --fresh {TRICKY}", TRICKY),
        ("%agent what's the mean fare?", "what's the mean fare?"),
        ("m = 1\nif m:\n    %agent and what's {n}?", "and what's {n}?"),
        (f"mel_jupyter.run({TRICKY!r}, fresh=True)", TRICKY),
    ]:
        assert kernel.run(cell).error == ""
        assert last_words(server) == wanted


def test_later_cells_continue_and_a_rerun_replaces_its_turn(kernel, server):
    kernel.run("%%agent\nfirst draft", cell_id="a")
    kernel.run("%%agent\nsecond", cell_id="b")
    assert all(text in server.requests[-1].text for text in ("first draft", "Answer 1."))
    kernel.run("%%agent\nfirst again", cell_id="a")
    assert not any(text in server.requests[-1].text for text in ("first draft", "Answer 1.", "Answer 2."))
    kernel.run("%%agent\nthird", cell_id="c")
    text = server.requests[-1].text
    assert "first draft" not in text
    assert text.index("first again") < text.index("Answer 2.") < text.index("third")
    kernel.run("%%agent --new\nfourth", cell_id="d")
    assert "Answer" not in server.requests[-1].text


def test_a_loop_in_one_cell_is_one_conversation_and_a_rerun_replaces_all_of_it(kernel, server):
    loop = "for city in ('Oslo', 'Lima'):\n    mel_jupyter.run(f'About {city}', fresh=True)"
    kernel.run(loop, cell_id="a")
    kernel.run(loop, cell_id="a")
    assert [f"Answer {n}." in server.requests[-1].text for n in (1, 2, 3)] == [False, False, True]


def test_a_new_kernel_starts_afresh_until_it_takes_up_a_completed_run(kernel, notebook, server):
    kernel.run("%agent first")
    kernel.run("%agent second")
    later = notebook()
    assert "Answer 2." in later.run("%mel resume").text
    later.run("%agent third")
    assert all(text in server.requests[-1].text for text in ("Answer 1.", "Answer 2."))
    notebook().run("%agent fourth")
    assert "Answer" not in server.requests[-1].text


def test_with_attaches_variables_and_files_and_out_binds_the_run(kernel, server, work):
    (work / "my notes.txt").write_text("Tolls are extra.")
    kernel.run("rates = {'night': 1.25}")
    kernel.run('%agent --with rates --with "my notes.txt" --out r why?')
    assert all(text in server.requests[-1].text for text in ("1.25", "Tolls are extra."))
    assert kernel.value("(r.answer, r.status, r.tasks, r.usage.requests)") == ("Answer 1.", "completed", [], 1)
    assert kernel.value("mel_jupyter.last_run().id == r.id")
    assert "Did you mean rates?" in kernel.run("%agent --with ratse why?").error
    assert len(server.requests) == 1


def test_context_shows_what_the_next_request_then_sends(kernel, server):
    server.script(reply("Counting.", python("total = 6 * 7\ntotal")))
    kernel.run("%agent --auto count")
    shown = kernel.run("%mel context").stdout
    kernel.run("%agent (your next request)")
    sent = [message["content"] for message in server.requests[-1].body["messages"]]
    assert all(paragraph in shown for text in sent for paragraph in text.split("\n\n"))
    assert all(f"── tool {name} · " in shown for name in server.requests[-1].tools)


def test_compact_summarises_now_and_a_long_conversation_is_summarised_by_itself(kernel, server):
    kernel.run("%agent first")
    server.script("We counted trips.")
    assert "We counted trips." in kernel.run("%mel compact").stdout
    kernel.run("%mel config context_tokens=8000")
    server.script("word " * 2500, "A long answer was given.")
    kernel.run("%agent second")
    assert "We counted trips." in server.requests[-1].text
    assert "Answer 1." not in server.requests[-1].text
    kernel.run("%agent third")
    assert "A long answer was given." in server.requests[-1].text
    assert "word word" not in server.requests[-1].text


def test_workspace_instructions_and_agents_narrow_and_never_widen(kernel, server, work, tmp_path):
    (work / "AGENTS.md").write_bytes("Prices are in €, as in Köln.\r\n".encode("cp1252"))
    (work / "agents").mkdir()
    front = "---\r\ndescription: Checks\r\nauto: true\r\ntools: run_python, sequentialthinking\r\n---\r\nBe brief."
    (work / "agents/critic.md").write_text(front, "utf-8-sig")
    (tmp_path / "private.md").write_text("not for the model")
    (work / "agents/linked.md").symlink_to(tmp_path / "private.md")
    server.script(reply(python("x = 1")))
    assert "needs approval" in kernel.run("%agent --as critic check").error
    assert server.requests[0].tools == ["update_tasks", "run_python"]
    assert all(text in server.requests[0].text for text in ("Prices are in €, as in Köln.", "Be brief."))
    assert "Did you mean critic?" in kernel.run("%agent --as critik check").error
    assert "links to" in kernel.run("%agent --as linked check").error


def test_mistakes_get_one_short_line(kernel):
    for cell, advice in [
        ("%agent --atuo hi", "Did you mean --auto?"),
        ("%agent --auto", "There is no request"),
        ("%mel resum", "Did you mean resume?"),
        ("%mel resume", "no run to resume"),
        ("%mel show 1999", "No run matches"),
        ("%mel config max_steps=none", "max_steps"),
        ("%mel config max_step=3", "Did you mean max_steps?"),
        ("%mel compact", "no conversation"),
        ("%mel rules revoke 1", "no rule 1"),
    ]:
        error = kernel.run(cell).error
        assert advice in error
        assert "\n" not in error


def test_help_and_completion(kernel):
    def matches(code):
        return kernel.client.complete(code, reply=True, timeout=60)["content"]["matches"]

    assert "%mel resume [RUN] [--auto]" in kernel.run("%mel").stdout
    page = kernel.client.execute("%%agent?", reply=True, timeout=60)["content"]["payload"][0]["data"]["text/plain"]
    assert "--max-steps N" in page
    assert "--background" in matches("%%agent --b")
    assert "--auto" in matches("%agent --a")
    assert "resume" in matches("%mel res")
    assert "--auto" in matches("%mel resume --")


def test_config_is_saved_only_when_asked(kernel, home):
    (home / "config.toml").write_text("# mine\nshare = 'schema'\n")
    kernel.run("%mel config event_cap=9")
    kernel.run("%mel config max_steps=7 --save")
    assert (home / "config.toml").read_text() == "# mine\nshare = 'schema'\nmax_steps = 7\n"
    listing = kernel.run("%mel config").stdout
    assert "event_cap = 9" in listing
    assert "api_key = *****" in listing


def test_a_paused_run_keeps_its_request_and_its_plan_through_compact(kernel, server):
    server.script(reply(plan("in_progress"), python("x = 1")), "We began.", reply(plan("completed")))
    kernel.run("%agent set x, exactly so")
    kernel.run("%mel compact")
    assert kernel.run("%mel resume --auto").error == ""
    assert all(text in server.requests[2].text for text in ("We began.", "set x, exactly so", "[in_progress] T1"))
    assert not kernel.value("'x' in globals()")


def test_running_a_play_cell_again_closes_its_player(kernel):
    kernel.run("%agent first")
    kernel.run("%mel export -o first.jsonl")
    plays = [kernel.run("%mel play first.jsonl", cell_id="p") for _ in range(2)]
    opened = {content["comm_id"] for content in plays[0].contents("comm_open")}
    assert {content["comm_id"] for content in plays[1].contents("comm_close")} == opened != set()


def test_a_summary_goes_when_a_run_behind_it_is_undone(kernel, server):
    server.script(reply(python("x = 1")), "Set.", "Fine.", "Summary one.", "Summary two.")
    kernel.run("%agent --auto --out first set x")
    kernel.run("%agent more")
    kernel.run("%mel compact")
    kernel.run(f"%mel undo {kernel.value('first.id')}")
    context = kernel.run("%mel context").stdout
    assert ("pressed undo" in context, "Summary one." in context) == (True, False)
    kernel.run("%mel compact")
    assert "Summary two." in kernel.run("%mel context").stdout


def test_a_summary_goes_when_any_cell_behind_it_is_run_again_and_a_new_one_holds(kernel, server):
    kernel.run("%agent first", cell_id="a")
    for summary in ("Summary one.", "Summary two."):
        kernel.run("%agent more")
        server.script(summary)
        kernel.run("%mel compact")
    kernel.run("%agent first, corrected", cell_id="a")
    context = kernel.run("%mel context").stdout
    assert ("first, corrected" in context, "Summary two." in context) == (True, False)
    server.script("Summary three.")
    kernel.run("%mel compact")
    context = kernel.run("%mel context").stdout
    assert ("first, corrected" in context, "Summary three." in context) == (False, True)
