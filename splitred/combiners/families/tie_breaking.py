"""Selections whose result depends on the order of equal elements, or on where a NaN fell.

A partial keeps a record: the element that wins so far, and its place in the original order.
Records merge in any order, because their places tell which came first. At the end the original
body runs once more, from the caller's init, on the winner.

That is right if "beats" is a total order on the elements. NaN can break the order in four
ways, and each has a rule here that keeps one more element or place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from splitred.combiners.families.selection import Selection, selections
from splitred.combiners.proof.orderings import all_same, holds
from splitred.combiners.proof.simulation import Grouping, simulate
from splitred.combiners.rule import NOWHERE, Barrier, Element, Found, Literal, Rule, Setting, choose
from splitred.combiners.update import State, Update
from splitred.ir import I1, ScalarType
from splitred.ir.tracing import Traced, where

Test = Callable[[State], Traced]
_ON_ONE = (Grouping((), (0,)), Grouping(((), (0,), ())))
_ON_TWO = (Grouping((), (0, 1)), Grouping(((0,), (1,), ())), Grouping(((1,), (0,))))


@dataclass(frozen=True)
class Contest:
    """The contest for one result of a Selection. A record is a state, then a place."""

    selection: Selection
    result: int
    place_type: ScalarType
    # Where a rule admits NaN only after all numbers, or only before, the merge takes it to be so.
    nan_is_last: bool | None = None

    @property
    def empty(self) -> tuple[Literal, ...]:
        return (*self.selection.bottom, Literal.of(NOWHERE, self.place_type))

    def takes(self, terms: State, state: State) -> Traced:
        """Whether the result leaves `state` for the element's term."""
        return self.selection.update.moves(self.result, terms, state)

    def step(self, element: Element, record: State, allowed: Traced | None = None) -> State:
        wins = self.takes(element.terms, record[:-1])
        challenger = (*self.selection.as_state(element.terms), element.place())
        return choose(wins if allowed is None else wins & allowed, challenger, record)

    def merge(self, ours: State, theirs: State) -> State:
        def beats(later: State, earlier: State) -> Traced:
            return self.takes(self.selection.as_terms(later[:-1]), earlier[:-1])

        # Records that no partial can hold lose to all others. That keeps the order total on any
        # values, which is what lets the merge op be split in its turn.
        empty = tuple(value.beside(ours[0]) for value in self.empty)
        is_later = theirs[-1] > ours[-1]
        if self.nan_is_last is not None:
            ours_nan, theirs_nan = self.is_nan(ours), self.is_nan(theirs)
            is_later = where(
                ours_nan ^ theirs_nan, theirs_nan if self.nan_is_last else ours_nan, is_later
            )
        by_place = where(is_later, beats(theirs, ours), ~beats(ours, theirs))
        return choose(beats(theirs, empty) & (by_place | ~beats(ours, empty)), theirs, ours)

    def replay(self, init: State, record: State, wanted: Traced | None = None) -> State:
        """The state after the recorded element, if there is one."""
        after = self.selection.update(self.selection.as_terms(record[:-1]), init)
        found = record[-1] != NOWHERE
        return choose(found if wanted is None else found & wanted, after, init)

    def rule(self, results: Sequence[int]) -> Rule:
        return Rule(
            self.selection.name,
            True,
            self.empty,
            self.step,
            self.merge,
            lambda init, record, _: self.replay(init, record),
            steps_in_order=True,
        ).giving(results)

    @property
    def key(self) -> int | None:
        """The one float accumulator that is compared, and so the one whose NaN matters."""
        floats = [f.is_compared and f.type.kind == "float" for f in self.selection.state_families]
        return floats.index(True) if sum(floats) == 1 else None

    def is_nan(self, state: State) -> Traced:
        key = state[self.key or 0]
        return key != key

    def with_key(self, value: float, beside: Traced) -> State:
        lowest = self.selection.lowest(beside)
        return tuple(x.like(value) if n == self.key else x for n, x in enumerate(lowest))

    def brings_nan(self, terms: State) -> Traced:
        return self.is_nan(self.selection.update(terms, self.with_key(0.0, terms[0])))

    def beside_edge(self, rule: Rule, test: Test, *, is_first: bool) -> Rule:
        """A rule with a second record: of the first or the last element that passes `test`."""
        size = len(rule.neutral)

        def keep(ours: State, theirs: State) -> State:
            # Compared as unsigned, an empty record's place is the highest.
            nearer = theirs[-1].op("arith.cmpi:ult" if is_first else "arith.cmpi:sgt", ours[-1])
            return choose(nearer, theirs, ours)

        def step(element: Element, state: State) -> State:
            place = where(test(element.terms), element.place(), NOWHERE)
            candidate = (*self.selection.as_state(element.terms), place)
            return rule.step(element, state[:size]) + keep(state[size:], candidate)

        def merge(ours: State, theirs: State) -> State:
            return rule.merge(ours[:size], theirs[:size]) + keep(ours[size:], theirs[size:])

        return replace(rule, neutral=rule.neutral + self.empty, step=step, merge=merge)


