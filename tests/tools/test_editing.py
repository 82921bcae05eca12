import asyncio
import errno
import os
import py_compile
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine.tool import Stopped, ToolError
from mel_jupyter.tools import changes, disk
from mel_jupyter.tools.diffs import hunks_between

TABLE = "town;n\r\nKöln;14\r\n"


@pytest.mark.parametrize(
    "data",
    [
        b"town;n\r\nK\xf6ln;14\r\n",
        TABLE.encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        ("\ufeff" + TABLE).encode("utf-16-be"),
        TABLE.encode("utf-32"),
        TABLE.replace("\r\n", "\r").encode(),
        "名前,年齢\n田中太郎,14\n東京都,3\n".encode("cp932"),
        "é ü ö ñ\n".encode() + b"\xff;14",
    ],
)
def test_changing_14_to_15_changes_exactly_one_byte(bench, work, data):
    (work / "a.csv").write_bytes(data)
    bench("edit_file", path="a.csv", old="14", new="15")
    after = (work / "a.csv").read_bytes()
    assert [(a, b) for a, b in zip(data, after, strict=True) if a != b] == [(ord("4"), ord("5"))]


def test_new_text_takes_the_files_encoding_and_line_ends(bench, work):
    (work / "a.csv").write_bytes(TABLE.encode("cp1252"))
    bench("edit_file", path="a.csv", old="n\nKöln", new="n\nLogroño;2\nKöln")
    assert (work / "a.csv").read_bytes() == b"town;n\r\nLogro\xf1o;2\r\nK\xf6ln;14\r\n"
    with pytest.raises(ToolError, match="cannot hold"):
        bench("edit_file", path="a.csv", old="Köln", new="東京")


def test_accents_and_spaces_that_look_the_same_match(bench, work):
    (work / "cafe\u0301.txt").write_text("Ko\u0308ln\xa014\nZu\u0308rich\xa03\n", "utf-8")
    bench("edit_file", path="café.txt", old="Köln 14", new="Bonn 15")
    assert (work / "cafe\u0301.txt").read_text("utf-8") == "Bonn 15\nZu\u0308rich\xa03\n"
    assert bench("grep", pattern="Zürich").summary == "1 match"


def test_overwriting_keeps_the_mark_and_mixed_line_ends(bench, work):
    (work / "a.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\nc\r\nd\n")
    bench("write_file", path="a.txt", content="a\nB\nc\nd\ne\n")
    assert (work / "a.txt").read_bytes() == b"\xef\xbb\xbfa\r\nB\nc\r\nd\ne\n"


lines_with_ends = st.lists(st.tuples(st.text("ab é\f", min_size=1, max_size=3), st.sampled_from(["\n", "\r\n", "\r"])))


@given(lines_with_ends, lines_with_ends, st.text("xy\n", max_size=5))
def test_an_edit_leaves_every_other_byte(bench, work, above, below, new):
    head, tail = ("".join(map("".join, side)).encode() for side in (above, below))
    (work / "a.txt").write_bytes(head + b"<one\r\ntwo>" + tail)
    bench.seen.clear()
    bench("edit_file", path="a.txt", old="<one\ntwo>", new=new)
    assert (work / "a.txt").read_bytes() == head + new.replace("\n", "\r\n").encode() + tail


@given(st.lists(st.sampled_from("abcdefgh")), st.lists(st.sampled_from("abcdefxy")), st.integers(0, 3))
def test_a_diff_turns_the_old_lines_into_the_new(old, new, context):
    result, done = [], 0
    for hunk in hunks_between(old, new, context=context):
        assert hunk.old_start - 1 >= done
        result += old[done : hunk.old_start - 1]
        assert hunk.new_start - 1 == len(result)
        before = [line[1:] for line in hunk.lines if line[0] != "+"]
        done = hunk.old_start - 1 + len(before)
        assert old[hunk.old_start - 1 : done] == before
        result += [line[1:] for line in hunk.lines if line[0] != "-"]
    assert result + old[done:] == new


def test_a_long_diff_shows_only_what_changed(bench, work):
    (work / "a.txt").write_text("".join(f"row {n} {'odd' if n % 2 else 'even'}\n" for n in range(50_000)))
    diff = bench.prepare("edit_file", path="a.txt", old="odd", new="ODD", replace_all=True).proposal.diff
    marks = [line[0] for hunk in diff.hunks for line in hunk.lines]
    assert [marks.count(mark) for mark in " -+"] == [25_000] * 3


def test_preparing_changes_nothing_and_applying_backs_up(bench, work):
    (work / "a.py").write_text("x = 1\n")
    action = bench.prepare("edit_file", path=str(work / "a.py"), old="1", new="2")
    proposal = action.proposal
    assert (proposal.effect, proposal.title, proposal.rule) == ("write", "Edit a.py", "edits")
    assert proposal.diff.hunks[0].lines == ("-x = 1", "+x = 2")
    assert [path.name for path in work.iterdir()] == ["a.py"]
    assert bench.apply(action).output == "Edited a.py at line 1."
    assert bench.blobs.get(proposal.change.before) == b"x = 1\n"


