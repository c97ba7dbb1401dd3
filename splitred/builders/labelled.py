"""Ops on tensors whose axes have labels. Equal labels share a loop, which gives the maps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from splitred.affine import AffineMap, Dim
from splitred.builders.labels import BROADCAST, Labels
from splitred.ir import Builder, IteratorType, Size, Value
from splitred.ir.elements import Element
from splitred.ir.scalar_ops import Number
from splitred.ir.tracing import Traced, traced


@dataclass(frozen=True)
class Labelled:
    value: Value
    labels: Labels
    is_unsigned: bool = False

    @property
    def element(self) -> Element:
        return Element(self.value.type.element, self.is_unsigned)


def converted(x: Traced, source: Element, *targets: Element) -> Traced:
    """`x`, converted to each target in turn."""
    for target in targets:
        x, source = x.astype(target.type, unsigned=source.is_unsigned), target
    return x


def loops_of(inputs: Sequence[Labelled], kept: Labels) -> Labels:
    """The kept labels, then those that are reduced, in ascending order."""
    labels = {label for x in inputs for label in x.labels}
    return (*kept, *sorted(labels - {*kept, BROADCAST}))


def size_of(b: Builder, inputs: Sequence[Labelled], label: int) -> Size:
    axes = [(x.value, n) for x in inputs for n, own in enumerate(x.labels) if own == label]
    return b.extent(*min(axes, key=lambda axis: axis[0].type.shape[axis[1]] is None))


def reduced(
    b: Builder,
    inputs: Sequence[Labelled],
    kept: Labels,
    starts: Sequence[tuple[Number | None, Element]],
    step: Callable[..., Sequence[Traced]],
    hint: str,
) -> tuple[Labelled, ...]:
    """One op. `step` takes the inputs' elements, then the accumulators, and gives the next ones.

    An output whose start is `None` must not be read.
    """
    sizes = [size_of(b, inputs, label) for label in kept]
    inits = []
    for start, element in starts:
        empty = b.empty(sizes, element.type)
        init = empty if start is None else b.fill(b.constant(start, element.type), empty)
        inits.append(Labelled(init, kept, element.is_unsigned))
    return emitted(b, inputs, inits, step, hint)


def emitted(
    b: Builder,
    inputs: Sequence[Labelled],
    inits: Sequence[Labelled],
    step: Callable[..., Sequence[Traced]],
    hint: str,
) -> tuple[Labelled, ...]:
    """The labels that the first init lacks are reduced."""
    kept = inits[0].labels
    loops = loops_of(inputs, kept)
    maps = [
        AffineMap.of(len(loops), *(0 if n == BROADCAST else Dim(loops.index(n)) for n in x.labels))
        for x in (*inputs, *inits)
    ]
    iterators: list[IteratorType] = ["parallel" if n in kept else "reduction" for n in loops]
    op = b.generic(
        [x.value for x in inputs],
        [x.value for x in inits],
        maps,
        iterators,
        lambda inner, args: [x.value for x in step(*traced(inner, args))],
        hint,
    )
    return tuple(replace(init, value=result) for result, init in zip(op.results, inits))


def mapped(
    b: Builder,
    inputs: Sequence[Labelled],
    labels: Labels,
    element: Element,
    function: Callable[..., Traced],
    hint: str,
) -> Labelled:
    """An elementwise op."""
    return reduced(b, inputs, labels, [(None, element)], lambda *a: [function(*a[:-1])], hint)[0]


def narrowed(b: Builder, x: Labelled, to: Element) -> Labelled:
    if x.element.type is to.type:
        return x
    return mapped(b, [x], x.labels, to, lambda v: converted(v, x.element, to), "rounded")
