"""Which single splits are worth measuring: each form, by a few factors that suit the extents."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from splitred.ir import Builder, GenericOp, Program, Shape
from splitred.ir.draft import Draft
from splitred.ir.footprint import Footprint
from splitred.split.explain import explain
from splitred.split.loop_split import Form
from splitred.split.transform import Split, for_op, split_where_possible

# How many partials to try. Scaling has the order of a contiguous split, so it tries other counts.
_COUNTS = {
    Form.CONTIGUOUS: (4, 16, 64, 256),
    Form.INNER_PARALLEL: (4, 16, 64, 256),
    Form.SCALING: (8, 32, 512, 4096),
}
_SHORTEST = 4  # two partials of two elements
_MOST_PARTIALS = 1 << 24  # elements; more would take much memory, and could not be fast


@dataclass(frozen=True)
class Proposal:
    program: Program
    form: str
    factor: int | None


def tunable(program: Program, op: int | None) -> tuple[list[GenericOp], list[str]]:
    """The reductions that run and can be split, and why each other one that runs cannot."""
    is_chosen = for_op(program, op, Split(ratio=2))
    running = set(map(id, replace(program, entry=program.function.symbol).reductions))
    ops, notes = [], []
    for row, own in zip(explain(program), program.reductions):
        if not is_chosen(own) or (id(own) not in running and op is None):
            continue
        if id(own) not in running:
            notes.append(f"op {row.op} stays unsplit: @{program.function.symbol} does not run it")
        elif row.refusal:
            notes.append(f"op {row.op} stays unsplit: {row.refusal.message}")
        elif not _is_worth_splitting(own, own.extents):
            notes.append(f"op {row.op} stays unsplit: it is empty, or its reduction is too short")
        else:
            ops.append(own)
    return ops, notes if ops or notes else [f"@{program.function.symbol} has no reduction"]


def _is_worth_splitting(op: GenericOp, extents: Shape) -> bool:
    lengths = [extents[dim] for dim in op.reduction_dims]
    return 0 not in extents and any(n is None or n >= _SHORTEST for n in lengths)


def proposals(program: Program, ops: Sequence[tuple[GenericOp, Shape]]) -> list[Proposal]:
    """The program itself, then its splits. Each op comes with the extents that it will run with.

    Of the ops with much work, the longest sets the factors. The others follow where they fit.
    """
    found = [Proposal(program, "unsplit", None)]
    shapes = [(op, _shape(op, extents)) for op, extents in ops if _is_worth_splitting(op, extents)]
    if not shapes:
        return found
    most_work = max(math.prod(shape.extents) for _, shape in shapes)
    heavy = [shape for _, shape in shapes if 4 * math.prod(shape.extents) >= most_work]
    leader = max(heavy, key=_longest)
    for form in Form:
        for factor in _factors(leader, form):
            splits = {id(op): _split(op, shape, form, factor) for op, shape in shapes}
            split, refusals = split_where_possible(program, partial(_looked_up, splits))
            if len(refusals) < sum(map(bool, splits.values())):
                found.append(Proposal(split, form.name.lower(), factor))
    return found


def _looked_up(splits: Mapping[int, Split | None], op: GenericOp) -> Split | None:
    return splits.get(id(op))


def _shape(op: GenericOp, extents: Shape) -> Footprint:
    shape = Footprint.of(Draft.of(Builder(), op))
    return replace(shape, extents=tuple(n or own for n, own in zip(extents, shape.extents)))


def _longest(shape: Footprint) -> int:
    return max(shape.extents[dim] for dim in shape.ordered)


def _factors(shape: Footprint, form: Form) -> list[int]:
    extent = _longest(shape)
    most = min(extent // 2, _MOST_PARTIALS // shape.count(shape.independent))
    counts = [count for count in _COUNTS[form] if count <= most] or [2]
    if form is not Form.SCALING:
        return counts
    return sorted({1 << max(2, extent // count).bit_length() - 1 for count in counts})


def _split(op: GenericOp, shape: Footprint, form: Form, factor: int) -> Split | None:
    """Interleaved partials lie as their elements do, to fill vectors; runs go outermost."""
    order = shape.inner_to_outer
    dims = [d for d in order if d in shape.ordered and shape.extents[d] >= 2 * factor]
    if not dims:
        return None
    dim = dims[0 if form is Form.INNER_PARALLEL else -1]
    count = shape.extents[dim] // factor if form is Form.SCALING else factor
    if count > max(2, _MOST_PARTIALS // shape.count(shape.independent)):
        return None
    rank = min(len(init.type.shape) for init in op.inits)
    index = max(0, rank - order.index(dim)) if form is Form.INNER_PARALLEL else 0
    if form is Form.SCALING:
        return Split(chunk=factor, dim=dim, index=index)
    return Split(ratio=factor, inner_parallel=form is Form.INNER_PARALLEL, dim=dim, index=index)
