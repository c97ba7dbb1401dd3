"""Which splits make a reduction fast on a GPU: blocks, then threads, then a tree of merges."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

from splitred.ir import Builder, GenericOp
from splitred.ir.draft import Draft
from splitred.ir.footprint import Footprint, assumed, floor_power_of_two
from splitred.layouts import NO_HINTS, Hints
from splitred.plan.policy import Step, hinted_footprint, in_runs, leave_whole
from splitred.split.loop_split import Form, Layout

# These hold for every CUDA device, so no plan depends on the card.
LOAD_BYTES = 16  # the most that one thread's load fetches
TILE_ROWS = 4  # of the outputs that one thread of a contraction keeps in registers
_ENOUGH_BLOCKS = 4096  # several waves on the largest cards
_BUSY_BLOCKS = 64  # with so many, each thread may as well take an output in order
_CHAIN_BLOCKS = 8  # a shorter row is one block's work, and stays in its cache
_THIN = 64  # rows of a result; with more, a tile's reuse matters more than coalescing
_RUN_LOADS = 4  # side by side along K, in a thin contraction


@dataclass(frozen=True)
class _Partials:
    """Those of one block, laid out so that neighbouring threads read neighbouring bytes."""

    dim: int
    index: int  # of the new axis
    most: int  # for each output
    multiple: int  # so that they and the columns beside them fill whole loads
    points: int  # accumulators in a full block
    is_tiled: bool  # the largest input serves several outputs, which a thread keeps together
    least_steps: int


@dataclass(frozen=True)
class GpuPolicy:
    threads: int = 256  # in a block; eight such blocks fill a multiprocessor
    shared_bytes: int = 48 << 10  # that a block may declare
    least_steps: int = 4  # in one accumulator's chain
    most_steps: int = 256
    tiled_steps: int = 32  # the least for a register tile, whose partials outnumber its loads
    fan_in: int = 32  # a reduction this short is left to one thread
    least_blocks: int = 4  # fewer are not worth the launch that merges them
    dynamic_steps: int = 16
    dynamic_reach: int = 1 << 24  # a dynamic extent never runs out, so blocks stop at this product
    # The most partials of a dynamic extent, and then of its remainder. It may turn out to be short.
    dynamic_partials: tuple[int, ...] = (128, 8)
    hints: Hints = NO_HINTS

    def split(
        self, op: Draft, divided: int = 1, first: int = 0, widens: bool = True
    ) -> Step | None:
        """Cut the outermost long loop into contiguous chunks. Each is one block's work.

        Earlier cuts shortened a dynamic op by `divided`, and dealt with the loops before `first`.
        """
        shape = hinted_footprint(op, self.hints)
        if not shape.ordered or divided >= self.dynamic_reach:
            return self.across_threads(op)
        dims = [d for d in reversed(shape.inner_to_outer) if d in shape.ordered]
        dynamic = [dim in shape.dynamic for dim in dims]
        length = self._block_length(shape, self._partials(op, shape), is_dynamic=any(dynamic))
        if not any(dynamic) and shape.count(dims) < self.least_blocks * length:
            return self.across_threads(op)
        again = partial(self.split, divided=divided * length if any(dynamic) else divided)
        merge = partial(replace(self, hints=NO_HINTS).split, **again.keywords)  # it has other rows
        for n, dim in list(enumerate(dims))[first:]:
            inner = shape.count(dims[n + 1 :])
            chunk = max(1, length // inner)
            if dynamic[n] or shape.extents[dim] >= 2 * chunk:
                layout = Layout(Form.SCALING, chunk, dim, 0)
                if inner > length or any(dynamic[n + 1 :]):  # one step of this loop may be long
                    many = partial(again, widens=False)  # its results are too many for another pass
                    return Step(layout, many, merge, partial(again, first=n + 1))
                widens &= not shape.contractions
                return Step(layout, self.across_threads, merge, self.across_threads, widens)
        return self.across_threads(op)

    def split_in_order(self, op: Draft) -> Step | None:
        most = math.inf if self.hints.cuts_runs else self.threads * _BUSY_BLOCKS
        return in_runs(op, self.fan_in, most)

    def search_blocks(self, op: Draft) -> None:
        return None  # it reads memory as fast while it tracks places

    def scan_block(self, op: Draft, layout: Layout) -> None:
        return None  # launches for each would cost more than a second read

    def across_threads(self, op: Draft, tails: int = 0) -> Step | None:
        """Deal the elements out to a block's threads in turn, a 16-byte load to each."""
        shape = Footprint.of(op) if tails else hinted_footprint(op, self.hints)
        length = shape.count(shape.ordered)
        if length < self.fan_in or tails == len(self.dynamic_partials):
            return None
        partials = self._partials(op, shape)
        if partials.dim in shape.dynamic:
            factor = min(partials.most, self.dynamic_partials[tails])
        else:
            most = min(partials.most, length // partials.least_steps)
            factor = _even(shape.extents[partials.dim], most, partials)
        if factor < 2:
            return None
        layout = Layout(Form.INNER_PARALLEL, factor, partials.dim, partials.index)
        tail = partial(self.across_threads, tails=tails + 1)
        # A dynamic row may be so short that one more pass over the results would cost much.
        widens = not shape.contractions and isinstance(op.extents[partials.dim], int)
        return Step(layout, leave_whole, self.in_tree, tail, widens)

    def in_tree(self, op: Draft) -> Step | None:
        """Merge a block's partials, with fewer threads at each level."""
        shape = Footprint.of(op)
        if (length := shape.count(shape.ordered)) <= self.fan_in:
            return None
        (dim,) = shape.ordered
        factor = 1 << (max(math.isqrt(length), length // self.fan_in, 2) - 1).bit_length()
        layout = Layout(Form.INNER_PARALLEL, factor, dim, self._partials(op, shape).index)
        return Step(layout, leave_whole, self.in_tree, leave_whole)

    def chain_block(self, first: GenericOp) -> int | None:
        """So small that the second reduction finds the block in the L1 cache."""
        shape, (dim,) = Footprint.of(Draft.of(Builder(), first)), first.reduction_dims
        size = self.threads * LOAD_BYTES // shape.largest_input.itemsize * self.least_steps
        is_long = (
            self.hints.has_long_rows
            if dim in shape.dynamic
            else shape.extents[dim] >= _CHAIN_BLOCKS * size
        )
        return size if is_long and shape.inner_to_outer[0] == dim else None

    def _block_length(self, shape: Footprint, partials: _Partials, *, is_dynamic: bool) -> int:
        """Long enough that the blocks' results cost little beside the work that yields them."""
        even = floor_power_of_two(math.prod(shape.extents) // (partials.points * _ENOUGH_BLOCKS))
        steps = max(self.dynamic_steps if is_dynamic else even, partials.least_steps)
        if not partials.is_tiled:
            return max(partials.most * min(steps, self.most_steps), self.fan_in)
        # However long K is, the many results must stay smaller than the inputs.
        side = floor_power_of_two(math.isqrt(shape.count(shape.independent))) if is_dynamic else 1
        return max(partials.most * steps, self.most_steps, side)

    def _partials(self, op: Draft, shape: Footprint) -> _Partials:
        order, width = shape.inner_to_outer, LOAD_BYTES // shape.largest_input.itemsize
        dim = next(d for d in order if d in shape.ordered)
        inside = set(order[: order.index(dim)])
        streamed = sorted(shape.streamed, key=lambda walk: -shape.count(walk.strides))
        ignored = list(map(shape.reusing, streamed))
        reuse = shape.count(ignored[0]) if ignored else 1
        lanes = TILE_ROWS * min(width, TILE_ROWS) if reuse > 1 else width
        # Half of shared memory leaves room for the merges, and for a second reduction.
        state = sum(value.type.element.dtype.itemsize for value, _ in op.outputs)
        points = min(self.threads * lanes, floor_power_of_two(self.shared_bytes // (2 * state)))
        axis, columns = _columns(op, inside.union(*ignored) if reuse > 1 else inside)
        most, multiple = floor_power_of_two(points // columns), width // math.gcd(width, columns)
        if not inside:  # the input lies along the reduction, so its partials go side by side
            axis, multiple = _columns(op, set())[0], width
            most = max(most, _RUN_LOADS * width) if 1 < reuse <= _THIN else most
        steps = self.tiled_steps if reuse > 1 else self.least_steps
        most = min(most, shape.extents[dim])
        return _Partials(dim, axis, most, multiple, points, reuse > 1, steps)


def _columns(op: Draft, dims: set[int]) -> tuple[int, int]:
    """The output's first axis that some loops index, and its elements from there on."""
    (value, output), rank = op.outputs[0], min(len(v.type.shape) for v, _ in op.outputs)
    axis = min([rank, *(n for n, result in enumerate(output.results) if result.used_dims & dims)])
    return axis, math.prod(max(1, assumed(extent)) for extent in value.type.shape[axis:])


def _even(extent: int, most: int, partials: _Partials) -> int:
    """As many partials as leave only a short remainder."""
    if extent <= most:
        return extent
    factor = extent // -(-extent // max(1, most))
    return factor // partials.multiple * partials.multiple or factor
