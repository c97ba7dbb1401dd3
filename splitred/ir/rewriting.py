"""The three ways to rewrite a block.

`replace_ops` and `map_blocks` keep the names of values. `rebuild` copies under new ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from splitred.ir.builder import Builder
from splitred.ir.control_ops import For, If, While
from splitred.ir.copier import Copier
from splitred.ir.core import IMPLIED, Block, Op, spell
from splitred.ir.generic import GenericOp
from splitred.ir.types import Value

# Given the op as it was and its copy on the new operands: appends ops and returns the results,
# or returns None to keep the copy.
Visit = Callable[[Builder, Op, Op], Sequence[Value] | None]


def replace_ops(block: Block, rewrite: Callable[[Op], Sequence[Op] | None]) -> Block:
    """Offer each op to `rewrite`, in text order; `None` keeps it and goes into its regions.

    The replacement must define the same results. All else keeps its spelling, comments included.
    """
    ops: list[Op] = []
    stale: set[int] = set()  # the places whose text no longer describes the ops that it implied
    for op in block.ops:
        new = rewrite(op)
        if new is None:
            ops.append(_with_regions(op, tuple(replace_ops(r, rewrite) for r in op.regions)))
            if ops[-1] is not op and _hides_its_body(op):
                stale.add(id(op.place))
        else:
            stale.add(id(op.place))
            ops += [replace(first, lead=op.lead) for first in new[:1]] + list(new[1:])
    if not stale and all(new is old for new, old in zip(ops, block.ops)):
        return block
    fresh = [replace(op) if op.spelling is not None and id(op.place) in stale else op for op in ops]
    return Block(block.args, tuple(fresh), block.yields)


def _hides_its_body(op: Op) -> bool:
    """Whether one text stands for the op and for what it holds, as for the loop of a top-k."""
    return isinstance(op, GenericOp) or (
        op.spelling == IMPLIED
        and any(isinstance(inner, GenericOp) and inner.place is op.place for inner in op.body.ops)
    )


def _with_regions(op: Op, regions: tuple[Block, ...]) -> Op:
    if all(new is old for new, old in zip(regions, op.regions)):
        return op
    changed = replace(op, regions=regions)
    if op.spelling is not None and len(op.spelling) != 1:
        spell(changed, op.spelling, op.place, op.lead)
    return changed


def map_blocks(
    block: Block, rewrite: Callable[[Block, Sequence[Op]], Block], enclosing: Sequence[Op] = ()
) -> Block:
    """Offer each block to `rewrite`, innermost first, with the ops around it, outermost first."""
    ops = tuple(
        _with_regions(op, tuple(map_blocks(r, rewrite, [*enclosing, op]) for r in op.regions))
        for op in block.ops
    )
    is_kept = all(new is old for new, old in zip(ops, block.ops))
    return rewrite(block if is_kept else replace(block, ops=ops), enclosing)


def rebuild(block: Block, visit: Visit) -> Block:
    """A copy in which `visit` sees each op outside the bodies of GenericOps."""
    return _Rebuilder(visit).block(Builder(), block)


@dataclass
class _Rebuilder(Copier):
    visit: Visit

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        new = (
            self.copy(b, op, "loop")
            if isinstance(op, For | While | If)
            else self.verbatim.copy(b, op)
        )
        if (results := self.visit(b, op, new)) is not None:
            return results
        b.keep(new)
        return new.results
