import asyncio
import time
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import pairwise
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mel_jupyter.errors import MelError
from mel_jupyter.session import ticker
from mel_jupyter.session.timetable import Timetable, parse_interval
from mel_jupyter.store.schedules import Schedule, Schedules

ZONE = "America/New_York"


def timetable(**when):
    return Timetable(Schedule(id="s", prompt="p", timezone=ZONE, created=0, cwd=".", kernel="k", **when))


def ticks(cron, start, count):
    since = datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(ZONE)).timestamp()
    return [f"{tick:%a %d %H:%M %Z}" for tick in timetable(cron=cron).upcoming(since, count)]


def test_weekdays_count_from_sunday_as_in_cron():
    assert ticks("0 7 * * 1-5", "2027-01-01 08:00", 2) == ["Mon 04 07:00 EST", "Tue 05 07:00 EST"]
    for sunday in ("0", "7", "SUN"):
        assert ticks(f"0 7 * * {sunday}", "2027-01-01", 1) == ["Sun 03 07:00 EST"]
    assert ticks("0 7 * * sat-sun", "2027-01-01", 3) == ["Sat 02 07:00 EST", "Sun 03 07:00 EST", "Sat 09 07:00 EST"]


def test_a_range_of_named_months_keeps_its_step():
    assert [tick.month for tick in timetable(cron="0 7 1 JAN-dec/3 *").upcoming(0, 4)] == [1, 4, 7, 10]


def test_a_day_of_the_month_and_a_weekday_are_alternatives():
    assert ticks("0 7 5 * 1", "2027-01-01", 3) == ["Mon 04 07:00 EST", "Tue 05 07:00 EST", "Mon 11 07:00 EST"]


def test_a_time_that_the_clock_repeats_ticks_once():
    assert ticks("30 1 * * *", "2027-11-06 12:00", 2) == ["Sun 07 01:30 EDT", "Mon 08 01:30 EST"]


def test_a_time_that_the_clock_skips_still_ticks_once():
    assert ticks("30 2 * * *", "2027-03-13 12:00", 2) == ["Sun 14 03:30 EDT", "Mon 15 02:30 EDT"]
    assert ticks("30 2 * * *", "2027-03-14 03:10", 1) == ["Sun 14 03:30 EDT"]
    assert ticks("0 * * * *", "2027-03-14 00:30", 3) == ["Sun 14 01:00 EST", "Sun 14 03:00 EDT", "Sun 14 04:00 EDT"]


def test_the_wall_clock_time_holds_across_a_change():
    assert ticks("0 7 * * *", "2027-03-13", 2) == ["Sat 13 07:00 EST", "Sun 14 07:00 EDT"]


def test_intervals():
    assert timetable(every=parse_interval("1h30m")).after(5400) == 10_800
    for text in ("0.5s", "15", "soon", "-1m"):
        with pytest.raises(MelError, match="like 30s"):
            parse_interval(text)


@pytest.mark.parametrize("cron", ["0 7 * *", "61 7 * * *", "0 7 * * 8", "0 7 * * */0", "0 7 * * someday"])
def test_a_bad_cron_expression_is_refused(cron):
    with pytest.raises(MelError, match="not valid"):
        timetable(cron=cron)


FIELD = st.sampled_from(["*", "0", "1", "7", "31", "*/2", "*/0", "1-5", "5-1", "1,3", "2/-1", "sun", "last", "-", "²"])


@given(st.lists(FIELD, min_size=5, max_size=5).map(" ".join))
@example("0 0 * * 2/-1")
@example("0 0 31 2 *")
def test_any_cron_expression_ticks_forwards_or_is_refused(cron):
    with suppress(MelError):
        found = [tick.timestamp() for tick in timetable(cron=cron).upcoming(1.8e9, 3)]
        assert all(earlier < later for earlier, later in pairwise([1.8e9, *found]))


@given(st.text("0123456789.smhdw -e٣", max_size=8))
def test_any_interval_is_in_range_or_is_refused(text):
    with suppress(MelError):
        assert 1 <= parse_interval(text) <= 366 * 86_400


def test_a_tick_that_came_due_while_the_machine_slept_fires_on_waking(monkeypatch):
    schedule = Schedule(id="s", prompt="p", timezone=ZONE, created=time.time(), cwd=".", kernel="k", every=3600)
    Schedules().change("s", lambda _: schedule)
    monkeypatch.setattr(ticker, "_RECHECK_SECONDS", 0.01)

    async def sleep_and_wake():
        fired = asyncio.Queue()
        ticker.Ticker(asyncio.get_running_loop(), bool, fired.put).watch(schedule)
        await asyncio.sleep(0)
        # The wall clock moves on in sleep, and the loop's own clock does not.
        later = schedule.created + 7200
        monkeypatch.setattr(ticker, "time", Mock(time=lambda: later))
        monkeypatch.setattr("apscheduler.schedulers.base.datetime", Mock(now=partial(datetime.fromtimestamp, later)))
        return await asyncio.wait_for(fired.get(), 30)

    assert asyncio.run(sleep_and_wake()).id == "s"
