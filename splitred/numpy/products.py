"""`einsum`, `dot` and `matmul`, each as a call of `sr.einsum`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from string import ascii_letters
from typing import Any

import numpy as np

from splitred.arrays import functions
from splitred.builders.subscripts import spell_sublists
from splitred.limits import CACHED_CALLS
from splitred.numpy.arrays import Given, checked_out, delivered, left_to_numpy
from splitred.numpy.errors import BadValue, with_numpy_errors
from splitred.numpy.types import DType, numpy_result_type, promoted_by_out, stand_in


@with_numpy_errors
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: str = "safe",
    optimize: Any = False,
    exact: bool = False,
    threads: int | None = None,
) -> Any:
    """`np.einsum` as native code. It chooses its own order of contraction, and ignores `optimize`.

    With `exact=True`, each result of one or two operands is correctly rounded.

    >>> snp.einsum("ij,j->i", [[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    if len(operands) < 2:
        raise BadValue("einsum takes subscripts and at least one operand")
    pattern, *arrays = operands
    if not isinstance(pattern, str):
        paired = len(operands) // 2 * 2
        pattern = spell_sublists(operands[1::2], *operands[paired:])
        arrays = list(operands[:paired:2])
    given = [Given.of(x, n) for n, x in enumerate(arrays)]
    options = {"dtype": dtype, "order": order, "casting": casting}
    return _product("einsum", [pattern], pattern, given, out, options, exact, threads)


@with_numpy_errors
def dot(a: Any, b: Any, out: Any = None, *, exact: bool = False, threads: int | None = None) -> Any:
    """`np.dot` as native code. With `exact=True`, each result is correctly rounded.

    >>> snp.dot([1e100, 1, -1e100], [1, 1, 1], exact=True)
    np.float64(1.0)
    """
    given = [Given.of(a), Given.of(b, 1)]
    left, right = (x.data.shape for x in given)
    labels = ascii_letters[: len(left)], ascii_letters[len(left) : len(left) + len(right)]
    pattern = f"{labels[0]},{labels[1]}->{''.join(labels)}"
    if left and right:
        pattern = _summing(pattern, labels[0][-1], labels[1][-2:][0])
    is_aligned = not (left and right) or left[-1] == right[-2:][0]
    return _product("dot", [], pattern if is_aligned else None, given, out, {}, exact, threads)


def _summing(pattern: str, label: str, other: str) -> str:
    inputs, output = pattern.replace(other, label).split("->")
    return f"{inputs}->{output.replace(label, '')}"


@with_numpy_errors
def matmul(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    casting: str = "same_kind",
    order: str = "K",
    dtype: Any = None,
    exact: bool = False,
    threads: int | None = None,
    **others: Any,
) -> Any:
    """`np.matmul` as native code. With `exact=True`, each result is correctly rounded.

    A call with any other option of a ufunc, such as `axes`, is left to NumPy.

    >>> snp.matmul([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    given = [Given.of(x1), Given.of(x2, 1)]
    left, right = (x.data.shape for x in given)
    rows, columns = "i" * (len(left) > 1), "j" * (len(right) > 1)
    is_plain = left and right and left[-1] == right[-2:][0] and not others
    pattern = f"...{rows}k,...k{columns}->...{rows}{columns}" if is_plain else None
    options = {"dtype": dtype, "order": order, "casting": casting, **others}
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out  # as any ufunc takes it
    return _product("matmul", [], pattern, given, out, options, exact, threads)


def _product(
    name: str,
    leading: Sequence[str],
    pattern: str | None,
    given: Sequence[Given],
    out: Any,
    options: dict[str, Any],
    exact: bool,
    threads: int | None,
) -> Any:
    """`leading` has NumPy's arguments before the arrays. With no `pattern`, NumPy is called."""
    for n, x in enumerate(given):
        if x.mask is not None and (not isinstance(x.mask, np.ndarray) or x.mask.any()):
            raise BadValue(
                f"argument {n} has masked elements, which {name} would not skip;"
                " replace them with np.ma.filled(x, 0)"
            )
    out, dtype = checked_out(out), options.get("dtype")
    dtype = None if dtype is None else np.dtype(dtype)
    if pattern is None or not all(x.has_kernel(dtype) for x in given):
        options |= {} if out is None else {"out": out}
        return left_to_numpy(name, [*leading, *given], options, exact)
    arrays, written = [x.data for x in given], None if out is None else out.dtype
    kinds = tuple([(x.ndim, x.dtype) for x in arrays])
    dtype = _result_type(name, tuple(leading), kinds, tuple(options.items()), written)
    result = functions.einsum(pattern, *arrays, dtype=dtype, threads=threads, exact=exact)
    is_fortran = options.get("order") in ("F", "f") and isinstance(result, np.ndarray)
    return delivered(np.asfortranarray(result) if is_fortran else result, out)


@lru_cache(CACHED_CALLS)
def _result_type(
    name: str,
    leading: tuple[str, ...],
    kinds: tuple[tuple[int, DType], ...],
    options: tuple[tuple[str, Any], ...],
    out: DType | None,
) -> DType:
    arguments = [*leading, *(stand_in(*kind) for kind in kinds)]
    dtype = numpy_result_type(name, arguments, dict(options), out)
    is_promoted = name == "einsum" and dict(options)["dtype"] is None  # unlike a ufunc
    return promoted_by_out(dtype, out) if is_promoted else dtype
