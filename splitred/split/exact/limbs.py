"""A fixed-point integer that holds any sum of floats, as a row of i64 limbs.

Limb `j` counts units of `2 ** (lowest + width * j)`. A term adds less than `2 ** width` to it,
so the other bits take the carries of many terms, and limbs can be summed apart from each other.
Three counters follow the limbs. They say what no integer can: see `counted`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add, and_, mul
from typing import NamedTuple

from splitred.ir import F32, F64, I64, ScalarType
from splitred.ir.arithmetic import float_info
from splitred.ir.float_code import copysign, exponent_bias, mantissa_bits, pattern, to_bits
from splitred.ir.tracing import Traced, apply, where
from splitred.limits import EXACT_COUNT_BITS
from splitred.split.exact.sums import Term, TermType

COUNTERS = 3
_WORD_BITS = 58  # the most that a piece has
_LOW_BITS = 56  # of a longer product, which has up to 106


class Piece(NamedTuple):
    """`significand * 2 ** (lowest + place)`, where the significand has a sign and `bits` bits."""

    significand: Traced
    place: Traced
    bits: int


def tiniest(type_: ScalarType) -> int:
    """The exponent of the least subnormal."""
    return 1 - exponent_bias(type_) - mantissa_bits(type_)


@dataclass(frozen=True)
class Limbs:
    width: int
    lowest: int
    count: int

    @staticmethod
    def holding(terms: Iterable[TermType], width: int) -> Limbs:
        """Infinity and NaN are read as numbers too, one exponent above the largest."""
        types = list(terms)
        lowest = min(sum(map(tiniest, own)) for own in types)
        highest = max(sum(float_info(x).maxexp + 1 for x in own) for own in types)
        return Limbs(width, lowest, (highest + EXACT_COUNT_BITS + 2 - lowest) // width + 1)

    @property
    def length(self) -> int:
        """Of a row, with the counters."""
        return self.count + COUNTERS

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1

    def pieces(self, term: Term) -> Iterator[Piece]:
        """Their sum is the term, if it is finite."""
        (a, place, bits), *others = map(_decoded, term)
        offset = sum(tiniest(x.type) for x in term) - self.lowest
        if not others:
            yield Piece(a, place + offset if offset else place, bits)
            return
        ((b, further, more),) = others
        place = place + further + offset if offset else place + further
        if bits + more <= _WORD_BITS:
            yield Piece(a * b, place, bits + more)
            return
        # The high part need only be close: what it leaves fits an i64, so wrapping does no harm.
        shifted = a.astype(F64) * b.astype(F64) + (shift := 1.5 * 2.0 ** (52 + _LOW_BITS))
        high = to_bits(shifted) - pattern(shift, F64)
        yield Piece(a * b - (high << _LOW_BITS), place, _WORD_BITS)
        yield Piece(high, place + _LOW_BITS, _WORD_BITS)

    def entry(self, term: Term, at: Traced) -> Traced:
        """What a term adds to one limb or counter."""
        at = at.astype(I64)
        total = reduce(add, (self._digit(piece, at) for piece in self.pieces(term)))
        for n, is_counted in enumerate(counted(residue(term)), self.count):
            total = where(at == n, is_counted.astype(I64), total)
        return total

    def _digit(self, piece: Piece, at: Traced) -> Traced:
        """MLIR leaves a shift by 64 or more undefined."""
        distance = piece.place - at * self.width
        up, down = (apply("minimum", apply("maximum", x, 0), 63) for x in (distance, -distance))
        digit = ((abs(piece.significand) >> down) << up) & self.mask
        return where(piece.significand < 0, -digit, digit)


def _decoded(x: Traced) -> Piece:
    """Its place counts from the type's own least subnormal."""
    stored, bits = mantissa_bits(x.type), to_bits(x).astype(I64)
    size = bits & (1 << x.type.bits - 1) - 1
    place = (size >> stored).op("arith.maxui", 1) - 1
    magnitude = size - (place << stored)  # a normal number keeps one unit of its exponent field
    return Piece(where(bits < 0, -magnitude, magnitude), place, stored + 1)


def residue(term: Term) -> Traced:
    """What limbs cannot hold of a term: itself if it is not finite, or else a zero of its sign.

    Residues can be added as floats, in any order, without error.
    """
    factors = [x.astype(F64 if any(own.type is F64 for own in term) else F32) for x in term]
    whole = reduce(mul, factors)
    is_finite = reduce(and_, (apply("isfinite", x) for x in factors))
    return where(is_finite, copysign(0.0, whole), whole)


def counted(residue: Traced) -> tuple[Traced, Traced, Traced]:
    """Whether its sign is plus, whether it is +inf or NaN, and whether it is -inf or NaN."""
    return to_bits(residue) == 0, residue.op("arith.cmpf:ugt", 0), residue.op("arith.cmpf:ult", 0)
