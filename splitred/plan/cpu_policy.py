"""Which splits make a reduction fast on a CPU: blocks for threads, and lanes for vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from splitred.ir import Builder, GenericOp, Value
from splitred.ir.draft import Draft
from splitred.ir.footprint import Footprint, assumed, floor_power_of_two
from splitred.ir.printer import op_name
from splitred.plan.policy import Chooser, Step, in_runs
from splitred.split.loop_split import Form, Layout

_DYNAMIC_LEVELS = 4  # of blocks; the tree stays shallow enough up to some millions of steps
_ENOUGH_BLOCKS = 32  # for threads to share
_ENOUGH_OUTPUTS = 64  # for lanes and threads, if each must run in order
_LEAST_ROWS = 64  # in a block of a column reduction, whose partials take one row each
_SMALL_OUTPUT = 1 << 15  # elements; a larger contraction has enough tiles for the threads
_LEAST_TILE = 8  # a contraction with fewer rows or columns than this streams instead


@dataclass(frozen=True)
class _Allowance:
    """What may still be done to an op, so that no split is applied to its own result."""

    steps: int
    blocks: int = _DYNAMIC_LEVELS  # a static extent shrinks to nothing; a dynamic one never does
    lanes: bool = True

    def inside(self, layout: Layout) -> _Allowance:
        """For the partial op and the tail."""
        return replace(self, blocks=0, lanes=self.lanes and layout.form is not Form.INNER_PARALLEL)

    def above(self, op: Draft, layout: Layout, steps: int) -> _Allowance:
        """For the merge."""
        if layout.form is Form.INNER_PARALLEL:
            return self.inside(layout)
        return _Allowance(steps, self.blocks - isinstance(op.extents[layout.dim], Value))


@dataclass(frozen=True)
class CpuPolicy:
    vector_bytes: int = 64  # the widest vectors; narrower CPUs use several registers
    steps: int = 512  # in one accumulator's chain: it bounds the rounding error and a task's size
    merge_steps: int = 16  # the same among partials, which makes their merge a tree
    chain_bytes: int = 1 << 17  # a shorter row is still in cache when a second reduction reads it
    run_steps: int = 528  # of a lane in order: whole vectors, at a stride that spreads over a cache
    scan_bytes: int = 1 << 20  # of a block's inputs, which the cores' caches hold between them
    block_runs: int = 64  # the fewest in such a block, to fill the lanes of a few threads

    def split(self, op: Draft) -> Step | None:
        return self._chooser(self._fastest, _Allowance(self.steps))(op)

    def split_in_order(self, op: Draft) -> Step | None:
        return in_runs(op, self.run_steps, _ENOUGH_OUTPUTS)

    def scan_blocks(self, op: Draft, layout: Layout) -> int:
        if not all(isinstance(extent, int) for extent in op.extents):
            return 1
        shape = Footprint.of(op)
        runs, size = (
            shape.extents[layout.dim] // layout.factor,
            sum(map(shape.bytes_touched, shape.reads)),
        )
        return max(1, min(size // self.scan_bytes, runs // self.block_runs))

    def invariant_split(self, op: Draft, *, is_product: bool) -> Step | None:
        choose = partial(self._invariant, is_product=is_product)
        return self._chooser(choose, _Allowance(self.steps))(op)

    def chain_block(self, first: GenericOp) -> int | None:
        """Only where the rows outgrow the cache."""
        shape, (dim,) = Footprint.of(Draft.of(Builder(), first)), first.reduction_dims
        extent, itemsize = shape.extents[dim], first.result.type.element.dtype.itemsize
        if extent * itemsize < self.chain_bytes or shape.inner_to_outer[0] != dim:
            return None
        # A variance does so little for each element that its second pass must come from L1.
        is_sum = any(op_name(last) == "arith.addf" for last in first.body.ops[-1:])
        longest = self.steps * self._lane_count(shape) // (4 if is_sum else 1)
        return min(longest, floor_power_of_two(extent // _ENOUGH_BLOCKS))

    def _chooser(
        self, choose: Callable[[Draft, _Allowance], Layout | None], allowance: _Allowance
    ) -> Chooser:
        def step(op: Draft) -> Step | None:
            if (layout := choose(op, allowance)) is None:
                return None
            inside = self._chooser(choose, allowance.inside(layout))
            above = self._chooser(choose, allowance.above(op, layout, self.merge_steps))
            return Step(layout, partial=inside, merge=above, tail=inside)

        return step

    def _lane_count(self, shape: Footprint) -> int:
        return self.vector_bytes // max(walk.itemsize for walk in shape.writes)

    def _fastest(self, op: Draft, allowance: _Allowance) -> Layout | None:
        shape = Footprint.of(op)
        if not shape.ordered:
            return None
        rank = min(len(value.type.shape) for value, _ in op.outputs)
        is_tiled = _is_tiled(shape)
        lanes = None if is_tiled or not allowance.lanes else self._lanes(shape, rank)
        if not allowance.blocks:
            return lanes
        if is_tiled:
            length, outputs = shape.count(shape.ordered), shape.count(shape.independent)
            is_starved = outputs <= _SMALL_OUTPUT and length >= 64 * math.isqrt(outputs)
            chunk = max(2 * self.steps, length // 64)
            return _blocks(op, shape, chunk, rank) if is_starved else None
        length = allowance.steps * (lanes.factor if lanes else 1)
        if lanes is None and shape.inner_to_outer[-1] in shape.ordered:
            # Blocks of whole rows are the only tasks that read memory in order, so have enough.
            length = min(length, max(_LEAST_ROWS, shape.count(shape.ordered) // _ENOUGH_BLOCKS))
        return _blocks(op, shape, length, rank) or lanes

    def _invariant(self, op: Draft, allowance: _Allowance, *, is_product: bool) -> Layout | None:
        """A choice that no parallel extent and no layout can sway.

        A sum of products gets no lanes, because in a larger batch it may be a matmul.
        """
        dims, rank = op.dims("reduction"), min(len(value.type.shape) for value, _ in op.outputs)
        shape = Footprint.of(op)
        extents, lanes = [shape.extents[dim] for dim in dims], self._lane_count(shape)
        length = allowance.steps * (_LEAST_TILE if is_product else lanes)
        chunk = max(1, length // math.prod(extents[1:]))
        if allowance.blocks and (isinstance(op.extents[dims[0]], Value) or extents[0] >= 2 * chunk):
            return Layout(Form.SCALING, chunk, dims[0], 0)
        if allowance.lanes and not is_product and extents[-1] >= 2 * lanes:
            index = rank if shape.inner_to_outer[0] in dims else max(0, rank - 1)
            return Layout(Form.INNER_PARALLEL, lanes, dims[-1], index)
        return None

    def _lanes(self, shape: Footprint, rank: int) -> Layout | None:
        """Make the elements that are adjacent in memory go to different accumulators."""
        order = shape.inner_to_outer
        dim = next(d for d in order if d in shape.ordered)
        columns = shape.count(order[: order.index(dim)])
        lanes = self._lane_count(shape)
        factor = lanes // math.gcd(lanes, columns)
        if columns >= lanes or shape.extents[dim] < 2 * factor:
            return None
        return Layout(Form.INNER_PARALLEL, factor, dim, max(0, rank - order.index(dim)))


def _is_tiled(shape: Footprint) -> bool:
    """Whether it is a contraction whose inputs are reused enough to be worth a register tile."""
    reuse = min((shape.count(shape.reusing(walk)) for walk in shape.streamed), default=1)
    streams_along_k = shape.inner_to_outer[0] in shape.ordered
    return bool(shape.contractions) and (reuse >= _LEAST_TILE or not streams_along_k)


def _blocks(op: Draft, shape: Footprint, length: int, rank: int) -> Layout | None:
    """Cut the outermost long reduction loop so that a block has about `length` elements."""
    outer_to_inner = [d for d in reversed(shape.inner_to_outer) if d in shape.ordered]
    for n, dim in enumerate(outer_to_inner):
        chunk = max(1, length // shape.count(outer_to_inner[n + 1 :]))
        blocks = shape.extents[dim] // chunk
        if isinstance(op.extents[dim], Value) or (blocks >= 2 and (blocks >= 8 or chunk > 1)):
            rows = max((assumed(n) for n in op.outputs[0].value.type.shape[:1]), default=1)
            is_outermost = blocks > rows or shape.inner_to_outer[-1] == dim or _is_tiled(shape)
            inside = shape.inner_to_outer.index(dim) - (len(outer_to_inner) - 1 - n)
            return Layout(Form.SCALING, chunk, dim, 0 if is_outermost else max(0, rank - inside))
    return None
