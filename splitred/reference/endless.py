"""Giving up on an `scf.while` that does not end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextvars import ContextVar

import numpy as np

from splitred.errors import Trap
from splitred.ir import Array, Block, Value, While
from splitred.ir.traversal import captured, needed_for

MOST_TRIPS: ContextVar[float] = ContextVar("most_trips", default=math.inf)


class Watch:
    """Over one execution of a loop."""

    def __init__(self, op: While) -> None:
        self._op, self._trips = op, 0
        self._deciding: list[int] | None = None  # found only if the loop is long

    def trip(self, old: Sequence[Array], new: Sequence[Array]) -> None:
        """A trip took the carried values from `old` to `new`."""
        self._trips += 1
        if self._trips > MOST_TRIPS.get():
            raise Trap(f"scf.while has not ended after {MOST_TRIPS.get():,} trips")
        if self._trips % 16:
            return
        self._deciding = self._deciding or _deciding(self._op)
        if all(
            np.asarray(old[n]).tobytes() == np.asarray(new[n]).tobytes() for n in self._deciding
        ):
            raise Trap(
                "scf.while never ends, since a trip changes nothing that its condition reads"
            )


def _deciding(op: While) -> list[int]:
    """The carried values that the condition depends on, after any number of trips."""
    (before, after), passed = op.regions, list[int]()
    while True:
        carried = _read_for(before, [before.yields[0], *(before.yields[1 + n] for n in passed)])
        wider = _read_for(after, [after.yields[n] for n in carried])
        if wider == passed:
            return carried
        passed = wider


def _read_for(block: Block, wanted: Sequence[Value]) -> list[int]:
    read = captured(Block((), tuple(needed_for(block.ops, wanted)), tuple(wanted)))
    return [n for n, arg in enumerate(block.args) if arg in read]
