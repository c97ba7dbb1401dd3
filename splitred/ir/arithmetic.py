"""MLIR's scalar arithmetic on NumPy arrays, where NumPy's own differs from it.

Callers run these under `np.errstate(all="ignore")`. Where MLIR's result is poison, the one
chosen here is the one that native code gives too.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from splitred.errors import Trap
from splitred.ir.types import E8M0, F32, F64, Array, ScalarType, integer_type

Function = Callable[..., Any]


def signed(x: Array, type_: ScalarType) -> Array:
    """The value read as two's complement; a true i1 is -1."""
    return -x.astype(np.int8) if type_.bits == 1 else x


def unsigned(x: Array, type_: ScalarType) -> Array:
    bits: Array = x.astype(f"u{x.itemsize}")
    return bits if type_.bits == 8 * x.itemsize else bits & ((1 << type_.bits) - 1)


def wrap(x: Array, type_: ScalarType) -> Array:
    """The low bits of any integer array, stored as `type_` stores them."""
    if type_.bits == 1:
        return (x & 1).astype(np.bool_)
    stored: Array = x.astype(type_.dtype, copy=False)
    spare = 8 * type_.dtype.itemsize - type_.bits
    return (stored << spare) >> spare if spare else stored


def integer_range(type_: ScalarType, *, is_signed: bool = True) -> tuple[int, int]:
    half = 1 << (type_.bits - 1)
    return (-half, half - 1) if is_signed else (0, 2 * half - 1)


@cache
def float_info(type_: ScalarType) -> Any:
    dtype = type_.part.dtype  # which has imported the library that defines it
    return sys.modules[dtype.type.__module__].finfo(dtype)


def to_bits(x: Array, type_: ScalarType) -> Array:
    if type_.saturates:
        return wrap(x.view(np.int8), integer_type(type_.bits))
    return x if type_.is_integer else x.view(f"i{x.itemsize}")


def from_bits(bits: Array, type_: ScalarType) -> Array:
    if type_.saturates:
        bits = np.asarray(unsigned(bits, type_))
    return bits if type_.is_integer else bits.view(type_.dtype)


def _to_odd(rounded: Array, error: Array) -> Array:
    """Turn round-to-nearest into round-to-odd, given the sign of what rounding lost.

    A value rounded to odd can be rounded again, to two bits fewer or less, as if only once.
    """
    bits = np.asarray(rounded).view(f"i{rounded.itemsize}")
    inexact = ((error > 0) | (error < 0)) & (bits & 1 == 0)
    outward = (error > 0) != np.signbit(rounded)
    nudge = np.where(inexact, np.where(outward, 1, -1), 0).astype(bits.dtype)
    odd: Array = np.asarray(bits + nudge).view(rounded.dtype)
    return odd


