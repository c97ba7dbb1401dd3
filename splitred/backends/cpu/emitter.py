"""A LoopProgram as an LLVM module for a CPU.

`@kernel` takes a table of pointers: the buffers that are passed in, then the workspace. It returns
0, or the number of a check that failed. Each band of tasks is a function of its own, which finds
that table and the scalars that it captures in a frame.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from splitred.affine import Dim
from splitred.backends import accesses, scalars
from splitred.backends.code import element
from splitred.backends.cpu.targets import Target
from splitred.backends.emitter import HANDLERS
from splitred.backends.function import Function, Handlers, Module
from splitred.backends.lanes import Spread, Uniform
from splitred.errors import Unsupported
from splitred.ir import F16
from splitred.ir.traversal import captured, walk
from splitred.loops.memory import ALIGNMENT, plan_memory
from splitred.loops.ops import Buffer, LoopProgram, PackedDot, Prefetch, Tasks
from splitred.transforms.passes import unflatten

PARALLEL = "splitred_parallel"
_STATUS, _CAPTURES = 1, 2  # words of the frame, whose first is the table


@dataclass
class _CpuModule(Module):
    threads: int = 1
    frame_words: int = _CAPTURES


class _CpuFunction(Function):
    module: _CpuModule

    def __init__(self, module: _CpuModule, worker: str) -> None:
        super().__init__(module, _HANDLERS)
        self.worker = worker

    def frame(self, word: int) -> str:
        return self.code.at_entry(f"getelementptr i64, ptr %frame, i64 {word}")

    def base(self, buffer: Buffer) -> str:
        at, memory = self.code.at_entry, self.module.memory
        is_passed = buffer not in memory.shared and buffer not in memory.private
        slot = memory.passed.index(buffer) if is_passed else len(memory.passed)
        pointer = at(f"load ptr, ptr {at(f'getelementptr ptr, ptr %table, i64 {slot}')}")
        if is_passed:
            return pointer
        past = at(f"getelementptr i8, ptr {pointer}, i64 {ALIGNMENT - 1}")
        pointer = at(f"call ptr @llvm.ptrmask(ptr {past}, i64 -{ALIGNMENT})")
        if buffer in memory.shared:
            return at(f"getelementptr i8, ptr {pointer}, i64 {memory.shared[buffer]}")
        own = at(f"getelementptr [{memory.private_bytes} x i8], ptr {pointer}, i64 {self.worker}")
        return at(
            f"getelementptr i8, ptr {own}, i64 {memory.shared_bytes + memory.private[buffer]}"
        )

    def alignment(self, buffer: Buffer) -> int:
        return 1  # NumPy promises none, and a CPU's vector loads need none

    def report(self, check: int) -> None:
        self.code.run(f"atomicrmw umin ptr {self.frame(_STATUS)}, i64 {check} monotonic")


def _emit_tasks(f: _CpuFunction, op: Tasks) -> None:
    module, task, word = f.module, _CpuFunction(f.module, "%worker"), _CAPTURES
    task.code.prologue.append("  %table = load ptr, ptr %frame")
    for value in captured(op.body):
        parts, scalar = list[Spread](), element(value.type.element)
        for part in f.env[value.name]:
            if isinstance(part, Uniform) and part.ref.startswith("%"):
                f.code.run(f"store {scalar} {part.ref}, ptr {f.frame(word)}")
                part = Uniform(task.code.at_entry(f"load {scalar}, ptr {task.frame(word)}"))
                word += 1
            parts.append(part)
        task.env[value.name] = tuple(parts)
    module.frame_words = max(module.frame_words, word)
    indices = (task.band.index(e, [Uniform("%task")], []) for e in unflatten(Dim(0), op.extents))
    task.bind(op.body.args, [(index,) for index in indices])
    task.ops(op.body)
    task.code.run("ret void")
    name, count = f"@task{len(module.functions)}", math.prod(op.extents)
    module.functions.append(
        task.code.text(f"internal void {name}(ptr %frame, i64 %task, i64 %worker)")
    )
    module.declarations.add(f"declare void @{PARALLEL}(ptr, ptr, i64, i64)")
    threads = min(count, module.threads)
    f.code.run(f"call void @{PARALLEL}(ptr {name}, ptr %frame, i64 {count}, i64 {threads})")


_HANDLERS: Handlers = {
    **HANDLERS,
    PackedDot: scalars.emit_dot,
    Prefetch: accesses.emit_prefetch,
    Tasks: _emit_tasks,
}


def llvm_module(program: LoopProgram, target: Target) -> Module:
    if not target.has_half:
        for op in walk(program.body.ops):
            if any(value.type is F16 for value in op.results):
                raise Unsupported(
                    f"cannot compile f16 for {target.cpu}, which cannot convert it", op.place
                )
    bits = target.machine.vector_bits
    module = _CpuModule(
        plan_memory(program),
        target.templates,
        f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"',
        threads=target.machine.threads,
    )
    main = _CpuFunction(module, "0")
    main.ops(program.body)
    main.code.prologue[:0] = [
        f"  %frame = alloca [{module.frame_words} x i64]",
        "  store ptr %table, ptr %frame",
        f"  %status = getelementptr i64, ptr %frame, i64 {_STATUS}",
        "  store i64 -1, ptr %status",
    ]
    failed = main.code.load("load i64, ptr %status")
    main.code.run(f"ret i64 {main.code.value(f'add i64 {failed}, 1')}")
    module.functions.append(main.code.text("i64 @kernel(ptr %table)"))
    return module
