"""Summing in a few f64 values, with a bound on the error that holds for any order of the steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from splitred.combiners.rule import Literal
from splitred.ir import F64
from splitred.ir.float_code import fma, two_product, two_sum
from splitred.ir.traced_control import State
from splitred.ir.tracing import Traced, where
from splitred.limits import EXACT_COUNT_BITS
from splitred.split.exact.limbs import residue
from splitred.split.exact.sums import FloatSum, Term

UNIT = 2.0**-53  # an f64 sum is off by at most this much of itself
TINY = 2.0**-1022  # more than an underflow can lose, and not a subnormal, which would be slow
_SAFE_PRODUCT = 2.0**-968  # the rounding error of a smaller one may underflow


class Estimate(NamedTuple):
    """A sum is within `error` of the exact sum of `parts`, up to a few percent of `error`."""

    parts: Sequence[Traced]  # the first is the plain f64 sum, which has the right sign of zero
    error: Traced
    special: Traced | None  # if this is infinite or NaN, so is the sum


@dataclass(frozen=True)
class Cascade:
    """Each of `depth` sums passes its rounding errors on to the next.

    A quick cascade ends in one more sum, whose error is at most `UNIT` times the magnitudes of its
    running totals. A thorough one adds up the magnitudes of the errors that are left. That is 0 if
    nothing was lost, so it can decide a tie or an exact zero.

    The state is the sums, the sum of magnitudes, and perhaps the sum of residues.
    """

    depth: int
    is_quick: bool
    is_narrow: bool
    may_underflow: bool

    @staticmethod
    def of(total: FloatSum, *, is_quick: bool) -> Cascade:
        narrow = total.is_narrow
        has_products = any(F64 in types and len(types) == 2 for types in total.term_types)
        depth = int(not narrow) if is_quick else 2 + has_products
        return Cascade(depth, is_quick, narrow, has_products)

    @property
    def size(self) -> int:
        """How many sums there are."""
        return self.depth + self.is_quick

    @property
    def has_residues(self) -> bool:
        """They tell a true infinity from an overflow on the way."""
        return not self.is_narrow and not self.is_quick

    @property
    def neutral(self) -> tuple[Literal, ...]:
        starts = [-0.0, *[0.0] * (self.size + self.has_residues)]
        return tuple(Literal.of(start, F64) for start in starts)

    def add(self, state: State, term: Term) -> State:
        new, (first, *others) = list(state), (x.astype(F64) for x in term)
        if self.has_residues:
            new[-1] += residue(term).astype(F64)
        if not others or not any(x.type is F64 for x in term):
            return self._added(new, [first * others[0] if others else first])
        product, lost = two_product(first, others[0])
        if not self.is_quick:
            is_risky = (abs(product) < _SAFE_PRODUCT) & (first != 0) & (others[0] != 0)
            new[self.size] += where(is_risky, TINY, product.like(0))
        return self._added(new, [product, lost])

    def merge(self, earlier: State, later: State) -> State:
        totals = (a + b for a, b in zip(earlier[self.size :], later[self.size :]))
        return self._added([*earlier[: self.size], *totals], later[: self.size])

    def _added(self, state: list[Traced], values: Sequence[Traced]) -> State:
        """The `n`th value joins the `n`th sum."""
        falling = list[Traced]()
        for level in range(self.depth):
            falling += values[level : level + 1]
            for n, x in enumerate(falling):
                state[level], falling[n] = two_sum(state[level], x)
        for x in (*falling, *values[self.depth :]):
            if self.is_quick:
                x = state[self.depth] = state[self.depth] + x
            # A fused multiply-add runs beside the additions, on many CPUs.
            state[self.size] = fma(abs(x), 1.0, state[self.size])
        return tuple(state)

    def estimate(self, state: State) -> Estimate:
        parts, error = state[: self.size], state[self.size]
        if self.is_quick:
            error = (
                error * UNIT + TINY * 2.0**EXACT_COUNT_BITS if self.may_underflow else error * UNIT
            )
        special = state[-1] if self.has_residues else parts[0] if self.is_narrow else None
        return Estimate(parts, error, special)
