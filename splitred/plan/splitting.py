"""Applying the planner's splits: to an op, then to its partial op, its merge and its tail."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from splitred.combiners.user import Combiner
from splitred.errors import Refused
from splitred.ir import I32, Block, Builder, GenericOp, Op, ScalarOp, ScalarType, Value
from splitred.ir.draft import Draft
from splitred.ir.rewriting import rebuild
from splitred.ir.traversal import count_readers, depending_on
from splitred.plan.coalescing import coalesced
from splitred.plan.cpu_policy import CpuPolicy
from splitred.plan.policy import Chooser, Policy, Step, hinted, in_runs
from splitred.plan.positions import Search
from splitred.split.analysis import NEEDS_ORDER, Analysis, analyse, traces_of
from splitred.split.loop_split import Layout, Merging, Results, split_loop
from splitred.split.scans import split_scan
from splitred.split.states import Reduce, reduce_by_rules
from splitred.split.surroundings import Constants
from splitred.split.tree import Tree, split_as_tree
from splitred.split.wide_sums import WideSums


def split_for_speed(block: Block, splitter: Splitter) -> Block:
    """A reduction that cannot be split stays as it is."""
    readers = count_readers(block)

    def visit(b: Builder, old: Op, op: Op) -> Sequence[Value] | None:
        if not isinstance(op, GenericOp) or not op.reduction_dims:
            return None
        nonlocal splitter
        own, hints = splitter, splitter.policy.hints
        splitter = replace(own, policy=hinted(own.policy, hints.later or hints))
        wanted = tuple(result.name in readers for result in old.results)
        return own.searched(b, op, wanted) or own.if_possible(b, op)

    return rebuild(block, visit)


@dataclass(frozen=True)
class Splitter:
    policy: Policy
    batch_invariant: bool = False
    partial_type: ScalarType | None = None
    combiner: Combiner | None = None
    log: list[Layout | Tree] = field(default_factory=list)  # each split that was made

    def searched(self, b: Builder, op: GenericOp, wanted: tuple[bool, ...]) -> Results | None:
        """If it is an argmax or an argmin that is worth splitting."""
        search, b.place = Search.of(op, wanted, is_small=self.policy.hints.is_small), op.place
        if search is None or 0 in op.extents or self.policy.split(draft := Draft.of(b, op)) is None:
            return None
        reduce = self.reducing(b, op, self.policy.split)
        return search.emit(b, draft, reduce, self.policy.search_blocks)

    def if_possible(self, b: Builder, op: GenericOp) -> Results | None:
        b.place = op.place
        try:
            return self.split(b, op, {})
        except Refused:
            return None

    def split(self, b: Builder, op: GenericOp, constants: Constants) -> Results | None:
        """None if the op is better left whole."""
        if (chosen := self.choose(b, op, constants)) is None:
            return None
        found, choose = chosen
        draft = Draft.of(b, op)
        if not found.traces:
            return reduce_by_rules(b, draft, found, self.reducing(b, op, choose))
        if not isinstance(step := choose(draft), Step):
            return None
        self.log.append(step.layout)
        block = None if self._is_invariant(op) else self.policy.scan_block(draft, step.layout)
        return split_scan(b, draft, found, step.layout, block)

    def choose(
        self, b: Builder, op: GenericOp, constants: Constants
    ) -> tuple[Analysis, Chooser] | None:
        """In any order if the merge commutes, or else in runs. A short op is not even analysed."""
        if 0 in op.extents:
            return None
        any_order: Chooser = self.policy.split
        in_order: Chooser = self.policy.split_in_order
        if self._is_invariant(op):  # one choice serves every target, so they all give the same bits
            any_order = partial(CpuPolicy().invariant_split, is_product=_is_product(op))
            in_order = partial(in_runs, steps=CpuPolicy.run_steps, most_outputs=math.inf)
        draft = Draft.of(b, op) if traces_of(op) else self._preparing(b, op)(Draft.of(b, op))
        is_dynamic = not all(op.extents[dim] for dim in op.reduction_dims)
        analysed = partial(
            analyse,
            op,
            constants,
            partial_type=self.partial_type,
            combiner=self.combiner,
            places=I32 if self.policy.hints.is_small else None,
        )
        if not traces_of(op):
            if (first := any_order(draft)) is None:
                return None
            try:
                is_ragged = isinstance(first, Tree) and not first.divides(draft.extents)
                return analysed(keeps_order=False, may_be_empty=is_dynamic or is_ragged), any_order
            except Refused as refusal:
                if refusal.code not in NEEDS_ORDER:
                    raise
        return (
            (analysed(keeps_order=True, may_be_empty=is_dynamic), in_order)
            if in_order(draft)
            else None
        )

    def reducing(self, b: Builder, op: GenericOp, first: Chooser) -> Reduce:
        return lambda states, merging: self.reduce(
            b, self._preparing(b, op)(states), merging, first
        )

    def reduce(
        self, b: Builder, states: Draft, merging: Merging, choose: Chooser, hint: str = "merged"
    ) -> Results:
        if (step := choose(states)) is None:
            return states.emit(b, hint)
        if isinstance(step, Tree):
            self.log.extend([step] * step.cuts(states.extents, merging))
            return split_as_tree(b, states, merging, step)
        self.log.append(step.layout)
        split = partial(self.reduce, b)
        widens, merge = step.widens and bool(merging.sums), partial(split, choose=step.merge)
        return split_loop(
            b,
            states,
            merging,
            step.layout,
            emit_partial=lambda draft: split(draft, merging, step.partial, "partial"),
            emit_merge=lambda draft: (
                WideSums(merging).emit(b, draft, merge) if widens else merge(draft, merging)
            ),
            emit_tail=lambda draft: split(draft, merging, step.tail, "tail"),
        )

    def _is_invariant(self, op: GenericOp) -> bool:
        """Integers give the same result in any order, so they can always take the fastest split."""
        return self.batch_invariant and not all(x.type.element.is_integer for x in op.inits)

    def _preparing(self, b: Builder, op: GenericOp) -> Callable[[Draft], Draft]:
        return (
            (lambda draft: draft)
            if self._is_invariant(op) or not self.policy.hints.joins_loops
            else partial(coalesced, b)
        )


def _is_product(op: GenericOp) -> bool:
    """Of two different values that vary; a sum of squares is never a matmul."""
    varying = depending_on(op.body.ops, op.body.args)
    fused = (x for x in op.body.ops if isinstance(x, ScalarOp) and x.name == "math.fma")
    return any(len(varying.intersection(x.name for x in own.operands[:2])) == 2 for own in fused)
