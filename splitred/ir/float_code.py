"""Traced code on floats: their bits, and sums and products with their rounding errors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from splitred.ir import ScalarType, integer_type
from splitred.ir.arithmetic import float_info
from splitred.ir.scalar_ops import encode
from splitred.ir.tracing import Operand, Traced, where

Rule = Callable[..., Traced]  # from an op's operands to its result
Pair = tuple[Traced, Traced]


def mantissa_bits(type_: ScalarType) -> int:
    """Those stored, without the leading one."""
    return int(float_info(type_).nmant)


def exponent_bias(type_: ScalarType) -> int:
    return 1 - int(float_info(type_).minexp)


def pattern(number: float, type_: ScalarType) -> int:
    """The bits of a number, once rounded to a float type."""
    return int.from_bytes(encode(number, type_), "little")


def to_bits(x: Traced) -> Traced:
    return x.op("arith.bitcast", to=integer_type(x.type.bits))


def from_bits(bits: Traced, type_: ScalarType) -> Traced:
    return bits.op("arith.bitcast", to=type_)


def shift_down(bits: Traced, count: int) -> Traced:
    """Shifts in zeros. AVX2 has no 64-bit shift that copies the sign, as `>>` does."""
    return bits.op("arith.shrui", count)


def fma(a: Traced, b: Operand, c: Operand) -> Traced:
    return a.op("math.fma", b, c)


def copysign(magnitude: Operand, sign: Traced) -> Traced:
    return sign.like(magnitude).op("math.copysign", sign)


def choose(condition: Traced, a: float, b: float, type_: ScalarType) -> Traced:
    return where(condition, condition.like(a, type_), b)


def at_most(x: Traced, bound: float) -> Traced:
    """NaN passes through. Unlike `minimumf`, this is one instruction on x86."""
    return where(x > bound, bound, x)


def at_least(x: Traced, bound: float) -> Traced:
    return where(x < bound, bound, x)


def polynomial(x: Traced, coefficients: Sequence[float]) -> Traced:
    """By Horner's rule. The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def two_sum(a: Traced, b: Traced) -> Pair:
    """The rounded sum, and what rounding lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def ordered_sum(large: Operand, small: Traced) -> Pair:
    """A cheaper `two_sum`, where `large` is zero or has the greater magnitude."""
    total = small + large
    return total, small - (total - large)


def two_product(a: Traced, b: Operand) -> Pair:
    product = a * b
    return product, fma(a, b, -product)


def to_odd(rounded: Traced, lost: Traced) -> Traced:
    """Turns rounding to nearest into rounding to odd. Only the sign of `lost` counts."""
    bits = to_bits(rounded)
    toward_zero = where((lost > 0) == (bits < 0), bits - 1, bits)
    return from_bits(where(lost.op("arith.cmpf:one", 0), toward_zero | 1, bits), rounded.type)
