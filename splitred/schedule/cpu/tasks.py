"""The tasks of a stage that is no contraction, and the box of each of its nests."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce

from splitred.bufferise.nest import Nest
from splitred.bufferise.ops import Buffer
from splitred.schedule.cpu.box import Lanes
from splitred.schedule.cpu.cuts import (
    TASK_WORK,
    TASKS_PER_THREAD,
    cut_in_turn,
    piece,
    tasks_for,
    work_of,
)
from splitred.schedule.cpu.groups import Group
from splitred.schedule.cpu.joining import joined
from splitred.schedule.cpu.lanes import choose_lanes
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.prefetch import TURN_BYTES, Prefetching, plan_prefetches
from splitred.schedule.schedule import described, private_parts
from splitred.sizes import Extent, ceildiv, estimate, maximum, minimum, most, product, shown

_ROW_PIECE = 2048  # elements
_FEW_TASKS = 64


@dataclass(frozen=True)
class Member:
    nest: Nest
    tile: dict[int, Extent]  # the loops that tasks divide, and their iterations in one task
    lanes: Lanes
    prefetches: tuple[Prefetching, ...] = ()


@dataclass(frozen=True)
class TaskStage:
    members: tuple[Member, ...]
    tasks: tuple[Extent, ...] = (1,)  # along each loop of a tile
    threads: Extent = 1
    private: dict[Buffer, Buffer] = field(default_factory=dict)  # a task's part of each
    # For each of those, how far the parts of neighbouring tasks are apart, along each such loop.
    distances: dict[Buffer, tuple[Extent, ...]] = field(default_factory=dict)

    def lines(self) -> Iterator[str]:
        tasks, private = product(self.tasks), [*self.private.values()]
        yield described(tasks=tasks, threads=self.threads, private=private)
        for own in self.members:
            ahead = [f"%{slot.buffer.name} + {shown(by)}" for slot, by, _ in own.prefetches]
            yield described(
                nest=own.nest, task=own.tile, lanes=dict(own.lanes.sizes), prefetch=ahead
            )


def task_stage(group: Group, users: Counter[Buffer]) -> TaskStage:
    (first, dim, _), *others = group.members
    machine, work = group.machine, sum(work_of(x) for x, own, _ in group.members if own is not None)
    if (
        dim is None
        or most(work) < machine.threaded_work
        or estimate(work) < machine.threaded_work // 64
    ):
        return _untiled(group)
    if not others:
        return _alone(joined(first, machine), work, machine)
    count = first.footprint.extents[dim]
    is_coarse = count < _FEW_TASKS and estimate(work) > 2 * TASK_WORK * count
    inner = group.in_one_iteration() if is_coarse else None
    if inner and (stage := _together(inner, users, count)).members[0].tile:
        return _for_each_iteration(group, stage, machine.threads_for(work))
    return _together(group, users)


def _untiled(group: Group) -> TaskStage:
    nests = [joined(nest, group.machine) for nest, _, _ in group.members]
    boxes = (_with_steps(x, choose_lanes(x.footprint, group.machine)) for x in nests)
    return TaskStage(tuple(Member(nest, {}, lanes) for nest, lanes in zip(nests, boxes)))


def _together(group: Group, users: Counter[Buffer], times: int = 1) -> TaskStage:
    """Tasks divide the one loop along which the nests keep step. They run so many `times`."""
    machine, nests = group.machine, [nest for nest, _, _ in group.members]
    tiled = [(nest, dim, rate) for nest, dim, rate in group.members if dim is not None]
    covered = (ceildiv(x.extents[dim] * rate.denominator, rate.numerator) for x, dim, rate in tiled)
    units, work = reduce(maximum, covered), sum(map(work_of, nests))
    size, repeats = _task_size(tiled, units, work, machine)
    if size >= most(units):
        return _untiled(group)
    tiles = [(joined(nest, machine, [dim]), dim, int(size * rate)) for nest, dim, rate in tiled]
    cuts = [(x, {dim: n}, choose_lanes(x.footprint, machine, {dim: n})) for x, dim, n in tiles]
    shares = {x: int(size * own[0]) * own[1] for x, own in group.written.items() if own}
    if held := sum(own.nbytes for own in private_parts(nests, shares, users).values()):
        repeats = maximum(1, minimum(repeats, machine.l1.size // 3 // maximum(1, held)))
    members = tuple(
        Member(nest, {dim: n * repeats for dim, n in tile.items()}, _with_steps(nest, lanes), ahead)
        for (nest, tile, lanes), ahead in zip(
            cuts, plan_prefetches(cuts, group.written, machine, times)
        )
    )
    shares = {buffer: share * repeats for buffer, share in shares.items()}
    tasks, private = ceildiv(units, size * repeats), private_parts(nests, shares, users)
    distances: dict[Buffer, tuple[Extent, ...]] = {x: (own.size,) for x, own in private.items()}
    return TaskStage(members, (tasks,), machine.threads_for(work), private, distances)


def _for_each_iteration(group: Group, inner: TaskStage, threads: Extent) -> TaskStage:
    """`inner` has the tasks of one iteration of the group's task loop."""
    members = []
    for own, (whole, dim, _) in zip(inner.members, group.members):
        assert dim is not None
        extents = (*own.nest.extents[:dim], whole.extents[dim], *own.nest.extents[dim + 1 :])
        members.append(
            replace(own, nest=replace(own.nest, extents=extents), tile={dim: 1, **own.tile})
        )
    count = reduce(maximum, (x.nest.extents[next(iter(x.tile))] for x in members))
    shares = {buffer: share for buffer in inner.private if (share := group.written[buffer])}
    distances = {buffer: (slab, *inner.distances[buffer]) for buffer, (_, slab) in shares.items()}
    private = {buffer: inner.private[buffer] for buffer in shares}
    return TaskStage(tuple(members), (count, *inner.tasks), threads, private, distances)


