"""Loops for a CPU: each stage is a band of tasks."""

from __future__ import annotations

from splitred.affine import Const, Expr
from splitred.bufferise.ops import BufferProgram
from splitred.ir import Builder
from splitred.loops.builder import LoopBuilder, with_loops
from splitred.loops.contraction import emit_contraction
from splitred.loops.tiles import Tiler
from splitred.schedule.cpu.contraction import ContractionStage
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.stages import TaskStage
from splitred.schedule.schedule import Schedule


def cpu_loops(schedule: Schedule, _: Machine) -> BufferProgram:
    return with_loops(schedule, _emit_stage)


def _emit_stage(b: Builder, loops: LoopBuilder, stage: TaskStage | ContractionStage) -> None:
    if isinstance(stage, ContractionStage):
        emit_contraction(b, loops, stage)
        return

    def task(inner: Builder, at: list[Expr]) -> None:
        windows = {whole: (part, at[0] * part.size) for whole, part in stage.private.items()}
        for member in stage.members:
            spans = {dim: (at[0] * size, size) for dim, size in member.tile.items()}
            Tiler(loops, member.nest, windows, member.prefetches).emit(inner, member.lanes, spans)

    if stage.tasks == 1:
        task(b, [Const(0)])
    else:
        loops.tasks(b, [stage.tasks], task, list(stage.private.values()), stage.threads)
