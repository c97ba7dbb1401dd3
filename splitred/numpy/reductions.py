"""A call of one of NumPy's reductions, as a request for a kernel. `signatures.py` names them."""

from __future__ import annotations

import inspect
import math
import warnings
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from splitred.arrays.functions import reduce_runner
from splitred.arrays.requests import Extras, Options
from splitred.arrays.runners import Call, late
from splitred.arrays.stored import Signature, kinds_of, signature_of
from splitred.builders.labels import broadcast_labels
from splitred.limits import CACHED_CALLS
from splitred.numpy.arrays import (
    Given,
    blockwise,
    checked_out,
    delivered,
    for_user,
    left_to_numpy,
    may_be_out_of_range,
    with_mask,
)
from splitred.numpy.errors import BadValue
from splitred.numpy.types import DType, as_axis, numpy_result_type, promoted_by_out, stand_in

_DEFAULTS = {"keepdims": False, "where": True}  # the others are None
_UNSET = inspect.signature(np.sum).parameters["initial"].default  # wrappers pass it on
_SPREADS = "var", "std"
_MOMENTS = "mean", *_SPREADS
_POSITIONS = "argmax", "argmin"
_TRUTHS = "any", "all"
_NO_FREEDOM = "Degrees of freedom <= 0 for slice."
_ALL_NAN = "All-NaN slice encountered"


class _Spelling(NamedTuple):
    """All that decides NumPy's result type and its errors, but for the extents."""

    name: str
    element: DType
    rank: int
    axis: Any
    dtype: DType | None
    others: tuple[tuple[str, DType], ...]  # each further operand's keyword and type
    has_initial: bool
    is_masked: bool
    out: DType | None

    @property
    def family(self) -> str:
        return self.name.removeprefix("nan")


class _Plan(NamedTuple):
    call: Call
    result: DType
    converts: bool  # whether the kernel's result has another type
    warning: str | None  # for every call


def reduced(name: str, a: Any, exact: bool, threads: int | None, **options: Any) -> Any:
    """`options` are NumPy's. Only those that the user set are passed on to it."""
    options = {
        key: x for key, x in options.items() if x is not _DEFAULTS.get(key) and x is not _UNSET
    }
    given, out = Given.of(a, method=name), checked_out(options.get("out"))
    dtype = np.dtype(options["dtype"]) if "dtype" in options else None
    if not given.has_kernel(dtype) or not _suits(name, given.data, dtype):
        return left_to_numpy(name, [given], options, exact)
    x, others, axis = given.data, _other_operands(a, given, options), options.get("axis")
    spelling = _Spelling(
        name,
        x.dtype,
        x.ndim,
        tuple(map(as_axis, axis)) if isinstance(axis, tuple) else as_axis(axis),
        dtype,
        tuple([(key, own.dtype) for key, own in others.items()]),
        "initial" in options,
        given.is_masked,
        None if out is None else out.dtype,
    )
    if spelling.has_initial:
        others["initial"] = _one_number(options["initial"], _types(spelling)[0])
    arrays = x, *others.values()
    signatures, keeps = tuple(map(signature_of, arrays)), bool(options.get("keepdims"))
    plan = _plan(spelling, signatures, keeps, _ddof(options), bool(exact), threads)
    found = plan.call(arrays)
    result, is_empty = map(for_user, found) if isinstance(found, tuple) else (for_user(found), None)
    if spelling.family == "prod" and may_be_out_of_range(result):
        return left_to_numpy(name, [given], options, exact)
    result = result.astype(plan.result) if plan.converts else result
    if spelling.family in _POSITIONS:
        result = _positions(name, result, is_empty)
    elif given.is_masked:
        result = with_mask(result, None if given.mask is None else is_empty, plan.result)
    if message := plan.warning or _warning(spelling, result, is_empty):
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return delivered(result, out)


def _suits(name: str, x: Any, dtype: DType | None) -> bool:
    """NumPy also averages in integers, and gives a variance as a complex number."""
    if name.endswith(("max", "min")):  # no merge is derived for complex ones, and chunks need one
        return x.dtype.kind != "c" or not hasattr(x, "chunks")
    if dtype is None or not name.endswith(_MOMENTS):
        return True
    return dtype.kind not in ("biuc" if name.endswith(_SPREADS) else "biu")


def _ddof(options: dict[str, Any]) -> float:
    if "correction" in options and options.get("ddof", 0) != 0:
        raise BadValue("ddof and correction can't be provided simultaneously.")
    return float(options.get("correction", options.get("ddof", 0)))


def _other_operands(a: Any, given: Given, options: dict[str, Any]) -> dict[str, Any]:
    others = {} if given.mask is None else {"mask": given.mask}
    for position, key in enumerate(("where", "mean"), 1):
        if (own := options.get(key)) is None:
            continue
        if key == "where" and not hasattr(own, "dtype"):
            own = np.array(own, bool)
        elif type(own) in (int, float, complex):
            own = np.array(own, np.result_type(given.data.dtype, own, 0.0))
        elif type(own) is not np.ndarray:
            _require_aligned(key, own, a)
        others[key] = Given.of(own, position).data
    return others


