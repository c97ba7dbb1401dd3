"""Running a draft in other loops, as fusion and coalescing do."""

from __future__ import annotations

from collections.abc import Sequence

from splitred.affine import AffineMap, Dim, Expr, linear_form, simplify_within
from splitred.affine.row_major import flat_index
from splitred.ir import Builder, IteratorType, Shape, Size
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.types import static_shape


def is_filled(shape: Shape) -> bool:
    """Static and not empty."""
    return all(shape)


def trimmed(b: Builder, operand: Operand, extents: Sequence[Size]) -> Operand:
    """An index that has simplified to a lone loop must span its axis, so a longer axis is cut."""
    value, indexing = operand
    spans = [extents[r.position] if isinstance(r, Dim) else None for r in indexing.results]
    cuts = [
        span if isinstance(span, int) and size is not None and span < size else None
        for span, size in zip(spans, value.type.shape)
    ]
    if all(cut is None for cut in cuts):
        return operand
    sizes = [b.extent(value, axis) if cut is None else cut for axis, cut in enumerate(cuts)]
    return Operand(b.slice(value, [0] * len(sizes), sizes), indexing)


def reindexed(
    b: Builder,
    op: Draft,
    old_loops: Sequence[Expr],
    iterators: Sequence[IteratorType],
    extents: Sequence[int],
) -> Draft | None:
    """The same computation in other loops, or None if some index would not stay linear.

    An operand whose indices divide is flattened, which often makes them linear again.
    """
    ranges = [(0, extent - 1) for extent in extents]

    def moved(operand: Operand) -> Operand | None:
        value, indexing = operand
        results = [simplify_within(r.substitute(old_loops), ranges) for r in indexing.results]
        if all(linear_form(result) for result in results):
            return trimmed(b, Operand(value, AffineMap.of(len(extents), *results)), extents)
        shape = static_shape(value.type)
        if shape is None or not linear_form(
            flat := simplify_within(flat_index(results, shape), ranges)
        ):
            return None
        collapsed = b.collapse(value, (tuple(range(len(shape))),))
        return trimmed(b, Operand(collapsed, AffineMap.of(len(extents), flat)), extents)

    def old_index(inner: Builder, at: Indices, dim: int) -> Size:
        expr = simplify_within(old_loops[dim], ranges)
        return inner.affine(lambda *_: expr, dims=[at(d) for d in range(len(extents))])

    operands = [moved(operand) for operand in op.inputs + op.outputs]
    if None in operands:
        return None
    found, count = tuple(filter(None, operands)), len(op.inputs)
    body = op.with_indices(old_index).body
    return Draft(found[:count], found[count:], tuple(iterators), tuple(extents), body)
