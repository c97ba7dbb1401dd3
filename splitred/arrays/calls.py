"""What the functions on arrays share, between a built program and its results."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NoReturn, cast

from splitred.arrays.operands import Stored
from splitred.builders.labelled import Labelled
from splitred.dispatch import compile
from splitred.errors import BadArgument
from splitred.ir import Array, Block, Builder, Program
from splitred.ir.elements import Element
from splitred.reference.arrays import is_lazy
from splitred.runtime.cuda.libraries import viewed

CACHED_CALLS = 256  # of each function
# Calls that differ in spelling, or in the strides of an array that is copied, share a kernel.
cached_kernel = lru_cache(CACHED_CALLS)(compile)


def program_of(b: Builder, args: Sequence[Labelled], results: Sequence[Labelled]) -> Program:
    values, yields = (tuple(x.value for x in own) for own in (args, results))
    return Program.of(Block(values, tuple(b.ops), yields))


def target_of(stored: Sequence[Stored]) -> str:
    target, *others = sorted({x.target for x in stored} - {"cpu"}) or ["cpu"]
    if others:
        raise BadArgument("Dask arrays and arrays on a GPU cannot be mixed")
    return target


def with_sign(result: Array, element: Element) -> Array:
    """A kernel's integers are all signed."""
    dtype = element.dtype
    return result.astype(dtype) if is_lazy(result) else cast(Array, viewed(result, dtype))


def blame_unhashable(error: TypeError, *options: Any) -> NoReturn:
    for option in options:
        try:
            hash(option)
        except TypeError:
            raise BadArgument(
                f"a pattern or an option cannot be a {type(option).__name__}"
            ) from None
    raise error
