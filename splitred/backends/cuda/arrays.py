"""A caller's array on a GPU, described as NumPy would describe it. This needs no driver."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from splitred.backends.cuda.dlpack import exported, gpu_ordinal
from splitred.backends.cuda.libraries import DEFAULT_STREAM, Library, library_of
from splitred.errors import BadArgument
from splitred.transforms.passes import row_major_strides


@dataclass(frozen=True)
class GpuArray:
    source: Any
    library: Library | None
    ordinal: int
    stream: int  # on which its data is ready
    capsule: object
    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @staticmethod
    def of(given: Any) -> GpuArray | None:
        """None for anything that is not on a GPU."""
        if isinstance(given, GpuArray):
            return given
        try:
            ordinal = None if isinstance(given, np.ndarray) else gpu_ordinal(given)
            return None if ordinal is None else _described(given, library_of(given), ordinal)
        except (TypeError, ValueError, RuntimeError, BufferError) as error:
            raise BadArgument(
                f"cannot read a {type(given).__name__} as an array: {error}"
            ) from None

    def using(self) -> AbstractContextManager[Any]:
        return _using(self.library, self.ordinal)

    def make_ready_on(self, stream: int) -> None:
        if stream != self.stream:
            with self.using():
                exported(self.source, stream)

    def contiguous(self) -> GpuArray:
        """Itself, or a copy that its own library makes on the GPU."""
        if self._is_dense:
            return self
        if self.library is None:
            raise BadArgument(f"a {type(self.source).__name__} on a GPU should be contiguous")
        with self.using():
            return _described(self.library.contiguous(self.source), self.library, self.ordinal)

    def reshape(self, shape: tuple[int, ...]) -> GpuArray:
        if self._is_dense:
            return self._seen_as(shape, self.dtype)
        with self.using():
            return _described(self.source.reshape(shape), self.library, self.ordinal)

    def arranged(self, order: tuple[int, ...], shape: tuple[int, ...], dtype: Any) -> GpuArray:
        """Transposed, reshaped and viewed. `order` makes it contiguous, or else changes nothing."""
        moved = replace(
            self,
            shape=tuple(self.shape[n] for n in order),
            strides=tuple(self.strides[n] for n in order),
        )
        return moved.contiguous()._seen_as(shape, dtype)

    @property
    def _is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, _dense_strides(self.shape, self.dtype))
        return not math.prod(self.shape) or all(n == 1 or own == dense for n, own, dense in axes)

    def _seen_as(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> GpuArray:
        return replace(self, shape=shape, strides=_dense_strides(shape, dtype), dtype=dtype)


def _using(library: Library | None, ordinal: int) -> AbstractContextManager[Any]:
    return library.using(ordinal) if library else nullcontext()


def _described(source: Any, library: Library | None, ordinal: int) -> GpuArray:
    with _using(library, ordinal):
        stream = library.stream() if library else DEFAULT_STREAM
        return GpuArray(source, library, ordinal, stream, *exported(source, stream))


def _dense_strides(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(stride * dtype.itemsize for stride in row_major_strides(shape))
