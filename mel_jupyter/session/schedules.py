"""`%mel schedule`: making, listing and removing schedules, and running them in the kernel that made them."""

import asyncio
import secrets
import time
from concurrent.futures import Future
from dataclasses import asdict, replace
from datetime import timedelta
from functools import cache
from pathlib import Path

from tzlocal import get_localzone_name

from mel_jupyter.errors import MelError
from mel_jupyter.options import Options, run_parser
from mel_jupyter.session.host import Cell
from mel_jupyter.session.session import Session, current_session
from mel_jupyter.session.ticker import Ticker
from mel_jupyter.session.timetable import Timetable, parse_interval
from mel_jupyter.store.schedules import Schedule, Schedules

PARSER = run_parser("%%mel schedule")
PARSER.add_argument("--every")
PARSER.add_argument("--cron")


def create(session: Session, line: str, cell: str) -> None:
    parsed, rest = PARSER.parse_leading(line)
    prompt = f"{rest}\n{cell}".strip("\n")
    if bool(parsed.every) == bool(parsed.cron):
        raise MelError('Say when, with either --every 15m or --cron "0 7 * * 1-5".')
    kit, store = session.kit, Schedules()
    options = Options.from_parsed(parsed)
    options = replace(options, model=options.model or (None if options.as_ else kit.overrides.get("model")))
    session.check(prompt, options)
    notebook = kit.workspace().notebook
    wanted = Schedule(
        id=secrets.token_hex(3),
        prompt=prompt,
        options=asdict(options),
        every=parse_interval(parsed.every) if parsed.every else None,
        cron=parsed.cron,
        timezone=get_localzone_name() or "UTC",
        created=time.time(),
        cwd=str(Path.cwd()),
        notebook=str(notebook) if notebook else None,
        cell=Cell.current(kit.shell).id,
        kernel=kit.id,
    )
    if not Timetable(wanted).upcoming(wanted.created, 1):
        raise MelError(f'--cron "{parsed.cron}" names a day that never comes. Check the day and the month.')
    earlier = next((schedule for schedule in _readable(store) if _same_cell(schedule, wanted)), None)
    wanted = wanted.model_copy(update={"id": earlier.id}) if earlier else wanted
    here = _InKernel.of(session) if kit.main.can_background else None
    store.change(wanted.id, lambda _: wanted)
    if here:
        here.ticker.watch(wanted)
    print(f"{'Updated' if earlier else 'Made'} schedule {_describe(wanted, 3)}")
    if not options.auto and not options.ask:
        print("Each run pauses at its first approval, as it has no --auto.")
    print(
        "It fires in this kernel while that lives, and otherwise" if here else "It fires",
        "under `mel-jupyter scheduler`.",
    )


def manage(removing: str | None) -> None:
    store = Schedules()
    if removing is None:
        print("\n".join(_describe(schedule, 1) for schedule in _readable(store)) or "There are no schedules.")
    elif removing in store.ids():
        store.remove(removing)
        print(f"Removed schedule {removing}.")
    else:
        raise MelError(f"There is no schedule {removing!r}. `%mel schedule` lists their ids.")


def run_once(name: str) -> None:
    """What `mel-jupyter scheduler` runs in a fresh kernel."""
    if schedule := Schedules().get(name):
        current_session().start(schedule.prompt, _options(schedule, background=False), schedule=name)


class _InKernel:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._lane = session.kit.main.lane()
        self._alive = Schedules().kernel_lock(session.kit.id)
        self._alive.acquire(wait=5)
        self.ticker = Ticker(session.kit.loop, lambda schedule: schedule.kernel == session.kit.id, self._run)

    @staticmethod
    @cache
    def of(session: Session) -> "_InKernel":
        return _InKernel(session)

    async def _run(self, schedule: Schedule) -> None:
        def start() -> Future[object]:
            if Path.cwd() != Path(schedule.cwd):
                raise MelError(f"Its kernel has moved to {Path.cwd()}. It fires again after %cd {schedule.cwd}")
            run = self._session.start(schedule.prompt, _options(schedule, background=True), schedule=schedule.id)
            return self._session.runs.driver(run.id).done

        await asyncio.wrap_future(await self._lane.call(start))


def _options(schedule: Schedule, *, background: bool) -> Options:
    # A schedule is there to get today's answer, so it never takes a recorded one.
    return Options.from_keywords(schedule.options | {"background": background, "fresh": True})


def _readable(store: Schedules) -> list[Schedule]:
    schedules: list[Schedule] = []
    for name in store.ids():
        try:
            schedules += filter(None, [store.get(name)])
        except MelError as error:
            print(error)
    return schedules


def _same_cell(old: Schedule, new: Schedule) -> bool:
    if old.cell and new.cell:
        # A copy of a notebook has the same cell ids, and so has the notebook after a rename.
        return old.cell == new.cell and (old.notebook == new.notebook or not Path(old.notebook or "").exists())
    return (old.cwd, old.prompt) == (new.cwd, new.prompt)


def _describe(schedule: Schedule, count: int) -> str:
    when = f"every {timedelta(seconds=schedule.every)}" if schedule.every else f'cron "{schedule.cron}"'
    lines = [f"{schedule.id}: {when}, in {schedule.cwd}", f"  {schedule.prompt.splitlines()[0][:100]}"]
    lines += [f"  next: {tick:%a %d %b %Y %H:%M:%S %Z}" for tick in Timetable(schedule).upcoming(time.time(), count)]
    return "\n".join([*lines, f"  last problem: {schedule.problem}"] if schedule.problem else lines)
