"""The champion's answers: from the published tables where those hold them whole, since loading it takes seconds."""

import sys
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from .options import Request
from .output import check_output

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyRelation as Rows

    from ..pipelines.recommending import Recommender

UNKNOWN_IDS_NAMED = 20
RECOMMENDATION = (
    "source",
    "rank",
    "target",
    "score",
    "reason",
    "known",
    "probability",
    "name",
    "source_name",
)
RELATED = ("target", "rank", "related", "score", "known", "name", "target_name")
AUDIENCE = ("target", "rank", "source", "probability", "known", "name", "target_name")
FORECAST = ("source", "probability", "events", "value", "known", "name")
NULL_TYPES = {"value": "FLOAT", "source_name": "VARCHAR", "target_name": "VARCHAR"}

Ids = list[str] | None


class Champion:
    """Its rows can be read until the `with` block ends."""

    def __init__(self, request: Request, output: str | None) -> None:
        from ..pipelines.duck import connect
        from ..storage.releases import require_release
        from ..storage.tables import attach

        check_output(output)
        if "device" in request.flags:  # the config file's waits until the model is needed
            _ = request.machine
        self._request, self._release, self._db = request, require_release(request.workspace), connect()
        attach(self._db, self._release.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def recommend(
        self, sources: Ids, k: int | None, name: str | None, basket: Ids, filters: dict[str, Any]
    ) -> "Rows":
        from ..pipelines.duck import literal

        named = {} if name is None else self._release.memory.settings.get("lists", {}).get(name)
        length = (named or {}).get("k") or self._release.top_k
        k, filters = k or length, filters | {"list": name}
        if named is not None and k <= length and not basket and len(filters) == 1:
            table, where = (
                ("recommendations", "") if name is None else ("lists", f" AND list = {literal(name)}")
            )
            if (rows := self._published(table, RECOMMENDATION, sources, f"rank <= {k}{where}")) is not None:
                return rows
        if not sources and not basket:
            from ..tasks.publishing import recommend_again

            return self._rows(
                recommend_again(self._release, k, self._request.machine, **filters), RECOMMENDATION
            )
        table = self._model.recommend(sources or None, k, reasons=True, basket=basket or None, **filters)
        self._note_unknown(sources, "source", "A source without events gets the list for newcomers.")
        self._note_unknown(basket, "target", "Only the targets that it knows shape the list.")
        return self._rows(table, RECOMMENDATION)

    def related(self, targets: Ids, k: int | None, filters: dict[str, Any]) -> "Rows":
        k = k or self._release.top_k
        if k <= self._release.top_k and not filters:
            rows = self._published("related", RELATED, targets, f"rank <= {k}")
            if rows is not None:
                return rows
        self._note_unknown(targets, "target", "A target without events gets its like, or what is popular.")
        return self._rows(self._model.related(targets or None, k, **filters), RELATED)

    def audience(self, targets: list[str], k: int, filters: dict[str, Any]) -> "Rows":
        table = self._model.audience(targets, k, **filters)
        self._note_unknown(targets, "target", "A target without events gets the audience of a new one.")
        return self._rows(table, AUDIENCE)

    def forecast(self, sources: Ids) -> "Rows":
        if (rows := self._published("forecasts", FORECAST, sources, "true")) is not None:
            return rows
        table = self._model.forecast(sources or None)
        self._note_unknown(sources, "source", "A source without events gets the forecast for newcomers.")
        return self._rows(table, FORECAST)

    @cached_property
    def _model(self) -> "Recommender":
        from ..storage.pyfunc import Package

        return Package(self._release.package, self._request.machine.device).recommender

    def _published(self, table: str, columns: tuple[str, ...], given: Ids, condition: str) -> "Rows | None":
        """The rows of these ids, or of all. None unless the table has some for each."""
        from ..pipelines.ids import as_ids
        from ..stored_ids import stored_in

        key, *others = columns
        shown = ", ".join(
            "true AS known" if name == "known" and table != "related" else name for name in others
        )
        rows = f"(FROM {table} WHERE {condition})"
        if not given:
            return (
                self._db.sql(f"SELECT {key}, {shown} FROM {rows}")
                if self._db.sql(f"{rows} LIMIT 1").fetchall()
                else None
            )
        asked = list(dict.fromkeys(as_ids(given)))
        if None in (stored := stored_in(self._db, rows, key, asked)):
            return None
        return self._db.sql(
            f"""SELECT asked AS {key}, {shown}
                FROM (SELECT unnest($asked) AS asked, unnest($stored) AS {key}) JOIN {rows} USING ({key})
                ORDER BY list_position($asked, asked){", rank" * ("rank" in columns)}""",
            params={"asked": asked, "stored": stored},
        )

    def _rows(self, table: "pa.Table", columns: tuple[str, ...]) -> "Rows":
        shown = (
            name if name in table.column_names else f"NULL::{NULL_TYPES[name]} AS {name}" for name in columns
        )
        return self._db.from_arrow(table).project(", ".join(shown))

    def _note_unknown(self, ids: Ids, side: str, meaning: str) -> None:
        ids = list(dict.fromkeys(ids or ()))
        if unknown := [
            name for name, known in zip(ids, self._model.knows(ids, side), strict=True) if not known
        ]:
            named, more = ", ".join(map(repr, unknown[:UNKNOWN_IDS_NAMED])), len(unknown[UNKNOWN_IDS_NAMED:])
            print(
                f"Unknown to the champion: {named}{f' and {more:,} more' if more else ''}. {meaning}",
                file=sys.stderr,
            )
