"""Nests that share tasks: each task takes its share of the data through every nest.

Partials and other intermediates that live within a group need only a task's worth of memory,
which stays in cache.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction

from splitred.bufferise.nest import Nest
from splitred.ir.footprint import Footprint
from splitred.schedule.cpu.cuts import TASK_WORK, work_of
from splitred.schedule.cpu.machine import Machine
from splitred.sizes import Extent, estimate, ratio

_ENOUGH_TASKS, _LARGEST_TASK = 8, 1 << 22
_Share = tuple[Fraction, Extent]  # a nest's rate, and the elements that each iteration covers


@dataclass
class Group:
    """A stage in the making. Sizes are per unit of the first member's task loop."""

    machine: Machine
    members: list[tuple[Nest, int | None, Fraction]] = field(default_factory=list)
    written: dict[Hashable, _Share | None] = field(default_factory=dict)
    read: dict[Hashable, _Share | None] = field(default_factory=dict)

    @staticmethod
    def of(machine: Machine, first: Nest) -> Group:
        (group := Group(machine)).add(first, _task_loop(first.footprint, machine), Fraction(1))
        return group

    def add(self, nest: Nest, dim: int | None, rate: Fraction) -> None:
        self.members.append((nest, dim, rate))
        for slot in nest.outputs:
            slab = None if dim is None else nest.slab(slot, dim)
            self.written.setdefault(slot.buffer, (rate, slab) if slab else None)
        for walk in nest.footprint.reads:
            slab = None if dim is None else nest.footprint.slab(walk, [dim])
            self.read.setdefault(walk.buffer, (rate, slab) if slab else None)

    def admit(self, nest: Nest) -> bool:
        fit = next((own for own in _alignments(nest, self) if self._gains(nest, *own)), None)
        if fit:
            self.add(nest, *fit)
        return fit is not None

    def _gains(self, nest: Nest, dim: int, rate: Fraction) -> bool:
        """Not if a heavy nest would lose its own tasks, or a light one make all tasks large."""
        (first, along, _), own = self.members[0], estimate(work_of(nest))
        work = sum(estimate(work_of(member)) for member, _, _ in self.members)
        if own > max(4 * work, self.machine.threaded_work):
            return dim == _task_loop(nest.footprint, self.machine)
        size = math.lcm(*(other.denominator for *_, other in self.members))
        tasks = first.footprint.extents[along or 0] / math.lcm(size, rate.denominator)
        enough = min(work / TASK_WORK / 2, max(_ENOUGH_TASKS, work / _LARGEST_TASK))
        return size % rate.denominator == 0 or tasks >= enough

    def in_one_iteration(self) -> Group | None:
        """The same nests in one iteration of their task loop, if they can share tasks there too."""
        if any(dim is None or rate != 1 for _, dim, rate in self.members):
            return None
        first, *others = (pinned(nest, dim) for nest, dim, _ in self.members)
        inner = Group.of(self.machine, first)
        return inner if first.footprint.independent and all(map(inner.admit, others)) else None


def pinned(nest: Nest, dim: int | None) -> Nest:
    """With one iteration of that loop."""
    return replace(nest, extents=tuple(1 if d == dim else n for d, n in enumerate(nest.extents)))


def _alignments(nest: Nest, group: Group) -> Iterator[tuple[int, Fraction]]:
    """Each loop by which a task would read only what the same task of the group wrote."""
    shape, slots = nest.footprint, [*nest.inputs, *nest.sources]
    anchors = [slot for slot in slots if slot.buffer in group.written]
    for dim in shape.independent:
        slabs = [(group.written[slot.buffer], nest.slab(slot, dim)) for slot in anchors]
        # Reading the same input together is only quicker, so estimates will do.
        slabs = slabs or [
            (group.read.get(shape.dominant.buffer), shape.slab(shape.dominant, [dim]))
        ]
        rates = {
            share[0] * (ratio(share[1], slab) or 0) if share and slab else 0
            for share, slab in slabs
        }
        if len(rates) == 1 and (rate := rates.pop()):
            yield dim, Fraction(rate)


def _task_loop(nest: Footprint, machine: Machine) -> int | None:
    """The outermost loop that has enough iterations, or else the longest."""
    dims = nest.outer_to_inner(nest.independent)
    even = [d for d in dims if d not in nest.dynamic and nest.extents[d] % machine.threads == 0]
    enough = [d for d in dims if nest.extents[d] >= 2 * machine.threads or d in even]
    return enough[0] if enough else max(dims, key=nest.extents.__getitem__, default=None)
