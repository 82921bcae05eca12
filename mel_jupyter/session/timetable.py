"""When a schedule ticks."""

import math
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.cron.expressions import MONTHS

from mel_jupyter.errors import MelError
from mel_jupyter.store.schedules import Schedule

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = re.compile(r"(\d+(?:\.\d+)?)([smhdw])")
_LONGEST_INTERVAL = 366 * _UNITS["d"]
_DAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]


def parse_interval(text: str) -> float:
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in _SPAN.findall(text))
    if _SPAN.sub("", text) or not 1 <= seconds <= _LONGEST_INTERVAL:
        raise MelError(f"--every {text} is not an interval from 1s to 366d. Write it like 30s, 15m, 1h30m or 2d.")
    return seconds


class Timetable(BaseTrigger):  # type: ignore[misc]
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._zone = ZoneInfo(schedule.timezone)
        self._crons = _cron_triggers(schedule.cron) if schedule.cron else []

    def after(self, time: float) -> float:
        """The first tick that is later than `time`, or infinity."""
        if every := self._schedule.every:
            return self._schedule.created + (math.floor((time - self._schedule.created) / every + 1e-6) + 1) * every
        # Cron is matched against the wall clock, read as if it never changed, so a time that a clock change
        # repeats ticks once, and one that it skips ticks when the same span has passed.
        wall = datetime.fromtimestamp(time, self._zone).replace(tzinfo=UTC)
        wall -= max(timedelta(0), self._offset(time) - self._offset(time - 3600 * 2))
        ticks = []
        while found := [tick for cron in self._crons if (tick := cron.get_next_fire_time(None, wall))]:
            wall = min(found)
            tick = wall.replace(tzinfo=self._zone, fold=0).timestamp()
            if tick > time:
                ticks.append(tick)
                if datetime.fromtimestamp(tick, self._zone).replace(tzinfo=UTC) == wall:
                    break
            wall += timedelta(seconds=1)
        return min(ticks, default=math.inf)

    def upcoming(self, time: float, count: int) -> list[datetime]:
        ticks: list[datetime] = []
        while len(ticks) < count and (time := self.after(time)) < math.inf:
            ticks.append(datetime.fromtimestamp(time, self._zone))
        return ticks

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        """APScheduler's hook. Ticks that were missed come to one, now."""
        since = now.timestamp() if previous_fire_time else max(self._schedule.fired, self._schedule.created)
        tick = self.after(since)
        return None if tick == math.inf else max(now, datetime.fromtimestamp(tick, UTC) + timedelta(milliseconds=1))

    def _offset(self, time: float) -> timedelta:
        return datetime.fromtimestamp(time, self._zone).utcoffset() or timedelta(0)


def _cron_triggers(expression: str) -> list[CronTrigger]:
    try:
        if len(expression.split()) != 5:
            raise ValueError("it needs five fields")
        minute, hour, day, month, weekday = expression.split()
        # APScheduler would ignore the step in jan-dec/3.
        month = re.sub("|".join(MONTHS), lambda name: str(MONTHS.index(name[0]) + 1), month.lower())
        days = [{"day": day, "day_of_week": _weekdays(weekday)}]
        if not day.startswith("*") and not weekday.startswith("*"):
            # In cron, a day of the month and a day of the week are alternatives.
            days = [{"day": day}, {"day_of_week": _weekdays(weekday)}]
        return [CronTrigger(minute=minute, hour=hour, month=month, timezone=UTC, **which) for which in days]
    except ValueError as error:
        raise MelError(
            f'--cron "{expression}" is not valid: {error}. '
            'Give minute, hour, day, month and weekday in quotes, such as "0 7 * * 1-5".'
        ) from None


def _weekdays(field: str) -> str:
    """By name, because cron counts from Sunday and APScheduler from Monday."""
    names: list[str] = []
    for part in field.lower().split(","):
        span, _, step = part.replace("*", "0-6").partition("/")
        ends = [_DAYS.index(end) if end in _DAYS else int(end) for end in span.split("-", 1)]
        first, last = ends[0], 7 if (step and len(ends) == 1) or ends[-1] == 0 < ends[0] else ends[-1]
        if not 0 <= first <= last <= 7:
            raise ValueError(f"{part} is not a weekday or a range of them")
        names += [_DAYS[number % 7] for number in range(first, last + 1, int(step or 1))]
    return ",".join(dict.fromkeys(names))
