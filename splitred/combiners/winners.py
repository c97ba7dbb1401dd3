"""Selections whose result depends on the order of equal elements, or on where a NaN fell.

A partial keeps a record: the element that wins so far, and its place in the original order.
Records merge in any order, because their places tell which came first. At the end the original
body runs once more, from the caller's init, on the winner.

That is right if "beats" is a total order on the elements. NaN can break the order in three
ways, and each has a rule here that keeps one more element or place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from splitred.builders.tracing import Traced, where
from splitred.combiners.orderings import all_same, holds, same
from splitred.combiners.rule import Barrier, Element, Literal, Rule, Setting
from splitred.combiners.selection import Selection, chosen_from, selections
from splitred.combiners.update import State, Update
from splitred.ir import I1, ScalarOp, ScalarType
from splitred.ir.arithmetic import integer_range

NOWHERE = -1  # the place in an empty record
Test = Callable[[State], Traced]


def _choose(condition: Traced, chosen: Sequence[Traced], otherwise: Sequence[Traced]) -> State:
    return tuple(where(condition, a, b) for a, b in zip(chosen, otherwise, strict=True))


@dataclass(frozen=True)
class Contest:
    """The contest for one result of a Selection. A record is a state, then a place."""

    selection: Selection
    result: int
    place_type: ScalarType

    @property
    def empty(self) -> tuple[Literal, ...]:
        return (*self.selection.bottom, Literal.of(NOWHERE, self.place_type))

    def takes(self, terms: State, state: State) -> Traced:
        """Whether the result leaves `state` for the element's term."""
        update, b = self.selection.update, state[0].builder
        new = dict(zip([arg.name for arg in update.block.args], [x.value for x in terms + state]))
        leaves = {value.name: False for value in update.accumulators}
        taken: dict[str, Traced | bool] = dict(leaves)
        for op in update.block.ops:
            b.ops.append(b.copy(op, new))
            if isinstance(op, ScalarOp) and op.name == "arith.select":
                condition = Traced(b, new[op.operands[0].name])
                yes, no = (taken.get(value.name, True) for value in chosen_from(op))
                is_plain = yes is True and no is False
                taken[op.result.name] = condition if is_plain else where(condition, yes, no)
        return state[0].like(taken.get(update.block.yields[self.result].name, True), I1)

    def step(self, element: Element, record: State, allowed: Traced | None = None) -> State:
        wins = self.takes(element.terms, record[:-1])
        challenger = (*self.selection.as_state(element.terms), element.place())
        return _choose(wins if allowed is None else wins & allowed, challenger, record)

    def merge(self, ours: State, theirs: State) -> State:
        def beats(later: State, earlier: State) -> Traced:
            return self.takes(self.selection.as_terms(later[:-1]), earlier[:-1])

        # Records that no partial can hold lose to all others. That keeps the order total on any
        # values, which is what lets the merge op be split in its turn.
        empty = tuple(value.beside(ours[0]) for value in self.empty)
        by_place = where(theirs[-1] > ours[-1], beats(theirs, ours), ~beats(ours, theirs))
        return _choose(beats(theirs, empty) & (by_place | ~beats(ours, empty)), theirs, ours)

    def replay(self, init: State, record: State, wanted: Traced | None = None) -> State:
        """The state after the recorded element, if there is one."""
        after = self.selection.update(self.selection.as_terms(record[:-1]), init)
        found = record[-1] != NOWHERE
        return _choose(found if wanted is None else found & wanted, after, init)

    def rule(self, results: Sequence[int]) -> Rule:
        return Rule(
            self.selection.name,
            True,
            self.empty,
            self.step,
            self.merge,
            lambda init, record, _: tuple(self.replay(init, record)[n] for n in results),
            steps_in_order=True,
        )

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
            return _choose(nearer, theirs, ours)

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

    rule: Rule
    results: tuple[int, ...]
    is_ordinary: Callable[[State, State, State], Traced]  # elements among which the order is total
    premise: Callable[[State, State], Traced]  # of any state and element: what NaN does


def _anything(*states: State) -> Traced:
    return states[0][0].like(True, I1)


