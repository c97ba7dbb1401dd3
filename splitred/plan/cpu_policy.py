"""Which splits make a reduction fast on a CPU: blocks for threads, and lanes for vectors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from splitred.ir import BF16, F16, F32, Builder, GenericOp
from splitred.ir.draft import Draft
from splitred.ir.footprint import Footprint, assumed, floor_power_of_two
from splitred.ir.printer import op_name
from splitred.layouts import LONG_ROW, NO_HINTS, SHORT_ROW, Hints
from splitred.plan.policy import Step, hinted_footprint, in_runs, leave_whole
from splitred.split.loop_split import Form, Layout
from splitred.split.tree import BLOCKS, CHAINS, LANES, STEPS, Digit, Tree

_ENOUGH_BLOCKS = 32  # for threads to share
_ENOUGH_OUTPUTS = 64  # for lanes and threads, if each must run in order
_LEAST_ROWS = 64  # in a block of a column reduction, whose partials take one row each
_SMALL_OUTPUT = 1 << 15  # elements; a larger contraction has enough tiles for the threads
_LEAST_TILE = 8  # a contraction with fewer rows or columns than this streams instead


@dataclass(frozen=True)
class CpuPolicy:
    vector_bytes: int = 64  # the widest vectors; narrower CPUs use several registers
    steps: int = 512  # of one lane in a block
    chain: int = 8  # steps of a float sum in its own type: it bounds the rounding error
    merge_steps: int = 16  # among the partials of another merge that rounds
    product_steps: int = 64  # in a chain of a batch-invariant sum of products
    product_chains: int = 256  # in one of its blocks
    chain_bytes: int = 1 << 17  # a shorter row is still in cache when a second reduction reads it
    run_steps: int = 528  # of a lane in order: whole vectors, at a stride that spreads over a cache
    scan_bytes: int = 1 << 22  # of a block's inputs, which stay in cache between two passes
    block_runs: int = 64  # the fewest in such a block, to fill the lanes of a few threads
    hints: Hints = NO_HINTS

    def split(self, op: Draft) -> Step | Tree | None:
        shape = hinted_footprint(op, self.hints)
        if not shape.ordered:
            return None
        if _is_tiled(shape):
            return self._split_k(op, shape)
        is_dynamic, length = shape.dynamic.intersection(shape.ordered), shape.count(shape.ordered)
        if not is_dynamic and length <= 2 * self.chain:
            return None
        dims = [dim for dim in shape.inner_to_outer if dim in shape.ordered]
        if self.hints.reduces_row_last and dims[1:]:
            return self._down_columns(op, shape, dims)
        lanes = self._lanes(shape)
        # A short loop that takes each element apart, as into packed fields, goes within a chain.
        unread = [dim for dim in dims[1:] if dim not in shape.largest_input.strides]
        fields = [dim for dim in unread if 2 * shape.extents[dim] <= self.chain][:1]
        others, steps = [dim for dim in dims if dim not in fields], self._block_steps(shape, lanes)
        digits = [Digit(dim, 1, shape.extents[dim], STEPS) for dim in fields]
        digits += self._digits(shape, others, lanes, steps, shape.dynamic)
        # Each lane of a short row makes one chain, and their merge is no longer than another.
        is_short = bool(lanes) and not is_dynamic and length <= 2 * self.chain**2
        is_plain = is_short or bool(shape.contractions)
        has_long_rows = any(shape.extents[d] > 2 * self.chain * n for d, n in lanes.items())
        is_told = self.hints.row == SHORT_ROW and list(lanes) == dims[:1] and not fields
        return Tree(
            _placed(op, shape, digits),
            widens=not is_plain,
            chain=None if is_plain else self._chain(op, lanes, steps),
            has_long_rows=has_long_rows,
            has_short_rows=is_told and not has_long_rows,
            layout=_as_input_lies(op, shape),
            top=self._split_merge,
        )

    def _down_columns(self, op: Draft, shape: Footprint, dims: Sequence[int]) -> Tree:
        """Each element of a row has a lane, so that the rows of all results fill vectors."""
        outer = self._digits(shape, dims[1:], {}, 2 * _LEAST_ROWS, shape.dynamic)
        digits = _placed(op, shape, [Digit(dims[0], 1, None, LANES), *outer])
        layout = _as_input_lies(op, shape)
        return Tree(digits, True, self.chain, layout=layout, top=self._split_merge)

    def _chain(self, op: Draft, lanes: Mapping[int, int], steps: int) -> int:
        """Floats of 16 bits have so few digits that many add up in f32 with hardly any rounding."""
        narrow, wide = ({x.value.type.element for x in own} for own in (op.inputs, op.outputs))
        has_spare_digits = bool(lanes) and narrow <= {F16, BF16} and wide == {F32}
        return min(steps, 4 * self.chain) if has_spare_digits else self.chain

    def _block_steps(self, shape: Footprint, lanes: Mapping[int, int]) -> int:
        """A step that reads several vectors, such as a whole row, makes for a shorter block."""
        last, order = next(reversed(lanes), None), shape.inner_to_outer
        if last is not None and lanes[last] > 1:
            return self.steps if last == order[0] else max(self.chain, self.steps // 4)
        if order[-1] not in shape.ordered and not shape.dynamic:
            return self.steps
        # Blocks of whole rows may be the only tasks that read memory in order, so have enough.
        rows = floor_power_of_two(shape.count(shape.ordered) // _ENOUGH_BLOCKS)
        return min(self.steps, max(_LEAST_ROWS, rows))

    def search_blocks(self, op: Draft) -> Tree | None:
        """Only for one long row. With many rows, each would need a search of its own."""
        shape, (dim,) = Footprint.of(op), op.dims("reduction")
        size, row = shape.extents[dim] * shape.writes[0].itemsize, shape.inner_to_outer
        is_long = self.hints.has_long_rows if dim in shape.dynamic else size >= self.chain_bytes
        tree = (
            replace(self, steps=max(self.chain, self.steps // 4)).split(op)
            if is_long and row == [dim]
            else None
        )
        return (
            tree if isinstance(tree, Tree) and any(x.level == BLOCKS for x in tree.digits) else None
        )

    def invariant_split(self, op: Draft, *, is_product: bool) -> Tree:
        """A choice that no extent and no layout can sway.

        A sum of products may be a matmul in a larger batch, so it has no lanes and keeps its type.
        """
        shape, dims = Footprint.of(op), op.dims("reduction")[::-1]
        if not is_product:
            lanes = {dims[0]: self._lane_count(shape)}
            digits = self._digits(shape, dims, lanes, self.steps, unknown=frozenset(dims))
            return Tree(_placed(op, shape, digits), True, self.chain, is_kept=True)
        steps = self.steps * _LEAST_TILE if dims[1:] else self.product_steps
        return products_in_chains(op, steps, self.product_chains)

    def _split_merge(self, op: Draft) -> Tree | None:
        """Of many blocks, if it rounds and is not a plain sum."""
        shape = Footprint.of(op)
        if shape.count(shape.ordered) < 2 * self.merge_steps:
            return None
        digits = self._digits(shape, shape.ordered[::-1], {}, self.merge_steps, shape.dynamic)
        is_dynamic = shape.dynamic.intersection(shape.ordered)  # and so it would never end
        return Tree(_placed(op, shape, digits), top=None if is_dynamic else self._split_merge)

    def split_in_order(self, op: Draft) -> Step | None:
        if self.hints.cuts_runs is None:
            return in_runs(op, self.run_steps, _ENOUGH_OUTPUTS)
        return in_runs(op, self.run_steps, math.inf) if self.hints.cuts_runs else None

    def scan_block(self, op: Draft, layout: Layout) -> int | None:
        shape = Footprint.of(op)
        others = shape.dynamic - {layout.dim}
        shape = replace(
            shape, extents=tuple(1 if d in others else n for d, n in enumerate(shape.extents))
        )
        size = sum(map(shape.bytes_touched, shape.reads)) // shape.extents[layout.dim]
        return max(self.scan_bytes // max(1, size), self.block_runs * layout.factor)

    def chain_block(self, first: GenericOp) -> int | None:
        """Only where the rows outgrow the cache."""
        shape, (dim,) = Footprint.of(Draft.of(Builder(), first)), first.reduction_dims
        extent, itemsize = shape.extents[dim], first.result.type.element.dtype.itemsize
        is_long = (
            self.hints.has_long_rows
            if dim in shape.dynamic
            else extent * itemsize >= self.chain_bytes
        )
        if not is_long or shape.inner_to_outer[0] != dim:
            return None
        # A variance does so little for each element that its second pass must come from L1.
        is_sum = any(op_name(last) == "arith.addf" for last in first.body.ops[-1:])
        longest = self.steps * self._lane_count(shape) // (4 if is_sum else 1)
        shared = extent // 2 if dim in shape.dynamic else extent // _ENOUGH_BLOCKS
        return min(longest, floor_power_of_two(shared))

    def _lane_count(self, shape: Footprint) -> int:
        return self.vector_bytes // max(walk.itemsize for walk in shape.writes)

    def _lanes(self, shape: Footprint) -> dict[int, int]:
        """How many steps of each reduction loop go side by side, to different accumulators.

        Elements that adjoin in memory can then be loaded as one vector. A sum of all of an f32
        [1000, 4] gets {1: 4, 0: 4}: the short loop goes whole into the lanes, and the long one
        fills the rest.
        """
        wanted, columns, lanes = self._lane_count(shape), 1, dict[int, int]()
        for dim in shape.inner_to_outer:
            extent = shape.extents[dim]
            if dim in shape.ordered and (dim in shape.largest_input.strides or not lanes):
                if not lanes and columns >= wanted:  # the results alone fill a vector
                    return {}
                is_full = columns >= 4 * wanted
                count = 1 if is_full else self._filling(wanted, columns, extent)
                is_long = extent >= 2 * (max(count, self.chain) if lanes else count)
                if is_long:
                    return {**lanes, dim: count}
                lanes[dim] = extent
            columns *= extent
        return {}

    def _filling(self, wanted: int, columns: int, extent: int) -> int:
        """How many rows of so many `columns` make up whole vectors of `wanted` lanes."""
        # A short row would not repay the merge of many narrow lanes.
        repaid = max(2 * self.chain, extent * columns // self.chain)
        width = floor_power_of_two(min(wanted, repaid))
        return width // math.gcd(width, columns)

    def _digits(
        self,
        shape: Footprint,
        dims: Sequence[int],
        lanes: Mapping[int, int],
        steps: int,
        unknown: frozenset[int],
    ) -> Iterator[Digit]:
        """Innermost first. Loops go whole into a block while it has room for their steps."""
        yield from (Digit(dim, 1, count, LANES) for dim, count in lanes.items())
        dims = dims[max(0, len(lanes) - 1) :]
        for dim in dims:
            stride = lanes.get(dim, 1)
            needed = -(-shape.extents[dim] // stride)
            if steps == 1:
                yield Digit(dim, 1, None, BLOCKS)
            elif dim not in unknown and needed < 2 * steps:
                yield Digit(dim, stride, None, STEPS)
                steps = floor_power_of_two(steps // needed)
            else:
                yield Digit(dim, stride, steps, STEPS)
                yield Digit(dim, stride * steps, None, BLOCKS)
                may_be_short = dim in unknown and dim == dims[0] and self.hints.row != LONG_ROW
                # The innermost may turn out to be short, so the block takes some rows of it.
                steps = self.merge_steps if may_be_short else 1

    def _split_k(self, op: Draft, shape: Footprint) -> Step | None:
        """Cut the outermost long loop, if the results alone would leave threads without work."""
        dims = [d for d in reversed(shape.inner_to_outer) if d in shape.ordered]
        length, outputs = shape.count(dims), shape.count(shape.independent)
        is_dynamic = bool(shape.dynamic.intersection(dims))
        is_known = not is_dynamic or bool(self.hints.extents)
        least = max(64 * math.isqrt(outputs), 16 * self.steps * is_dynamic)
        if outputs > _SMALL_OUTPUT or (is_known and length < least):
            return None
        block = 2 * self.steps if is_dynamic else max(2 * self.steps, length // 64)
        for n, dim in enumerate(dims):
            chunk = max(1, block // shape.count(dims[n + 1 :]))
            blocks = shape.extents[dim] // chunk
            if (dim in shape.dynamic and not is_known) or (
                blocks >= 2 and (blocks >= 8 or chunk > 1)
            ):
                return Step(
                    Layout(Form.SCALING, chunk, dim, 0),
                    leave_whole,
                    replace(self, hints=NO_HINTS).split,
                    leave_whole,
                )
        return None


def products_in_chains(op: Draft, steps: int, chains: int) -> Tree:
    """Blocks of so many `chains`, each of about so many `steps`. A register tile takes them all."""
    shape, dims = Footprint.of(op), op.dims("reduction")[::-1]
    # Short inner loops, such as those of a convolution's filter, go whole into a chain.
    whole = 0
    while dims[whole + 1 :] and shape.count(dims[: whole + 1]) < steps:
        whole += 1
    own = [Digit(dim, 1, None, STEPS) for dim in dims[:whole]]
    own.append(Digit(dims[whole], 1, chain := steps // shape.count(dims[:whole]), STEPS))
    for dim, stride in zip(dims[whole:], [chain, *[1] * len(dims)]):
        own.append(Digit(dim, stride, chains, CHAINS))
        own.append(Digit(dim, stride * chains, None, BLOCKS))
    # Lanes go along the results if there are enough, so those stay innermost in the partials.
    is_few = shape.count(shape.independent) < _LEAST_TILE
    return Tree(_placed(op, shape, own) if is_few else tuple(own[::-1]), is_kept=True)


def _is_tiled(shape: Footprint) -> bool:
    """Whether it is a contraction whose vectors had better run along the results than along K."""
    reuse = min((shape.count(shape.reusing(walk)) for walk in shape.streamed), default=1)
    first, has_results = shape.inner_to_outer[0], shape.count(shape.independent) >= 2 * _LEAST_TILE
    has_long_rows = first in shape.ordered and shape.extents[first] > SHORT_ROW
    return bool(shape.contractions) and (
        reuse >= _LEAST_TILE or (has_results and not has_long_rows)
    )


def _as_input_lies(op: Draft, shape: Footprint) -> tuple[int, ...]:
    """The parallel loops, outermost first."""
    order = shape.inner_to_outer[::-1]
    return tuple(sorted(op.dims("parallel"), key=lambda d: order.index(d) if d in order else -1))


def _placed(op: Draft, shape: Footprint, digits: Iterable[Digit]) -> tuple[Digit, ...]:
    """Partials are laid out as the input is, unless there are more blocks than rows."""
    rank, order = min(len(value.type.shape) for value, _ in op.outputs), shape.inner_to_outer
    rows = max((assumed(n) for n in op.outputs[0].value.type.shape[:1]), default=1)

    def placed(digit: Digit) -> Digit:
        inside = order[: order.index(digit.dim)] if digit.dim in order else ()
        axis = max(0, rank - sum(dim in shape.independent for dim in inside))
        has_many = digit.level == BLOCKS and shape.extents[digit.dim] // digit.stride > rows
        return digit._replace(axis=0 if has_many else axis)

    return tuple(map(placed, digits))[::-1]
