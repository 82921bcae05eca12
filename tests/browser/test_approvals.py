import threading

import pytest
from playwright.sync_api import expect

from tests.support.kernel import LINES
from tests.support.lab import tasks
from tests.support.server import call, reply, stalled

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("line", LINES)
def test_run_all_waits_for_a_click_and_then_carries_on_in_order(open_notebook, server, line):
    server.script(
        reply(tasks("in_progress", "pending"), call("run_python", code="total = 12")),
        reply(tasks("completed", "completed")),
        reply("It is 12."),
    )
    cells = "total = 0", "%%agent\nSet it", "print(total)", "import ipykernel; print('line', ipykernel.version_info[0])"
    book = open_notebook(*cells, line=line).run_all()
    checklist = book.card.get_by_role("list", name="Tasks")
    expect(book.status).to_contain_text("Waiting for you")
    expect(checklist.locator("li").first).to_have_attribute("data-status", "in_progress")
    expect(book.card).to_contain_text("☰ 0/2")
    expect(book.output(3)).to_be_empty()

    book.button("Approve").click()

    expect(book.output(3)).to_have_text("12")
    expect(book.output(4)).to_have_text(f"line {line[-1]}")
    expect(checklist.locator("[data-status=completed]")).to_have_count(2)
    expect(checklist).to_have_count(1)
    expect(book.card.locator(".mel-completed")).to_have_text(["✓ Completed Load (1/2)", "✓ Completed Clean (2/2)"])
    expect(book.panel.locator("[aria-live].mel-announcer")).to_contain_text("Task 2 of 2 done: Clean")


@pytest.mark.parametrize("line", LINES)
def test_stop_ends_a_busy_snippet_and_run_all_and_continue_takes_it_up(open_notebook, server, line):
    server.script(reply(call("run_python", code="print('spin' + 'ning')\nwhile True: pass")), reply("Taken up."))
    book = open_notebook("%%agent\nSpin", "print('after')", line=line).run_all()
    book.button("Approve").click()
    expect(book.card.locator(".mel-output")).to_have_text("spinning")
    expect(book.button("Send")).to_have_count(0)

    book.button("Stop").click()

    expect(book.status).to_contain_text("Stopped")
    book.wait_until_idle()
    expect(book.output(2)).to_be_empty()
    expect(book.card.locator(".mel-spinner")).to_have_count(0)
    book.button("Continue").click()
    expect(book.card).to_contain_text("Taken up.")
    expect(book.status).to_contain_text("Done")


def test_always_allow_edit_and_deny(open_notebook, server):
    server.script(
        reply(call("run_command", command="echo theirs > made.txt")),
        reply(call("write_file", path="no.txt", content="no\n")),
        reply(call("run_python", code="a = 1")),
        reply(call("run_python", code="b = 2")),
        reply("Finished."),
    )
    book = open_notebook("%%agent\nGo", "print(a + b)").run_all()

    book.button("Edit").click()
    expect(book.card.locator(".mel-asking .mel-code")).to_be_hidden()
    book.card.get_by_role("textbox", name="Code").fill("echo mine > made.txt")
    book.button("Approve").click()

    expect(book.card.locator(".mel-asking ins")).to_have_text("1 + no")
    assert (book.folder / "made.txt").read_text().strip() == "mine"
    book.card.get_by_role("textbox", name="Reason").fill("not that file")
    book.button("Deny").click()

    expect(book.card.locator(".mel-asking")).to_contain_text("a = 1")
    book.button("Always allow").click()

    expect(book.output(2)).to_have_text("3")
    assert "not that file" in server.requests[2].results[-1]
    assert not (book.folder / "no.txt").exists()
    expect(book.card).to_contain_text("edited by you")


def test_typing_survives_streaming_shortcuts_input_methods_and_the_end_of_the_run(open_notebook, server):
    ticks = "import os, time\nwhile not os.path.exists('go'):\n    print(time.time()); time.sleep(0.02)"
    last = threading.Event()

    def respond(request):
        is_child = "Go on" not in request.text
        if is_child and not request.results:
            return reply(
                call("run_python", code=ticks) if "Tick" in request.text else call("run_command", command="ls")
            )
        return reply("Finished.", hold=None if is_child else last)

    server.script(reply(call("spawn_agent", task="Tick"), call("spawn_agent", task="List")))
    server.respond = respond
    book = open_notebook("%%agent\nGo on", "1").run_all()
    keyboard = book.page.keyboard
    for title in ("Tick", "List", "time.sleep"):
        book.card.locator(".mel-asking", has_text=title).get_by_role("button", name="Approve").click()
    output, reason = book.card.locator(".mel-output").first, book.card.get_by_role("textbox", name="Reason")
    expect(output).to_be_visible()
    expect(reason).to_have_count(1)

    reason.click()
    keyboard.type("add a mx", delay=30)
    keyboard.press("ArrowLeft")
    before = output.inner_text()
    book.until(lambda: output.inner_text() != before)
    keyboard.type("a")
    keyboard.press("Shift+Enter")
    expect(reason).to_have_value("add a max")
    expect(reason).to_be_focused()
    keyboard.press("Enter")
    expect(book.message).to_be_focused()

    devtools = book.page.context.new_cdp_session(book.page)
    devtools.send("Input.imeSetComposition", {"text": "にほ", "selectionStart": 2, "selectionEnd": 2})
    before = output.inner_text()
    book.until(lambda: output.inner_text() != before)
    devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    devtools.send("Input.insertText", {"text": "日本"})
    keyboard.type(" dd")
    keyboard.press("ArrowLeft")
    (book.folder / "go").touch()
    last.set()
    book.wait_until_idle()
    expect(book.panel.locator(".jp-RenderedHTML textarea")).to_be_focused()
    keyboard.type("x")

    expect(book.message).to_have_value("日本 dxd")
    assert len(book.model()["cells"]) == 3
    assert any("add a max" in result for request in server.requests for result in request.results)
    expect(book.card.get_by_role("group", name="Sub-agent")).to_have_count(2)