def round_to(x: Array, type_: ScalarType) -> Array:
    """Round once to a float type. ml_dtypes alone would take an f64 through f32."""
    if x.dtype == np.float64 and type_.bits < 32:
        single = x.astype(np.float32)
        x = _to_odd(single, x - single)
    elif x.itemsize < 4 and x.dtype != type_.dtype:
        x = x.astype(np.float32)
    if type_ is E8M0 and x.dtype != type_.dtype:  # before 0.7, ml_dtypes rounds these up
        x = np.where((x > 0) & (x < 1.5 * 2.0**-127), 2.0**-127, x)
    if type_.saturates and x.dtype != type_.dtype:  # ml_dtypes would go by a NaN's sign
        x = np.where(np.isnan(x), 0, x)
    return x.astype(type_.dtype, copy=False)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _rational_fma(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _fma_f64(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's emulation; rationals where its exact product would not be exact."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    high, low = _two_sum(c, product)
    emulated = high + _to_odd(*_two_sum(low, lost))
    factors = np.isfinite(a) & np.isfinite(b)
    ordinary = factors & np.isfinite(c) & (a != 0) & (b != 0)
    result = np.where(ordinary, emulated, np.where(factors & np.isinf(c), c, product + c))
    extreme = ordinary & ~(np.isfinite(emulated) & (np.abs(product) > 2.0**-900))
    if extreme.any():
        operands = (np.broadcast_to(x, extreme.shape)[extreme].tolist() for x in (a, b, c))
        result[extreme] = list(map(_rational_fma, *operands))
    return result


def fma(a: Array, b: Array, c: Array, type_: ScalarType) -> Array:
    if type_ is F64:
        return _fma_f64(a, b, c)
    product = a.astype(np.float64) * b.astype(np.float64)  # exact
    if type_ is F32:
        # In f32's normal range, rounding twice errs only from a point halfway between two floats.
        total = product + c
        single: Array = total.astype(np.float32)
        halfway = np.count_nonzero(total.view(np.int64) & 0x1FFFFFFF == 0x10000000)
        tiny = np.abs(single) <= 2.0**-126
        if not (halfway or (np.count_nonzero(tiny) and np.count_nonzero(tiny & (single != total)))):
            return single
    return round_to(_to_odd(*_two_sum(product, c.astype(np.float64))), type_)


def integer_to_float(x: Array, type_: ScalarType) -> Array:
    if x.itemsize < 8 or type_.bits >= 32:
        return round_to(x.astype(np.float64), type_) if type_.bits < 32 else x.astype(type_.dtype)
    high, low = (x >> 32).astype(np.float64) * 2.0**32, (x & 0xFFFFFFFF).astype(np.float64)
    return round_to(_to_odd(*_two_sum(high, low)), type_)


def float_to_integer(x: Array, type_: ScalarType, *, is_signed: bool) -> Array:
    """Truncate. Out of range it saturates, and NaN gives 0."""
    low, high = integer_range(type_, is_signed=is_signed)
    storage = np.int64 if is_signed else np.uint64
    whole = np.trunc(x.astype(np.float64))
    inside = np.where((whole >= low) & (whole < high + 1), whole, 0).astype(storage)
    ends = np.where(whole < low, storage(low), np.where(whole >= high + 1, storage(high), inside))
    return wrap(ends, type_)


def extremum(*, largest: bool, nan_wins: bool) -> Function:
    """A float min or max that, unlike NumPy's, puts -0.0 below +0.0.

    `np.fmax` is no use: in some of its loops, a signalling NaN wins.
    """
    pick = np.maximum if largest else np.minimum

    def compute(a: Array, b: Array) -> Array:
        result: Array = pick(a, b)
        if not nan_wins and np.count_nonzero(np.isnan(result)):
            result = np.where(np.isnan(a), b, np.where(np.isnan(b), a, result))
        if np.count_nonzero(result == 0):
            negative = np.signbit(a)
            both_zeros = (a == b) & (negative != np.signbit(b))
            if np.count_nonzero(both_zeros):
                return np.where(both_zeros, np.where(negative == largest, b, a), result)
        return result

    return compute


def ordered_unequal(a: Array, b: Array) -> Array:
    return (a < b) | (a > b)


def round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def divisor(b: Array) -> Array:
    if not b.all():
        raise Trap("integer division by zero")
    return b


def divide_toward_zero(a: Array, b: Array) -> Array:
    quotient: Array = (a - np.fmod(a, divisor(b))) // b
    return quotient


def divide_upward(a: Array, b: Array) -> Array:
    quotient: Array = a // divisor(b) + (a % b != 0)
    return quotient


def leading_zeros(x: Array, bits: int) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | (x >> shift)
    zeros: Array = bits - np.bitwise_count(x)
    return zeros


def trailing_zeros(x: Array, bits: int) -> Array:
    zeros: Array = np.minimum(np.bitwise_count(~x & (x - 1)), bits)
    return zeros


def integer_power(base: Array, exponent: Array) -> Array:
    """A negative exponent gives the reciprocal, truncated."""
    divisor(np.where(exponent < 0, base, 1))
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


def power(base: Array, exponent: Array) -> Array:
    """NumPy takes a lone exponent of 0.5 for a square root, which differs at -0.0 and -inf."""
    is_signless = (exponent == 0.5) & (np.isinf(base) | (base == 0))
    result: Array = np.power(np.where(is_signless, np.abs(base), base), exponent)
    return result


def float_integer_power(base: Array, exponent: Array) -> Array:
    magnitude = np.power(np.abs(base), exponent.astype(np.float64))
    return np.where(np.signbit(base) & (exponent & 1 == 1), -magnitude, magnitude)


def make_complex(real: Array, imaginary: Array) -> Array:
    """`real + 1j * imaginary` would lose the sign of zero and turn infinities into NaN."""
    result = np.empty(np.broadcast(real, imaginary).shape, f"c{2 * real.itemsize}")
    result.real, result.imag = real, imaginary
    return result


def complex_product(a: Array, b: Array) -> Array:
    """Four rounded products; NumPy's own loop fuses two of them on some CPUs."""
    return make_complex(a.real * b.real - a.imag * b.imag, a.imag * b.real + a.real * b.imag)


def complex_quotient(a: Array, b: Array) -> Array:
    """Smith's method, which scales by the divisor's larger part so that nothing overflows."""
    flat = np.abs(b.real) >= np.abs(b.imag)
    large, small = np.where(flat, b.real, b.imag), np.where(flat, b.imag, b.real)
    ratio = small / large
    scale = large + small * ratio
    real = np.where(flat, a.real + a.imag * ratio, a.real * ratio + a.imag) / scale
    imaginary = np.where(flat, a.imag - a.real * ratio, a.imag * ratio - a.real) / scale
    quotient, lost = make_complex(real, imaginary), np.isnan(real) & np.isnan(imaginary)
    return np.where(lost, _extreme_quotient(a, b, quotient), quotient) if lost.any() else quotient


def _extreme_quotient(a: Array, b: Array, otherwise: Array) -> Array:
    """As in C, x / 0 and inf / y are infinite, and x / inf is zero."""

    def direction(z: Array) -> Array:
        return make_complex(*(np.copysign(np.isinf(part), part) for part in (z.real, z.imag)))

    def times(factor: Array | float, z: Array) -> Array:
        return make_complex(factor * z.real, factor * z.imag)

    return np.select(
        [b == 0, np.isinf(a) & np.isfinite(b), np.isfinite(a) & np.isinf(b)],
        [
            times(np.copysign(np.inf, b.real), a),
            times(np.inf, complex_product(direction(a), np.conj(b))),
            times(0.0, complex_product(a, np.conj(direction(b)))),
        ],
        otherwise,
    )
