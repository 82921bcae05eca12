import json

import pytest

from mel_jupyter.engine.tool import ToolError
from mel_jupyter.store.blobs import BlobStore
from mel_jupyter.tools.places import Places
from tests.support.tools import Bench

PRIVATE = [".env", "app/.ENV.local", "prod.env", "tls.pem", ".ssh/config", ".streamlit/secrets.toml", ".git/config"]
PRIVATE += [".mel/runs/a.jsonl", "../beside.txt", ".ipynb_checkpoints/secrets-checkpoint.toml", "~/.anything"]


@pytest.mark.parametrize("path", PRIVATE)
@pytest.mark.parametrize("tool", ["read_file", "grep"])
def test_a_private_read_asks_and_says_why_without_looking(bench, tool, path):
    proposal = bench.prepare(tool, path=path, pattern="x").proposal
    assert (proposal.effect, proposal.rule) == ("private_read", None)
    assert proposal.details["Why it asks"]


@pytest.mark.parametrize("path", ["a.py", ".env.example", "secrets.py", "keys.csv", "id_rsa.pub", "~$book.xlsx"])
def test_an_ordinary_read_is_free(bench, path):
    assert bench.prepare("read_file", path=path).proposal.effect == "read"


def test_a_link_is_judged_by_where_it_leads(bench, work, home):
    (work / "out").symlink_to(work.parent)
    (work / "notes.txt").symlink_to(".env")
    (work / "settings").symlink_to(home)
    for path in ("out/a.txt", "out/../a.txt", "notes.txt", "settings/config.toml"):
        proposal = bench.prepare("read_file", path=path).proposal
        assert proposal.effect == "private_read"
        assert "Leads to" in proposal.details
    assert bench.prepare("list_dir", path="out").proposal.effect == "private_read"


def test_settings_and_hidden_files_ask_in_a_workspace_that_is_the_home_folder(work, monkeypatch):
    monkeypatch.setenv("HOME", str(work))
    monkeypatch.setenv("MEL_HOME", str(work / "mel"))
    bench = Bench(work)
    effects = [bench.prepare("read_file", path=path).proposal.effect for path in ("mel/a", ".bash_history", "a/.b")]
    assert effects == ["private_read", "private_read", "read"]


def test_full_outputs_are_free_to_read_wherever_they_are_and_backups_are_not(work, tmp_path):
    for blobs in (BlobStore(work / ".mel/blobs"), BlobStore(tmp_path / "elsewhere")):
        output, backup = (Places(work, blobs).locate(str(blobs.path(blobs.put(b"x", end)))) for end in (".txt", ""))
        assert not output.private
        assert output.guarded
        assert backup.private


@pytest.mark.parametrize("path", [".env", ".git/hooks/pre-commit", ".mel/a", "../a.txt"])
def test_always_allow_does_not_reach_guarded_places(bench, path):
    proposal = bench.prepare("write_file", path=path, content="x").proposal
    assert (proposal.effect, proposal.rule) == ("write", None)


def test_a_wrong_guess_at_a_private_file_looks_like_a_right_one_until_approved(bench, work):
    (work / ".env").write_text("TOKEN=hunter2-hunter2\nDEBUG=0\n")
    right, wrong = (bench.prepare("edit_file", path=".env", old=old, new="DEBUG=1") for old in ("DEBUG=0", "DEBUG=2"))
    assert (wrong.proposal.effect, wrong.proposal.title) == (right.proposal.effect, right.proposal.title)
    assert "hunter2" not in right.proposal.model_dump_json()
    near = bench.prepare("edit_file", path=".env", old="TOKEN=hunter2-hunter", new="TOKEN=hunter2-hunter")
    nearer = bench.prepare("edit_file", path=".env", old="TOKEN=hunter3-hunter3", new="x")
    assert "hunter2" not in near.proposal.model_dump_json() + nearer.proposal.model_dump_json()
    with pytest.raises(ToolError, match="is not in") as raised:
        bench.apply(nearer)
    assert "hunter2" not in str(raised.value)


def test_paths_follow_the_working_directory(bench, work, monkeypatch):
    (work / "sub").mkdir()
    (work / "a.txt").write_text("top")
    monkeypatch.chdir(work / "sub")
    action = bench.prepare("read_file", path=str(work / "a.txt"))
    assert (action.proposal.title, action.proposal.effect) == ("Read ../a.txt", "read")
    assert bench("grep", pattern="top", path="..").output == "../a.txt:1: top"


@pytest.mark.parametrize("path", ["a\0b", "\ud800", "x" * 5000])
def test_an_impossible_path_is_a_tool_error(bench, path):
    with pytest.raises(ToolError):
        bench("read_file", path=path)


def test_the_schemas_are_small_and_flat(bench):
    specs = json.dumps([tool.spec.model_dump() for tool in bench.tools.values()], separators=(",", ":"))
    assert len(specs) < 2000
    assert "anyOf" not in specs
    assert "$ref" not in specs
