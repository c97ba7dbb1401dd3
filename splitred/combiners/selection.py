"""Bodies that compare and choose: maxima spelled with `select`, argmax, and their kin.

No spelling is matched. Candidate rules are built from the body itself, and `orderings` proves or
refutes each. This file holds those whose state is the accumulators alone.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from splitred.builders.tracing import Traced
from splitred.combiners.monoids import float_extreme, monoid_rule, monoids_on, unpromised
from splitred.combiners.orderings import EXTREMA, Family, all_same, families, holds
from splitred.combiners.rule import Literal, Rule, Setting
from splitred.combiners.update import State, Update
from splitred.ir import I1, ScalarOp, Value
from splitred.ir.arithmetic import integer_range

_MAX_MASKS = 4
_MAX_BOTTOMS = 512


@dataclass(frozen=True)
class Selection:
    """An update in which each accumulator either stays or takes one particular term.

    So an element can stand as a state, and a state as an element whose masks are open.
    """

    update: Update
    term_families: tuple[Family, ...]
    sources: tuple[int, ...]  # the term that each accumulator takes
    open_masks: tuple[tuple[int, bool], ...]  # the other terms, and the value that lets it
    bottom: tuple[Literal, ...]  # a state that every element that matters displaces

    @property
    def state_families(self) -> tuple[Family, ...]:
        return tuple(self.term_families[n] for n in self.sources)

    @property
    def landmarks(self) -> list[tuple[Family, Literal]]:
        return list(zip(self.state_families, self.bottom))

    def as_state(self, terms: State) -> State:
        return tuple(terms[n] for n in self.sources)

    def as_terms(self, state: State) -> State:
        terms = {n: state[0].like(value, I1) for n, value in self.open_masks}
        terms.update(zip(self.sources, state))
        return tuple(terms[n] for n in sorted(terms))

    def lowest(self, beside: Traced) -> State:
        return tuple(value.beside(beside) for value in self.bottom)

    @property
    def name(self) -> str:
        return (
            "compare and select" if len(self.sources) == 1 else "compare and select, with position"
        )


def selections(update: Update) -> Iterator[Selection]:
    """Each way to read an update as a Selection; the laws decide which is right."""
    update = unpromised(update)
    family = families(update)
    taken = [_terms_reaching(update, value) for value in update.block.yields]
    if family is None or any(len(terms) != 1 for terms in taken):
        return
    sources = tuple(min(terms) for terms in taken)
    masks = [n for n in range(update.num_terms) if n not in sources]
    if len(masks) > _MAX_MASKS or any(update.terms[n].type is not I1 for n in masks):
        return
    term_families = tuple(family[value.name] for value in update.terms)
    if any(
        family[own.name] != term_families[n]
        for own, n in zip(update.accumulators, sources)
        if own.type is not I1
    ):
        return
    bottoms = itertools.product(*(_extremes(term_families[n]) for n in sources))
    for bottom in itertools.islice(bottoms, _MAX_BOTTOMS):
        for values in itertools.product((True, False), repeat=len(masks)):
            yield Selection(update, term_families, sources, tuple(zip(masks, values)), bottom)


def chosen_from(op: object) -> Sequence[Value]:
    """The values among which an op picks its result; none if it computes one."""
    if not isinstance(op, ScalarOp):
        return ()
    return (
        op.operands[1:] if op.name == "arith.select" else op.operands if op.name in EXTREMA else ()
    )


def _terms_reaching(update: Update, result: Value) -> set[int]:
    reaching = {value.name: {n} for n, value in enumerate(update.terms)}
    for op in update.block.ops:
        choices = [reaching.get(value.name, set()) for value in chosen_from(op)]
        reaching[op.result.name] = set[int]().union(*choices)
    return reaching.get(result.name, set())


def _extremes(family: Family) -> list[Literal]:
    type_ = family.type
    values: list[float] = [0] if family.by_magnitude or not family.is_compared else []
    if family.is_compared and type_.is_integer:
        values = [*integer_range(type_), *([0, -1] if family.by_magnitude else [])]
    elif family.is_compared:
        values += [float_extreme(type_, -1), float_extreme(type_, 1), math.nan]
    return list(dict.fromkeys(Literal.of(value, type_) for value in values))


def recognise_disguised_monoid(update: Update, _: Setting) -> Rule | None:
    """One accumulator, whose update is provably a min, a max or a boolean op of the table."""
    family = families(update)
    if family is None or len(update.accumulators) != 1:
        return None
    own = family[update.accumulators[0].name]
    for monoid in monoids_on(own.type):
        if own.type is not I1 and not (monoid.op in EXTREMA and own.is_compared):
            continue
        if own.type is not I1 and monoid.op.endswith("ui") != own.by_magnitude:
            continue
        rule = monoid_rule(monoid, update)

        def agrees(terms: State, state: State, rule: Rule = rule) -> Traced:
            alone = update(terms, [rule.neutral[0].beside(state[0])])
            return all_same(update(terms, state), rule.merge(state, alone))

        groups = [family[value.name] for value in update.terms], [own]
        if holds(agrees, groups, [(own, rule.neutral[0])]):
            return rule
    return None


def recognise_self_merging(update: Update, setting: Setting) -> Rule | None:
    """The body is its own merge, if a partial's state can stand in for all of its elements."""
    for selection in selections(update):
        if _merges_itself(selection, must_commute=not setting.keeps_order):
            return _self_merging(selection)
    return None


def _self_merging(selection: Selection) -> Rule:
    return Rule(
        selection.name,
        True,
        selection.bottom,
        lambda element, state: selection.update(element.terms, state),
        lambda earlier, later: selection.update(selection.as_terms(later), earlier),
    )


def _merges_itself(selection: Selection, *, must_commute: bool) -> bool:
    update, merge = selection.update, _self_merging(selection).merge

    def law(init: State, first: State, second: State) -> Traced:
        """By induction on a partial's elements, merging it equals taking them one by one."""
        empty = selection.lowest(init[0])
        one = update(first, empty)
        two = update(second, one)
        in_turn = update(second, update(first, init))
        ok = all_same(merge(init, empty), init) & all_same(merge(init, one), update(first, init))
        ok &= all_same(merge(init, two), in_turn)
        ok &= all_same(merge(empty, two), two)  # so two elements leave a state that one could
        return ok & all_same(in_turn, update(first, update(second, init))) if must_commute else ok

    groups = selection.state_families, selection.term_families, selection.term_families
    return holds(law, groups, selection.landmarks)