def test_a_whole_run_by_keyboard(open_notebook, server):
    server.script(
        reply(call("ask_user", question="Which unit?", options=["km", "miles"])),
        reply(call("write_file", path="unit.txt", content="miles\n")),
        stalled("Thinking it over"),
    )
    book = open_notebook("%%agent\nGo")
    keyboard = book.page.keyboard

    def press(name, key):
        expect(book.button(name)).to_be_visible()
        for _ in range(40):
            if book.button(name).evaluate("button => button === document.activeElement"):
                return keyboard.press("Enter")
            keyboard.press(key)
        pytest.fail(f"{name} cannot be reached")

    book.run(0)
    book.run(1)
    press("miles", "Tab")
    press("Approve", "Shift+Tab")
    expect(book.card).to_contain_text("Thinking it over")
    press("Stop", "Tab")
    book.wait_until_idle()
    assert (book.folder / "unit.txt").exists()
    press("Undo", "Tab")

    expect(book.button("Redo")).to_be_visible()
    assert not (book.folder / "unit.txt").exists()
    assert "miles" in server.requests[1].results[0]
    assert len(book.model()["cells"]) == 2


def test_a_plan_is_sent_back_then_reworded_reordered_and_struck(open_notebook, server):
    server.script(reply(tasks("pending")), reply(tasks("pending", "pending", "pending")), stalled())
    book = open_notebook("%%agent --plan\nGo").run_all()
    book.card.get_by_role("textbox", name="Note").fill("more detail")
    book.button("Deny").click()
    rows = book.card.get_by_role("list", name="Plan").get_by_role("listitem")
    expect(rows).to_have_count(3)

    rows.nth(0).get_by_role("textbox").fill("Load <both> files")
    rows.nth(1).get_by_role("button", name="Strike").click()
    for index in (2, 1):
        rows.nth(index).get_by_role("button", name="Move up").click()
    book.button("Approve").click()

    expect(book.card.get_by_role("list", name="Tasks").locator(".mel-task")).to_have_text(["Plot", "Load <both> files"])
    assert "more detail" in server.requests[1].results[0]


def test_sub_agents_have_their_own_tasks_and_approvals(open_notebook, server):
    server.script(
        reply(tasks("in_progress"), call("spawn_agent", task="Count the rows")),
        reply(tasks("completed", "in_progress"), call("run_python", code="rows = 3")),
        reply(tasks("completed", "completed")),
        reply("Three rows."),
        reply(tasks("completed")),
        reply("All done."),
    )
    book = open_notebook("%%agent\nGo", "print(rows)").run_all()
    expect(book.card.locator(".mel-asking")).to_contain_text("Count the rows")
    book.button("Approve").click()
    child = book.card.get_by_role("group", name="Sub-agent")
    expect(child.get_by_role("list", name="Tasks").locator("li")).to_have_count(2)

    child.get_by_role("button", name="Approve").click()

    expect(book.output(2)).to_have_text("3")
    expect(child).to_contain_text("Three rows.")
    expect(book.card.get_by_role("list", name="Tasks")).to_have_count(2)


def test_a_diff_of_50000_lines_is_all_there_and_can_be_approved(open_notebook, server):
    server.script(reply(call("write_file", path="big.py", content="".join(f"x = {n}\n" for n in range(50_000)))), "Ok.")
    book = open_notebook("%mel config context_tokens=2000000", "%%agent\nGo").run_all()
    rows = book.page.locator(".mel-asking ins")
    expect(book.page.locator(".mel-more")).to_contain_text("50,000 lines")
    assert "".join(rows.all_text_contents()) == "".join(f"{n + 1:>5} + x = {n}\n" for n in range(50_000))
    assert book.card.locator("*").count() < 1000

    book.button("Approve").click()

    book.wait_until_idle()
    assert (book.folder / "big.py").read_text().endswith("x = 49999\n")
    book.save()
    assert book.path.stat().st_size < 150_000


def test_the_second_half_of_a_double_click_on_stop_does_not_undo_the_run(open_notebook, server):
    server.script(reply(call("write_file", path="kept.txt", content="kept\n")), stalled(), reply("Still there."))
    book = open_notebook("%%agent --auto\nWrite it").run_all()
    expect(book.card).to_contain_text("Half of a")
    book.button("Stop").click()

    book.button("Undo").evaluate("button => button.dispatchEvent(new MouseEvent('click', {bubbles: true, detail: 2}))")

    book.button("Continue").click()
    expect(book.card).to_contain_text("Still there.")
    assert (book.folder / "kept.txt").exists()
