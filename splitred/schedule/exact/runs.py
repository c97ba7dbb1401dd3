"""Walking the terms of one output element in scalar code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, mul

from splitred.bufferise.workers import read
from splitred.ir import F64, Builder, ScalarType, Size, Value
from splitred.ir.draft import Operand
from splitred.ir.footprint import Footprint, floor_power_of_two
from splitred.ir.traced_control import State, as_index, loop, when
from splitred.ir.tracing import Traced, apply, where
from splitred.schedule.exact.accumulator import ADDITIONS, BUCKET_TERMS, Buckets, Row
from splitred.split.exact.limbs import residue
from splitred.split.exact.meaning import NARROW
from splitred.split.exact.sums import FloatSum, Term, product_of

_PIECES = 2  # the most that a term adds to one limb
_RUN = 4096  # steps of the innermost loop


@dataclass(frozen=True)
class Runs:
    """The steps of one output element, cut into runs along the reduction loop that is densest."""

    b: Builder
    total: FloatSum
    along: int
    is_dense: bool  # whether neighbouring steps read neighbouring memory
    length: int
    per_line: Size  # runs along that loop
    count: Size

    @staticmethod
    def of(b: Builder, total: FloatSum) -> Runs:
        op, shape = total.loops, Footprint.of(total.loops)
        dims = [d for d in shape.inner_to_outer if d in shape.ordered] or op.dims("reduction")
        along = next((dim for dim in dims if shape.extents[dim] >= NARROW), dims[0])
        length = min(_RUN, floor_power_of_two(BUCKET_TERMS // len(total.term_types)))
        per_line = b.affine(lambda k: k.ceildiv(length), op.extents[along])
        lines = (op.extents[dim] for dim in op.dims("reduction") if dim != along)
        return Runs(
            b,
            total,
            along,
            along in shape.inner_to_outer[:1],
            length,
            per_line,
            product_of(b, per_line, *lines),
        )

    def add(
        self, into: Row | Buckets, point: dict[int, Value], first: Traced | int, stop: Traced
    ) -> None:
        """Some runs of the output element at `point`. Carries are passed on in good time."""
        b, op, row = self.b, self.total.loops, into if isinstance(into, Row) else into.row
        lines = [dim for dim in op.dims("reduction") if dim != self.along]
        most = ADDITIONS // (2 * _PIECES * len(self.total.term_types) * self.length)

        def run(number: Traced, residues: Traced) -> State:
            *line, part = digits(number, [*(op.extents[dim] for dim in lines), self.per_line])
            at = point | {dim: x.value for dim, x in zip(lines, line)}

            def terms(index: Traced) -> list[Term]:
                here = at | {self.along: index.value}
                ins = [element(b, x, here).value for x in op.inputs]
                return self.total.terms(b, ins, here.__getitem__)

            def added(plain: Traced, own: Sequence[Term]) -> State:
                return (reduce(add, (reduce(mul, (x.astype(F64) for x in t)) for t in own), plain),)

            def step(index: Traced, plain: Traced) -> State:
                for term in (own := terms(index)):
                    into.add(term, index)
                return added(plain, own) if self.is_dense else (plain,)

            def add_residues(index: Traced, found: Traced) -> State:
                return (reduce(add, (residue(own).astype(F64) for own in terms(index)), found),)

            start = part * self.length
            end = (start + self.length).op("arith.minsi", as_index(b, op.extents[self.along]))
            when(number + 1 & floor_power_of_two(most) - 1 == 0, row.pass_carries)
            plain = start.like(-0.0, F64)
            if not self.is_dense:  # a loop that stores may see only one cache miss at a time
                (plain,) = loop(start, end, lambda index, own: added(own, terms(index)), plain)
            (plain,) = loop(start, end, step, plain)
            into.flush()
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
    return b.indices(operand.map, dims)


def element(b: Builder, operand: Operand, point: dict[int, Value]) -> Traced:
    if isinstance(operand.value.type, ScalarType):
        return Traced(b, operand.value)
    return read(b, operand.value, indices(b, operand, point))
