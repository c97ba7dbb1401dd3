"""A caller's array on a GPU, described as NumPy would describe it. This needs no driver."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from splitred.errors import BadArgument
from splitred.layouts import dense_strides
from splitred.reference.arrays import unlabelled
from splitred.reference.dlpack import NO_WAIT, exportable, exported, gpu_ordinal
from splitred.runtime.cuda.libraries import DEFAULT_STREAM, Library, library_of


@dataclass(frozen=True)
class GpuArray:
    """Any view of its `source`."""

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

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def using(self) -> AbstractContextManager[Any]:
        return self.library.using(self.ordinal) if self.library else nullcontext()

    def make_ready_on(self, stream: int) -> None:
        if stream != self.stream:
            with _reading(self.source), self.using():
                exported(self.source, stream)

    def reshape(self, shape: tuple[int, ...]) -> GpuArray:
        """Only in ways that need no copy. Each stride is the offset of an axis's second element."""
        axes = list(zip(dense_strides(self.shape), self.shape, self.strides)) * all(shape)
        strides = (
            sum(at // span % n * own for span, n, own in axes) for at in dense_strides(shape)
        )
        return replace(self, shape=shape, strides=tuple(strides))

    def transpose(self, order: tuple[int, ...]) -> GpuArray:
        shape, strides = (tuple(own[n] for n in order) for own in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def view(self, dtype: np.dtype[Any]) -> GpuArray:
        return replace(self, dtype=dtype)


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
