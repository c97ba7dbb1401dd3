"""Assertions added to a program, so that a run on which its result means nothing fails instead."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_, or_

from splitred.errors import Trap
from splitred.ir import F64, I64, INDEX, Assert, Block, Builder, GenericOp, Names, Op, ScalarOp
from splitred.ir.arithmetic import float_info
from splitred.ir.rewriting import map_blocks
from splitred.ir.tracing import Traced, apply, traced
from splitred.ir.traversal import depending_on, names_in

# Given an op of a block and the op that holds the block: each fault's condition and description.
Guard = Callable[[Builder, ScalarOp, Op | None], Iterator[tuple[Traced, str]]]

_ON_DOUBLES = {"arith.addi": "add", "arith.subi": "subtract", "arith.muli": "multiply"}
_PRODUCTS = {"arith.mulf", "arith.divf", "complex.mul", "complex.div"}
_GROWING = _PRODUCTS | {
    *("arith.addf", "arith.subf", "math.fma", "math.exp", "math.exp2", "math.expm1"),
    *("math.powf", "math.fpowi", "math.sinh", "math.cosh", "complex.add", "complex.sub"),
}


def guarded(body: Block, *guards: Guard) -> Block:
    """`body` itself, if no guard has anything to check in it."""
    names = Names(names_in(body))

    def checked(block: Block, enclosing: Sequence[Op]) -> Block:
        b, owner = Builder(names), enclosing[-1] if enclosing else None
        for op in (op for op in block.ops if isinstance(op, ScalarOp)):
            for fault, message in (found for guard in guards for found in guard(b, op, owner)):
                b.ops.append(Assert(((~fault).value,), (), message, place=op.place))
        return replace(block, ops=(*block.ops, *b.ops)) if b.ops else block

    return map_blocks(body, checked)


def cause(trap: Trap) -> str:
    """What a guard's assertion said."""
    return trap.message.rpartition(": ")[2]


def _parts(values: Sequence[Traced]) -> list[Traced]:
    """The floats among some values, with complex numbers taken apart."""
    floats = [x for x in values if x.type.kind == "float"]
    pairs = [x for x in values if x.type.kind == "complex"]
    return floats + [x.op(f"complex.{part}") for x in pairs for part in ("re", "im")]


def _any(test: str, values: Sequence[Traced]) -> Traced:
    return reduce(or_, [apply(test, x) for x in _parts(values)])


def _is_finite(values: Sequence[Traced]) -> Traced:
    return reduce(and_, [apply("isfinite", x) for x in _parts(values)])


def promises(b: Builder, op: ScalarOp, _: Op | None) -> Iterator[tuple[Traced, str]]:
    """`nnan`, `ninf`, `nsw` and `nuw` make the result poison where they do not hold."""
    values = traced(b, op.operands + op.results)
    for flag, test in (("nnan", "isnan"), ("ninf", "isinf")):
        if flag in op.flags:
            yield _any(test, values), f"{op.name} breaks its promise of {flag}"
    for flag, cast in (("nsw", "arith.sitofp"), ("nuw", "arith.uitofp")):
        if flag in op.flags and op.name in _ON_DOUBLES:
            integers = [x.astype(I64) if x.type is INDEX else x for x in values]
            left, right, result = (x.op(cast, to=F64) for x in integers)
            lost = abs(apply(_ON_DOUBLES[op.name], left, right) - result)
            wrapped = lost >= 2.0 ** (op.result.type.element.bits - 1)
            yield wrapped, f"{op.name} breaks its promise of {flag}"


def zero_divisors(b: Builder, op: ScalarOp, owner: Op | None) -> Iterator[tuple[Traced, str]]:
    """A running divisor passes through zero, as Welford's count does from a negative init."""
    if op.name != "arith.divf" or not isinstance(owner, GenericOp):
        return
    state = [value for value in owner.body.yields if not value.type.element.is_integer]
    if state and op.operands[1].name in depending_on(owner.body.ops, owner.accumulators):
        is_lost = (Traced(b, op.operands[1]) == 0) & ~_is_finite(traced(b, state))
        yield is_lost, "an accumulator is divided by zero"


def poles(b: Builder, op: ScalarOp, owner: Op | None) -> Iterator[tuple[Traced, str]]:
    """The same, but not 0 / 0: that is how a careless merge of two empty states shows."""
    for fault, message in zero_divisors(b, op, owner):
        yield fault & (Traced(b, op.operands[0]) != 0), message


def range_errors(b: Builder, op: ScalarOp, _: Op | None) -> Iterator[tuple[Traced, str]]:
    """Overflow and underflow depend on the order, as all rounding does."""
    if op.name not in _GROWING:
        return
    operands, result = traced(b, op.operands), Traced(b, op.result)
    is_ordinary = _is_finite(operands)
    if op.name in _PRODUCTS:
        is_ordinary &= (operands[0] != 0) & (operands[1] != 0)
        tiny = float(float_info(result.type).smallest_normal)
        yield is_ordinary & (abs(result) < tiny), f"{op.name} underflows"
    yield is_ordinary & _any("isinf", [result]), f"{op.name} overflows"
