"""Integer divisions and powers, float tests and extrema: each gives the reference's bits."""

from __future__ import annotations

import math

from splitred.ir import F32, F64
from splitred.ir.arithmetic import float_info
from splitred.ir.float_code import Pair, Rule, from_bits, to_bits
from splitred.ir.tracing import Traced, where


def _is_negative(x: Traced) -> Traced:
    return x.op("arith.cmpi:slt", 0)  # `<` would read an i1 as unsigned


def _divide(name: str, a: Traced, b: Traced) -> Pair:
    quotient = a.op(name, b)
    return quotient, a - quotient * b


def _floor_divide(a: Traced, b: Traced) -> Traced:
    quotient, remainder = _divide("arith.divsi", a, b)
    return where((remainder != 0) & _is_negative(a ^ b), quotient - 1, quotient)


def _ceil_divide(a: Traced, b: Traced) -> Traced:
    quotient, remainder = _divide("arith.divsi", a, b)
    return where((remainder == 0) | _is_negative(a ^ b), quotient, quotient + 1)


def _ceil_divide_unsigned(a: Traced, b: Traced) -> Traced:
    quotient, remainder = _divide("arith.divui", a, b)
    return where(remainder == 0, quotient, quotient + 1)


def _integer_power(base: Traced, exponent: Traced) -> Traced:
    """A negative power is one of the truncated reciprocal, whose division traps on zero."""
    inverts, one = _is_negative(exponent), base.like(1)
    reciprocal = one.op("arith.divsi", where(inverts, base, 1))
    square = where(inverts, reciprocal, base)
    power = one
    # The reciprocal is 0, 1 or -1, so the exponent's bits may be read as unsigned.
    for bit in range(base.type.bits):
        power = where(exponent & (1 << bit) != 0, power * square, power)
        square = square * square
    return power


def _wide(x: Traced) -> Traced:
    """In a type that has an infinity and both signs to compare with."""
    return x if x.type is F64 else x.astype(F32)


def _magnitude(x: Traced) -> Traced:
    return abs(_wide(x))


def _is_normal(x: Traced) -> Traced:
    magnitude = _magnitude(x)
    return (magnitude >= float(float_info(x.type).smallest_normal)) & (magnitude < math.inf)


def _number_or(a: Traced, b: Traced, a_wins: Traced, tie: Traced) -> Traced:
    """`tie` holds the result's bits where `a == b`, which differ only for the two zeros."""
    return where(a == b, from_bits(tie, a.type), where(b != b, a, where(a_wins, a, b)))


RULES: dict[str, Rule] = {
    "arith.floordivsi": _floor_divide,
    "arith.ceildivsi": _ceil_divide,
    "arith.ceildivui": _ceil_divide_unsigned,
    "math.ipowi": _integer_power,
    "math.isnan": lambda x: x != x,
    "math.isinf": lambda x: _magnitude(x) == math.inf,
    "math.isfinite": lambda x: _magnitude(x) < math.inf,
    "math.isnormal": _is_normal,
}
# LLVM's NVPTX back end turns a conversion to i1 into a test for zero.
TO_ONE_BIT: dict[str, Rule] = {
    "arith.fptosi": lambda x: _wide(x) <= -1.0,
    "arith.fptoui": lambda x: _wide(x) >= 1.0,
}
EXTREMA: dict[str, Rule] = {
    "arith.maxnumf": lambda a, b: _number_or(a, b, a > b, to_bits(a) & to_bits(b)),
    "arith.minnumf": lambda a, b: _number_or(a, b, a < b, to_bits(a) | to_bits(b)),
    "math.clampf": lambda x, low, high: x.op("arith.minimumf", high).op("arith.maximumf", low),
}
