"""Which splits make a reduction fast on a GPU: blocks, then threads, then a tree of merges.

Like the CPU's, the choice reads shapes and types alone.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from splitred.ir import Builder, GenericOp, Value
from splitred.ir.draft import Draft
from splitred.plan.loop_shape import LoopShape, assumed
from splitred.plan.policy import Step, leave_whole
from splitred.schedule.cpu.machine import floor_power_of_two
from splitred.schedule.gpu import machine
from splitred.split.loop_split import Form, Layout

LEAST_STEPS, MOST_STEPS = 4, 256  # in one accumulator's chain
FAN_IN = 32  # a reduction this short is left to one thread
TILED_STEPS = 32  # the least for a register tile, whose partials outnumber its loads
LEAST_BLOCKS = 4  # fewer are not worth the launch that merges them
_ENOUGH_BLOCKS = 4096  # several waves on the largest cards
_CHAIN_BLOCKS = 8  # a shorter row is one block's work, and stays in its cache
_THIN = 64  # rows of a result; with more, a tile's reuse matters more than coalescing
_RUN_LOADS = 4  # side by side along K, in a thin contraction
_DYNAMIC_STEPS = 16
_DYNAMIC_REACH = 1 << 24  # a dynamic extent never runs out, so blocks stop once they divide by this
# The most partials of a dynamic extent, and then of its remainder. It may turn out to be short.
_DYNAMIC_PARTIALS = (128, 8)


@dataclass(frozen=True)
class _Partials:
    """Those of one block, laid out so that neighbouring threads read neighbouring bytes."""

    dim: int
    index: int  # of the new axis
    most: int  # for each output
    multiple: int  # so that they and the columns beside them fill whole loads
    points: int  # accumulators in a full block
    is_tiled: bool  # the largest input serves several outputs, which a thread keeps together

    @staticmethod
    def of(op: Draft, shape: LoopShape) -> _Partials:
        order, width = shape.inner_to_outer, machine.LOAD_BYTES // shape.input_size
        dim = next(d for d in order if d in shape.reductions)
        inside = set(order[: order.index(dim)])
        ignored = shape.ignored
        reuse = shape.count(ignored[0]) if ignored else 1
        lanes = machine.TILE_ROWS * min(width, machine.TILE_ROWS) if reuse > 1 else width
        # Half of shared memory leaves room for the merges, and for a second reduction.
        state = sum(value.type.element.dtype.itemsize for value, _ in op.outputs)
        points = min(
            machine.THREADS * lanes, floor_power_of_two(machine.SHARED_BYTES // (2 * state))
        )
        axis, columns = _columns(op, inside.union(*ignored) if reuse > 1 else inside)
        most, multiple = floor_power_of_two(points // columns), width // math.gcd(width, columns)
        if not inside:  # the input lies along the reduction, so its partials go side by side
            axis, multiple = _columns(op, set())[0], width
            most = max(most, _RUN_LOADS * width) if 1 < reuse <= _THIN else most
        return _Partials(dim, axis, min(most, shape.extents[dim]), multiple, points, reuse > 1)

    @property
    def least_steps(self) -> int:
        return TILED_STEPS if self.is_tiled else LEAST_STEPS


def _columns(op: Draft, dims: set[int]) -> tuple[int, int]:
    """The output's first axis that some loops index, and its elements from there on."""
    (value, output), rank = op.outputs[0], min(len(v.type.shape) for v, _ in op.outputs)
    axis = min([rank, *(n for n, result in enumerate(output.results) if result.used_dims & dims)])
    return axis, math.prod(max(1, assumed(extent)) for extent in value.type.shape[axis:])


def over_blocks(op: Draft, divided: int = 1, first: int = 0) -> Step | None:
    """Cut the outermost long loop into contiguous chunks. Each is one block's work.

    Earlier cuts have shortened a dynamic op by `divided`, and dealt with the loops before `first`.
    """
    shape = LoopShape.of(op)
    if not shape.reductions or divided >= _DYNAMIC_REACH:
        return across_threads(op)
    dims = [d for d in reversed(shape.inner_to_outer) if d in shape.reductions]
    dynamic = [isinstance(op.extents[dim], Value) for dim in dims]
    length = _block_length(shape, _Partials.of(op, shape), is_dynamic=any(dynamic))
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


def _block_length(shape: LoopShape, partials: _Partials, *, is_dynamic: bool) -> int:
    """Long enough that the blocks' results cost little beside the work that yields them."""
    even = floor_power_of_two(math.prod(shape.extents) // (partials.points * _ENOUGH_BLOCKS))
    steps = max(_DYNAMIC_STEPS if is_dynamic else even, partials.least_steps)
    if not partials.is_tiled:
        return max(partials.most * min(steps, MOST_STEPS), FAN_IN)
    # It has many results for the size of its inputs. However long K is, they must stay the smaller.
    side = floor_power_of_two(math.isqrt(shape.count(shape.parallels))) if is_dynamic else 1
    return max(partials.most * steps, MOST_STEPS, side)


def across_threads(op: Draft, dynamic_partials: tuple[int, ...] = _DYNAMIC_PARTIALS) -> Step | None:
    """Deal the elements out to a block's threads in turn, a 16-byte load to each."""
    shape = LoopShape.of(op)
    length = shape.count(shape.reductions)
    if length < FAN_IN or not dynamic_partials:
        return None
    partials = _Partials.of(op, shape)
    if isinstance(op.extents[partials.dim], Value):
        factor = min(partials.most, dynamic_partials[0])
    else:
        factor = _even(
            shape.extents[partials.dim],
            min(partials.most, length // partials.least_steps),
            partials,
        )
    if factor < 2:
        return None
    layout = Layout(Form.INNER_PARALLEL, factor, partials.dim, partials.index)
    return Step(
        layout, leave_whole, in_tree, partial(across_threads, dynamic_partials=dynamic_partials[1:])
    )


def _even(extent: int, most: int, partials: _Partials) -> int:
    """As many partials as leave only a short remainder."""
    if extent <= most:
        return extent
    factor = extent // -(-extent // max(1, most))
    return factor // partials.multiple * partials.multiple or factor


def in_tree(op: Draft) -> Step | None:
    """Merge a block's partials, with fewer threads at each level."""
    shape = LoopShape.of(op)
    if (length := shape.count(shape.reductions)) <= FAN_IN:
        return None
    (dim,) = shape.reductions
    factor = 1 << (max(math.isqrt(length), length // FAN_IN, 2) - 1).bit_length()
    index = _Partials.of(op, shape).index
    return Step(Layout(Form.INNER_PARALLEL, factor, dim, index), leave_whole, in_tree, leave_whole)


def chain_block(first: GenericOp) -> int | None:
    """For a chain of dependent reductions: so small that the second finds it in the L1 cache."""
    shape, (dim,) = LoopShape.of(Draft.of(Builder(), first)), first.reduction_dims
    size = machine.THREADS * machine.LOAD_BYTES // shape.input_size * LEAST_STEPS
    is_long = isinstance(first.extents[dim], int) and shape.extents[dim] >= _CHAIN_BLOCKS * size
    return size if is_long and shape.inner_to_outer[0] == dim else None
