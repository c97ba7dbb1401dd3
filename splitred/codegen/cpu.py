"""Loops as an LLVM module for a CPU.

`@kernel` takes a table of pointers: the buffers that are passed in, the workspace, and the dynamic
sizes. It returns 0, or the number of a check that failed. Each band of tasks is a function of its
own, which finds that table and the scalars that it captures in a frame.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeGuard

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
from splitred.loops.memory import buffers_in, plan_memory
from splitred.loops.ops import Prefetch, Tasks
from splitred.schedule.cpu.dots import PackedDot
from splitred.sizes import maximum, minimum, product

PARALLEL, POLL = "splitred_parallel", "splitred_poll"
_STATUS, _CAPTURES = 1, 4  # words of the frame, which begins with the `%Frame` of `pool.ll`


@dataclass
class CpuModule(Module):
    frame_words: int = _CAPTURES
    tasks: dict[int | None, tuple[str, int]] = field(default_factory=dict)  # by pattern

    def parts(self, count: int) -> list[str]:
        """At most `count` modules of about equal length, which can be compiled side by side."""
        *tasks, main = self.functions
        shares = [list[str]() for _ in self.functions[:count]]
        for function in sorted(self.functions, key=len, reverse=True):
            min(shares, key=lambda share: sum(map(len, share))).append(function)

        def declared(share: list[str]) -> set[str]:
            elsewhere = (n for n, task in enumerate(tasks) if main in share and task not in share)
            return self.declarations | {f"declare void @task{n}(ptr, i64, i64)" for n in elsewhere}

        return [replace(self, functions=x, declarations=declared(x)).text for x in shares]


class _CpuFunction(Function):
    module: CpuModule

    def __init__(self, module: CpuModule, worker: str, early_return: str) -> None:
        super().__init__(module, _HANDLERS)
        self.worker, self.early_return = worker, early_return
        self.received: dict[Buffer, str] = {}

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

    def passed(self, slot: int) -> str:
        at = self.code.at_entry
        return at(f"load ptr, ptr {at(f'getelementptr ptr, ptr %table, i64 {slot}')}")

    def given_size(self, position: int) -> str:
        at, sizes = self.code.at_entry, self.passed(len(self.module.memory.passed) + 1)
        return at(f"load i64, ptr {at(f'getelementptr i64, ptr {sizes}, i64 {position}')}")

    def base(self, buffer: Buffer) -> str:
        if buffer in self.received:
            return self.received[buffer]
        at, memory = self.code.at_entry, self.module.memory
        is_passed = buffer not in memory.shared and buffer not in memory.private
        slot = memory.passed.index(buffer) if is_passed else len(memory.passed)
        pointer = self.passed(slot)
        if is_passed:
            return pointer
        past = at(f"getelementptr i8, ptr {pointer}, i64 {ALIGNMENT - 1}")
        pointer = at(f"call ptr @llvm.ptrmask(ptr {past}, i64 -{ALIGNMENT})")
        if buffer in memory.shared:
            return at(f"getelementptr i8, ptr {pointer}, i64 {self.size(memory.shared[buffer])}")
        offset = self.size(memory.shared_bytes + memory.private[buffer])
        skipped = at(f"mul i64 {self.size(memory.private_bytes)}, {self.worker}")
        own = at(f"getelementptr i8, ptr {pointer}, i64 {skipped}")
        return at(f"getelementptr i8, ptr {own}, i64 {offset}")

    def alignment(self, buffer: Buffer) -> int:
        return 1  # NumPy promises none, and a CPU's vector loads need none

    def report(self, check: int) -> None:
        self.code.run(f"atomicrmw umin ptr {self.frame(_STATUS)}, i64 {check} monotonic")

    def has_failed(self) -> str:
        code, status = self.code, self.code.name()
        code.run(f"{status} = load atomic i64, ptr {self.frame(_STATUS)} monotonic, align 8")
        return code.value(f"icmp ult i64 {status}, {len(self.module.checks)}")


def _emit_poll(f: _CpuFunction, op: Poll) -> None:
    code = f.code
    f.module.declarations.add(f"declare i1 @{POLL}(ptr) cold")
    left = code.value(f"sub i64 {code.load(f'load i64, ptr {f.countdown}')}, {op.instructions}")
    code.run(f"store i64 {left}, ptr {f.countdown}")
    with only_if(code, code.value(f"icmp slt i64 {left}, 0")):
        code.run(f"store i64 {POLL_INTERVAL}, ptr {f.countdown}")
        f.return_if_interrupted(f"@{POLL}(ptr %frame)")


def _emit_tasks(f: _CpuFunction, op: Tasks) -> None:
    """Buffers go through the frame, so that bands of one pattern can share a function."""
    module, count = f.module, product(op.extents)
    buffers = [buffer for buffer in buffers_in(op.body.ops) if buffer not in op.private]
    passed = [("ptr", f.base(buffer)) for buffer in buffers]
    parts = [(value, part) for value in captured(op.body) for part in f.env[value.name]]
    passed += [(element(x.type.element), part.ref) for x, part in parts if _is_computed(part)]
    for word, (type_, ref) in enumerate(passed, _CAPTURES):
        f.code.run(f"store {type_} {ref}, ptr {f.frame(word)}")
    module.frame_words = max(module.frame_words, _CAPTURES + len(passed))
    if op.pattern is None or op.pattern not in module.tasks:
        module.tasks[op.pattern] = _task_function(f, op, buffers)
    (name, mask), threads = module.tasks[op.pattern], maximum(1, minimum(count, op.threads))
    module.declarations.add(f"declare i1 @{PARALLEL}(ptr, ptr, i64, i64, i64)")
    with only_if(f.code, f.code.value(f"icmp sgt i64 {f.size(count)}, 0")):
        sizes = f"i64 {f.size(count)}, i64 {f.size(threads)}, i64 {mask}"
        f.return_if_interrupted(f"@{PARALLEL}(ptr {name}, ptr %frame, {sizes})")


def _is_computed(part: Spread) -> TypeGuard[Uniform]:
    return isinstance(part, Uniform) and part.ref.startswith("%")


def _task_function(f: _CpuFunction, op: Tasks, buffers: Sequence[Buffer]) -> tuple[str, int]:
    """Its name, and the mask that says after which tasks the pool polls."""
    module, task, words = (
        f.module,
        _CpuFunction(f.module, "%worker", "ret void"),
        itertools.count(_CAPTURES),
    )

    def received(type_: str) -> str:
        return task.code.at_entry(f"load {type_}, ptr {task.frame(next(words))}")

    task.code.prologue.append("  %table = load ptr, ptr %frame")
    task.received = {buffer: received("ptr") for buffer in buffers}
    for value in captured(op.body):
        task.env[value.name] = tuple(
            Uniform(received(element(value.type.element))) if _is_computed(part) else part
            for part in f.env[value.name]
        )
    rest = "%task"
    for arg, extent in reversed(list(zip(op.body.args[1:], op.extents[1:]))):
        task.bind([arg], [(Uniform(task.code.value(f"urem i64 {rest}, {task.size(extent)}")),)])
        rest = task.code.value(f"udiv i64 {rest}, {task.size(extent)}")
    task.bind(op.body.args[:1], [(Uniform(rest),)])
    body, instructions = with_polls(op.body)
    task.ops(body)
    task.code.run("ret void")
    name = f"@task{len(module.functions)}"
    module.functions.append(task.code.text(f"void {name}(ptr %frame, i64 %task, i64 %worker)"))
    is_long = any(isinstance(inner, Poll) for inner in walk(body.ops))
    return name, 0 if is_long else floor_power_of_two(POLL_INTERVAL // (1 + instructions)) - 1


_HANDLERS: Handlers = {
    **HANDLERS,
    PackedDot: scalars.emit_dot,
    Poll: _emit_poll,
    Prefetch: accesses.emit_prefetch,
    Tasks: _emit_tasks,
}


def cpu_module(program: BufferProgram, cpu: Cpu) -> CpuModule:
    if not cpu.has_half:
        for op in walk(program.body.ops):
            if any(value.type is F16 for value in op.results):
                raise Unsupported(
                    f"cannot compile f16 for {cpu.processor.cpu}, which cannot convert it", op.place
                )
    bits = cpu.vector_bits
    module = CpuModule(
        plan_memory(program),
        cpu.templates,
        f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"',
        has_masks=cpu.masked_bytes == 1,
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
