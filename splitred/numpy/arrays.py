"""Arrays on their way in and out, and the calls that are left to NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from splitred.arrays.runners import late
from splitred.numpy.errors import BadType, BadValue
from splitred.numpy.types import DType, is_number


class Given(NamedTuple):
    """A user's array."""

    data: Any  # as a kernel takes it
    source: Any  # as NumPy takes it
    has_own_rules: bool = False  # as a matrix, a quantity with units or a pandas column has
    is_masked: bool = False
    mask: Any = None  # None also for a masked array that has no mask

    @staticmethod
    def of(a: Any, position: int = 0, method: str = "") -> Given:
        """NumPy's function would call that `method` of a pandas or xarray object."""
        if type(a) is np.ndarray:
            return Given(a, a)
        operands = late("operands")
        source = operands.unlabelled(a)
        if not isinstance(getattr(source, "_meta", source), np.ma.MaskedArray):
            data = operands.as_operand(source, position, None)
            if isinstance(a, np.ndarray):
                is_subclass = type(a) is not np.memmap
                return Given(data, a if is_subclass else data, is_subclass)
            is_wrapper = source is not a or isinstance(data, np.ndarray)
            if is_wrapper and hasattr(type(a), method) and hasattr(type(a), "__array_ufunc__"):
                return Given(data, a, has_own_rules=True)
            return Given(data, data if isinstance(data, np.ndarray) else source)
        data = operands.as_operand(
            blockwise(np.asarray, source, dtype=source.dtype), position, None
        )
        if isinstance(source, np.ndarray) and np.ma.getmask(source) is np.ma.nomask:
            return Given(data, source, is_masked=True)
        mask = blockwise(np.ma.getmaskarray, source, dtype=np.dtype(bool))
        return Given(data, source, is_masked=True, mask=operands.as_operand(mask, position, None))

    def has_kernel(self, dtype: DType | None) -> bool:
        """Whether it has elements that a kernel can compute with, in `dtype` if there is one."""
        own = self.data.dtype
        if self.has_own_rules or 0 in self.data.shape or not is_number(own):
            return False
        return dtype is None or (is_number(dtype) and np.can_cast(own, dtype, "same_kind"))


def blockwise(function: Callable[..., Any], x: Any, *others: Any, dtype: DType) -> Any:
    """An elementwise function of arrays, or of each chunk of Dask arrays."""
    if not hasattr(x, "map_blocks"):
        return function(x, *others)
    empty = (np.zeros((0,) * x.ndim, own.dtype) for own in (x, *others))
    return x.map_blocks(function, *others, meta=function(*empty).astype(dtype))


def may_be_out_of_range(products: Any) -> bool:
    """Whether a partial of one of them may have overflowed or underflowed.

    The loop in order may do neither: in two lanes, 2, 0.5, 2, 0.5, ... becomes infinity times 0.
    """
    if not isinstance(products, np.ndarray) or products.dtype.kind in "biu":
        return False
    return not (np.isfinite(products).all() and products.all())


def left_to_numpy(name: str, given: Sequence[Any], options: Mapping[str, Any], exact: bool) -> Any:
    """For a call that no kernel serves. Of `given`, those that are `Given` are its arrays."""
    if exact and all(0 not in x.data.shape for x in given if isinstance(x, Given)):
        raise BadType(
            f"{name} cannot be exact here, since NumPy computes it: exact=True needs a NumPy,"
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
