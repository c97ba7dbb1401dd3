"""From a row of limbs to the nearest float, ties to even, in integer arithmetic alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from splitred.ir import F64, I1, I64, INDEX, ScalarType, Size, integer_type
from splitred.ir.float_code import exponent_bias, from_bits, mantissa_bits, pattern
from splitred.ir.traced_control import State, as_index, loop
from splitred.ir.tracing import Traced, apply, where
from splitred.limits import EXACT_COUNT_BITS
from splitred.split.exact.limbs import COUNTERS, Limbs, tiniest

Read = Callable[[Traced], Traced]  # the limb or the counter at an index
_KEPT = 62  # the most bits of a leading part: more than any significand has, and clear of the sign


class _Leading(NamedTuple):
    """A magnitude is `digits * 2 ** exponent`, and a fraction of that unit if `rest` is not 0."""

    digits: Sequence[Traced]  # highest first
    exponent: Traced
    rest: Traced


def as_mean(beside: Traced, divisor: Size | None, divided: Callable[..., State]) -> State:
    """`divided` gets an i64 that is in range, or None, and gives a float first.

    Any other divisor, such as the 0 of an empty mean, divides the rounded sum.
    """
    if divisor is None:
        return divided(None)
    count = as_index(beside.builder, divisor).astype(I64)
    if isinstance(divisor, int) and 0 < divisor < 1 << EXACT_COUNT_BITS:
        return divided(count)
    is_in_range = (count > 0) & (count < 1 << EXACT_COUNT_BITS)
    value, *rest = divided(where(is_in_range, count, 1))
    quotient = (value.astype(F64) / count.astype(F64)).astype(value.type)
    return where(is_in_range, value, quotient), *rest


def rounded(
    limbs: Limbs, read: Read, beside: Traced, type_: ScalarType, divisor: Size | None
) -> Traced:
    """The sum, or its quotient, rounded once. The limbs need not have had their carries passed."""
    count = as_index(beside.builder, limbs.count)
    top, is_negative = _top(limbs, read, count)
    needed = mantissa_bits(type_) + 4 + (0 if divisor is None else EXACT_COUNT_BITS)
    leading = _leading(limbs, read, top, is_negative, -(-needed // limbs.width) + 1)
    has_plus, is_above, is_below = (read(count + n) != 0 for n in range(COUNTERS))

    def divided(by: Traced | None) -> State:
        own = leading if by is None else _quotient(limbs, leading, by)
        bits = where(top < 0, 0, _nearest(_joined(limbs, own), type_))
        bits = where(is_above | is_below, pattern(math.inf, type_), bits)
        has_minus = where(is_above | is_below, is_below, where(top < 0, ~has_plus, is_negative))
        bits = bits | has_minus.astype(I64) << type_.bits - 1
        bits = where(is_above & is_below, pattern(math.nan, type_), bits)
        return (from_bits(bits.astype(integer_type(type_.bits)), type_),)

    return as_mean(beside, divisor, divided)[0]


def _top(limbs: Limbs, read: Read, count: Traced) -> State:
    """The highest digit that is not 0, or -1, and whether it is negative.

    Digits here lie on both sides of 0, so the highest has the sum's sign, and nearly its size.
    """

    def step(at: Traced, carry: Traced, top: Traced, is_negative: Traced) -> State:
        total = carry + read(at)
        carry = total + (1 << limbs.width - 1) >> limbs.width
        digit = total - (carry << limbs.width)
        return carry, where(digit == 0, top, at), where(digit == 0, is_negative, digit < 0)

    return loop(0, count, step, count.like(0, I64), count.like(-1), count.like(False, I1))[1:]


def _leading(limbs: Limbs, read: Read, top: Traced, is_negative: Traced, size: int) -> _Leading:
    """The `size` digits of the magnitude that end at `top`."""

    def carried(limb: Traced, carry: Traced) -> tuple[Traced, Traced]:
        total = carry + where(is_negative, -limb, limb)
        return total >> limbs.width, total & limbs.mask

    def passed(at: Traced, carry: Traced, rest: Traced) -> State:
        carry, digit = carried(read(at), carry)
        return carry, rest | digit

    first, digits = top - (size - 1), list[Traced]()
    carry, rest = loop(0, first, passed, *[top.like(0, I64)] * 2)
    for at in (first + n for n in range(size)):
        limb = read(apply("maximum", at.astype(I64), 0).astype(INDEX))
        carry, digit = carried(where(at < 0, 0, limb), carry)
        digits.insert(0, digit)
    return _Leading(digits, first.astype(I64) * limbs.width + limbs.lowest, rest)


def _quotient(limbs: Limbs, leading: _Leading, divisor: Traced) -> _Leading:
    """By long division."""
    assert limbs.width + EXACT_COUNT_BITS < 64
    digits, remainder = [], divisor.like(0)
    for digit in leading.digits:
        dividend = remainder << limbs.width | digit
        digits.append(dividend.op("arith.divui", divisor))
        remainder = dividend - digits[-1] * divisor
    return _Leading(digits, leading.exponent, leading.rest | remainder)


def _joined(limbs: Limbs, leading: _Leading) -> _Leading:
    """With one digit, of as many bits as fit."""
    (whole, *digits), exponent, rest = leading
    for digit in digits:
        room = apply("minimum", whole.op("math.ctlz") - (64 - _KEPT), limbs.width)
        taken = digit >> (lost := limbs.width - room)
        whole, exponent, rest = whole << room | taken, exponent + lost, rest | digit ^ taken << lost
    return _Leading([whole], exponent, rest)


def _nearest(leading: _Leading, type_: ScalarType) -> Traced:
    """The bits of a positive float. A carry out of the significand goes into the exponent."""
    ((whole,), exponent, rest), stored = leading, mantissa_bits(type_)
    excess = apply("maximum", 63 - stored - whole.op("math.ctlz"), tiniest(type_) - exponent)
    shift = apply("minimum", apply("maximum", excess, 1), 63)
    kept, half = whole >> shift, whole.like(1) << shift - 1
    lost = whole - (kept << shift)
    rises = (lost > half) | (lost == half) & ((rest | kept & 1) != 0)
    field = apply("minimum", exponent + excess - tiniest(type_), 2 * exponent_bias(type_))
    bits = (field << stored) + kept + rises.astype(I64)
    return bits.op("arith.minui", pattern(math.inf, type_))
