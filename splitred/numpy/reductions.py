"""A call of one of NumPy's reductions, as a request for a kernel. `signatures.py` names them."""

from __future__ import annotations

import math
import warnings
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from splitred.arrays.functions import reduce_runner
from splitred.arrays.requests import Extras, Options
from splitred.arrays.runners import Call
from splitred.arrays.stored import Signature, kinds_of, signature_of
from splitred.builders.labels import broadcast_labels
from splitred.limits import CACHED_CALLS
from splitred.numpy.arrays import (
    DType,
    Given,
    as_axis,
    blockwise,
    checked_out,
    delivered,
    for_user,
    left_to_numpy,
    stand_in,
    with_mask,
)
from splitred.numpy.errors import BadValue

_DEFAULTS = {"keepdims": False, "where": True}  # the others are None
_ROUNDING = "sum", "prod", "mean", "var", "std"  # these take a dtype
_SPREADS = "var", "std"
_MOMENTS = "mean", *_SPREADS
_POSITIONS = "argmax", "argmin"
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
    options = {key: x for key, x in options.items() if x is not _DEFAULTS.get(key)}
    given, out = Given.of(a), checked_out(options.get("out"))
    dtype = np.dtype(options["dtype"]) if "dtype" in options else None
    if not given.has_kernel(dtype) or not _suits(name, given.data, dtype):
        return left_to_numpy(name, [given], options, exact)
    x, others, axis = given.data, _other_operands(given, options), options.get("axis")
    spelling = _Spelling(
        name,
        x.dtype,
        x.ndim,
        tuple(map(as_axis, axis)) if isinstance(axis, tuple) else as_axis(axis),
        dtype,
        tuple([(key, own.dtype) for key, own in others.items()]),
        given.is_masked,
        None if out is None else out.dtype,
    )
    if "initial" in others:  # NumPy converts it straight from what the user wrote
        others["initial"] = np.array(options["initial"], _types(spelling)[0])
    arrays = x, *others.values()
    signatures, keeps = tuple(map(signature_of, arrays)), bool(options.get("keepdims"))
    plan = _plan(spelling, signatures, keeps, _ddof(options), bool(exact), threads)
    found = plan.call(arrays)
    result, is_empty = map(for_user, found) if isinstance(found, tuple) else (for_user(found), None)
    result = result.astype(plan.result) if plan.converts else result
    if spelling.family in _POSITIONS:
        result = _positions(name, result, is_empty)
    elif given.is_masked:
        result = with_mask(result, is_empty, plan.result)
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
    if "correction" in options and options["ddof"] != 0:
        raise BadValue("ddof and correction can't be provided simultaneously.")
    return float(options.get("correction", options.get("ddof", 0)))


def _other_operands(given: Given, options: dict[str, Any]) -> dict[str, Any]:
    others = {} if given.mask is None else {"mask": given.mask}
    if "where" in options:
        where = options["where"]
        others["where"] = Given.of(
            where if hasattr(where, "dtype") else np.array(where, bool), 1
        ).data
    if "mean" in options:
        mean = options["mean"]
        if type(mean) in (int, float, complex):
            mean = np.array(mean, np.result_type(given.data.dtype, mean, 0.0))
        others["mean"] = Given.of(mean, 2).data
    if "initial" in options:
        if np.ndim(options["initial"]):
            raise BadValue("initial should be one number, not an array")
        others["initial"] = np.ones((), bool)
    return others


@lru_cache(CACHED_CALLS)
def _types(spelling: _Spelling) -> tuple[DType, DType]:
    """The type to compute in, and the result's."""
    name, element, rank, axis, dtype, others, is_masked, out = spelling
    x, function = stand_in(rank, element), getattr(np, name)
    options = {key: stand_in(0, own) for key, own in others if key != "mask"}
    options |= {"axis": axis} if dtype is None else {"axis": axis, "dtype": dtype}
    if is_masked:
        x = np.ma.masked_array(x, False if "mask" in dict(others) else np.ma.nomask)
    result = function(x, **options)
    if out is not None:
        function(x, **options, out=stand_in(result.ndim, out))
    if spelling.family not in _ROUNDING or dtype is not None:
        return (element if dtype is None else dtype).newbyteorder("="), result.dtype
    wider = [dict(others).get("mean", element), *[out] * (out is not None and out.char in "fdFD")]
    is_integer = result.dtype.kind in "iu"
    computed = result.dtype if is_integer else np.result_type(result.dtype, element, *wider)
    return computed, result.dtype if out is None else _result_in(spelling.family, computed)


def _result_in(family: str, computed: DType) -> DType:
    """The type of a kernel's result."""
    if family in _POSITIONS or family in ("any", "all"):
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
    shapes, names = [own[0] for own in signatures], tuple(key for key, _ in spelling.others)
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
    dtype = np.dtype(bool) if family in ("any", "all") else computed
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
    if is_empty is None or spelling.is_masked or not is_empty.any():
        return None
    return "Mean of empty slice" if spelling.family == "mean" else _NO_FREEDOM
