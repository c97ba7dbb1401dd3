"""Clean-ups of a scalar body that change no bit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from splitred.ir.builder import Builder, Names, Renaming
from splitred.ir.control_ops import If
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
    return isinstance(op, Constant | LoopIndex) and isinstance(op.result.type, ScalarType)


def tidy(body: Block, constants: Mapping[str, Constant] | None = None) -> Block:
    """A copy in which harmless branches are selects, and no op is repeated or dead.

    Those of `constants` that the body captures are copied into it.
    """
    outside = [value.name for value in captured(body)]
    known = [constants[name] for name in outside if name in constants] if constants else []
    b = Builder(Names(name.partition("#")[0] for name in outside))

    def build(inner: Builder, args: tuple[Value, ...]) -> list[Value]:
        renaming = dict(zip([arg.name for arg in body.args], args))
        _emit_once(inner, [*known, *body.ops], renaming, {})
        return [renaming.get(value.name, value) for value in body.yields]

    return without_dead_ops(b.block(body.args, build))


def _emit_once(
    b: Builder, ops: Sequence[Op], renaming: Renaming, seen: dict[object, Value]
) -> None:
    for op in ops:
        if isinstance(op, If) and is_total(op):
            choices = []
            for branch in op.regions:
                _emit_once(b, branch.ops, renaming, seen)
                choices.append([renaming.get(value.name, value) for value in branch.yields])
            condition = renaming.get(op.operands[0].name, op.operands[0])
            for result, *pair in zip(op.results, *choices):
                renaming[result.name] = b.scalar("arith.select", condition, *pair)
        elif (identity := _identity(op)) is None:
            b.ops.append(b.copy(op, renaming))
        else:
            operands = [renaming.get(value.name, value).name for value in op.operands]
            key = (identity, types_of(op.results), *operands)
            if key not in seen:
                seen[key] = b.add(b.copy(op, renaming))
            renaming[op.result.name] = seen[key]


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
