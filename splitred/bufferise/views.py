"""Tensors as views of flat buffers. Reshapes and slices move no data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from splitred.affine import Expr, simplify_within
from splitred.affine.row_major import flat_index, loop_dims, unflatten
from splitred.bufferise.ops import Buffer
from splitred.ir import ScalarType, Value


@dataclass(frozen=True)
class View:
    """Without a buffer, every element is `splat`; or junk, if that is None too."""

    shape: tuple[int, ...]
    element: ScalarType
    buffer: Buffer | None = None
    layout: Expr | None = None  # the offset, of the indices; None: all of the buffer, row-major
    splat: Value | None = None

    def offset(self, indices: Sequence[Expr]) -> Expr:
        if self.layout is None:
            return flat_index(indices, self.shape)
        return self.layout.substitute(indices)

    @property
    def is_whole(self) -> bool:
        return self.buffer is not None and self.layout is None

    def _seen_as(self, shape: tuple[int, ...], indices: Sequence[Expr]) -> View:
        layout = simplify_within(self.offset(indices), [(0, max(0, n - 1)) for n in shape])
        return replace(self, shape=shape, layout=layout)

    def reshaped(self, shape: tuple[int, ...]) -> View:
        if self.layout is None or not all(shape):
            return replace(self, shape=shape, layout=None)
        return self._seen_as(shape, unflatten(flat_index(loop_dims(len(shape)), shape), self.shape))

    def sliced(
        self, offsets: Sequence[Expr], sizes: tuple[int, ...], strides: Sequence[Expr]
    ) -> View:
        at = zip(offsets, loop_dims(len(sizes)), strides)
        return self._seen_as(sizes, [start + i * step for start, i, step in at])
