"""Loops for a CPU: each stage is a band of tasks, and contractions are tiled for its caches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from splitred.affine import Expr
from splitred.bufferise.bufferiser import Pending
from splitred.bufferise.nest import Nest
from splitred.bufferise.program import bufferise, count_users, private_parts, scheduled
from splitred.errors import Place, compiling
from splitred.ir import Array, Builder, Names, Op, Program
from splitred.ir.rewriting import replace_ops
from splitred.loops.builder import Indexing
from splitred.loops.contraction import contraction_schedule, emit_contraction
from splitred.loops.ops import Buffer, LoopProgram
from splitred.loops.tiles import Tiler
from splitred.schedule.cpu.contraction import ContractionSchedule
from splitred.schedule.cpu.dots import with_packed_dots
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.stages import Stage, form_stages


@compiling()
def lower_to_tasks(
    program: Program,
    shapes: Sequence[tuple[int, ...]],
    machine: Machine,
    fixed: Mapping[int, Array] | None = None,
) -> LoopProgram:
    """`fixed` holds the values of the arguments that sizes depend on."""
    names, indexing = Names(), Indexing()
    loops = bufferise(names, indexing, program.function, shapes, fixed or {})
    loops = replace(loops, body=replace_ops(loops.body, partial(_in_dots, names, machine)))
    scheduler = _Scheduler(indexing, machine, count_users(loops))
    body = scheduled(names, loops.body, scheduler.run)
    return replace(loops, body=body, contractions=tuple(scheduler.contractions))


def _in_dots(names: Names, machine: Machine, op: Op) -> list[Op] | None:
    if not isinstance(op, Pending):
        return None
    nests = with_packed_dots(b := Builder(names), op.nest, machine)
    return [*b.ops, *(replace(op, nest=nest) for nest in nests)]


class _Scheduler:
    def __init__(self, indexing: Indexing, machine: Machine, users: Counter[Buffer]) -> None:
        self.indexing, self.machine, self.users = indexing, machine, users
        self.contractions: list[tuple[Place | None, ContractionSchedule]] = []

    def run(self, b: Builder, pending: Sequence[Pending], _: Sequence[Op]) -> None:
        nests = [op.nest for op in pending]
        schedules = [contraction_schedule(nest, self.machine) for nest in nests]
        footprints = [nest.footprint for nest in nests]
        contractions = {n for n, schedule in enumerate(schedules) if schedule}
        for stage in form_stages(footprints, self.machine, solo=contractions):
            first = stage.members[0].position
            if schedule := schedules[first]:
                self.contractions.append((pending[first].place, schedule))
                emit_contraction(b, self.indexing, nests[first], schedule)
            else:
                self.stage(b, stage, nests)

    def stage(self, b: Builder, stage: Stage, nests: Sequence[Nest]) -> None:
        if stage.tasks == 1:
            for member in stage.members:
                Tiler(self.indexing, nests[member.position]).emit(b, member.lanes, {})
            return
        members = [nests[member.position] for member in stage.members]
        private = private_parts(members, stage.shares, self.users)

        def task(inner: Builder, at: list[Expr]) -> None:
            windows = {whole: (part, at[0] * part.size) for whole, part in private.items()}
            for member, nest in zip(stage.members, members):
                assert member.dim is not None
                spans = {member.dim: (at[0] * member.tile, member.tile)}
                Tiler(self.indexing, nest, windows, nest.ahead(member.prefetches)).emit(
                    inner, member.lanes, spans
                )

        self.indexing.tasks(b, [stage.tasks], task, list(private.values()), stage.threads)
