"""Grouping nests into stages: within one, a task takes its share of the data through every nest.

Partials and other intermediates that live within a stage need only a task's worth of memory,
which stays in cache.
"""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from splitred.ir.footprint import Footprint
from splitred.schedule.cpu.lanes import Lanes, choose_lanes
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.prefetch import Prefetching, plan_prefetches
from splitred.schedule.grouping import grouped

THREADED_WORK = 1 << 17  # below this, waking a worker costs more than it saves
_TASK_WORK = 1 << 17
_TASKS_PER_THREAD = 4


@dataclass(frozen=True)
class Member:
    position: int  # among the nests given
    dim: int | None  # the loop that tasks divide
    tile: int  # its iterations in one task
    lanes: Lanes
    prefetches: tuple[Prefetching, ...] = ()


@dataclass(frozen=True)
class Stage:
    members: tuple[Member, ...]
    tasks: int
    shares: dict[Hashable, int]  # for each buffer written, the elements that one task writes
    threads: int = 1


@dataclass
class _Group:
    """A stage in the making. Sizes are per unit of the first member's task loop."""

    members: list[tuple[int, int | None, Fraction]] = field(default_factory=list)
    written: dict[Hashable, Fraction | None] = field(default_factory=dict)
    read: dict[Hashable, Fraction | None] = field(default_factory=dict)

    def add(self, position: int, nest: Footprint, dim: int | None, rate: Fraction) -> None:
        self.members.append((position, dim, rate))
        for table, walks in ((self.written, nest.writes), (self.read, nest.reads)):
            for walk in walks:
                slab = None if dim is None else nest.slab(walk, [dim])
                table.setdefault(walk.buffer, rate * slab if slab else None)

    def admit(self, position: int, nest: Footprint) -> bool:
        if fit := next(_alignments(nest, self), None):
            self.add(position, nest, *fit)
        return fit is not None


def form_stages(nests: Sequence[Footprint], machine: Machine, solo: Container[int]) -> list[Stage]:
    """Stages in an order that respects the data flow. A `solo` nest shares its stage with none."""

    def start(position: int, nest: Footprint) -> _Group:
        (group := _Group()).add(position, nest, _task_loop(nest, machine), Fraction(1))
        return group

    return [_sized(group, nests, machine) for group in grouped(nests, start, solo)]


def threads_for(work: int, machine: Machine) -> int:
    """A small job wakes only as many workers as it can keep busy."""
    return max(1, min(machine.threads, 2 * work // THREADED_WORK))


def _alignments(nest: Footprint, group: _Group) -> Iterator[tuple[int, Fraction]]:
    """Each loop by which a task would read only what the same task of the group wrote."""
    anchors = [
        (w, group.written[w.buffer]) for w in nest.reads + nest.inits if w.buffer in group.written
    ]
    anchors = anchors or [
        (w, group.read[w.buffer]) for w in [nest.dominant] if w.buffer in group.read
    ]
    for dim in nest.independent:
        slabs = [(share, nest.slab(walk, [dim])) for walk, share in anchors]
        rates = {share / slab if share and slab else None for share, slab in slabs}
        if len(rates) == 1 and (rate := rates.pop()):
            yield dim, rate


def _task_loop(nest: Footprint, machine: Machine) -> int | None:
    """The outermost loop that has enough iterations, or else the longest."""
    dims = nest.outer_to_inner(nest.independent)
    enough = [
        d
        for d in dims
        if nest.extents[d] >= 2 * machine.threads or nest.extents[d] % machine.threads == 0
    ]
    return enough[0] if enough else max(dims, key=nest.extents.__getitem__, default=None)


def _sized(group: _Group, nests: Sequence[Footprint], machine: Machine) -> Stage:
    tiled = [(nests[n], dim, rate) for n, dim, rate in group.members if dim is not None]
    units = max((math.ceil(nest.extents[dim] / rate) for nest, dim, rate in tiled), default=1)
    work = sum(nest.work for nest, _, _ in tiled)
    size = math.lcm(*(rate.denominator for _, _, rate in tiled))
    wanted = max(
        (choose_lanes(n, machine).size(dim) / rate for n, dim, rate in tiled if 4 * n.work >= work),
        default=1,
    )
    while size < units:
        tasks = math.ceil(units / (2 * size))
        is_small = (
            2 * size * work <= _TASK_WORK * units and tasks >= _TASKS_PER_THREAD * machine.threads
        )
        if not is_small and not (size < wanted and tasks >= machine.threads):
            break
        size *= 2
    if work < THREADED_WORK or size >= units:
        whole = (Member(n, None, 0, choose_lanes(nests[n], machine)) for n, _, _ in group.members)
        return Stage(tuple(whole), 1, {})
    cuts = [(n, dim, int(size * rate)) for n, dim, rate in group.members if dim is not None]
    ahead = plan_prefetches([(nests[n], d, t) for n, d, t in cuts], group.written, machine)
    members = [
        Member(n, dim, tile, choose_lanes(nests[n], machine, {dim: tile}), own)
        for (n, dim, tile), own in zip(cuts, ahead)
    ]
    shares = {buffer: int(size * share) for buffer, share in group.written.items() if share}
    return Stage(tuple(members), math.ceil(units / size), shares, threads_for(work, machine))
