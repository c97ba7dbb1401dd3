"""State machines: a few booleans, or numbers that are only ever set to constants, steer the rest.

A run is summarised once for each state that the machine can start it in.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from splitred.combiners.families.reading import Scratch, Task
from splitred.combiners.families.steered import joined, of_the_rest, picked
from splitred.combiners.rule import Element, Literal, choose
from splitred.combiners.summary import Condition, Field, Summary, all_of, is_neutral, requiring
from splitred.combiners.update import State, Update
from splitred.ir import I1, Constant, ScalarOp, ScalarType, Value
from splitred.ir.arithmetic import wrap
from splitred.ir.tracing import Traced

_MAX_STATES = 8
_WIDTHS = "arith.extsi", "arith.extui", "arith.trunci"


def finite(task: Task) -> Iterator[Summary]:
    update = task.update
    values = {n: own for n in range(len(update.accumulators)) if (own := _values(update, n))}
    known = [n for n in values if update.reads[n] <= values.keys()]
    starts = list(
        itertools.islice(itertools.product(*map(values.__getitem__, known)), _MAX_STATES + 1)
    )
    if known and len(starts) <= _MAX_STATES and (found := of_the_rest(task, known)):
        yield _Machine(update, known, starts, *found).summary()


def _values(update: Update, n: int) -> list[Literal]:
    """All that an accumulator can be set to; none if it is computed. An integer may also be 0."""
    type_, makers = update.state_types[n], {op.result: op for op in update.block.ops}
    if type_ is I1:
        return [Literal.of(value, I1) for value in (False, True)]
    found, pending = {Literal.of(0, type_): None}, [update.block.yields[n]]
    for value in pending:
        op = makers.get(value)
        if isinstance(op, Constant):
            own = wrap(op.elements, type_) if type_.is_integer else op.elements
            found[Literal(own.tobytes(), type_)] = None
        elif isinstance(op, ScalarOp) and op.name == "arith.select":
            pending += [x for x in op.operands[1:] if x not in pending]
        elif isinstance(op, ScalarOp) and op.name == "arith.extui" and op.operands[0].type is I1:
            found[Literal.of(1, type_)] = None
        elif isinstance(op, ScalarOp) and op.name in _WIDTHS and _is_as_wide(op, type_):
            pending += [x for x in op.operands if x not in pending]
        elif value != update.accumulators[n]:
            return []
    return list(found)


def _is_as_wide(cast: ScalarOp, type_: ScalarType) -> bool:
    """Then it keeps the bits that the state holds."""
    return min(own.element.bits for own in cast.types) >= type_.bits


@dataclass(frozen=True)
class _Machine:
    update: Update
    known: Sequence[int]
    starts: Sequence[Sequence[Literal]]
    rest: Sequence[int]
    inner: Summary

    def cases(self, t: State) -> list[State]:
        """For each start: the state that the machine ends in, then the summary of the rest."""
        size = len(t) // len(self.starts)
        return [t[at : at + size] for at in range(0, len(t), size)]

    def parts(self, case: State) -> tuple[State, State]:
        return case[: len(self.known)], case[len(self.known) :]

    def matches(self, state: State) -> list[Traced]:
        fields = ([Field("", own) for own in start] for start in self.starts)
        return [state[0].like(is_neutral(own, state), I1) for own in fields]

    def starting_in(self, state: State, t: State) -> tuple[State, State]:
        chosen, *others = self.cases(t)
        for is_own, case in zip(self.matches(state)[1:], others):
            chosen = choose(is_own, case, chosen)
        return self.parts(chosen)

    def is_known(self, state: State) -> Condition:
        return all(x.type is I1 for x in state) or reduce(operator.or_, self.matches(state))

    def summary(self) -> Summary:
        update, known, inner = self.update, self.known, self.inner
        ends: list[Value] = [update.block.yields[n] for n in known]

        def extended(case: State, x: Element) -> State:
            state, others = self.parts(case)
            end = update.computing(ends, x.terms, dict(zip(known, state)))
            return *end, *inner.extend(others, Element.of((*x.terms, *state)))

        def merged(case: State, u: State) -> State:
            state, others = self.parts(case)
            end, later = self.starting_in(state, u)
            return *end, *inner.merge(others, later)

        def apply(s: State, t: State) -> State:
            end, others = self.starting_in(picked(s, known), t)
            return joined((known, end), (self.rest, inner.apply(picked(s, self.rest), others)))

        def accepts(s: State, t: State) -> Condition:
            state = picked(s, known)
            others = self.starting_in(state, t)[1]
            return all_of([self.is_known(state), inner.accepts(picked(s, self.rest), others)])

        def invariant(t: State) -> Condition:
            parts = list(map(self.parts, self.cases(t)))
            return all_of(
                own
                for end, others in parts
                for own in (self.is_known(end), inner.invariant(others))
            )

        fields = [
            field._replace(name=f"{field.name}_from{k}")
            for k, start in enumerate(self.starts)
            for field in (
                *(Field(f"end{n or ''}", own) for n, own in enumerate(start)),
                *inner.fields,
            )
        ]
        plain = Summary(
            f"state machine{f' steering {inner.name}' * bool(self.rest)}",
            tuple(fields),
            lambda t, x: sum((extended(case, x) for case in self.cases(t)), ()),
            lambda t, u: sum((merged(case, u) for case in self.cases(t)), ()),
            apply,
            is_exact=inner.is_exact,
            accepts=accepts,
            invariant=invariant,
        )
        return self.with_one_flag(plain)

    def with_one_flag(self, plain: Summary) -> Summary:
        """A case that no merge picks must still make the whole invalid."""

        def are_valid(t: State) -> Condition:
            return all_of(self.inner.is_valid(self.parts(case)[1]) for case in self.cases(t))

        if are_valid(plain.empty(Scratch.of(self.update).beside)) is True:
            return plain
        flagged = requiring(
            plain, lambda _: True, lambda t, u: all_of([are_valid(t), are_valid(u)])
        )
        return replace(flagged, is_valid=lambda t: all_of([t[-1], are_valid(t[:-1])]))
