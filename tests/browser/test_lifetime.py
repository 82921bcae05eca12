"""A card through steering, its end, saving, restarts and reloads."""

import threading

import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.support.kernel import LINES
from tests.support.lab import tasks
from tests.support.server import call, reply

pytestmark = pytest.mark.browser
PRICES = "Fares rose from $8 to $11, with $R^2=0.4$."


def expect_the_record(card):
    expect(card.get_by_role("list", name="Tasks").locator("li")).to_have_count(1)
    expect(card).to_contain_text("✓ Completed Load (1/1)")
    expect(card.locator("ins")).to_contain_text("fare = 8")
    expect(card).to_contain_text("Fares rose from $8 to $11, with")
    expect(card).to_contain_text("<script>window.ran = true</script>")
    expect(card.locator("img, mjx-container")).to_have_count(0)


def test_the_record_survives_saving_a_restart_a_reload_distrust_and_export(open_notebook, server, browser):
    answer = f"{PRICES}\n\n<script>window.ran = true</script> ![chart]({server.url}/chart.png)"
    server.script(reply(call("write_file", path="fare.py", content="fare = 8\n"), tasks("completed")), reply(answer))
    book = open_notebook("%%agent\nGo").run_all()
    book.button("Approve").click()
    book.wait_until_idle()
    expect(book.button("Undo")).to_be_visible()
    expect_the_record(book.card)
    expect(book.card.locator("math")).to_have_count(1)

    saved = book.save()
    [output] = saved.cells[1].outputs
    assert set(output.data) == {"text/html", "text/plain"}
    assert "<button" not in output.data["text/html"]

    book.reload()
    expect(book.button("Undo")).to_be_visible()
    book.restart()
    expect(book.card.get_by_role("button")).to_have_count(0)
    expect_the_record(book.card)
    book.save()
    book.reload()
    expect_the_record(book.card)
    expect(book.card.locator("math")).to_have_count(1)

    # A copy that differs has no signature, and so loses its styles.
    copy = book.path.with_name("untrusted.ipynb")
    copy.write_text(book.path.read_text().replace("%load_ext", "# %load_ext"))
    untrusted = book.lab.open(book.page, copy)
    expect(untrusted.card).to_contain_text("✓ Completed Load (1/1)")
    expect(untrusted.output(1).locator("style")).to_have_count(0)
    expect(untrusted.card.locator("ins")).to_have_text("1 + fare = 8")

    saved.metadata.pop("widgets", None)
    exported = browser.new_page()
    exported.set_content(HTMLExporter().from_notebook_node(saved)[0])
    expect_the_record(exported.locator(".mel"))
    expect(exported.locator(".mel math")).to_have_count(1)
    assert not exported.evaluate("window.ran") and not book.page.evaluate("window.ran")
    exported.close()


@pytest.mark.parametrize("line", LINES)
def test_a_reload_brings_back_an_approval_which_resolves_exactly_once(open_notebook, server, line):
    server.script(reply(call("run_command", command="echo once >> count.txt")), reply("Counted."))
    book = open_notebook("%%agent\nGo", line=line).run_all()
    expect(book.button("Approve")).to_be_visible()
    book.save()

    book.reload()
    book.button("Approve").evaluate("button => { button.click(); button.click(); }")

    expect(book.card).to_contain_text("Counted.")
    expect(book.card.get_by_text("%mel show writes the record again")).to_be_visible()
    assert (book.folder / "count.txt").read_text().split() == ["once"]
    assert len(server.requests) == 2


def test_a_card_whose_kernel_has_gone_says_so_and_the_run_resumes(open_notebook, server):
    server.script(reply(tasks("completed"), call("run_python", code="n = 1")), reply("Set."))
    book = open_notebook("%%agent\nGo", "%mel resume")
    book.run(0)
    book.run(1)
    expect(book.button("Approve")).to_be_visible()

    book.restart()

    expect(book.output(1)).to_contain_text("%mel resume")
    expect(book.output(1).get_by_role("button", name="Approve")).to_have_count(0)
    book.run(0)
    book.run(2)
    book.output(2).get_by_role("button", name="Approve").click()
    expect(book.output(2)).to_contain_text("Set.")