def _alone(nest: Nest, work: Extent, machine: Machine) -> TaskStage:
    """With no other nest to keep step with, tasks can divide any loops, outermost first."""
    shape, lanes = nest.footprint, choose_lanes(nest.footprint, machine)
    shared = {dim for walk in shape.streamed for dim in shape.reusing(walk)}  # tasks would reread
    dims = sorted(
        shape.independent, key=lambda d: (d in shared, -abs(shape.dominant.strides.get(d, 0)))
    )
    # Long pieces of rows are read fastest, as long as their accumulators stay in L1.
    rows = lanes.along_vectors[-1:] if lanes.steps else []
    units = {dim: lanes.size(dim) for dim in dims if dim not in rows}
    cuts, left = cut_in_turn(nest, units, tasks_for(work, machine))
    for dim in rows:
        few = ceildiv(TASKS_PER_THREAD * machine.threads, product(cuts.values()))
        wanted = minimum(left, maximum(few, nest.extents[dim] // _ROW_PIECE))
        cuts |= cut_in_turn(nest, {dim: lanes.size(dim)}, wanted)[0]
    tile = {dim: piece(nest.extents[dim], lanes.size(dim), n) for dim, n in cuts.items() if n != 1}
    (ahead,) = plan_prefetches([(nest, {}, lanes)], (), machine)
    tasks = tuple(ceildiv(nest.extents[dim], size) for dim, size in tile.items())
    member = Member(nest, tile, _with_steps(nest, lanes), ahead)
    return TaskStage((member,), tasks or (1,), machine.threads_for(work))


def _with_steps(nest: Nest, lanes: Lanes) -> Lanes:
    """If rows are short, a box takes more of them at a turn, as long as they stay in L1."""
    shape = nest.footprint
    slots = dict(zip(map(id, shape.reads), nest.inputs))
    if lanes.steps is None or (slot := slots.get(id(shape.dominant))) is None:
        return lanes
    stride = form.strides.get(shape.resumable[0], 0) if (form := nest.strides(slot.offset)) else 0
    row = maximum(1, maximum(stride, -stride)) * shape.dominant.itemsize
    return replace(lanes, steps=maximum(lanes.steps, TURN_BYTES // row))


def _task_size(
    tiled: Sequence[tuple[Nest, int, Fraction]], units: Extent, work: Extent, machine: Machine
) -> tuple[int, Extent]:
    """The units that lanes are fitted to, and how many times a task takes that many."""
    size, is_static = math.lcm(*(rate.denominator for *_, rate in tiled)), isinstance(work, int)
    heavy = (x for x in tiled if 4 * estimate(work_of(x[0])) >= estimate(work))
    boxes = ((choose_lanes(joined(n, machine, [d]).footprint, machine), d, r) for n, d, r in heavy)
    wanted = max((lanes.size(dim) / rate for lanes, dim, rate in boxes), default=1)
    least_tasks = TASKS_PER_THREAD * machine.threads
    while size < estimate(units):
        tasks = math.ceil(estimate(units) / (2 * size))
        is_small = 2 * size * estimate(work) <= TASK_WORK * estimate(units) and tasks >= least_tasks
        if not (is_small and is_static) and not (size < wanted and tasks >= machine.threads):
            break
        size *= 2
    if is_static:
        return size, 1
    return size, maximum(1, ceildiv(units, size) // tasks_for(work, machine))
