"""`cumsum`, `cumprod` and their nan- forms, as scans."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from splitred.arrays.functions import einsum
from splitred.arrays.runners import late
from splitred.limits import CACHED_CALLS
from splitred.numpy.arrays import (
    Given,
    checked_out,
    delivered,
    for_user,
    left_to_numpy,
    may_be_out_of_range,
    with_mask,
)
from splitred.numpy.errors import BadValue
from splitred.numpy.types import DType, as_axis, numpy_result_type, promoted_by_out, stand_in

# Adding to -0 changes no number, where +0 would change -0.
_STEPS = {"cumsum": (np.add, -0.0), "cumprod": (np.multiply, 1)}


def accumulated(
    name: str, a: Any, axis: Any, dtype: Any, out: Any, exact: bool, threads: int | None
) -> Any:
    whole, options = Given.of(a, method=name), {"axis": axis, "dtype": dtype, "out": out}
    out, dtype = checked_out(out), None if dtype is None else np.dtype(dtype)
    if not whole.has_kernel(dtype):
        return left_to_numpy(name, [whole], options, exact)
    given, axis, x = whole, as_axis(axis), whole.data
    result = _result_type(name, x.ndim, x.dtype, axis, dtype, None if out is None else out.dtype)
    if exact and result.kind not in "biu":
        raise BadValue(f"{name} cannot be exact; of floats, only sums and means can")
    if axis is None or not x.ndim:
        given, axis = Given.of(given.source.reshape(-1)), 0
    arrays = [given.data] if given.mask is None else [given.data, given.mask]
    ufunc, neutral = _STEPS[name.removeprefix("nan")]
    state = np.dtype("f4") if result.kind in "fV" and result.itemsize < 4 else result
    start, skips_nan = np.array(neutral).astype(state), name.startswith("nan")

    def step(total: Any, element: Any, is_masked: Any = None) -> Any:
        term = element.astype(result).astype(state)
        if skips_nan and x.dtype.kind not in "biu":
            term = np.where(element == element, term, abs(start)[()])
        return ufunc(total, term if is_masked is None else np.where(is_masked, start[()], term))

    found = late("loops").scan(step, start, *arrays, axis=axis, threads=threads)
    is_product = ufunc is np.multiply and isinstance(found, np.ndarray)
    if is_product and may_be_out_of_range(found.swapaxes(0, axis)[-1:]):
        return left_to_numpy(name, [whole], options, exact)
    found = found if state == result else einsum("...->...", found, dtype=result, threads=threads)
    if given.is_masked:
        found = with_mask(found, None if given.mask is None else for_user(arrays[1].copy()), result)
    return delivered(found, out)


@lru_cache(CACHED_CALLS)
def _result_type(
    name: str, rank: int, element: DType, axis: int | None, dtype: DType | None, out: DType | None
) -> DType:
    own = numpy_result_type(name, [stand_in(rank, element)], {"axis": axis, "dtype": dtype}, out)
    return promoted_by_out(own, out) if dtype is None else own
