"""Programs that contract tensors, as `np.einsum` does."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from splitred.builders.labelled import (
    BROADCAST,
    Labelled,
    Labels,
    blaming,
    converted,
    loops_of,
    narrowed,
    reduced,
)
from splitred.builders.subscripts import read_subscripts
from splitred.forking import NO_FORK
from splitred.ir import Block, Builder, Program, TensorType
from splitred.ir.elements import DType, Element, as_shape
from splitred.ir.tracing import Traced

_NOMINAL_EXTENT = 256  # what the order of contraction assumes of an extent that it cannot use


def from_einsum(
    pattern: str, *shapes: Sequence[int | None], dtype: DType = "f32", acc_dtype: DType = None
) -> Program:
    """The program that computes `np.einsum(pattern, ...)` on operands of these shapes.

    `None` in a shape is a dynamic extent. The operands have `dtype`; the products, the sums and
    the result have `acc_dtype`, which defaults to it. One or two operands make one op; more are
    contracted in pairs.

    >>> from_einsum("mk,kn->mn", (16, 256), (256, None)).reductions[0].extents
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
        result = contracted(b, operands, subscripts.output, total, total)
        return Program.of(Block(tuple(x.value for x in operands), tuple(b.ops), (result.value,)))


def contracted(
    b: Builder,
    operands: Sequence[Labelled],
    output: Labels,
    result: Element,
    total: Element,
    *,
    ignores_extents: bool = False,
) -> Labelled:
    """Operands are converted to `result`, and multiplied and summed in `total`."""
    for x in operands:
        x.element.require_fits(result)
    # Each factor has the conversions that it still needs.
    factors: list[tuple[Labelled, tuple[Element, ...]]] = [(x, (result, total)) for x in operands]
    for positions in _path(operands, output, ignores_extents):
        chosen = [factors[n] for n in sorted(positions)]
        factors = [factor for n, factor in enumerate(factors) if n not in positions]
        needed = loops_of([x for x, _ in factors], output)
        own = dict.fromkeys(label for x, _ in chosen for label in x.labels)
        kept = tuple(label for label in own if label in needed) if factors else output
        factors.append((_sum_of_products(b, chosen, kept, total), ()))
    return narrowed(b, factors[0][0], result)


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


def _path(
    operands: Sequence[Labelled], output: Labels, ignores_extents: bool
) -> Sequence[Sequence[int]]:
    """Which operands to contract next; each result joins the end of the list."""
    if len(operands) <= 2:
        return [range(len(operands))]
    with NO_FORK:
        import opt_einsum

    extents = dict.fromkeys(loops_of(operands, ()), _NOMINAL_EXTENT)
    for x in () if ignores_extents else operands:
        extents.update((n, extent) for n, extent in zip(x.labels, x.value.type.shape) if extent)
    terms = [sorted(set(x.labels) - {BROADCAST}) for x in operands]
    *inputs, right = ("".join(map(opt_einsum.get_symbol, term)) for term in [*terms, output])
    shapes = [tuple(extents[label] for label in term) for term in terms]
    path: Sequence[Sequence[int]]
    path, _ = opt_einsum.contract_path(f"{','.join(inputs)}->{right}", *shapes, shapes=True)
    return path
