"""From what a user passes to the arrays that a function takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from splitred.errors import BadArgument, Unsupported
from splitred.ir import Array, Function, ScalarType, Type
from splitred.ir.arithmetic import integer_range, round_to, wrap
from splitred.ir.types import shapes_agree

Results = Any  # one array, or a tuple of them


def checked_arguments(function: Function, given: Sequence[Any]) -> list[Array]:
    """Arrays of exactly the function's types. They may be views of what was given."""
    types = function.arg_types
    for type_ in types + function.result_types:
        if not type_.is_modelled:
            raise Unsupported(
                f"cannot execute @{function.symbol}: it has a {type_}", function.place
            )
    if len(given) != len(types):
        raise BadArgument(
            f"@{function.symbol} takes {len(types)} argument(s), {list(types)}, not {len(given)}"
        )
    return [_checked(n, value, type_) for n, (value, type_) in enumerate(zip(given, types))]


def as_results(arrays: Sequence[Array]) -> Results:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _checked(position: int, value: Any, type_: Type) -> Array:
    element = type_.element
    try:
        array = _as_array(value, element)
    except (TypeError, ValueError, RuntimeError, BufferError, OverflowError) as error:
        raise BadArgument(f"argument {position} should be a {type_}: {error}") from None
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype.kind == "u":  # integers are signless
        array = array.view(f"i{array.itemsize}")
    if array.dtype != element.dtype or not shapes_agree(type_.shape, array.shape):
        raise BadArgument(
            f"argument {position} should be a {type_} ({element.dtype}),"
            f" but has dtype {np.asarray(value).dtype} and shape {array.shape}"
        )
    is_odd_width = element.is_integer and 1 < element.bits < 8 * array.itemsize
    return wrap(array, element) if is_odd_width else array


def _as_array(value: Any, element: ScalarType) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if isinstance(value, int | float | complex | list | tuple):
        return _from_python(np.asarray(value), element)
    return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(value)


def _from_python(numbers: Array, element: ScalarType) -> Array:
    """Python's numbers have no width of their own, so they take the argument's."""
    kinds = {"float": "biuf", "complex": "biufc"}.get(element.kind, "biu")
    if numbers.size and numbers.dtype.kind not in kinds:
        raise TypeError(f"these are not {element} values")
    if not element.is_integer:
        with np.errstate(all="ignore"):
            return round_to(
                numbers.astype(complex if element.kind == "complex" else float), element
            )
    low, high = integer_range(element)[0], integer_range(element, is_signed=False)[1]
    if numbers.size and not low <= int(numbers.min()) <= int(numbers.max()) <= high:
        raise ValueError(f"a value does not fit in {element}")
    return np.asarray(wrap(numbers.astype(np.int64), element))
