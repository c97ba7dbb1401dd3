"""Which splits make a reduction fast on a CPU: blocks for threads, and lanes for vectors.

The choice reads shapes and types alone, so the bits are the same on every machine.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from splitred.ir import Builder, GenericOp, ScalarOp, Value
from splitred.ir.draft import Draft
from splitred.plan.loop_shape import LEAST_TILE, LoopShape, assumed
from splitred.plan.policy import Policy, Step
from splitred.schedule.cpu.machine import floor_power_of_two
from splitred.split.loop_split import Form, Layout

VECTOR_BYTES = 64  # the widest vectors; narrower CPUs use several registers
STEPS = 512  # in one accumulator's chain: it bounds both the rounding error and a task's size
MERGE_STEPS = 16  # the same among partials, which makes their merge a tree
_DYNAMIC_LEVELS = 4  # of blocks; the tree stays shallow enough up to some millions of steps
_ENOUGH_BLOCKS = 32  # for threads to share
_LEAST_ROWS = 64  # in a block of a column reduction, whose partials take one row each
_SMALL_OUTPUT = 1 << 15  # elements; a larger contraction has enough tiles for the threads
_CHAIN_BYTES = 1 << 17  # a shorter row is still in cache when a second reduction reads it


def _lane_count(shape: LoopShape) -> int:
    return VECTOR_BYTES // shape.state_size


def chain_block(first: GenericOp) -> int | None:
    """The block size for a chain of dependent reductions, if its rows outgrow the cache."""
    shape, (dim,) = LoopShape.of(Draft.of(Builder(), first)), first.reduction_dims
    extent, itemsize = shape.extents[dim], first.result.type.element.dtype.itemsize
    if extent * itemsize < _CHAIN_BYTES or shape.inner_to_outer[0] != dim:
        return None
    # A variance does so little for each element that its second pass must come from L1.
    is_sum = any(isinstance(op, ScalarOp) and op.name == "arith.addf" for op in first.body.ops[-1:])
    return min(
        STEPS * _lane_count(shape) // (4 if is_sum else 1),
        floor_power_of_two(extent // _ENOUGH_BLOCKS),
    )


@dataclass(frozen=True)
class _Allowance:
    """What may still be done to an op, so that no split is applied to its own result."""

    steps: int
    blocks: int = _DYNAMIC_LEVELS  # a static extent shrinks to nothing; a dynamic one never does
    lanes: bool = True

    def inside(self, layout: Layout) -> _Allowance:
        """For the partial op and the tail."""
        return replace(self, blocks=0, lanes=self.lanes and layout.form is not Form.INNER_PARALLEL)

    def above(self, op: Draft, layout: Layout) -> _Allowance:
        """For the merge."""
        if layout.form is Form.INNER_PARALLEL:
            return self.inside(layout)
        return _Allowance(MERGE_STEPS, self.blocks - isinstance(op.extents[layout.dim], Value))


def _policy(choose: Callable[[Draft, _Allowance], Layout | None], allowance: _Allowance) -> Policy:
    def step(op: Draft) -> Step | None:
        if (layout := choose(op, allowance)) is None:
            return None
        inside = _policy(choose, allowance.inside(layout))
        return Step(layout, inside, _policy(choose, allowance.above(op, layout)), inside)

    return step


def fastest_split(op: Draft) -> Step | None:
    return _policy(_fastest, _Allowance(STEPS))(op)


def invariant_split(op: Draft, *, is_product: bool) -> Step | None:
    return _policy(partial(_invariant, is_product=is_product), _Allowance(STEPS))(op)


def _fastest(op: Draft, allowance: _Allowance) -> Layout | None:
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


def _invariant(op: Draft, allowance: _Allowance, *, is_product: bool) -> Layout | None:
    """A choice that no parallel extent and no layout can sway.

    A sum of products gets no lanes, because in a larger batch it may be a matmul.
    """
    dims, rank = op.dims("reduction"), min(len(value.type.shape) for value, _ in op.outputs)
    extents, lanes = [assumed(op.extents[dim]) for dim in dims], _lane_count(LoopShape.of(op))
    length = allowance.steps * (LEAST_TILE if is_product else lanes)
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
    lanes = _lane_count(shape)
    factor = lanes // math.gcd(lanes, columns)
    if columns >= lanes or shape.extents[dim] < 2 * factor:
        return None
    return Layout(Form.INNER_PARALLEL, factor, dim, max(0, rank - order.index(dim)))


def _blocks(op: Draft, shape: LoopShape, length: int, rank: int) -> Layout | None:
    """Cut the outermost long reduction loop so that a block has about `length` elements."""
    outer_to_inner = [d for d in reversed(shape.inner_to_outer) if d in shape.reductions]
    for n, dim in enumerate(outer_to_inner):
        chunk = max(1, length // shape.count(outer_to_inner[n + 1 :]))
        blocks = shape.extents[dim] // chunk
        if isinstance(op.extents[dim], Value) or (blocks >= 2 and (blocks >= 8 or chunk > 1)):
            rows = max((assumed(n) for n in op.outputs[0].value.type.shape[:1]), default=1)
            is_outermost = blocks > rows or shape.inner_to_outer[-1] == dim or shape.is_contraction
            inside = shape.inner_to_outer.index(dim) - (len(outer_to_inner) - 1 - n)
            return Layout(Form.SCALING, chunk, dim, 0 if is_outermost else max(0, rank - inside))
    return None
