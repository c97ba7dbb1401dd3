"""Tiling a reduction: a split whose partial op runs in an `scf.for` or an `scf.forall`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from splitred.affine import Dim
from splitred.errors import Refused
from splitred.ir import INDEX, Builder, GenericOp, Op, Shape, Value
from splitred.ir.core import dynamic_part, mixed, static_part
from splitred.ir.draft import Draft
from splitred.ir.printer import INDENT, SYNTAX, commas, op_text, print_ops
from splitred.split.analysis import NEEDS_ORDER, Analysis, analyse_for, traces_of
from splitred.split.loop_split import Form, Layout, Merging, Results, repeated, split_loop
from splitred.split.states import reduce_by_rules
from splitred.split.surroundings import Surroundings
from splitred.split.transform import within_limits


@dataclass(frozen=True)
class Tiling:
    """The strided form steps through an `scf.for`. The others give each partial a thread."""

    form: Form
    factors: tuple[int, ...]  # for the op's first loops; 0 leaves one whole
    mapping: str = ""  # of the threads, as text


@dataclass(frozen=True, slots=True)
class Forall(Op):
    """`scf.forall`, only to be printed. Its body ends with an `InsertSlice` for each result."""

    counts: Shape
    mapping: str


def _forall_text(op: Forall) -> str:
    rank, shared = len(op.counts), len(op.results)
    counters, outputs = op.body.args[:rank], zip(op.body.args[rank:], op.operands[-shared:])
    inserts = (op_text(insert).partition("tensor.")[2] for insert in op.body.ops[-shared:])
    lines = "scf.forall.in_parallel {", *(f"{INDENT}tensor.parallel_{x}" for x in inserts), "}"
    return (
        f"scf.forall ({commas(counters)}) in ({commas(mixed(op.counts, iter(op.operands)))})"
        f" shared_outs({commas(f'{arg} = {init}' for arg, init in outputs)})"
        f" -> ({commas(result.type for result in op.results)}) {{"
        + "".join(print_ops(op.body.ops[:-shared], INDENT))
        + "".join(f"\n{INDENT}{line}" for line in lines)
        + "\n}"
        + (op.mapping and f" {{mapping = {op.mapping}}}")
    )


SYNTAX[Forall] = _forall_text


def tile_op(b: Builder, op: GenericOp, around: Surroundings, tiling: Tiling) -> Results:
    _require_tileable(op, around, tiling)
    layouts, found = _analysed(op, around, tiling)
    # A split keeps the order of the reduction loops, so they are known by their rank in it.
    steps = [op.reduction_dims.index(layout.dim) for layout in layouts]

    def reduce(draft: Draft, merging: Merging, done: int = 0) -> Results:
        if done < len(layouts):
            layout = replace(layouts[done], dim=draft.dims("reduction")[steps[done]])
            deeper = partial(reduce, merging=merging, done=done + 1)
            return split_loop(b, draft, merging, layout, deeper)
        if 0 in draft.extents:
            return draft.emit(b, "partial")
        if tiling.form is not Form.INNER_PARALLEL:
            return _in_threads(b, draft, [layout.index for layout in layouts], tiling.mapping)
        outermost = range(steps[-1] + 1) if merging.steps_in_order else steps
        return _in_steps(b, draft, [draft.dims("reduction")[n] for n in outermost])

    with within_limits(op):
        return reduce_by_rules(b, Draft.of(b, op), found, reduce)


def _require_tileable(op: GenericOp, around: Surroundings, tiling: Tiling) -> None:
    if around.layouts or around.refusal:
        raise Refused("memref-operand", "only an op on tensors can be tiled; split it", op.place)
    if traces_of(op):
        raise Refused("order-dependent", "a scan cannot be tiled; split it", op.place)
    for dim, factor in enumerate(tiling.factors):
        if factor and dim not in op.reduction_dims:
            raise Refused(
                "not-a-reduction",
                f"{op.name} has no reduction loop d{dim} to tile;"
                f" give sizes to the loops {list(op.reduction_dims)} only",
                op.place,
            )


def _analysed(op: GenericOp, around: Surroundings, tiling: Tiling) -> tuple[list[Layout], Analysis]:
    """Where the merge needs its elements in order, each lane takes a run of them."""
    tiled = [(factor, dim) for dim, factor in enumerate(tiling.factors) if factor]
    last = min(len(init.type.shape) for init in op.inits)
    layouts = [
        Layout(tiling.form, *loop, index, always_reshapes=True)
        for index, loop in enumerate(tiled, last)
    ]
    try:
        return layouts, analyse_for(op, around.constants, layouts)
    except Refused as refusal:
        if refusal.code not in NEEDS_ORDER or tiling.form is not Form.INNER_PARALLEL:
            raise
    layouts = [replace(layout, form=Form.CONTIGUOUS) for layout in layouts]
    return layouts, analyse_for(op, around.constants, layouts)


def _in_steps(b: Builder, op: Draft, dims: Sequence[int]) -> Results:
    """An `scf.for` over each of these reduction loops."""
    if not dims:
        return op.emit(b, "partial")

    def body(inner: Builder, args: tuple[Value, ...]) -> Results:
        step = op.restricted(inner, dims[0], args[0], 1).starting_from(args[1:])
        return _in_steps(inner, step, dims[1:])

    return repeated(b, op.extents[dims[0]], [x.value for x in op.outputs], body, "step")


def _in_threads(b: Builder, op: Draft, axes: Sequence[int], mapping: str) -> Results:
    """An `scf.forall` over the loops that span these axes of the outputs."""
    inits, loops = [x.value for x in op.outputs], [op.outputs[0].map.results[n] for n in axes]
    dims = [dim for loop in loops for dim in range(len(op.extents)) if Dim(dim) == loop]

    def body(inner: Builder, args: tuple[Value, ...]) -> Results:
        own, counters, shared = op, dict(zip(axes, args)), args[len(axes) :]
        for dim, counter in zip(dims, args):
            own = own.restricted(inner, dim, counter, 1)
        offsets = [[counters.get(n, 0) for n in range(len(x.type.shape))] for x in shared]
        parts = [
            inner.slice(x, at, [1 if n in axes else size for n, size in enumerate(b.sizes(init))])
            for x, at, init in zip(shared, offsets, inits)
        ]
        results = own.starting_from(parts).emit(inner, "partial")
        for result, part in zip(results, parts):  # so that only the insertions follow
            inner.note_sizes(result, inner.sizes(part))
        return tuple(map(inner.insert_slice, results, shared, offsets))

    counts = [op.extents[dim] for dim in dims]
    block = b.block(
        [*(("thread", INDEX) for _ in dims), *(("shared", x.type) for x in inits)], body
    )
    results = b.values("partials", [x.type for x in inits])
    operands = (*dynamic_part(counts), *inits)
    b.ops.append(
        Forall(operands, results, static_part(counts), mapping, regions=(block,), place=b.place)
    )
    return results
