"""How an operand lies in memory, and so in which order a kernel takes its axes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from splitred.builders.labels import Labels
from splitred.errors import BadArgument
from splitred.layouts import Extents, dense_strides, element_strides

# An array's shape, strides, dtype and class. A Dask array has no strides.
Signature = tuple[Extents, Extents | None, np.dtype[Any], type]


class Stored(NamedTuple):
    """An operand as a kernel sees it: transposed to `order`, and then reshaped to `shape`."""

    order: Labels
    shape: Extents
    labels: Labels
    dtype: np.dtype[Any]  # in the machine's byte order
    strides: Extents | None  # in elements; None if it has to be copied, or is lazy
    target: str  # where it is

    @staticmethod
    def of(
        signature: Signature, labels: Labels, *, follows_memory: bool, any_strides: bool = True
    ) -> Stored:
        shape, given, dtype, kind = signature
        order, native = tuple(range(len(shape))), dtype if dtype.isnative else dtype.newbyteorder()
        if given is None:
            return Stored(order, shape, labels, native, None, "dask")
        target, size = "cpu" if kind is np.ndarray else "cuda", dtype.itemsize or 1
        if not dtype.isnative or math.gcd(size, *given) < size:
            return Stored(order, shape, labels, native, None, target)
        moved = _memory_order(shape, given) if follows_memory else order
        seen = shape, given, labels
        if moved != order:
            seen = cast(Any, [tuple([own[n] for n in moved]) for own in seen])
        strides = element_strides(seen[0], seen[1], size)
        if not (any_strides and target == "cpu") and strides != dense_strides(seen[0]):
            return Stored(order, shape, labels, native, None, target)
        return Stored(moved, seen[0], seen[2], native, strides, target)

    @property
    def is_dense(self) -> bool:
        return self.strides in (None, dense_strides(self.shape))

    def joined(self, may_join: Callable[[int, int], bool]) -> Stored:
        """With each run of axes that adjoin as one, under its first label."""
        if self.target == "dask":  # a reshape would move data between chunks
            return self
        steps, runs = self.strides or dense_strides(self.shape), list[list[int]]()
        for n, label in enumerate(self.labels):
            if (
                n
                and steps[n - 1] == steps[n] * self.shape[n]
                and may_join(self.labels[n - 1], label)
            ):
                runs[-1].append(n)
            else:
                runs.append([n])
        return self._replace(
            shape=tuple([math.prod(self.shape[run[0] : run[-1] + 1]) for run in runs]),
            labels=tuple([self.labels[run[0]] for run in runs]),
            strides=self.strides and tuple([steps[run[-1]] for run in runs]),
        )

    def adapter(self) -> Callable[[Any], Any] | None:
        """What gives the kernel's array; None if it is that already. It copies only if it must."""
        order, shape, dtype = self.order, self.shape, self.dtype
        if self.target == "cuda":
            return lambda x: x.transpose(order).reshape(shape).contiguous()
        if self.target == "cpu" and self.strides is None:
            return lambda x: np.asarray(x, dtype, "C").reshape(shape)
        return (
            None
            if order == tuple(range(len(shape)))
            else lambda x: x.transpose(order).reshape(shape)
        )


def adapted(
    adapters: Sequence[Callable[[Any], Any] | None], arrays: Sequence[Any]
) -> tuple[Any, ...]:
    return tuple([adapt(x) if adapt else x for adapt, x in zip(adapters, arrays)])


def _memory_order(shape: Extents, strides: Extents) -> Labels:
    """By falling stride, after the axes that are broadcast. Those of one element stay in place."""
    if all(map(operator.gt, strides, (*strides[1:], 0))):
        return tuple(range(len(shape)))
    moving = [n for n, extent in enumerate(shape) if extent > 1]
    moved = dict(zip(moving, sorted(moving, key=lambda n: -abs(strides[n]) or -math.inf)))
    return tuple([moved.get(n, n) for n in range(len(shape))])


def target_of(stored: Sequence[Stored]) -> str:
    target, *others = sorted({x.target for x in stored} - {"cpu"}) or ["cpu"]
    if others:
        raise BadArgument("Dask arrays and arrays on a GPU cannot be mixed")
    return target
