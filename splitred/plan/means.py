"""Finding where a body divides a sum by a whole number, which makes the sum a mean."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from splitred.ir import INDEX, Block, Builder, Constant, GenericOp, Op, ScalarOp, Size, Value
from splitred.ir.draft import Operand
from splitred.ir.generic import indexed_loops
from splitred.ir.scalar_ops import encode
from splitred.ir.simplification import is_total
from splitred.ir.tracing import Traced
from splitred.ir.traversal import captured, needed_for

# The ops from a sum to its quotient: parts or wider types of it, and then the division.
Division = tuple[ScalarOp, ...]
_BEFORE_DIVIDING = ("arith.extf", "complex.re", "complex.im")
_FLOAT_CASTS = ("arith.extf", "arith.truncf")


def divisions(
    b: Builder, body: Block, total: Value, steps: Size, outside: Mapping[Value, Op]
) -> dict[Size, list[Division]]:
    """By divisor. `total` is an argument of the body, a sum of so many `steps`."""
    makers = {**outside, **{op.result: op for op in body.ops if len(op.results) == 1}}
    found, routes = defaultdict(list), dict[Value, Division]({total: ()})
    whole = cache(lambda value: _whole_number(b, body, value, steps, makers))
    for op in body.ops:
        if isinstance(op, ScalarOp) and op.operands[0] in routes:
            route = *routes[op.operands[0]], op
            if op.name in _BEFORE_DIVIDING:
                routes[op.result] = route
            elif op.name == "arith.divf" and (divisor := whole(op.operands[1])) is not None:
                found[divisor].append(route)
    return found


def _whole_number(
    b: Builder, body: Block, value: Value, steps: Size, makers: Mapping[Value, Op]
) -> Size | None:
    """What a float stands for, if it is the same throughout the op. It may have been rounded."""
    match makers.get(value):
        case Constant(data=data) if isinstance(steps, int) and data == encode(
            steps, value.type.element
        ):
            return steps
        case Constant(array=array) if float(array).is_integer() and 0 < float(array) < 2**53:
            return int(float(array))
        case ScalarOp(name=name, operands=(source,)) if name in _FLOAT_CASTS:
            return _whole_number(b, body, source, steps, makers)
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
    b: Builder, op: GenericOp, mean: Operand, found: Sequence[Division]
) -> GenericOp:
    """The op with one more input, which stands in for the divisions."""
    arg, count = b.value("mean", mean.value.type.element), op.num_inputs
    routes, ops = {route[-1].result: route[:-1] for route in found}, list[Op]()
    for own in op.body.ops:
        if (route := routes.get(own.results[0]) if own.results else None) is None:
            ops.append(own)
            continue
        x = Traced(inner := Builder(b.names), arg)
        for step in route:
            x = x.op(step.name, to=step.result.type.element)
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
