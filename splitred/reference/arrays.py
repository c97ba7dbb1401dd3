"""From whatever a user passes as an array to a NumPy array. Every entry point reads through here.

Other libraries' arrays are known by their attributes, so that none of them is imported.
"""

from __future__ import annotations

from array import ArrayType
from collections.abc import Sequence
from typing import Any

import numpy as np

from splitred.errors import BadArgument
from splitred.ir import Array
from splitred.reference.dlpack import from_dlpack

_NUMBERS = int, float, complex, np.generic
_FLAT_SEQUENCES = str, bytes, bytearray, memoryview, range, ArrayType  # these hold no arrays


def as_array(given: Any, position: int | str) -> Array:
    """A plain array in memory, which may be a view. `position` is the argument's, for errors."""
    try:
        return np.asarray(_plain(given, position))
    except (TypeError, ValueError, RuntimeError, BufferError, OverflowError) as error:
        raise BadArgument(
            f"argument {position}: cannot read a {type(given).__name__} as an array: {error}"
        ) from None


def dimension_names(given: Any) -> tuple[Any, ...] | None:
    """Those of an xarray `DataArray` or `Variable`."""
    names = getattr(given, "dims", None)
    return names if isinstance(names, tuple) and hasattr(type(given), "data") else None


def unlabelled(given: Any) -> Any:
    """The array inside a `DataArray`, which may be lazy or on a GPU."""
    return given if dimension_names(given) is None else given.data


def is_lazy(given: Any) -> bool:
    """Whether it is a Dask array, of any backend."""
    return hasattr(type(given), "__dask_graph__") and hasattr(type(given), "numblocks")


def _plain(given: Any, position: int | str) -> Any:
    """A plain array, a number, or nested sequences of those."""
    if type(given) is np.ndarray or isinstance(given, _NUMBERS):
        return given
    if isinstance(given, Sequence) and not isinstance(given, _FLAT_SEQUENCES):
        is_flat = all(issubclass(kind, _NUMBERS) for kind in set(map(type, given)))
        return given if is_flat else [_plain(item, position) for item in given]
    given = unlabelled(given)
    if is_lazy(given):
        return _plain(given.compute(), position)
    _require_unmasked(given, position)
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        return from_dlpack(given)
    array = np.asanyarray(given)  # `__array__` may give a masked one, as netCDF4's does
    _require_unmasked(array, position)
    return np.asarray(array)


def _require_unmasked(array: Any, position: int | str) -> None:
    mask = getattr(array, "mask", None)
    if isinstance(mask, np.ndarray | np.bool_) and mask.any():
        raise BadArgument(
            f"argument {position} has masked elements, and its mask would be ignored;"
            " replace them with np.ma.filled(x, value), or drop them with x.compressed()"
        )
