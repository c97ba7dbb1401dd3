"""NumPy's signatures. Each function here makes those of NumPy's that share one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from splitred.numpy.cumulative import accumulated
from splitred.numpy.errors import with_numpy_errors
from splitred.numpy.reductions import reduced

Function = Callable[..., Any]
_EXACT = {
    "sum": "With `exact=True`, each result is correctly rounded.",
    "mean": "With `exact=True`, no order of summation changes a bit.",
}


def _named(function: Function, name: str) -> Function:
    family = name.removeprefix("nan")
    skipping = ", which skips NaN without a copy" * (name != family)
    exact = _EXACT.get(family, "`exact=True` changes nothing, or is refused if the result rounds.")
    function.__name__ = function.__qualname__ = name
    function.__module__ = "splitred.numpy"
    function.__doc__ = (
        f"`np.{name}` as native code{skipping}.\n\n"
        "Its arguments, result types and errors are NumPy's. Masked elements are skipped, and a\n"
        "Dask array gives a lazy result. `threads` limits the threads, and changes no bit.\n"
        f"{exact}"
    )
    return with_numpy_errors(function)


def total(name: str) -> Function:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
        *,
        exact: bool = False,
        threads: int | None = None,
    ) -> Any:
        return reduced(
            name,
            a,
            exact,
            threads,
            axis=axis,
            dtype=dtype,
            out=out,
            keepdims=keepdims,
            initial=initial,
            where=where,
        )

    return _named(function, name)


def average(name: str) -> Function:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
        exact: bool = False,
        threads: int | None = None,
    ) -> Any:
        return reduced(
            name, a, exact, threads, axis=axis, dtype=dtype, out=out, keepdims=keepdims, where=where
        )

    return _named(function, name)


def spread(name: str) -> Function:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
        exact: bool = False,
        threads: int | None = None,
    ) -> Any:
        return reduced(
            name,
            a,
            exact,
            threads,
            axis=axis,
            dtype=dtype,
            out=out,
            ddof=ddof,
            keepdims=keepdims,
            where=where,
            mean=mean,
            correction=correction,
        )

    return _named(function, name)


def extremum(name: str) -> Function:
    def function(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
        *,
        exact: bool = False,
        threads: int | None = None,
    ) -> Any:
        return reduced(
            name,
            a,
            exact,
            threads,
            axis=axis,
            out=out,
            keepdims=keepdims,
            initial=initial,
            where=where,
        )

    return _named(function, name)


def position(name: str) -> Function:
    def function(
        a: Any,
        axis: Any = None,
        out: Any = None,
        *,
        keepdims: bool = False,
        exact: bool = False,
        threads: int | None = None,
    ) -> Any:
        return reduced(name, a, exact, threads, axis=axis, out=out, keepdims=keepdims)

    return _named(function, name)


def truth(name: str) -> Function:
    def function(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
        exact: bool = False,
        threads: int | None = None,
    ) -> Any:
        return reduced(name, a, exact, threads, axis=axis, out=out, keepdims=keepdims, where=where)

    return _named(function, name)


def cumulative(name: str) -> Function:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        *,
        exact: bool = False,
        threads: int | None = None,
    ) -> Any:
        return accumulated(name, a, axis, dtype, out, exact, threads)

    return _named(function, name)
