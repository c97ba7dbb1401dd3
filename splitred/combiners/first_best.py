"""Proving that a body is an argmax or an argmin, however it is spelled.

Such a body needs to see only one element: the first of those whose key is best.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from splitred.combiners.families.monoids import BY_OP, Monoid, unpromised
from splitred.combiners.proof.orderings import TooManyOrderings, families, holds
from splitred.combiners.rule import Literal, choose
from splitred.combiners.update import State, Update, same
from splitred.ir import ScalarType
from splitred.ir.tracing import Traced

# For each extremum, the comparison by which a key is better. As in NumPy, NaN is best.
_FLOAT_ORDERS = {"arith.maximumf": "ugt", "arith.minimumf": "ult"}
_INTEGER_ORDERS = {
    "arith.maxsi": "sgt",
    "arith.minsi": "slt",
    "arith.maxui": "ugt",
    "arith.minui": "ult",
}


@dataclass(frozen=True)
class FirstBest:
    """A record is a key and its place."""

    extremum: Monoid
    predicate: str

    def empty(self, key: ScalarType, place: ScalarType) -> tuple[Literal, Literal]:
        """If no key beats the worst, then the first element is the best."""
        return Literal.of(self.extremum.neutral(key, frozenset()), key), Literal.of(0, place)

    def beats(self, key: Traced, best: Traced) -> Traced:
        if key.type.is_integer:
            return key.op(f"arith.cmpi:{self.predicate}", best)
        return key.op(f"arith.cmpf:{self.predicate}", best) & best.op("arith.cmpf:ord", best)

    def best_key(self, ours: State, theirs: State) -> State:
        """The extremum; but either zero will do, which takes fewer instructions."""
        (best,), (key,) = ours, theirs
        if key.type.is_integer:
            return self.extremum.merge()(ours, theirs)
        better = choose(key.op(f"arith.cmpf:o{self.predicate[1:]}", best), theirs, ours)
        return choose(key != key, [key.like(math.nan)], better)

    def step(self, record: State, later: State) -> State:
        return choose(self.beats(later[0], record[0]), later, record)

    def merge(self, ours: State, theirs: State) -> State:
        is_earlier = ~self.beats(ours[0], theirs[0]) & (theirs[1] < ours[1])
        return choose(self.beats(theirs[0], ours[0]) | is_earlier, theirs, ours)


@lru_cache(maxsize=256)
def first_best(update: Update, place: int, wanted: Sequence[bool]) -> FirstBest | None:
    """`update` has two terms, of which the one at `place` rises from each element to the next.

    A result that is not `wanted` may be a zero of the other sign.
    """
    update, key = unpromised(update), 1 - place
    if (family := families(update)) is None:
        return None
    terms, states = ([family[x.name] for x in own] for own in (update.terms, update.accumulators))
    if terms[key].number == terms[place].number:
        return None

    def agree(ours: State, theirs: State) -> Traced:
        first, second = (
            same(x, y) if is_wanted else same(x, y) | (x == y)
            for x, y, is_wanted in zip(ours, theirs, wanted)
        )
        return first & second

    for name, predicate in (
        _INTEGER_ORDERS if terms[key].type.is_integer else _FLOAT_ORDERS
    ).items():
        order = FirstBest(BY_OP[name], predicate)

        def forgets_the_loser(
            state: State, first: State, second: State, order: FirstBest = order
        ) -> Traced:
            """So by induction, all elements but the winner can be left out."""
            winner = choose(order.beats(second[key], first[key]), second, first)
            is_right = agree(update(second, update(first, state)), update(winner, state))
            return (
                is_right | (first[place] >= second[place]) if terms[place].is_compared else is_right
            )

        is_enumerated = terms[key].is_compared and name.endswith("ui") == terms[key].by_magnitude
        with suppress(TooManyOrderings):
            if is_enumerated and holds(forgets_the_loser, [states, terms, terms]):
                return order
    return None
