import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.view import markdown as module
from mel_jupyter.view.markdown import Stream, markdown
from tests.view.story import Page


def formulas(text):
    return [tag for tag, _ in Page(markdown(text)).elements].count("math")


def test_prices_stay_prices_beside_a_formula():
    text = "Fares rose from $8 to $11, with $R^2=0.4$."
    assert Page(markdown(text)).text.startswith("Fares rose from $8 to $11, with ")
    assert formulas(text) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"so \(a_1\) and \[ b \]", 2),
        ("$$\n\\frac{a}{b}\n$$", 1),
        (r"see \[1\], or `$x$`", 0),
        ("between $5-$10, or 5$ and 6$", 0),
        ("Values such as $8.50 need `strip('$')`", 0),
        ("Drop '$' or ($), as in US$", 0),
        ("$3.03 plus $1.80 a kilometre, which fits ($R^2 = 0.99$)", 1),
        ("$1.80 ($R^2$)", 1),
        ("$2 x$ and `code` and $3^2$", 2),
    ],
)
def test_what_counts_as_a_formula(text, expected):
    assert formulas(text) == expected


def test_a_price_before_a_bracketed_formula_keeps_its_words():
    assert "$1.80 a kilometre (" in Page(markdown("About $1.80 a kilometre ($R^2$).")).text


def test_a_bad_formula_is_shown_as_it_was_written():
    assert r"$\nosuch{x$" in Page(markdown(r"a $\nosuch{x$ b")).text


@given(st.lists(st.sampled_from([*"<>&\"'`$\\[]()!*|-#\n x", "<b>", "```", "$$", "![", "](http://a)", "\\text{", "}"])))
def test_no_text_makes_an_element_of_its_own(pieces):
    assert not Page(markdown("".join(pieces))).tags & {"b", "img", "x"}


@pytest.mark.parametrize(
    "text",
    [
        "A paragraph of **words**.\n\n" * 2000,
        "- an item\n" * 5000,
        "word " * 10_000,
        "x" * 50_000,
        "```text\n" + "a = 1\n\n" * 7000 + "```\nAfter.",
    ],
    ids=["paragraphs", "list", "one paragraph", "one word", "code"],
)
def test_streaming_renders_a_bounded_tail_and_loses_nothing(text, monkeypatch):
    rendered, render = [], module.markdown
    monkeypatch.setattr(module, "markdown", lambda piece: rendered.append(len(piece)) or render(piece))
    stream = Stream()
    for end in range(0, len(text) + 700, 700):
        blocks = stream.blocks(text[:end])
    assert max(rendered) < 6000
    streamed = Page("".join(block.html for block in blocks))
    assert "".join(streamed.text.split()) == "".join(Page(markdown(text)).text.split())


def test_a_retry_starts_the_stream_again():
    stream = Stream()
    stream.blocks("First try.\n\n" * 500)
    assert [Page(block.html).text.strip() for block in stream.blocks("Second.")] == ["Second."]
