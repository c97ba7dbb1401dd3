"""Powers: multiplications for a small constant exponent, and otherwise exp(y log x)."""

from __future__ import annotations

import math

from splitred.ir import F32, F64, I64, INDEX, ScalarType
from splitred.ir.float_code import Rule, copysign, fma, two_product
from splitred.ir.tracing import Traced, where
from splitred.legalise.exponentials import exp, exp_of_sum
from splitred.legalise.logarithms import log, long_log

_LONGEST_PRODUCT = 1024  # the greatest exponent for which an f32 is multiplied out in f64


def product(x: Traced, count: int) -> Traced:
    """x to a positive power, by squaring."""
    power = x
    for bit in f"{count:b}"[1:]:
        power = power * power * x if bit == "1" else power * power
    return power


def _root(x: Traced) -> Traced:
    """Unlike sqrt, pow(x, 0.5) is +0.0 at -0.0 and infinite at -inf."""
    return where(x == -math.inf, math.inf, abs(x.op("math.sqrt")))


# These stay within 2 ulps in the base's own type, and overflow only if the result does.
_SHORTCUTS: dict[float, Rule] = {
    0: lambda x, _: x.like(1),
    1: lambda x, _: x,
    2: lambda x, _: product(x, 2),
    3: lambda x, _: product(x, 3),
    4: lambda x, _: product(x, 4),
    -1: lambda x, _: 1 / x,
    -2: lambda x, _: 1 / x / x,
    0.5: lambda x, _: _root(x),
    -0.5: lambda x, _: 1 / _root(x),
}


def by_constant(exponent: float, type_: ScalarType) -> Rule | None:
    """A cheaper rule for this exponent and a base of f32 or f64, if there is one."""
    if exponent in _SHORTCUTS:
        return _SHORTCUTS[exponent]
    if type_ is F64 or not (abs(exponent) <= _LONGEST_PRODUCT and exponent == int(exponent)):
        return None

    def in_double(x: Traced, _: Traced) -> Traced:
        power = product(x.astype(F64), abs(int(exponent)))
        return (power if exponent > 0 else 1 / power).astype(F32)

    return in_double


def _of_magnitude(x: Traced, y: Traced, is_odd: Traced) -> Traced:
    """|x|^y, with x's sign for an odd power. `y` is an f64.

    exp magnifies the error of y log x by up to 745, so that needs more bits than x has.
    """
    size = abs(x)
    if x.type is F32:
        power = exp(y * log(size.astype(F64))).astype(F32)
    else:
        high, low = long_log(size)
        exponent, lost = two_product(y, high)
        power = exp_of_sum(exponent, fma(y, low, lost))
    power = where((size == 1) | (y == 0), 1, power)
    return where(is_odd, copysign(power, x), power)


def _is_whole(x: Traced) -> Traced:
    return x.op("math.trunc") == x


def _power(x: Traced, y: Traced) -> Traced:
    is_whole = _is_whole(y)
    power = _of_magnitude(x, y.astype(F64), is_whole & ~_is_whole(y * 0.5))
    return where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, power)


def _integer_power(x: Traced, n: Traced) -> Traced:
    n = n.astype(I64) if n.type is INDEX else n
    return _of_magnitude(x, n.op("arith.sitofp", to=F64), n & 1 != 0)


RULES: dict[str, Rule] = {
    "math.powf": _power,
    "math.fpowi": _integer_power,
    "math.rsqrt": lambda x: 1 / x.op("math.sqrt"),
}
