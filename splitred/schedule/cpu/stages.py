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
from functools import partial, reduce

from splitred.bufferise.nest import Nest, Slot
from splitred.bufferise.ops import Buffer, BufferProgram
from splitred.ir.footprint import Footprint
from splitred.schedule.cpu.contraction import tile_contraction, tiled_loops
from splitred.schedule.cpu.dots import with_packed_dots
from splitred.schedule.cpu.lanes import Lanes, by_stride, choose_lanes
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.prefetch import Prefetching, plan_prefetches
from splitred.schedule.folding import with_folds
from splitred.schedule.grouping import grouped
from splitred.schedule.schedule import Schedule, Stage, count_users, described, private_parts
from splitred.sizes import Extent, ceildiv, estimate, maximum, minimum, most, product, ratio

_TASK_WORK = 1 << 17
_TASKS_PER_THREAD = 4
_FOLDED_STEPS = 1 << 10  # a longer reduction is better shared between threads
_FOLDED_DEPTH = 128  # the same for a contraction, whose longer partials are a split-K


@dataclass(frozen=True)
class Member:
    nest: Nest
    tile: dict[int, Extent]  # the loop that tasks divide, if any, and its iterations in one task
    lanes: Lanes
    prefetches: tuple[Prefetching, ...] = ()


@dataclass(frozen=True)
class TaskStage:
    members: tuple[Member, ...]
    tasks: Extent = 1
    threads: Extent = 1
    private: dict[Buffer, Buffer] = field(default_factory=dict)  # a task's part of each

    def lines(self) -> Iterator[str]:
        yield described(tasks=self.tasks, threads=self.threads, private=[*self.private.values()])
        for own in self.members:
            ahead = [f"%{slot.buffer.name} + {distance}" for slot, distance, _ in own.prefetches]
            yield described(
                nest=own.nest, task=own.tile, lanes=dict(own.lanes.sizes), prefetch=ahead
            )


def schedule_for_cpu(program: BufferProgram, machine: Machine) -> Schedule:
    program = with_folds(with_packed_dots(program, machine), partial(_is_worth_folding, machine))
    users = count_users(program)

    def start(nest: Nest) -> _Group:
        (group := _Group()).add(nest, _task_loop(nest.footprint, machine), Fraction(1))
        return group

    def stages(nests: Sequence[Nest], _: object) -> Iterator[Stage]:
        tiled = {nest: stage for nest in nests if (stage := tile_contraction(nest, machine))}
        for group in grouped(nests, start, machine.large_input, solo=tiled):
            yield tiled.get(group.members[0][0]) or _sized(group, machine, users)

    return Schedule.of(program, stages)


def _is_worth_folding(machine: Machine, producer: Nest, both: Nest) -> bool:
    """Not if the producer would lose its vectors, its tasks or its blocks."""
    before, after = producer.footprint, both.footprint
    steps = most(product(both.extents[dim] for dim in after.ordered))
    if tiled_loops(before, machine):
        inner = most(product(both.extents[dim] for dim in after.folded))
        return bool(after.resumable) and not producer.folds and inner <= _FOLDED_DEPTH
    if not after.resumable:
        return choose_lanes(before, machine).steps is None
    if producer.folds or steps > _FOLDED_STEPS or not after.independent:
        return False
    if not before.ordered and before.cost <= 1:  # it only starts each partial
        return True
    strides = (x.dominant.strides.get(by_stride(x)[0]) for x in (before, after))
    return next(strides) == next(strides)


_Share = tuple[Fraction, Extent]  # a nest's rate, and the elements that each iteration covers


@dataclass
class _Group:
    """A stage in the making. Sizes are per unit of the first member's task loop."""

    members: list[tuple[Nest, int | None, Fraction]] = field(default_factory=list)
    written: dict[Hashable, _Share | None] = field(default_factory=dict)
    read: dict[Hashable, _Share | None] = field(default_factory=dict)

    def add(self, nest: Nest, dim: int | None, rate: Fraction) -> None:
        self.members.append((nest, dim, rate))
        for slot in nest.outputs:
            slab = None if dim is None else nest.slab(slot, dim)
            self.written.setdefault(slot.buffer, (rate, slab) if slab else None)
        for walk in nest.footprint.reads:
            slab = None if dim is None else nest.footprint.slab(walk, [dim])
            self.read.setdefault(walk.buffer, (rate, slab) if slab else None)

    def admit(self, nest: Nest) -> bool:
        if fit := next(_alignments(nest, self), None):
            self.add(nest, *fit)
        return fit is not None


def _alignments(nest: Nest, group: _Group) -> Iterator[tuple[int, Fraction]]:
    """Each loop by which a task would read only what the same task of the group wrote."""
    shape, slots = nest.footprint, (x for x in nest.inputs + nest.inits if isinstance(x, Slot))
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


def _sized(group: _Group, machine: Machine, users: Counter[Buffer]) -> TaskStage:
    nests = [nest for nest, _, _ in group.members]
    tiled = [(nest, dim, rate) for nest, dim, rate in group.members if dim is not None]
    covered = (ceildiv(x.extents[dim] * rate.denominator, rate.numerator) for x, dim, rate in tiled)
    units, work = reduce(maximum, [0, *covered]), sum(nest.work for nest, _, _ in tiled)
    size, repeats = _task_size(tiled, units, work, machine)
    is_little = most(work) < machine.threaded_work or estimate(work) < machine.threaded_work // 64
    if is_little or size >= most(units):
        return TaskStage(tuple(Member(n, {}, choose_lanes(n.footprint, machine)) for n in nests))
    tiles = [(nest, dim, int(size * rate)) for nest, dim, rate in tiled]
    cuts = [
        (nest, dim, n, choose_lanes(nest.footprint, machine, {dim: n})) for nest, dim, n in tiles
    ]
    members = tuple(
        Member(nest, {dim: tile * repeats}, lanes, ahead)
        for (nest, dim, tile, lanes), ahead in zip(
            cuts, plan_prefetches(cuts, group.written, machine)
        )
    )
    shares = {x: int(size * own[0]) * own[1] * repeats for x, own in group.written.items() if own}
    private = private_parts(nests, shares, users)
    return TaskStage(members, ceildiv(units, size * repeats), machine.threads_for(work), private)


def _task_size(
    tiled: Sequence[tuple[Nest, int, Fraction]], units: Extent, work: Extent, machine: Machine
) -> tuple[int, Extent]:
    """The units that lanes are fitted to, and how many times a task takes that many."""
    size, is_static = math.lcm(*(rate.denominator for *_, rate in tiled)), isinstance(work, int)
    heavy = (x for x in tiled if 4 * estimate(x[0].work) >= estimate(work))
    wanted = max((choose_lanes(n.footprint, machine).size(d) / r for n, d, r in heavy), default=1)
    least_tasks = _TASKS_PER_THREAD * machine.threads
    while size < estimate(units):
        tasks = math.ceil(estimate(units) / (2 * size))
        is_small = (
            2 * size * estimate(work) <= _TASK_WORK * estimate(units) and tasks >= least_tasks
        )
        if not (is_small and is_static) and not (size < wanted and tasks >= machine.threads):
            break
        size *= 2
    if is_static:
        return size, 1
    tasks_by_work = maximum(work // _TASK_WORK, minimum(least_tasks, work // (_TASK_WORK // 8)))
    return size, maximum(1, ceildiv(units, size) // tasks_by_work)
