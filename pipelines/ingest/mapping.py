"""Everything that decides what a row means: given, remembered, or settled by the log."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from ..clock import SECOND, Clock
from ..errors import SettingsError
from .evidence import Evidence
from .ids import are_whole_numbers
from .lists import refuse_joined
from .names import ROLES
from .settings import LogSettings, option
from .times import UNITS, choose_day_first, choose_unit

ID_ROLES = ROLES[:2]
# A remembered encoding would garble the next file, and a workspace must not name code to run.
_FOR_ONE_INGEST = ("encoding", "nodes", "max_rejected", "checks", "node_checks")
_FIXED = ("time_unit", "timezone", "day_first")


class Mapping(BaseModel):
    """In `settings`, columns are names, no longer positions."""

    model_config = ConfigDict(frozen=True)

    settings: LogSettings = LogSettings()
    columns: tuple[str, ...] = ()  # of the first file; they name the columns of later files without a header
    aliases: dict[str, tuple[str, ...]] = {}  # every name that each of source, target and time has had
    whole_ids: dict[str, bool] = {}  # whether the sources, and the targets, are whole numbers
    id_types: dict[str, str] = {}  # where they have come as decimals or as bytes
    calendar: bool | None = None

    @property
    def clock(self) -> Clock:
        unit = UNITS.get(self.settings.time_unit or "s", SECOND)
        return Clock(self.calendar is not False, unit, self.settings.timezone or "UTC")

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.settings.features or ()))

    @property
    def for_readers(self) -> LogSettings:
        """With the short name that was given for a path, since other paths may end in it too."""
        paths = {role: str(getattr(self.settings, role)) for role in ROLES}
        ends = {
            role: name
            for role, names in self.aliases.items()
            for name in names
            if paths[role].endswith(f".{name}")
        }
        return self.having(**ends).settings

    def having(self, **settings: Any) -> Self:
        return self.model_copy(update={"settings": self.settings.model_copy(update=settings)})

    def given(self, settings: LogSettings) -> Self:
        """With this ingest's settings, unless they would change what the stored times mean."""
        given = {name: value for name, value in settings if value is not None}
        for name in _FIXED if self.aliases else ():
            stored = getattr(self.settings, name)
            stored = "UTC" if name == "timezone" and stored is None else stored
            same_ticks = {stored, given.get(name)} == {"s", "steps"}
            if stored is not None and given.get(name, stored) != stored and not same_ticks:
                raise remapping(name, stored, given[name])
        if time_format := given.get("time_format"):
            if self.calendar is False or given.get("time_unit") == "steps":
                raise remapping("time_unit", "steps", time_format, "time_format")
            if self.settings.day_first is not None and time_format.startswith("%y"):
                raise remapping("day_first", self.settings.day_first, time_format, "time_format")
        merged = self.having(**given)
        if "time_unit" in given:
            if given["time_unit"] == "steps" and self.calendar and self.settings.time_unit is None:
                raise remapping("time_unit", "s", "steps")
            return merged.model_copy(update={"calendar": given["time_unit"] != "steps"})
        return merged

    def remembered(self) -> Self:
        return self.having(**{name: LogSettings.model_fields[name].default for name in _FOR_ONE_INGEST})

    def decided(self, evidence: Evidence) -> Self:
        """With the open choices made from the rows. Raises where the rows leave one open."""
        column, unit, day_first = str(self.settings.time), self.settings.time_unit, self.settings.day_first
        if unit is None:
            unit = choose_unit(
                evidence, column, bool(self.calendar) or evidence["dates"] > evidence["numbers"]
            )
        if day_first is None:
            day_first = choose_day_first(evidence, column)
        for role in ID_ROLES:
            refuse_joined(role, evidence)
        types = {role: kind for role in ID_ROLES if (kind := evidence.examples.get(f"{role} type"))}
        whole_ids = {role: are_whole_numbers(role, evidence) for role in ID_ROLES} | self.whole_ids
        decided = self.model_copy(
            update={"whole_ids": whole_ids, "id_types": self.id_types | types, "calendar": unit != "steps"}
        )
        return decided.having(time_unit=unit, day_first=day_first)

    def reads_like(self, other: Self, evidence: Evidence) -> bool:
        """Whether both make the same events of rows that showed this evidence."""
        mine, theirs = self.settings, other.settings
        return (
            (mine.time_unit == theirs.time_unit or not (evidence["numbers"] or mine.time_unit == "steps"))
            and bool(mine.day_first) == bool(theirs.day_first)
            and all(
                self.whole_ids.get(role) == other.whole_ids.get(role) or not evidence[f"{role} depends"]
                for role in ID_ROLES
            )
        )

    def agrees_with(self, other: Self) -> bool:
        """Whether events read with either can share a store."""
        pairs = [(getattr(self.settings, name), getattr(other.settings, name)) for name in _FIXED]
        return (
            all(None in pair or pair[0] == pair[1] for pair in pairs)
            and (self.calendar, self.clock.zone) == (other.calendar, other.clock.zone)
            and all(set(self.aliases[role]) & set(other.aliases[role]) for role in ROLES)
        )


def remapping(setting: str, stored: object, given: object, other: str = "") -> SettingsError:
    return SettingsError(
        f"The stored events were read with {option(setting, stored)}, so {option(other or setting, given)} would "
        "mix two readings of one log. Leave it out, undo the earlier ingest, or use a new workspace."
    )
