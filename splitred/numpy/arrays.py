"""Arrays on their way in and out, and the calls that are left to NumPy."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from splitred.arrays.runners import late
from splitred.numpy.errors import BadType, BadValue

DType = np.dtype[Any]


class Given(NamedTuple):
    """A user's array."""

    data: Any  # as a kernel takes it
    source: Any  # as NumPy takes it
    is_masked: bool = False
    mask: Any = None  # None also for a masked array that has no mask

    @staticmethod
    def of(a: Any, position: int = 0) -> Given:
        if type(a) is np.ndarray:
            return Given(a, a)
        operands = late("operands")
        source = operands.unlabelled(a)
        if not isinstance(getattr(source, "_meta", source), np.ma.MaskedArray):
            data = operands.as_operand(source, position, None)
            is_kept = isinstance(source, np.ndarray) or not isinstance(data, np.ndarray)
            return Given(data, source if is_kept and type(source) is not np.memmap else data)
        data = operands.as_operand(blockwise(_unmasked, source, dtype=source.dtype), position, None)
        if isinstance(source, np.ndarray) and np.ma.getmask(source) is np.ma.nomask:
            return Given(data, source, True)
        mask = blockwise(np.ma.getmaskarray, source, dtype=np.dtype(bool))
        return Given(data, source, True, operands.as_operand(mask, position, None))

    def has_kernel(self, dtype: DType | None) -> bool:
        """Whether it has elements that a kernel can compute with, in `dtype` if there is one.

        A subclass, such as a matrix or a quantity with units, has rules of its own.
        """
        own = self.data.dtype
        is_subclass = isinstance(self.source, np.ndarray) and type(self.source) is not np.ndarray
        if (is_subclass and not self.is_masked) or 0 in self.data.shape or not _is_number(own):
            return False
        return dtype is None or (_is_number(dtype) and np.can_cast(own, dtype, "same_kind"))


def _unmasked(x: Any) -> Any:
    return np.asarray(x)


def _is_number(dtype: DType) -> bool:
    return dtype.char not in "gG" if dtype.kind in "biufc" else dtype.name == "bfloat16"


def blockwise(function: Callable[..., Any], x: Any, *others: Any, dtype: DType) -> Any:
    """An elementwise function of arrays, or of each chunk of Dask arrays."""
    if not hasattr(x, "map_blocks"):
        return function(x, *others)
    empty = (np.empty((0,) * x.ndim, own.dtype) for own in (x, *others))
    return x.map_blocks(function, *others, meta=function(*empty).astype(dtype))


def as_axis(axis: Any) -> int | None:
    """A cache would take True or 1.0 for 1, which NumPy refuses."""
    if isinstance(axis, bool | np.bool_):
        raise BadType("an axis should be an integer, not a bool")
    return None if axis is None else operator.index(axis)


def stand_in(rank: int, dtype: DType) -> Any:
    """NumPy's function on this tells the type of its result, or raises NumPy's own error."""
    return np.ones((1,) * rank, dtype)


def left_to_numpy(name: str, given: Sequence[Any], options: Mapping[str, Any], exact: bool) -> Any:
    """For a call that no kernel serves. Of `given`, those that are `Given` are its arrays."""
    if exact and all(0 not in x.data.shape for x in given if isinstance(x, Given)):
        raise BadType(
            f"{name} cannot be exact here, since NumPy computes it: exact=True needs a plain,"
            " masked or Dask array of at most 64-bit numbers, and no dtype of a lower kind"
        )
    return getattr(np, name)(*(x.source if isinstance(x, Given) else x for x in given), **options)


def checked_out(out: Any) -> Any:
    if out is not None and not isinstance(out, np.ndarray):
        raise BadType(f"out should be a NumPy array, not a {type(out).__name__}")
    return out


def delivered(result: Any, out: Any) -> Any:
    """A scalar in place of an array of no axes; or `out`, once it holds the result."""
    if out is None:
        return result[()] if isinstance(result, np.ndarray) and not result.ndim else result
    if out.shape != result.shape:
        raise BadValue(f"out has the shape {out.shape}, but the result has {result.shape}")
    out[...] = result
    return out


def for_user(result: Any) -> Any:
    """A Dask array gets the class of the backend that is in use."""
    return result if isinstance(result, np.ndarray) else late("operands").as_result(result)


def with_mask(result: Any, mask: Any, dtype: DType) -> Any:
    if mask is None:
        return blockwise(np.ma.masked_array, result, dtype=dtype)
    return blockwise(np.ma.masked_array, result, mask, dtype=dtype)
