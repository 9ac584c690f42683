"""When a schedule's ticks fall, and which of them are owed a run."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from prefect.schedules import Cron, Interval, Schedule
from prefect.server.schemas.schedules import CronSchedule, IntervalSchedule
from pydantic import AwareDatetime, BaseModel, ValidationError

from ..storage.files import replace_text


class Rhythm(BaseModel):
    """A schedule, and the moment it was first served. An interval counts from then."""

    cron: str | None
    every: timedelta | None
    zone: str | None
    since: AwareDatetime

    @classmethod
    def resumed(cls, file: Path, when: Schedule, now: datetime) -> "Rhythm":
        """The one in `file` if it has this schedule. Otherwise a new one starts now, and is written there."""
        new = cls(cron=when.cron, every=when.interval, zone=when.timezone, since=now)
        with suppress(FileNotFoundError, ValidationError):
            known = cls.model_validate_json(file.read_bytes())
            if known.model_copy(update={"since": now}) == new and known.since <= now:
                return known
        replace_text(file, new.model_dump_json(indent=1))
        return new

    def schedule(self) -> Schedule:
        if self.every:
            return Interval(self.every, anchor_date=self.since, timezone=self.zone)
        return Cron(str(self.cron), timezone=self.zone)

    def tick_after(self, moment: datetime) -> datetime:
        """By the arithmetic of Prefect's scheduler, so that the two agree when the clocks change."""
        ticks = (
            IntervalSchedule(interval=self.every, anchor_date=self.since, timezone=self.zone)
            if self.every
            else CronSchedule(cron=self.cron, timezone=self.zone)
        )
        [tick] = asyncio.run(ticks.get_dates(1, moment.astimezone(UTC) + timedelta(microseconds=1)))
        return datetime.fromtimestamp(tick.timestamp(), UTC)

    def missed(self, last_start: datetime | None, now: datetime) -> datetime | None:
        """The first tick that has had no run. A run stands for every tick up to its start."""
        tick = self.tick_after(max(self.since, last_start or self.since))
        return tick if tick <= now else None


def surplus(overdue: Collection[datetime], last_start: datetime | None) -> set[datetime]:
    """The ticks that need no run of their own: all but the first after the last start."""
    owed = [tick for tick in overdue if last_start is None or tick > last_start]
    return set(overdue) - {min(owed, default=None)}
