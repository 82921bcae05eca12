"""A real JupyterLab on loopback, and its notebooks as a person drives them in Chromium."""

import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.support.kernel import LINES
from tests.support.server import call

PATIENCE = 90
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
}
PANEL = "jupyterapp.shell.currentWidget"


def until(condition, pause=time.sleep):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        pause(0.05)
    return result


@contextmanager
def chromium(**options):
    """A browser profile that can reach nothing but this machine."""
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[offline])
        context = browser.new_context(**{"viewport": {"width": 1200, "height": 1000}, **options})
        context.set_default_timeout(PATIENCE * 1000)
        yield context
        browser.close()


class Lab:
    def __init__(self, folder, command=(sys.executable, "-m", "jupyterlab"), python=sys.executable):
        """`command` starts the server, and `python` its kernels."""
        self._command, self._python = command, str(python)
        self.folder = folder
        self.root = folder / "root"
        self.token = secrets.token_hex()
        self._serials = itertools.count(1)

    def __enter__(self):
        self.root.mkdir()
        for name, values in SETTINGS.items():
            _write_json(self.folder / "settings/@jupyterlab" / f"{name}.jupyterlab-settings", values)
        folders = {
            "JUPYTER_CONFIG_DIR": "config",
            "JUPYTER_DATA_DIR": "data",
            "JUPYTER_RUNTIME_DIR": "runtime",
            "JUPYTERLAB_SETTINGS_DIR": "settings",
            "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
            "IPYTHONDIR": "ipython",
        }
        options = [
            *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
            f"--IdentityProvider.token={self.token}",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
            "--LanguageServerManager.autodetect=False",
        ]
        with (self.folder / "lab.log").open("w") as log:
            self._process = subprocess.Popen(
                [*self._command, *options],
                cwd=self.root,
                env={**os.environ, **{name: str(self.folder / path) for name, path in folders.items()}},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.url = f"http://127.0.0.1:{until(self._port)}"
        return self

    def _port(self):
        assert self._process.poll() is None, (self.folder / "lab.log").read_text()
        if "is running at" in (self.folder / "lab.log").read_text():
            # The server says so before it has written this file.
            with suppress(StopIteration, ValueError):
                return json.loads(next((self.folder / "runtime").glob("jpserver-*.json")).read_text())["port"]
        return None

    def __exit__(self, *error):
        self._process.terminate()
        self._process.wait(PATIENCE)

    def write_notebook(self, cells, env, line="ipykernel7", name="analysis"):
        """In a folder of its own, with a kernel of its own that has `env`."""
        kernel = f"case-{next(self._serials)}"
        argv = [self._python, "-m", "ipykernel_launcher", "--HistoryManager.enabled=False", "-f", "{connection_file}"]
        spec = {"argv": argv, "language": "python", "display_name": "Python 3", "env": {**env, **LINES[line]}}
        _write_json(self.folder / "data/kernels" / kernel / "kernel.json", spec)
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": kernel, "display_name": "Python 3", "language": "python"}
        path = self.root / kernel / f"{name}.ipynb"
        path.parent.mkdir()
        nbformat.write(notebook, path)
        return path

    def new_tab(self, context):
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{self.url}/lab/workspaces/tab-{next(self._serials)}?token={self.token}")
        return page

    def open(self, page, path):
        return Notebook(self, page, path).open()

    def end_kernels(self, context):
        headers = {"Authorization": f"token {self.token}"}
        for session in context.request.get(f"{self.url}/api/sessions", headers=headers).json():
            context.request.delete(f"{self.url}/api/sessions/{session['id']}", headers=headers)


def tasks(*statuses):
    """A scripted call that gives these statuses to the tasks Load, Clean and Plot."""
    rows = zip(("Load", "Clean", "Plot"), statuses, strict=False)
    return call("update_tasks", tasks=[{"title": title, "status": status} for title, status in rows])


def _write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


class Notebook:
    def __init__(self, lab, page, path):
        self.lab, self.page, self.path, self.folder = lab, page, path, path.parent

    def open(self):
        """Open it in its page, or bring it to the front there."""
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.serviceManager.kernelspecs.refreshSpecs())")
        self.page.evaluate("jupyterapp.shell.collapseLeft()")
        path = self.path.relative_to(self.lab.root).as_posix()
        self.command("docmanager:open", path=path)
        self.page.wait_for_function(
            f"path => {PANEL}?.context?.path === path && {PANEL}.context.isReady"
            f" && {PANEL}.sessionContext.session?.kernel?.connectionStatus === 'connected'",
            arg=path,
        )
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        identity = self.page.evaluate(f"{PANEL}.id")
        self.panel = self.page.locator(f'[id="{identity}"]')
        return self

    def use_kernel_for(self, name):
        """Give another notebook in its folder the same kind of kernel, and return that notebook's path."""
        other = nbformat.read(self.folder / name, 4)
        other.metadata.kernelspec = nbformat.read(self.path, 4).metadata.kernelspec
        nbformat.write(other, self.folder / name)
        return self.folder / name

    def close(self):
        """Without saving."""
        self.page.evaluate("[...jupyterapp.shell.widgets('main')].forEach(widget => widget.dispose())")

    def command(self, name, /, **arguments):
        """Start one of JupyterLab's commands, without waiting for it to end."""
        self.page.evaluate("([name, given]) => void jupyterapp.commands.execute(name, given)", [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")
        return self

    def run(self, index):
        self.page.evaluate(f"{PANEL}.content.deselectAll(); {PANEL}.content.activeCellIndex = {index}")
        self.command("notebook:run-cell")

    def cell(self, index):
        return self.panel.locator(".jp-CodeCell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    @property
    def card(self):
        return self.panel.locator(".mel").last

    @property
    def status(self):
        return self.card.locator(".mel-status")

    @property
    def message(self):
        return self.card.get_by_role("textbox", name="Message")

    def button(self, name):
        return self.card.get_by_role("button", name=name, exact=True)

    def until(self, condition):
        return until(condition, lambda seconds: self.page.wait_for_timeout(seconds * 1000))

    def model(self):
        """The notebook as the page holds it."""
        return self.page.evaluate(f"{PANEL}.context.model.toJSON()")

    def wait_until_idle(self):
        expect(self.panel.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)

    def save(self):
        self.page.evaluate(f"{PANEL}.context.save()")
        return nbformat.read(self.path, 4)

    def restart(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")

    def reload(self):
        self.page.reload()
        self.open()

    def set_theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