def _total_order(contest: Contest) -> Iterator[Candidate]:
    """NaN is one more value: it always wins, or it never does."""
    others = [n for n in range(len(contest.selection.sources)) if n != contest.result]
    for results in dict.fromkeys([(contest.result, *others), (contest.result,)]):
        yield Candidate(contest.rule(results), results, _anything, _anything)


def _nan_stays(contest: Contest) -> Iterator[Candidate]:
    """The first NaN ends the contest. After it the result freezes, or follows a fixed test."""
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
        yield Candidate(rule, (n,), is_ordinary, premise)


def _nan_restarts(contest: Contest) -> Iterator[Candidate]:
    """A NaN displaces everything and is displaced by anything, so the last one starts afresh."""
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
    yield Candidate(rule, (n,), is_ordinary, premise)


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
    yield Candidate(rule, (n,), _anything, premise)


def recognise_winner(update: Update, result: int, setting: Setting) -> Candidate | None:
    """A proved rule for one result, which may serve others too."""
    contests = [Contest(selection, result, setting.place_type) for selection in selections(update)]
    for build in (_total_order, _nan_stays, _nan_restarts, _nan_passes):
        for contest in contests:
            if build is _total_order or contest.key is not None:
                for candidate in build(contest):
                    if _is_proved(contest, candidate):
                        return candidate
    return None


def nowhere(barrier: Barrier, place_type: ScalarType) -> int:
    """What a search finds if no element passes."""
    return integer_range(place_type)[1] if barrier.is_first else NOWHERE


def _is_proved(contest: Contest, candidate: Candidate) -> bool:
    """Any sequence shrinks to two elements, if its last two can be replaced by their winner."""
    selection, rule = contest.selection, candidate.rule

    def place(n: int, beside: State) -> Traced:
        return beside[0].like(n, contest.place_type)

    def through_rule(init: State, elements: Sequence[State]) -> list[State]:
        """The results with all elements in one partial, and with each in its own."""
        found = place(nowhere(rule.barrier, contest.place_type) if rule.barrier else 0, init)
        if search := rule.barrier:
            for n, terms in sorted(
                enumerate(elements), key=lambda e: e[0], reverse=search.is_first
            ):
                found = where(search.test(terms), place(n, init), found)
        steps = [
            Element(terms, lambda n=n: place(n, init), lambda: found)  # type: ignore[misc]
            for n, terms in enumerate(elements)
        ]
        empty = tuple(value.beside(init[0]) for value in rule.neutral)
        alone = [rule.step(element, empty) for element in steps]
        states = [
            reduce(lambda state, element: rule.step(element, state), steps, empty),
            reduce(rule.merge, [*alone, empty], empty),
            reduce(rule.merge, alone[::-1], empty),
        ]
        assert rule.finish
        return [rule.finish(init, state, lambda: found) for state in states]

    def is_right_on_two(init: State, first: State, second: State) -> Traced:
        ok, state = candidate.premise(init, first), init
        for count, terms in enumerate((first, second), 1):
            state = selection.update(terms, state)
            for results in through_rule(init, (first, second)[:count]):
                ok &= all_same(results, [state[n] for n in candidate.results])
        return ok

    def has_no_cycle(*elements: State) -> Traced:
        empty = tuple(value.beside(elements[0][0]) for value in contest.empty)
        steps = [
            Element(terms, lambda n=n: place(n, empty), lambda: empty[-1])  # type: ignore[misc]
            for n, terms in enumerate(elements)
        ]
        a, b, c = (contest.step(element, empty) for element in steps)
        winner = reduce(lambda record, element: contest.step(element, record), steps, empty)[-1]
        ok = _anything(a)
        for x, y, z in ((a, b, c), (c, b, a), (c, a, b)):
            ok &= same(contest.merge(contest.merge(x, y), z)[-1], winner)
        return ok | ~candidate.is_ordinary(*elements)

    states, terms = selection.state_families, selection.term_families
    return holds(is_right_on_two, [states, terms, terms], selection.landmarks) and holds(
        has_no_cycle, [terms] * 3, selection.landmarks
    )
