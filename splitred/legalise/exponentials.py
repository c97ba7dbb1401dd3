"""exp, exp2 and expm1, as 2^n times a polynomial in what is left of the argument."""

from __future__ import annotations

import math
from typing import NamedTuple

from splitred.ir import ScalarType
from splitred.ir.float_code import (
    Rule,
    at_least,
    at_most,
    exponent_bias,
    fma,
    from_bits,
    mantissa_bits,
    ordered_sum,
    polynomial,
    shift_down,
    to_bits,
    two_sum,
)
from splitred.ir.tracing import Traced, where
from splitred.legalise.coefficients import EXP, EXP2, EXPM1, LN_2, LOG2_E


class _Reduced(NamedTuple):
    """x = n ln 2 + rest + n * (the low part of -ln 2), and `rest` is exact."""

    n: Traced
    field: Traced  # an integer whose low bits are n + offset
    rest: Traced


def _magic(type_: ScalarType, offset: int) -> float:
    """Adding it rounds to an integer n, and leaves n + offset in the low bits of the sum."""
    return 1.5 * 2.0 ** mantissa_bits(type_) + offset


def _reduce(x: Traced, offset: int) -> _Reduced:
    magic = _magic(x.type, offset)
    shifted = fma(x, LOG2_E[x.type.bits][0], magic)
    n = shifted - magic
    return _Reduced(n, to_bits(shifted), fma(n, -LN_2[x.type.bits][0], x))


def _power_of_two(field: Traced, type_: ScalarType) -> Traced:
    return from_bits(field << mantissa_bits(type_), type_)


def _scale(x: Traced, field: Traced) -> Traced:
    """x 2^n, from n plus twice the bias. Two factors reach both subnormals and overflow."""
    half = shift_down(field, 1)
    return x * _power_of_two(half, x.type) * _power_of_two(field - half, x.type)


def _reach(type_: ScalarType, unit: float = math.log(2)) -> float:
    """An argument that is far past overflow, and whose n `_scale` still takes."""
    return float(round(1.75 * exponent_bias(type_) * unit))


def _clamp(x: Traced, bound: float) -> Traced:
    return at_most(at_least(x, -bound), bound)


def _exp_of_rest(reduced: _Reduced) -> Traced:
    bits = reduced.n.type.bits
    return polynomial(fma(reduced.n, -LN_2[bits][1], reduced.rest), (1, 1, *EXP[bits]))


def exp(x: Traced) -> Traced:
    reduced = _reduce(_clamp(x, _reach(x.type)), 2 * exponent_bias(x.type))
    return _scale(_exp_of_rest(reduced), reduced.field)


def moderate_exp(x: Traced) -> Traced:
    """A cheaper `exp`, for NaN and for arguments whose result is well inside the normal range."""
    reduced = _reduce(x, exponent_bias(x.type))
    return _exp_of_rest(reduced) * _power_of_two(reduced.field, x.type)


def exp_of_sum(high: Traced, low: Traced) -> Traced:
    """exp(high + low). Only the last addition rounds much, so exact results come out exact."""
    bits, reach = high.type.bits, _reach(high.type)
    low = where(abs(high) < reach, low, 0)  # beside an infinity, it is NaN
    n, field, rest = _reduce(_clamp(high, reach), 2 * exponent_bias(high.type))
    r, r_low = two_sum(rest, fma(n, -LN_2[bits][1], low))
    head, tail = ordered_sum(1, r)
    tail = fma(r * r, polynomial(r, EXPM1[bits]), fma(r_low, head, tail))
    return _scale(head + tail, field)


def _exp2(x: Traced) -> Traced:
    x, magic = _clamp(x, _reach(x.type, 1)), _magic(x.type, 2 * exponent_bias(x.type))
    shifted = x + magic
    return _scale(polynomial(x - (shifted - magic), (1, *EXP2[x.type.bits])), to_bits(shifted))


def _expm1(x: Traced) -> Traced:
    """(2^n - 1) + 2^n expm1(r), at half scale, since 2^n can overflow where the result does not."""
    bits, bias, precision = x.type.bits, exponent_bias(x.type), mantissa_bits(x.type) + 1
    bounded = at_most(at_least(x, -precision), (bias + 1.25) * math.log(2))
    n, field, rest = _reduce(bounded, bias - 1)
    correction = n * -LN_2[bits][1]
    r = rest + correction
    tail = fma(r * r, polynomial(r, EXPM1[bits]), correction)
    half = _power_of_two(field, x.type)
    result = fma(half, tail, fma(half, rest, half - 0.5)) * 2
    return where(abs(x) < 2.0**-precision, x, result)


RULES: dict[str, Rule] = {"math.exp": exp, "math.exp2": _exp2, "math.expm1": _expm1}
