"""States that merge when one is fed through the body as elements: top-k registers, `logaddexp`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from splitred.combiners.families.monoids import float_extreme, recognise_monoid
from splitred.combiners.families.reading import Task
from splitred.combiners.proof.orderings import families
from splitred.combiners.proof.prover import Prover
from splitred.combiners.rule import Literal, Setting, choose
from splitred.combiners.summary import (
    Condition,
    Field,
    Summary,
    all_finite,
    all_moderate,
    all_of,
    is_ideal,
    is_moderate_or_low,
    minding_the_start,
    requiring,
)
from splitred.combiners.update import State, Update
from splitred.ir import I1, ScalarType
from splitred.ir.arithmetic import integer_range
from splitred.ir.tracing import Traced

Merge = Callable[[State, State], State]


def monoid(task: Task) -> Iterator[Summary]:
    """As a part of some larger summary."""
    if found := recognise_monoid(task.update, Setting(True, True, task.prover.places)):
        rule = found.rule
        plain = own_state(task.update, rule.name, rule.neutral, rule.merge)
        yield replace(plain, is_exact=rule.is_exact)


def replay(task: Task) -> Iterator[Summary]:
    update, width = task.update, task.update.num_terms
    # The accumulators that hold each term. In `order`, those that read the fewest others go first.
    holders = [
        [n for n in range(len(update.accumulators)) if update.terms_of(n) == [m] or width == 1]
        for m in range(width)
    ]
    order = [sorted(own, key=lambda n: len(update.reads[n])) for own in holders]
    elements = list(zip(*order))
    if not elements or len(elements) * width != len(update.accumulators):
        return
    if any(tuple(update.state_types[n] for n in own) != update.term_types for own in elements):
        return

    def merge(earlier: State, later: State) -> State:
        for element in elements:
            earlier = update([later[n] for n in element], earlier)
        return earlier

    only_selects = families(update) is not None
    name = "top-k" if only_selects and elements[1:] else "replay of the state"
    for start in itertools.islice(itertools.product(*map(_extremes, update.term_types)), 36):
        neutral = {n: own for element in elements for n, own in zip(element, start)}
        summary = own_state(update, name, [neutral[n] for n in sorted(neutral)], merge)
        summary = replace(summary, is_exact=summary.is_exact or only_selects)
        if (
            len(neutral) == 1
            and start[0].array in (-math.inf, math.inf)
            and not task.prover.is_plausible(summary)
        ):
            yield _with_masks(summary, task.prover.places)
        yield from variants(task.prover, summary)


def own_state(update: Update, name: str, neutral: Sequence[Literal], merge: Merge) -> Summary:
    """A summary that is the loop's own state, from a neutral start."""
    return Summary(
        name,
        tuple(Field(f"p{n}" if neutral[1:] else "p", own) for n, own in enumerate(neutral)),
        lambda t, x: update(x.terms, t),
        merge,
        merge,
        is_exact=all(own.type.is_integer for own in neutral),
    )


def variants(prover: Prover, summary: Summary) -> Iterator[Summary]:
    """Without a guard and with one, each with its invariant, if samples do not refute it."""
    for own in (summary, guarded(summary)):
        if prover.is_plausible(own):
            yield prover.strengthened(own)


def guarded(summary: Summary) -> Summary:
    """For finite elements, and an init that is finite or neutral."""

    def accepts(s: State, t: State) -> Condition:
        def is_fit(n: int) -> Condition:
            fit = all_moderate([s[n]])
            return fit is True or fit | (s[n] == summary.fields[n].neutral.beside(s[n]))

        is_finite = is_ideal(s[0]) or all_finite(summary.apply(s, t))
        return all_of([*map(is_fit, range(len(s))), is_finite])

    return requiring(replace(summary, accepts=accepts), all_moderate)


def _with_masks(summary: Summary, places: ScalarType) -> Summary:
    """For a body that gives NaN where two neutral infinities meet, as a plain logaddexp does."""
    neutral = float(summary.fields[0].neutral.array)

    def is_idle(own: State) -> Traced:
        return own[0] == neutral

    def is_fit(own: State) -> Traced:
        return is_moderate_or_low(own[0] if neutral < 0 else -own[0])

    def merge(earlier: State, later: State) -> State:
        return choose(is_idle(earlier) & is_idle(later), earlier, summary.merge(earlier, later))

    spared = replace(
        summary,
        extend=lambda t, x: merge(t, x.terms),
        merge=merge,
        apply=merge,
        accepts=lambda s, _: is_fit(s),
        invariant=is_fit,
    )
    return minding_the_start(requiring(spared, is_fit), is_idle, is_idle, places)


def _extremes(type_: ScalarType) -> list[Literal]:
    if type_.kind == "float":
        values = [float_extreme(type_, -1), float_extreme(type_, 1), 0, math.nan]
    else:
        values = [*integer_range(type_), 0, -1] if type_.is_integer and type_ is not I1 else [0, 1]
    return [Literal.of(value, type_) for value in values]
