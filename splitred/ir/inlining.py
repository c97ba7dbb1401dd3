"""Replacing calls by the bodies of their functions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from splitred.errors import Unsupported
from splitred.ir.builder import Builder
from splitred.ir.control_ops import Call, Opaque
from splitred.ir.copier import Copier
from splitred.ir.core import Block, Op
from splitred.ir.program import Program
from splitred.ir.types import Value
from splitred.limits import MAX_INLINED_OPS, MAX_NESTING


def inline_calls(program: Program) -> Block:
    """The entry's body without calls, and with every value named once."""
    function = program.function
    return _Inliner(program, (function.symbol,), itertools.count()).block(Builder(), function.body)


@dataclass
class _Inliner(Copier):
    """For one call of a function, since each has names of its own."""

    program: Program
    callers: tuple[str, ...]
    inlined: Iterator[int]  # counts the ops of all calls
    depth: int = 0

    def inline(self, b: Builder, block: Block, args: Sequence[Value]) -> tuple[Value, ...]:
        return Copier.inline(replace(self, depth=self.depth + 1), b, block, args)

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        if isinstance(op, Opaque):
            raise Unsupported(f"cannot execute {op.name}", op.place)
        if self.depth > MAX_NESTING or (self.callers[1:] and next(self.inlined) > MAX_INLINED_OPS):
            raise Unsupported(
                f"calls go past the limit of {MAX_NESTING} levels or {MAX_INLINED_OPS:,} ops",
                op.place,
            )
        if not isinstance(op, Call):
            return super().rewrite(b, op)
        if op.callee in self.callers:
            raise Unsupported(f"cannot execute the recursive call of @{op.callee}", op.place)
        callee = replace(self, callers=(*self.callers, op.callee), renaming={})
        return callee.inline(b, self.program.callee(op).body, [self[v] for v in op.operands])
