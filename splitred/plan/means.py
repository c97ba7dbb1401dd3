"""Finding where a body divides a sum by a whole number, which makes the sum a mean."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from splitred.combiners.families.monoids import holds_all_of
from splitred.ir import INDEX, Block, Builder, Constant, GenericOp, Op, ScalarOp, Size, Value
from splitred.ir.draft import Operand
from splitred.ir.generic import indexed_loops
from splitred.ir.simplification import is_total
from splitred.ir.tracing import Traced
from splitred.ir.traversal import captured, needed_for
from splitred.split.exact.sums import PARTS

_FLOAT_CASTS = ("arith.extf", "arith.truncf")


class Quotient(NamedTuple):
    """A value in a body that is a sum, or one part of a complex sum, over a whole number."""

    value: Value
    part: str | None  # the op that takes that part


def quotients(
    b: Builder, body: Block, total: Value, outside: Mapping[Value, Op]
) -> dict[Size, list[Quotient]]:
    """By divisor. `total` is the argument of the body that holds a sum.

    A mean is rounded to the sum's type, so a wider quotient counts only where it is narrowed again.
    """
    makers = {**outside, **{op.result: op for op in body.ops if len(op.results) == 1}}
    whole = cache(lambda value: _whole_number(b, body, value, makers))
    found, own_type = defaultdict(list), total.type.element.part
    derived = dict[Value, tuple[str | None, Size | None]]({total: (None, None)})
    for op in body.ops:
        if not isinstance(op, ScalarOp) or op.operands[0] not in derived:
            continue
        (part, divisor), type_ = derived[op.operands[0]], op.result.type.element
        if op.name in PARTS:
            part = op.name
        elif op.name == "arith.divf" and divisor is None:
            if (divisor := whole(op.operands[1])) is None:
                continue
        elif op.name not in _FLOAT_CASTS or not holds_all_of(type_, own_type):
            continue
        if divisor is not None and type_ is own_type:
            found[divisor].append(Quotient(op.result, part))
        else:
            derived[op.result] = part, divisor
    return found


def _whole_number(b: Builder, body: Block, value: Value, makers: Mapping[Value, Op]) -> Size | None:
    """A float constant, or the integer that a float is made from, if no step changes it."""
    match makers.get(value):
        case Constant(array=array) if float(array).is_integer() and 0 < float(array) < 2**53:
            return int(float(array))
        case ScalarOp(name=name, operands=(source,)) if name in _FLOAT_CASTS:
            return _whole_number(b, body, source, makers)
        case ScalarOp(name="arith.sitofp" | "arith.uitofp" as name, operands=(count,)):
            code = Block((), tuple(needed_for(body.ops, [count])), (count,))
            varies = set(captured(code)).intersection(body.args) or any(
                True for _ in indexed_loops(code)
            )
            if not varies and all(map(is_total, code.ops)):
                is_unsigned = name == "arith.uitofp"
                return Traced(b, b.inline(code, ())[0]).astype(INDEX, unsigned=is_unsigned).value
    return None


def reading_instead(
    b: Builder, op: GenericOp, mean: Operand, found: Sequence[Quotient]
) -> GenericOp:
    """The op with one more input, which stands in for the divisions."""
    arg, count = b.value("mean", mean.value.type.element), op.num_inputs
    parts, ops = dict(found), list[Op]()
    for own in op.body.ops:
        if not parts.keys() & own.results:
            ops.append(own)
            continue
        x = Traced(inner := Builder(b.names), arg)
        x = x.op(part) if (part := parts[own.result]) else x
        # Some op must still define the quotient's name.
        ops += [*inner.ops, ScalarOp((x.value,) * 2, own.results, "math.copysign")]
    args = (*op.body.args[:count], arg, *op.body.args[count:])
    return replace(
        op,
        operands=(*op.inputs, mean.value, *op.inits),
        indexing_maps=(*op.input_maps, mean.map, *op.output_maps),
        num_inputs=count + 1,
        name="linalg.generic",
        regions=(Block(args, tuple(ops), op.body.yields),),
    )
