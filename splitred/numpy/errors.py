"""Errors that are both NumPy's and splitred's, so that either `except` clause catches them."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from numpy.exceptions import AxisError

from splitred.errors import BadArgument, Error


class BadValue(BadArgument, ValueError):
    pass


class BadType(BadArgument, TypeError):
    pass


class BadAxis(BadArgument, AxisError):
    pass


class OutOfRange(BadArgument, OverflowError):
    pass


# The first row that fits counts.
_CLASSES: dict[type[Exception], type[BadArgument]] = {
    AxisError: BadAxis,
    TypeError: BadType,
    OverflowError: OutOfRange,
    ValueError: BadValue,
    BadArgument: BadValue,
}
_P = ParamSpec("_P")


def with_numpy_errors(function: Callable[_P, Any]) -> Callable[_P, Any]:
    caught = tuple(_CLASSES)

    @wraps(function)
    def converting(*args: _P.args, **options: _P.kwargs) -> Any:
        try:
            return function(*args, **options)
        except caught as error:
            raise _as_both(error) from None

    return converting


def _as_both(error: Exception) -> Error:
    both = next(own for kind, own in _CLASSES.items() if isinstance(error, kind))(str(error))
    if isinstance(error, AxisError) and isinstance(both, AxisError):
        both.axis, both.ndim = error.axis, error.ndim
    return both
