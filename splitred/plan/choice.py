"""The planner's splits as a rewrite of the user's own text, for when no factor is given."""

from __future__ import annotations

from dataclasses import replace

from splitred.errors import InvalidProgram, Refused
from splitred.ir import Builder, GenericOp, Program, scalar_type
from splitred.plan.cpu_policy import CpuPolicy
from splitred.plan.splitting import Splitter
from splitred.split.analysis import require_splittable
from splitred.split.loop_split import Layout, Results
from splitred.split.rewriting import rewrite_reductions
from splitred.split.surroundings import Surroundings
from splitred.split.transform import Split, for_op, is_exact, longest_reduction, split_op
from splitred.split.tree import BLOCKS, LANES, Tree

_MODEST_RATIOS = (4, 3, 2)


def split_by_plan(
    program: Program, op: int | None = None, partial_type: str | None = None
) -> tuple[Program, list[Refused], list[str]]:
    """As `split_where_possible`, and what was chosen for each op that was split.

    An op that the planner would leave whole gets one modest split, since one was asked for.
    """
    control = for_op(program, op, Split(ratio=2, partial_type=partial_type))
    positions = {id(own): n for n, own in enumerate(program.reductions)}
    refusals, choices = list[Refused](), list[str]()

    def rewrite(b: Builder, own: GenericOp, around: Surroundings) -> Results | None:
        if (options := control(own)) is None:
            return None
        try:
            results, choice = _planned(b, own, around, options) or _modest(b, own, around, options)
        except Refused as refusal:
            refusal.locate(own.place)
            refusals.append(refusal)
            return None
        choices.append(f"op {positions[id(own)]} ({own.name}): {choice}")
        return results

    return rewrite_reductions(program, rewrite), refusals, choices


def _planned(
    b: Builder, op: GenericOp, around: Surroundings, options: Split
) -> tuple[Results, str] | None:
    if is_exact(options.partial_type):
        return None
    require_splittable(op := around.on_tensors(op))
    partial_type = scalar_type(options.partial_type) if options.partial_type else None
    splitter = Splitter(CpuPolicy(), partial_type=partial_type)
    try:
        results = splitter.split(b, op, around.constants)
    except InvalidProgram:  # the stack of splits is past a limit that a single one may be within
        return None
    return (results, _described(splitter.log[0])) if results and splitter.log else None


def _described(first: Layout | Tree) -> str:
    if isinstance(first, Layout):
        return f"the planner's choice is blocks (chunk {first.factor})"
    blocks = [f"blocks (chunk {x.stride})" for x in first.digits if x.level == BLOCKS]
    lanes = [f"lanes (strided, ratio {x.radix})" for x in first.digits if x.level == LANES]
    return f"the planner's choice is {' of '.join(blocks + lanes) or f'chains of {first.chain}'}"


def _modest(b: Builder, op: GenericOp, around: Surroundings, options: Split) -> tuple[Results, str]:
    """Where it can, with no tail and with two elements or more in each partial."""
    extent = op.extents[longest_reduction(op)]
    fitting = [ratio for ratio in _MODEST_RATIOS if extent is None or extent >= 2 * ratio] or [2]
    ratio = next((ratio for ratio in fitting if not (extent or 0) % ratio), fitting[0])
    results = split_op(b, op, around, replace(options, ratio=ratio))
    is_any = is_exact(options.partial_type)
    reason = "every exact split has the same bits" if is_any else "the planner would leave it whole"
    return results, f"{reason}, so it gets a contiguous ratio of {ratio}"
