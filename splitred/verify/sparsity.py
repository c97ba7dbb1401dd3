"""An array as one value and the exceptions to it: how simple it is, and how to print it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from splitred.float_mode import ieee_mode
from splitred.ir import Array

_MAX_SHOWN = 8


def clutter(arrays: Sequence[Array]) -> int:
    """How many elements it takes to describe them, beside one value for each."""
    return sum(len(_exceptions(array)[1]) for array in arrays)


def described(array: Array) -> str:
    if not array.ndim:
        return number(array)
    flat, shape = array.reshape(-1), "x".join(map(str, array.shape))
    typical, others = _exceptions(array)
    if not len(others):
        return f"{shape}, all {number(flat[0])}" if array.size else f"{shape}, empty"
    if len(others) > _MAX_SHOWN or 2 * len(others) >= array.size:
        rest = ", ..." if array.size > _MAX_SHOWN else ""
        return f"{shape}, [{', '.join(map(number, flat[:_MAX_SHOWN]))}{rest}]"
    listed = (f"{number(flat[n])} at {subscript(n, array.shape)}" for n in others)
    return f"{shape}, all {number(flat[typical])} but {', '.join(listed)}"


@ieee_mode()
def number(value: Array) -> str:
    """With enough digits to tell it from its neighbours, which ml_dtypes does not always give."""
    is_narrow = value.dtype.kind not in "bi" and value.dtype.itemsize < 4
    return str(value.astype(np.float32) if is_narrow else value)


def subscript(position: int, shape: tuple[int, ...]) -> str:
    return str(list(map(int, np.unravel_index(position, shape)))) if shape else ""


def _exceptions(array: Array) -> tuple[int, Array]:
    """The flat position of a typical element, and those of all whose bits are not the same."""
    words = np.ascontiguousarray(array).reshape(-1).view(f"u{min(8, array.itemsize)}")
    raw = words.reshape(-1, max(1, array.itemsize // 8))
    samples = {0, len(raw) // 3, len(raw) // 2, len(raw) - 1} if len(raw) else set()
    found = [(n, np.flatnonzero((raw != raw[n]).any(axis=1))) for n in sorted(samples)]
    return min(found, key=lambda pair: len(pair[1]), default=(0, np.zeros(0, int)))
