"""What a kernel is compiled for: of each argument, the extents and strides that are fixed.

The others vary from call to call. Nothing here needs the compiler, so a cached kernel can be found
without importing it.
"""

from __future__ import annotations

import math
import operator
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

Extents = tuple[int, ...]
FEW = 8  # iterations of a loop, which are too few to share between threads
LONGEST_CHAIN = 32  # steps of a sum, which are unrolled
SHORT_ROW = 128  # elements; the lanes sum a row this short in one chain each
NARROW_ROW = 32  # elements; so few columns fill vectors only if several rows go side by side
FEW_ROWS = 32  # so few are read side by side, and make a single block
NARROW = 3  # stands for any such extent, or for a row that leaves vectors mostly empty
LONG_ROW = 1 << 17  # stands for any extent that takes several blocks
LARGE = 1 << 16  # elements; on fewer, a poor schedule costs less than compiling another
_TYPICAL_BITS, _LEAST_TYPICAL = 22, 32  # schedules assume 2**22 elements, and axes of 32 or more
DENSE = 4  # the longest stride at which whole vectors are loaded and then shuffled
_GATHERED = DENSE + 1  # stands for any longer stride


class Hints(NamedTuple):
    """What a planner is told of dynamic extents. Accuracy rests on `is_small` and `row`."""

    is_small: bool = False  # no reduction has 2**31 elements
    row: int | None = None  # about how long the innermost loop may be, or else `LONG_ROW`
    has_few_rows: bool = False  # a reduction down columns has at most `FEW_ROWS` steps
    reduces_row_last: bool = False  # it is short, and many rows go into each result
    has_long_rows: bool = True  # they may outgrow the cache
    extents: Extents = ()  # of a large contraction's loops, roughly
    joins_loops: bool = True  # neighbouring reduction axes adjoin in memory
    cuts_runs: bool | None = None  # loops that keep their order are few and long
    later: Hints | None = None  # for the program's next reduction, if they differ


NO_HINTS = Hints()


class Varies(NamedTuple):
    typical: int


Declared = Sequence[int | Varies | None]  # None varies too, and nothing is known of it


class Layout(NamedTuple):
    shape: tuple[int | Varies, ...]
    strides: tuple[int | Varies, ...] | None = None  # in elements; None if it is row-major
    contents: bytes | None = None  # of an argument whose values decide sizes


Layouts = tuple[Layout, ...]


class Reshaping(NamedTuple):
    """A caller's arrays have other axes than the kernel's, on the same memory."""

    arguments: Callable[[Sequence[Any]], Sequence[Any]]  # the kernel's, as views of the caller's
    result: Extents | None  # the caller's shape for every result

    def views(self, given: Sequence[Any]) -> Sequence[Any]:
        """Native code applies their strides to the caller's memory, so none may be a copy."""
        views = self.arguments(given)
        assert all(not x.size or np.may_share_memory(x, y) for x, y in zip(given, views))
        return views


def dense_strides(shape: Extents) -> Extents:
    return tuple(accumulate(shape[:0:-1], operator.mul, initial=1))[::-1] if shape else ()


def element_strides(shape: Extents, strides: Extents, itemsize: int) -> Extents:
    """An axis of one element may have any stride, so it gets the one that a dense array has."""
    if 1 not in shape:
        return tuple([stride // itemsize for stride in strides])
    found, span = list[int](), 1
    for extent, stride in zip(shape[::-1], strides[::-1]):
        found.append(span if extent == 1 else stride // itemsize)
        span = abs(found[-1]) * extent
    return tuple(found[::-1])


def array_strides(x: Any) -> Extents:
    """In elements, for an array on the CPU or on a GPU."""
    if 0 in x.shape:
        return dense_strides(x.shape)
    return element_strides(x.shape, x.strides, x.dtype.itemsize)


def size_inputs(shapes: Sequence[Extents], strides: Sequence[Extents]) -> list[int]:
    """What a kernel's dynamic sizes are computed from."""
    return [n for shape, steps in zip(shapes, strides) for n in shape + steps]


def exact_layout(shape: Extents, strides: Extents) -> Layout:
    return Layout(shape, None if strides == dense_strides(shape) else strides)


def rough_class(arrays: Sequence[Any], bounds: Extents) -> object:
    """Arrays that agree in this are about as quick in each other's code, if they fit it."""
    extents, found = list[int](), list[int]()
    for x in arrays:
        near = DENSE * x.itemsize
        extents += x.shape
        found += [n if -near <= n <= near else 0 for n in x.strides]
    if any(x.size >= LARGE for x in arrays):
        bounds = (FEW - 1, *bounds)
        found += [bisect_left(bounds, n) for n in extents]
    return tuple(found)


def general_layouts(
    declared: Sequence[Declared],
    shapes: Sequence[Extents],
    strides: Sequence[Extents],
    *,
    always_strided: bool,
    bounds: Extents = (),
) -> Layouts:
    """The class that some arrays belong to. An extent starts a new one past each of `bounds`."""
    is_large = max(map(math.prod, shapes), default=0) >= LARGE

    def typical(extent: int) -> int | None:
        """Odd, so that it seems ragged."""
        if extent < FEW:
            return NARROW if is_large else None
        return next((bound * 3 // 4 - 1 for bound in bounds if extent <= bound), None)

    varying = [[n for n, own in zip(*pair) if own is None] for pair in zip(shapes, declared)]
    rank = max([1, *(sum(typical(n) is None for n in own) for own in varying)])
    usual = max(_LEAST_TYPICAL * (16 if bounds else 1), 1 << _TYPICAL_BITS // rank) - 1
    layouts = []
    for types, shape, steps in zip(declared, shapes, strides):
        extents = tuple(
            Varies(typical(n) or usual) if own is None else own for n, own in zip(shape, types)
        )
        is_dense = not always_strided and steps == dense_strides(shape)
        layouts.append(Layout(extents, None if is_dense else _general_strides(extents, steps)))
    return tuple(layouts)


def dense_layouts(declared: Sequence[Sequence[int | None]]) -> Layouts:
    """The class of contiguous arrays whose dynamic extents are all large."""
    shapes = [tuple(LARGE if n is None else n for n in shape) for shape in declared]
    return general_layouts(declared, shapes, list(map(dense_strides, shapes)), always_strided=False)


def _general_strides(shape: Sequence[int | Varies], strides: Extents) -> tuple[int | Varies, ...]:
    """They keep their order. Those stay fixed that whole vectors can be loaded across."""
    inner_to_outer = sorted(range(len(strides)), key=lambda n: (abs(strides[n]) or math.inf, -n))
    general, span, reach = dict[int, int | Varies](), 1, DENSE
    for axis in inner_to_outer:
        extent, stride = shape[axis], strides[axis]
        is_fixed = 0 < abs(stride) <= reach
        span = abs(stride) if is_fixed else max(span, _GATHERED)
        general[axis] = stride if is_fixed else Varies(span)
        span *= extent if isinstance(extent, int) else extent.typical
        reach = max(span, 2 * FEW) if is_fixed and isinstance(extent, int) else 0
    return tuple(general[axis] for axis in range(len(strides)))
