"""A program's reductions, rewritten over their combiners' states so that chunks can be merged."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from splitred.combiners.user import Combiner
from splitred.distributed.exact import as_op
from splitred.errors import Refused, compiling
from splitred.ir import Block, Builder, GenericOp, Op, Program, Value
from splitred.ir.draft import Draft
from splitred.ir.rewriting import rebuild
from splitred.plan.exact_sums import made_exact
from splitred.plan.fusion import fused
from splitred.plan.multiply_add import contract_multiply_add
from splitred.reference import flat_body
from splitred.split.analysis import Analysis, analyse
from splitred.split.exact.sums import FloatSum
from splitred.split.loop_split import Merging, Results
from splitred.split.states import reduce_by_rules


@dataclass(frozen=True)
class Linked:
    """The state passes from chunk to chunk, as a scan, a guard or an ordered merge needs."""

    combiner: Combiner | None


class Invariant:
    """The order is that of `batch_invariant`, whatever the chunks."""


# How the chunks along a reduction are joined. A `FloatSum` is exact.
Joining = Merging | Linked | Invariant | FloatSum | Refused


@dataclass(frozen=True)
class Prepared:
    body: Block
    reductions: Mapping[str, Joining]  # by the name of the op's first result


def prepare(
    program: Program, combiner: Combiner | None, batch_invariant: bool, exact: bool
) -> Prepared:
    """A refusal is kept for later: it matters only if that reduction's loops are chunked."""
    reductions: dict[str, Joining] = {}

    def exactly(b: Builder, total: FloatSum) -> Value:
        reductions[(result := as_op(b, total)).name] = total
        return result

    def visit(b: Builder, op: Op) -> Results | None:
        if not isinstance(op, GenericOp) or not op.reduction_dims:
            return None
        if batch_invariant and not all(init.type.element.is_integer for init in op.inits):
            reductions[op.results[0].name] = Invariant()
            return None
        if not isinstance(found := _analysed(op, combiner), Analysis):
            reductions[op.results[0].name] = found
            return None

        def reduce(states: Draft, merging: Merging) -> Results:
            results = states.emit(b, "state")
            reductions[results[0].name] = merging
            return results

        b.place = op.place
        return reduce_by_rules(b, Draft.of(b, op), found, reduce)

    block = flat_body(program)
    with compiling():
        if exact:
            return Prepared(made_exact(block, exactly, visit), reductions)
        block = contract_multiply_add(block) if batch_invariant else block
        return Prepared(rebuild(fused(block), lambda b, _, op: visit(b, op)), reductions)


def _analysed(op: GenericOp, combiner: Combiner | None) -> Analysis | Linked | Refused:
    """The user's combiner serves the reductions that are not recognised. No chunk is ever empty."""
    for own, keeps_order in itertools.product(
        [None, combiner][: 1 + bool(combiner)], (False, True)
    ):
        try:
            found = analyse(op, {}, keeps_order=keeps_order, may_be_empty=False, combiner=own)
        except Refused as refusal:
            last = refusal
        else:
            return Linked(own) if keeps_order or found.is_guarded else found
    return last
