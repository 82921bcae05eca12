import shutil

import pytest
from playwright.sync_api import expect

from mel_jupyter.shipped import shipped
from tests.support.server import call, reply

pytestmark = pytest.mark.browser


def test_run_all_on_the_tour_brings_each_approval_into_view_and_gets_to_the_end(open_notebook, server):
    # The tour's last cell is for a live model.
    server.script(reply(call("ask_user", question="Which weekend?")))
    blank = open_notebook()
    shutil.copytree(
        shipped("notebooks"), blank.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("scratch", ".*")
    )
    book = blank.lab.open(blank.page, blank.use_kernel_for("tour.ipynb")).run_all()
    asking = book.panel.locator(".mel-gate[data-gate]")
    approved = []

    def next_gate():
        gates = asking.evaluate_all("gates => gates.map(gate => [gate.dataset.gate, gate.ariaLabel])")
        return next((gate for gate in gates if gate[0] not in approved), None)

    while (gate := book.until(next_gate))[1] == "Approval":
        expect(asking.get_by_role("button", name="Approve")).to_be_in_viewport()
        asking.get_by_role("button", name="Approve").click()
        approved.append(gate[0])

    assert gate[1] == "Question" and len(approved) >= 2
    outputs = [output for cell in book.save().cells[:-1] for output in cell.get("outputs", ())]
    assert not [output for output in outputs if output.output_type == "error"]
    assert "Scripted replies" in str(outputs) and "data:image/png" in str(outputs)


def test_the_doctor_finds_the_page_and_the_form_changes_the_mode(open_notebook, server):
    server.respond = lambda request: reply("Fine.")
    book = open_notebook("%mel doctor", "%mel config", "%%agent\nGo")
    for index in range(3):
        book.run(index)
    expect(book.output(1)).to_contain_text("✓ Approvals")

    book.output(2).get_by_label("Autonomous").check()
    expect(book.output(2)).to_contain_text("Applied.")
    server.script(reply(call("write_file", path="unasked.txt", content="")))
    book.run(3)

    expect(book.output(3).locator(".mel-status")).to_contain_text("Done")
    assert (book.folder / "unasked.txt").exists()
