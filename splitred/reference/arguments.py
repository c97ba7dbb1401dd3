"""From what a user passes to the arrays that a function takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from splitred.errors import BadArgument, Unsupported
from splitred.ir import Array, Function, ScalarType, Type
from splitred.ir.arithmetic import from_bits, integer_range, round_to, wrap
from splitred.ir.types import shapes_agree, type_of_dtype
from splitred.reference.arrays import as_array

Results = Any  # one array, or a tuple of them


def checked_arguments(function: Function, given: Sequence[Any]) -> list[Array]:
    """Arrays of exactly the function's types. They may be views of what was given."""
    require_count(function, given)
    return list(map(checked_argument, range(len(given)), given, function.arg_types))


def require_count(function: Function, given: Sequence[Any]) -> None:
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


def as_results(arrays: Sequence[Array]) -> Results:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def as_tuple(results: Results) -> tuple[Array, ...]:
    return results if isinstance(results, tuple) else (results,)


def checked_argument(position: int, value: Any, type_: Type) -> Array:
    element, array = type_.element, as_array(value, position)
    if isinstance(value, int | float | complex | list | tuple) and not isinstance(
        value, np.generic
    ):
        try:
            array = _from_python(array, element)
        except (TypeError, ValueError) as error:
            raise BadArgument(f"argument {position} should be a {type_}: {error}") from None
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    require_fit(position, array.dtype, array.shape, type_)
    array = array.view(element.dtype) if array.dtype.kind == "u" else array
    if element.saturates:  # as in native code, the spare bits do not count
        return from_bits(array.view(np.uint8), element)
    is_odd_width = element.is_integer and 1 < element.bits < 8 * array.itemsize
    return wrap(array, element) if is_odd_width else array


def require_fit(position: int, dtype: np.dtype[Any], shape: tuple[int, ...], type_: Type) -> None:
    signless = np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" else dtype
    if signless != type_.element.dtype or not shapes_agree(type_.shape, shape):
        raise BadArgument(
            f"argument {position} should be a {type_} ({type_.element.dtype}),"
            f" but has dtype {dtype} and shape {shape}"
        )


def _from_python(numbers: Array, element: ScalarType) -> Array:
    """Python's numbers have no width of their own, so they take the argument's."""
    kinds = {"float": "biuf", "complex": "biufc"}.get(element.kind, "biu")
    is_float = type_of_dtype(numbers.dtype).kind == "float"  # NumPy gives bf16 no such kind
    if numbers.size and ("f" if is_float else numbers.dtype.kind) not in kinds:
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
