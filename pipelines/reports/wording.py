"""How numbers, times and internal names read on a page."""

import math
import re
from datetime import datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

MISSING = "–"
LABELS = {
    "ap_historical": "AP, historical",
    "auc_historical": "AUC, historical",
    "macro_f1": "Macro F1",
    "run_id": "Run",
}
CAPITALS = re.compile(r"\b(mrr|ndcg|ap|auc|acc|nmi|ari|als|knn|mb)\b")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def number(value: Any) -> str:
    """Counts get separators and scores three decimals; anything else is shown as it is."""
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not is_number(value):
        return str(value)
    if not math.isfinite(value):
        return MISSING
    if isinstance(value, Integral) or abs(value) >= 1000:
        return f"{value:,.0f}"
    if 0 < abs(value) < 0.001:
        return written_out(float(f"{value:.1g}")) if abs(value) >= 1e-6 else "0.000"
    return f"{value:.3f}" if abs(value) < 10 else f"{value:,.1f}"


def amount(value: float | None) -> str:
    """Money or an average count, to about three digits: 2.55, 35.3 and 35,300."""
    if value is None or not math.isfinite(value) or 0 < abs(value) < 0.1:
        return number(value)
    return f"{value:,.{0 if abs(value) >= 100 or not value else 1 if abs(value) >= 10 else 2}f}"


def written_out(value: float) -> str:
    """Up to twelve digits, and never an exponent."""
    return f"{Decimal(f'{value:.12g}'):f}"


def signed(value: float) -> str:
    return ("+" if value > 0 else "−" if value < 0 else "") + number(abs(value))


def percent(share: float | None) -> str:
    """Only none reads as 0%, and only all as 100%."""
    if share is None:
        return MISSING
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:,.0%}"


def measured(name: str, value: float | None) -> str:
    """A monitoring figure, as its name says it should read. Counts come out of metric stores as floats."""
    if name.endswith(("_share", "_churn")):
        return percent(value)
    return number(round(value) if value is not None and name.endswith("_sources") else value)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def moment(time: datetime | str | float | None) -> str:
    """A calendar time, which is always in UTC, to the minute; or a time in the log's own unit."""
    if time is None:
        return MISSING
    if isinstance(time, datetime | str):
        return str(time)[:16].replace("T", " ")
    return written_out(time)


def words(name: str) -> str:
    """`live_ndcg_at_10` reads `live NDCG@10`."""
    spaced = name.replace("_at_", "@").replace("_", " ")
    return LABELS.get(name) or CAPITALS.sub(lambda match: match[0].upper(), spaced)


def label(name: str) -> str:
    text = words(name)
    return text[:1].upper() + text[1:]
