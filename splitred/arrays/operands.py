"""From the arrays that a user gives to those that a kernel takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Number
from typing import Any

import numpy as np

from splitred.builders.dimension_names import require_same_order
from splitred.builders.labelled import Labelled, Labels
from splitred.errors import BadArgument
from splitred.ir import Builder, TensorType
from splitred.ir.elements import Element
from splitred.reference.arrays import as_array, dimension_names, is_lazy, unlabelled
from splitred.runtime.cuda.arrays import GpuArray

Extents = tuple[int, ...]
# An array's shape, strides, dtype and class. A Dask array has no strides.
Signature = tuple[Extents, Extents | None, np.dtype[Any], type]


def as_operand(given: Any, position: int, pattern: str | None, *, is_einops: bool = True) -> Any:
    """An array that stays where it is. `pattern` is None if the user named no axes."""
    if isinstance(pattern, str):
        for names in _names_within(given):
            require_same_order(names, pattern, position, is_einops=is_einops)
    if is_lazy(array := unlabelled(given)):
        from splitred.distributed.arrays import checked_chunks

        return checked_chunks(array, position)
    return GpuArray.of(array) or as_array(array, position)


def _names_within(given: Any) -> Iterator[tuple[Any, ...]]:
    """Those of each labelled array, after a blank for each list that it is in."""
    if names := dimension_names(given):
        yield names
    elif isinstance(given, list | tuple) and given and not isinstance(given[0], Number):
        yield from (("_", *names) for item in given for names in _names_within(item))


def as_result(array: Any) -> Any:
    if is_lazy(array):
        from splitred.distributed.arrays import in_users_backend

        return in_users_backend(array)
    return array


@dataclass(frozen=True)
class Stored:
    """An operand as a kernel sees it: transposed to `order`, and then reshaped to `shape`."""

    order: Labels
    shape: Extents
    labels: Labels
    element: Element
    is_contiguous: bool  # as it is given, and in the machine's byte order
    target: str  # where it is

    @staticmethod
    def of(signature: Signature, labels: Labels, *, follows_memory: bool) -> Stored:
        shape, strides, dtype, kind = signature
        order = tuple(range(len(shape)))
        if strides is None:
            return Stored(order, shape, labels, Element.of(dtype), False, "dask")
        if follows_memory:
            order = _memory_order(shape, strides, dtype)
        return Stored(
            order,
            tuple(shape[n] for n in order),
            tuple(labels[n] for n in order),
            Element.of(dtype),
            dtype.isnative and _is_dense(list(zip(shape, strides)), dtype.itemsize),
            "cuda" if kind is GpuArray else "cpu",
        )

    def joined(self, may_join: Callable[[int, int], bool]) -> Stored:
        """With each run of axes as one, under its first label. `may_join` takes two neighbours."""
        if self.target == "dask":  # a reshape would move data between chunks
            return self
        shape, labels = list(self.shape[:1]), list(self.labels[:1])
        for previous, label, extent in zip(self.labels, self.labels[1:], self.shape[1:]):
            if may_join(previous, label):
                shape[-1] *= extent
            else:
                shape.append(extent)
                labels.append(label)
        return replace(self, shape=tuple(shape), labels=tuple(labels))

    def argument(self, b: Builder) -> Labelled:
        value = b.value("x", TensorType(self.shape, self.element.type))
        return Labelled(value, self.labels, self.element.is_unsigned)

    def adapter(self) -> Callable[[Any], Any]:
        """The function that gives the kernel's array. It copies only what it must."""
        order, shape = self.order, self.shape
        native, signless = self.element.dtype, self.element.type.dtype
        is_ready = self.is_contiguous and len(shape) == len(order) and native == signless
        if is_ready or self.target == "dask":
            return lambda x: x
        if self.target == "cuda":
            return lambda x: x.transpose(order).reshape(shape).contiguous().view(signless)
        return lambda x: np.asarray(x.transpose(order), native, "C").reshape(shape).view(signless)


def _memory_order(shape: Extents, strides: Extents, dtype: np.dtype[Any]) -> Labels:
    """The transposition that makes an array contiguous; none if it has to be copied anyway."""
    moving = [n for n, extent in enumerate(shape) if extent > 1]
    outer_to_inner = sorted(moving, key=lambda n: -strides[n])
    if not _is_dense([(shape[n], strides[n]) for n in outer_to_inner], dtype.itemsize):
        return tuple(range(len(shape)))
    moved = dict(zip(moving, outer_to_inner))
    return tuple(moved.get(n, n) for n in range(len(shape)))


def _is_dense(axes: Sequence[tuple[int, int]], itemsize: int) -> bool:
    spans = [extent * stride for extent, stride in axes[1:]] + [itemsize]
    return all(stride == span for (_, stride), span in zip(axes, spans))


def axis_of(given: Any, rank: int) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral) or not -rank <= int(given) < rank:
        raise BadArgument(f"there is no axis {given!r} in an array of {rank} dimension(s)")
    return int(given) % rank
