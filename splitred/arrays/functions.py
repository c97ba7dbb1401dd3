"""`einsum` and `reduce`: find the kernel for the arrays at hand, and call it.

A call is found by the pattern, the options and each array's signature, before anything is parsed. A
new signature is sorted into a class of shapes. The compiler is imported only if that class's code
is neither in memory nor on disk. Nothing that is cached holds an operand.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from splitred.arrays.requests import Options, Request, request_for
from splitred.arrays.stored import Signature, Stored, adapted, target_of
from splitred.builders.labels import Labels, Shape, blaming
from splitred.builders.patterns import in_letters, lengths_of, read_reduction
from splitred.builders.subscripts import (
    Subscripts,
    contraction_path,
    read_subscripts,
    spell_sublists,
)
from splitred.dtypes import Array
from splitred.errors import BadArgument, blame_unhashable
from splitred.forking import NO_FORK
from splitred.layouts import Extents
from splitred.limits import CACHED_CALLS

if TYPE_CHECKING:
    from splitred.runtime.cpu.routine import Routine, Site

DType = Any
_PLAIN = frozenset([np.ndarray])
_Options = tuple[DType, int | None, bool]  # dtype, threads and batch_invariant
_Call = Callable[[tuple[Any, ...]], Array]


def einsum(
    *operands: Any, dtype: DType = None, threads: int | None = None, batch_invariant: bool = False
) -> Any:
    """`np.einsum` as native code; or `einops.einsum`, if the pattern comes last.

    The result has NumPy's type, or `dtype`; floats narrower than f32 are summed in f32. `threads`
    and `batch_invariant` are those of `compile`. One kernel serves a class of shapes. It runs
    where the operands are: on the CPU, on a GPU, or on Dask.

    >>> einsum("ij,j", [[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    >>> einsum([[1, 2], [3, 4]], "row column -> column")
    array([4, 6])
    """
    pattern, given, has_names = _pattern_and_operands(operands)
    arrays = given
    if not _PLAIN.issuperset(map(type, given)):
        written = pattern if has_names or pattern is operands[0] else None
        arrays = tuple(
            _late("operands").as_operand(x, n, written, is_einops=has_names)
            for n, x in enumerate(given)
        )
    if isinstance(dtype, str):
        _late("operands").warn_if_ambiguous(dtype)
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
    return result if arrays is given else _late("operands").as_result(result)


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
    in f32. `threads` and `batch_invariant` are those of `compile`. One kernel serves a class
    of shapes. It runs where the tensor is: on the CPU, on a GPU, or on Dask.

    >>> reduce([1, 5, 2, 0], "(pair 2) -> pair", "max")
    array([5, 2])
    """
    x = tensor if type(tensor) is np.ndarray else _late("operands").as_operand(tensor, 0, pattern)
    if isinstance(dtype, str):
        _late("operands").warn_if_ambiguous(dtype)
    lengths, options = tuple(axis_lengths.items()), (dtype, threads, batch_invariant)
    shape = x.shape
    try:
        split, kept, final = _recipe(pattern, shape, lengths)
        x = x.reshape(split)
        signature: Signature = split, getattr(x, "strides", None), x.dtype, type(x)
        call = _reduce_call((pattern, shape, lengths), reduction, kept, signature, options)
    except TypeError as error:
        blame_unhashable(error, pattern, reduction, *options, *axis_lengths.values())
    result = call((x,)).reshape(final)
    result = result if final else result[()]
    return result if type(tensor) is np.ndarray else _late("operands").as_result(result)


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


@cache
def _late(module: str) -> Any:
    """One that needs the compiler."""
    with NO_FORK:
        return import_module(f"splitred.arrays.{module}")


@lru_cache(CACHED_CALLS)
def _einsum_call(
    pattern: str, has_names: bool, signatures: tuple[Signature, ...], given: _Options
) -> _Call:
    shapes, options = [shape for shape, *_ in signatures], Options(*given)
    blame = partial(blaming, pattern, shapes)
    with blame():
        subscripts = _subscripts(pattern, has_names, shapes)
    # A batch of one has no layout of its own, so invariant bits cannot follow layouts.
    follows_memory = not options.batch_invariant
    stored = [
        Stored.of(*pair, follows_memory=follows_memory)
        for pair in zip(signatures, subscripts.inputs)
    ]
    path = contraction_path(subscripts, [x if follows_memory else (None,) * len(x) for x in shapes])
    return _call(request_for(stored, subscripts.output, path, options), stored, blame)


def _subscripts(pattern: str, has_names: bool, shapes: Sequence[Extents]) -> Subscripts:
    """Parsed once for all shapes that have their axes of one element in the same places."""
    with suppress(BadArgument):
        found = _read(
            pattern, has_names, tuple([tuple([n if n == 1 else None for n in x]) for x in shapes])
        )
        axes = {axis for own in zip(found.inputs, shapes) for axis in zip(*own)}
        if len(axes) == len(dict(axes)):
            return found
    return _read(pattern, has_names, tuple(shapes))


@lru_cache(CACHED_CALLS)
def _read(pattern: str, has_names: bool, shapes: tuple[Shape, ...]) -> Subscripts:
    return read_subscripts(in_letters(pattern) if has_names else pattern, shapes)


_Lengths = tuple[tuple[str, int], ...]


@lru_cache(CACHED_CALLS)
def _recipe(pattern: str, shape: Extents, lengths: _Lengths) -> tuple[Extents, Labels, Extents]:
    if (plain := _plain_recipe(pattern, len(shape), lengths)) is not None:
        return shape, plain, tuple([shape[axis] for axis in plain])
    with blaming(pattern, [shape]):
        recipe = read_reduction(pattern, shape, dict(lengths))
    return cast(Extents, recipe.split), recipe.kept, cast(Extents, recipe.result)


@lru_cache(CACHED_CALLS)
def _plain_recipe(pattern: str, rank: int, lengths: _Lengths) -> Labels | None:
    """The axes that a pattern keeps, if it takes any shape and neither cuts nor joins axes."""
    with suppress(BadArgument):
        recipe, axes = read_reduction(pattern, (None,) * rank, {}), lengths_of((None,) * rank)
        is_plain = recipe.split == axes and recipe.result == tuple(axes[n] for n in recipe.kept)
        return (
            recipe.kept if is_plain and not lengths and not re.search(r"\b\d|\(", pattern) else None
        )
    return None


@lru_cache(CACHED_CALLS)
def _fixed_axes(pattern: str, rank: int, lengths: _Lengths) -> frozenset[int]:
    """Those whose length the pattern or a keyword gives."""
    with suppress(BadArgument):
        split = read_reduction(pattern, (None,) * rank, dict(lengths)).split
        return frozenset(axis for axis, length in enumerate(split) if isinstance(length, int))
    return frozenset()


@lru_cache(CACHED_CALLS)
def _reduce_call(
    written: tuple[str, Extents, _Lengths],
    reduction: str,
    kept: Labels,
    signature: Signature,
    given: _Options,
) -> _Call:
    """`written` is the user's pattern, shape and lengths."""
    (pattern, shape, lengths), labels, options = (
        written,
        tuple(range(len(signature[0]))),
        Options(*given),
    )
    reduced, fixed = [n for n in labels if n not in kept], _fixed_axes(pattern, len(shape), lengths)
    reduction = str(reduction)  # the builder says which are known

    def may_join(outer: int, inner: int) -> bool:
        if (outer in fixed) != (inner in fixed) or (outer in kept) != (inner in kept):
            return False
        if outer in kept:
            return kept.index(outer) + 1 == kept.index(inner)
        # Whether axes adjoin follows the layout, and a position counts through them in order.
        is_next = reduced.index(outer) + 1 == reduced.index(inner)
        return not options.batch_invariant and (is_next or not reduction.startswith("arg"))

    # The planner reads memory once for a variance, if each of its sums has a single loop.
    stored = Stored.of(signature, labels, follows_memory=not options.batch_invariant).joined(
        may_join
    )
    output = tuple([label for label in kept if label in stored.labels])
    request = request_for([stored], output, reduction, options, fixed)
    return _call(request, [stored], partial(blaming, pattern, [shape]))


def _call(request: Request, stored: Sequence[Stored], blame: Callable[[], Any]) -> _Call:
    adapters = [x.adapter() for x in stored]
    run: _Call
    if (target := target_of(stored)) == "cpu":
        run = _OnCpu(_routine(request), blame).run
    else:
        with blame():
            run = _late("programs").kernel_elsewhere(request, target)
    return (lambda arrays: run(adapted(adapters, arrays))) if any(adapters) else run


@lru_cache(CACHED_CALLS)
def _routine(request: Request) -> Routine:
    with NO_FORK:
        from splitred.runtime.cpu.cores import thread_count
        from splitred.runtime.cpu.routine import Routine, Source

    key = f"{thread_count(request.options.threads)} {request}"
    shapes = [operand.shape for operand in request.operands]
    return Routine(
        Source(
            lambda layouts: _late("programs").binary_for(request, layouts),
            shapes,
            key,
            always_strided=not request.hints.joins_loops,
        )
    )


class _OnCpu:
    """Equal dtypes may be different objects, which native code tells apart. Then it binds anew."""

    def __init__(self, routine: Routine, blame: Callable[[], Any]) -> None:
        self._routine, self._blame = routine, blame
        self._site: Site | None = None

    def run(self, arrays: tuple[Array, ...]) -> Any:
        if self._site is None or (result := self._site.run(arrays)) is None:
            with self._blame():
                self._site = site = self._routine.site(arrays)
            return site.run(arrays)
        return result
