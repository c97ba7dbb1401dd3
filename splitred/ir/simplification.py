"""Clean-ups of a scalar body that change no bit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from splitred.ir.builder import Builder, Names
from splitred.ir.control_ops import If
from splitred.ir.copier import Copier
from splitred.ir.core import Block, Op, types_of
from splitred.ir.scalar_ops import AffineApply, Constant, LoopIndex, ScalarOp
from splitred.ir.traversal import captured, needed_for
from splitred.ir.types import ScalarType, Value


def is_total(op: Op) -> bool:
    """Whether a scalar op may run where the program would have skipped it."""
    if isinstance(op, If):
        return all(is_total(inner) for branch in op.regions for inner in branch.ops)
    if isinstance(op, ScalarOp):
        return not op.definition.can_trap
    if isinstance(op, AffineApply):
        return all(result.is_pure_affine for result in op.map.results)
    return isinstance(op, Constant | LoopIndex) and isinstance(op.result.type, ScalarType)


def tidy(body: Block, constants: Mapping[str, Constant] | None = None) -> Block:
    """A copy in which harmless branches are selects, and no op is repeated or dead.

    Those of `constants` that the body captures are copied into it.
    """
    outside = [value.name for value in captured(body)]
    found = (constants.get(name) for name in outside) if constants else ()
    known = [op for op, name in zip(found, outside) if op and op.result.name == name]
    b = Builder(Names(name.partition("#")[0] for name in outside))
    return without_dead_ops(_Tidier().block(b, replace(body, ops=(*known, *body.ops))))


@dataclass
class _Tidier(Copier):
    seen: dict[object, Sequence[Value]] = field(default_factory=dict)

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        operands = [self[value] for value in op.operands]
        if isinstance(op, If) and is_total(op):
            choices = [self.inline(b, branch, ()) for branch in op.regions]
            return [b.scalar("arith.select", *operands, *pair) for pair in zip(*choices)]
        if (identity := _identity(op)) is None:
            return self.verbatim.rewrite(b, op)
        key = (identity, types_of(op.results), *(value.name for value in operands))
        if key not in self.seen:
            self.seen[key] = super().rewrite(b, op)
        return self.seen[key]


def _identity(op: Op) -> object:
    """What, besides its operands and type, decides the value of a pure op."""
    match op:
        case ScalarOp():
            return op.name, op.predicate, op.flags
        case Constant():
            return op.data
        case LoopIndex():
            return op.dim
        case AffineApply():
            return op.kind, op.map
    return None


def without_dead_ops(block: Block) -> Block:
    return Block(block.args, tuple(needed_for(block.ops, block.yields, effects=True)), block.yields)


def without_flags(block: Block, doomed: Callable[[ScalarOp], frozenset[str]]) -> Block:
    ops = [
        replace(op, flags=op.flags - doomed(op)) if isinstance(op, ScalarOp) and op.flags else op
        for op in block.ops
    ]
    return Block(block.args, tuple(ops), block.yields)
