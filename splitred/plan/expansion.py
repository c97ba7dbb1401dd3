"""Cutting an op's loops so that it can read a tensor from before a reshape, and fuse what made it.

This is MLIR's fusion by expansion. The loops keep their order, so no bit changes.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import pairwise

from splitred.affine import AffineMap, Dim, Expr, linear_form, simplify_within
from splitred.affine.row_major import flat_index, unflatten
from splitred.ir import Builder, Value
from splitred.ir.draft import Draft, Operand
from splitred.ir.types import static_shape
from splitred.layouts import dense_strides
from splitred.plan.reindexing import reindexed


def expanded(b: Builder, op: Draft, position: int, source: Value) -> Draft | None:
    """With `source` as the input at `position`, which is a reshape of it.

    An output has an axis for each piece of its loops, so its result must be collapsed again.
    """
    if (pieces := _pieces(op, op.inputs[position], source)) is None:
        return None
    extents, firsts = [n for own in pieces for n in own], [0]
    for own in pieces:
        firsts.append(firsts[-1] + len(own))
    loops = [[Dim(dim) for dim in range(first, end)] for first, end in pairwise(firsts)]
    old_loops = [flat_index(dims, own) for dims, own in zip(loops, pieces)]
    iterators = [kind for kind, own in zip(op.iterators, pieces) for _ in own]
    reshaped, ranges = op.inputs[position], [(0, n - 1) for n in extents]
    flat = flat_index(reshaped.map.results, static_shape(reshaped.value.type) or ())
    at = unflatten(flat.substitute(old_loops), static_shape(source.type) or ())
    indices = [simplify_within(index, ranges) for index in at]
    others = replace(op, inputs=op.inputs[:position] + op.inputs[position + 1 :], outputs=())
    new = reindexed(b, others, old_loops, iterators, extents)
    if new is None or not all(map(linear_form, indices)):
        return None

    def widened(output: Operand) -> Operand:
        dims = [result.position for result in output.map.results if isinstance(result, Dim)]
        axes: list[Expr] = [loop for dim in dims for loop in loops[dim]]
        parts = [pieces[dim] for dim in dims]
        value = b.expand(output.value, parts) if len(axes) > len(dims) else output.value
        return Operand(value, AffineMap.of(len(extents), *axes))

    read = Operand(source, AffineMap.of(len(extents), *indices))
    inputs = (*new.inputs[:position], read, *new.inputs[position:])
    return replace(new, inputs=inputs, outputs=tuple(map(widened, op.outputs)))


def _has_own_loops(indexing: AffineMap) -> bool:
    """Whether each index is a loop that no other index is."""
    return len({x for x in indexing.results if isinstance(x, Dim)}) == len(indexing.results)


def _pieces(op: Draft, reshaped: Operand, source: Value) -> list[list[int]] | None:
    """For each loop, the extents that it is cut into: wherever an axis of `source` begins."""
    extents = [n for n in op.extents if isinstance(n, int) and n]
    shape, old = static_shape(reshaped.value.type), static_shape(source.type)
    is_plain = all(_has_own_loops(x.map) for x in (reshaped, *op.outputs))
    if not shape or not old or len(extents) < len(op.extents) or not is_plain:
        return None
    pieces = [[n] for n in extents]
    for index, extent, stride in zip(reshaped.map.results, shape, dense_strides(shape)):
        inside = {n for n in dense_strides(old) if stride < n < stride * extent}
        cuts = [stride * extent, *sorted(inside, reverse=True), stride]
        assert isinstance(index, Dim)
        pieces[index.position] = [outer // inner for outer, inner in pairwise(cuts)]
    return pieces if [math.prod(own) for own in pieces] == extents else None
