"""An exact sum as three ordinary ops: the init's limbs, an integer sum, and one rounding.

The integer sum has one more parallel loop, over the limbs. Any split of it gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from splitred.affine import AffineMap, Dim
from splitred.combiners.families.monoids import BY_OP
from splitred.combiners.rule import Literal
from splitred.ir import I64, Builder, Value
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.generic import PARALLEL
from splitred.ir.tracing import Traced
from splitred.split.exact.limbs import Limbs
from splitred.split.exact.rounding import rounded
from splitred.split.exact.sums import FloatSum
from splitred.split.loop_split import Merging, Results

# A sum with an unknown or huge count, or a division, needs the room that narrow limbs leave.
NARROW, WIDE = 16, 32
_FEW_TERMS = 1 << 28
ADDING = Merging((Literal.of(0, I64),), BY_OP["arith.addi"].merge(), False, is_exact=True)


def limbs_of(total: FloatSum, width: int = NARROW) -> Limbs:
    return Limbs.holding([*total.term_types, (total.type,)], width)


def in_limbs(
    b: Builder, total: FloatSum, reduce: Callable[[Draft, Merging], Results] | None = None
) -> Value:
    """`reduce` may split the integer sum."""
    steps = total.steps(b)
    has_few = isinstance(steps, int) and steps * len(total.term_types) < _FEW_TERMS
    limbs = limbs_of(total, WIDE if has_few and total.divisor is None else NARROW)
    last = len(total.loops.extents)

    def add(
        inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
    ) -> list[Value]:
        limb = Traced(inner, accs[0])
        for term in total.terms(inner, ins, at):
            limb += limbs.entry(term, Traced(inner, at(last)))
        return [limb.value]

    loops = _with_limb_loop(total.loops, limbs)
    summing = replace(loops, outputs=(rows_of_init(b, total, limbs),), body=add)
    (rows,) = reduce(summing, ADDING) if reduce else summing.emit(b, "limbs")
    return from_rows(b, total, limbs, rows)


def rows_of_init(b: Builder, total: FloatSum, limbs: Limbs) -> Operand:
    """A tensor like the init, with a row of limbs for each element. Its map has the limb loop."""
    loops, count = _with_limb_loop(total.loops, limbs), len(total.loops.dims("parallel"))
    blank = b.empty([*b.sizes(total.init.value), limbs.length], I64)
    rows = AffineMap.of(len(loops.extents), *total.init.map.results, Dim(len(loops.extents) - 1))

    def entry(inner: Builder, ins: Sequence[Value], _: object, at: Indices) -> list[Value]:
        return [limbs.entry((Traced(inner, ins[0]),), Traced(inner, at(count))).value]

    (first,) = loops.over_outputs(loops.outputs, [Operand(blank, rows)], entry).emit(b, "limbs")
    return Operand(first, rows)


def from_rows(b: Builder, total: FloatSum, limbs: Limbs, rows: Value) -> Value:
    def finish(inner: Builder, _: object, accs: Sequence[Value], at: Indices) -> list[Value]:
        dims = [at(dim) for dim in range(len(frame.extents))]
        row = inner.indices(frame.outputs[0].map, dims)

        def read(limb: Traced) -> Traced:
            return Traced(inner, inner.extract(rows, [*row, limb.value]))

        return [rounded(limbs, read, Traced(inner, accs[0]), total.type, total.divisor).value]

    frame = total.loops.over_outputs((), [total.init], finish)
    return frame.emit(b, "rounded")[0]


def _with_limb_loop(op: Draft, limbs: Limbs) -> Draft:
    inputs, outputs = (
        tuple(Operand(value, replace(m, num_dims=m.num_dims + 1)) for value, m in operands)
        for operands in (op.inputs, op.outputs)
    )
    return Draft(inputs, outputs, (*op.iterators, PARALLEL), (*op.extents, limbs.length), op.body)
