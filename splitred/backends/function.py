"""The state of one function while it is emitted: its code, its lanes, and where each value is."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from splitred.backends.code import Code
from splitred.backends.lanes import Band, Spread, Uniform
from splitred.ir import (
    Assert,
    Block,
    Op,
    ScalarType,
    Value,
)
from splitred.loops.memory import ALIGNMENT, MemoryPlan
from splitred.loops.ops import (
    Applied,
    Buffer,
)

Parts = tuple[Spread, ...]  # a complex value has two
PARALLEL = "splitred_parallel"
STATUS, CAPTURES = 1, 2  # words of the frame, whose first is the table
Handlers = Mapping[type[Op], Callable[["Function", Any], Sequence[Parts] | None]]


@dataclass
class Module:
    """What the functions of one kernel share."""

    memory: MemoryPlan
    threads: int
    templates: Mapping[str, str]  # where the target has a better one than the scalar table's
    functions: list[str] = field(default_factory=list)
    declarations: set[str] = field(default_factory=set)
    checks: list[Assert] = field(default_factory=list)
    frame_words: int = CAPTURES


class Function:
    def __init__(self, module: Module, worker: str, handlers: Handlers) -> None:
        self.handlers = handlers
        self.module, self.worker, self.code = module, worker, Code()
        self.band = Band(self.code)
        self.env: dict[str, Parts] = {}
        self.preloaded: dict[str, Spread] = {}  # for this trip of an unrolled loop

    def ops(self, block: Block) -> list[Parts]:
        for op in block.ops:
            self.bind(op.results, self.handlers[type(op)](self, op) or ())
        return [self.env[value.name] for value in block.yields]

    def bind(self, values: Sequence[Value], parts: Sequence[Parts]) -> None:
        self.env.update(zip([value.name for value in values], parts, strict=True))

    def scalar_of(self, value: Value) -> str:
        (part,) = self.env[value.name]
        assert isinstance(part, Uniform), "lanes do not diverge"
        return part.ref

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

    def indices(self, applied: Applied) -> list[Spread]:
        indexing, operands = applied
        values = [self.env[value.name][0] for value in operands]
        dims, symbols = values[: indexing.num_dims], values[indexing.num_dims :]
        return [self.band.index(result, dims, symbols) for result in indexing.results]

    def extreme(self, applied: Applied, kind: str) -> Spread:
        result, *rest = self.indices(applied)
        for other in rest:
            template = f"call {{t}} @llvm.s{kind}({{t}} {{0}}, {{t}} {{1}})"
            result = self.band.apply(template, [result, other], ["i64"] * 2)
        return result


def part_count(type_: ScalarType) -> int:
    return 2 if type_.kind == "complex" else 1