def test_steering_send_undo_and_redo_stay_in_one_card(open_notebook, server):
    streaming = threading.Event()
    server.script(
        reply("Looking.", call("list_dir"), hold=streaming),
        reply("In euros."),
        reply(call("run_python", code="price = 9")),
        reply("Changed."),
    )
    book = open_notebook("price = 8", "%%agent\nPrice it", "print(price)").run_all()
    expect(book.card).to_contain_text("Looking.")
    book.message.fill("use euros")
    book.message.press("Enter")
    expect(book.card.locator(".mel-said")).to_contain_text("use euros")
    streaming.set()
    expect(book.output(3)).to_have_text("8")
    assert "use euros" in server.requests[1].text

    book.message.fill("make it 9")
    book.button("Send").click()
    book.button("Approve").click()
    expect(book.card).to_contain_text("Changed.")
    expect(book.card.locator(".mel-changes")).to_contain_text("price")
    book.button("Undo").click()
    expect(book.card).to_contain_text("Undone: price")
    book.button("Redo").click()
    expect(book.card).to_contain_text("Redone: price")
    book.run(3)

    expect(book.output(3)).to_have_text("9")
    expect(book.panel.locator(".mel")).to_have_count(1)
    expect(book.card).not_to_contain_text("Price it")
    [output] = book.save().cells[2].outputs
    assert "> make it 9" in output.data["text/plain"] and "Redone: price" in output.data["text/plain"]


def test_open_tasks_end_unfinished_with_nothing_moving(open_notebook, server):
    server.script(reply(tasks("completed", "in_progress", "cancelled")), reply("That is all."), reply("Really."))
    book = open_notebook("%%agent\nGo").run_all()

    expect(book.status).to_contain_text("Unfinished")
    expect(book.card.locator("[data-status=in_progress]")).to_contain_text("unfinished")
    expect(book.card).to_contain_text("☰ 1/2")
    assert book.card.evaluate("card => card.getAnimations({subtree: true}).length") == 0


def test_a_step_unfolds_and_a_replayed_run_can_be_asked_again(open_notebook, server):
    server.script(reply("First answer."), reply("Second answer."))
    book = open_notebook("%%agent\nAn unusual request").run_all()
    book.card.get_by_text("1 round-trip").click()
    book.card.get_by_text("Step 1").click()
    detail = book.card.locator("[data-step]")
    expect(detail).to_contain_text("An unusual request")
    expect(detail).to_contain_text("First answer.")
    assert "An unusual request" not in str(book.save().cells[1].outputs)

    book.restart()
    book.run_all()
    expect(book.card.locator(".mel-badge")).to_have_text("Replayed")
    book.button("Ask again").click()

    expect(book.output(1)).to_contain_text("Second answer.")


def test_a_suggestion_runs_when_it_is_pressed(open_notebook, server):
    server.script(reply(call("write_file", path="idea.txt", content="idea\n")), reply("Press it."))
    book = open_notebook("%%agent --ask\nWhat now?").run_all()
    expect(book.button("Apply")).to_be_visible()
    assert not (book.folder / "idea.txt").exists()

    book.button("Apply").click()

    expect(book.button("Undo")).to_be_visible()
    assert (book.folder / "idea.txt").read_text() == "idea\n"


