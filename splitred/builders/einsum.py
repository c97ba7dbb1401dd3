"""Programs that contract tensors, as `np.einsum` does."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace

from splitred.builders.labelled import Labelled, converted, loops_of, narrowed, reduced
from splitred.builders.labels import Labels, blaming
from splitred.builders.paths import Path, contraction_path
from splitred.builders.subscripts import read_subscripts
from splitred.ir import Block, Builder, Program, TensorType
from splitred.ir.elements import DType, Element, as_shape
from splitred.ir.tracing import Traced


def from_einsum(
    pattern: str, *shapes: Sequence[int | None], dtype: DType = "f32", acc_dtype: DType = None
) -> Program:
    """The program that computes `np.einsum(pattern, ...)` on operands of these shapes.

    `None` in a shape is a dynamic extent. The operands have `dtype`; the products, the sums and
    the result have `acc_dtype`, which defaults to it. One or two operands make one op; more are
    contracted in pairs.

    >>> sr.from_einsum("mk,kn->mn", (16, 256), (256, None)).reductions[0].extents
    (16, None, 256)
    """
    checked = [as_shape(shape) for shape in shapes]
    with blaming(pattern, checked):
        subscripts, element = read_subscripts(pattern, checked), Element.of(dtype)
        total = element if acc_dtype is None else Element.of(acc_dtype)
        b = Builder()
        operands = [
            Labelled(b.value("x", TensorType(shape, element.type)), labels, element.is_unsigned)
            for shape, labels in zip(checked, subscripts.inputs)
        ]
        path = contraction_path(subscripts.inputs, subscripts.output, checked)
        result = contracted(b, operands, total, total, path)
        return Program.of(Block(tuple(x.value for x in operands), tuple(b.ops), (result.value,)))


def contracted(
    b: Builder,
    operands: Sequence[Labelled],
    result: Element,
    total: Element,
    path: Path,
    is_exact: bool = False,
) -> Labelled:
    """Operands are converted to `result`, and multiplied and summed in `total`.

    With `is_exact`, even a lone complex product is written as a sum, which can be made exact.
    """
    if is_exact and total.type.kind == "complex" and operands[1:]:
        operands = _with_a_sum(b, operands, path[-1].kept)
    for x in operands:
        x.element.require_fits(result)
    # Each factor has the conversions that it still needs.
    factors: list[tuple[Labelled, tuple[Element, ...]]] = [(x, (result, total)) for x in operands]
    for positions, kept in path:
        chosen = [factors[n] for n in positions]
        factors = [factor for n, factor in enumerate(factors) if n not in positions]
        factors.append((_sum_of_products(b, chosen, kept, total), ()))
    return narrowed(b, factors[0][0], result)


def _with_a_sum(b: Builder, operands: Sequence[Labelled], kept: Labels) -> Sequence[Labelled]:
    """If no axis is summed, the first operand gains one, of one element."""
    if loops_of(operands, kept) != kept:
        return operands
    first, label = operands[0], max(kept, default=0) + 1
    sizes = b.sizes(first.value)
    empty = b.empty([*sizes, 1], first.value.type.element)
    value = b.insert_slice(first.value, empty, [0] * (len(sizes) + 1), dropped=len(sizes))
    return [replace(first, value=value, labels=(*first.labels, label)), *operands[1:]]


def _sum_of_products(
    b: Builder, factors: Sequence[tuple[Labelled, Sequence[Element]]], kept: Labels, total: Element
) -> Labelled:
    inputs = [x for x, _ in factors]
    sums = loops_of(inputs, kept) != kept

    def step(*args: Traced) -> list[Traced]:
        terms = [converted(v, x.element, *route) for v, (x, route) in zip(args, factors)]
        product = functools.reduce(operator.mul, terms)
        return [args[-1] + product if sums else product]

    return reduced(b, inputs, kept, [(0 if sums else None, total)], step, "result")[0]
