"""`mel-jupyter scheduler`: fires each schedule whose own kernel is gone, in a fresh kernel."""

import asyncio
import sys
from datetime import datetime

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from mel_jupyter.errors import MelError
from mel_jupyter.session.ticker import Ticker
from mel_jupyter.settings import mel_home
from mel_jupyter.store.schedules import Schedule, Schedules

_POLL_SECONDS = 1


class _ThisPython(KernelSpecManager):
    """The user's `python3` kernel may be another environment, without this package."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        return KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])


def serve() -> None:
    _say(f"Watching the schedules in {mel_home()}. Ctrl+C ends this.")
    asyncio.run(_watch())


async def _watch() -> None:
    store = Schedules()

    def is_orphan(schedule: Schedule) -> bool:
        return not store.kernel_lock(schedule.kernel).is_taken()

    ticker = Ticker(asyncio.get_running_loop(), is_orphan, _run_in_fresh_kernel)
    watched: dict[str, object] = {}
    while True:
        for name in store.ids():
            try:
                schedule = store.get(name)
                if schedule and is_orphan(schedule) and watched.get(name) != schedule.created:
                    ticker.watch(schedule)
                    watched[name] = schedule.created
            except MelError as error:
                if watched.get(name) != str(error):
                    _say(error)
                    watched[name] = str(error)
        await asyncio.sleep(_POLL_SECONDS)


async def _run_in_fresh_kernel(schedule: Schedule) -> None:
    manager = AsyncKernelManager(kernel_spec_manager=_ThisPython())
    await manager.start_kernel(cwd=schedule.cwd)
    client = manager.client()
    try:
        client.start_channels()
        await client.wait_for_ready(timeout=120)
        code = f"__import__('importlib').import_module('mel_jupyter.session.schedules').run_once({schedule.id!r})"
        reply = asyncio.ensure_future(client.execute(code, allow_stdin=False, store_history=False, reply=True))
        while not (await asyncio.wait([reply], timeout=_POLL_SECONDS))[0]:
            if not await manager.is_alive():
                reply.cancel()
                raise MelError("Its kernel died during the run.")
        if problem := reply.result()["content"].get("evalue"):
            raise MelError(problem)
        _say(f"{schedule.id}: completed.")
    except MelError as error:
        _say(f"{schedule.id}: {error}")
        raise
    finally:
        client.stop_channels()
        await manager.shutdown_kernel()


def _say(text: object) -> None:
    print(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}", flush=True)
