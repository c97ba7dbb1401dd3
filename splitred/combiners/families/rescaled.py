"""The online softmax: a running maximum, and sums that are rescaled whenever it grows.

Logits of -inf are ordinary, since masks make them. The base and the temperature are tried from the
body's own ops and constants.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from splitred.combiners.families.reading import Task
from splitred.combiners.proof.samples import constants_of
from splitred.combiners.rule import Element, Literal
from splitred.combiners.summary import (
    Condition,
    Field,
    Summary,
    all_finite,
    all_moderate,
    all_of,
    implies,
    is_ideal,
    is_moderate,
    is_moderate_or_low,
    minding_the_start,
    requiring,
)
from splitred.combiners.update import State, Update
from splitred.ir import ScalarOp
from splitred.ir.tracing import Traced, apply, where

_MAX_RATES = 3


def rescaled(task: Task) -> Iterator[Summary]:
    update, types = task.update, task.update.state_types
    names = {op.name for op in update.block.ops if isinstance(op, ScalarOp)}
    peaks = [n for n, own in enumerate(update.reads) if own == {n}]
    if len(peaks) != 1 or len(types) < 2 or not update.terms:
        return
    if any(type_.kind != "float" or not Literal.is_exact(math.inf, type_) for type_ in types):
        return
    constants = [c for c in constants_of(update) if c not in (0, 1)][:_MAX_RATES]
    rates = [("positive",), *((how, c) for c in constants for how in ("multiply", "divide"))]
    bases = [base for base in ("exp", "exp2") if f"math.{base}" in names]
    for base, sign, rate in itertools.product(bases, (1, -1), rates):
        own = _Rescaled(update, peaks[0], sign, base, rate)
        finite = own.summary(is_moderate)
        if task.prover.is_plausible(finite):
            yield (masked := own.summary(own.is_moderate_or_masked))
            yield minding_the_start(masked, own.is_idle_element, own.is_idle, task.prover.places)
            yield finite


@dataclass(frozen=True)
class _Rescaled:
    update: Update
    peak: int
    sign: int  # -1 if the peak is a minimum
    base: str
    rate: tuple[Any, ...]  # the ufunc that scales a gap, and its other operands

    @property
    def lowest(self) -> float:
        return -self.sign * math.inf

    def is_moderate_or_masked(self, logit: Traced) -> Traced:
        return is_moderate_or_low(logit * self.sign)

    def is_idle(self, state: State) -> Traced:
        return state[self.peak] == self.lowest

    def is_idle_element(self, terms: State) -> Traced:
        zeros = tuple(terms[0].like(0, type_) for type_ in self.update.state_types)
        return self.is_idle(
            self.update(terms, self.with_peak(zeros, zeros[self.peak].like(self.lowest)))
        )

    def with_peak(self, state: State, peak: Traced) -> State:
        return *state[: self.peak], peak, *state[self.peak + 1 :]

    def sums(self, state: State) -> State:
        return *state[: self.peak], *state[self.peak + 1 :]

    def extend(self, t: State, x: Element) -> State:
        """Sums under an idle peak count for nothing, so any finite peak will do for them."""
        top, is_idle = self.update(x.terms, t)[self.peak], self.is_idle(t)
        stand_in = where(is_idle, where(top == self.lowest, 0, top), t[self.peak])
        start = self.with_peak(tuple(where(is_idle, 0, own) for own in t), stand_in)
        return self.with_peak(self.update(x.terms, start), top)

    def merge(self, earlier: State, later: State) -> State:
        top = apply("maximum" if self.sign > 0 else "minimum", earlier[self.peak], later[self.peak])

        def scaled(state: State) -> State:
            gap = state[self.peak] - top if self.sign > 0 else top - state[self.peak]
            factor = where(
                self.is_idle(state), 0, apply(self.base, apply(self.rate[0], gap, *self.rate[1:]))
            )
            return tuple(x * x.like(factor) for x in state)

        return self.with_peak(tuple(x + y for x, y in zip(scaled(earlier), scaled(later))), top)

    def summary(self, is_fit_logit: Callable[[Traced], Traced]) -> Summary:
        logits = self.update.terms_of(self.peak)

        def is_fit(terms: State) -> Condition:
            floats = ((n, x) for n, x in enumerate(terms) if x.type.kind == "float")
            return all_of(is_fit_logit(x) if n in logits else is_moderate(x) for n, x in floats)

        def accepts(s: State, t: State) -> Condition:
            is_finite = is_ideal(s[0]) or all_finite(self.sums(self.merge(s, t)))
            return all_of(
                [
                    self.is_moderate_or_masked(s[self.peak]),
                    all_moderate(self.sums(s)),
                    is_finite,
                ]
            )

        def invariant(t: State) -> Condition:
            is_empty = all_of(x == 0 for x in self.sums(t))
            peak = is_fit_logit(t[self.peak])
            return all_of([peak, all_finite(self.sums(t)), implies(self.is_idle(t), is_empty)])

        fields = (
            Field.of("peak", self.lowest, type_)
            if n == self.peak
            else Field.of(f"sum{n}", 0, type_)
            for n, type_ in enumerate(self.update.state_types)
        )
        # A maximum that is spelled with a select keeps the first of two zeros, as `merge` does not.
        last = next(
            (
                op
                for op in self.update.block.ops
                if op.result == self.update.block.yields[self.peak]
            ),
            None,
        )
        is_select = isinstance(last, ScalarOp) and last.name == "arith.select"
        summary = Summary(
            "online softmax",
            tuple(fields),
            self.extend,
            self.merge,
            self.merge,
            accepts=accepts,
            invariant=invariant,
            leaves=(self.peak,) * is_select,
        )
        return requiring(summary, is_fit)
