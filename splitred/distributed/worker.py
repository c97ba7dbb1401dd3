"""What runs in a task. Programs travel as MLIR text, and are compiled once in each process."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from splitred.compiler import pipeline
from splitred.forking import NO_FORK
from splitred.ir import Array
from splitred.parser import parse
from splitred.plan.planner import Order
from splitred.reference.arguments import as_tuple
from splitred.runtime.kernel import Kernel
from splitred.targets import ExactSums, cpu_target

_CACHED_PROGRAMS = 256


@lru_cache(_CACHED_PROGRAMS)
def _kernel(run: Run) -> Kernel:
    target = cpu_target(threads=1)
    target = replace(target, exact_sums=run.exact_sums or target.exact_sums)
    return target.runtime(pipeline(parse(run.text), target, run.order, bool(run.exact_sums)))


@dataclass(frozen=True)
class Ruler:
    """It tells a program a chunk's length, as an array that takes no memory."""

    length: int

    def __array__(self, *_: object, **__: object) -> Array:
        return np.broadcast_to(False, self.length)


@dataclass(frozen=True)
class Run:
    """Takes arrays, and tuples of them as other tasks return. Returns a tuple."""

    text: str
    order: Order = Order.FASTEST
    exact_sums: ExactSums | None = None

    def __call__(self, *arguments: Any) -> tuple[Array, ...]:
        with NO_FORK:  # or each of a worker's threads would compile the first chunk's kernel
            kernel = _kernel(self)
        arrays = (x for own in arguments for x in (own if type(own) is tuple else [own]))
        return as_tuple(kernel(*arrays))
