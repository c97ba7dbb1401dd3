"""Index arithmetic while compiling: on dynamic sizes, and on bounds.

Bounds show that `min(tile, n - i)` is `tile` until the last trip.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import reduce

from splitred.affine import Binary, Dim, Expr, Kind, Symbol, value_range
from splitred.affine.expr import fold
from splitred.affine.row_major import loop_dims
from splitred.bufferise.conditions import Conditions
from splitred.ir import INDEX, AffineApply, Op, ScalarOp
from splitred.ir.arithmetic import integer_range
from splitred.sizes import Extent, ceildiv, least, maximum, minimum

Interval = tuple[int, int]  # both ends included

# Each of these is extreme where its operands are.
_AT_CORNERS: dict[str, Callable[..., int]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": min,
    "arith.maxsi": max,
    "arith.minui": min,
    "arith.maxui": max,
    "arith.index_cast": int,
}


def interval(op: Op, operands: Sequence[Interval]) -> Interval | None:
    if isinstance(op, AffineApply) and all(result.is_pure_affine for result in op.map.results):
        symbols = loop_dims(len(operands))[op.map.num_dims :]
        ends = (value_range(result.substitute((), symbols), operands) for result in op.map.results)
        lows, highs = zip(*ends)
        pick = max if op.kind == "max" else min
        values = [pick(lows), pick(highs)]
    elif isinstance(op, ScalarOp) and op.name in _AT_CORNERS:
        if op.name.endswith("ui") and min(low for low, _ in operands) < 0:
            return None
        values = list(itertools.starmap(_AT_CORNERS[op.name], itertools.product(*operands)))
    else:
        return None
    least, greatest = integer_range(op.result.type.element)  # past these it wraps
    return (min(values), max(values)) if least <= min(values) and max(values) <= greatest else None


_Operation = Callable[[Extent, Extent], Extent]
_OF_KIND: dict[Kind, _Operation] = {
    Kind.ADD: operator.add,
    Kind.MUL: operator.mul,
    Kind.MOD: operator.mod,
    Kind.FLOORDIV: operator.floordiv,
    Kind.CEILDIV: ceildiv,
}
_OF_OP: dict[str, _Operation] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    **dict.fromkeys(("arith.minsi", "arith.minui"), minimum),
    **dict.fromkeys(("arith.maxsi", "arith.maxui"), maximum),
}


def dynamic_size(op: Op, operands: Sequence[Extent], conditions: Conditions) -> Extent | None:
    """The op's result. The runtime refuses shapes for which a size would wrap."""
    if isinstance(op, ScalarOp) and op.name in _OF_OP and op.result.type is INDEX:
        is_plain = not op.name.endswith("ui") or min(map(least, operands)) >= 0
        return _OF_OP[op.name](*operands) if is_plain else None
    if not isinstance(op, AffineApply):
        return None
    divisors: list[Extent] = []

    def leaf(node: Expr) -> Extent:
        if isinstance(node, Dim | Symbol):
            return operands[node.position + op.map.num_dims * isinstance(node, Symbol)]
        return int(node.evaluate(()))

    def combine(node: Binary, a: Extent, b: Extent) -> Extent:
        is_division = node.kind not in (Kind.ADD, Kind.MUL)
        divisors.extend([b] * is_division)
        return _OF_KIND[node.kind](a, maximum(b, 1) if is_division else b)

    results = [fold(result, leaf, combine) for result in op.map.results]
    if not all(conditions.at_most(1, divisor) for divisor in divisors):
        return None
    return reduce(maximum if op.kind == "max" else minimum, results)
