"""Programs that reduce a tensor, as `einops.reduce` does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from splitred.affine import as_expr
from splitred.builders.labelled import Labelled
from splitred.builders.labels import blaming
from splitred.builders.patterns import Length, lengths_of, read_reduction
from splitred.builders.reductions import Reduction
from splitred.builders.reductions.job import Job
from splitred.ir import I1, Block, Builder, ExpandShape, Program, Size, TensorType, Value
from splitred.ir.elements import DType, Element, as_shape
from splitred.ir.tensor_ops import Groups


def from_einops(
    pattern: str,
    reduction: str,
    shape: Sequence[int | None],
    *,
    dtype: DType = "f32",
    acc_dtype: DType = None,
    **axis_lengths: int,
) -> Program:
    """The program that computes `sr.reduce(x, pattern, reduction)` on an `x` of this shape.

    `None` in the shape is a dynamic extent. `x` has `dtype`, and is reduced in `acc_dtype`, which
    defaults to it where that makes sense: booleans are counted in i64, and integers averaged in
    f64.

    >>> sr.from_einops("b (h p) -> b h", "max", (8, 32), p=4).reductions[0].extents
    (8, 8, 4)
    """
    checked = as_shape(shape)
    with blaming(pattern, [checked]):
        recipe, how = read_reduction(pattern, checked, axis_lengths), Reduction.named(reduction)
        element, requested = Element.of(dtype), None if acc_dtype is None else Element.of(acc_dtype)
        total = how.working_type(element, requested, len(recipe.split) - len(recipe.kept))
        if requested is None and how.name.endswith(("sum", "prod")) and element.type is not I1:
            total = element  # NumPy would widen integers
        b = Builder()
        x = b.value("x", TensorType(checked, element.type))

        def size(length: Length) -> Size:
            if isinstance(length, int):
                return length
            times, over = length.factor.as_integer_ratio()
            extents = [b.extent(x, axis) for axis in sorted(length.axes)]
            return b.affine(lambda *n: math.prod(n, start=as_expr(times)) // over, *extents)

        split = _reshaped(b, x, lengths_of(checked), recipe.split, size)
        labelled = Labelled(split, tuple(range(len(recipe.split))), element.is_unsigned)
        result = how.emit(Job(b, labelled, recipe.kept, (total,)))[0].value
        result = _reshaped(b, result, [recipe.split[n] for n in recipe.kept], recipe.result, size)
        return Program.of(Block((x,), tuple(b.ops), (result,)))


def _reshaped(
    b: Builder,
    x: Value,
    old: Sequence[Length],
    new: Sequence[Length],
    size: Callable[[Length], Size],
) -> Value:
    """By one op if axes are only joined or only cut, else by way of a vector."""
    if tuple(old) == tuple(new):
        return x
    if not old:
        unit = b.value("expanded", TensorType((1,) * len(new), x.type.element))
        return b.add(ExpandShape((x,), (unit,), ()))
    if not new:
        return b.collapse(b.cast(x, (1,) * len(old)), ())
    if groups := _grouping(new, old):
        return b.collapse(x, groups)
    if not (groups := _grouping(old, new)):
        x = b.collapse(x, (tuple(range(len(old))),)) if len(old) > 1 else x
        groups = (tuple(range(len(new))),)
    if len(groups) == len(new):
        return b.cast(x, tuple(n if isinstance(n, int) else None for n in new))
    return b.expand(x, [[size(new[n]) for n in group] for group in groups])


def _grouping(coarse: Sequence[Length], fine: Sequence[Length]) -> Groups | None:
    """For each coarse axis, the run of fine ones whose product it is."""
    groups, start = [], 0
    for n, length in enumerate(coarse, 1):
        ends = [len(fine)] if n == len(coarse) else range(start + 1, len(fine))
        fitting = (end for end in ends if end > start and _product(fine[start:end]) == length)
        if (end := next(fitting, None)) is None:
            return None
        groups.append(tuple(range(start, end)))
        start = end
    return tuple(groups)


def _product(lengths: Sequence[Length]) -> Length:
    return lengths[0] * _product(lengths[1:]) if lengths else 1
