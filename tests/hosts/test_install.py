"""Installs as users make them: outside the checkout, with no Node."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import nbformat
import pytest

from tests.hosts import job
from tests.support.kernel import Kernel
from tests.support.lab import PANEL, Lab

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
UV = ROOT / ".venv/bin/uv"
LITTER = (".mel/runs/a.jsonl", "notebooks/.mel/runs/a.jsonl", "notebooks/scratch/load.py")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in found}


@pytest.fixture(scope="module", autouse=True)
def no_node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    for name in filter(shutil.which, ("git", "sh", "bash", "chromium")):
        (folder / name).write_text(f'#!/bin/sh\nPATH="{os.environ["PATH"]}" exec "{shutil.which(name)}" "$@"\n')
        (folder / name).chmod(0o700)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder))
        patch.delenv("PYTHONPATH", raising=False)
        yield


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository of its own, in which someone has run the tour."""
    folder = tmp_path_factory.mktemp("source") / "my clone"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *arguments)
    for name in LITTER:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("private")
    run(UV, "build", "--wheel", "--sdist", "--python", sys.executable, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """One environment for all three, so that the dependencies are compiled once."""
    folder = tmp_path_factory.mktemp("environment")
    run(UV, "venv", "--python", sys.executable, folder)
    return folder / "bin/python"


def test_the_sdist_holds_no_runs_and_no_scratch_files(clone):
    with tarfile.open(next(clone.glob("dist/*.tar.gz"))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names & {*LITTER, "README.md"} == {"README.md"}


@pytest.mark.browser
@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"])
def test_an_install_is_whole_and_runs_the_demo_and_the_main_job(source, clone, python, tmp_path, work, page, model):
    url = f"git+{clone.as_uri()}" if source == "git" else next(clone.glob(f"dist/{source}")).as_uri()
    run(UV, "pip", "uninstall", "--python", python, "mel-jupyter")
    run(UV, "pip", "install", "--python", python, f"mel-jupyter[lab] @ {url}")

    package = Path(run(python, "-c", "import mel_jupyter; print(*mel_jupyter.__path__, end='')"))
    tracked = run("git", "ls-files", "mel_jupyter", "js", "notebooks", cwd=clone).splitlines()
    assert package.is_relative_to(python.parents[1])
    assert files_in(package) == {name.removeprefix("mel_jupyter/") for name in tracked}
    assert files_in(package) > {"py.typed", "js/widget.js", "notebooks/lessons/tour.toml", "notebooks/data/trips.csv"}

    with Lab(tmp_path, [python.with_name("mel-jupyter"), "demo", "."], python) as lab:
        page.goto(f"{lab.url}/?token={lab.token}")
        page.wait_for_function(f"window.jupyterapp && {PANEL}?.context?.path === 'tour.ipynb'")
        book = lab.open(page, lab.write_notebook(job.CELLS, model))
        job.approve_and_stop(book, book.folder)
    run(python, "-m", "nbconvert", "--execute", "--to=notebook", "--output=ran.ipynb", lab.root / "tour.ipynb")
    assert "✓ Completed" in str(nbformat.read(lab.root / "ran.ipynb", 4).cells)
    assert (lab.root / "scratch/load.py").exists()


def test_with_no_extras_on_the_lowest_versions_which_are_colabs(clone, tmp_path, work, model):
    run(UV, "venv", "--python", sys.executable, tmp_path / "bare")
    python, wheel = tmp_path / "bare/bin/python", next(clone.glob("dist/*.whl"))
    run(UV, "pip", "install", "--python", python, "--resolution=lowest-direct", "-r", clone / "pyproject.toml", wheel)
    (work / "fares.csv").write_text(job.BROKEN)
    kernel = Kernel(work, model, python)
    try:
        kernel.run("%load_ext mel_jupyter\nimport ipykernel, IPython, ipywidgets")
        assert kernel.value("[one.__version__ for one in (ipykernel, IPython, ipywidgets)]") == [
            "6.17.1",
            "7.34.0",
            "7.7.1",
        ]
        job.assert_done(kernel.run(job.CELLS[1], answers=["y", "y"]).text)
        assert not kernel.run("%mel config", answers=[]).error
    finally:
        kernel.kill()
