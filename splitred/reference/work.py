"""How much work a run was, in rough seconds.

It is counted and not timed, so that a budget gives the same verdict on every machine.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from splitred.ir import Op, ScalarOp

LOOP_SETUP = 6e-5
_CALL = 1e-6  # of any NumPy function
_POINT = 1.3e-9  # of a simple one, per element
# How many simple NumPy functions an op is worth.
_WEIGHTS = {
    "math.fma": 40,
    "math.erf": 60,
    "math.erfc": 60,
    "complex.mul": 10,
    "complex.div": 30,
    **{f"arith.{name}f": 5 for name in ("maximum", "minimum", "maxnum", "minnum")},
}


class Exhausted(Exception):
    """A run was stopped at its meter's limit. Whoever sets a limit catches this."""


@dataclass
class Meter:
    work: float = 0.0
    limit: float = math.inf

    def spend(self, work: float) -> None:
        self.work += work
        if self.work > self.limit:
            raise Exhausted

    @contextmanager
    def limited(self, limit: float) -> Iterator[None]:
        outer, self.limit = self.limit, limit
        try:
            yield
        finally:
            self.limit = outer


def work_of(ops: Iterable[Op], points: int, copies: int = 0) -> float:
    """Of applying `ops` once to arrays of that many points, and copying some such arrays."""
    return (copies + sum(map(_weight, ops))) * (_CALL + points * _POINT)


def _weight(op: Op) -> int:
    if not isinstance(op, ScalarOp):
        return 1 + sum(4 + _weight(inner) for region in op.regions for inner in region.ops)
    return _WEIGHTS.get(op.name, 5 if op.definition.libm else 1)
