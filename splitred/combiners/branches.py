"""Taking the accumulators out of an `scf.if` that guards a load or a division."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from splitred.ir import Block, Builder, If, Names, Op, ScalarOp, ScalarType, Value
from splitred.ir.simplification import is_total
from splitred.ir.traversal import captured, depending_on, names_in, uses


def with_selects(body: Block, accumulators: Sequence[Value]) -> Block:
    """Each branch keeps what may trap and yields it. The accumulators' ops run either way.

    The body's values must have distinct names, as `tidy` leaves them.
    """
    if not any(isinstance(op, If) for op in body.ops):
        return body
    ops = _opened(Builder(Names(names_in(body))), body.ops, accumulators)
    return Block(body.args, tuple(ops), body.yields)


def _opened(b: Builder, ops: Sequence[Op], moving: Sequence[Value]) -> list[Op]:
    opened, waiting = list[Op](), {value.name for value in moving}
    for op in ops:
        sources = [value for value in uses(op) if value.name in waiting]
        is_masked = isinstance(op, If) and sources and op.operands[0].name not in waiting
        for new in (is_masked and _as_selects(b, op, sources)) or [op]:
            opened.append(new)
            if any(value.name in waiting for value in uses(new)):
                waiting.update(result.name for result in new.results)
    return opened


def _as_selects(b: Builder, op: Op, moving: Sequence[Value]) -> list[Op] | None:
    ops: list[Op] = []
    choices = []
    for side, branch in enumerate(op.regions):
        inner = _opened(b, branch.ops, moving)
        waiting = depending_on(inner, moving)
        guarded, chain = list[Op](), list[Op]()
        for own in inner:
            (chain if any(value.name in waiting for value in uses(own)) else guarded).append(own)
        rest = Block((), tuple(chain), branch.yields)
        defined = {result for own in guarded for result in own.results}
        terms = tuple(value for value in captured(rest) if value in defined)
        if not all(map(is_total, chain)) or not all(map(_is_number, terms + op.results)):
            return None
        zeros = b.block((), partial(_zeros, like=terms))
        sides = (Block((), tuple(guarded), terms), zeros)[:: 1 - 2 * side]
        loaded = b.values("guarded", [value.type for value in terms])
        after = Builder(b.names)
        choices.append(after.inline(rest, (), outer={v.name: new for v, new in zip(terms, loaded)}))
        ops += [If(op.operands, loaded, regions=sides, place=op.place)] * bool(guarded) + after.ops
    pairs = zip(op.results, *choices)
    return ops + [ScalarOp((*op.operands, *pair), (r,), "arith.select") for r, *pair in pairs]


def _is_number(value: Value) -> bool:
    return isinstance(value.type, ScalarType) and value.type.is_modelled


def _zeros(b: Builder, _: object, like: Sequence[Value]) -> list[Value]:
    return [b.constant(0, value.type.element) for value in like]
