import asyncio
import time
from datetime import UTC, datetime

import pytest
from support import journal, on_either_database, says

import remit
from remit.api.program import home_of_program, setup_of
from remit.app.service import Service
from remit.app.timers import due
from remit.app.upkeep import Upkeep
from remit.core.ids import now_ms
from remit.runtime import schedules


@pytest.fixture
def clock(monkeypatch, server):
    """Sets the time, and then does what a worker does until nothing is left to do."""
    agent = remit.Agent(model="openai/m")

    def move_to(text, *, work=True):
        at = int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * 10**9
        monkeypatch.setattr(time, "time_ns", lambda: at)
        if work:
            asyncio.run(settle())

    async def settle():
        service = Service(home_of_program(agent), setup_of(agent), None, None)
        upkeep = Upkeep(service)
        async with asyncio.timeout(60):
            while due(journal(), now_ms()) or journal().runs(1, status="running"):
                await upkeep.fire_due()
                await upkeep.resume_stranded()
                await asyncio.sleep(0.01)
        await service.hub.aclose(0)

    return move_to


def schedule(timing, **step):
    plan = {"model": "openai/m", "steps": [{"id": "a", "prompt": "Go.", **step}], "schedule": timing}
    return remit.Mission(plan, new_id=lambda: "m").start(extra={"n": 1})


def started():
    times = sorted(row.created_at for row in journal().runs(99, kind="mission"))
    return [f"{datetime.fromtimestamp(at / 1000, UTC):%d %H:%M}" for at in times]


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        # Berlin skips 02:00 to 03:00 on 28 March 2027, and repeats it on 31 October.
        (["2027-03-27", "2027-03-28", "2027-03-29"], ["27 01:30", "28 01:00", "29 00:30"]),
        (["2027-10-30", "2027-10-31", "2027-11-01"], ["30 00:30", "31 00:30", "01 01:30"]),
    ],
)
def test_a_daily_mission_runs_once_a_day_across_a_daylight_saving_change(clock, server, days, expected):
    server.replies = [says("Done.")] * 3
    clock(f"{days[0]}T00:00")
    schedule({"cron": "30 2 * * *", "timeZone": "Europe/Berlin"})
    for day in days:
        for minutes in range(0, 180, 15):
            clock(f"{day}T{minutes // 60:02}:{minutes % 60:02}")
    assert started() == expected and len(journal().runs(9, kind="mission", status="completed")) == 3


def test_waking_inside_the_repeated_hour_does_not_fire_twice(clock, server):
    server.replies = [says("Done.")]
    clock("2027-10-31T00:00")
    schedule({"cron": "30 2 * * *", "timeZone": "Europe/Berlin"})
    for at in ("01:10", "01:30", "02:30"):
        clock(f"2027-10-31T{at}")
    assert started() == ["31 01:10"]


@on_either_database
def test_missed_times_become_one_run_and_an_overlap_is_skipped(clock):
    clock("2027-01-01T00:30")
    schedule({"cron": "0 * * * *"}, approval=True)
    clock("2027-01-01T09:30")
    clock("2027-01-01T10:00")
    (row,) = schedules.list_schedules(journal())
    assert (started(), row.skipped) == (["01 09:30"], 1)
    remit.Runtime().approvals()[0].reject()
    clock("2027-01-01T10:30")
    clock("2027-01-01T11:00")
    assert started() == ["01 09:30", "01 11:00"]


@on_either_database
def test_a_single_time_fires_once_even_if_its_worker_died_before_noting_that(clock, server):
    server.replies = [says("Done.")]
    clock("2027-01-01T00:00")
    assert schedule({"at": "2027-01-01T09:00", "timeZone": "Asia/Tokyo"})["next"].startswith("2027-01-01T00:00")
    (row,) = schedules.list_schedules(journal())
    clock("2027-01-01T00:00")
    journal().database.write(lambda connection: connection.execute(schedules.schedules.insert(), row._asdict()))
    clock("2027-01-01T00:01")
    mission = remit.Mission({"steps": [{"id": "a", "prompt": "x"}]}).get("m")
    assert (mission["status"], mission["extra"], mission["schedule"]) == ("completed", {"n": 1}, row.id)
    assert len(started()) == 1 and schedules.list_schedules(journal()) == []