def _require_aligned(key: str, operand: Any, a: Any) -> None:
    names, whole = (late("operands").dimension_names(x) or () for x in (operand, a))
    if names and names != whole[-len(names) :]:
        raise BadValue(
            f"{key} has the dimensions {names}, but axes are matched by position and not by name;"
            f" pass {key}.broadcast_like(array).transpose(*array.dims).data"
        )


def _one_number(initial: Any, dtype: DType) -> Any:
    if np.ndim(initial):
        raise BadValue("initial should be one number, not an array")
    return np.array(initial, dtype)


@lru_cache(CACHED_CALLS)
def _types(spelling: _Spelling) -> tuple[DType, DType]:
    """The type to compute in, and the result's."""
    name, element, rank, axis, dtype, others, has_initial, is_masked, out = spelling
    x, options = stand_in(rank, element), {key: stand_in(0, own) for key, own in others}
    has_mask = options.pop("mask", None) is not None
    options |= {"axis": axis} | ({} if dtype is None else {"dtype": dtype})
    options |= {"initial": 1} if has_initial else {}
    x = np.ma.masked_array(x, False if has_mask else np.ma.nomask) if is_masked else x
    result = numpy_result_type(name, [x], options, out)
    if dtype is not None or spelling.family in _POSITIONS + _TRUTHS:
        return (element if dtype is None else dtype).newbyteorder("="), result
    # A variance of complex numbers is real, so its elements' type counts too.
    inputs = [element, dict(others).get("mean", element)] if result.kind not in "iu" else []
    computed = promoted_by_out(np.result_type(result, *inputs), out)
    return computed, result if out is None else _result_in(spelling.family, computed)


def _result_in(family: str, computed: DType) -> DType:
    """The type of a kernel's result."""
    if family in _POSITIONS + _TRUTHS:
        return np.dtype(np.int64 if family in _POSITIONS else bool)
    return (
        np.dtype(computed.char.lower()) if family in _SPREADS and computed.kind == "c" else computed
    )


@lru_cache(CACHED_CALLS)
def _plan(
    spelling: _Spelling,
    signatures: tuple[Signature, ...],
    keeps: bool,
    ddof: float,
    exact: bool,
    threads: int | None,
) -> _Plan:
    (computed, result), family = _types(spelling), spelling.family
    shapes = [own[0] for own in signatures]
    names = (*dict(spelling.others), *["initial"] * spelling.has_initial)
    shape, axis = shapes[0], spelling.axis
    for key, own in zip(names, shapes[1:]):
        if len(own) > len(shape) or any(n not in (1, m) for n, m in zip(own[::-1], shape[::-1])):
            raise BadValue(f"{key} has the shape {own}, which does not broadcast to {shape}")
    axes = (
        normalize_axis_tuple(axis, len(shape)) if shape and axis is not None else range(len(shape))
    )
    kept = tuple(n for n in range(len(shape)) if n not in axes)
    name = family if spelling.element.kind in "biu" else spelling.name
    may_skip = name != family or "where" in names
    flags_empty = "mask" in names or (may_skip and family in _MOMENTS)
    dtype = np.dtype(bool) if family in _TRUTHS else computed
    options = Options(dtype, threads, False, exact, Extras(names, ddof, flags_empty))
    inputs = tuple(broadcast_labels(own, shape) for own in shapes)
    kinds = kinds_of(signatures, follows_memory=True)
    runner, output = reduce_runner(name, kinds, inputs, kept, frozenset(), options)
    final = tuple([1 if n in axes else shape[n] for n in range(len(shape)) if keeps or n in kept])
    call = runner.call(shapes, None if output == kept and len(final) == len(kept) else final)
    is_short = family in _SPREADS and not flags_empty and ddof >= math.prod(shape[n] for n in axes)
    converts = result != _result_in(family, computed)
    return _Plan(call, result, converts, _NO_FREEDOM if is_short else None)


def _positions(name: str, found: Any, is_masked: Any) -> Any:
    """As in NumPy, a slice that is all masked gives 0, and one that is all NaN is an error."""
    if not name.startswith("nan"):
        return found
    masks = [] if is_masked is None else [is_masked]
    return blockwise(_found, found, *masks, dtype=np.dtype(np.int64))


def _found(positions: Any, is_masked: Any = None) -> Any:
    positions = positions if is_masked is None else np.where(is_masked, 0, positions)
    if (positions < 0).any():
        raise BadValue(_ALL_NAN)
    return positions


def _warning(spelling: _Spelling, result: Any, is_empty: Any) -> str | None:
    """A result that is lazy or on a GPU is not waited for, and a masked one tells by its mask."""
    if not isinstance(result, np.ndarray):
        return None
    if spelling.name in ("nanmax", "nanmin"):
        return _ALL_NAN if (result != result).any() else None
    if is_empty is None or "mask" in dict(spelling.others) or not is_empty.any():
        return None
    return "Mean of empty slice" if spelling.family == "mean" else _NO_FREEDOM
