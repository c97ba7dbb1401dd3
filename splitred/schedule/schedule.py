"""A schedule puts a program's nests into stages. It says where and when each iteration runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from splitred.bufferise.nest import Nest, NestOp
from splitred.bufferise.ops import Access, Buffer, BufferProgram
from splitred.ir import Block, Op
from splitred.ir.rewriting import map_blocks
from splitred.ir.traversal import walk
from splitred.sizes import Dynamic, Extent, shown


class Stage(Protocol):
    """Nests that run together. Each kind of target has its own."""

    def lines(self) -> Iterator[str]: ...


@dataclass(frozen=True, slots=True)
class StageOp(Op):
    stage: Any


# Given consecutive nests, and the ops around them, outermost first.
FormStages = Callable[[Sequence[Nest], Sequence[Op]], Iterable[Stage]]


@dataclass(frozen=True)
class Schedule:
    program: BufferProgram  # with a `StageOp` for each stage

    @staticmethod
    def of(program: BufferProgram, form_stages: FormStages) -> Schedule:
        def staged(block: Block, enclosing: Sequence[Op]) -> Block:
            ops, waiting = list[Op](), list[Nest]()

            def flush() -> None:
                ops.extend(StageOp((), (), stage) for stage in form_stages(waiting, enclosing))
                waiting.clear()

            for op in block.ops:
                if isinstance(op, NestOp):
                    waiting.append(op.nest)
                    continue
                # Plain scalar ops need no nest, so they can go ahead of those that wait.
                if op.regions or isinstance(op, Access):
                    flush()
                ops.append(op)
            flush()
            return replace(block, ops=tuple(ops))

        return Schedule(replace(program, body=map_blocks(program.body, staged)))

    @property
    def stages(self) -> list[Stage]:
        return [op.stage for op in walk(self.program.body.ops) if isinstance(op, StageOp)]

    def __str__(self) -> str:
        return "".join("\n  ".join(stage.lines()) + "\n" for stage in self.stages)


def described(**parts: object) -> str:
    """One line, such as `lanes: d0=8 d2=16; unroll: 4`. Empty parts are left out."""

    def text(part: object) -> str:
        if isinstance(part, dict):
            return " ".join(f"d{dim}={shown(size)}" for dim, size in part.items())
        if isinstance(part, list):
            return ", ".join(map(text, part))
        return shown(part) if isinstance(part, Dynamic) else str(part)

    return "; ".join(f"{name}: {text(part)}" for name, part in parts.items() if part)


def count_users(program: BufferProgram) -> Counter[Buffer]:
    """The nests and the accesses that touch each buffer. Returning it counts too."""
    users = Counter(result.buffer for result in program.results)
    for op in walk(program.body.ops):
        if isinstance(op, NestOp | Access):
            users.update(op.nest.touched if isinstance(op, NestOp) else [op.buffer])
    return users


def private_parts(
    nests: Sequence[Nest], shares: Mapping[Hashable, Extent], users: Counter[Buffer]
) -> dict[Buffer, Buffer]:
    """For each buffer that only these nests use, one that holds a single task's share of it."""
    inside = Counter(buffer for nest in nests for buffer in nest.touched)
    written = (slot.buffer for nest in nests for slot in nest.outputs)
    return {
        buffer: replace(buffer, size=shares[buffer])
        for buffer in written
        if buffer in shares and inside[buffer] == users[buffer]
    }
