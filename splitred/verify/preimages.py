"""Which inputs bring a computed value to a point where the program's behaviour changes.

`2 * x > 100` changes at x = 50, though no constant of the program says so.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from splitred.ir import Op, ScalarOp, Value

_MAX_STEPS = 256  # back from one point
# Where the result of an op that rounds to an integer jumps.
JUMP_POINTS = {
    **dict.fromkeys(("math.round", "math.roundeven"), (-0.5, 0.5, 1.5)),
    **dict.fromkeys(("math.floor", "math.ceil", "math.trunc", "arith.fptosi"), (-1.0, 1.0)),
}
# The operand that gives `y`, if the other is the constant `c`: for the first, and for the second.
_Inverse = Callable[[float, float], float]
_OF_TWO: dict[str, tuple[_Inverse, _Inverse]] = {
    **dict.fromkeys(("arith.addf", "arith.addi"), (lambda y, c: y - c,) * 2),
    **dict.fromkeys(("arith.subf", "arith.subi"), (lambda y, c: y + c, lambda y, c: c - y)),
    "arith.mulf": (lambda y, c: y / c,) * 2,
    "arith.muli": (lambda y, c: y // c,) * 2,
    "arith.divf": (lambda y, c: y * c, lambda y, c: c / y),
    "arith.divsi": (lambda y, c: y * c, lambda y, c: c // y),
    "math.powf": (lambda y, c: math.pow(y, 1 / c), math.log),
}
_OF_ONE: dict[str, Callable[[float], float]] = {
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.extsi", "arith.sitofp"), lambda y: y),
    **dict.fromkeys(("math.absf", "math.absi"), lambda y: y),
    "arith.negf": lambda y: -y,
    "arith.mulf": math.sqrt,  # of a value with itself
    "arith.addf": lambda y: y / 2,
    "math.sqrt": lambda y: y * y,
    "math.exp": math.log,
    "math.exp2": math.log2,
    "math.log": math.exp,
    "math.tanh": math.atanh,
}


def preimages(
    value: Value,
    point: float,
    makers: Mapping[str, Op],
    feeds: Mapping[str, Sequence[Value]],
    constant: Callable[[Value], float | None],
) -> Iterator[float]:
    """For each value that `value` is a function of, the number that takes it to `point`."""
    pending = [(value, point)]
    for _ in range(_MAX_STEPS):
        if not pending:
            return
        value, point = pending.pop()
        yield point
        op = makers.get(value.name)
        if not isinstance(op, ScalarOp):  # such as a body's argument, which only passes it on
            pending += [(source, point) for source in feeds.get(value.name, ())]
            continue
        with suppress(ArithmeticError, ValueError):
            if len({_spelling(x, makers) for x in op.operands}) == 1 and op.name in _OF_ONE:
                pending.append((op.operands[0], _OF_ONE[op.name](point)))
            for inverse, own, other in zip(
                _OF_TWO.get(op.name, ()), op.operands, op.operands[::-1]
            ):
                if (known := constant(other)) is not None:
                    pending.append((own, inverse(point, known)))


def _spelling(value: Value, makers: Mapping[str, Op]) -> object:
    """The same for both factors of `(x - c) * (x - c)`."""
    op = makers.get(value.name)
    return (op.name, op.operands) if isinstance(op, ScalarOp) else value
