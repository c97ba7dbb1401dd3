"""What a split by some rule computes from a few elements, as traced code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from splitred.combiners.rule import Element, Rule
from splitred.combiners.update import State
from splitred.ir import ScalarType
from splitred.ir.tracing import Traced, where


class Grouping(NamedTuple):
    """The places of each partial's elements, and of those that follow the merge."""

    partials: tuple[tuple[int, ...], ...]
    tail: tuple[int, ...] = ()

    @property
    def count(self) -> int:  # type: ignore[override]
        return sum(map(len, self.partials)) + len(self.tail)


def simulate(
    rule: Rule, init: State, terms: Sequence[State], grouping: Grouping, places: ScalarType
) -> State:
    def place(n: int) -> Callable[[], Traced]:
        return lambda: init[0].like(n, places)

    def barrier() -> Traced:
        search = rule.barrier
        assert search
        found = place(search.nowhere(places))()
        for n in sorted(range(grouping.count), reverse=search.is_first):
            found = where(search.test(terms[n]), place(n)(), found)
        return found

    def step(state: State, n: int) -> State:
        return rule.step(Element(terms[n], place(n), barrier), state)

    empty = rule.empty(init[0])
    partials = [reduce(step, partial, empty) for partial in grouping.partials]
    merged = reduce(rule.merge, partials, empty if rule.finish else init)
    state = reduce(step, grouping.tail, merged)
    return rule.finish(init, state, barrier) if rule.finish else state
