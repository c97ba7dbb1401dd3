"""The public functions. They import the planner and LLVM only when called."""

from __future__ import annotations

from typing import TYPE_CHECKING

from splitred.errors import BadArgument, Unsupported
from splitred.ir import Program
from splitred.ir.types import static_shape

if TYPE_CHECKING:
    from splitred.jit.kernel import Kernel

STAGES = ("plan", "affine", "llvm", "asm")


def compile(
    program: Program, *, target: str = "cpu", threads: int | None = None, plan: bool = True
) -> Kernel:
    """Native code for a program, on vector lanes and threads.

    `threads` defaults to `SPLITRED_NUM_THREADS`, or else to the cores that the process may use;
    it changes no bit. With `plan=False` reductions are not split, so the arithmetic keeps the
    program's own order. Dynamic extents are compiled for each shape, when it is first seen.
    """
    from splitred.jit.kernel import compile_program

    return compile_program(program, target, threads, plan)


def lower(program: Program, *, to: str = "affine", target: str = "cpu", plan: bool = True) -> str:
    """The text of one stage of compilation: "plan", "affine", "llvm" or "asm".

    The plan and the affine loops are MLIR. Stages after the plan need static shapes.
    """
    from splitred.backends import cpu, engine
    from splitred.jit.kernel import host_target
    from splitred.loops.lowering import lower_to_loops
    from splitred.loops.printer import print_loops
    from splitred.plan.planner import planned

    if to not in STAGES:
        raise BadArgument(f"to should be one of {', '.join(STAGES)}, not {to!r}")
    chosen, program = host_target(target, None), planned(program, reorder=plan)
    if to == "plan":
        return str(program)
    shapes = [shape for t in program.function.arg_types if (shape := static_shape(t)) is not None]
    if len(shapes) < len(program.function.arg_types):
        raise Unsupported(
            "loops are generated for each shape that a kernel is called with;"
            " give the arguments static shapes, or ask for the plan"
        )
    loops = lower_to_loops(program, shapes, chosen.machine)
    if to == "affine":
        return print_loops(loops)
    text, _ = cpu.llvm_module(loops, chosen)
    return text if to == "llvm" else engine.assembly(text, chosen)
