"""Loops for a GPU: each stage is a band of blocks, and each of its nests a band of threads."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from splitred.affine import Const, Expr
from splitred.affine.row_major import row_major_strides
from splitred.bufferise.bufferiser import Pending
from splitred.bufferise.nest import Nest
from splitred.bufferise.program import bufferise, count_users, private_parts, scheduled
from splitred.errors import compiling
from splitred.ir import Array, Builder, Names, Op, Program
from splitred.loops.builder import Indexing
from splitred.loops.launches import HostLoops, fitting_shared_memory, in_launches
from splitred.loops.ops import Buffer, LoopProgram
from splitred.loops.tiles import Point, Tiler
from splitred.schedule.gpu.stages import GridMember, GridStage, form_grids, in_one_block
from splitred.schedule.gpu.threads import ThreadMap


@compiling()
def lower_to_grid(
    program: Program, shapes: Sequence[tuple[int, ...]], fixed: Mapping[int, Array] | None = None
) -> LoopProgram:
    """`fixed` holds the values of the arguments that sizes depend on."""
    names, indexing = Names(), Indexing()
    loops = bufferise(names, indexing, program.function, shapes, fixed or {})
    scheduler = _Scheduler(indexing, count_users(loops), HostLoops(loops.body))
    return in_launches(names, replace(loops, body=scheduled(names, loops.body, scheduler.run)))


@dataclass(frozen=True)
class _Scheduler:
    """A stage of one block gets no band here, so that it can share a launch with its neighbours."""

    indexing: Indexing
    users: Counter[Buffer]
    host_loops: HostLoops

    def run(self, b: Builder, pending: Sequence[Pending], enclosing: Sequence[Op]) -> None:
        nests = [op.nest for op in pending]
        footprints = [nest.footprint for nest in nests]
        if all(self.host_loops.trips(op) is not None for op in enclosing):
            stages = form_grids(footprints)
        else:  # only the device knows whether, or how often, these run
            stages = [GridStage(tuple(map(in_one_block, range(len(nests)), footprints)), 1, {})]
        for stage in stages:
            if stage.blocks > 1:
                self.stage(b, stage, [nests[member.position] for member in stage.members])
                continue
            for member in stage.members:
                _band(b, Tiler(self.indexing, nests[member.position]), member, Const(0))

    def stage(self, b: Builder, stage: GridStage, nests: Sequence[Nest]) -> None:
        parts = private_parts(nests, stage.shares, self.users)
        private = fitting_shared_memory(parts.values())

        def block(inner: Builder, at: list[Expr]) -> None:
            windows = {x: (part, at[0] * part.size) for x, part in parts.items() if part in private}
            for member, nest in zip(stage.members, nests):
                _band(inner, Tiler(self.indexing, nest, windows), member, at[0])

        self.indexing.tasks(b, [stage.blocks], block, private)


def _band(b: Builder, tiler: Tiler, member: GridMember, block: Expr) -> None:
    """One block's share of a nest."""
    indexing, threads, shape = tiler.indexing, member.threads, tiler.nest.footprint
    count, total = member.tile // threads.lanes, shape.count(threads.order) // threads.lanes

    def thread(outer: Builder, at: list[Expr]) -> None:
        index = block * count + at[0]

        def lane(inner: Builder, offsets: list[Expr]) -> None:
            tiler.point(inner, _point(shape.extents, threads, index, *offsets), threads.unroll)

        def work(inner: Builder, *_: object) -> None:
            sizes = [threads.lanes // threads.width, threads.width]
            indexing.lanes(inner, sizes, 1, threads.width, lane)

        indexing.loop(outer, index, [index + 1, total], 1, work)  # the last block may not be full

    indexing.threads(b, count, thread)


def _point(
    extents: Sequence[int], threads: ThreadMap, index: Expr, row: Expr, column: Expr
) -> Point:
    """The iteration that one lane of one thread takes."""
    order, (tiled, rows) = threads.order, threads.rows or (None, 1)
    outer, inner = order[: len(order) - threads.joined], order[len(order) - threads.joined :]
    run = [extents[dim] for dim in inner]
    radices = [extents[dim] // (rows if dim == tiled else 1) for dim in outer]
    *digits, last = _digits(index, [*radices, math.prod(run) // threads.width])
    point = {dim: at * rows + row if dim == tiled else at for dim, at in zip(outer, digits)}
    return point | dict(zip(inner, _digits(last * threads.width + column, run)))


def _digits(flat: Expr, radices: Sequence[int]) -> list[Expr]:
    """The first is not reduced, since it is known to be in range."""
    quotients = [flat // stride for stride in row_major_strides(radices)]
    return quotients[:1] + [own % radix for own, radix in zip(quotients[1:], radices[1:])]
