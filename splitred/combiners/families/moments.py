"""Welford's running count and mean, with or without the sum of squared deviations.

Which accumulator plays which role is found by trying each. Counts and weights are taken to be
finite and not negative.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from splitred.combiners.rule import (
    NOWHERE,
    Barrier,
    Element,
    Found,
    Literal,
    Rule,
    Setting,
    choose,
    stepping,
)
from splitred.combiners.sampling import SampleTest, is_fair_to_sample
from splitred.combiners.update import State, Update
from splitred.ir import I1, ScalarType
from splitred.ir.tracing import Traced, where
from splitred.ir.traversal import accumulators_read


@dataclass(frozen=True)
class _Roles:
    count: int
    mean: int
    spread: int | None = None


def recognise_welford(update: Update, setting: Setting) -> Found | None:
    types = update.state_types
    if len(types) not in (2, 3) or not is_fair_to_sample(update):
        return None
    closure = accumulators_read(update.block, update.accumulators)
    for count, *moments in itertools.permutations(range(len(types))):
        can_count = types[count].kind == "float" or (
            types[count].is_integer and types[count].bits >= 32
        )
        if not can_count or closure[count] != {count} or closure[moments[0]] != {count, moments[0]}:
            continue
        if any(types[n].kind != "float" for n in moments):
            continue
        roles = _Roles(count, *moments)
        counts = {update.accumulators[count].name}
        counts.update(update.terms[n].name for n in update.terms_of(count))
        recipes = [
            partial(_rule, roles=roles, is_pooled=False),
            partial(_rule, roles=roles, is_pooled=True),
            partial(_replaying_infinities, roles=roles, places=setting.place_type),
        ]
        if rule := SampleTest(update, setting, counts=counts).first_to_pass(recipes):
            return Found.for_all(rule, update)
    return None


def _rule(update: Update, roles: _Roles, *, is_pooled: bool) -> Rule:
    """A pooled mean is a quotient of sums. It meets infinities unlike one that takes steps."""
    count, mean, spread = roles.count, roles.mean, roles.spread

    def merge(earlier: State, later: State) -> State:
        """Chan's rule."""
        merged = {count: earlier[count] + later[count]}
        before, weight, total = (later[mean].like(s[count]) for s in (earlier, later, merged))
        gap = later[mean] - earlier[mean]
        if is_pooled:
            merged[mean] = (earlier[mean] * before + later[mean] * weight) / total
        else:
            merged[mean] = earlier[mean] + gap * (weight / total)
        if spread is not None:
            # Not `1 - weight / total`, which cancels; and an infinite count has all the share.
            share = where(abs(before) == math.inf, 1.0, before / total)
            # Where the body's deviation would be `inf - inf`, this product is NaN too.
            between = gap * (gap * share) * weight + (later[mean] if is_pooled else gap) * 0
            merged[spread] = earlier[spread] + later[spread] + later[spread].like(between)
        return choose(later[count] == 0, earlier, [merged[n] for n in sorted(merged)])

    neutral = tuple(Literal.of(0, type_) for type_ in update.state_types)
    return Rule("Welford", False, neutral, stepping(update), merge)


def _is_wild(values: Sequence[Traced]) -> Traced:
    return reduce(operator.or_, [~(abs(x) < math.inf) for x in values])


def _replaying_infinities(update: Update, roles: _Roles, places: ScalarType) -> Rule:
    """For bodies whose last infinite element Chan's rule cannot place, as under a mask.

    Two elements after the mean stops being finite, all is NaN. So the state also holds the first
    such element, the sum and number of those after it, and whether any came before.
    """
    plain, size, width = (
        _rule(update, roles, is_pooled=False),
        len(update.accumulators),
        update.num_terms,
    )
    data = [n for n in update.terms_of(roles.mean) if update.term_types[n].kind == "float"]
    if not data:
        return plain

    def is_seen(terms: State) -> Traced:
        return update.moves(roles.count, terms, plain.empty(terms[0]))

    search = Barrier(lambda terms: is_seen(terms) & _is_wild([terms[n] for n in data]), True)

    def start(barrier: Traced) -> Traced:
        return where(barrier == search.nowhere(places), NOWHERE, barrier)

    def add(ours: State, theirs: State) -> State:
        return tuple(a + b for a, b in zip(ours, theirs, strict=True))

    def step(element: Element, state: State) -> State:
        terms, place, first = element.terms, element.place(), start(element.barrier())
        is_after, zeros = is_seen(terms) & (place > first), [x.like(0) for x in terms]
        notes = choose(place == first, terms, zeros) + choose(is_after, terms, zeros)
        notes += (is_after.astype(places), is_seen(terms) & (place < first))
        return plain.step(element, state[:size]) + add(state[size:], notes)

    def merge(earlier: State, later: State) -> State:
        return plain.merge(earlier[:size], later[:size]) + add(earlier[size:], later[size:])

    def finish(init: State, state: State, barrier: Callable[[], Traced]) -> State:
        merged, (*notes, after, any_before) = plain.merge(init, state[:size]), state[size:]
        is_found = start(barrier()) != NOWHERE
        # Of the elements before, it matters only that they left a count above zero.
        stand_in = {roles.count: init[roles.count] + 1, roles.mean: init[roles.mean] * 0}
        replayed = choose(any_before, [stand_in.get(n, x) for n, x in enumerate(init)], init)
        replayed = choose(is_found, update(notes[:width], replayed), replayed)
        replayed = choose(after == 1, update(notes[width:], replayed), replayed)
        is_wild = is_found | _is_wild([init[roles.mean]])
        return tuple(
            x if n == roles.count else where(is_wild, where(after > 1, math.nan, replayed[n]), x)
            for n, x in enumerate(merged)
        )

    notes = tuple(Literal.of(0, type_) for type_ in (*update.term_types * 2, places, I1))
    return Rule(plain.name, False, plain.neutral + notes, step, merge, finish, search)
