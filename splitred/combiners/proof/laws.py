"""The laws that make a summary right, as traced code.

Together they show, by induction, that any split computes the summary of the whole sequence, and
that applying it gives the loop's result wherever the guard holds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce

from splitred.combiners.rule import Element, Literal
from splitred.combiners.summary import Condition, Field, Ideal, Summary, all_finite, all_of, implies
from splitred.combiners.update import State, Update
from splitred.ir import I1, Block, ScalarType, Value
from splitred.ir.arithmetic import integer_range
from splitred.ir.tracing import Traced, traced

Claim = tuple[Condition, Sequence[tuple[Condition, Condition]]]  # a premise, and equal pairs


@dataclass(frozen=True)
class Law:
    """Where the block's first yield is true, each later pair of yields is equal."""

    block: Block
    wholes: frozenset[Value]  # the floats that hold integers
    closed: frozenset[Value]  # those that must turn out to


class Variables:
    """Makes the unknowns of one law."""

    def __init__(self, update: Update, summary: Summary | None, places: ScalarType) -> None:
        self.update, self.summary, self.places = update, summary, places
        self.b = Ideal()
        self.true = Traced(self.b, self.b.constant(True, I1))
        self.args: list[Value] = []
        self.wholes: set[Value] = set()
        self.closed: set[Value] = set()

    def any(self, types: Sequence[ScalarType]) -> State:
        values = [self.b.value("x", type_) for type_ in types]
        self.args += values
        return tuple(Traced(self.b, value) for value in values)

    def state(self) -> State:
        return self.any(self.update.state_types)

    def element(self) -> Element:
        place = cache(lambda: self.any([self.places])[0])
        return Element(self.any(self.update.term_types), place, place)

    def fields(self, fields: Sequence[Field]) -> State:
        t = self.any([field.neutral.type for field in fields])
        self.wholes.update(x.value for x, field in zip(t, fields) if field.is_whole)
        return t

    def run(self, *, is_empty: bool) -> tuple[State, Condition]:
        """The summary of some run, and what is known of it."""
        assert self.summary
        if is_empty:
            return self.summary.empty(self.true), True
        t = self.fields(self.summary.fields)
        return t, all_of([self.summary.is_valid(t), self.summary.invariant(t)])

    def applied(self, s: State, t: State) -> tuple[State, Condition]:
        assert self.summary
        self.b.lemmas.clear()
        return self.summary.apply(s, t), all_of(self.b.lemmas)

    def law(self, premise: Condition, pairs: Sequence[tuple[Condition, Condition]]) -> Law:
        sides = [premise, *(side for pair in pairs for side in pair)]
        yields = tuple((self.true.like(x) if isinstance(x, bool) else x).value for x in sides)
        block = Block(tuple(self.args), tuple(self.b.ops), yields)
        return Law(block, frozenset(self.wholes), frozenset(self.closed))


def laws(
    update: Update, summary: Summary, places: ScalarType, inits: Sequence[Literal] = ()
) -> Iterator[Law]:
    """For a split that keeps order. With `inits`, only for a loop that starts from them."""

    def law(claim: Callable[..., Claim], **options: object) -> Law:
        variables = Variables(update, summary, places)
        return variables.law(*claim(variables, summary, **options))

    yield law(_stays_invalid)
    for is_empty in (True, False):
        yield law(_keeps_the_invariant, is_empty=is_empty)
        yield law(_follows_the_body, is_empty=is_empty, inits=inits)
        yield law(_ignores_an_empty_run, is_empty=is_empty)
    for are_empty in ((True, True), (True, False), (False, True), (False, False)):
        if are_empty[0] or inits or summary.apply is not summary.merge:  # or it is shown above
            yield law(_merges_as_it_extends, are_empty=are_empty)


