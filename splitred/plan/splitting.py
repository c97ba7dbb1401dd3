"""Applying the planner's splits: to an op, then to its partial op, its merge and its tail."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from splitred.combiners.user import Combiner
from splitred.errors import Refused
from splitred.ir import Block, Builder, GenericOp, Op, ScalarOp, ScalarType, Value
from splitred.ir.draft import Draft
from splitred.ir.rewriting import rebuild
from splitred.plan.coalescing import coalesced
from splitred.plan.cpu_policy import CpuPolicy
from splitred.plan.policy import Chooser, Policy, in_runs
from splitred.split.analysis import Analysis, analyse, traces_of
from splitred.split.loop_split import Layout, Merging, Results, split_loop
from splitred.split.rewriting import Constants
from splitred.split.scans import split_scan
from splitred.split.states import Reduce, reduce_by_rules


def split_for_speed(block: Block, splitter: Splitter) -> Block:
    """A reduction that cannot be split stays as it is."""

    def visit(b: Builder, _: Op, op: Op) -> Sequence[Value] | None:
        if not isinstance(op, GenericOp) or not op.reduction_dims:
            return None
        b.place = op.place
        try:
            return splitter.split(b, op, {})
        except Refused:
            return None

    return rebuild(block, visit)


@dataclass(frozen=True)
class Splitter:
    policy: Policy
    batch_invariant: bool = False
    partial_type: ScalarType | None = None
    combiner: Combiner | None = None
    log: list[tuple[str, Layout]] = field(
        default_factory=list
    )  # the role of each op split, and how

    def split(self, b: Builder, op: GenericOp, constants: Constants) -> Results | None:
        """None if the op is better left whole."""
        if (chosen := self.choose(b, op, constants)) is None:
            return None
        found, choose = chosen
        draft = Draft.of(b, op)
        if not found.traces:
            return reduce_by_rules(b, draft, found, self.reducing(b, op, choose))
        if (step := choose(draft)) is None:
            return None
        self.log.append(("merged", step.layout))
        blocks = 1 if self._is_invariant(op) else self.policy.scan_blocks(draft, step.layout)
        return split_scan(b, draft, found, step.layout, blocks)

    def choose(
        self, b: Builder, op: GenericOp, constants: Constants
    ) -> tuple[Analysis, Chooser] | None:
        """In any order if the merge commutes, or else in runs. A short op is not even analysed."""
        if 0 in op.extents:
            return None
        any_order, in_order = self.policy.split, self.policy.split_in_order
        if self._is_invariant(op):  # one choice serves every target, so they all give the same bits
            any_order = partial(CpuPolicy().invariant_split, is_product=_is_product(op))
            in_order = partial(in_runs, steps=CpuPolicy.run_steps, most_outputs=math.inf)
        draft = Draft.of(b, op) if traces_of(op) else self._preparing(b, op)(Draft.of(b, op))
        analysed = partial(
            analyse,
            op,
            constants,
            may_be_empty=not all(op.extents[dim] for dim in op.reduction_dims),
            partial_type=self.partial_type,
            combiner=self.combiner,
        )
        if not traces_of(op):
            if any_order(draft) is None:
                return None
            try:
                return analysed(keeps_order=False), any_order
            except Refused as refusal:
                if refusal.code not in ("order-dependent", "order-sensitive"):
                    raise
        return (analysed(keeps_order=True), in_order) if in_order(draft) else None

    def reducing(self, b: Builder, op: GenericOp, first: Chooser) -> Reduce:
        def split(states: Draft, merging: Merging, choose: Chooser, hint: str) -> Results:
            if (step := choose(states)) is None:
                return states.emit(b, hint)
            self.log.append((hint, step.layout))
            in_any_order = replace(merging, steps_in_order=False)
            return split_loop(
                b,
                states,
                merging,
                step.layout,
                emit_partial=lambda draft: split(draft, merging, step.partial, "partial"),
                emit_merge=lambda draft: split(draft, in_any_order, step.merge, "merged"),
                emit_tail=lambda draft: split(draft, merging, step.tail, "tail"),
            )

        return lambda states, merging: split(
            self._preparing(b, op)(states), merging, first, "merged"
        )

    def _is_invariant(self, op: GenericOp) -> bool:
        """Integers give the same result in any order, so they can always take the fastest split."""
        return self.batch_invariant and not all(x.type.element.is_integer for x in op.inits)

    def _preparing(self, b: Builder, op: GenericOp) -> Callable[[Draft], Draft]:
        return (lambda draft: draft) if self._is_invariant(op) else partial(coalesced, b)


def _is_product(op: GenericOp) -> bool:
    """Of two different values; a sum of squares is never a matmul."""
    fused = (x for x in op.body.ops if isinstance(x, ScalarOp) and x.name == "math.fma")
    return any(inner.operands[0] != inner.operands[1] for inner in fused)
