"""Result types and errors, as NumPy itself gives them on arrays of one element."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from splitred.numpy.errors import BadType

DType = np.dtype[Any]


def stand_in(rank: int, dtype: DType) -> Any:
    return np.ones((1,) * rank, dtype)


def numpy_result_type(
    name: str, arguments: Sequence[Any], options: Mapping[str, Any], out: DType | None
) -> DType:
    """Given stand-ins for the arrays. It raises whatever NumPy would, but for their extents."""
    result = (function := getattr(np, name))(*arguments, **options)
    if out is not None:
        function(*arguments, **options, out=stand_in(result.ndim, out))
    dtype: DType = result.dtype
    return dtype


def promoted_by_out(dtype: DType, out: DType | None) -> DType:
    """With no `dtype` given, NumPy computes in a type that also holds the values of `out`."""
    if out is None or not is_number(out):
        return dtype
    both = np.result_type(dtype, out)
    return dtype if both.kind == "f" and {dtype.kind, out.kind} == {"i", "u"} else both


def is_number(dtype: DType) -> bool:
    """One that kernels compute with."""
    return dtype.char not in "gG" if dtype.kind in "biufc" else dtype.name == "bfloat16"


def as_axis(axis: Any) -> int | None:
    """A cache would take True or 1.0 for 1, which NumPy refuses."""
    if isinstance(axis, bool | np.bool_):
        raise BadType("an axis should be an integer, not a bool")
    return None if axis is None else operator.index(axis)
