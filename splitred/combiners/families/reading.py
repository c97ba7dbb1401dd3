"""Following the state through a body, as a derivative is found: each op transforms a formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from splitred.combiners.proof import samples
from splitred.combiners.proof.prover import Prover
from splitred.combiners.summary import Summary
from splitred.combiners.update import State, Update
from splitred.errors import Trap
from splitred.ir import I1, Array, Block, Builder, Op, ScalarOp, ScalarType
from splitred.ir.copier import Copier
from splitred.ir.scalar_ops import scalar_function
from splitred.ir.simplification import without_dead_ops
from splitred.ir.tracing import Traced, traced
from splitred.ir.traversal import depending_on

_Form = TypeVar("_Form")
CASTS = ("arith.extf", "arith.truncf", "arith.extsi", "arith.extui", "arith.trunci")
_EXTREMA = {
    "float": ("arith.maximumf", "arith.minimumf"),
    "int": ("arith.maxsi", "arith.minsi", "arith.maxui", "arith.minui"),
}


@dataclass(frozen=True)
class Task:
    """What a family is asked to summarise."""

    prover: Prover
    derive: Callable[[Update], Summary | None]  # a proved summary of some smaller update

    @property
    def update(self) -> Update:
        return self.prover.update


Family = Callable[[Task], Iterator[Summary]]


class Blocked(Exception):
    """The family has no formula for what this op does to the state."""

    def __init__(self, op: ScalarOp) -> None:
        self.op = op


class Scratch(NamedTuple):
    """Somewhere to trace, just to learn a formula's structure."""

    beside: Traced
    terms: State

    @staticmethod
    def of(update: Update) -> Scratch:
        b = Builder()
        beside, *terms = traced(b, [b.value("x", type_) for type_ in (I1, *update.term_types)])
        return Scratch(beside, tuple(terms))


def read(
    update: Update,
    beside: Traced,
    terms: State,
    starts: Sequence[_Form],
    rule: Callable[[ScalarOp, list[Any]], _Form | None],
) -> list[_Form | Traced]:
    """The formula of each result. What does not depend on the state is just computed."""
    b, free = beside.builder, Copier()
    free.bind(update.terms, [x.value for x in terms])
    forms = dict(zip(update.accumulators, starts))
    for op in update.block.ops:
        if not isinstance(op, ScalarOp) or forms.keys().isdisjoint(op.operands):
            free.ops(b, [op])
            continue
        operands = [forms[x] if x in forms else Traced(b, free[x]) for x in op.operands]
        form = None if op.result.type is I1 else rule(op, operands)
        if form is None:
            raise Blocked(op)
        forms[op.result] = form
    return [forms[x] if x in forms else Traced(b, free[x]) for x in update.block.yields]


def with_extrema(update: Update) -> Update:
    """Each select that the state steers, as a maximum or a minimum if samples make it one."""
    block, moving = update.block, depending_on(update.block.ops, update.accumulators)
    steered = [
        op
        for op in block.ops
        if isinstance(op, ScalarOp) and op.name == "arith.select" and op.operands[0].name in moving
    ]
    if not steered:
        return update
    shown = replace(block, yields=tuple(x for op in steered for x in (*op.operands[1:], op.result)))
    try:
        values = samples.evaluated(shown, samples.drawn(block), samples.precision(update))
    except Trap:
        return update
    names = {
        op: _extremum(op.result.type.element, *values[3 * n : 3 * n + 3])
        for n, op in enumerate(steered)
    }

    def rewritten(op: Op) -> Op:
        name = names.get(op) if isinstance(op, ScalarOp) else None
        return ScalarOp(op.operands[1:], op.results, name) if name else op

    new = Block(block.args, tuple(map(rewritten, block.ops)), block.yields)
    return replace(update, block=without_dead_ops(new))


def _extremum(type_: ScalarType, a: Array, b: Array, chosen: Array) -> str | None:
    for name in _EXTREMA.get(type_.kind, ()):
        if not samples.differ(scalar_function(name, (type_,) * 3)(a, b), chosen).any():
            return name
    return None
