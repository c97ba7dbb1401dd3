"""Applying the planner's splits: to an op, then to its partial op, its merge and its tail."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from splitred.errors import Refused
from splitred.ir import Block, Builder, GenericOp, Op, ScalarOp, ScalarType, Value
from splitred.ir.draft import Draft
from splitred.ir.rewriting import rebuild
from splitred.plan.coalescing import coalesced
from splitred.plan.cpu_policy import CpuPolicy
from splitred.plan.policy import Chooser
from splitred.split.loop_split import Layout, Merging, Results, split_loop
from splitred.split.rewriting import Constants
from splitred.split.states import reduce_by_rules
from splitred.split.transform import analyse


def split_for_speed(block: Block, chooser: Chooser, *, batch_invariant: bool = False) -> Block:
    """A reduction that cannot be split stays as it is."""

    def visit(b: Builder, _: Op, op: Op) -> Sequence[Value] | None:
        if not isinstance(op, GenericOp) or not op.reduction_dims:
            return None
        b.place = op.place
        try:
            return split_as_planned(b, op, {}, chooser, batch_invariant=batch_invariant)
        except Refused:
            return None

    return rebuild(block, visit)


def split_as_planned(
    b: Builder,
    op: GenericOp,
    constants: Constants,
    chooser: Chooser,
    *,
    batch_invariant: bool = False,
    partial_type: ScalarType | None = None,
    log: list[tuple[str, Layout]] | None = None,
) -> Results | None:
    """None if the op is better left whole. `log` gets each split, and the role of what it split."""
    # Integers give the same result in any order, so they can always take the fastest split.
    is_invariant = batch_invariant and not all(x.type.element.is_integer for x in op.inits)
    prepared: Callable[[Draft], Draft] = (lambda x: x) if is_invariant else partial(coalesced, b)
    if is_invariant:
        # One choice serves every target, so they all give the same bits.
        chooser = partial(CpuPolicy().invariant_split, is_product=_is_product(op))
    draft = Draft.of(b, op)
    if 0 in op.extents or chooser(prepared(draft)) is None:
        return None
    may_be_empty = not all(op.extents[dim] for dim in op.reduction_dims)
    found = analyse(
        op, constants, keeps_order=False, may_be_empty=may_be_empty, partial_type=partial_type
    )

    def split(states: Draft, merging: Merging, choose: Chooser, hint: str) -> Results:
        if (step := choose(states)) is None:
            return states.emit(b, hint)
        if log is not None:
            log.append((hint, step.layout))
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

    def reduce(states: Draft, merging: Merging) -> Results:
        return split(prepared(states), merging, chooser, "merged")

    return reduce_by_rules(b, draft, found.body, found.parts, found.places, reduce)


def _is_product(op: GenericOp) -> bool:
    """Of two different values; a sum of squares is never a matmul."""
    fused = (
        inner for inner in op.body.ops if isinstance(inner, ScalarOp) and inner.name == "math.fma"
    )
    return any(inner.operands[0] != inner.operands[1] for inner in fused)
