"""Finding two iterations of an `scf.forall` that write the same element."""

from __future__ import annotations

import numpy as np

from splitred.errors import Trap
from splitred.ir import Array, For, InsertSlice, Op
from splitred.ir.traversal import walk
from splitred.reference.scalars import Environment
from splitred.reference.tensors import slice_window


class Race(Trap):
    """The result depends on the order of iterations, which MLIR leaves open."""


class Writers:
    """Which iteration wrote each element of the shared outputs, in one execution of a loop.

    An `scf.forall` is read as nested loops that end in its `parallel_insert_slice` ops, and all
    of these share one `Place`. An `scf.for` shares its place with no op, so it has no such writes.
    A loop that some other op implies writes each slice of what it carries once, or not at all.
    """

    def __init__(self, loop: For) -> None:
        self.place = loop.place
        parts = [op for op in walk([loop]) if self.owns(op)]
        self._counters = [op.body.args[0].name for op in parts if isinstance(op, For)]
        self._outputs = {x.name for op in parts if isinstance(op, For) for x in op.body.args[1:]}
        self._iterations: list[tuple[int, ...]] = []
        self._writers: dict[str, Array] = {}  # by the name of each state of an output; -1 for none

    def owns(self, op: Op) -> bool:
        return self.place is not None and op.place is self.place

    def record(self, insert: InsertSlice, env: Environment) -> None:
        if insert.operands[1].name not in self._outputs:
            return
        self._outputs.add(insert.result.name)
        iteration = tuple(int(env[name]) for name in self._counters)
        if self._iterations[-1:] != [iteration]:
            self._iterations.append(iteration)
        current, output = len(self._iterations) - 1, insert.operands[1].name
        if output not in self._writers:
            self._writers[output] = np.full(env[output].shape, -1, np.int32)
        writers = self._writers[insert.result.name] = self._writers[output]
        window, _ = slice_window(insert, writers.shape, env)
        if ((writers[window] >= 0) & (writers[window] != current)).any():
            earlier = writers.copy()
            writers[window] = current
            element = np.argwhere((earlier >= 0) & (earlier != writers))[0].tolist()
            first, second = (
                f"({', '.join(map(str, counters))})"
                for counters in (self._iterations[earlier[tuple(element)]], iteration)
            )
            raise Race(
                f"scf.forall has a race: iterations {first} and {second}"
                f" both write element {element} of a shared output",
                self.place,
            )
        writers[window] = current