def test_mode_and_both_kinds_of_link_survive(bench, work):
    script = work / "run.sh"
    script.write_text("one\n")
    script.chmod(0o750)
    (work / "soft").symlink_to("run.sh")
    bench("edit_file", path="soft", old="one", new="two")
    (work / "hard").hardlink_to(script)
    bench("edit_file", path="run.sh", old="two", new="3")
    assert (work / "soft").is_symlink()
    assert (work / "hard").read_text() == "3\n"
    assert script.stat().st_mode & 0o777 == 0o750


def test_a_new_file_gets_its_folders_and_the_usual_mode(bench, work):
    bench("write_file", path="out/new file.txt", content="é\n")
    (work / "usual").touch()
    assert (work / "out/new file.txt").read_bytes() == "é\n".encode()
    assert (work / "out/new file.txt").stat().st_mode == (work / "usual").stat().st_mode


def test_a_file_that_changed_after_it_was_read_is_not_overwritten(bench, work):
    (work / "a.py").write_text("x = 1\n")
    bench("read_file", path="a.py")
    (work / "a.py").write_text("x = 1\nmine = 2\n")
    with pytest.raises(ToolError, match="changed since you last read"):
        bench("write_file", path="a.py", content="x = 3\n")
    bench("read_file", path="a.py")
    bench("edit_file", path="a.py", old="1", new="3")
    bench("edit_file", path="a.py", old="3", new="4")
    assert (work / "a.py").read_text() == "x = 4\nmine = 2\n"


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_that_changed_while_its_diff_waited_is_not_overwritten(bench, work, existed):
    if existed:
        (work / "a.py").write_text("x = 1\n")
    action = bench.prepare("write_file", path="a.py", content="x = 2\n")
    (work / "a.py").write_text("mine\n")
    assert bench.apply(action).status == "error"
    assert (work / "a.py").read_text() == "mine\n"


def test_a_folder_that_became_a_link_while_the_diff_waited_is_not_followed(bench, work, tmp_path):
    action = bench.prepare("write_file", path="out/a.txt", content="x")
    (work / "out").symlink_to(tmp_path)
    assert bench.apply(action).status == "error"
    assert not (tmp_path / "a.txt").exists()


@pytest.mark.parametrize(
    ("old", "message"),
    [
        ("", "is empty"),
        ("total", "2 times"),
        ("total  = 1", "Line 1 is close"),
        ("[redacted]", "hidden"),
        ("aa", "2 t"),
    ],
)
def test_an_edit_that_does_not_fit_says_why(bench, work, old, message):
    (work / "a.py").write_text("total = 1\nprint(total) # aaa\n")
    with pytest.raises(ToolError, match=message):
        bench("edit_file", path="a.py", old=old, new="x")


def test_the_placeholder_never_replaces_a_real_value(bench, work):
    (work / "config.py").write_text('KEY = "sk-real-1234"\n# [redacted] names\n')
    with pytest.raises(ToolError, match="would lose the real value"):
        bench("write_file", path="config.py", content='KEY = "[redacted]"\n# [redacted] names\nDEBUG = True\n')
    assert bench("edit_file", path="config.py", old="names", new="towns").status == "ok"


def test_binary_and_oversized_files_are_refused(bench, work):
    (work / "a.bin").write_bytes(bytes(range(256)))
    with pytest.raises(ToolError, match="not a text file"):
        bench("write_file", path="a.bin", content="x")
    os.truncate(work / "a.bin", disk.WHOLE_FILE_BYTES + 1)
    with pytest.raises(ToolError, match="larger than 64 MB"):
        bench("edit_file", path="a.bin", old="a", new="b")


@pytest.mark.parametrize("hard_link", [False, True])
def test_a_full_disk_leaves_the_file_as_it_was(bench, work, monkeypatch, hard_link):
    (work / "a.txt").write_text("one\n")
    if hard_link:
        (work / "b.txt").hardlink_to(work / "a.txt")

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in bench("edit_file", path="a.txt", old="one", new="a longer line").output
    assert (work / "a.txt").read_text() == "one\n"
    assert not list(work.glob(".mel-*"))


def test_stop_waits_for_a_write_that_has_begun_and_reports_it(bench, work, monkeypatch):
    begun, stopped = threading.Event(), threading.Event()

    def slow_swap(*arguments):
        begun.set()
        stopped.wait(60)
        disk.swap(*arguments)

    monkeypatch.setattr(changes, "swap", slow_swap)
    action = bench.prepare("write_file", path="a.txt", content="x")

    async def outcome():
        try:
            await action.apply(print)
        except Stopped as stop:
            return stop.outcome

    async def stop_twice():
        task = asyncio.create_task(outcome())
        await asyncio.to_thread(begun.wait, 60)
        for _ in range(2):
            task.cancel()
            await asyncio.sleep(0)
        stopped.set()
        return await task

    assert asyncio.run(stop_twice()).output == "Wrote a.txt."
    assert (work / "a.txt").read_text() == "x"


def test_python_runs_the_new_code_straight_after_an_edit_of_the_same_size(work):
    (module := work / "calc.py").write_bytes(b"n = 1")
    written = module.stat().st_mtime
    py_compile.compile(module)
    disk.swap(module.resolve(), b"n = 1", b"n = 2")
    os.utime(module, (written, written))
    assert subprocess.check_output([sys.executable, "-c", "import calc; print(calc.n)"], cwd=work).strip() == b"2"
