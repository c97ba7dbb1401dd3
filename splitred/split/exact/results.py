"""All the results of an op that has exact sums, and those that no exact sum can give."""

from __future__ import annotations

from collections.abc import Callable

from splitred.combiners.update import EXTREMA
from splitred.ir import Builder, GenericOp, ScalarOp, Value
from splitred.ir.traversal import depending_on, needed_for, walk
from splitred.split.exact.sums import FloatSum, Sums
from splitred.split.loop_split import Results

_NEVER_ROUND = {
    *EXTREMA,
    *("arith.select", "arith.negf", "arith.extf", "arith.truncf", "math.absf", "math.copysign"),
    *("complex.re", "complex.im", "complex.create", "complex.neg", "complex.conj"),
}


def with_exact_sums(
    b: Builder,
    sums: Sums,
    exactly: Callable[[FloatSum], Value],
    otherwise: Callable[[GenericOp], Results],
) -> Results:
    results = {n: sums.computed(b, n, exactly) for n in sums.addends}
    if rest := sums.rest(b):
        results.update(zip(sums.others, otherwise(rest)))
    return tuple(results[n] for n in range(len(results)))


def rounding_left(sums: Sums) -> str | None:
    """Why some result would still depend on the order of the steps."""
    body, op = sums.body, sums.op
    waiting = depending_on(body.ops, body.args[op.num_inputs :])
    needed = needed_for(body.ops, [body.yields[n] for n in sums.others])
    for step in walk(own for own in needed if own.results[0].name in waiting):
        is_float = any(not value.type.element.is_integer for value in step.results)
        if isinstance(step, ScalarOp) and is_float and step.name not in _NEVER_ROUND:
            return (
                f"{op.name} cannot be exact: its {step.name} rounds the running result, and is"
                " not part of a plain sum in f16, bf16, f32 or f64"
            )
    return None
