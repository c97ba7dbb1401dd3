"""A caller's array on a GPU, described as NumPy would describe it. This needs no driver."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from splitred.errors import BadArgument
from splitred.reference.arrays import unlabelled
from splitred.reference.dlpack import NO_WAIT, dense_strides, exportable, exported, gpu_ordinal
from splitred.runtime.cuda.libraries import DEFAULT_STREAM, Library, library_of


@dataclass(frozen=True)
class GpuArray:
    """One that is dense may be any view of its `source`. One that is not has the source's axes."""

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
        with _reading(given):
            given = unlabelled(given)
            ordinal = None if isinstance(given, np.ndarray) else gpu_ordinal(given)
            return None if ordinal is None else _described(given, library_of(given), ordinal)

    def using(self) -> AbstractContextManager[Any]:
        return self.library.using(self.ordinal) if self.library else nullcontext()

    def make_ready_on(self, stream: int) -> None:
        if stream != self.stream:
            with _reading(self.source), self.using():
                exported(self.source, stream)

    def contiguous(self) -> GpuArray:
        """Itself, or a copy that its own library makes on the GPU."""
        return self if self._is_dense else self._changed(lambda own: own.contiguous(self.source))

    def reshape(self, shape: tuple[int, ...]) -> GpuArray:
        if shape == self.shape:
            return self
        if self._is_dense:
            return replace(self, shape=shape, strides=dense_strides(shape, self.dtype))
        return self._changed(lambda _: self.source.reshape(shape))

    def transpose(self, order: tuple[int, ...]) -> GpuArray:
        """Only into the order of its memory."""
        shape, strides = (tuple(own[n] for n in order) for own in (self.shape, self.strides))
        moved = replace(self, shape=shape, strides=strides)
        assert moved._is_dense or list(order) == sorted(order)
        return moved

    def view(self, dtype: np.dtype[Any]) -> GpuArray:
        return replace(self, dtype=dtype)

    @property
    def _is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape, self.dtype))
        return not math.prod(self.shape) or all(n == 1 or own == dense for n, own, dense in axes)

    def _changed(self, change: Callable[[Library], Any]) -> GpuArray:
        if self.library is None:
            raise BadArgument(f"a {type(self.source).__name__} on a GPU should be contiguous")
        with self.using():
            return _described(change(self.library), self.library, self.ordinal)


@contextmanager
def _reading(source: Any) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise BadArgument(f"cannot read a {type(source).__name__} as an array: {error}") from None


def _described(source: Any, library: Library | None, ordinal: int) -> GpuArray:
    if library is None:
        return GpuArray(source, None, ordinal, DEFAULT_STREAM, *exported(source, DEFAULT_STREAM))
    with library.using(ordinal):
        source = exportable(source)
        return GpuArray(source, library, ordinal, library.stream(), *exported(source, NO_WAIT))
