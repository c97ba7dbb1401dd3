"""Loops for a CPU: each stage is a band of tasks."""

from __future__ import annotations

from dataclasses import replace

from splitred.affine import Const, Expr
from splitred.bufferise.ops import Buffer, BufferProgram
from splitred.ir import Builder
from splitred.loops.builder import LoopBuilder, with_loops
from splitred.loops.contraction import emit_contraction
from splitred.loops.ops import Tasks
from splitred.loops.tiles import Tiler
from splitred.loops.twins import fingerprint, on_buffers
from splitred.schedule.cpu.contraction import ContractionStage
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.tasks import TaskStage
from splitred.schedule.schedule import Schedule


def cpu_loops(schedule: Schedule, _: Machine) -> BufferProgram:
    firsts: dict[object, tuple[Tasks, list[Buffer]]] = {}

    def emit(b: Builder, loops: LoopBuilder, stage: TaskStage | ContractionStage) -> None:
        nests, private = (
            ([stage.nest], {})
            if isinstance(stage, ContractionStage)
            else ([x.nest for x in stage.members], stage.private)
        )
        pattern, buffers = fingerprint(nests) or (None, [])
        key = pattern, type(stage), tuple(buffer in private for buffer in buffers)
        if key in firsts:
            first, theirs = firsts[key]
            b.ops.append(on_buffers(first, dict(zip(theirs, buffers))))
            return
        _emit_stage(b, loops, stage)
        if buffers and b.ops and isinstance(tasks := b.ops[-1], Tasks):
            b.ops[-1] = tasks = replace(tasks, pattern=len(firsts))
            firsts[key] = tasks, buffers

    return with_loops(schedule, emit)


def _emit_stage(b: Builder, loops: LoopBuilder, stage: TaskStage | ContractionStage) -> None:
    if isinstance(stage, ContractionStage):
        emit_contraction(b, loops, stage)
        return

    def task(inner: Builder, at: list[Expr]) -> None:
        windows = {
            whole: (part, loops.offset(at, stage.distances[whole]))
            for whole, part in stage.private.items()
        }
        for member in stage.members:
            tile = zip(member.tile.items(), at)
            spans = {dim: (n * loops.expr(size), size) for (dim, size), n in tile}
            Tiler(loops, member.nest, windows, member.prefetches).emit(inner, member.lanes, spans)

    if stage.tasks == (1,):
        task(b, [Const(0)])
    else:
        loops.tasks(b, stage.tasks, task, list(stage.private.values()), stage.threads)
