"""What a kernel is compiled for: of each argument, the extents and strides that are fixed.

The others vary from call to call. Nothing here needs the compiler, so a cached kernel can be found
without importing it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

Extents = tuple[int, ...]
FEW = 8  # iterations of a loop, which are too few to share between threads
NARROW = 3  # stands for any such extent, or for a row that leaves vectors mostly empty
LARGE = 1 << 16  # elements; on fewer, a poor schedule costs less than compiling another
_TYPICAL_BITS, _LEAST_TYPICAL = 22, 32  # schedules assume 2**22 elements, and axes of 32 or more
_FAR = 5  # a stride at which elements are gathered


class Hints(NamedTuple):
    """What a planner is told of dynamic extents. Accuracy rests on `is_small` and `row`."""

    is_small: bool = False  # no reduction has 2**31 elements
    row: int | None = None  # if the innermost loop is short, about how long it may be
    has_long_rows: bool = True  # they may outgrow the cache
    splits_k: bool = False  # a contraction has few results, and a long reduction
    joins_loops: bool = True  # neighbouring reduction axes adjoin in memory
    cuts_runs: bool | None = None  # loops that keep their order are few and long


NO_HINTS = Hints()


class Varies(NamedTuple):
    typical: int


Declared = Sequence[int | Varies | None]  # None varies too, and nothing is known of it


class Layout(NamedTuple):
    shape: tuple[int | Varies, ...]
    strides: tuple[int | Varies, ...] | None = None  # in elements; None if it is row-major
    contents: bytes | None = None  # of an argument whose values decide sizes


Layouts = tuple[Layout, ...]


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


def rough_class(arrays: Sequence[Any]) -> object:
    """Arrays that agree in this are about as quick in each other's code, if they fit it."""
    few, units, is_large = list[int](), list[int](), False
    for x in arrays:
        is_large |= x.size >= LARGE
        few += [n < FEW for n in x.shape]
        units += [n == x.itemsize for n in x.strides]
    return tuple(few + units if is_large else units)


def general_layouts(
    declared: Sequence[Declared],
    shapes: Sequence[Extents],
    strides: Sequence[Extents],
    *,
    always_strided: bool,
) -> Layouts:
    """The class that some arrays belong to."""
    few = FEW if max(map(math.prod, shapes), default=0) >= LARGE else 0
    varying = [[n for n, own in zip(*pair) if own is None] for pair in zip(shapes, declared)]
    rank = max([1, *(sum(n >= few for n in own) for own in varying)])
    usual = max(_LEAST_TYPICAL, 1 << _TYPICAL_BITS // rank) - 1  # odd, so that it seems ragged
    layouts = []
    for types, shape, steps in zip(declared, shapes, strides):
        extents = tuple(
            Varies(usual if n >= few else NARROW) if own is None else own
            for n, own in zip(shape, types)
        )
        typical = [n.typical if isinstance(n, Varies) else n for n in extents]
        is_dense = not always_strided and steps == dense_strides(shape)
        layouts.append(Layout(extents, None if is_dense else _general_strides(typical, steps)))
    return tuple(layouts)


def dense_layouts(declared: Sequence[Sequence[int | None]]) -> Layouts:
    """The class of contiguous arrays whose dynamic extents are all large."""
    shapes = [tuple(LARGE if n is None else n for n in shape) for shape in declared]
    return general_layouts(declared, shapes, list(map(dense_strides, shapes)), always_strided=False)


def _general_strides(typical: Sequence[int], strides: Extents) -> tuple[int | Varies, ...]:
    """They keep their order, and the least stays fixed if it is 1 or -1."""
    inner_to_outer = sorted(range(len(strides)), key=lambda n: (abs(strides[n]) or math.inf, -n))
    general, span = dict[int, int | Varies](), 1
    for axis in inner_to_outer:
        is_unit = not general and abs(strides[axis]) == 1
        span = span if is_unit else max(span, _FAR)
        general[axis], span = strides[axis] if is_unit else Varies(span), span * typical[axis]
    return tuple(general[axis] for axis in range(len(strides)))
