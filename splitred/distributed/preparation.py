"""A program's reductions, rewritten over their combiners' states so that chunks can be merged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from splitred.combiners.user import Combiner
from splitred.errors import Refused, compiling
from splitred.ir import Block, Builder, GenericOp, Op, Program, Value
from splitred.ir.draft import Draft
from splitred.ir.rewriting import rebuild
from splitred.plan.fusion import fused
from splitred.reference import flat_body
from splitred.split.loop_split import Merging, Results
from splitred.split.states import reduce_by_rules
from splitred.split.transform import Analysis, analyse


@dataclass(frozen=True)
class Mergeable:
    merging: Merging
    needs_order: Refused | None  # why only the first reduction loop may be chunked, if so


@dataclass(frozen=True)
class Prepared:
    body: Block
    reductions: Mapping[str, Mergeable | Refused]  # by the name of the op's first result


def prepare(program: Program, combiner: Combiner | None) -> Prepared:
    """A refusal is kept for later: it matters only if that reduction's loops are chunked."""
    reductions: dict[str, Mergeable | Refused] = {}

    def visit(b: Builder, _: Op, op: Op) -> Sequence[Value] | None:
        if not isinstance(op, GenericOp) or not op.reduction_dims:
            return None
        try:
            found, needs_order = _rules(op, combiner)
        except Refused as refusal:
            reductions[op.result.name] = refusal
            return None

        def reduce(states: Draft, merging: Merging) -> Results:
            results = states.emit(b, "state")
            reductions[results[0].name] = Mergeable(merging, needs_order)
            return results

        b.place = op.place
        return reduce_by_rules(b, Draft.of(b, op), found.body, found.parts, found.places, reduce)

    block = flat_body(program)
    with compiling():
        return Prepared(rebuild(fused(block), visit), reductions)


def _rules(op: GenericOp, combiner: Combiner | None) -> tuple[Analysis, Refused | None]:
    """The user's combiner serves the reductions that are not recognised. No chunk is ever empty."""
    try:
        return analyse(op, {}, keeps_order=False, may_be_empty=False), None
    except Refused:
        if combiner is None:
            raise
    try:
        return analyse(op, {}, keeps_order=False, may_be_empty=False, combiner=combiner), None
    except Refused as refusal:
        return analyse(op, {}, keeps_order=True, may_be_empty=False, combiner=combiner), refusal
