"""Logarithms. With x = 2^k (1 + f) and s = f / (2 + f), log x = k ln 2 + 2 atanh s."""

from __future__ import annotations

import math

from splitred.ir.float_code import (
    Pair,
    Rule,
    choose,
    exponent_bias,
    fma,
    from_bits,
    mantissa_bits,
    ordered_sum,
    pattern,
    polynomial,
    shift_down,
    to_bits,
    two_product,
)
from splitred.ir.tracing import Traced, where
from splitred.legalise.coefficients import (
    ATANH,
    ATANH_LONG,
    LN_2,
    LOG2_E,
    LOG10_2,
    LOG10_E,
    TWO_THIRDS,
)


def _decompose(x: Traced) -> Pair:
    """k and f, both exact, with 1 + f between sqrt(1/2) and sqrt(2)."""
    type_, width, bias = x.type, mantissa_bits(x.type), exponent_bias(x.type)
    unit, least = 2.0**width, pattern(math.sqrt(0.5), type_)
    is_subnormal = x < 2.0 ** (1 - bias)
    bits = to_bits(where(is_subnormal, x * unit, x)) + (pattern(1, type_) - least)
    f = from_bits((bits & ((1 << width) - 1)) + least, type_) - 1
    # The exponent field becomes the low bits of `unit`, which needs no conversion instruction.
    field = from_bits(shift_down(bits, width) | pattern(unit, type_), type_)
    return field - choose(is_subnormal, unit + bias + width, unit + bias, type_), f


def _tail(f: Traced) -> Traced:
    """log(1 + f) - f, using 2s = f - sf."""
    s = f / (2 + f)
    z = s * s
    return s * fma(z, polynomial(z, ATANH[f.type.bits]), -f)


def _with_special_values(x: Traced, ordinary: Traced) -> Traced:
    otherwise = choose(x == 0, -math.inf, math.nan, x.type)
    return where(x > 0, where(x < math.inf, ordinary, x), otherwise)


def _times(x: Traced, constant: dict[int, tuple[float, float]], addend: Traced) -> Traced:
    high, low = constant[x.type.bits]
    return fma(x, high, fma(x, low, addend))


def _natural(k: Traced, f: Traced, tail: Traced) -> Traced:
    high, low = LN_2[k.type.bits]
    return fma(k, high, f + fma(k, low, tail))


def log(x: Traced) -> Traced:
    k, f = _decompose(x)
    return _with_special_values(x, _natural(k, f, _tail(f)))


def _log2(x: Traced) -> Traced:
    k, f = _decompose(x)
    return _with_special_values(x, k + _times(f, LOG2_E, _tail(f) * LOG2_E[x.type.bits][0]))


def _log10(x: Traced) -> Traced:
    k, f = _decompose(x)
    fraction = _times(f, LOG10_E, _tail(f) * LOG10_E[x.type.bits][0])
    return _with_special_values(x, _times(k, LOG10_2, fraction))


def _log1p(x: Traced) -> Traced:
    rounded = 1 + x
    k, f = _decompose(rounded)
    f, lost = where(k == 0, x, f), where(k == 0, 0, (x - (rounded - 1)) / rounded)
    return where(x == 0, x, _with_special_values(rounded, _natural(k, f, _tail(f) + lost)))


def long_log(x: Traced) -> Pair:
    """The logarithm of an f64 as a sum of two, good to about 64 bits."""
    k, f = _decompose(x)
    s = f / (2 + f)
    s_low = fma(-s, f, fma(s, -2, f)) / (2 + f)
    z, z_low = two_product(s, s)
    cube, cube_low = two_product(s, z)
    factor, factor_low = ordered_sum(TWO_THIRDS[64][0], z * polynomial(z, ATANH_LONG[64]))
    term, low = two_product(cube, factor)
    low = fma(cube, factor_low + TWO_THIRDS[64][1], fma(fma(s, z_low, cube_low), factor, low))
    low = fma(s_low, polynomial(z, (2, 2, 2)), low)  # the slope of 2 atanh is 2 / (1 - z)
    fraction, fraction_low = ordered_sum(2 * s, term)
    whole, whole_low = two_product(k, LN_2[64][0])
    high, lost = ordered_sum(whole, fraction)
    return _with_special_values(x, high), lost + fma(k, LN_2[64][1], whole_low) + fraction_low + low


RULES: dict[str, Rule] = {
    "math.log": log,
    "math.log2": _log2,
    "math.log10": _log10,
    "math.log1p": _log1p,
}
