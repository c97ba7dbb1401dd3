"""Summing into limbs in memory, where a term touches only the one or two that it overlaps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, mul

from splitred.bufferise.workers import read, write
from splitred.ir import F64, I64, INDEX, Builder, ScalarType, Size, Value
from splitred.ir.draft import Operand
from splitred.ir.footprint import Footprint, floor_power_of_two
from splitred.ir.traced_control import State, as_index, loop, when
from splitred.ir.tracing import Traced, apply, where
from splitred.split.exact.limbs import Limbs, Piece, counted, residue
from splitred.split.exact.meaning import NARROW
from splitred.split.exact.rounding import rounded
from splitred.split.exact.sums import FloatSum, Term, product_of

_ADDED_BITS = 42  # the most that a limb gets at once
_ADDITIONS = 1 << 62 - _ADDED_BITS  # that a limb can take before its carry must be passed on
_PIECES = 2  # the most that a term adds to one limb
_RUN = 4096  # steps of the innermost loop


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

    def fill(self, entry: Callable[[Traced], Traced]) -> None:
        loop(0, as_index(self.b, self.limbs.length), lambda at: self.__setitem__(at, entry(at)))

    def add(self, term: Term) -> None:
        """But for its residue."""
        self._add(self.limbs.pieces(term))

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
class Runs:
    """The steps of one output element, cut into runs along the reduction loop that is densest."""

    b: Builder
    total: FloatSum
    along: int
    length: int
    per_line: Size  # runs along that loop
    count: Size

    @staticmethod
    def of(b: Builder, total: FloatSum) -> Runs:
        op, shape = total.loops, Footprint.of(total.loops)
        dims = [d for d in shape.inner_to_outer if d in shape.ordered] or op.dims("reduction")
        along = next((dim for dim in dims if shape.extents[dim] >= NARROW), dims[0])
        length = min(_RUN, _ADDITIONS // (2 * _PIECES * len(total.term_types)))
        per_line = b.affine(lambda k: k.ceildiv(length), op.extents[along])
        lines = (op.extents[dim] for dim in op.dims("reduction") if dim != along)
        return Runs(b, total, along, length, per_line, product_of(b, per_line, *lines))

    def add(self, row: Row, point: dict[int, Value], first: Traced | int, stop: Traced) -> None:
        """Some runs of the output element at `point`. Carries are passed on in good time."""
        b, op = self.b, self.total.loops
        lines = [dim for dim in op.dims("reduction") if dim != self.along]
        most = _ADDITIONS // (2 * _PIECES * len(self.total.term_types) * self.length)

        def run(number: Traced, residues: Traced) -> State:
            *line, part = digits(number, [*(op.extents[dim] for dim in lines), self.per_line])
            at = point | {dim: x.value for dim, x in zip(lines, line)}

            def terms(index: Traced) -> list[Term]:
                here = at | {self.along: index.value}
                ins = [element(b, x, here).value for x in op.inputs]
                return self.total.terms(b, ins, here.__getitem__)

            def step(index: Traced, plain: Traced) -> State:
                for term in terms(index):
                    row.add(term)
                    plain += reduce(mul, (x.astype(F64) for x in term))
                return (plain,)

            def add_residues(index: Traced, found: Traced) -> State:
                return (reduce(add, (residue(own).astype(F64) for own in terms(index)), found),)

            start = part * self.length
            end = (start + self.length).op("arith.minsi", as_index(b, op.extents[self.along]))
            when(number + 1 & floor_power_of_two(most) - 1 == 0, row.pass_carries)
            (plain,) = loop(start, end, step, start.like(-0.0, F64))
            # A finite plain sum has the sign of a zero, and saves the work of the residues.
            is_finite = apply("isfinite", plain)
            residues += where(is_finite & (plain != 0), 0, where(is_finite, plain, -0.0))
            return loop(start, where(is_finite, start, end), add_residues, residues)

        row.count(*loop(first, stop, run, stop.like(-0.0, F64)))


def digits(number: Traced, radices: Sequence[Size]) -> list[Traced]:
    """Highest first. The number must be below the product of the radices."""
    found = list[Traced]()
    for radix in (as_index(number.builder, size) for size in radices[:0:-1]):
        quotient = number.op("arith.divui", radix.op("arith.maxsi", 1))
        found.insert(0, number - quotient * radix)
        number = quotient
    return [number, *found][: len(radices)]


def point_of(number: Traced, total: FloatSum) -> dict[int, Value]:
    """The index of each parallel loop, at an output element."""
    dims = total.loops.dims("parallel")
    found = digits(number, [total.loops.extents[dim] for dim in dims])
    return {dim: x.value for dim, x in zip(dims, found)}


def indices(b: Builder, operand: Operand, point: dict[int, Value]) -> list[Size]:
    dims = [point.get(dim) or b.index(0) for dim in range(operand.map.num_dims)]
    return [b.affine(lambda *_, e=e: e, dims=dims) for e in operand.map.results]


def element(b: Builder, operand: Operand, point: dict[int, Value]) -> Traced:
    if isinstance(operand.value.type, ScalarType):
        return Traced(b, operand.value)
    return read(b, operand.value, indices(b, operand, point))
