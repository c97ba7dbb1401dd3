"""A tensor to reduce, which of its elements take part, and the ops that fold them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from splitred.affine import as_expr
from splitred.builders.labelled import Labelled, converted, emitted, loops_of, mapped, size_of
from splitred.builders.labels import Labels
from splitred.ir import I1, I32, I64, Builder, Size
from splitred.ir.elements import Element
from splitred.ir.scalar_ops import Number
from splitred.ir.tracing import Traced, where

BOOLEAN = Element(I1, True)
Start = tuple[Number | Labelled, Element]  # a number, or a tensor of one element


class Term(NamedTuple):
    """An element, as a step of a reduction sees it."""

    value: Traced
    is_present: Traced | None  # None if every element is

    def if_present(self, x: Traced, otherwise: Number) -> Traced:
        return x if self.is_present is None else where(self.is_present, x, x.like(otherwise))


@dataclass(frozen=True)
class Sums:
    totals: Sequence[Labelled]
    count: Size | Labelled  # of their terms; a tensor, if elements may be skipped


@dataclass(frozen=True)
class Job:
    """Elements take the types of `route` in turn, and the last one accumulates.

    `extras` has any other operands, by NumPy's names: "where", "mask", "initial" and "mean".
    """

    b: Builder
    x: Labelled
    kept: Labels
    route: tuple[Element, ...]
    bounds: tuple[int, float] = 0, math.inf  # on the number of elements, if it is dynamic
    extras: Mapping[str, Labelled] = field(default_factory=dict)
    ddof: float = 0  # a variance is divided by the count less this
    skips_nan: bool = False

    @property
    def total(self) -> Element:
        return self.route[-1]

    @property
    def real(self) -> Element:
        return Element(self.total.type.part)

    @property
    def sizes(self) -> list[Size]:
        """Those of the reduction loops."""
        labels = loops_of([self.x], self.kept)[len(self.kept) :]
        return [size_of(self.b, [self.x], label) for label in labels]

    @property
    def count(self) -> Size:
        return self.b.affine(lambda *sizes: math.prod(sizes, start=as_expr(1)), *self.sizes)

    @property
    def counter(self) -> Element:
        return Element(I32 if self.bounds[1] < 2**31 - 1 else I64)

    @property
    def masks(self) -> dict[str, Labelled]:
        return {name: x for name, x in self.extras.items() if name in ("where", "mask")}

    @property
    def may_skip(self) -> bool:
        return self.skips_nan or bool(self.masks)

    def read(self, element: Traced) -> Traced:
        return converted(element, self.x.element, *self.route)

    def _term(self, element: Traced, *flags: Traced) -> Term:
        tests = [flag if name == "where" else ~flag for name, flag in zip(self.masks, flags)]
        tests += [element == element] if self.skips_nan else []
        return Term(self.read(element), reduce(operator.and_, tests) if tests else None)

    def folds(
        self,
        hint: str,
        starts: Sequence[Start],
        step: Callable[..., Sequence[Traced]],
        *others: Labelled,
    ) -> tuple[Labelled, ...]:
        """`step` takes a `Term`, an element of each of `others`, and the accumulators."""
        inputs = [self.x, *self.masks.values()]

        def body(*args: Traced) -> Sequence[Traced]:
            return step(self._term(*args[: len(inputs)]), *args[len(inputs) :])

        inits = [self._init(*start) for start in starts]
        return emitted(self.b, [*inputs, *others], inits, body, hint)

    def _init(self, start: Number | Labelled, element: Element) -> Labelled:
        b = self.b
        empty = b.empty([size_of(b, [self.x], label) for label in self.kept], element.type)
        if not isinstance(start, Labelled):
            init = b.fill(b.constant(start, element.type), empty)
            return Labelled(init, self.kept, element.is_unsigned)
        blank = Labelled(empty, self.kept, element.is_unsigned)
        return emitted(b, [start], [blank], lambda x, _: [x.astype(element.type)], "initial")[0]

    def fold(
        self, hint: str, neutral: Number, step: Callable[..., Traced], *others: Labelled
    ) -> Labelled:
        """`step` takes an element, one of each of `others`, and the accumulator.

        `neutral` stands in for a skipped element. It is also the start, unless one is given.
        """

        def body(term: Term, *rest: Traced) -> list[Traced]:
            return [step(term.if_present(term.value, neutral), *rest)]

        return self.folds(hint, [(self.extras.get("initial", neutral), self.total)], body, *others)[
            0
        ]

    def sums(
        self,
        hint: str,
        types: Sequence[Element],
        terms: Callable[..., Sequence[Traced]],
        *others: Labelled,
    ) -> Sums:
        """`terms` takes a `Term` and an element of each of `others`, and gives 0 if it skips."""

        def step(term: Term, *rest: Traced) -> list[Traced]:
            own = list(terms(term, *rest[: len(others)]))
            own += [] if term.is_present is None else [term.is_present.astype(self.counter.type)]
            return [total + x for total, x in zip(rest[len(others) :], own, strict=True)]

        starts = [(0, element) for element in [*types, *[self.counter] * self.may_skip]]
        totals = self.folds(hint, starts, step, *others)
        return Sums(totals[:-1], totals[-1]) if self.may_skip else Sums(totals, self.count)

    def finish(self, hint: str, function: Callable[..., Traced], *inputs: Labelled) -> Labelled:
        return mapped(self.b, inputs, self.kept, inputs[0].element, function, hint)

    def divide(
        self, hint: str, sums: Sums, element: Element, function: Callable[..., Traced]
    ) -> Labelled:
        """`function` takes the count, and an element of each total."""
        count = sums.count
        if isinstance(count, Labelled):
            return mapped(self.b, [count, *sums.totals], self.kept, element, function, hint)
        return mapped(self.b, sums.totals, self.kept, element, lambda *x: function(count, *x), hint)

    def is_all_masked(self) -> Labelled:
        """For each result. Only the masks are read."""
        job = replace(self, x=self.extras["mask"], route=(BOOLEAN,), skips_nan=False)

        def step(term: Term, is_empty: Traced) -> list[Traced]:
            assert term.is_present is not None
            return [is_empty & ~term.is_present]

        return job.folds("empty", [(1, BOOLEAN)], step)[0]
