"""`%mel doctor`: tries each part for real, and says what to fix."""

import asyncio
import platform
import time
from collections.abc import Callable
from importlib.metadata import version

from mel_jupyter.engine import events as e
from mel_jupyter.engine.messages import Request, UserMessage
from mel_jupyter.errors import MelError
from mel_jupyter.kernel.tap import tap
from mel_jupyter.models.connect import NO_MODEL_HELP, default_spec
from mel_jupyter.session.attendant import HELLO_SECONDS
from mel_jupyter.session.host import Cell
from mel_jupyter.session.preview import scratch_run
from mel_jupyter.session.session import Session
from mel_jupyter.system import relative
from mel_jupyter.view.card import owns_comm


def examine(session: Session) -> bool:
    checks: dict[str, Callable[[Session], str]] = {
        "Kernel": _kernel,
        "Run store": _store,
        "Model": _model,
        "Approvals": _clicks,
    }
    healthy = True
    for name, check in checks.items():
        try:
            print(f"✓ {name}: {check(session)}")
        except MelError as error:
            print(f"✕ {name}: {error}")
            healthy = False
    return healthy


def _kernel(session: Session) -> str:
    session.kit.settings()
    found = version("ipykernel")
    if found.startswith(("7.0.", "7.1.", "7.2.", "7.3.")):
        raise MelError(f"ipykernel {found} can hang under Run All. Run: pip install --upgrade ipykernel")
    packages = ", ".join(f"{name} {version(name)}" for name in ("mel-jupyter", "ipykernel", "anywidget"))
    return f"Python {platform.python_version()}, {packages}"


def _store(session: Session) -> str:
    store = session.kit.store()
    return store.prepare(session.kit.settings()) or f"{relative(store.folder)} holds {len(store.ids())} runs"


def _model(session: Session) -> str:
    driver = scratch_run(session)
    driver.fresh = True
    parts = driver.assemble()
    spec = default_spec(parts.settings)
    if spec is None:
        raise MelError(NO_MODEL_HELP)

    async def greet() -> str:
        model = await parts.connect(spec)
        if spec.startswith("replay:"):
            return f"{model.profile.label} is readable"
        began = time.monotonic()
        await model.reply(Request("Reply with one word.", (), (UserMessage("Say OK."),)), lambda channel, text: None)
        took = time.monotonic() - began
        return f"{model.profile.label} answered in {took:.1f} s; its window is {model.profile.window:,} tokens"

    greeting = asyncio.run_coroutine_threadsafe(greet(), session.kit.loop)
    try:
        return greeting.result()
    except MelError as error:
        raise MelError(parts.log.redact(str(error))) from None
    finally:
        greeting.cancel()


def _clicks(session: Session) -> str:
    cell = Cell.current(session.kit.shell)
    if not cell.in_kernel:
        return "asked at a text prompt, where there is a terminal"
    if not cell.allows_stdin:
        return "nobody is here to ask, so a run pauses at its first approval unless it has --auto"
    driver = scratch_run(session)
    driver.log.emit(e.Noticed(text="A test card, to see whether the page can reach a busy kernel."))
    with tap(session.kit.shell, owns_comm) as arrives:
        driver.show(cell)
        hello = driver.card().has_page(HELLO_SECONDS)
        heard = asyncio.run_coroutine_threadsafe(hello, session.kit.loop).result()
    driver.log.emit(e.Ended(status="completed"))
    session.kit.on_loop(driver.settle)
    driver.close_views()
    if not arrives:
        raise MelError(
            "Clicks cannot reach this kernel while busy, so approvals are text prompts. Use ipykernel 6.29 or 7.4."
        )
    if not heard:
        raise MelError(
            "The page did not answer, so approvals are text prompts. Install anywidget and ipywidgets where "
            "JupyterLab itself is installed, and reload the page."
        )
    return "the page reaches this kernel while a cell is running"
