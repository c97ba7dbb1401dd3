"""Conversions between f32 and the floats that processors lack, as integer arithmetic."""

from __future__ import annotations

import math

from splitred.ir import BF16, F32, I32, ScalarType, integer_type
from splitred.ir.arithmetic import float_info
from splitred.ir.float_code import (
    choose,
    exponent_bias,
    from_bits,
    mantissa_bits,
    pattern,
    shift_down,
    to_bits,
)
from splitred.ir.tracing import Traced, where
from splitred.ir.types import E8M0

_MANTISSA = mantissa_bits(F32)
_TOP_BIT = 1 << (_MANTISSA - 1)  # of the mantissa: it makes a NaN quiet, and alone is 2^-127


def decode(x: Traced) -> Traced:
    """A bf16 or a smaller float as an f32, which is exact."""
    code = to_bits(x).op("arith.extui", to=I32)
    if x.type is BF16:
        return from_bits(code << 16, F32)
    if x.type is E8M0:
        power = from_bits(where(code == 0, _TOP_BIT, code << _MANTISSA), F32)
        return where(code == 0xFF, math.nan, power)
    return _decode_small(code, x.type)


def encode(x: Traced, type_: ScalarType) -> Traced:
    """An f32, rounded to bf16 or a smaller float."""
    bits = to_bits(x)
    if type_ is BF16:
        code = shift_down(where(x != x, bits | _TOP_BIT, _with_carry(bits, 16)), 16)
    elif type_ is E8M0:
        nearest = where(bits < 3 * _TOP_BIT // 2, 0, shift_down(bits + _TOP_BIT, _MANTISSA))
        code = where((x > 0) & (x < math.inf), nearest, 0xFF)
    else:
        code = _encode_small(x, type_)
    return _stored(code, type_)


def chop_to_bf16(x: Traced) -> Traced:
    """An f32 whose value is known to be a bf16's."""
    return _stored(shift_down(to_bits(x), 16), BF16)


def _stored(code: Traced, type_: ScalarType) -> Traced:
    return from_bits(code.astype(integer_type(type_.bits)), type_)


def _with_carry(bits: Traced, dropped: int) -> Traced:
    """Adds what makes dropping the low bits round to nearest, ties to even."""
    return bits + ((1 << (dropped - 1)) - 1) + (shift_down(bits, dropped) & 1)


def _rebias(type_: ScalarType) -> int:
    return (exponent_bias(F32) - exponent_bias(type_)) << _MANTISSA


def _has_one_zero(type_: ScalarType) -> bool:
    """If so, the code of -0.0 is the only NaN."""
    return pattern(-0.0, type_) == 0


def _decode_small(code: Traced, type_: ScalarType) -> Traced:
    info, kept = float_info(type_), mantissa_bits(type_)
    sign = 1 << (type_.bits - 1)
    size = code & (sign - 1)
    normal = from_bits((size << (_MANTISSA - kept)) + _rebias(type_), F32)
    value = where(size < 1 << kept, size.astype(F32) * float(info.smallest_subnormal), normal)
    if _has_one_zero(type_):
        value = where(code == sign, math.nan, value)
    elif not type_.saturates:
        infinity, nan = pattern(math.inf, type_), pattern(math.nan, type_)
        special = math.nan if infinity == nan else choose(size == infinity, math.inf, math.nan, F32)
        value = where(size >= infinity, special, value)
    return from_bits(to_bits(value) | ((code & sign) << (32 - type_.bits)), F32)


def _encode_small(x: Traced, type_: ScalarType) -> Traced:
    info, dropped = float_info(type_), _MANTISSA - mantissa_bits(type_)
    size = abs(x)
    normal = shift_down(_with_carry(to_bits(size) - _rebias(type_), dropped), dropped)
    # The last place of this number is the least subnormal, so adding it rounds to a multiple.
    magic = float(info.smallest_subnormal) * 2.0**_MANTISSA
    subnormal = to_bits(size + magic) - pattern(magic, F32)
    code = where(size < float(info.smallest_normal), subnormal, normal)
    # The code after the greatest number is infinity or, in a type without one, NaN.
    # A type with neither stops at that number, and has 0 for NaN.
    code = where(x != x, pattern(math.nan, type_), code.op("arith.minui", pattern(math.inf, type_)))
    with_sign = code | (shift_down(to_bits(x), 31) << (type_.bits - 1))
    if type_.saturates:
        return where(x != x, 0, with_sign)
    return where(code == 0, 0, with_sign) if _has_one_zero(type_) else with_sign
