"""Tensors as views of flat buffers. Reshapes and slices move no data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from splitred.affine import Expr
from splitred.ir import ScalarType, Value
from splitred.loops.ops import Buffer
from splitred.transforms.passes import flat_index, unflatten


@dataclass(frozen=True)
class View:
    """Without a buffer, every element is `splat`; or junk, if that is None too."""

    shape: tuple[int, ...]
    element: ScalarType
    buffer: Buffer | None = None
    locate: Callable[[Sequence[Expr]], Expr] | None = None  # None: all of the buffer, row-major
    splat: Value | None = None

    def offset(self, indices: Sequence[Expr]) -> Expr:
        return self.locate(indices) if self.locate else flat_index(indices, self.shape)

    @property
    def is_whole(self) -> bool:
        return self.buffer is not None and self.locate is None

    def reshaped(self, shape: tuple[int, ...]) -> View:
        if self.locate is None or not all(shape):
            return replace(self, shape=shape, locate=None)
        return replace(
            self,
            shape=shape,
            locate=lambda at: self.offset(unflatten(flat_index(at, shape), self.shape)),
        )

    def sliced(
        self, offsets: Sequence[Expr], sizes: tuple[int, ...], strides: Sequence[Expr]
    ) -> View:
        def locate(at: Sequence[Expr]) -> Expr:
            return self.offset([start + i * step for start, i, step in zip(offsets, at, strides)])

        return replace(self, shape=sizes, locate=locate)
