"""What a request to the MLflow model or over HTTP may ask, and its checks. Nothing in one goes unread."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..pipelines.errors import InputError
from ..pipelines.ids import as_ids
from ..pipelines.recommending.recommender import AUDIENCE_FILTERS, LIST_FILTERS
from ..pipelines.settings import Settings, refuse_unknown

ID_COLUMNS = ("source", "target", "node")
ID_LISTS = ("basket", "among", "exclude")
NO_IDS = [""]  # what MLflow sends for a list of ids that was not given, since its lists cannot be null


class Task(NamedTuple):
    columns: tuple[str, ...]
    parameters: tuple[str, ...]


TASKS = {
    "recommend": Task(("source",), ("k", "time", "horizon", "reasons", "basket", *LIST_FILTERS)),
    "score": Task(("source", "target"), ("time", "horizon")),
    "related": Task(("target",), ("k", "among", "exclude", "targets")),
    "audience": Task(("target",), ("k", "time", *AUDIENCE_FILTERS)),
    "forecast": Task(("source",), ("time",)),
    "embed": Task(("node",), ("time",)),
    "cluster": Task(("node",), ("side",)),
}


class Parameters(Settings):
    """The model checks their values."""

    k: int | None = None
    time: str | int | float | None = None
    horizon: str | int | float | None = None
    reasons: bool = False
    side: str | None = None
    list: str | None = None
    seen: str | None = None
    not_within: str | int | float | None = None
    targets: str | None = None
    basket: Any = None
    among: Any = None
    exclude: Any = None


@dataclass(frozen=True)
class Question:
    task: str
    ids: dict[str, list[str]]  # by column; none for a visitor's basket, or for the forecasts of all sources
    parameters: dict[str, Any]  # those that were given
    row: int | None = None  # of a request whose rows have parameters of their own

    def __len__(self) -> int:
        return max(map(len, self.ids.values()), default=0)

    def __getitem__(self, rows: slice) -> "Question":
        return replace(self, ids={column: ids[rows] for column, ids in self.ids.items()})


def questions(columns: Mapping[Any, list[Any]], params: Mapping[str, Any]) -> Iterator[Question]:
    """One for the whole request or, where a parameter comes as a column, one for each row."""
    refuse_unknown("parameter", params, ["task", *Parameters.model_fields])
    shared = _given(params)
    task = shared.pop("task", "score" if "target" in columns else "recommend")
    refuse_unknown("task", [task], TASKS)
    if TASKS[task].columns == ("node",) and "node" not in columns:
        columns = {"node" if name == "source" else name: cells for name, cells in columns.items()}
    for name in columns.keys() - {*TASKS[task].columns, *Parameters.model_fields}:
        needed = " and ".join(map(repr, TASKS[task].columns))
        raise InputError(f"The task {task} has no use for the column {name!r}. Its ids go in {needed}.")
    ids = {name: columns[name] for name in TASKS[task].columns if name in columns}
    own = [_given(dict(zip(columns, cells, strict=True))) for cells in _rows_with_parameters(columns)]
    if not own:
        yield _question(task, ids, shared)
    for row, given in enumerate(own):
        parameters = {name: value for name, value in given.items() if name not in ids}
        for name in parameters.keys() & shared.keys():
            raise InputError(f"{name} is both a column and a parameter. Give it once.")
        own_ids = {name: cells[row : row + 1] for name, cells in ids.items() if cells[row] is not None}
        yield replace(_question(task, own_ids, shared | parameters), row=row)


def _rows_with_parameters(columns: Mapping[str, list[Any]]) -> Iterator[tuple[Any, ...]]:
    return iter(()) if columns.keys() <= set(ID_COLUMNS) else zip(*columns.values(), strict=True)


def _question(task: str, ids: Mapping[str, list[Any]], given: dict[str, Any]) -> Question:
    columns, allowed = TASKS[task]
    for name in given.keys() - set(allowed):
        raise InputError(f"The task {task} has no use for {name}. It takes: {', '.join(allowed)}.")
    for column in columns if ids or not ("basket" in given or task == "forecast") else ():
        if column not in ids or any(cell is None for cell in ids[column]):
            raise InputError(f"The task {task} needs an id in the column {column!r} of every row.")
    texts = {column: as_ids(cells) for column, cells in ids.items()}
    if task not in ("score", "cluster"):  # the others answer once for an id, however its rows are sliced
        texts = {column: list(dict.fromkeys(own)) for column, own in texts.items()}
    for name in given.keys() & set(ID_LISTS):
        if isinstance(given[name], Mapping):
            raise InputError(f"Give {name} as a list of ids.")
    return Question(task, texts, Parameters.parse(given).model_dump(exclude_unset=True))


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in values.items()}
    return {
        name: value for name, value in plain.items() if value is not False and value not in (None, "", NO_IDS)
    }
