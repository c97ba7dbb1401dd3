"""Loops for a GPU: each stage is a band of blocks, and each of its nests a band of threads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from splitred.affine import Const, Expr
from splitred.bufferise.ops import BufferProgram
from splitred.bufferise.views import Extents, dense_strides
from splitred.ir import Builder
from splitred.loops.accumulation import Accesses, Accumulation, Point
from splitred.loops.builder import LoopBuilder, with_loops
from splitred.loops.launches import in_launches
from splitred.schedule.gpu.machine import Gpu
from splitred.schedule.gpu.stages import GridMember, GridStage
from splitred.schedule.gpu.threads import ThreadMap
from splitred.schedule.schedule import Schedule
from splitred.sizes import Extent, product


def gpu_loops(schedule: Schedule, gpu: Gpu) -> BufferProgram:
    return in_launches(with_loops(schedule, _emit_stage), gpu)


def _emit_stage(b: Builder, loops: LoopBuilder, stage: GridStage) -> None:
    def block(inner: Builder, at: list[Expr]) -> None:
        windows = {
            whole: (part, at[0] * loops.expr(part.size)) for whole, part in stage.shared.items()
        }
        for member in stage.members:
            _band(inner, Accesses(loops, member.nest, windows), member, at[0])

    if stage.blocks == 1:  # without a band, it can share a launch with its neighbours
        block(b, [Const(0)])
    else:
        loops.tasks(b, [stage.blocks], block, list(stage.shared.values()))


def _band(b: Builder, accesses: Accesses, member: GridMember, block: Expr) -> None:
    """One block's share of a nest."""
    loops, threads, nest = accesses.loops, member.threads, accesses.nest
    count, total = member.tile // threads.lanes, loops.expr(nest.points // threads.lanes)

    def thread(outer: Builder, at: list[Expr]) -> None:
        index = block * loops.expr(count) + at[0]

        point, sizes = (
            partial(_point, loops, nest.extents, threads, index),
            [threads.lanes // threads.width, threads.width],
        )
        corners = point(Const(0), Const(0)), point(*(Const(size - 1) for size in sizes))

        def lane(inner: Builder, offsets: list[Expr]) -> None:
            Accumulation(accesses, {}, threads.unroll, corners).emit(inner, point(*offsets))

        def work(inner: Builder, *_: object) -> None:
            loops.lanes(inner, sizes, 1, threads.width, lane)

        loops.loop(outer, index, [index + 1, total], 1, work)  # the last block may not be full

    loops.threads(b, count, thread)


def _point(
    loops: LoopBuilder, extents: Extents, threads: ThreadMap, index: Expr, row: Expr, column: Expr
) -> Point:
    """The iteration that one lane of one thread takes."""
    order, (tiled, rows) = threads.order, threads.rows or (None, 1)
    outer, inner = order[: len(order) - threads.joined], order[len(order) - threads.joined :]
    run = [extents[dim] for dim in inner]
    radices = [extents[dim] // (rows if dim == tiled else 1) for dim in outer]
    *digits, last = _digits(loops, index, [*radices, product(run) // threads.width])
    point = {dim: at * rows + row if dim == tiled else at for dim, at in zip(outer, digits)}
    return point | dict(zip(inner, _digits(loops, last * threads.width + column, run)))


def _digits(loops: LoopBuilder, flat: Expr, radices: Sequence[Extent]) -> list[Expr]:
    """The first is not reduced, since it is known to be in range."""
    quotients = [flat // loops.expr(stride) for stride in dense_strides(tuple(radices))]
    return quotients[:1] + [
        own % loops.expr(radix) for own, radix in zip(quotients[1:], radices[1:])
    ]
