"""A plan is what the host works out for a step from the log alone: arrays in nested tuples."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

type Planned = Any  # an array while the host plans, and a tensor once the plan is sent to the device

KEPT_BYTES = 64 * 2**20
ARRAY_BYTES = 200  # besides its values, which is most of the plan for a tiny batch


def mapped(plan: Any, function: Callable[[np.ndarray], Any]) -> Any:
    """The plan with the function's result in place of each array."""
    if isinstance(plan, np.ndarray):
        return function(plan)
    if not isinstance(plan, tuple):
        return plan
    return tuple.__new__(type(plan), [mapped(part, function) for part in plan])


def bytes_of(plan: Any) -> int:
    if isinstance(plan, tuple):
        return sum(map(bytes_of, plan))
    return plan.nbytes + ARRAY_BYTES if isinstance(plan, np.ndarray) else 0


class KeptPlans:
    """Plans for every epoch. Once `KEPT_BYTES` are taken, the rest are made afresh each time."""

    def __init__(self) -> None:
        self._plans: dict[Hashable, Any] = {}
        self._bytes = 0

    def get[Plan](self, key: Hashable, make: Callable[..., Plan], *arguments: Any) -> Plan:
        if key in self._plans:
            return self._plans[key]
        plan = make(*arguments)
        self._bytes += bytes_of(plan)
        if self._bytes <= KEPT_BYTES:
            self._plans[key] = plan
        return plan