@dataclass(frozen=True)
class Candidate:
    """A rule, and what its proof needs beyond being right on two elements."""

    contest: Contest
    rule: Rule
    results: tuple[int, ...]
    is_ordinary: Callable[[State, State, State], Traced]  # elements among which the order is total
    premise: Callable[[State, State], Traced]  # of any state and element: what NaN does
    # The states from which the plain contest must be right, if the rule itself does not show that.
    is_calm: Test | None = None


def _anything(*states: State) -> Traced:
    return states[0][0].like(True, I1)


def _total_order(contest: Contest) -> Iterator[Candidate]:
    """NaN is one more value: it always wins, or it never does."""
    others = [n for n in range(len(contest.selection.sources)) if n != contest.result]
    for results in dict.fromkeys([(contest.result, *others), (contest.result,)]):
        yield Candidate(contest, contest.rule(results), results, _anything, _anything)


def _nan_stays(contest: Contest) -> Iterator[Candidate]:
    """The first NaN ends the contest. After it the result freezes, or follows a fixed test."""
    contest = replace(contest, nan_is_last=True)
    update, n, size = contest.selection.update, contest.result, len(contest.empty)

    def follows(terms: State) -> Traced:
        return contest.takes(terms, contest.with_key(float("nan"), terms[0]))

    def step(element: Element, record: State) -> State:
        return contest.step(element, record, element.place() <= element.barrier())

    def finish(init: State, state: State, barrier: Callable[[], Traced]) -> State:
        result = contest.replay(init, state[:size], ~contest.is_nan(init))[n]
        if last := state[size:]:
            result = where(
                last[-1] > where(contest.is_nan(init), NOWHERE, barrier()), last[n], result
            )
        return (result,)

    def premise(state: State, terms: State) -> Traced:
        was_nan = contest.is_nan(state)
        stays = contest.is_nan(update(terms, state)) == (was_nan | contest.brings_nan(terms))
        return stays & (~was_nan | (contest.takes(terms, state) == follows(terms)))

    def is_ordinary(first: State, second: State, _: State) -> Traced:
        return ~contest.brings_nan(first) & ~contest.brings_nan(second)

    search = Barrier(contest.brings_nan, is_first=True)
    frozen = replace(contest.rule([n]), step=step, finish=finish, barrier=search)
    for rule in (frozen, contest.beside_edge(frozen, follows, is_first=False)):
        yield Candidate(contest, rule, (n,), is_ordinary, premise)


def _nan_restarts(contest: Contest) -> Iterator[Candidate]:
    """A NaN displaces everything and is displaced by anything, so the last one starts afresh."""
    contest = replace(contest, nan_is_last=False)
    selection, n = contest.selection, contest.result

    def step(element: Element, record: State) -> State:
        return contest.step(element, record, element.place() >= element.barrier())

    def finish(init: State, record: State, barrier: Callable[[], Traced]) -> State:
        return (where(barrier() == NOWHERE, contest.replay(init, record)[n], record[n]),)

    def premise(state: State, terms: State) -> Traced:
        erases = all_same(selection.update(terms, state), selection.as_state(terms))
        return ~contest.brings_nan(terms) | erases

    def is_ordinary(_: State, second: State, third: State) -> Traced:
        return ~contest.brings_nan(second) & ~contest.brings_nan(third)

    search = Barrier(contest.brings_nan, is_first=False)
    rule = replace(contest.rule([n]), step=step, finish=finish, barrier=search)
    yield Candidate(contest, rule, (n,), is_ordinary, premise)


def _nan_passes(contest: Contest) -> Iterator[Candidate]:
    """Only the init can be NaN, and the first element to replace it is treated unlike the rest."""
    update, n, size = contest.selection.update, contest.result, len(contest.empty)

    def wakes(terms: State) -> Traced:
        return ~contest.is_nan(update(terms, contest.with_key(float("nan"), terms[0])))

    def finish(init: State, state: State, _: Callable[[], Traced]) -> State:
        winner, first = state[:size], state[size:]
        return (contest.replay(contest.replay(init, first), winner, winner[-1] > first[-1])[n],)

    def premise(state: State, terms: State) -> Traced:
        after = update(terms, state)
        return where(wakes(terms), ~contest.is_nan(after), all_same(after, state))

    rule = contest.beside_edge(replace(contest.rule([n]), finish=finish), wakes, is_first=True)
    yield Candidate(contest, rule, (n,), _anything, premise, lambda state: ~contest.is_nan(state))


