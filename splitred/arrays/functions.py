"""`einsum` and `reduce`: find the kernel for the arrays at hand, and call it.

A call is found by the pattern, the options and each array's signature, before anything is parsed. A
new signature is sorted into a class of shapes. The compiler is imported only if that class's code
is neither in memory nor on disk. Nothing that is cached holds an operand.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

import numpy as np

from splitred.arrays.requests import Options, request_for
from splitred.arrays.runners import Call, Runner, late
from splitred.arrays.stored import (
    Kind,
    Signature,
    Stored,
    joined,
    kinds_of,
    signature_of,
    summed_as_stored,
)
from splitred.builders.labels import Labels, Shape, blamed
from splitred.builders.paths import contraction_path
from splitred.builders.patterns import in_letters, lengths_of, read_reduction
from splitred.builders.subscripts import Subscripts, read_subscripts, spell_sublists
from splitred.errors import BadArgument, InvalidProgram, blame_unhashable
from splitred.layouts import Extents
from splitred.limits import CACHED_CALLS

DType = Any
_NONE = frozenset[int]()
_PLAIN = frozenset([np.ndarray])
_Options = tuple[DType, int | None, bool, bool]  # the fields of `Options`


def einsum(
    *operands: Any,
    dtype: DType = None,
    threads: int | None = None,
    batch_invariant: bool = False,
    exact: bool = False,
) -> Any:
    """`np.einsum` as native code; or `einops.einsum`, if the pattern comes last.

    The result has NumPy's type, or `dtype`; floats narrower than f32 are summed in f32. `threads`,
    `batch_invariant` and `exact` are those of `compile`; an exact float einsum takes one or two
    operands. Arrays of similar shapes share one compiled kernel. It runs where the operands are:
    on the CPU, on a GPU, or on Dask.

    >>> sr.einsum("ij,j", [[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    >>> sr.einsum([[1, 2], [3, 4]], "row column -> column")
    array([4, 6])
    """
    pattern, given, has_names = _pattern_and_operands(operands)
    arrays = given
    if not _PLAIN.issuperset(map(type, given)):
        written = pattern if has_names or pattern is operands[0] else None
        arrays = tuple(
            late("operands").as_operand(x, n, written, is_einops=has_names)
            for n, x in enumerate(given)
        )
    if isinstance(dtype, str):
        late("operands").warn_if_ambiguous(dtype)
    signatures = tuple(map(signature_of, arrays))
    options = dtype, threads, batch_invariant and not exact, exact
    try:
        result = _einsum_call(pattern, has_names, signatures, options)(arrays)
    except TypeError as error:
        blame_unhashable(error, *options)
    except (BadArgument, InvalidProgram) as error:
        raise blamed(error, pattern, [x.shape for x in arrays]) from None
    result = result if result.ndim else result[()]
    return result if arrays is given else late("operands").as_result(result)


def reduce(
    tensor: Any,
    pattern: str,
    reduction: str,
    *,
    dtype: DType = None,
    threads: int | None = None,
    batch_invariant: bool = False,
    exact: bool | int = False,
    **axis_lengths: int,
) -> Any:
    """`einops.reduce` as native code.

    `reduction` is "sum", "prod", "mean", "var", "std", "max", "min", "argmax" or "argmin"; one of
    those with "nan" in front, which skips NaN; or "any", "all" or "logsumexp". It is computed in
    NumPy's type, or in `dtype`; floats narrower than f32 accumulate in f32. `threads`,
    `batch_invariant` and `exact` are those of `compile`; of floats, only sums, means and extrema
    can be exact. Arrays of similar shapes share one compiled kernel. It runs where the tensor is:
    on the CPU, on a GPU, or on Dask.

    >>> sr.reduce([1, 5, 2, 0], "(pair 2) -> pair", "max")
    array([5, 2])
    """
    x = tensor if type(tensor) is np.ndarray else late("operands").as_operand(tensor, 0, pattern)
    if isinstance(dtype, str):
        late("operands").warn_if_ambiguous(dtype)
    if not isinstance(exact, bool) and "exact" in re.findall(r"\w+", str(pattern)):
        axis_lengths, exact = {**axis_lengths, "exact": exact}, False
    lengths = (*axis_lengths.items(),) if axis_lengths else ()
    options: Any = dtype, threads, batch_invariant and not exact, exact
    try:
        result = _reduce_call(pattern, lengths, reduction, signature_of(x), options)((x,))
    except TypeError as error:
        blame_unhashable(error, pattern, reduction, *options, *axis_lengths.values())
    except (BadArgument, InvalidProgram) as error:
        raise blamed(error, pattern, [x.shape]) from None
    result = result if result.ndim else result[()]
    return result if type(tensor) is np.ndarray else late("operands").as_result(result)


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
) -> Call:
    shapes, is_invariant = [own[0] for own in signatures], options[2]
    try:
        fixed = _inner_sums(pattern, has_names, tuple(map(len, shapes))) if is_invariant else _NONE
        axes = range(max(map(len, shapes))) if fixed else _NONE
        # A batch of one has no layout of its own, so invariant bits cannot follow layouts.
        kinds = kinds_of(signatures, follows_memory=not is_invariant, fixed=axes)
        runner, firsts, result = _einsum_runner(pattern, has_names, kinds, fixed, options)
    except BadArgument:
        _read(pattern, has_names, shapes)  # so that a message has the true extents
        raise
    extents = sum(shapes, ())
    if tuple([extents[axis] for axis in firsts]) != extents:
        _read(pattern, has_names, shapes)
    return runner.call(shapes, result and tuple([extents[axis] for axis in result]))


@lru_cache(CACHED_CALLS)
def _einsum_runner(
    pattern: str, has_names: bool, kinds: tuple[Kind, ...], fixed: frozenset[int], given: _Options
) -> tuple[Runner, Labels, Labels | None]:
    """With places among all the operands' axes, where extents are to be found.

    First, for each of those axes, the first with its label. Then, if the kernel joins axes of the
    result, one for each of them.
    """
    options, subscripts = Options(*given), _read(pattern, has_names, [x.shape for x in kinds])
    stored, output = list(map(Stored.of, kinds, subscripts.inputs)), subscripts.output
    if not options.batch_invariant:  # since which axes adjoin follows the layout
        stored, output = joined(kinds, subscripts.inputs, output)
        stored = summed_as_stored(stored, output)
    shapes = [(None,) * len(x.shape) if options.batch_invariant else x.shape for x in stored]
    inputs = [x.labels for x in stored]
    request = request_for(stored, output, contraction_path(inputs, output, shapes), options, fixed)
    labels = sum(subscripts.inputs, ())
    result = None if output == subscripts.output else tuple(map(labels.index, subscripts.output))
    return Runner(request, stored), tuple(map(labels.index, labels)), result


@lru_cache(CACHED_CALLS)
def _inner_sums(pattern: str, has_names: bool, ranks: tuple[int, ...]) -> frozenset[int]:
    """The labels whose extents decide the batch-invariant order of a sum of products."""
    subscripts = _read(pattern, has_names, [(None,) * rank for rank in ranks])
    summed = sorted({label for own in subscripts.inputs for label in own} - {*subscripts.output})
    return frozenset(summed[1:] if len(ranks) > 1 else ())


def _read(pattern: str, has_names: bool, shapes: Sequence[Shape]) -> Subscripts:
    return read_subscripts(in_letters(pattern) if has_names else pattern, shapes)


_Lengths = tuple[tuple[str, int], ...]
_Written = tuple[str, int, _Lengths]  # the pattern, the rank and given lengths


@lru_cache(CACHED_CALLS)
def _recipe(written: _Written, shape: Extents) -> tuple[Extents, Labels, Extents]:
    if (plain := _plain_recipe(written)) is not None:
        return shape, plain, tuple([shape[axis] for axis in plain])
    recipe = read_reduction(written[0], shape, dict(written[2]))
    return cast(Extents, recipe.split), recipe.kept, cast(Extents, recipe.result)


@lru_cache(CACHED_CALLS)
def _plain_recipe(written: _Written) -> Labels | None:
    """The axes that a pattern keeps, if it takes any shape and neither cuts nor joins axes."""
    pattern, rank, lengths = written
    with suppress(BadArgument):
        recipe, axes = read_reduction(pattern, (None,) * rank, {}), lengths_of((None,) * rank)
        is_plain = recipe.split == axes and recipe.result == tuple(axes[n] for n in recipe.kept)
        if is_plain and not lengths and not re.search(r"\b\d|\(", pattern):
            return recipe.kept
    return None


@lru_cache(CACHED_CALLS)
def _fixed_axes(written: _Written) -> frozenset[int]:
    """Those whose length the pattern or a keyword gives."""
    pattern, rank, lengths = written
    with suppress(BadArgument):
        split = read_reduction(pattern, (None,) * rank, dict(lengths)).split
        return frozenset(axis for axis, length in enumerate(split) if isinstance(length, int))
    return frozenset()


@lru_cache(CACHED_CALLS)
def _reduce_call(
    pattern: str, lengths: _Lengths, reduction: str, signature: Signature, options: _Options
) -> Call:
    split, kept, final = _recipe(written := (pattern, len(signature[0]), lengths), signature[0])
    fixed, labels = _fixed_axes(written), tuple(range(len(split)))

    def call_for(own: Signature) -> Call:
        (kind,) = kinds_of([own], follows_memory=not options[2], fixed=fixed)
        # The builder says which reductions are known.
        runner, output = reduce_runner(str(reduction), (kind,), (labels,), kept, fixed, options)
        is_final = output == kept and final == tuple([split[axis] for axis in kept])
        return runner.call([split], None if is_final else final)

    if split == signature[0]:
        return call_for(signature)
    cached: Callable[[Signature], Call] = lru_cache(1)(call_for)

    def splitting(arrays: tuple[Any, ...]) -> Any:
        x = arrays[0].reshape(split)
        return cached(signature_of(x))((x,))

    return splitting


@lru_cache(CACHED_CALLS)
def reduce_runner(
    reduction: str,
    kinds: tuple[Kind, ...],
    inputs: tuple[Labels, ...],
    kept: Labels,
    fixed: frozenset[int],
    given: _Options | Options,
) -> tuple[Runner, Labels]:
    """With the kept axes that were not joined to others. The first operand is the one to reduce."""
    options, reduced = Options(*given), [n for n in inputs[0] if n not in kept]

    def is_allowed(outer: int, inner: int) -> bool:
        if (outer in fixed) != (inner in fixed):
            return False
        if outer in kept or inner in kept:
            return True
        # Whether axes adjoin follows the layout, and a position counts through them in order.
        is_next = reduced.index(outer) + 1 == reduced.index(inner)
        return not options.batch_invariant and (is_next or "arg" not in reduction)

    # The planner reads memory once for a variance, if each of its sums has a single loop.
    stored, output = joined(kinds, inputs, kept, is_allowed)
    return Runner(request_for(stored, output, reduction, options, fixed), stored), output
