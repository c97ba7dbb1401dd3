"""The one split: a reduction loop becomes a parallel loop and a shorter reduction.

It knows nothing of what the body computes, beyond a neutral state and a merge.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from splitred.affine import AffineMap, Dim, insert_parallel_dim, scale_reduction_dim
from splitred.combiners.rule import Literal
from splitred.combiners.update import State
from splitred.ir import INDEX, Builder, For, IteratorType, Size, Value
from splitred.ir.builder import BodyFunction
from splitred.ir.draft import Body, Draft, Indices, Operand
from splitred.ir.generic import PARALLEL
from splitred.ir.tracing import traced

Results = tuple[Value, ...]
Emit = Callable[[Draft], Results]


class Form(Enum):
    """How the old index is written in the new ones, with `f` the factor and `K` the extent."""

    CONTIGUOUS = "parallel * (K / f) + reduction"
    INNER_PARALLEL = "reduction * f + parallel"
    SCALING = "parallel * f + reduction"


@dataclass(frozen=True)
class Layout:
    form: Form
    factor: int
    dim: int
    index: int  # of the new axis in the partial tensors
    alloc: bool = False
    always_reshapes: bool = False  # else the scaling form rewrites the maps, as MLIR's does


@dataclass(frozen=True)
class Merging:
    neutral: tuple[Literal, ...]
    merge: Callable[[State, State], State]
    steps_in_order: bool  # the body takes each element to be later than all that it has seen
    sums: tuple[int, ...] = ()  # the parts of the state that are plain float sums
    is_exact: bool = False

    @property
    def body(self) -> Body:
        return as_body(self.merge)


def as_body(merge: Callable[[State, State], State]) -> Body:
    return lambda b, ins, accs, _: [x.value for x in merge(traced(b, accs), traced(b, ins))]


def filled(b: Builder, sizes: Sequence[Size], value: Literal, alloc: bool = False) -> Value:
    empty = b.empty(sizes, value.type, alloc=alloc)
    return b.fill(b.constant(value.data, value.type, "neutral"), empty)


def repeated(
    b: Builder, count: Size, inits: Sequence[Value], body: BodyFunction, counter: str
) -> Results:
    """An `scf.for` from 0 to `count`. Its body takes the counter and the carried values."""
    bounds = tuple(map(b.index, (0, count, 1)))
    block = b.block([(counter, INDEX), *(("carried", x.type) for x in inits)], body)
    results = b.values(f"{counter}s", [x.type for x in inits])
    b.ops.append(For((*bounds, *inits), results, regions=(block,), place=b.place))
    return results


def split_loop(
    b: Builder,
    op: Draft,
    merging: Merging,
    layout: Layout,
    emit_partial: Emit | None = None,
    emit_merge: Emit | None = None,
    emit_tail: Emit | None = None,
) -> Results:
    """Split the part that divides and merge it. The remainder is one more partial, the tail.

    Each of the three ops goes to its `emit` function, if it has one, which may split it further.
    """
    dim, factor, extent = layout.dim, layout.factor, op.extents[layout.dim]
    quotient = b.affine(lambda k: k // factor, extent)
    head = b.affine(lambda k: k // factor * factor, extent)
    partial = _partial(b, op, merging, layout, head, quotient)
    partials = emit_partial(partial) if emit_partial else partial.emit(b, "partial")
    merge = _merge(b, op, partials, merging, layout.index)
    merged = emit_merge(merge) if emit_merge else merge.emit(b, "merged")
    if (rest := b.affine(lambda k: k % factor, extent)) == 0:
        return merged
    tail = op.restricted(b, dim, head, rest)
    # IREE cannot compile a dynamic tail that accumulates into the merge's result.
    tail = tail.starting_from(
        [filled(b, b.sizes(x.value), start) for x, start in zip(op.outputs, merging.neutral)]
    )
    maps = [output.map for output in op.outputs]
    extra = list(map(Operand, emit_tail(tail) if emit_tail else tail.emit(b, "tail"), maps))
    return op.over_outputs(extra, list(map(Operand, merged, maps)), merging.body).emit(b, "merged")


def _partial(
    b: Builder, op: Draft, merging: Merging, layout: Layout, head: Size, quotient: Size
) -> Draft:
    """The two new loops start side by side at `dim`, and then move to where MLIR has them."""
    dim, form, index = layout.dim, layout.form, layout.index
    reshapes = layout.always_reshapes or form is not Form.SCALING
    draft = divided(b, op, layout, head, quotient, reshapes=reshapes)
    parallel = dim + (form is Form.INNER_PARALLEL)
    outputs = []
    for output, start in zip(op.outputs, merging.neutral):
        sizes, indexing = with_new_axis(b, output, layout, draft.extents[parallel])
        outputs.append(Operand(filled(b, sizes, start, layout.alloc), indexing))
    draft = replace(draft, outputs=tuple(outputs))
    if not reshapes:
        return draft.with_shape_operand(b, [dim, dim + 1])
    order = [d for d in range(len(draft.extents)) if d != parallel]
    order.insert(index if form is Form.CONTIGUOUS else parallel, parallel)
    return draft.permuted(order)


def divided(
    b: Builder, op: Draft, layout: Layout, head: Size, quotient: Size, *, reshapes: bool
) -> Draft:
    """The first `head` steps, with a parallel loop and a reduction for one loop, and no outputs."""
    dim, form = layout.dim, layout.form
    outer, inner = (
        (layout.factor, quotient) if form is Form.CONTIGUOUS else (quotient, layout.factor)
    )
    if isinstance(inner, Value):
        op = op.gathering(dim)
    # MLIR may drop a loop of one partial, and then finds a longer operand to be the wrong size.
    if reshapes or quotient in (0, 1):
        op = op.restricted(b, dim, 0, head)
    # An empty or dynamic stride leaves only empty axes and bare ones, where it plays no part.
    stride = inner if isinstance(inner, int) and inner else 1
    inputs = [Operand(value, scale_reduction_dim(m, dim, stride)) for value, m in op.inputs]
    if reshapes:
        inputs = [_reshaped(b, old, new, dim, outer, inner) for old, new in zip(op.inputs, inputs)]

    def old_index(body: Builder, at: Indices, d: int) -> Size:
        if d != dim:
            return at(d + (d > dim))
        return body.affine(lambda i, j, n: i * n + j, inner, dims=[at(dim), at(dim + 1)])

    kinds: tuple[IteratorType, ...] = ("parallel", "reduction")
    kinds = kinds[::-1] if form is Form.INNER_PARALLEL else kinds
    return Draft(
        tuple(inputs),
        (),
        (*op.iterators[:dim], *kinds, *op.iterators[dim + 1 :]),
        (*op.extents[:dim], outer, inner, *op.extents[dim + 1 :]),
        op.with_indices(old_index).body,
    )


def with_new_axis(
    b: Builder, output: Operand, layout: Layout, count: Size
) -> tuple[list[Size], AffineMap]:
    """The sizes and the map of a tensor that holds one such output for each partial."""
    sizes = list(b.sizes(output.value))
    sizes.insert(layout.index, count)
    widened = insert_parallel_dim(output.map, layout.dim, layout.index)
    loops = [*map(Dim, range(layout.dim)), Dim(layout.dim + (layout.form is Form.INNER_PARALLEL))]
    return sizes, widened.substitute(loops, num_dims=widened.num_dims)


def _reshaped(
    b: Builder, old: Operand, scaled: Operand, dim: int, outer: Size, inner: Size
) -> Operand:
    """Each axis that the loop spans becomes two, in place of an index that multiplies."""
    bare = [result == Dim(dim) for result in old.map.results]
    if not any(bare):
        return scaled
    parts = [
        [outer, inner] if is_bare else [b.extent(old.value, axis)]
        for axis, is_bare in enumerate(bare)
    ]
    results = [
        new
        for result, is_bare in zip(scaled.map.results, bare)
        for new in ((Dim(dim), Dim(dim + 1)) if is_bare else (result,))
    ]
    return Operand(b.expand(old.value, parts), AffineMap.of(scaled.map.num_dims, *results))


def _is_written_in_full(output: Operand) -> bool:
    """An element that the op leaves alone must not meet the merge."""
    axes = [r for r, n in zip(output.map.results, output.value.type.shape) if n != 1 or r.used_dims]
    return all(isinstance(r, Dim) for r in axes) and len(set(axes)) == len(axes)


def _merge(b: Builder, op: Draft, partials: Results, merging: Merging, index: int) -> Draft:
    """It loops over the partial tensors' axes where they all have the same, as MLIR's does."""
    if len(
        {(value.type.shape, indexing) for value, indexing in op.outputs}
    ) == 1 and _is_written_in_full(op.outputs[0]):
        sizes = list(b.sizes(op.outputs[0].value))
        kept = AffineMap.identity(len(sizes))
        outputs = tuple(Operand(value, kept) for value, _ in op.outputs)
        frame = Draft((), outputs, (PARALLEL,) * len(sizes), tuple(sizes), merging.body)
    else:
        frame = op.over_outputs((), op.outputs, merging.body)
    last = len(frame.extents)  # the new loop, until it moves to `index`
    outputs = tuple(Operand(value, replace(m, num_dims=last + 1)) for value, m in frame.outputs)
    inputs = tuple(
        Operand(value, AffineMap.of(last + 1, *m.results[:index], Dim(last), *m.results[index:]))
        for value, (_, m) in zip(partials, outputs)
    )
    extents = (*frame.extents, b.extent(partials[0], index))
    order = list(range(last))
    order.insert(index, last)
    return Draft(inputs, outputs, (*frame.iterators, "reduction"), extents, merging.body).permuted(
        order
    )
