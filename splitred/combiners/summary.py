"""A summary is a few values that say what a run of elements does to any state.

For `s = a * s + b` they are the product of the `a`s, and the result from a state of 0. Families
propose summaries, and `proof/` decides whether one is right.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from splitred.combiners.rule import Element, Found, Literal, Rule, choose
from splitred.combiners.update import State, Update
from splitred.ir import I1, Builder, ScalarType
from splitred.ir.arithmetic import float_info, integer_range
from splitred.ir.scalar_ops import Number
from splitred.ir.tracing import Traced, apply, traced, where

Condition = Traced | bool


class Field(NamedTuple):
    name: str
    neutral: Literal
    is_whole: bool = False  # a float that holds an integer or an infinity
    is_place: bool = False  # of one of the run's elements

    @staticmethod
    def of(name: str, neutral: Number, type_: ScalarType, *, is_whole: bool = False) -> Field:
        return Field(name, Literal.of(neutral, type_), is_whole)


def _always(*_: State) -> Condition:
    return True


@dataclass(frozen=True)
class Summary:
    """`s` is a state of the original loop, and `t` and `u` are summaries of consecutive runs."""

    name: str
    fields: tuple[Field, ...]
    extend: Callable[[State, Element], State]  # t, after one more element
    merge: Callable[[State, State], State]  # of t and u
    apply: Callable[[State, State], State]  # s, after t's run, which is not empty
    is_exact: bool = False
    # The guard. Where either is false, the original op runs.
    is_valid: Callable[[State], Condition] = _always  # of t: once false, it stays so
    accepts: Callable[[State, State], Condition] = _always  # of s and t
    # What the proof may assume of a valid t that is not empty. It proves that too.
    invariant: Callable[[State], Condition] = _always
    leaves: tuple[int, ...] = ()  # results that a rule of their own gives more exactly

    def empty(self, beside: Traced) -> State:
        return tuple(field.neutral.beside(beside) for field in self.fields)

    def guard(self, state: State, summary: State) -> Condition:
        return all_of([self.is_valid(summary), self.accepts(state, summary)])

    @property
    def has_places(self) -> bool:
        return any(field.is_place for field in self.fields)


def all_of(conditions: Iterable[Condition]) -> Condition:
    unknown = [condition for condition in conditions if condition is not True]
    return reduce(operator.and_, unknown) if unknown else True


def implies(premise: Traced, conclusion: Condition) -> Condition:
    return conclusion is True or ~premise | conclusion


class Ideal(Builder):
    """Traces code for a proof, in which floats neither round nor overflow."""

    def __init__(self) -> None:
        super().__init__()
        # What `apply` notes of a state and a summary together. It too is proved by induction.
        self.lemmas: list[Condition] = []


def is_ideal(x: Traced) -> bool:
    return isinstance(x.builder, Ideal)


def is_moderate(x: Traced, type_: ScalarType | None = None, power: float = 0.7) -> Traced:
    """Finite, and so far below the limit of `type_` that a long sum of such values is too."""
    parts = [x.real, x.imag] if x.type.kind == "complex" else [x]
    limit = float(float_info(type_ or x.type).max) ** power
    tests = [apply("isfinite", part) if is_ideal(x) else abs(part) <= limit for part in parts]
    return x.like(all_of(tests), I1)


def all_moderate(values: Iterable[Traced]) -> Condition:
    return all_of(is_moderate(x) for x in values if not x.type.is_integer)


def all_finite(values: Iterable[Traced]) -> Condition:
    return all_of(is_moderate(x, power=1) for x in values if not x.type.is_integer)


def is_moderate_or_low(x: Traced) -> Traced:
    """As a mask or the init of a maximum is: anything down to minus infinity."""
    return x < float("inf") if is_ideal(x) else x <= float(float_info(x.type).max) ** 0.7


def larger(a: Traced, b: Traced) -> Traced:
    """One instruction, for where a guard deals with NaN."""
    return where(a > b, a, b)


def smaller(a: Traced, b: Traced) -> Traced:
    return where(a < b, a, b)


def requiring(
    summary: Summary,
    of_element: Callable[[State], Condition],
    of_merge: Callable[[State, State], Condition] = _always,
) -> Summary:
    """With a flag that falls at the first element, or the first merge, that fails its test."""

    def extend(t: State, x: Element) -> State:
        return *summary.extend(t[:-1], x), t[-1].like(all_of([t[-1], of_element(x.terms)]))

    def merge(t: State, u: State) -> State:
        flag = all_of([t[-1], u[-1], of_merge(t[:-1], u[:-1])])
        return *summary.merge(t[:-1], u[:-1]), t[-1].like(flag)

    longer = _with_fields(summary, [Field.of("valid", True, I1)], extend, merge)
    return replace(longer, is_valid=lambda t: all_of([t[-1], summary.is_valid(t[:-1])]))


def minding_the_start(
    summary: Summary,
    is_idle: Callable[[State], Traced],
    is_idle_state: Callable[[State], Traced],
    places: ScalarType,
) -> Summary:
    """The guard also trips if the first element and the init are both idle.

    An idle element is a logit of -inf or a weight of 0. Many bodies then divide 0 by 0.
    """
    never = Literal.of(integer_range(places)[1], places)

    def firsts(ours: State, theirs: State) -> State:
        return tuple(apply("minimum", a, b) for a, b in zip(ours, theirs))

    def extend(t: State, x: Element) -> State:
        place = x.place()
        found = place, where(is_idle(x.terms), place, never.beside(place))
        return summary.extend(t[:-2], x) + firsts(t[-2:], found)

    def merge(t: State, u: State) -> State:
        return summary.merge(t[:-2], u[:-2]) + firsts(t[-2:], u[-2:])

    def accepts(s: State, t: State) -> Condition:
        return all_of([summary.accepts(s, t[:-2]), (t[-2] != t[-1]) | ~is_idle_state(s)])

    def invariant(t: State) -> Condition:
        first, first_idle = t[-2:]
        is_known = (first != never.beside(first)) & ((first == first_idle) | ~is_idle_state(t))
        return all_of([summary.invariant(t[:-2]), first <= first_idle, is_known])

    fields = [Field(name, never, is_place=True) for name in ("first", "first_idle")]
    return replace(
        _with_fields(summary, fields, extend, merge), accepts=accepts, invariant=invariant
    )


def possibly_empty(summary: Summary, skips: Callable[[State], Traced]) -> Summary:
    """Of a run from which some elements, or all, are left out."""

    def extend(t: State, x: Element) -> State:
        return choose(skips(x.terms), t, (*summary.extend(t[:-1], x), t[-1].like(True)))

    def merge(t: State, u: State) -> State:
        return *summary.merge(t[:-1], u[:-1]), t[-1] | u[-1]

    def invariant(t: State) -> Condition:
        is_empty = is_neutral(summary.fields, t[:-1])
        return all_of([implies(t[-1], summary.invariant(t[:-1])), implies(~t[-1], is_empty)])

    return replace(
        _with_fields(summary, [Field.of("seen", False, I1)], extend, merge),
        apply=lambda s, t: choose(t[-1], summary.apply(s, t[:-1]), s),
        accepts=lambda s, t: implies(t[-1], summary.accepts(s, t[:-1])),
        invariant=invariant,
    )


def is_neutral(fields: Sequence[Field], t: State) -> Condition:
    def is_own(neutral: Literal, x: Traced) -> Traced:
        if x.type.kind != "float":
            return x == neutral.beside(x)
        if neutral.array != neutral.array:
            return x != x
        signs = (apply("copysign", 1.0, own) for own in (x, neutral.beside(x)))
        return (x == neutral.beside(x)) & (next(signs) == next(signs))

    return all_of(is_own(field.neutral, x) for field, x in zip(fields, t))


def _with_fields(
    summary: Summary,
    fields: Sequence[Field],
    extend: Callable[[State, Element], State],
    merge: Callable[[State, State], State],
) -> Summary:
    size = len(summary.fields)
    return replace(
        summary,
        fields=(*summary.fields, *fields),
        extend=extend,
        merge=merge,
        apply=lambda s, t: summary.apply(s, t[:size]),
        is_valid=lambda t: summary.is_valid(t[:size]),
        accepts=lambda s, t: summary.accepts(s, t[:size]),
        invariant=lambda t: summary.invariant(t[:size]),
    )


def as_rule(summary: Summary, update: Update, *, merges_into_init: bool) -> Found:
    """A summary that is the loop's own state may need no last step, if `merges_into_init`."""
    rule = Rule(
        summary.name,
        summary.is_exact,
        tuple(field.neutral for field in summary.fields),
        lambda x, t: summary.extend(t, x),
        summary.merge,
        names=tuple(field.name for field in summary.fields),
    )
    results = tuple(n for n in range(len(update.accumulators)) if n not in summary.leaves)
    if is_guarded(summary, update):
        rule = replace(rule, guard=lambda s, t: s[0].like(summary.guard(s, t), I1))
    elif merges_into_init and summary.apply is summary.merge:
        return Found(rule, results)
    return Found(replace(rule, finish=lambda s, t, _: summary.apply(s, t)).giving(results), results)


def is_guarded(summary: Summary, update: Update) -> bool:
    b = Builder()
    state = traced(b, [b.value("s", type_) for type_ in update.state_types])
    return summary.guard(state, summary.empty(state[0])) is not True