def commutation(update: Update, summary: Summary, places: ScalarType) -> Iterator[Law]:
    """What a split needs besides, if it does not keep order."""
    for is_empty in (True, False):
        v = Variables(update, summary, places)
        (t, known), x, y = v.run(is_empty=is_empty), v.element(), v.element()
        ours, theirs = (summary.extend(summary.extend(t, a), b) for a, b in ((x, y), (y, x)))
        yield v.law(all_of([known, summary.is_valid(ours)]), list(zip(ours, theirs)))


def _stays_invalid(v: Variables, summary: Summary) -> Claim:
    t, u, is_valid = v.fields(summary.fields), v.fields(summary.fields), summary.is_valid
    longer, merged = is_valid(summary.extend(t, v.element())), is_valid(summary.merge(t, u))
    return True, [
        (implies(v.true.like(longer), is_valid(t)), True),
        (implies(v.true.like(merged), all_of([is_valid(t), is_valid(u)])), True),
    ]


def _extended(
    v: Variables, summary: Summary, is_empty: bool
) -> tuple[State, Element, State, Condition]:
    (t, known), x = v.run(is_empty=is_empty), v.element()
    never = integer_range(v.places)[1]
    earlier = [own for own, field in zip(t, summary.fields) if field.is_place]
    is_later = (((own < x.place()) | (own == never)) & (x.place() < never) for own in earlier)
    longer = summary.extend(t, x)
    return t, x, longer, all_of([known, *is_later, summary.is_valid(longer)])


def _keeps_the_invariant(v: Variables, summary: Summary, *, is_empty: bool) -> Claim:
    _, _, longer, premise = _extended(v, summary, is_empty)
    v.closed.update(x.value for x, field in zip(longer, summary.fields) if field.is_whole)
    return premise, [(summary.invariant(longer), True)]


def _follows_the_body(
    v: Variables, summary: Summary, *, is_empty: bool, inits: Sequence[Literal]
) -> Claim:
    s = tuple(init.beside(v.true) for init in inits) or v.state()
    t, x, longer, premise = _extended(v, summary, is_empty)
    before, assumed = (s, True) if is_empty else v.applied(s, t)
    after, lemmas = v.applied(s, longer)
    facts = [(is_empty or summary.accepts(s, t), True), (lemmas, True)]
    premise = all_of([premise, assumed, summary.accepts(s, longer)])
    return premise, [*facts, *zip(after, v.update(x.terms, before))]


def _ignores_an_empty_run(v: Variables, summary: Summary, *, is_empty: bool) -> Claim:
    t, known = v.run(is_empty=is_empty)
    return known, list(zip(summary.merge(t, summary.empty(v.true)), t))


def _merges_as_it_extends(v: Variables, summary: Summary, *, are_empty: tuple[bool, bool]) -> Claim:
    (t, of_t), (u, of_u) = (v.run(is_empty=is_empty) for is_empty in are_empty)
    x = v.element()
    ours, theirs = summary.merge(t, summary.extend(u, x)), summary.extend(summary.merge(t, u), x)
    return all_of([of_t, of_u, summary.is_valid(ours)]), list(zip(ours, theirs))


def on_sequence(
    update: Update,
    summary: Summary,
    places: ScalarType,
    runs: Sequence[Sequence[int]],
    inits: Sequence[Literal] = (),
    *,
    is_finite: bool = False,
) -> Law:
    """One split of a few elements, by their places. It takes the init, then the elements."""
    v = Variables(update, summary, places)
    s = tuple(init.beside(v.true) for init in inits) or v.state()
    elements = [v.any(update.term_types) for _ in range(sum(map(len, runs)))]

    def extend(t: State, n: int) -> State:
        return summary.extend(t, Element(elements[n], *[lambda: v.true.like(n, places)] * 2))

    total = reduce(summary.merge, (reduce(extend, run, summary.empty(v.true)) for run in runs))
    in_order = reduce(lambda state, terms: update(terms, state), elements, s)
    premise = all_finite(traced(v.b, v.args)) if is_finite else summary.guard(s, total)
    return v.law(premise, list(zip(in_order, summary.apply(s, total))))
