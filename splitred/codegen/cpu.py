"""Loops as an LLVM module for a CPU.

`@kernel` takes a table of pointers: the buffers that are passed in, then the workspace. It returns
0, or the number of a check that failed. Each band of tasks is a function of its own, which finds
that table and the scalars that it captures in a frame.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from splitred.affine import Dim
from splitred.affine.row_major import unflatten
from splitred.bufferise.ops import ALIGNMENT, Buffer, BufferProgram
from splitred.codegen import accesses, scalars
from splitred.codegen.code import element
from splitred.codegen.control import only_if
from splitred.codegen.function import Function, Handlers, Module
from splitred.codegen.handlers import HANDLERS
from splitred.codegen.lanes import Spread, Uniform
from splitred.codegen.polling import POLL_INTERVAL, Poll, with_polls
from splitred.codegen.processors import Cpu
from splitred.errors import Unsupported
from splitred.forking import cached_property
from splitred.ir import F16
from splitred.ir.footprint import floor_power_of_two
from splitred.ir.traversal import captured, walk
from splitred.loops.memory import plan_memory
from splitred.loops.ops import Prefetch, Tasks
from splitred.schedule.cpu.dots import PackedDot

PARALLEL, POLL = "splitred_parallel", "splitred_poll"
_STATUS, _CAPTURES = 1, 4  # words of the frame, which begins with the `%Frame` of `pool.ll`


@dataclass
class _CpuModule(Module):
    frame_words: int = _CAPTURES


class _CpuFunction(Function):
    module: _CpuModule

    def __init__(self, module: _CpuModule, worker: str, early_return: str) -> None:
        super().__init__(module, _HANDLERS)
        self.worker, self.early_return = worker, early_return

    @cached_property
    def countdown(self) -> str:
        """A pointer to the number of instructions until the next poll."""
        self.code.prologue += ["  %left = alloca i64", f"  store i64 {POLL_INTERVAL}, ptr %left"]
        return "%left"

    def return_if_interrupted(self, call: str) -> None:
        code = self.code
        answer, stop, resume = code.name(), code.name("interrupted"), code.name("resume")
        code.run(f"{answer} = call zeroext i1 {call}")
        code.run(f"br i1 {answer}, label %{stop}, label %{resume}")
        code.begin(stop)
        code.run(self.early_return)
        code.begin(resume)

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


def _emit_poll(f: _CpuFunction, op: Poll) -> None:
    code = f.code
    f.module.declarations.add(f"declare i1 @{POLL}(ptr) cold")
    left = code.value(f"sub i64 {code.load(f'load i64, ptr {f.countdown}')}, {op.instructions}")
    code.run(f"store i64 {left}, ptr {f.countdown}")
    with only_if(code, code.value(f"icmp slt i64 {left}, 0")):
        code.run(f"store i64 {POLL_INTERVAL}, ptr {f.countdown}")
        f.return_if_interrupted(f"@{POLL}(ptr %frame)")


def _emit_tasks(f: _CpuFunction, op: Tasks) -> None:
    module, task, word = f.module, _CpuFunction(f.module, "%worker", "ret void"), _CAPTURES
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
    body, instructions = with_polls(op.body)
    task.ops(body)
    task.code.run("ret void")
    name, count = f"@task{len(module.functions)}", math.prod(op.extents)
    module.functions.append(
        task.code.text(f"internal void {name}(ptr %frame, i64 %task, i64 %worker)")
    )
    module.declarations.add(f"declare i1 @{PARALLEL}(ptr, ptr, i64, i64, i64)")
    threads = min(count, op.threads)
    is_long = any(isinstance(inner, Poll) for inner in walk(body.ops))
    mask = 0 if is_long else floor_power_of_two(POLL_INTERVAL // (1 + instructions)) - 1
    f.return_if_interrupted(
        f"@{PARALLEL}(ptr {name}, ptr %frame, i64 {count}, i64 {threads}, i64 {mask})"
    )


_HANDLERS: Handlers = {
    **HANDLERS,
    PackedDot: scalars.emit_dot,
    Poll: _emit_poll,
    Prefetch: accesses.emit_prefetch,
    Tasks: _emit_tasks,
}


def cpu_module(program: BufferProgram, cpu: Cpu) -> Module:
    if not cpu.has_half:
        for op in walk(program.body.ops):
            if any(value.type is F16 for value in op.results):
                raise Unsupported(
                    f"cannot compile f16 for {cpu.processor.cpu}, which cannot convert it", op.place
                )
    bits = cpu.vector_bits
    module = _CpuModule(
        plan_memory(program),
        cpu.templates,
        f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"',
    )
    main = _CpuFunction(module, "0", "ret i64 0")
    main.ops(with_polls(program.body)[0])
    main.code.prologue[:0] = [
        f"  %frame = alloca [{module.frame_words} x i64]",
        "  store { ptr, i64, i64, i64 } { ptr null, i64 -1, i64 0, i64 0 }, ptr %frame",
        "  store ptr %table, ptr %frame",
    ]
    failed = main.code.load(f"load i64, ptr {main.frame(_STATUS)}")
    main.code.run(f"ret i64 {main.code.value(f'add i64 {failed}, 1')}")
    module.functions.append(main.code.text("i64 @kernel(ptr %table)"))
    return module
