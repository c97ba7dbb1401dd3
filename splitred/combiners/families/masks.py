"""Steps that some elements skip, and steps at which the state starts afresh."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from splitred.combiners.families.reading import Task
from splitred.combiners.rule import Element, choose
from splitred.combiners.summary import (
    Condition,
    Field,
    Summary,
    all_of,
    implies,
    is_guarded,
    is_neutral,
    possibly_empty,
)
from splitred.combiners.update import State, Update
from splitred.ir import I1, Builder, Op, ScalarOp, Value
from splitred.ir.copier import Copier
from splitred.ir.simplification import without_dead_ops
from splitred.ir.tracing import Traced
from splitred.ir.traversal import captured, depending_on

_MAX_MASKS = 6
_ABSORBING = {"arith.andi": False, "arith.ori": True}


def masked(task: Task) -> Iterator[Summary]:
    for is_set, special, usual in _cases(task.update):
        if special.block.yields == special.accumulators and (inner := task.derive(usual)):
            yield possibly_empty(inner, is_set)


def restarting(task: Task) -> Iterator[Summary]:
    for is_set, special, usual in _cases(task.update):
        reads_state = set(special.accumulators) & set(captured(replace(special.block, args=())))
        if not reads_state and (inner := task.derive(usual)) and not is_guarded(inner, usual):
            yield _with_restarts(task.update, possibly_empty(inner, is_set), is_set)


def _with_restarts(update: Update, inner: Summary, restarts: _Test) -> Summary:
    """After a restart the true state is known, and the body itself carries it on.

    The fields are `inner`'s, up to the first restart; then that state, and a flag.
    """
    size = len(inner.fields)
    states = [Field.of(f"state{n}", 0, type_) for n, type_ in enumerate(update.state_types)]
    fields = *inner.fields, *states, Field.of("restarted", False, I1)

    def extend(t: State, x: Element) -> State:
        has_restarted = t[-1] | restarts(x.terms)
        before = choose(t[-1], t[:size], inner.extend(t[:size], x))
        return (
            *before,
            *choose(has_restarted, update(x.terms, t[size:-1]), t[size:-1]),
            has_restarted,
        )

    def merge(t: State, u: State) -> State:
        before = choose(t[-1], t[:size], inner.merge(t[:size], u[:size]))
        carried = choose(t[-1], inner.apply(t[size:-1], u[:size]), t[size:-1])
        return *before, *choose(u[-1], u[size:-1], carried), t[-1] | u[-1]

    def invariant(t: State) -> Condition:
        return all_of([inner.invariant(t[:size]), implies(~t[-1], is_neutral(states, t[size:-1]))])

    return replace(
        inner,
        name=f"{inner.name}, with restarts",
        fields=fields,
        extend=extend,
        merge=merge,
        apply=lambda s, t: choose(t[-1], t[size:-1], inner.apply(s, t[:size])),
        invariant=invariant,
        leaves=(),
    )


@dataclass(frozen=True)
class _Test:
    """Whether an element gives a condition a certain value."""

    update: Update
    condition: Value
    value: bool

    def __call__(self, terms: State) -> Traced:
        (holds,) = self.update.computing([self.condition], terms)
        return holds if self.value else ~holds


def _cases(update: Update) -> Iterator[tuple[_Test, Update, Update]]:
    """For each condition that steers the state but does not read it: one case, and the other."""
    moving = depending_on(update.block.ops, update.accumulators)
    used = (value for op in update.block.ops if op.result.name in moving for value in op.operands)
    conditions = dict.fromkeys(x for x in used if x.type is I1 and x.name not in moving)
    for condition in list(conditions)[: _MAX_MASKS * bool(update.terms)]:
        cases = {value: _given(update, condition, value) for value in (False, True)}
        for value in (False, True):
            if len(cases[not value].block.ops) < len(update.block.ops):
                yield _Test(update, condition, value), cases[value], cases[not value]


def _given(update: Update, condition: Value, value: bool) -> Update:
    block = _Folder(condition, value).block(Builder(), update.block)
    return replace(update, block=without_dead_ops(block))


@dataclass
class _Folder(Copier):
    condition: Value
    value: bool

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        if (
            isinstance(op, ScalarOp)
            and self.condition in op.operands[: 1 if op.name == "arith.select" else 2]
        ):
            others = [self[x] for x in op.operands if x != self.condition]
            if op.name == "arith.select":
                return [self[op.operands[2 - self.value]]]
            if op.name in _ABSORBING and others:
                return [b.constant(self.value, I1)] if _ABSORBING[op.name] == self.value else others
        return super().rewrite(b, op)
