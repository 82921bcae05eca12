import json
import shutil

import pytest
import regex
from hypothesis import example, given
from hypothesis import strategies as st

from mel_jupyter.engine.tool import ToolError
from mel_jupyter.tools import patterns, searching


@pytest.fixture(params=["with rg", "without rg"])
def grep(request, bench, monkeypatch):
    if request.param == "without rg":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("rg"):
        pytest.skip("rg is not installed")
    return lambda pattern, **options: bench("grep", pattern=pattern, **options)


def make(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def files_in(outcome):
    return [line.partition(":")[0] for line in outcome.output.splitlines()]


def test_matches_are_found_however_a_file_was_saved(grep, work):
    table = "town;n\r\nKöln;14\r\n"
    make(work, {f"{name}.csv": table.encode(name) for name in ("cp1252", "utf-16", "utf-8-sig")})
    make(work, {"mac.csv": table.replace("\n", ""), "blob.bin": bytes(range(256)) + table.encode()})
    names = ["cp1252", "mac", "utf-16", "utf-8-sig"]
    assert grep("^K.ln;14$").output.splitlines() == [f"{name}.csv:2: Köln;14" for name in names]
    assert grep("^town").summary == "4 matches"


def test_private_files_are_left_out(grep, work, monkeypatch):
    monkeypatch.setenv("MEL_HOME", str(work / "settings"))
    names = ["a.txt", ".env", "sub/prod.env", ".aws/notes", ".git/a", ".mel/a", "settings/config.toml", "../out/b.txt"]
    make(work, dict.fromkeys([*names, "../out/.env"], "needle"))
    for name, target in {"far.txt": "../out/b.txt", "far": "../out", "env.txt": ".env", "near.txt": "a.txt"}.items():
        (work / name).symlink_to(target)
    assert files_in(grep("needle")) == files_in(grep("needle", glob="*")) == ["a.txt", "near.txt"]
    assert files_in(grep("needle", path="far")) == ["far/b.txt"]


def test_ignored_files_are_searched_only_when_named(grep, work):
    make(work, {".gitignore": "data/\n*.log\n!\n", "src/.gitignore": "!keep.log\n/gen.py\n", "env/pyvenv.cfg": ""})
    names = ["data/a.csv", "a.log", "src/b.log", "src/keep.log", "src/gen.py", "src/x/gen.py", "env/lib.py"]
    make(work, dict.fromkeys(names, "needle"))
    assert files_in(grep("needle")) == files_in(grep("needle", path="src")) == ["src/keep.log", "src/x/gen.py"]
    assert files_in(grep("needle", path="data")) == ["data/a.csv"]
    assert files_in(grep("needle", glob="*.log")) == ["a.log", "src/b.log", "src/keep.log"]
    assert ".gitignore" in grep("absent").note


def test_globs_take_braces_folders_and_negation(grep, work):
    make(work, dict.fromkeys(["a.py", "b.md", "c.txt", "src/d.py"], "needle"))
    assert files_in(grep("needle", glob="*.{py,md}")) == ["a.py", "b.md", "src/d.py"]
    assert files_in(grep("needle", glob="src/**/*.py")) == ["src/d.py"]
    assert files_in(grep("needle", glob="!*.py")) == ["b.md", "c.txt"]


def test_a_notebook_is_searched_as_cells(grep, work):
    picture = {"output_type": "display_data", "data": {"image/png": "fare" * 99}}
    cells = [{"source": "x"}, {"source": ["y = 1\n", 'df["fare"]'], "outputs": [picture]}]
    make(work, {"a.ipynb": json.dumps({"cells": cells})})
    assert grep('^df\\["fare').output == grep("fare").output == 'a.ipynb:cell 1:2: df["fare"]'


def test_line_numbers_hold_in_a_long_file_and_long_lines_are_cut_around_the_match(grep, work):
    make(work, {"a.txt": "filler\n" * 100_000 + "word " * 50_000 + "needle" + " word" * 1000 + "\nneedle"})
    long, short = grep("needle").output.splitlines()
    assert long.startswith("a.txt:100001: …word")
    assert "needle" in long
    assert len(long) < 400
    assert short == "a.txt:100002: needle"


def test_too_many_matches_fit_the_result_and_say_so(grep, bench, work):
    make(work, {"a.txt": "needle\n" * 1000})
    bench.room = 1000
    outcome = grep("needle")
    assert len(outcome.text) <= 1000
    assert "more matches" in outcome.note


def test_an_invalid_expression_is_taken_as_text(grep, work):
    make(work, {"a.py": "pd.read_csv(path)\npdxread_csv(\n"})
    outcome = grep("pd.read_csv(")
    assert outcome.output == "a.py:1: pd.read_csv(path)"
    assert "plain text" in outcome.note


@pytest.mark.parametrize("pattern", [r"^(a|a)*$", r"((a{1000}){1000}){1000}", r"a{4000000000}", r"(?R)"])
def test_a_runaway_pattern_is_an_error(bench, work, monkeypatch, pattern):
    monkeypatch.setattr(patterns, "MATCH_SECONDS", 0.2)
    make(work, {"a.txt": "a" * 200 + "!"})
    with pytest.raises(ToolError, match="pattern"):
        bench("grep", pattern=pattern, path="a.txt")


def test_a_search_that_runs_out_of_time_does_not_claim_there_is_no_match(bench, work, monkeypatch):
    monkeypatch.setattr(searching, "SEARCH_SECONDS", -1)
    make(work, {"a.txt": "needle"})
    assert bench("grep", pattern="needle").text.startswith("The search was cut short")


PIECES = ["a", "b", " ", "^", "$", ".", "*", "+", "?", "|", "(", ")", r"\s", r"\b", r"\w", r"\<", "[^a]", "[a-b]"]
PIECES += ["{2}", "{,1}", r"\A", r"\Z", r"(?!\s)", "[a&&b]", "(?i)", "\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), st.lists(st.text("abA <\n", max_size=8), max_size=4))
@example("$^", ["\n"])
def test_every_shortcut_agrees_with_matching_line_by_line(grep, work, pattern, contents):
    contents = [*contents, "", "", "", ""][:4]
    make(work, {f"{index}.txt": content for index, content in enumerate(contents)})
    compiled = regex.compile(regex.escape(pattern) if patterns.Pattern.of(pattern).literal else pattern)
    expected = [
        f"{index}.txt:{number}: {line}"
        for index, content in enumerate(contents)
        for number, line in enumerate(content.splitlines(), 1)
        if compiled.search(line)
    ]
    assert grep(pattern).output == ("\n".join(expected) or "No matches.")
