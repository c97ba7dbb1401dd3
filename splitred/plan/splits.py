"""Which splits make a reduction fast: blocks for threads, and lanes for vectors.

The choice reads shapes and types alone, so the bits are the same on every machine.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from splitred.affine import linear_form
from splitred.ir import Block, Builder, GenericOp, ScalarOp, Value
from splitred.ir.traversal import captured
from splitred.ir.types import Size
from splitred.transforms.draft import Draft, Operand
from splitred.transforms.loop_split import Form, Layout
from splitred.transforms.passes import (
    row_major_strides,
)

VECTOR_BYTES = 64  # the widest vectors; narrower CPUs use several registers
STEPS = 512  # in one accumulator's chain: it bounds both the rounding error and a task's size
MERGE_STEPS = 16  # the same among partials, which makes their merge a tree
_DYNAMIC_EXTENT = 1 << 12  # stands in for an unknown extent
_DYNAMIC_LEVELS = 4  # of blocks; the tree stays shallow enough up to some millions of steps
_ENOUGH_BLOCKS = 32  # for threads to share
_LEAST_ROWS = 64  # in a block of a column reduction, whose partials take one row each
_LEAST_TILE = 8  # a contraction with fewer rows or columns than this streams instead
_SMALL_OUTPUT = 1 << 15  # elements; a larger contraction has enough tiles for the threads
_CHAIN_BYTES = 1 << 17  # a shorter row is still in cache when a second reduction reads it


@dataclass(frozen=True)
class LoopShape:
    """How an op walks memory."""

    extents: list[int]
    reductions: list[int]
    strides: list[dict[int, int]]  # of each input that is read, largest input first
    lanes: int

    @staticmethod
    def of(op: Draft) -> LoopShape:
        extents = [_assumed(extent) for extent in op.extents]
        read = [_strides(operand) for operand in _read_inputs(op)]
        read.sort(key=lambda strides: -math.prod(extents[dim] for dim in strides))
        widest = max(value.type.element.part.dtype.itemsize for value, _ in op.outputs)
        reductions = [dim for dim in op.dims("reduction") if extents[dim] > 1]
        return LoopShape(extents, reductions, [s for s in read if s], VECTOR_BYTES // widest)

    def count(self, dims: Sequence[int]) -> int:
        return math.prod(self.extents[dim] for dim in dims)

    @property
    def parallels(self) -> list[int]:
        return [
            d for d, extent in enumerate(self.extents) if d not in self.reductions and extent > 1
        ]

    @property
    def inner_to_outer(self) -> list[int]:
        """The loops as the largest input is laid out. Those that it ignores come last."""
        strides = self.strides[0] if self.strides else {}
        dims = self.reductions[::-1] + self.parallels[::-1]
        return sorted(dims, key=lambda dim: abs(strides.get(dim, math.inf)))

    @property
    def is_contraction(self) -> bool:
        """Whether two inputs are each reused enough to be worth a register tile."""
        streamed = [strides for strides in self.strides if strides.keys() & set(self.reductions)]
        reuse = sorted(self.count([d for d in self.parallels if d not in s]) for s in streamed)
        ignored = {frozenset(d for d in self.parallels if d not in s) for s in streamed}
        is_crossed = any(a and b and not a & b for a in ignored for b in ignored)
        streams_along_k = self.inner_to_outer[0] in self.reductions
        return is_crossed and (reuse[0] >= _LEAST_TILE or not streams_along_k)


def _assumed(extent: Size | None) -> int:
    return extent if isinstance(extent, int) else _DYNAMIC_EXTENT


def _read_inputs(op: Draft) -> list[Operand]:
    """Without those that only give a loop its extent."""
    b = Builder()
    args = [
        Value(f"?{n}", value.type.element) for n, (value, _) in enumerate(op.inputs + op.outputs)
    ]
    yields = op.body(b, args[: len(op.inputs)], args[len(op.inputs) :], b.loop_index)
    read = captured(Block((), tuple(b.ops), tuple(yields)))
    return [operand for operand, arg in zip(op.inputs, args) if arg in read]


def _strides(operand: Operand) -> dict[int, int]:
    value, indexing = operand
    strides = Counter[int]()
    axes = row_major_strides([max(1, _assumed(extent)) for extent in value.type.shape])
    for result, stride in zip(indexing.results, axes):
        form = linear_form(result)
        steps = form.coefficients if form else dict.fromkeys(result.used_dims, 1)
        strides.update({dim: step * stride for dim, step in steps.items()})
    return {dim: stride for dim, stride in strides.items() if stride}


def chain_block(first: GenericOp) -> int | None:
    """The block size for a chain of dependent reductions, if its rows outgrow the cache."""
    shape, (dim,) = LoopShape.of(Draft.of(Builder(), first)), first.reduction_dims
    extent, itemsize = shape.extents[dim], first.result.type.element.dtype.itemsize
    if extent * itemsize < _CHAIN_BYTES or shape.inner_to_outer[0] != dim:
        return None
    # A variance does so little for each element that its second pass must come from L1.
    is_sum = any(isinstance(op, ScalarOp) and op.name == "arith.addf" for op in first.body.ops[-1:])
    return min(
        STEPS * shape.lanes // (4 if is_sum else 1),
        1 << (extent // _ENOUGH_BLOCKS).bit_length() - 1,
    )


@dataclass(frozen=True)
class Allowance:
    """What may still be done to an op, so that no split is applied to its own result."""

    steps: int
    blocks: int = _DYNAMIC_LEVELS  # a static extent shrinks to nothing; a dynamic one never does
    lanes: bool = True

    @staticmethod
    def full() -> Allowance:
        return Allowance(STEPS)

    def inside(self, layout: Layout) -> Allowance:
        """For the partial op and the tail."""
        return replace(self, blocks=0, lanes=self.lanes and layout.form is not Form.INNER_PARALLEL)

    def above(self, op: Draft, layout: Layout) -> Allowance:
        """For the merge."""
        if layout.form is Form.INNER_PARALLEL:
            return self.inside(layout)
        return Allowance(MERGE_STEPS, self.blocks - isinstance(op.extents[layout.dim], Value))


def fastest_split(op: Draft, allowance: Allowance) -> Layout | None:
    shape = LoopShape.of(op)
    if not shape.reductions:
        return None
    rank = min(len(value.type.shape) for value, _ in op.outputs)
    is_contraction = shape.is_contraction
    lanes = None if is_contraction or not allowance.lanes else _lanes(shape, rank)
    if not allowance.blocks:
        return lanes
    if is_contraction:
        length, outputs = shape.count(shape.reductions), shape.count(shape.parallels)
        is_starved = outputs <= _SMALL_OUTPUT and length >= 64 * math.isqrt(outputs)
        return _blocks(op, shape, max(2 * STEPS, length // 64), rank) if is_starved else None
    length = allowance.steps * (lanes.factor if lanes else 1)
    if lanes is None and shape.inner_to_outer[-1] in shape.reductions:
        # Blocks of whole rows are the only tasks that read memory in order, so have enough.
        length = min(length, max(_LEAST_ROWS, shape.count(shape.reductions) // _ENOUGH_BLOCKS))
    return _blocks(op, shape, length, rank) or lanes


def invariant_split(op: Draft, allowance: Allowance, *, is_product: bool) -> Layout | None:
    """A choice that no parallel extent and no layout can sway.

    A sum of products gets no lanes, because in a larger batch it may be a matmul.
    """
    dims, rank = op.dims("reduction"), min(len(value.type.shape) for value, _ in op.outputs)
    extents, lanes = [_assumed(op.extents[dim]) for dim in dims], LoopShape.of(op).lanes
    length = allowance.steps * (_LEAST_TILE if is_product else lanes)
    chunk = max(1, length // math.prod(extents[1:]))
    if allowance.blocks and (isinstance(op.extents[dims[0]], Value) or extents[0] >= 2 * chunk):
        return Layout(Form.SCALING, chunk, dims[0], 0)
    if allowance.lanes and not is_product and extents[-1] >= 2 * lanes:
        is_last = LoopShape.of(op).inner_to_outer[0] in dims
        return Layout(Form.INNER_PARALLEL, lanes, dims[-1], rank if is_last else max(0, rank - 1))
    return None


def _lanes(shape: LoopShape, rank: int) -> Layout | None:
    """Make the elements that are adjacent in memory go to different accumulators."""
    order = shape.inner_to_outer
    dim = next(d for d in order if d in shape.reductions)
    columns = shape.count(order[: order.index(dim)])
    factor = shape.lanes // math.gcd(shape.lanes, columns)
    if columns >= shape.lanes or shape.extents[dim] < 2 * factor:
        return None
    return Layout(Form.INNER_PARALLEL, factor, dim, max(0, rank - order.index(dim)))


def _blocks(op: Draft, shape: LoopShape, length: int, rank: int) -> Layout | None:
    """Cut the outermost long reduction loop so that a block has about `length` elements."""
    outer_to_inner = [d for d in reversed(shape.inner_to_outer) if d in shape.reductions]
    for n, dim in enumerate(outer_to_inner):
        chunk = max(1, length // shape.count(outer_to_inner[n + 1 :]))
        blocks = shape.extents[dim] // chunk
        if isinstance(op.extents[dim], Value) or (blocks >= 2 and (blocks >= 8 or chunk > 1)):
            rows = max((_assumed(n) for n in op.outputs[0].value.type.shape[:1]), default=1)
            is_outermost = blocks > rows or shape.inner_to_outer[-1] == dim or shape.is_contraction
            inside = shape.inner_to_outer.index(dim) - (len(outer_to_inner) - 1 - n)
            return Layout(Form.SCALING, chunk, dim, 0 if is_outermost else max(0, rank - inside))
    return None
