"""Column names: how loosely they match, and which ones say what a column is for."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

ROLES = ("source", "target", "time")
_ACTORS = {"user", "customer", "client", "visitor", "session", "member", "buyer", "shopper", "viewer"}
_THINGS = {"item", "product", "movie", "article", "page", "track", "song", "video", "book", "sku"}
_THINGS |= {"stockcode", "asin", "aid"}
_SENDERS = {"sender", "from", "caller", "follower", "payer"}
_RECEIVERS = {"receiver", "recipient", "to", "callee", "followee", "payee"}
_TIMES = {"time", "timestamp", "ts", "t", "date", "datetime", "when", "created", "createdat", "occurredat"}
_KNOWN = {
    "source": {"source", "src", "u"} | _ACTORS | _SENDERS,
    "target": {"target", "dst", "dest", "destination", "i", "v"} | _THINGS | _RECEIVERS,
    "time": _TIMES,
}


def loose(name: str) -> str:
    """`Customer ID`, `customer_id` and `CustomerID` are one name."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


def named(name: object, columns: Sequence[str]) -> list[str]:
    """The columns of that name, or else the dotted paths that end in it."""
    if name in columns or name is None:
        return [] if name is None else [str(name)]
    wanted = loose(str(name))
    matches = [column for column in columns if loose(column) == wanted]
    return matches or [column for column in columns if loose(column).endswith(f".{wanted}")]


def find(name: object, columns: Sequence[str]) -> str | None:
    return matches[0] if len(matches := named(name, columns)) == 1 else None


def candidates(role: str, columns: Iterable[str]) -> list[str]:
    return [column for column in columns if _stem(column) in _KNOWN[role] or _ends_as(role, column)]


def kind_column(columns: Sequence[str]) -> str | None:
    named = (find(name, columns) for name in ("kind", "event_type", "action", "type"))
    return next(filter(None, named), None)


def graph_kind(source: str, target: str) -> str | None:
    """`source` and `target` settle nothing: all three kinds of graph use them."""
    if _stem(source) in _ACTORS and _stem(target) in _THINGS:
        return "bipartite"
    return "directed" if _stem(source) in _SENDERS and _stem(target) in _RECEIVERS else None


def distinct(names: Iterable[object]) -> list[str]:
    """Tidy names, with a number for a column that has none or repeats another's."""
    taken: dict[str, str] = {}
    for position, given in enumerate(names, 1):
        name = " ".join(str(given).replace("\0", "").split()) or numbered(position)
        while name.casefold() in taken:
            name = f"{name}_{position}"
        taken[name.casefold()] = name
    return list(taken.values())


def numbered(position: int) -> str:
    return f"column{position}"


def _stem(column: str) -> str:
    """`events.UserId` and `user.id` are both `user`."""
    name = loose(column).removesuffix(".id").rsplit(".", 1)[-1]
    return name if name == "aid" else re.sub(r"(node)?(id)?$", "", name)


def _ends_as(role: str, column: str) -> bool:
    return role == "time" and bool(
        re.search(r"(?i:timestamp|[\s_](date|time|ts|at))$|[a-z](Date|Time)$", column)
    )
