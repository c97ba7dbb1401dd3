"""Bodies that compare and choose: maxima spelled with `select`, argmax, and their kin.

No spelling is matched. Candidate rules are built from the body itself, and `orderings` proves or
refutes each. This file holds those whose state is the accumulators alone.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from splitred.combiners.families.monoids import float_extreme, monoid_rule, monoids_on, unpromised
from splitred.combiners.proof.orderings import Family, all_same, families, holds
from splitred.combiners.rule import Found, Literal, Rule, Setting, stepping
from splitred.combiners.update import EXTREMA, State, Update
from splitred.ir import I1, ScalarOp, Value
from splitred.ir.arithmetic import integer_range
from splitred.ir.tracing import Traced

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
    bottoms = itertools.product(*(_extremes(term_families[n]) for n in sources))
    for bottom in itertools.islice(bottoms, _MAX_BOTTOMS):
        for values in itertools.product((True, False), repeat=len(masks)):
            yield Selection(update, term_families, sources, tuple(zip(masks, values)), bottom)


def _chosen_from(op: object) -> Sequence[Value]:
    """The values among which an op picks its result; none if it computes one."""
    if not isinstance(op, ScalarOp):
        return ()
    return (
        op.operands[1:] if op.name == "arith.select" else op.operands if op.name in EXTREMA else ()
    )


def _terms_reaching(update: Update, result: Value) -> set[int]:
    reaching = {value.name: {n} for n, value in enumerate(update.terms)}
    for op in update.block.ops:
        choices = [reaching.get(value.name, set()) for value in _chosen_from(op)]
        reaching[op.result.name] = set[int]().union(*choices)
    return reaching.get(result.name, set())


def _extremes(family: Family) -> list[Literal]:
    type_ = family.type
    values: list[float] = [0] if family.by_magnitude or not family.is_compared else []
    if family.is_compared and type_.is_integer:
        values = [*integer_range(type_), *([0, -1] if family.by_magnitude else [])]
    elif family.is_compared:
        values += [float_extreme(type_, -1), float_extreme(type_, 1), math.nan]
    landmarks = [Literal(data, type_) for data in sorted(family.landmarks)]
    return list(dict.fromkeys([Literal.of(value, type_) for value in values] + landmarks))


def recognise_disguised_monoid(update: Update, _: Setting) -> Found | None:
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
            return Found.for_all(rule, update)
    return None


def recognise_self_merging(update: Update, setting: Setting) -> Found | None:
    """The body is its own merge, if a partial's state can stand in for all of its elements."""
    for selection in selections(update):
        if _merges_itself(selection, must_commute=not setting.keeps_order):
            return Found.for_all(_self_merging(selection), update)
    return None


def _self_merging(selection: Selection) -> Rule:
    return Rule(
        selection.name,
        True,
        selection.bottom,
        stepping(selection.update),
        lambda earlier, later: selection.update(selection.as_terms(later), earlier),
    )


def _merges_itself(selection: Selection, *, must_commute: bool) -> bool:
    update, merge = selection.update, _self_merging(selection).merge

    def is_right_on_one(init: State, terms: State) -> Traced:
        empty = selection.lowest(init[0])
        merged = merge(init, update(terms, empty))
        return all_same(merge(init, empty), init) & all_same(merged, update(terms, init))

    def is_right_on_two(init: State, first: State, second: State) -> Traced:
        """Two elements leave a state that one could, so by induction any number do."""
        empty = selection.lowest(init[0])
        two, in_turn = (update(second, update(first, start)) for start in (empty, init))
        ok = all_same(merge(init, two), in_turn) & all_same(merge(empty, two), two)
        return ok & all_same(in_turn, update(first, update(second, init))) if must_commute else ok

    states, terms = selection.state_families, selection.term_families
    return holds(is_right_on_one, [states, terms], selection.landmarks) and holds(
        is_right_on_two, [states, terms, terms], selection.landmarks
    )