def _nan_interrupts(contest: Contest) -> Iterator[Candidate]:
    """A NaN takes the result but leaves the value to beat, so the later of two takers has it."""
    contest = replace(contest, nan_is_last=False)
    selection, n, size = contest.selection, contest.result, len(contest.empty)
    if selection.state_families[n].is_compared:
        return

    def interrupts(terms: State) -> Traced:
        return contest.is_nan(selection.as_state(terms)) & contest.takes(
            terms, contest.with_key(0.0, terms[0])
        )

    def step(element: Element, record: State) -> State:
        return contest.step(element, record, ~interrupts(element.terms))

    def finish(init: State, state: State, _: Callable[[], Traced]) -> State:
        winner, last = state[:size], state[size:]
        won = where(contest.takes(selection.as_terms(winner[:-1]), init), winner[-1], NOWHERE)
        return (where(last[-1] > won, last[n], contest.replay(init, winner)[n]),)

    def premise(state: State, terms: State) -> Traced:
        expected = (*state[:n], selection.as_state(terms)[n], *state[n + 1 :])
        return ~interrupts(terms) | all_same(selection.update(terms, state), expected)

    def is_ordinary(first: State, second: State, third: State) -> Traced:
        return ~(interrupts(first) | interrupts(second) | interrupts(third))

    rule = replace(contest.rule([n]), step=step, finish=finish)
    rule = contest.beside_edge(rule, interrupts, is_first=False)
    yield Candidate(contest, rule, (n,), is_ordinary, premise)


def recognise_winner(update: Update, result: int, setting: Setting) -> Found | None:
    """A proved rule for one result, which may serve others too."""
    contests = [Contest(selection, result, setting.place_type) for selection in selections(update)]
    contests = list(filter(_starts_low, contests))
    for build in (_total_order, _nan_stays, _nan_restarts, _nan_passes, _nan_interrupts):
        for contest in contests:
            if build is _total_order or contest.key is not None:
                for candidate in filter(_is_proved, build(contest)):
                    return Found(candidate.rule, candidate.results)
    return None


def _starts_low(contest: Contest) -> bool:
    """A quick way to rule out most readings: whatever beats a number must beat the empty record."""
    selection = contest.selection

    def law(state: State, terms: State) -> Traced:
        again = selection.as_terms(selection.as_state(terms))
        ok = ~contest.takes(terms, state) | contest.takes(again, selection.lowest(state[0]))
        return ok if contest.key is None else ok | contest.is_nan(state)

    return holds(law, [selection.state_families, selection.term_families], selection.landmarks)


def _is_proved(candidate: Candidate) -> bool:
    """Any sequence shrinks to two elements, if its last two can be replaced by their winner."""
    contest, selection = candidate.contest, candidate.contest.selection

    def is_right(rule: Rule, init: State, *elements: State) -> Traced:
        state = reduce(lambda state, terms: selection.update(terms, state), elements, init)
        groupings = _ON_ONE if len(elements) == 1 else _ON_TWO
        got = [x for g in groupings for x in simulate(rule, init, elements, g, contest.place_type)]
        return all_same(got, [state[n] for n in candidate.results] * len(groupings))

    def is_right_on_one(init: State, terms: State) -> Traced:
        return candidate.premise(init, terms) & is_right(candidate.rule, init, terms)

    def is_right_on_two(init: State, *elements: State) -> Traced:
        ok = is_right(candidate.rule, init, *elements)
        if candidate.is_calm:
            ok &= ~candidate.is_calm(init) | is_right(
                contest.rule(candidate.results), init, *elements
            )
        return ok

    def has_no_cycle(*elements: State) -> Traced:
        """The winner of three is the same, whichever two meet first."""
        rule = replace(contest.rule([]), finish=lambda _, record, __: record[-1:])
        orders = (0, 1, 2), (2, 1, 0), (2, 0, 1)
        groupings = [Grouping((), orders[0]), *(Grouping(tuple(zip(order))) for order in orders)]
        places = [
            simulate(rule, elements[0], elements, g, contest.place_type)[0] for g in groupings
        ]
        return all_same(places[1:], places[:-1]) | ~candidate.is_ordinary(*elements)

    states, terms = selection.state_families, selection.term_families
    return (
        holds(is_right_on_one, [states, terms], selection.landmarks)
        and holds(is_right_on_two, [states, terms, terms], selection.landmarks)
        and holds(has_no_cycle, [terms] * 3, selection.landmarks)
    )
