"""`topk`: a kernel finds each block's extreme, and only the best `k` blocks are read again.

Those blocks hold the answer: any other has `k` blocks ahead of it, each with a better element.
"""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

import numpy as np

from splitred.arrays.loops import LoopOptions, fold, run_loop
from splitred.arrays.operands import axis_of
from splitred.errors import BadArgument
from splitred.ir import Array
from splitred.ir.elements import Element
from splitred.ir.footprint import floor_power_of_two
from splitred.reference.arrays import as_array
from splitred.runtime.cpu.cores import thread_count

_LEAST_BLOCK = 32
_LEAST_ROWS = 16  # to fill the lanes, if each row keeps its best elements in registers
_MOST_REGISTERS = 16


def topk(
    x: Any, k: int, axis: int = -1, largest: bool = True, threads: int | None = None
) -> tuple[Array, Array]:
    """The `k` largest or smallest elements along an axis, in order, and their int64 positions.

    NaN counts as the largest, and the first of equal elements wins, as in a stable sort.

    >>> sr.topk([3, 9, 4, 9], 3)
    (array([9, 9, 4]), array([1, 3, 2]))
    """
    array, threads = as_array(x, 0), thread_count(threads)
    element, axis = Element.of(array.dtype), axis_of(axis, array.ndim)
    array, length = np.moveaxis(array, axis, -1), array.shape[axis]
    if isinstance(k, bool) or not isinstance(k, Integral) or not 0 <= k <= length:
        raise BadArgument(f"k should be a whole number from 0 to the length, {length}, not {k!r}")
    if element.type.kind == "complex":
        raise BadArgument("complex numbers have no order; take their abs first")
    rows = np.asarray(array, element.widened.dtype, "C").reshape(
        math.prod(array.shape[:-1]), length
    )
    if k and rows.size:
        positions = _best(rows, int(k), bool(largest), threads)
    else:
        positions = np.zeros((len(rows), k), np.int64)
    positions = positions.reshape(*array.shape[:-1], k)
    values = np.take_along_axis(array, positions, -1)
    return np.moveaxis(values, -1, axis), np.moveaxis(positions, -1, axis)


def _best(x: Array, k: int, largest: bool, threads: int) -> Array:
    """The positions in each row, best first."""
    rows, length = x.shape
    size = floor_power_of_two(math.isqrt(length // k))  # as many extremes as elements read again
    if size < _LEAST_BLOCK:
        return _selected(x, k, largest, threads)
    whole = x[:, : length // size * size].reshape(rows, -1, size)
    step = np.maximum if largest else np.fmin
    extremes = fold(step, whole[..., 0], whole, threads=threads)
    blocks = np.sort(_selected(extremes, k, largest, threads))
    inside = (blocks[..., None] * size + np.arange(size)).reshape(rows, -1)
    past = np.arange(length // size * size, length)
    candidates = np.hstack([inside, np.broadcast_to(past, (rows, len(past)))])
    chosen = _selected(x.take(candidates + length * np.arange(rows)[:, None]), k, largest, threads)
    return np.take_along_axis(candidates, chosen, 1)


def _beats(a: Any, b: Any, largest: bool) -> Any:
    a, b = (a, b) if largest else (b, a)
    return ~(a <= b) & (b == b)


def _selected(x: Array, k: int, largest: bool, threads: int) -> Array:
    if len(x) >= _LEAST_ROWS and k <= _MOST_REGISTERS:
        return _in_registers(x, k, largest, threads)
    last = x.shape[1] - k if largest else k - 1
    bar = np.partition(x, last)[:, last, None]
    rows, positions = np.nonzero(~_beats(bar, x, largest))
    values = x[rows, positions]
    # A stable sort of the reversed row puts the first of equals last.
    order = np.lexsort((values[::-1], -rows[::-1]))[::-1] if largest else np.lexsort((values, rows))
    ranked = positions[::-1][order] if largest else positions[order]
    return np.asarray(ranked[np.searchsorted(rows, np.arange(len(x)))[:, None] + np.arange(k)])


def _in_registers(x: Array, k: int, largest: bool, threads: int) -> Array:
    """Each element is inserted into a sorted list, with a row in each lane."""

    def step(state: tuple[Any, ...], *new: Any) -> tuple[Any, ...]:
        held, after = list(zip(state[::2], state[1::2])), list[Any]()
        is_ahead = [_beats(new[0], value, largest) | (place < 0) for value, place in held]
        for n, own in enumerate(held):
            moved = (
                [np.where(is_ahead[n - 1], *pair) for pair in zip(held[n - 1], new)] if n else new
            )
            after += [np.where(is_ahead[n], *pair) for pair in zip(moved, own)]
        return tuple(after)

    init, places = (x.dtype.type(0), np.int32(-1)) * k, np.arange(x.shape[1], dtype=np.int32)
    state = run_loop(step, init, [x, places], -1, LoopOptions(False, None, threads, is_split=False))
    return np.stack(state[1::2]).T.astype(np.int64, order="C")
