"""Which splits make a reduction fast on a GPU: blocks, then threads, then a tree of merges.

Like the CPU's, the choice reads shapes and types alone.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from splitred.ir import Builder, GenericOp, Value
from splitred.plan import gpu
from splitred.plan.gpu import power_of_two_below
from splitred.plan.loop_shape import LoopShape, assumed
from splitred.plan.policy import Step, leave_whole
from splitred.transforms.draft import Draft
from splitred.transforms.loop_split import Form, Layout

LEAST_STEPS, MOST_STEPS = 4, 256  # in one accumulator's chain
FAN_IN = 32  # a reduction this short is left to one thread
LEAST_BLOCKS = 8  # fewer are not worth the launch that merges them
_ENOUGH_BLOCKS = 4096  # several waves on the largest cards
_DYNAMIC_STEPS = 16
_DYNAMIC_REACH = 1 << 24  # a dynamic extent never runs out, so blocks stop once they divide by this
# The most partials of a dynamic extent, and then of its remainder. It may turn out to be short.
_DYNAMIC_LANES = (128, 8)


@dataclass(frozen=True)
class _Lanes:
    """Where the partials of a block go, so that neighbouring threads read neighbouring bytes."""

    dim: int
    index: int  # of the new axis, which goes outside the columns
    most: int  # partials for each output, if a block is to be full
    multiple: int  # of partials, so that they and the columns fill whole loads
    points: int  # accumulators in a full block

    @staticmethod
    def of(op: Draft, shape: LoopShape) -> _Lanes:
        order = shape.inner_to_outer
        dim = next(d for d in order if d in shape.reductions)
        inside = set(order[: order.index(dim)])
        width = gpu.LOAD_BYTES // shape.input_size
        points, is_innermost = gpu.THREADS * width, not inside
        if shape.is_contraction:
            inside.update(d for d in shape.parallels if any(d not in s for s in shape.streamed))
            points = gpu.THREADS * gpu.TILE_ROWS * min(width, gpu.TILE_ROWS)
        (value, output), rank = op.outputs[0], min(len(v.type.shape) for v, _ in op.outputs)
        axes = [n for n, result in enumerate(output.results) if result.used_dims & inside]
        first = min([rank, *axes])
        columns = math.prod(max(1, assumed(n)) for n in value.type.shape[first:])
        multiple = width if is_innermost else width // math.gcd(width, columns)
        most = min(power_of_two_below(points // columns), shape.extents[dim])
        return _Lanes(dim, rank if is_innermost else first, most, multiple, points)


def over_blocks(op: Draft, divided: int = 1, first: int = 0) -> Step | None:
    """Cut the outermost long loop into contiguous chunks. Each is one block's work.

    Earlier cuts have shortened a dynamic op by `divided`, and dealt with the loops before `first`.
    """
    shape = LoopShape.of(op)
    if not shape.reductions or divided >= _DYNAMIC_REACH:
        return across_threads(op)
    dims = [d for d in reversed(shape.inner_to_outer) if d in shape.reductions]
    dynamic = [isinstance(op.extents[dim], Value) for dim in dims]
    length = _block_length(shape, _Lanes.of(op, shape), is_dynamic=any(dynamic))
    if not any(dynamic) and shape.count(dims) < LEAST_BLOCKS * length:
        return across_threads(op)
    again = partial(over_blocks, divided=divided * length if any(dynamic) else divided)
    for n, dim in list(enumerate(dims))[first:]:
        inner = shape.count(dims[n + 1 :])
        chunk = max(1, length // inner)
        if dynamic[n] or shape.extents[dim] >= 2 * chunk:
            layout = Layout(Form.SCALING, chunk, dim, 0)
            if inner > length or any(dynamic[n + 1 :]):  # one step of this loop may be long
                return Step(layout, again, again, partial(again, first=n + 1))
            return Step(layout, across_threads, again, across_threads)
    return across_threads(op)


def _block_length(shape: LoopShape, lanes: _Lanes, *, is_dynamic: bool) -> int:
    """Long enough that the blocks' results cost little beside the work that yields them."""
    even = power_of_two_below(math.prod(shape.extents) // (lanes.points * _ENOUGH_BLOCKS))
    steps = _DYNAMIC_STEPS if is_dynamic else max(even, LEAST_STEPS)
    if not shape.is_contraction:
        return max(lanes.most * min(steps, MOST_STEPS), FAN_IN)
    # It has many results for the size of its inputs. However long K is, they must stay the smaller.
    side = power_of_two_below(math.isqrt(shape.count(shape.parallels))) if is_dynamic else 1
    return max(lanes.most * steps, MOST_STEPS, side)


def across_threads(op: Draft, dynamic_lanes: tuple[int, ...] = _DYNAMIC_LANES) -> Step | None:
    """Deal the elements out to a block's threads in turn, a 16-byte load to each."""
    shape = LoopShape.of(op)
    length = shape.count(shape.reductions)
    if length < max(2, FAN_IN) or not dynamic_lanes:
        return None
    lanes = _Lanes.of(op, shape)
    if isinstance(op.extents[lanes.dim], Value):
        factor = min(lanes.most, dynamic_lanes[0])
    else:
        factor = _even(shape.extents[lanes.dim], min(lanes.most, length // LEAST_STEPS), lanes)
    if factor < 2:
        return None
    layout = Layout(Form.INNER_PARALLEL, factor, lanes.dim, lanes.index)
    return Step(
        layout, leave_whole, in_tree, partial(across_threads, dynamic_lanes=dynamic_lanes[1:])
    )


def _even(extent: int, most: int, lanes: _Lanes) -> int:
    """As many partials as leave only a short remainder."""
    if extent <= most:
        return extent
    factor = extent // -(-extent // max(1, most))
    return factor // lanes.multiple * lanes.multiple or factor


def in_tree(op: Draft) -> Step | None:
    """Merge a block's partials, with fewer threads at each level."""
    shape = LoopShape.of(op)
    if (length := shape.count(shape.reductions)) <= FAN_IN:
        return None
    (dim,) = shape.reductions
    factor = 1 << (max(math.isqrt(length), length // FAN_IN, 2) - 1).bit_length()
    index = _Lanes.of(op, shape).index
    return Step(Layout(Form.INNER_PARALLEL, factor, dim, index), leave_whole, in_tree, leave_whole)


def chain_block(first: GenericOp) -> int | None:
    """For a chain of dependent reductions: so small that the second finds it in the L1 cache."""
    shape, (dim,) = LoopShape.of(Draft.of(Builder(), first)), first.reduction_dims
    size = gpu.THREADS * gpu.LOAD_BYTES // shape.input_size * LEAST_STEPS
    is_long = isinstance(first.extents[dim], int) and shape.extents[dim] >= LEAST_BLOCKS * size
    return size if is_long and shape.inner_to_outer[0] == dim else None
