"""The bell, the player, and accessibility."""

import re
import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.lab import tasks
from tests.support.server import call, reply

pytestmark = pytest.mark.browser
MARKED = re.compile(r"^\(1\) 🔔 ")
# Headless Chromium shows no notifications.
RECORD_NOTIFICATIONS = """() => {
    window.notified = [];
    window.Notification = class { static permission = "granted"; constructor(title) { notified.push(title); } };
}"""
# Nor does it ever hide a tab. This is what a page sees of that: the flag, and no animation frames until it is shown.
HIDE_TAB = """() => {
    const [frame, held] = [requestAnimationFrame, []];
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
    window.requestAnimationFrame = (work) => -held.push(work);
    window.showTab = () => {
        delete document.hidden;
        window.requestAnimationFrame = frame;
        held.forEach((work) => frame(work));
        document.dispatchEvent(new Event("visibilitychange"));
    };
}"""


def test_a_run_that_begins_in_a_hidden_tab_marks_its_title_and_asks_on_its_card(open_notebook, server, lab, browser):
    server.script(reply(call("run_python", code="1")), reply("Approved."))
    book = open_notebook("%%agent\nGo", page=lab.new_tab(browser))
    book.page.evaluate(HIDE_TAB)
    book.run_all()
    book.until(lambda: MARKED.match(book.page.title()))

    book.page.evaluate("showTab()")

    expect(book.page).not_to_have_title(MARKED)
    expect(book.panel.locator(".jp-Stdin")).to_have_count(0)
    book.button("Approve").click()
    expect(book.card).to_contain_text("Approved.")


def test_the_bell_flags_a_run_in_another_notebook_and_another_tab(open_notebook, server, lab, browser):
    before_asking, before_ending = threading.Event(), threading.Event()
    server.script(
        reply("Here."),
        reply("There."),
        reply("Wait.", call("run_python", code="1"), hold=before_asking),
        reply("Nearly.", hold=before_ending),
    )
    remote = open_notebook("%%agent\nOne", page=lab.new_tab(browser)).run_all()
    expect(remote.status).to_contain_text("Done")
    near = open_notebook("%%agent\nTwo").run_all()
    expect(near.status).to_contain_text("Done")
    away = open_notebook("%%agent\nSlow job", name="slow").run_all()
    expect(away.card).to_contain_text("Wait.")
    near.open()
    near.page.evaluate(RECORD_NOTIFICATIONS)
    expect(near.page).not_to_have_title(MARKED)

    before_asking.set()

    expect(near.page).to_have_title(MARKED)
    remote.card.get_by_label("Bell: 1 to look at").click()
    expect(remote.button("Waiting for you · slow.ipynb: Slow job")).to_be_visible()
    near.card.get_by_label("Bell: 1 to look at").click()
    near.button("Waiting for you · slow.ipynb: Slow job").click()
    expect(near.page).not_to_have_title(MARKED)
    expect(remote.card).to_contain_text("No other run needs you.")
    away.button("Approve").click()
    expect(away.card).to_contain_text("Nearly.")
    near.open()

    before_ending.set()

    expect(remote.button("Done · slow.ipynb: Slow job")).to_be_visible()
    assert near.page.evaluate("notified") == ["Waiting for you", "Done"]
    away.open()
    expect(away.page).not_to_have_title(MARKED)


def test_the_player_steps_plays_and_executes_nothing(open_notebook, server):
    server.script(reply("I will write.", call("write_file", path="made.txt", content="x\n")), reply("Written."))
    record = "%mel export -o lesson.jsonl\nimport os; os.remove('made.txt')"
    book = open_notebook("%%agent --auto\nWrite it", record, "%mel play lesson.jsonl --step", "%mel play lesson.jsonl")
    book.run_all()
    stepped, played = book.output(3), book.output(4)

    def press(player, name):
        player.get_by_role("button", name=name, exact=True).click()

    expect(stepped).to_contain_text("What will the agent do next?")
    expect(stepped).to_contain_text("Recording: nothing is executed.")
    expect(stepped).not_to_contain_text("I will write.")
    press(stepped, "Next")
    expect(stepped).to_contain_text("made.txt")
    expect(stepped).not_to_contain_text("Written.")
    stepped.get_by_text("1 round-trip").click()
    stepped.get_by_text("Step 1").click()
    expect(stepped.locator("[data-step='1']")).to_contain_text("Write it")
    press(stepped, "Back")
    expect(stepped).not_to_contain_text("I will write.")

    expect(played.locator(".mel-status")).to_contain_text("Done")
    played.get_by_label("Speed").select_option("0.5")
    press(played, "Play")
    press(played, "Pause")
    expect(played.get_by_role("button", name="Play")).to_be_visible()
    played.get_by_label("Speed").select_option("16")
    press(played, "Play")
    expect(played).to_contain_text("Written.")

    assert not (book.folder / "made.txt").exists()
    assert "Written." in book.save().cells[3].outputs[0].data["text/html"]


def test_axe_finds_no_serious_fault_in_light_or_dark(open_notebook, server):
    edit = call("edit_file", path="a.py", old="return 'a' + str(1)  # one", new="return 'b' + str(2)  # two")
    table = "import pandas as pd\nprint('\\n'.join(map(str, range(40))))\ndf = pd.DataFrame({'a': [1, 2]})\ndf"
    server.script(
        reply(call("read_file", path="a.py"), tasks("completed", "in_progress", "cancelled"), thinking="Hm."),
        reply("See [this](https://example.org):\n\n| a |\n|---|\n| $x$ |", call("run_python", code=table), edit),
        reply(call("ask_user", question="Go on?", options=["Yes"])),
        reply(tasks("completed", "completed", "cancelled")),
        reply("Finished."),
    )
    book = open_notebook(
        "%%agent --plan\nGo", "%mel runs", files={"a.py": "def f():\n    return 'a' + str(1)  # one\n"}
    )
    book.page.emulate_media(reduced_motion="reduce")

    def audit():
        book.page.evaluate("document.querySelectorAll('.mel details').forEach(fold => fold.open = true)")
        for theme in ("Dark", "Light"):
            book.set_theme(theme)
            results = Axe().run(book.page, context=".mel", options={}).response
            assert results["passes"]
            serious = [found for found in results["violations"] if found["impact"] in ("serious", "critical")]
            assert [(theme, node["html"], node["failureSummary"]) for found in serious for node in found["nodes"]] == []

    book.run_all()
    for shown, button in (
        ("Proposed plan", "Approve"),
        ("import pandas", "Approve"),
        ("a.py", "Approve"),
        ("Go on", "Yes"),
    ):
        expect(book.card.locator(".mel-asking")).to_contain_text(shown)
        audit()
        book.button(button).click()
    expect(book.output(2)).to_contain_text("1 run")
    audit()
