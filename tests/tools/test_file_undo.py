import pytest

from mel_jupyter.engine.actions import FileChange
from mel_jupyter.tools.file_undo import revert_files


@pytest.fixture
def revert(bench, work):
    return lambda direction, trusted=True: revert_files(bench.changes, bench.blobs, direction, work, trusted=trusted)


def test_a_file_that_the_user_edited_is_flagged_and_the_other_goes_back_and_forward(bench, work, revert):
    for name in ("a.py", "b.py"):
        (work / name).write_bytes(b"x = 1\r\n")
        bench("edit_file", path=name, old="1", new="2")
        bench("edit_file", path=name, old="2", new="3")
    (work / "b.py").write_text("mine")
    for direction, content in (("undo", b"x = 1\r\n"), ("redo", b"x = 3\r\n")):
        assert revert(direction, trusted=False) == (["a.py"], {"b.py": "it has changed since"})
        assert (work / "a.py").read_bytes() == content
        assert (work / "b.py").read_text() == "mine"


def test_a_new_file_is_removed_and_made_again(bench, work, revert):
    bench("write_file", path="new.txt", content="x")
    assert revert("undo") == (["new.txt"], {})
    assert not (work / "new.txt").exists()
    assert revert("undo") == ([], {})
    revert("redo")
    assert (work / "new.txt").read_text() == "x"


def test_a_change_between_two_edits_is_kept(bench, work, revert):
    bench("write_file", path="a.txt", content="one\n")
    (work / "a.txt").write_text("one\nmine\n")
    bench("read_file", path="a.txt")
    bench("edit_file", path="a.txt", old="one", new="two")
    assert "between" in revert("undo")[1]["a.txt"]
    assert (work / "a.txt").read_text() == "one\nmine\n"
    revert("redo")
    assert (work / "a.txt").read_text() == "two\nmine\n"


def test_edits_that_were_never_applied_are_passed_over(bench, work, revert):
    (work / "a.txt").write_text("0")
    for applied, never in (("1", "x"), ("2", "y")):
        bench("write_file", path="a.txt", content=applied)
        bench.changes.append(bench.prepare("write_file", path="a.txt", content=never).proposal.change)
    assert revert("undo") == (["a.txt"], {})
    assert (work / "a.txt").read_text() == "0"


def test_a_lost_backup_leaves_the_file(bench, work, revert):
    (work / "a.txt").write_text("0")
    bench("write_file", path="a.txt", content="1")
    bench.blobs.path(bench.changes[0].before).unlink()
    assert revert("undo") == ([], {"a.txt": "its backup is gone"})
    assert (work / "a.txt").read_text() == "1"


@pytest.mark.parametrize("path", ["../planted", "link/planted", ".git/hooks/planted", ".mel/planted", "a\0"])
def test_a_strangers_journal_changes_only_ordinary_files(bench, work, revert, path):
    (work / "link").symlink_to(work.parent)
    bench.changes.append(FileChange(path=f"{work}/{path}", before=None, after=bench.blobs.put(b"x")))
    restored, left = revert("redo", trusted=False)
    assert (restored, len(left)) == ([], 1)
    assert not list(work.parent.rglob("planted"))


def test_a_trusted_run_is_undone_outside_the_workspace_too(bench, work, revert):
    bench("write_file", path="../out.txt", content="x")
    assert revert("undo") == ([str(work.parent / "out.txt")], {})
