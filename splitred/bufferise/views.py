"""Tensors as views of flat buffers. Reshapes and slices move no data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from splitred.affine import Dim, Expr, simplify_within
from splitred.affine.row_major import flat_index, loop_dims, unflatten
from splitred.bufferise.indexing import Indexing, strides_of
from splitred.bufferise.ops import Buffer
from splitred.ir import ScalarType, Value
from splitred.sizes import Extent, least, most, product

Extents = tuple[Extent, ...]


def dense_strides(shape: Extents) -> Extents:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def known(shape: Sequence[Extent]) -> tuple[int, ...] | None:
    static = tuple(extent for extent in shape if isinstance(extent, int))
    return static if len(static) == len(shape) else None


def within(expr: Expr, extents: Sequence[Extent]) -> Expr:
    # The index of a loop that runs once or never must stay, or its loads would leave the loop.
    lasts = (max(int(least(n) < 1 <= most(n)), most(n) - 1) for n in extents)
    return simplify_within(expr, [(0, last) for last in lasts])


@dataclass(frozen=True)
class View:
    """Without a buffer, every element is `splat`; or junk, if that is None too."""

    shape: Extents
    element: ScalarType
    buffer: Buffer | None = None
    layout: Expr | None = None  # the offset, of the indices; None: all of the buffer, row-major
    splat: Value | None = None
    held: Extents | None = None  # if it is padded with junk, the shape of what the buffer holds

    def offset(self, indexing: Indexing, indices: Sequence[Expr]) -> Expr:
        if self.layout is None:
            return indexing.offset(indices, dense_strides(self.held or self.shape))
        return self.layout.substitute(indices)

    @property
    def is_whole(self) -> bool:
        return self.buffer is not None and self.layout is None and self.held is None

    @property
    def unpadded(self) -> View:
        return replace(self, shape=self.held or self.shape, held=None)

    def _seen_as(self, indexing: Indexing, shape: Extents, indices: Sequence[Expr]) -> View:
        return replace(self, shape=shape, layout=within(self.offset(indexing, indices), shape))

    def reshaped(self, indexing: Indexing, shape: Extents) -> View | None:
        """None if it takes a copy."""
        if self.layout is None or not all(shape):
            return replace(self, shape=shape, layout=None)
        old, new = known(self.shape), known(shape)
        if old is not None and new is not None:
            flat = flat_index(loop_dims(len(new)), new)
            return self._seen_as(indexing, shape, unflatten(flat, old))
        indices = self._regrouped(indexing, shape)
        return None if indices is None else self._seen_as(indexing, shape, indices)

    def _regrouped(self, indexing: Indexing, shape: Extents) -> list[Expr] | None:
        """The old indices, if each old axis is cut, or joined to neighbours that it adjoins."""
        form = strides_of(self.offset(indexing, loop_dims(len(self.shape))), indexing.sizes)
        old, new = ([n for n, size in enumerate(own) if size != 1] for own in (self.shape, shape))
        indices = [indexing.expr(0)] * len(self.shape)
        while old:
            sizes = (
                (m, n)
                for m in range(1, len(old) + 1)
                for n in range(1, len(new) + 1)
                if product(self.shape[d] for d in old[:m]) == product(shape[d] for d in new[:n])
            )
            m, n = next(sizes, (0, 0))
            strides = form.strides if form else {}
            adjoin = (
                form and strides.get(a, 0) == strides.get(b, 0) * self.shape[b]
                for a, b in pairwise(old[:m])
            )
            if not m or not all(adjoin):
                return None
            steps = dense_strides(tuple(shape[d] for d in new[:n]))
            indices[old[m - 1]] = indexing.offset(list(map(Dim, new[:n])), steps)
            old, new = old[m:], new[n:]
        return indices

    def sliced(
        self, indexing: Indexing, offsets: Sequence[Expr], sizes: Extents, strides: Sequence[Expr]
    ) -> View:
        at = zip(offsets, loop_dims(len(sizes)), strides)
        return self._seen_as(indexing, sizes, [start + i * step for start, i, step in at])
