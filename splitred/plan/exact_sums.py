"""Making every float sum of a program exact, and every mean."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from splitred.ir import Block, Builder, Cast, CollapseShape, ExpandShape, GenericOp, Op, Size, Value
from splitred.ir.copier import Copier
from splitred.ir.dead_code import drop_dead
from splitred.ir.draft import Operand
from splitred.ir.rewriting import rebuild
from splitred.ir.traversal import walk
from splitred.plan.fusion import fused
from splitred.plan.means import quotients, reading_instead
from splitred.split.exact.results import rounding_left, with_exact_sums
from splitred.split.exact.sums import FloatSum, Sums, with_products_marked
from splitred.split.loop_split import Results

Exactly = Callable[[Builder, FloatSum], Value]  # appends ops that give the sum, rounded once
Otherwise = Callable[[Builder, GenericOp], Results | None]  # for other reductions; None keeps one


def made_exact(block: Block, exactly: Exactly, otherwise: Otherwise) -> Block:
    """A sum that is divided by a whole number is rounded after that division, not before."""
    visitor = _Visitor(exactly, otherwise)
    return rebuild(fused(with_products_marked(block)), visitor.visit)


def inexact(block: Block) -> list[tuple[GenericOp, str]]:
    """The reductions that `made_exact` leaves to round as they go, each with the reason."""
    return [(own.op, reason) for own in _reductions(block) if (reason := rounding_left(own))]


def has_float_sums(block: Block) -> bool:
    return any(own.addends for own in _reductions(block))


def _reductions(block: Block) -> list[Sums]:
    ops = walk(drop_dead(block).ops)
    return [Sums.of(op) for op in ops if isinstance(op, GenericOp) and op.reduction_dims]


@dataclass(frozen=True)
class _Total:
    """A tensor that is an exact sum, perhaps reshaped."""

    home: Builder  # of its block
    over: Callable[[Size], Value]  # appends ops that give the like tensor of quotients


@dataclass(frozen=True)
class _Visitor:
    exactly: Exactly
    otherwise: Otherwise
    totals: dict[Value, _Total] = field(default_factory=dict)
    makers: dict[Value, Op] = field(default_factory=dict)

    def visit(self, b: Builder, _: Op, op: Op) -> Sequence[Value] | None:
        b.place = op.place
        self.makers.update(dict.fromkeys(op.results, op))
        if isinstance(op, Cast | CollapseShape | ExpandShape):
            self._note_view(b, op)
        if not isinstance(op, GenericOp):
            return None
        sums = Sums.of(self._with_means(b, op))

        def others(rest: GenericOp) -> Results:
            if not rest.reduction_dims or (results := self.otherwise(b, rest)) is None:
                b.keep(rest)
                return rest.results
            return results

        def over(n: int, divisor: Size) -> Value:
            return sums.computed(b, n, lambda x: self.exactly(b, replace(x, divisor=divisor)))

        results = with_exact_sums(b, sums, partial(self.exactly, b), others)
        for n in sums.addends:
            self.totals[results[n]] = _Total(b, partial(over, n))
        return results

    def _note_view(self, b: Builder, view: Op) -> None:
        if total := self.totals.get(source := view.operands[0]):

            def over(divisor: Size) -> Value:
                return Copier(renaming={source.name: total.over(divisor)}).rewrite(b, view)[0]

            self.totals[view.result] = replace(total, over=over)

    def _with_means(self, b: Builder, op: GenericOp) -> GenericOp:
        """It reads each mean, where it used to read a sum and divide."""
        for value, indexing, arg in zip(op.inputs, op.input_maps, op.body.args):
            if (total := self.totals.get(value)) and total.home is b:
                for divisor, found in quotients(b, op.body, arg, self.makers).items():
                    op = reading_instead(b, op, Operand(total.over(divisor), indexing), found)
        return op
