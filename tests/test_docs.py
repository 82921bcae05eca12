"""The manual's examples run, and its links and tables match the product."""

import re
from pathlib import Path

import pytest

from mel_jupyter.options import run_parser
from mel_jupyter.session.commands import completions
from mel_jupyter.settings import Settings
from tests.support.server import reply

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run_in_order(page, notebook, server):
    server.respond = lambda request: reply("A scripted answer.")
    kernel = notebook()
    kernel.run("%agent an earlier turn")
    assert [(code, error) for code in examples(page) if (error := kernel.run(code).error)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_reference_has_every_option_command_and_setting():
    text = (ROOT / "docs/reference.md").read_text()
    wanted = [f"`{flag}" for flag in run_parser("").flags]
    wanted += [f"%mel {command}" for command in completions("%mel ")]
    wanted += [f"`{key}`" for key in Settings.model_fields]
    assert [name for name in wanted if name not in text] == []
