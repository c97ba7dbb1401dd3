"""Bounds on index arithmetic. They show that `min(tile, n - i)` is `tile` until the last trip."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence

from splitred.affine import value_range
from splitred.affine.row_major import loop_dims
from splitred.ir import AffineApply, Op, ScalarOp
from splitred.ir.arithmetic import integer_range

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
