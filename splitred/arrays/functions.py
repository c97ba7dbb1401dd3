"""`einsum` and `reduce`: build a program for the arrays at hand, compile it once, and call it.

A call finds its kernel by the pattern, the options and each array's signature, before anything is
parsed. Nothing that is cached holds an operand.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np

from splitred.arrays.calls import (
    CACHED_CALLS,
    blame_unhashable,
    cached_kernel,
    program_of,
    target_of,
    with_sign,
)
from splitred.arrays.operands import Extents, Signature, Stored, as_operand, as_result
from splitred.builders.einsum import contracted
from splitred.builders.labelled import Labelled, Labels, blaming, narrowed
from splitred.builders.patterns import in_letters, read_reduction
from splitred.builders.reductions import Reduction
from splitred.builders.subscripts import read_subscripts, spell_sublists
from splitred.errors import BadArgument
from splitred.ir import Array, Builder
from splitred.ir.elements import DType, Element, warn_if_ambiguous

_PLAIN = frozenset([np.ndarray])
_Options = tuple[DType, int | None, bool]  # dtype, threads and batch_invariant
_Call = Callable[[Sequence[Array]], Array]


def einsum(
    *operands: Any, dtype: DType = None, threads: int | None = None, batch_invariant: bool = False
) -> Any:
    """`np.einsum` as native code; or `einops.einsum`, if the pattern comes last.

    The result has NumPy's type, or `dtype`; floats narrower than f32 are summed in f32. `threads`
    and `batch_invariant` are those of `compile`. The first call with given shapes compiles. It runs
    where the operands are: on the CPU, on a GPU, or on Dask.

    >>> einsum("ij,j", [[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    >>> einsum([[1, 2], [3, 4]], "row column -> column")
    array([4, 6])
    """
    pattern, given, has_names = _pattern_and_operands(operands)
    arrays: Sequence[Any] = given
    if not _PLAIN.issuperset(map(type, given)):
        written = pattern if has_names or pattern is operands[0] else None
        arrays = [as_operand(x, n, written, is_einops=has_names) for n, x in enumerate(given)]
    if dtype is not None:
        warn_if_ambiguous(dtype)
    signatures: tuple[Signature, ...] = tuple(
        [(x.shape, getattr(x, "strides", None), x.dtype, type(x)) for x in arrays]
    )
    options = dtype, threads, batch_invariant
    try:
        call = _einsum_call(pattern, has_names, signatures, options)
    except TypeError as error:
        blame_unhashable(error, *options)
    result = call(arrays)
    result = result if result.ndim else result[()]
    return result if arrays is given else as_result(result)


def reduce(
    tensor: Any,
    pattern: str,
    reduction: str,
    *,
    dtype: DType = None,
    threads: int | None = None,
    batch_invariant: bool = False,
    **axis_lengths: int,
) -> Any:
    """`einops.reduce` as native code.

    `reduction` is "sum", "mean", "max", "min", "prod", "any", "all", "argmax", "argmin", "var" or
    "logsumexp". It is computed in NumPy's type, or in `dtype`; floats narrower than f32 accumulate
    in f32. `threads` and `batch_invariant` are those of `compile`. The first call with a given
    shape compiles. It runs where the tensor is: on the CPU, on a GPU, or on Dask.

    >>> reduce([1, 5, 2, 0], "(pair 2) -> pair", "max")
    array([5, 2])
    """
    x = tensor if type(tensor) is np.ndarray else as_operand(tensor, 0, pattern)
    if dtype is not None:
        warn_if_ambiguous(dtype)
    lengths, options = tuple(axis_lengths.items()), (dtype, threads, batch_invariant)
    shape = x.shape
    try:
        split, kept, final = _recipe(pattern, shape, lengths)
        x = x.reshape(split)
        signature: Signature = split, getattr(x, "strides", None), x.dtype, type(x)
        call = _reduce_call((pattern, shape), reduction, kept, signature, options)
    except TypeError as error:
        blame_unhashable(error, pattern, reduction, *options, *axis_lengths.values())
    result = call((x,)).reshape(final)
    result = result if final else result[()]
    return result if type(tensor) is np.ndarray else as_result(result)


def _pattern_and_operands(given: tuple[Any, ...]) -> tuple[str, tuple[Any, ...], bool]:
    """Also whether the pattern is one of einops."""
    if len(given) < 2:
        raise BadArgument("einsum takes a pattern and at least one operand")
    if isinstance(given[0], str):
        return given[0], given[1:], False
    if isinstance(given[-1], str):
        return given[-1], given[:-1], True
    paired = len(given) // 2 * 2
    return spell_sublists(given[1::2], *given[paired:]), given[:paired:2], False


@lru_cache(CACHED_CALLS)
def _einsum_call(
    pattern: str, has_names: bool, signatures: tuple[Signature, ...], options: _Options
) -> _Call:
    dtype, _, batch_invariant = options
    shapes = [shape for shape, *_ in signatures]
    with blaming(pattern, shapes):
        subscripts = read_subscripts(in_letters(pattern) if has_names else pattern, shapes)
        # A batch of one has no layout of its own, so invariant bits cannot follow layouts.
        stored = [
            Stored.of(signature, labels, follows_memory=not batch_invariant)
            for signature, labels in zip(signatures, subscripts.inputs)
        ]
        element = _promoted([x.element for x in stored]) if dtype is None else Element.of(dtype)
        b = Builder()
        args = [x.argument(b) for x in stored]
        result = contracted(
            b, args, subscripts.output, element, element.widened, ignores_extents=batch_invariant
        )
    return _compiled(b, stored, args, result, options)


def _promoted(elements: Sequence[Element]) -> Element:
    dtypes = [element.dtype for element in elements]
    try:
        return Element.of(np.result_type(*dtypes))
    except TypeError:
        names = ", ".join(map(str, dtypes))
        raise BadArgument(f"NumPy has no common type for {names}; give a dtype") from None


@lru_cache(CACHED_CALLS)
def _recipe(
    pattern: str, shape: Extents, lengths: tuple[tuple[str, int], ...]
) -> tuple[Extents, Labels, Extents]:
    with blaming(pattern, [shape]):
        recipe = read_reduction(pattern, shape, dict(lengths))
    return cast(Extents, recipe.split), recipe.kept, cast(Extents, recipe.result)


@lru_cache(CACHED_CALLS)
def _reduce_call(
    written: tuple[str, Extents],
    reduction: str,
    kept: Labels,
    signature: Signature,
    options: _Options,
) -> _Call:
    """`written` is the user's pattern and shape, for errors."""
    dtype, _, batch_invariant = options
    labels = tuple(range(len(signature[0])))
    reduced = [label for label in labels if label not in kept]
    with blaming(written[0], written[1:]):
        how = Reduction.named(reduction)

        def may_join(outer: int, inner: int) -> bool:
            if outer in kept or inner in kept:
                return False
            return not how.is_ordered or reduced.index(outer) + 1 == reduced.index(inner)

        # The planner reads memory once for a variance, if each of its sums has a single loop.
        stored = Stored.of(signature, labels, follows_memory=not batch_invariant).joined(may_join)
        requested = None if dtype is None else Element.of(dtype)
        element = how.working_type(stored.element, requested, len(reduced))
        b = Builder()
        x = stored.argument(b)
        result = how.emit(b, x, kept, [element, element.widened])
        if result.element == element.widened:
            result = narrowed(b, result, element)
    return _compiled(b, [stored], [x], result, options)


def _compiled(
    b: Builder,
    stored: Sequence[Stored],
    args: Sequence[Labelled],
    result: Labelled,
    options: _Options,
) -> _Call:
    _, threads, batch_invariant = options
    program, target = program_of(b, args, [result]), target_of(stored)
    kernel = cached_kernel(program, target=target, threads=threads, batch_invariant=batch_invariant)
    adapters = [x.adapter() for x in stored]

    def call(arrays: Sequence[Array]) -> Array:
        computed: Array = kernel(*[adapt(x) for adapt, x in zip(adapters, arrays)])
        return with_sign(computed, result.element) if result.is_unsigned else computed

    return call
