"""Looking at what a program compiles to, without running it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from splitred.codegen.cpu import llvm_module
from splitred.codegen.gpu import gpu_module
from splitred.codegen.processors import host, host_with
from splitred.errors import BadArgument, Error, Unsupported
from splitred.ir import Program
from splitred.loops.cpu import lower_to_tasks
from splitred.loops.gpu import lower_to_grid
from splitred.loops.ops import LoopProgram
from splitred.loops.printer import print_loops
from splitred.plan.planner import FOR_CPU, FOR_GPU, Tactics
from splitred.runtime import engine
from splitred.runtime.kernel import Planned
from splitred.schedule.cpu.contraction import ContractionSchedule


@dataclass(frozen=True)
class _Way:
    """From a program to one target's code."""

    tactics: Tactics
    lower: Callable[[Program, Sequence[tuple[int, ...]]], LoopProgram]
    texts: Mapping[str, Callable[[LoopProgram], str]]

    def loops(self, plan: Planned) -> LoopProgram:
        if plan.only_instance is None:
            raise Unsupported(
                "loops are generated for each shape that a kernel is called with;"
                " give the program static shapes, or ask for the plan"
            )
        return self.lower(plan.program, plan.only_instance.shapes)


def _cpu_llvm(loops: LoopProgram) -> str:
    return llvm_module(loops, host_with(None)).text


def _ptx(loops: LoopProgram) -> str:
    return gpu_module(loops).ptx()


_WAYS = {
    "cpu": _Way(
        FOR_CPU,
        lambda plan, shapes: lower_to_tasks(plan, shapes, host_with(None).machine),
        {
            "affine": print_loops,
            "llvm": _cpu_llvm,
            "asm": lambda loops: engine.assembly(_cpu_llvm(loops), host()),
        },
    ),
    "cuda": _Way(
        FOR_GPU,
        lower_to_grid,
        {"affine": print_loops, "llvm": lambda x: gpu_module(x).llvm, "asm": _ptx, "ptx": _ptx},
    ),
}
STAGES = ("plan", *_WAYS["cuda"].texts)


def stage_text(program: Program, to: str, target: str, plan: bool, batch_invariant: bool) -> str:
    if to not in STAGES:
        raise BadArgument(f"to should be one of {', '.join(STAGES)}, not {to!r}")
    if target not in list(_WAYS):
        raise BadArgument(f'target should be "cpu" or "cuda", not {target!r}')
    way = _WAYS["cuda" if to == "ptx" else target]
    planned = Planned.of(program, way.tactics, plan=plan, batch_invariant=batch_invariant)
    return str(planned.program) if to == "plan" else way.texts[to](way.loops(planned))


def contraction_tiles(program: Program) -> dict[int, ContractionSchedule]:
    """By position in `program.reductions`, on this machine; none if it cannot be lowered."""
    try:
        loops = _WAYS["cpu"].loops(Planned.of(program, FOR_CPU, plan=True, batch_invariant=False))
    except Error:
        return {}
    # A split op's first contraction is its partial op, which does the work.
    first = {id(place): schedule for place, schedule in reversed(loops.contractions) if place}
    return {
        n: first[id(op.place)] for n, op in enumerate(program.reductions) if id(op.place) in first
    }
