"""A count or total weight, means, central moments and co-moments: Welford, skewness, covariance.

Runs merge by the formulas of Chan and Pébay. Samples tell which moment each accumulator is.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from splitred.combiners.families.reading import Task
from splitred.combiners.proof import samples
from splitred.combiners.proof.laws import Variables
from splitred.combiners.rule import choose
from splitred.combiners.summary import (
    Condition,
    Field,
    Summary,
    all_finite,
    all_moderate,
    all_of,
    implies,
    is_ideal,
    minding_the_start,
    requiring,
)
from splitred.combiners.update import State, Update
from splitred.ir import F64, I1, ScalarType
from splitred.ir.arithmetic import integer_range
from splitred.ir.tracing import Traced, where

_HIGHEST_ORDER = 4
Powers = tuple[int, ...]  # of the deviation from each mean


class _Moment(NamedTuple):
    position: int
    is_average: bool  # divided by the count


def moments(task: Task) -> Iterator[Summary]:
    if (own := _identified(task)) is None:
        return
    places = task.prover.places
    if not own.update.terms_of(own.count) and own.count_type is own.update.state_types[own.count]:
        body = own.summary(allows_zero=False)
        yield replace(
            body, extend=lambda t, x: (*own.update(x.terms, t[:-1]), body.extend(t, x)[-1])
        )
    yield (weighted := own.summary(allows_zero=True))
    yield minding_the_start(
        weighted, lambda x: own.weight(x) == 0, lambda s: s[own.count] == 0, places
    )
    yield own.summary(allows_zero=False)


def _identified(task: Task) -> _Moments | None:
    update, types, reads = task.update, task.update.state_types, task.update.reads
    counts = [n for n, own in enumerate(reads) if own == {n}]
    if (
        len(counts) != 1
        or not update.terms
        or types[counts[0]] is I1
        or types[counts[0]].kind == "complex"
    ):
        return None
    means = tuple(n for n, own in enumerate(reads) if n not in counts and own == {n, *counts})
    rest = sorted(set(range(len(types))) - {*counts, *means}, key=lambda n: len(reads[n]))
    if not means or any(types[n].kind != "float" for n in (*means, *rest)):
        return None
    found = _Moments(update, counts[0], means)
    if not all(found.explains(n, task) for n in (*counts, *means)):
        return None
    for n in rest:
        ranges = (range(_HIGHEST_ORDER + 1 if mean in reads[n] else 1) for mean in means)
        options = (
            replace(found, moments={**found.moments, powers: _Moment(n, is_average)})
            for powers in sorted(itertools.product(*ranges), key=sum)
            if 2 <= sum(powers) <= _HIGHEST_ORDER and found.can_add(powers)
            for is_average in (False, True)
        )
        if (more := next((own for own in options if own.explains(n, task)), None)) is None:
            return None
        found = more
    return found


def _below(powers: Powers) -> Iterator[Powers]:
    return itertools.product(*(range(power + 1) for power in powers))


@dataclass(frozen=True)
class _Moments:
    update: Update
    count: int
    means: tuple[int, ...]
    moments: Mapping[Powers, _Moment] = field(default_factory=dict)

    @property
    def count_type(self) -> ScalarType:
        """An integer count is kept in f64, where it cannot wrap."""
        own = self.update.state_types[self.count]
        return F64 if own.is_integer else own

    def can_add(self, powers: Powers) -> bool:
        lower = (own for own in _below(powers) if 2 <= sum(own) < sum(powers))
        return powers not in self.moments and all(own in self.moments for own in lower)

    def explains(self, n: int, task: Task) -> bool:
        v = Variables(self.update, None, task.prover.places)
        s, terms = v.state(), v.element().terms
        merged = self.merge(self.widened(s), self.alone(terms))
        pair = merged[n], self.widened(self.update(terms, s))[n]
        law = v.law((s[self.count] > 0) & (self.weight(terms) > 0), [pair])
        return samples.holds_on_samples(law, task.prover.bits)

    def widened(self, s: State) -> State:
        return tuple(x.astype(self.count_type) if n == self.count else x for n, x in enumerate(s))

    def alone(self, terms: State) -> State:
        zeros = [terms[0].like(0, type_) for type_ in self.update.state_types]
        return self.widened(self.update(terms, zeros))

    def weight(self, terms: State) -> Traced:
        return self.alone(terms)[self.count]

    def merge(self, a: State, b: State) -> State:
        count, merged = a[self.count] + b[self.count], list(a)
        merged[self.count] = count
        # Not `1 - share`, which cancels.
        ours, theirs = (where(count == 0, 0, side[self.count] / count) for side in (a, b))
        gaps = [b[n] - a[n] for n in self.means]
        for n, gap in zip(self.means, gaps):
            merged[n] = a[n] + gap * gap.like(theirs)
        shifts = [-gap * gap.like(theirs) for gap in gaps], [gap * gap.like(ours) for gap in gaps]
        for powers, (n, is_average) in self.moments.items():
            total = reduce(operator.add, map(self.about, (a, b), shifts, [powers] * 2))
            merged[n] = a[n].like(
                where(count == 0, 0, total / total.like(count)) if is_average else total
            )
        return tuple(merged)

    def about(self, side: State, shifts: list[Traced], powers: Powers) -> Traced:
        """One run's moment about the merged means, by the binomial theorem."""
        like, terms = side[self.moments[powers].position].like, []
        for own in (own for own in _below(powers) if sum(own) != 1):
            n, is_average = self.moments.get(own, (self.count, False))
            factors = [like(side[n]), *[like(side[self.count])] * is_average]
            factors += [
                like(x) for x, most, power in zip(shifts, powers, own) for _ in range(most - power)
            ]
            ways = math.prod(map(math.comb, powers, own))
            terms.append(reduce(operator.mul, [*factors, *[like(ways)] * (ways > 1)]))
        return reduce(operator.add, terms)

    def summary(self, *, allows_zero: bool) -> Summary:
        types, own_count = list(self.update.state_types), self.update.state_types[self.count]
        types[self.count] = self.count_type
        names = {self.count: "count"} | {n: f"mean{k or ''}" for k, n in enumerate(self.means)}
        names |= {n: f"m{''.join(map(str, powers))}" for powers, (n, _) in self.moments.items()}

        def lifted(terms: State) -> State:
            alone = self.alone(terms)
            return (
                choose(alone[self.count] == 0, [x.like(0) for x in alone], alone)
                if allows_zero
                else alone
            )

        def apply(s: State, t: State) -> State:
            merged = tuple(old.like(new) for old, new in zip(s, self.merge(self.widened(s), t)))
            return choose(t[self.count] == 0, s, merged) if allows_zero else merged

        def accepts(s: State, t: State) -> Condition:
            count, checks = (
                s[self.count],
                [all_moderate(s), is_ideal(s[0]) or all_finite(apply(s, t))],
            )
            if own_count.is_integer:
                checks.append(
                    count.astype(F64) + t[self.count] <= min(integer_range(own_count)[1], 2**52)
                )
            return all_of([count >= 0, *checks])

        def invariant(t: State) -> Condition:
            count, is_zero = t[self.count], all_of(x == 0 for x in t)
            return all_of(
                [
                    all_finite(t),
                    (count >= 0) & implies(count == 0, is_zero) if allows_zero else count > 0,
                ]
            )

        def is_fit(terms: State) -> Condition:
            weight = self.weight(terms)
            return all_of([all_moderate(terms), weight >= 0 if allows_zero else weight > 0])

        is_welford = set(self.moments) <= {(2,)} and not self.means[1:]
        summary = Summary(
            "Welford" if is_welford else "moments",
            tuple(
                Field.of(names[n], 0, type_, is_whole=n == self.count and own_count.is_integer)
                for n, type_ in enumerate(types)
            ),
            lambda t, x: self.merge(t, lifted(x.terms)),
            self.merge,
            apply,
            accepts=accepts,
            invariant=invariant,
        )
        return requiring(summary, is_fit)
