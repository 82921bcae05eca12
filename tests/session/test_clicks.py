"""The card's buttons, pressed at awkward moments."""

import threading

from tests.session.scripts import python
from tests.support.server import reply

LATEST = "driver = mel_jupyter.last_run()._driver\n"
SETTLE = "\ndriver.kit.on_loop(list)\nawait mel_jupyter.last_run();"


def test_asking_again_after_a_restart_keeps_the_runs_mode_agent_and_limits(notebook, server, work):
    (work / "agents").mkdir()
    (work / "agents/critic.md").write_text("Be harsh.")
    server.respond = lambda request: reply("Done." if request.results else python("x = 1"))
    notebook().run("%agent --ask --as critic --max-steps 7 look")
    kernel = notebook()
    kernel.run(f"%mel show\n{LATEST}driver.kit.auto = True\nmel_jupyter._session().buttons(driver).ask_again(){SETTLE}")
    assert kernel.run("print((await mel_jupyter.last_run()).answer)").stdout == "Done.\n"
    assert (len(server.requests), kernel.value("'x' in globals()")) == (4, False)
    assert "Be harsh." in server.requests[-1].text
    assert kernel.value("mel_jupyter.last_run()._driver.state.started.max_steps") == 7


def test_a_pressed_suggestion_does_not_pass_a_paused_run_off_as_completed(notebook, server):
    kernel = notebook()
    server.script(reply(python("x = 1")), "Now it is set.")
    assert "limit" in kernel.run("%agent --ask --max-steps 1 look").error
    kernel.run(f"{LATEST}mel_jupyter._session().buttons(driver).accept('1.0'){SETTLE}")
    assert kernel.value("(x, mel_jupyter.last_run().answer)") == (1, "Now it is set.")


def test_a_click_and_a_command_at_once_do_not_both_drive_the_run(notebook, server):
    kernel = notebook()
    server.script("Done.")
    kernel.run("%agent go")
    both = "for _ in range(2): driver.launch(lambda parts: asyncio.sleep(60), as_turn=False)"
    assert "still going" in kernel.run(f"import asyncio\n{LATEST}{both}").error


def test_an_interrupt_while_the_card_is_drawn_leaves_a_run_that_resumes(notebook, server):
    kernel = notebook()
    go = threading.Event()
    server.respond = lambda request: reply("Done.", hold=go)
    kernel.run(
        "import signal\nfrom mel_jupyter.view.card import Card\nshow = Card.show\n"
        "Card.show = lambda card: (signal.raise_signal(signal.SIGINT), show(card))"
    )
    assert "Stopped." in kernel.run("%agent go").error
    go.set()
    assert kernel.run("Card.show = show\n%mel resume").error == ""
    assert kernel.value("mel_jupyter.last_run().answer") == "Done."


def test_asking_again_does_not_apply_a_change_twice(notebook, server):
    server.respond = lambda request: reply("Done." if request.results else python("fares[0] *= 100"))
    kernel = notebook()
    kernel.run("fares = [2]")
    kernel.run("%agent --auto to cents", cell_id="cell")
    kernel.run(f"{LATEST}mel_jupyter._session().buttons(driver).ask_again(){SETTLE}")
    assert kernel.run("print((await mel_jupyter.last_run()).answer, fares)").stdout == "Done. [200]\n"
    assert len(server.requests) == 4


def test_a_message_that_is_stopped_while_a_cell_is_busy_is_kept_for_continue(notebook, server):
    kernel = notebook()
    server.script("Done.", "It is 9.")
    kernel.run("%agent go")
    press = f"import time\n{LATEST}buttons = mel_jupyter._session().buttons(driver)\nbuttons.say('and the price?')"
    stop = "\nwhile not driver.busy: time.sleep(0.01)\nbuttons.stop()\ndriver.done.result()\nprice = 9"
    assert not kernel.run(press + stop).error
    assert len(server.requests) == 1

    assert "It is 9." in kernel.run("%mel resume").text
    assert "and the price?" in server.requests[1].text and "price" in server.requests[1].texts[-1].split("price?")[1]
