"""Joining neighbouring reduction loops that walk every operand as one. The order stays."""

from __future__ import annotations

import math
from dataclasses import replace

from splitred.affine import AffineMap, Dim, Expr
from splitred.affine.row_major import loop_dims, unflatten
from splitred.ir import Builder, Size
from splitred.ir.draft import Draft, Indices, Operand
from splitred.plan.reindexing import reindexed


def coalesced(b: Builder, op: Draft) -> Draft:
    for dim in reversed(range(len(op.extents) - 1)):
        if op.iterators[dim : dim + 2] == ("reduction",) * 2:
            op = _by_collapsing(b, op, dim) or _by_strides(b, op, dim) or op
    return op


def _by_collapsing(b: Builder, op: Draft, dim: int) -> Draft | None:
    """Each operand has the two loops as neighbouring axes, or has neither. Any extents will do."""
    pair, count = (Dim(dim), Dim(dim + 1)), len(op.extents) - 1
    renumbering = [Dim(d - (d > dim)) for d in range(count + 1)]

    def moved(operand: Operand) -> Operand | None:
        value, results = operand.value, operand.map.results
        axes = [n for n, result in enumerate(results) if result.used_dims & {dim, dim + 1}]
        if axes:
            first = axes[0]
            if len(axes) != 2 or results[first : first + 2] != pair:
                return None
            groups = [(n, n + 1) if n == first else (n,) for n in range(len(results))]
            value = b.collapse(value, (*groups[: first + 1], *groups[first + 2 :]))
            results = results[: first + 1] + results[first + 2 :]
        return Operand(value, AffineMap.of(count, *(r.substitute(renumbering) for r in results)))

    def old_index(inner: Builder, at: Indices, d: int) -> Size:
        if d not in (dim, dim + 1):
            return at(d - (d > dim))
        return inner.affine(
            lambda i, n: i // n if d == dim else i % n, op.extents[dim + 1], dims=[at(dim)]
        )

    operands = tuple(filter(None, map(moved, op.inputs + op.outputs)))
    if len(operands) < len(op.inputs + op.outputs):
        return None
    extent = b.affine(lambda m, n: m * n, *op.extents[dim : dim + 2])
    return replace(
        op.with_indices(old_index),
        inputs=operands[: len(op.inputs)],
        outputs=operands[len(op.inputs) :],
        iterators=op.iterators[:dim] + op.iterators[dim + 1 :],
        extents=(*op.extents[:dim], extent, *op.extents[dim + 2 :]),
    )


def _by_strides(b: Builder, op: Draft, dim: int) -> Draft | None:
    """With static shapes, it is enough that the flattened operands stay linear."""
    extents = [extent for extent in op.extents if isinstance(extent, int)]
    if len(extents) < len(op.extents):
        return None
    pair, new = extents[dim : dim + 2], loop_dims(len(extents) - 1)
    old: list[Expr] = [*new[:dim], *unflatten(Dim(dim), pair), *new[dim + 1 :]]
    extents[dim : dim + 2] = [math.prod(pair)]
    return reindexed(b, op, old, op.iterators[:dim] + op.iterators[dim + 1 :], extents)
