"""The main job of every host: read, plan, edit a file, run a snippet and answer. Its replies are scripted."""

import re

from playwright.sync_api import expect

from tests.session.scripts import plan, python
from tests.support.server import call, reply

BROKEN = "fare\n8\n1l\n"
FIXED = "fare\n8\n11\n"
TICKS = ("✓ Completed T1 (1/2)", "✓ Completed T2 (2/2)")
SPIN = "print('spin' + 'ning', flush=True)\nwhile True: pass"
CELLS = ("%load_ext mel_jupyter", "%%agent\nTotal fares.csv", "print(total)", "%%agent --new\nSpin", "print('after')")
# It both awaits and calls asyncio.run, which is the work of nest-asyncio.
_SUM = """\
import asyncio, pathlib
async def fares():
    return [int(line) for line in pathlib.Path({name!r}).read_text().split()[1:]]
await asyncio.sleep(0)
total = sum(asyncio.run(fares()))
print(total)"""


def respond(request):
    """Goes by the request alone, so that any number of runs can share a server."""
    asked = re.search(r"^Total (\S+\.csv)$", "\n".join(request.texts), re.MULTILINE)
    if not asked:
        return reply(python(SPIN))
    name = asked[1]
    match len(request.results):
        case 0:
            return reply("Reading it.", call("read_file", path=name), plan("in_progress", "pending"))
        case 2:
            return reply(call("edit_file", path=name, old="1l", new="11"))
        case 3:
            return reply(plan("completed", "in_progress"), python(_SUM.format(name=name)))
        case 5:
            return reply(plan("completed", "completed"))
    return f"The total of {name} is {request.results[4].splitlines()[0]}."


def assert_done(record, name="fares.csv", total=19):
    assert [text for text in (*TICKS, f"The total of {name} is {total}.") if text not in record] == [], record


def approve_and_stop(book, folder):
    """Run All over CELLS in a browser, where the kernel works in `folder`."""
    (fares := folder / "fares.csv").write_text(BROKEN)
    book.run_all()
    expect(book.card.locator(".mel-asking ins")).to_contain_text("11")
    assert fares.read_text() == BROKEN
    book.button("Approve").click()
    book.card.locator(".mel-asking", has_text="asyncio.run").get_by_role("button", name="Approve").click()
    expect(book.output(2)).to_have_text("19")
    assert fares.read_text() == FIXED

    book.card.locator(".mel-asking", has_text="while True").get_by_role("button", name="Approve").click()
    expect(book.card.locator(".mel-output")).to_have_text("spinning")
    book.button("Stop").click()
    expect(book.status).to_contain_text("Stopped")
    book.wait_until_idle()
    cells = book.save().cells
    assert_done(cells[1].outputs[0].data["text/plain"])
    assert cells[4].outputs == []
