"""Grouping nests into stages: within one, a task takes its share of the data through every nest.

Partials and other intermediates that live within a stage need only a task's worth of memory,
which stays in cache.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from splitred.bufferise.nest import Nest
from splitred.bufferise.ops import Buffer, BufferProgram
from splitred.ir.footprint import Footprint
from splitred.schedule.cpu.contraction import tile_contraction
from splitred.schedule.cpu.dots import with_packed_dots
from splitred.schedule.cpu.lanes import Lanes, choose_lanes
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.prefetch import Prefetching, plan_prefetches
from splitred.schedule.grouping import grouped
from splitred.schedule.schedule import Schedule, Stage, count_users, described, private_parts

_TASK_WORK = 1 << 17
_TASKS_PER_THREAD = 4


@dataclass(frozen=True)
class Member:
    nest: Nest
    tile: dict[int, int]  # the loop that tasks divide, if any, and its iterations in one task
    lanes: Lanes
    prefetches: tuple[Prefetching, ...] = ()


@dataclass(frozen=True)
class TaskStage:
    members: tuple[Member, ...]
    tasks: int = 1
    threads: int = 1
    private: dict[Buffer, Buffer] = field(default_factory=dict)  # a task's part of each

    def lines(self) -> Iterator[str]:
        yield described(tasks=self.tasks, threads=self.threads, private=[*self.private.values()])
        for own in self.members:
            ahead = [f"%{slot.buffer.name} + {distance}" for slot, distance, _ in own.prefetches]
            yield described(
                nest=own.nest, task=own.tile, lanes=dict(own.lanes.sizes), prefetch=ahead
            )


def schedule_for_cpu(program: BufferProgram, machine: Machine) -> Schedule:
    program = with_packed_dots(program, machine)
    users = count_users(program)

    def start(nest: Nest) -> _Group:
        (group := _Group()).add(nest, _task_loop(nest.footprint, machine), Fraction(1))
        return group

    def stages(nests: Sequence[Nest], _: object) -> Iterator[Stage]:
        tiled = {nest: stage for nest in nests if (stage := tile_contraction(nest, machine))}
        for group in grouped(nests, start, machine.large_input, solo=tiled):
            yield tiled.get(group.members[0][0]) or _sized(group, machine, users)

    return Schedule.of(program, stages)


@dataclass
class _Group:
    """A stage in the making. Sizes are per unit of the first member's task loop."""

    members: list[tuple[Nest, int | None, Fraction]] = field(default_factory=list)
    written: dict[Hashable, Fraction | None] = field(default_factory=dict)
    read: dict[Hashable, Fraction | None] = field(default_factory=dict)

    def add(self, nest: Nest, dim: int | None, rate: Fraction) -> None:
        self.members.append((nest, dim, rate))
        shape = nest.footprint
        for table, walks in ((self.written, shape.writes), (self.read, shape.reads)):
            for walk in walks:
                slab = None if dim is None else shape.slab(walk, [dim])
                table.setdefault(walk.buffer, rate * slab if slab else None)

    def admit(self, nest: Nest) -> bool:
        if fit := next(_alignments(nest.footprint, self), None):
            self.add(nest, *fit)
        return fit is not None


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


def _sized(group: _Group, machine: Machine, users: Counter[Buffer]) -> TaskStage:
    nests = [nest for nest, _, _ in group.members]
    tiled = [(nest.footprint, dim, rate) for nest, dim, rate in group.members if dim is not None]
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
    if work < machine.threaded_work or size >= units:
        return TaskStage(tuple(Member(n, {}, choose_lanes(n.footprint, machine)) for n in nests))
    tiles = [(nest, dim, int(size * rate)) for nest, dim, rate in group.members if dim is not None]
    cuts = [
        (nest, dim, n, choose_lanes(nest.footprint, machine, {dim: n})) for nest, dim, n in tiles
    ]
    members = tuple(
        Member(nest, {dim: tile}, lanes, ahead)
        for (nest, dim, tile, lanes), ahead in zip(
            cuts, plan_prefetches(cuts, group.written, machine)
        )
    )
    shares = {buffer: int(size * share) for buffer, share in group.written.items() if share}
    private = private_parts(nests, shares, users)
    return TaskStage(members, math.ceil(units / size), machine.threads_for(work), private)
