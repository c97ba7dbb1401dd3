"""Copying a block, op by op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from splitred.ir import (
    Block,
    Builder,
    Empty,
    ExpandShape,
    For,
    GenericOp,
    If,
    Op,
    Value,
)
from splitred.ir.builder import Renaming

# Given the op as it was and its copy on the new operands: appends ops and returns the results,
# or returns None to keep the copy.
Visit = Callable[[Builder, Op, Op], Sequence[Value] | None]


def rebuild(block: Block, visit: Visit) -> Block:
    """A copy of a block, in which `visit` sees each op outside the bodies of GenericOps."""
    renaming: Renaming = {}

    def copy_block(outer: Builder, old: Block) -> Block:
        def build(b: Builder, args: tuple[Value, ...]) -> list[Value]:
            renaming.update(zip([arg.name for arg in old.args], args))
            for op in old.ops:
                new = copy_control(b, op) if isinstance(op, For | If) else b.copy(op, renaming)
                if (results := visit(b, op, new)) is None:
                    keep(b, new)
                    results = new.results
                renaming.update(zip([result.name for result in op.results], results))
            return [renaming[value.name] for value in old.yields]

        return outer.block(old.args, build)

    def copy_control(b: Builder, op: Op) -> Op:
        regions = tuple(copy_block(b, region) for region in op.regions)
        operands = tuple(renaming[value.name] for value in op.operands)
        results = op.results and b.values("loop", [result.type for result in op.results])
        return replace(op, operands=operands, results=results, regions=regions, lead=None)

    return copy_block(Builder(), block)


def keep(b: Builder, op: Op) -> None:
    """Append an op, and note its dynamic sizes, so that asking for them does not keep it alive."""
    if isinstance(op, Empty | ExpandShape):
        b.note_sizes(op.result, op.sizes)
    elif isinstance(op, GenericOp):
        for result, init in zip(op.results, op.inits):
            b.note_sizes(result, b.sizes(init))
    b.ops.append(op)
