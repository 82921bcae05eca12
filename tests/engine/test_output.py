import itertools
import re
import tracemalloc
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine.actions import Outcome
from mel_jupyter.engine.output import KEPT_BYTES, RESULT_BYTES, Output, cap
from mel_jupyter.engine.secrets import PLACEHOLDER, Redactor, secrets_in
from mel_jupyter.store.blobs import BlobStore
from tests.engine.harness import call, toy

KEY = "sk-test-0123456789abcdef"


@given(st.text(min_size=1, max_size=40), st.integers(1, 300), st.integers(60, 2000))
def test_the_cap_keeps_head_and_tail_whole_and_counts_what_is_gone(unit, times, limit):
    text = unit * times
    capped = cap(text, limit)
    assert len(capped.encode()) <= limit
    if len(text.encode()) <= limit:
        assert capped == text
        return
    head, gone, tail = re.split(r"\n\[\.\.\. (\d+) bytes left out \.\.\.\]\n", capped)
    assert text.startswith(head)
    assert text.endswith(tail)
    assert len(head.encode()) + int(gone) + len(tail.encode()) == len(text.encode())


def test_a_long_result_is_capped_and_its_marker_leads_to_all_of_it(agent):
    text = "".join(f"línea {n}\n" for n in range(20_000))
    run = agent(call("big"), "Done.", tools=[toy("big", "read", lambda *_: Outcome(output=text, note="exit 0"))]).go()
    result = run.requests[1].messages[-1].text
    assert len(result.encode()) <= RESULT_BYTES
    assert result.startswith("línea 0\n")
    assert result.endswith("línea 19999\n\nexit 0")
    assert Path(re.search(r"grep (\S+) for all of it", result)[1]).read_text() == text


def test_half_a_gigabyte_takes_bounded_memory(work):
    output, chunk = Output(Redactor([KEY]), lambda: None), "x" * 999_999 + "\n"
    tracemalloc.start()
    for _ in range(500):
        output.write(chunk)
    result = output.finish("the end", RESULT_BYTES, BlobStore(work))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * KEPT_BYTES
    assert result.endswith("the end")
    assert "for its first 16 MB" in result


@given(st.lists(st.integers(0, 60), max_size=6))
def test_a_key_is_hidden_wherever_the_stream_is_split(cuts):
    text, output, live = f"sk-{KEY} and {KEY}sk", Output(Redactor([KEY]), lambda: None), ""
    edges = [0, *sorted(cuts), len(text)]
    for start, end in itertools.pairwise(edges):
        output.write(text[start:end])
        live += output.take_live()
    assert output.finish("", 1000, None) == f"sk-{PLACEHOLDER} and {PLACEHOLDER}sk"
    assert "0123" not in live


def test_a_key_that_a_tool_has_just_loaded_reaches_neither_model_nor_journal(agent, monkeypatch):
    def load(code, write):
        monkeypatch.setenv("WEATHER_API_KEY", KEY)
        return Outcome(output=f"key {KEY}", summary=KEY)

    run = agent(call("load"), "Done.", tools=[toy("load", "python", load)]).go()
    assert f"key {PLACEHOLDER}" in run.told()
    assert KEY not in "".join(run.lines)


def test_a_lone_surrogate_does_not_break_the_journal(agent):
    odd = toy("odd", "read", lambda *_: Outcome(output="caf\udce9", summary="caf\udce9"))
    assert "caf?" in agent(call("odd"), "Done.", tools=[odd]).go().told()


def test_only_what_looks_like_a_secret_is_hidden():
    environment = {
        "GITHUB_TOKEN": "ghp_abc12345",
        "DATABASE_URL": "postgres://ann:s3cret-word@db/sales",
        "PGPASSWORD": "postgres",
        "MAX_TOKENS": "10000000",
        "PWD": "/home/ann/work",
        "OLDPWD": "/home/ann/work",
    }
    hidden = Redactor(secrets_in(environment))(" ".join(environment.values()))
    assert (
        hidden == f"{PLACEHOLDER} postgres://ann:{PLACEHOLDER}@db/sales postgres 10000000 /home/ann/work /home/ann/work"
    )
