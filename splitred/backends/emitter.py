"""A LoopProgram as LLVM IR, with explicit vectors and no fast-math flag.

`@kernel` takes a table of pointers: the buffers that are passed in, then the workspace. It returns
0, or the number of a check that failed. Each band of tasks is a function of its own, which finds
that table and the scalars that it captures in a frame.
"""

from __future__ import annotations

from splitred.backends import accesses, control, scalars
from splitred.backends.function import STATUS, Function, Handlers, Module
from splitred.ir import (
    AffineApply,
    Assert,
    Constant,
    For,
    If,
    ScalarOp,
)
from splitred.loops.ops import (
    AffineFor,
    LaneBand,
    Load,
    LoopProgram,
    PackedDot,
    Prefetch,
    Store,
    Tasks,
)

_HANDLERS: Handlers = {
    Constant: scalars.emit_constant,
    ScalarOp: scalars.emit_scalar,
    AffineApply: scalars.emit_affine,
    PackedDot: scalars.emit_dot,
    Load: accesses.emit_load,
    Store: accesses.emit_store,
    Prefetch: accesses.emit_prefetch,
    Assert: control.emit_check,
    AffineFor: control.emit_affine_for,
    For: control.emit_scf_for,
    If: control.emit_scf_if,
    LaneBand: control.emit_lanes,
    Tasks: control.emit_tasks,
}


def emit(program: LoopProgram, module: Module) -> str:
    main = Function(module, "0", _HANDLERS)
    main.ops(program.body)
    main.code.prologue[:0] = [
        f"  %frame = alloca [{module.frame_words} x i64]",
        "  store ptr %table, ptr %frame",
        f"  %status = getelementptr i64, ptr %frame, i64 {STATUS}",
        "  store i64 -1, ptr %status",
    ]
    failed = main.code.load("load i64, ptr %status")
    main.code.run(f"ret i64 {main.code.value(f'add i64 {failed}, 1')}")
    functions = [*module.functions, main.code.text("i64 @kernel(ptr %table)")]
    return "\n\n".join([*sorted(module.declarations), *functions])
