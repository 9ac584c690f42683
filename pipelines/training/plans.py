"""A plan is what the host works out for a step from the log alone: arrays in nested tuples."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

type Planned = Any  # an array while the host plans, and a tensor once the plan is sent to the device

KEPT_BYTES = 64 * 2**20


def mapped(plan: Any, function: Callable[[np.ndarray], Any]) -> Any:
    """The plan with the function's result in place of each array."""
    if isinstance(plan, np.ndarray):
        return function(plan)
    if not isinstance(plan, tuple):
        return plan
    return tuple.__new__(type(plan), [mapped(part, function) for part in plan])


def arrays_of(plan: Any) -> Iterator[np.ndarray]:
    if isinstance(plan, np.ndarray):
        yield plan
    elif isinstance(plan, tuple):
        for part in plan:
            yield from arrays_of(part)


class KeptPlans:
    """Plans for every epoch. Once `KEPT_BYTES` are taken, the rest are made afresh each time."""

    def __init__(self) -> None:
        self._plans: dict[Hashable, Any] = {}
        self._bytes = 0

    def get[Plan](self, key: Hashable, make: Callable[..., Plan], *arguments: Any) -> Plan:
        if key in self._plans:
            return self._plans[key]
        plan = make(*arguments)
        self._bytes += sum(array.nbytes for array in arrays_of(plan))
        if self._bytes <= KEPT_BYTES:
            self._plans[key] = plan
        return plan
