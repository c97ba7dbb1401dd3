"""Looking at what a program compiles to, without running it."""

from __future__ import annotations

from splitred.backends import cpu, engine
from splitred.backends.kernel import host_target
from splitred.backends.targets import Target
from splitred.errors import BadArgument, Error, Unsupported
from splitred.ir import Program
from splitred.ir.types import static_shape
from splitred.loops.lowering import lower_to_loops
from splitred.loops.ops import LoopProgram
from splitred.loops.printer import print_loops
from splitred.loops.sizing import sizing_arguments
from splitred.plan.contraction import ContractionSchedule
from splitred.plan.planner import planned

STAGES = ("plan", "affine", "llvm", "asm")


def stage_text(program: Program, to: str, target: str, plan: bool) -> str:
    if to not in STAGES:
        raise BadArgument(f"to should be one of {', '.join(STAGES)}, not {to!r}")
    chosen, program = host_target(target, None), planned(program, reorder=plan)
    if to == "plan":
        return str(program)
    loops = _static_loops(program, chosen)
    if to == "affine":
        return print_loops(loops)
    text, _ = cpu.llvm_module(loops, chosen)
    return text if to == "llvm" else engine.assembly(text, chosen)


def _static_loops(plan: Program, target: Target) -> LoopProgram:
    types = plan.function.arg_types
    shapes = [shape for type_ in types if (shape := static_shape(type_)) is not None]
    if len(shapes) < len(types) or sizing_arguments(plan.function.body):
        raise Unsupported(
            "loops are generated for each shape that a kernel is called with;"
            " give the program static shapes, or ask for the plan"
        )
    return lower_to_loops(plan, shapes, target.machine)


def contraction_tiles(program: Program) -> dict[int, ContractionSchedule]:
    """By position in `program.reductions`, on this machine; none if it cannot be lowered."""
    try:
        loops = _static_loops(planned(program, reorder=True), host_target("cpu", None))
    except Error:
        return {}
    # A split op's first contraction is its partial op, which does the work.
    first = {id(place): schedule for place, schedule in reversed(loops.contractions) if place}
    return {
        n: first[id(op.place)] for n, op in enumerate(program.reductions) if id(op.place) in first
    }
