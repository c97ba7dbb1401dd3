"""What the planner's passes share. They work on a function body in which every name is unique."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from splitred.affine import AffineMap, Dim, Expr, as_expr, linear_form, simplify_within
from splitred.ir import (
    Block,
    Builder,
    Empty,
    ExpandShape,
    For,
    GenericOp,
    If,
    IteratorType,
    Op,
    Shape,
    Size,
    Value,
)
from splitred.ir.builder import Renaming
from splitred.ir.types import static_shape
from splitred.transforms.draft import Draft, Indices, Operand

# Given the op as it was and its copy on the new operands: appends ops and returns the results,
# or returns None to keep the copy.
Visit = Callable[[Builder, Op, Op], Sequence[Value] | None]


def rebuild(block: Block, visit: Visit) -> Block:
    """A copy of a block, in which `visit` sees each op outside the bodies of GenericOps."""
    renaming: Renaming = {}

    def copy_block(outer: Builder, old: Block) -> Block:
        def build(b: Builder, args: tuple[Value, ...]) -> list[Value]:
            renaming.update(zip([arg.name for arg in old.args], args))
            for op in old.ops:
                new = copy_control(b, op) if isinstance(op, For | If) else b.copy(op, renaming)
                if (results := visit(b, op, new)) is None:
                    keep(b, new)
                    results = new.results
                renaming.update(zip([result.name for result in op.results], results))
            return [renaming[value.name] for value in old.yields]

        return outer.block(old.args, build)

    def copy_control(b: Builder, op: Op) -> Op:
        regions = tuple(copy_block(b, region) for region in op.regions)
        operands = tuple(renaming[value.name] for value in op.operands)
        results = op.results and b.values("loop", [result.type for result in op.results])
        return replace(op, operands=operands, results=results, regions=regions, lead=None)

    return copy_block(Builder(), block)


def keep(b: Builder, op: Op) -> None:
    """Append an op, and note its dynamic sizes, so that asking for them does not keep it alive."""
    if isinstance(op, Empty | ExpandShape):
        b.note_sizes(op.result, op.sizes)
    elif isinstance(op, GenericOp):
        for result, init in zip(op.results, op.inits):
            b.note_sizes(result, b.sizes(init))
    b.ops.append(op)


def row_major_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    return strides


def flat_index(indices: Sequence[Expr], shape: Sequence[int]) -> Expr:
    return as_expr(sum(index * stride for index, stride in zip(indices, row_major_strides(shape))))


def unflatten(flat: Expr, shape: Sequence[int]) -> list[Expr]:
    return [flat // stride % extent for stride, extent in zip(row_major_strides(shape), shape)]


def is_filled(shape: Shape) -> bool:
    """Static and not empty."""
    return all(shape)


def trimmed(b: Builder, operand: Operand, extents: Sequence[Size]) -> Operand:
    """An index that has simplified to a lone loop must span its axis, so a longer axis is cut."""
    value, indexing = operand
    spans = [extents[r.position] if isinstance(r, Dim) else None for r in indexing.results]
    cuts = [
        span if isinstance(span, int) and size is not None and span < size else None
        for span, size in zip(spans, value.type.shape)
    ]
    if all(cut is None for cut in cuts):
        return operand
    sizes = [b.extent(value, axis) if cut is None else cut for axis, cut in enumerate(cuts)]
    return Operand(b.slice(value, [0] * len(sizes), sizes), indexing)


def reindexed(
    b: Builder,
    op: Draft,
    old_loops: Sequence[Expr],
    iterators: Sequence[IteratorType],
    extents: Sequence[int],
) -> Draft | None:
    """The same computation in other loops, or None if some index would not stay linear.

    An operand whose indices divide is flattened, which often makes them linear again.
    """
    ranges = [(0, extent - 1) for extent in extents]

    def moved(operand: Operand) -> Operand | None:
        value, indexing = operand
        results = [simplify_within(r.substitute(old_loops), ranges) for r in indexing.results]
        if all(linear_form(result) for result in results):
            return trimmed(b, Operand(value, AffineMap.of(len(extents), *results)), extents)
        shape = static_shape(value.type)
        if shape is None or not linear_form(
            flat := simplify_within(flat_index(results, shape), ranges)
        ):
            return None
        collapsed = b.collapse(value, (tuple(range(len(shape))),))
        return trimmed(b, Operand(collapsed, AffineMap.of(len(extents), flat)), extents)

    def old_index(inner: Builder, at: Indices, dim: int) -> Size:
        expr = simplify_within(old_loops[dim], ranges)
        return inner.affine(lambda *_: expr, dims=[at(d) for d in range(len(extents))])

    operands = [moved(operand) for operand in op.inputs + op.outputs]
    if None in operands:
        return None
    found, count = tuple(filter(None, operands)), len(op.inputs)
    body = op.with_indices(old_index).body
    return Draft(found[:count], found[count:], tuple(iterators), tuple(extents), body)


def loops(count: int) -> list[Expr]:
    return [Dim(dim) for dim in range(count)]
