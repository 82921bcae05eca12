"""The main job, two approvals and Stop, in Chromium."""

import json
import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.hosts import job
from tests.support.lab import PANEL, PATIENCE, Lab, Notebook, until

pytestmark = pytest.mark.browser


def open_in_lab(lab, page, env):
    path = lab.write_notebook(job.CELLS, env)
    return lab.open(lab.new_tab(page.context), path)


def test_jupyterlab(tmp_path, page, model):
    with Lab(tmp_path) as lab:
        book = open_in_lab(lab, page, model)
        job.approve_and_stop(book, book.folder)


@pytest.mark.hosts
def test_notebook_7(tmp_path, page, model):
    with Lab(tmp_path, [sys.executable, "-m", "notebook"]) as lab:
        path = lab.write_notebook(job.CELLS, model)
        page.goto(f"{lab.url}/notebooks/{path.relative_to(lab.root).as_posix()}?token={lab.token}")
        page.wait_for_function("window.jupyterapp")
        page.wait_for_function(f"{PANEL}?.sessionContext?.session?.kernel?.connectionStatus === 'connected'")
        assert page.evaluate("jupyterapp.name") == "Jupyter Notebook"
        book = Notebook(lab, page, path)
        book.panel = page.locator(".jp-NotebookPanel")
        job.approve_and_stop(book, book.folder)


@contextmanager
def gateway(folder, kernels, settings):
    """Kernel Gateway on loopback, working in `folder`. Yields the options that send a server's kernels to it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token, log = secrets.token_hex(), folder / "gateway.log"
    env = {"KG_IP": "127.0.0.1", "KG_PORT": str(port), "KG_PORT_RETRIES": "0", "KG_AUTH_TOKEN": token}
    env |= {"KG_LIST_KERNELS": "True", "JUPYTER_DATA_DIR": str(kernels), "JUPYTER_RUNTIME_DIR": str(folder / "runtime")}
    env |= {**settings, "KG_ENV_PROCESS_WHITELIST": ",".join([*settings, "MEL_HOME"])}
    with log.open("w") as output:
        command = [sys.executable, "-m", "kernel_gateway"]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | env, stdout=output, stderr=output)
    try:
        until(lambda: process.poll() is not None or "is available at" in log.read_text())
        assert process.poll() is None, log.read_text()
        yield [f"--gateway-url=http://127.0.0.1:{port}", f"--GatewayClient.auth_token={token}"]
    finally:
        process.terminate()
        process.wait(PATIENCE)


@pytest.mark.hosts
def test_a_remote_kernel_behind_kernel_gateway(tmp_path, page, model):
    (remote := tmp_path / "remote").mkdir()
    with (
        gateway(remote, tmp_path / "data", model) as options,
        Lab(tmp_path, [sys.executable, "-m", "jupyterlab", *options]) as lab,
    ):
        book = open_in_lab(lab, page, {})
        job.approve_and_stop(book, remote)
    started = [json.loads(path.read_text().splitlines()[0]) for path in (remote / ".mel/runs").iterdir()]
    assert sorted(run["prompt"] for run in started) == ["Spin", "Total fares.csv"]
    assert not list(lab.root.rglob(".mel"))
