"""Fires schedules on APScheduler, each tick once, however many processes are watching them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from mel_jupyter.session.timetable import Timetable
from mel_jupyter.store.schedules import Schedule, Schedules

_RECHECK_SECONDS = 30


class Ticker:
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        is_mine: Callable[[Schedule], bool],
        run: Callable[[Schedule], Awaitable[None]],
    ) -> None:
        self._is_mine = is_mine
        self._run = run
        self._store = Schedules()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._scheduler = AsyncIOScheduler(event_loop=loop, timezone=UTC)
        self._scheduler.start()
        loop.call_soon_threadsafe(self._recheck)

    def watch(self, schedule: Schedule) -> None:
        self._scheduler.add_job(
            self._tick,
            Timetable(schedule),
            args=[schedule.id],
            id=schedule.id,
            replace_existing=True,
            coalesce=True,
            misfire_grace_time=None,
        )

    def _recheck(self) -> None:
        """APScheduler's timer stands still while a laptop sleeps, which would make a tick late by as long."""
        self._scheduler.wakeup()
        asyncio.get_running_loop().call_later(_RECHECK_SECONDS, self._recheck)

    async def _tick(self, name: str) -> None:
        if name not in self._store.ids():
            self._scheduler.remove_job(name)
        elif name not in self._running:
            self._running[name] = asyncio.create_task(self._fire(name))

    async def _fire(self, name: str) -> None:
        lock = self._store.running_lock(name)
        try:
            if lock.acquire() and (schedule := self._store.change(name, self._claim)):
                await self._run(schedule)
        except Exception as error:
            problem = {"problem": str(error)}
            self._store.change(name, lambda schedule: schedule and schedule.model_copy(update=problem))
        finally:
            lock.release()
            del self._running[name]

    def _claim(self, schedule: Schedule | None) -> Schedule | None:
        """Spend every tick up to now, if there is one."""
        now = time.time()
        if (
            schedule
            and self._is_mine(schedule)
            and Timetable(schedule).after(max(schedule.fired, schedule.created)) <= now
        ):
            return schedule.model_copy(update={"fired": now, "problem": ""})
        return None
