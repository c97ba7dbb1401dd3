"""Complex arithmetic on the two parts, bit for bit the reference's."""

from __future__ import annotations

import math

from splitred.ir import F32, I32, I64, ScalarType
from splitred.ir.float_code import Pair, Rule, copysign, from_bits, shift_down, to_bits
from splitred.ir.tracing import Operand, Traced, where


def parts(z: Traced) -> Pair:
    return z.op("complex.re"), z.op("complex.im")


def create(real: Traced, imaginary: Operand) -> Traced:
    return real.op("complex.create", imaginary)


def is_infinite(z: Traced) -> Traced:
    a, b = parts(z)
    return a.op("math.isinf") | b.op("math.isinf")


def _is_finite(z: Traced) -> Traced:
    a, b = parts(z)
    return a.op("math.isfinite") & b.op("math.isfinite")


def _partwise(function: Rule) -> Rule:
    return lambda *operands: create(*map(function, *map(parts, operands)))


def _conjugate(z: Traced) -> Traced:
    a, b = parts(z)
    return create(a, -b)


def _equal(z: Traced, w: Traced) -> Traced:
    (a, b), (c, d) = parts(z), parts(w)
    return (a == c) & (b == d)


def _product(z: Traced, w: Traced) -> Traced:
    (a, b), (c, d) = parts(z), parts(w)
    return create(a * c - b * d, b * c + a * d)


def _quotient(z: Traced, w: Traced) -> Traced:
    """Smith's method, which scales by the divisor's larger part so that nothing overflows."""
    (a, b), (c, d) = parts(z), parts(w)
    flat = abs(c) >= abs(d)
    large, small = where(flat, c, d), where(flat, d, c)
    ratio = small / large
    scale = large + small * ratio
    real = where(flat, a + b * ratio, a * ratio + b) / scale
    imaginary = where(flat, b - a * ratio, b * ratio - a) / scale
    quotient, lost = create(real, imaginary), (real != real) & (imaginary != imaginary)
    return where(lost, _extreme_quotient(z, w, quotient), quotient)


def _extreme_quotient(z: Traced, w: Traced, otherwise: Traced) -> Traced:
    """As in C, x / 0 and inf / y are infinite, and x / inf is zero."""
    direction = _partwise(lambda x: copysign(x.op("math.isinf"), x))

    def times(factor: Operand, number: Traced) -> Traced:
        return _partwise(lambda x: x * factor)(number)

    result = where(
        _is_finite(z) & is_infinite(w), times(0, z * _conjugate(direction(w))), otherwise
    )
    huge = times(math.inf, direction(z) * _conjugate(w))
    result = where(is_infinite(z) & _is_finite(w), huge, result)
    return where(w == 0, times(copysign(math.inf, parts(w)[0]), z), result)


def bitcast(x: Traced, result: ScalarType) -> Traced:
    """The real part is the low half."""
    if x.type is result:
        return x
    if result.kind == "complex":
        bits = to_bits(x)
        return create(*(from_bits(half.astype(I32), F32) for half in (bits, shift_down(bits, 32))))
    low, high = (to_bits(part).op("arith.extui", to=I64) for part in parts(x))
    return from_bits(low | (high << 32), result)


RULES: dict[str, Rule] = {
    "complex.add": _partwise(lambda a, b: a + b),
    "complex.sub": _partwise(lambda a, b: a - b),
    "complex.neg": _partwise(lambda a: -a),
    "complex.conj": _conjugate,
    "complex.mul": _product,
    "complex.div": _quotient,
    "complex.eq": _equal,
    "complex.neq": lambda z, w: ~_equal(z, w),
}
