"""Hosts that cannot run in the tests. These check our side of what their source and docs say that they do."""

import ast
import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

import mel_jupyter
from mel_jupyter import system
from mel_jupyter.system import processes
from tests.support.server import call, reply

PACKAGE = Path(mel_jupyter.__file__).parent


@pytest.fixture
def on_windows(monkeypatch):
    """Calls one of the seam's functions down its Windows side."""

    def call_it(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "win32")
            return function(*arguments)

    return call_it


def program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o700)
    return str(path)


def test_only_the_seam_asks_which_platform_it_is_on():
    """With `mypy --platform win32`, which finds any POSIX-only call that is made without asking."""
    asks = ("sys.platform", "os.name", "platform.system", "select.select", "getattr(os,", "hasattr(os,")
    outside = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "system"]
    code = {path.relative_to(PACKAGE).as_posix(): ast.unparse(ast.parse(path.read_text())) for path in outside}
    assert [(name, ask) for name, text in code.items() for ask in asks if ask in text] == []


def test_a_program_is_never_taken_from_the_working_directory(work, tmp_path, monkeypatch):
    program(work / "rg")
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", str(tmp_path / "bin")]))
    assert system.find_program("rg") is None
    assert program(tmp_path / "bin/rg") == system.find_program("rg")


@pytest.mark.parametrize("git", ["cmd", "bin", "mingw64/bin"])
def test_on_windows_bash_is_gits_wherever_git_is_on_the_path(on_windows, tmp_path, monkeypatch, git):
    for decoy in ("System32/bash.exe", f"Git/{git}/git.exe"):
        program(tmp_path / decoy)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "System32"), str(tmp_path / "Git" / git)]))
    # The real one takes its own Windows side, which cannot run here.
    monkeypatch.setattr(system.shutil, "which", lambda name: name if Path(name).exists() else None)
    assert on_windows(processes.find_bash) is None
    assert program(tmp_path / "Git/bin/bash.exe") == on_windows(processes.find_bash)


def test_on_windows_a_command_reaches_bash_outside_its_arguments(on_windows):
    command = "printf '%s|' 'a\\\\b' \"$0\" '$HOME *'\nexit 3"
    arguments, env = on_windows(processes.shell_call, bash := processes.find_bash(), command)
    done = subprocess.run(arguments, env=env, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == (f"a\\\\b|{bash}|$HOME *|", 3)
    assert "printf" not in "".join(arguments)


@pytest.mark.parametrize(
    ("name", "root", "expected"),
    [
        (r"\\elsewhere\share\a.csv", r"C:\work", True),
        ("//elsewhere/share/a.csv", r"C:\work", True),
        (r"\\?\UNC\elsewhere\share\a.csv", r"C:\work", True),
        (r"\??\UNC\elsewhere\share\a.csv", r"C:\work", True),
        (r"\\elsewhere\share\a.csv", r"\\files\home\work", True),
        ("//FILES/home/work/a.csv", r"\\files\home\work", False),
        (r"D:\data\a.csv", r"C:\work", False),
        ("a.csv", r"\\files\home\work", False),
    ],
)
def test_on_windows_a_share_other_than_the_workspaces_is_another_machine(on_windows, name, root, expected):
    assert on_windows(system.is_another_machine, name, PureWindowsPath(root)) is expected


def test_the_command_prints_in_a_legacy_code_page(work, model, server):
    server.script("OK")
    command, env = Path(sys.executable).with_name("mel-jupyter"), os.environ | model | {"PYTHONIOENCODING": "cp1252"}
    assert b"Model: scripted answered" in subprocess.check_output([command, "doctor"], env=env)


def test_in_vs_code_a_notebook_finds_its_own_runs_whatever_the_session_is_called(work, notebook, server):
    def connect(name, session):
        kernel = notebook(JPY_SESSION_NAME=str(work / f"{name}-jvsc-{session}.ipynb"))
        kernel.run(f"__vsc_ipynb_file__ = {str(work / f'{name}.ipynb')!r}")
        return kernel

    (work / "a.ipynb").write_text(before := '{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}')
    server.script(reply(call("edit_notebook", path="a.ipynb", cell=0, action="insert", source="1")), "Of a.", "Of b.")
    kernel = connect("a", 1)
    kernel.run("%agent --auto Add a cell")
    assert ("open in Jupyter" in server.requests[1].results[0], (work / "a.ipynb").read_text()) == (True, before)
    kernel.run(f"__vsc_ipynb_file__ = {str(work / 'b.ipynb')!r}\n%agent --new Hello")
    assert connect("a", 2).value("mel_jupyter.last_run().answer") == "Of a."
