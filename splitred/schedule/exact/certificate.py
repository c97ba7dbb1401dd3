"""Whether an estimate decides a sum: it does if both ends of its interval round to one float."""

from __future__ import annotations

import math

from splitred.ir import F64, ScalarType, Size
from splitred.ir.float_code import fma, to_bits, to_odd, two_sum
from splitred.ir.traced_control import State
from splitred.ir.tracing import Traced, apply, where
from splitred.schedule.exact.cascades import TINY, UNIT, Estimate
from splitred.split.exact.rounding import as_mean

# The bound is itself a rounded sum, of fewer than 2 ** 48 values, so it is off by under 4%.
_SAFETY = 1.25


def decided(estimate: Estimate, type_: ScalarType, divisor: Size | None) -> State:
    """The rounded sum or mean, and whether it is certain."""
    first, special = estimate.parts[0], estimate.special

    def divided(by: Traced | None) -> State:
        high, low, error = _interval(estimate, None if by is None else by.astype(F64))
        # The ends are rounded too, so the margin has room for that.
        margin = where(error == 0, 0, _SAFETY * error + 4 * UNIT * abs(low))
        lower, upper = (_nearest(high, end, type_) for end in (low - margin, low + margin))
        is_finite = apply("isfinite", error + abs(low if high is None else high) + abs(low))
        is_sure = is_finite & ((error == 0) | (to_bits(lower) == to_bits(upper)))
        value = where(to_bits(first) == to_bits(first.like(-0.0)), -0.0, lower)
        if special is None:
            return value, is_sure
        is_special = ~apply("isfinite", special)
        canonical = where(special != special, math.nan, special.astype(type_))
        return where(is_special, canonical, value), is_sure | is_special

    return as_mean(first, divisor, divided)


def _interval(estimate: Estimate, divisor: Traced | None) -> tuple[Traced | None, Traced, Traced]:
    """A high part, if there is more than one, a low part, and the error of their sum."""
    (high, *lower), error, _ = estimate
    if not lower:  # the terms are narrow, so nothing underflows
        return (None, high, error) if divisor is None else (None, high / divisor, error / divisor)
    middle, *rest = two_sum(*lower) if lower[1:] else lower
    high, low = two_sum(high, middle)
    for x in rest:
        low, lost = two_sum(low, x)
        error += abs(lost)
    if divisor is None:
        return high, low, error
    # The remainder of a division by a whole number is a float, even among subnormals.
    quotient = high / divisor
    low, lost = two_sum(fma(-quotient, divisor, high), low)
    error += abs(lost) + abs(fma(-(fraction := low / divisor), divisor, low))
    return quotient, fraction, where(error == 0, 0, error / divisor + TINY)


def _nearest(high: Traced | None, low: Traced, type_: ScalarType) -> Traced:
    """Their sum, rounded once. On the way to a narrower type, it is first rounded to odd."""
    if high is None:
        return low.astype(type_)
    if type_ is F64:
        return high + low
    return to_odd(*two_sum(high, low)).astype(type_)
