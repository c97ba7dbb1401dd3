"""A Python function as a black box."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from splitred.errors import BadArgument, Trap
from splitred.ir import Array, Function, Type
from splitred.reference.arguments import checked_argument
from splitred.reference.arrays import as_array
from splitred.verify.probes import Probe
from splitred.verify.signatures import buffer_arguments, output_types

_MAX_MESSAGE = 300


class PythonKernel:
    """It gets copies, so it may overwrite its arguments. `original` gives the types."""

    name = "the function"
    has_junk = False
    landmarks: tuple[int, ...] = ()

    def __init__(self, function: Callable[..., Any], original: Function) -> None:
        self.function, self.original = function, original

    def __call__(self, probe: Probe, shapes: Sequence[tuple[int, ...]]) -> list[Array] | Trap:
        copies = [np.array(argument, order="C") for argument in probe.arguments]
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                returned = self.function(*copies)
        except Exception as error:
            return _raised(error)
        types = output_types(self.original)
        results = _listed(returned, len(types))
        if len(results) == len(self.original.result_types):  # it wrote into its memrefs
            results += [copies[n] for n in buffer_arguments(self.original)]
        if len(results) != len(types):
            count = "None" if returned is None else f"{len(results)} result(s)"
            stated = list(self.original.result_types)
            return Trap(f"it returned {count}, but the program returns {len(stated)}: {stated}")
        try:
            return list(map(_checked, range(len(types)), results, types))
        except Trap as trap:
            return trap


def _raised(error: Exception) -> Trap:
    """With the place in the function itself, unless the call never got there."""
    frames = traceback.extract_tb(error.__traceback__, limit=2)[1:]
    place = "".join(f" at {Path(own.filename).name}:{own.lineno}" for own in frames)
    return Trap(f"it raised {type(error).__name__}{place}: {str(error)[:_MAX_MESSAGE]}")


def _listed(returned: Any, expected: int) -> list[Any]:
    """A list holds the results, unless it is the one result's elements."""
    if isinstance(returned, list) and expected == 1:
        return list(returned) if len(returned) == 1 and hasattr(returned[0], "ndim") else [returned]
    if isinstance(returned, tuple | list):
        return list(returned)
    return [] if returned is None else [returned]


def _checked(n: int, result: Any, type_: Type) -> Array:
    """A copy, since a kernel may use one buffer for the results of every call."""
    try:
        array = as_array(result, n)
    except BadArgument as error:
        raise BadArgument(f"the function's result {error.message.partition(' ')[2]}") from None
    try:
        return np.array(checked_argument(n, result, type_))
    except BadArgument:
        raise Trap(
            f"out{n} should be a {type_} ({type_.element.dtype}),"
            f" but has dtype {array.dtype} and shape {array.shape}"
        ) from None
