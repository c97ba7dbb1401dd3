"""Replacing calls by the bodies of their functions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from splitred.errors import Unsupported
from splitred.ir.builder import Builder, Renaming
from splitred.ir.control_ops import Call, Opaque
from splitred.ir.core import Block
from splitred.ir.program import Program
from splitred.ir.types import Value
from splitred.limits import MAX_INLINED_OPS, MAX_NESTING


def inline_calls(program: Program) -> Block:
    """The entry's body without calls, and with every value named once."""
    return _Inliner(program, itertools.count()).block(Builder(), program.function.body, {}, 0)


class _Inliner:
    def __init__(self, program: Program, inlined: Iterator[int]) -> None:
        self.program, self.inlined = program, inlined
        self.callers = [program.function.symbol]

    def block(self, b: Builder, block: Block, outer: Renaming, depth: int) -> Block:
        return b.block(
            block.args, lambda inner, args: self.ops(inner, block, args, outer, depth + 1)
        )

    def ops(
        self, b: Builder, block: Block, args: Sequence[Value], renaming: Renaming, depth: int
    ) -> list[Value]:
        renaming.update(zip([arg.name for arg in block.args], args))
        for op in block.ops:
            if isinstance(op, Opaque):
                raise Unsupported(f"cannot execute {op.name}", op.place)
            if depth > MAX_NESTING or (
                len(self.callers) > 1 and next(self.inlined) > MAX_INLINED_OPS
            ):
                raise Unsupported(
                    f"calls go past the limit of {MAX_NESTING} levels or {MAX_INLINED_OPS:,} ops",
                    op.place,
                )
            operands = tuple([renaming[value.name] for value in op.operands])
            if isinstance(op, Call):
                results = self.call(b, op, operands, depth)
            else:
                regions = tuple(self.block(b, region, renaming, depth) for region in op.regions)
                results = op.results and b.values(op.result.name, [r.type for r in op.results])
                b.ops.append(
                    replace(op, operands=operands, results=results, regions=regions, lead=None)
                )
            renaming.update(zip([result.name for result in op.results], results))
        return [renaming[value.name] for value in block.yields]

    def call(
        self, b: Builder, op: Call, operands: Sequence[Value], depth: int
    ) -> tuple[Value, ...]:
        if op.callee in self.callers:
            raise Unsupported(f"cannot execute the recursive call of @{op.callee}", op.place)
        self.callers.append(op.callee)
        results = self.ops(b, self.program.callee(op).body, operands, {}, depth + 1)
        self.callers.pop()
        return tuple(results)
