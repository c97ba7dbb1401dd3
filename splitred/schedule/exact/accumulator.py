"""Summing into limbs in memory, where a term touches only the one or two that it overlaps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, mul

from splitred.bufferise.workers import read, write
from splitred.ir import F64, I64, INDEX, Builder, ScalarType, Size, Value
from splitred.ir.float_code import from_bits, mantissa_bits, shift_down, to_bits
from splitred.ir.traced_control import State, as_index, loop, when
from splitred.ir.tracing import Traced, apply
from splitred.split.exact.limbs import Limbs, Piece, counted
from splitred.split.exact.meaning import NARROW
from splitred.split.exact.rounding import rounded
from splitred.split.exact.sums import Term, TermType

_ADDED_BITS = 42  # the most that a limb gets at once
ADDITIONS = 1 << 62 - _ADDED_BITS  # that a limb can take before its carry must be passed on
BUCKET_TERMS = 1 << 14  # f64 has so much room beside a slice and the exponents of a bucket
_SLICE_BITS = 24
_COPIES = 4  # of each bucket, so that neighbouring steps do not wait for each other


@dataclass(frozen=True)
class Row:
    """One row of a table of limbs."""

    b: Builder
    limbs: Limbs
    table: Value
    at: Sequence[Size]

    def __getitem__(self, index: Traced) -> Traced:
        return read(self.b, self.table, [*self.at, index.value])

    def __setitem__(self, index: Traced, x: Traced) -> None:
        write(x, self.table, [*self.at, index.value])

    def fill(self, entry: Callable[[Traced], Traced], length: int | None = None) -> None:
        stop = as_index(self.b, length or self.limbs.length)
        loop(0, stop, lambda at: self.__setitem__(at, entry(at)))

    def add(self, term: Term, step: Traced | None = None) -> None:
        """But for its residue."""
        self._add(self.limbs.pieces(term))

    def flush(self) -> None:
        """Terms go straight into the limbs."""

    def add_sum(self, x: Traced) -> None:
        """An f64 that is an exact sum of terms. Its bits below the lowest limb are zeros."""
        ((significand, place, bits),) = self.limbs.pieces((x,))
        below = apply("minimum", apply("maximum", -place, 0), 63)
        self._add([Piece(significand >> below, apply("maximum", place, 0), bits)])

    def _add(self, pieces: Iterable[Piece]) -> None:
        assert self.limbs.width == NARROW
        for significand, place, bits in pieces:
            at, shift = (place >> NARROW.bit_length() - 1).astype(INDEX), place & NARROW - 1
            if bits + NARROW <= _ADDED_BITS:
                self[at] += significand << shift
            else:
                self[at] += significand << shift & (1 << 2 * NARROW) - 1
                self[at + 2] += significand >> NARROW + 1 >> (shift ^ NARROW - 1)

    def count(self, residues: Traced) -> None:
        for n, is_counted in enumerate(counted(residues), self.limbs.count):
            self[as_index(self.b, n)] += is_counted.astype(I64)

    def pass_carries(self) -> None:
        def step(at: Traced, carry: Traced) -> State:
            total = self[at] + carry
            self[at] = total & self.limbs.mask
            return (total >> self.limbs.width,)

        last = as_index(self.b, self.limbs.count - 1)
        self[last] += loop(0, last, step, last.like(0, I64))[0]

    def rounded(self, type_: ScalarType, divisor: Size | None) -> Traced:
        return rounded(self.limbs, self.__getitem__, as_index(self.b, 0), type_, divisor)


@dataclass(frozen=True)
class Buckets:
    """A quicker way into a row, for terms that f64 holds: an f64 sum for each 16 exponents.

    A term goes in as one or two slices, which are short enough that no such sum rounds. The sums
    are kept as bits, after the row's counters, and must start as zeros.
    """

    row: Row
    slices: int

    @staticmethod
    def slices_of(terms: Iterable[TermType]) -> int:
        return -(-max(sum(mantissa_bits(x) + 1 for x in own) for own in terms) // _SLICE_BITS)

    @staticmethod
    def cells(limbs: Limbs, slices: int) -> int:
        return (1 << limbs.count.bit_length()) * slices * _COPIES

    @property
    def _count(self) -> int:
        return self.cells(self.row.limbs, self.slices) // _COPIES

    def add(self, term: Term, step: Traced) -> None:
        """Infinity and NaN spoil some bucket, which then no longer matters."""
        x = reduce(mul, (own.astype(F64) for own in term))
        high = from_bits(to_bits(x) & -1 << 53 - _SLICE_BITS, F64)
        bucket = shift_down(to_bits(x), 52 + NARROW.bit_length() - 1).astype(INDEX)
        first = (bucket & self._count // self.slices - 1) * self.slices
        for n, part in enumerate([x] if self.slices == 1 else [high, x - high]):
            at = self._cell(first + n, step & _COPIES - 1)
            self.row[at] = to_bits(from_bits(self.row[at], F64) + part)

    def flush(self) -> None:
        def empty(bucket: Traced) -> None:
            cells = [self._cell(bucket, copy) for copy in range(_COPIES)]
            total = reduce(add, (from_bits(self.row[at], F64) for at in cells))
            for at in cells:
                self.row[at] = at.like(0, I64)
            when((total != 0) & apply("isfinite", total), lambda: self.row.add_sum(total))

        loop(0, as_index(self.row.b, self._count), empty)

    def _cell(self, bucket: Traced, copy: Traced | int) -> Traced:
        return bucket * _COPIES + copy + self.row.limbs.length