@pytest.mark.parametrize("line", LINES)
def test_a_background_card_takes_clicks_while_other_cells_run(open_notebook, server, line):
    server.script(
        reply(call("write_file", path="go", content="")), reply(call("run_python", code="print('its')")), "Ok."
    )
    waits = "import asyncio, os\nprint('mine')\nwhile not os.path.exists('go'):\n    await asyncio.sleep(0.02)"
    boxed = "import ipywidgets\nipywidgets.VBox([run.widget])"
    book = open_notebook("%%agent --background --out run\nGo", waits, boxed, line=line).run_all()
    expect(book.output(2)).to_have_text("mine")

    book.output(1).get_by_role("button", name="Approve").click()
    expect(book.output(3)).to_contain_text("print('its')")
    book.output(3).get_by_role("button", name="Approve").click()

    for index in (1, 3):
        expect(book.output(index).locator(".mel-status")).to_contain_text("Done")
        expect(book.output(index).locator(".mel-output")).to_have_text("its")
    expect(book.output(2)).to_have_text("mine")


def test_a_card_works_on_a_page_that_was_slow_to_load_it(open_notebook, server, lab, browser):
    server.script(reply(call("run_python", code="1")), reply("Ran."))
    book = open_notebook("%%agent\nGo", page=lab.new_tab(browser))
    # anywidget's two seconds are over at once.
    book.page.evaluate("const real = AbortSignal.timeout; AbortSignal.timeout = ms => real(ms === 2000 ? 0 : ms); 0")
    book.run_all().button("Approve").click()
    expect(book.card).to_contain_text("Ran.")


def test_an_approval_arrives_even_if_the_server_drops_its_frame(open_notebook, server):
    loses_it = """
from mel_jupyter.view.surface import Surface
real, lost = Surface.send, []
def send(self, **frame):
    if frame["facts"]["status"] == "waiting" and not frame["whole"]:
        return lost.append(frame)
    real(self, **frame)
Surface.send = send"""
    streaming = threading.Event()
    server.script(reply("Again.", call("run_python", code="2"), hold=streaming), reply("Ran again."))
    book = open_notebook(loses_it, "%%agent\nGo", "print(bool(lost))").run_all()
    expect(book.card).to_contain_text("Again.")
    streaming.set()
    book.button("Approve").click()
    expect(book.output(3)).to_have_text("True")


def test_a_re_run_offers_the_snippet_as_it_was_edited_and_is_free(open_notebook, server):
    server.script(reply(call("run_python", code="rate = 1")), reply("It is set."))
    book = open_notebook("%%agent\nSet the rate", "print('rate', rate)").run_all()
    book.button("Edit").click()
    book.card.get_by_role("textbox", name="Code").fill("rate = 2")
    book.button("Approve").click()
    expect(book.output(2)).to_have_text("rate 2")

    book.restart()
    book.run_all()
    expect(book.card.locator(".mel-asking")).to_contain_text("as you edited it last time")
    expect(book.card.locator(".mel-code")).to_have_text("rate = 2")
    book.button("Approve").click()

    expect(book.output(2)).to_have_text("rate 2")
    assert len(server.requests) == 2


def test_a_long_run_is_all_there_and_in_order_after_a_reload_and_once_it_is_folded(open_notebook, server):
    looks = [reply(f"Look {number}.", call("list_dir", path=f"part{number}")) for number in range(150)]
    server.script(*looks, reply(call("run_python", code="n = 1")), reply("Set."))
    book = open_notebook(
        "import os\nfor n in range(150): os.mkdir(f'part{n}')", "%%agent --max-steps 200\nGo"
    ).run_all()
    said = [f"Look {number}." for number in range(150)]
    expect(book.button("Approve")).to_be_in_viewport()
    book.save()

    book.reload()
    expect(book.card.locator(".mel-prose")).to_have_text(said)
    expect(book.card.locator(".mel-page")).to_have_count(3)
    book.button("Approve").click()

    expect(book.card.locator(".mel-steps .mel-prose")).to_have_text(said)
    book.card.get_by_text("151 earlier steps").click()
    book.card.get_by_text("Look 100.").click()
    expect(book.card.get_by_text("Look 100.")).to_be_in_viewport()
