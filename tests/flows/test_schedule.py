import os
import shutil
from datetime import UTC, datetime, timedelta
from uuid import uuid4
from zoneinfo import ZoneInfo

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prefect import get_client
from prefect.states import Completed, Crashed, Failed, Running, Scheduled

from tests.proxy import refusing_proxy
from tests.services import QUICK_FLAGS, Command, eventually, rows, write_part
from tidegraph.flows.backlog import SCHEDULED, Backlog
from tidegraph.flows.base import map_text
from tidegraph.flows.rhythm import Rhythm, surplus
from tidegraph.flows.schedule import kept_secret, timetable
from tidegraph.storage.workspace import Workspace
from tidegraph.tasks.settings import resolved

HOUR, DAY, INSTANT = timedelta(hours=1), timedelta(days=1), timedelta(microseconds=1)
ZONES = st.sampled_from(["UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
CLOCK_CHANGES = [(3, 8), (3, 29), (4, 4), (10, 3), (10, 25), (11, 1)]  # of those zones, in 2026
MOMENTS = st.builds(
    lambda day, offset: datetime(2026, *day, tzinfo=UTC) + offset,
    st.sampled_from(CLOCK_CHANGES),
    st.timedeltas(-2 * DAY, DAY),
)
RHYTHMS = st.builds(
    lambda when, zone, since: Rhythm(cron=when[0], every=when[1], zone=zone, since=since),
    st.sampled_from(
        [("30 2 * * *", None), ("0 * * * *", None), (None, 6 * HOUR), (None, DAY), (None, 36 * HOUR)]
    ),
    ZONES,
    MOMENTS,
)


@given(RHYTHMS, st.timedeltas(timedelta(0), 5 * DAY))
def test_a_run_is_owed_from_the_next_tick_on_and_one_run_pays_for_all(rhythm, later):
    assert rhythm.missed(None, rhythm.since) is None
    for last_start in (None, rhythm.since - later, rhythm.since + later, rhythm.tick_after(rhythm.since)):
        tick = rhythm.missed(last_start, back := rhythm.since + 30 * DAY)
        assert tick > max(rhythm.since, last_start or rhythm.since)
        assert rhythm.missed(last_start, tick - INSTANT) is None
        assert rhythm.missed(last_start, tick) == tick
    assert rhythm.missed(back, back) is None


@given(ZONES, MOMENTS, st.integers(1, 86399), st.timedeltas(timedelta(0), 400 * DAY))
def test_an_interval_counts_from_the_first_start(zone, since, seconds, later):
    every = timedelta(seconds=seconds)
    rhythm = Rhythm(cron=None, every=every, zone=zone, since=since)
    assert rhythm.tick_after(since + later) == since + (later // every + 1) * every


@given(ZONES, MOMENTS, st.sampled_from([("30 2 * * *", None), ("30 1 * * *", None), (None, DAY)]))
def test_a_daily_schedule_has_one_tick_a_day_when_the_clocks_change(zone, since, when):
    rhythm, tick, days = Rhythm(cron=when[0], every=when[1], zone=zone, since=since), since, []
    for _ in range(5):
        tick = rhythm.tick_after(tick)
        days.append(tick.astimezone(ZoneInfo(zone)).toordinal())
    assert days == list(range(days[0], days[0] + 5))


@given(st.sets(MOMENTS), st.none() | MOMENTS)
def test_of_the_overdue_ticks_at_most_one_gets_a_run(overdue, last_start):
    owed = sorted(tick for tick in overdue if not last_start or tick > last_start)
    assert overdue - surplus(overdue, last_start) == set(owed[:1])


def test_a_rhythm_lasts_until_the_schedule_changes_or_its_file_is_damaged(tmp_path):
    file, start = tmp_path / "schedule.json", datetime(2026, 1, 1, 0, 0, 0, 123456, UTC)

    def since(day, cron=None, every=None, zone="UTC"):
        rhythm = Rhythm.resumed(file, timetable(cron, every, zone), start + day * DAY)
        assert cron or rhythm.schedule().anchor_date == rhythm.since
        return (rhythm.since - start) / DAY

    assert [since(0, every="6h"), since(1, every="360m"), since(2, every="1d"), since(3, every="1d")] == [
        0,
        0,
        2,
        2,
    ]
    assert [since(4, "0 2 * * *"), since(5, "0 2 * * *"), since(6, "0 2 * * *", zone="Asia/Tokyo")] == [
        4,
        4,
        6,
    ]
    for day, damage in enumerate([b"", b"\xff\x00", b"[]", b'{"since": 3}'], 7):
        file.write_bytes(damage)
        assert [since(day, every="1d"), since(day + 1, every="1d")] == [day, day]


class Deployment:
    """On a team's server, with a tick every day. The last was an hour ago."""

    def __init__(self, client):
        self.client, self.tick = client, datetime.now(UTC) - HOUR
        self.rhythm = Rhythm(cron=None, every=DAY, zone="UTC", since=self.tick - 10 * DAY)
        self.id = client.create_deployment(client.create_flow_from_name("backlog"), uuid4().hex)
        self.backlog = Backlog(client, self.id)

    def queue(self, days_ago, tags=(SCHEDULED,)):
        state = Scheduled(scheduled_time=self.tick - days_ago * DAY)
        return self.client.create_flow_run_from_deployment(self.id, state=state, tags=tags).id

    def move(self, run_id, *states):
        for state in states:
            self.client.set_flow_run_state(run_id, state, force=True)

    def waiting(self):
        return {run.id for run in self.client.get_scheduled_flow_runs_for_deployments([self.id])}


@pytest.fixture
def deployment(team_prefect):
    with get_client(sync_client=True) as client:
        yield Deployment(client)


@pytest.mark.parametrize("left_by_a_kill", [[], [2, 1, 0]])
def test_missed_ticks_get_one_run_however_often_it_restarts(deployment, left_by_a_kill):
    stale = {deployment.queue(days_ago) for days_ago in left_by_a_kill}
    for _ in range(2):
        assert deployment.backlog.catch_up(deployment.rhythm)
        deployment.backlog.thin()
        assert len(deployment.waiting()) == 1 and not deployment.waiting() & stale


@pytest.mark.parametrize(("ends", "owed"), [([Completed()], 0), ([Failed()], 0), ([Crashed()], 1), ([], 1)])
def test_a_restart_repeats_only_a_run_that_was_cut_short(deployment, ends, owed):
    deployment.move(deployment.queue(0), Running(), *ends)
    deployment.backlog.catch_up(deployment.rhythm)
    assert len(deployment.waiting()) == owed


def test_overrun_ticks_get_one_run_and_other_runs_stay(deployment):
    others = {deployment.queue(2, tags=[]), deployment.queue(-1)}
    first, *_ = (deployment.queue(days_ago) for days_ago in (2, 1, 0))
    deployment.backlog.thin()
    assert deployment.waiting() == others | {first}
    deployment.queue(0)
    deployment.move(first, Running())
    deployment.backlog.thin()
    assert deployment.waiting() == others


def test_a_schedule_catches_up_on_its_own_server_behind_a_proxy(first_run, tmp_path, monkeypatch):
    odd = tmp_path / "100% a%41?b"
    workspace = Workspace(shutil.copytree(first_run.workspace.path, odd, symlinks=True))
    write_part(tmp_path / "next.csv", 1)
    since = datetime.now(UTC) - 3.5 * DAY
    Rhythm.resumed(workspace.path / "schedule.json", timetable(None, "1d", "UTC"), since)
    arguments = ["next.csv", "--every=1d", "--workspace", odd, *QUICK_FLAGS, "--set=clustering=false"]
    with (
        refusing_proxy(monkeypatch, "HTTP_PROXY", "HTTPS_PROXY") as asked,
        Command("schedule", *arguments, cwd=tmp_path) as command,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        command.says("Catching up")
        url = command.says(r"Prefect: (\S+)")[1]

        def runs(*states):
            found = client.post(f"{url}/api/flow_runs/filter").json()
            return [run for run in found if run["deployment_id"] and run["state_type"] in states]

        [ended] = eventually(lambda: runs("COMPLETED", "FAILED", "CRASHED"))
        assert ended["state_type"] == "COMPLETED"
        planned = runs("SCHEDULED", "PENDING", "RUNNING")
        assert min(datetime.fromisoformat(run["expected_start_time"]) for run in planned) == since + 4 * DAY
        command.process.terminate()
        command.process.wait(60)
        assert eventually(lambda: not command.family())
    assert asked == [] and rows(workspace, "SELECT count(*) FROM runs") == [(2,)]


def test_a_deployment_gets_a_secret_by_way_of_the_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    logs = ["plain.csv", "s3://key:hunter2@bucket/a.csv", "s3://bucket/b.csv?token=hunter2"]
    stored = map_text(kept_secret, logs)
    assert "hunter2" not in str(stored) and [resolved(log) for log in stored] == logs
