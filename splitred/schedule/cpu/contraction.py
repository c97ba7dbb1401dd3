"""Tiling a contraction for a CPU's registers, caches and threads.

B is the operand that vectors run along, and A the other. The independent loops that only one of
them moves are its own, and the rest are the batch. Each output still sees its elements in order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from splitred.bufferise.nest import Nest
from splitred.ir import Block, Op, ScalarOp, Value
from splitred.ir.footprint import COMPLEX_PARTS, Footprint, cost
from splitred.ir.traversal import captured, needed_for
from splitred.schedule.cpu.blocking import Blocking, lies_along_k, passes, step_bytes
from splitred.schedule.cpu.box import Lanes
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.prefetch import Prefetching, streaming
from splitred.schedule.cpu.register_tiles import Operand, copy_lanes, register_tile
from splitred.schedule.cpu.tile_model import Tiles
from splitred.schedule.schedule import described
from splitred.sizes import Extent, estimate, product

_SHORT_K = 16  # steps, whose cache lines stay in L1 wherever they lie


class Packing(NamedTuple):
    """A block of one operand is copied, and computed, into a buffer of panels."""

    values: tuple[Value, ...]  # of the nest's body
    dims: tuple[int, ...]  # the loops that move it, in the order of the panels
    panel: tuple[tuple[int, int], ...]  # the loops within one step of a panel, and their sizes
    lanes: Lanes  # of the copy
    prefetches: tuple[Prefetching, ...] = ()


@dataclass(frozen=True)
class ContractionStage:
    """Its dicts are by loop."""

    nest: Nest
    lanes: Lanes
    outer: dict[int, Extent]  # the size of a block along B's loops and the batch
    depth: dict[int, int]  # along the ordered loops
    inner: dict[int, Extent]  # along A's own loops
    repeats: dict[int, Extent]  # the blocks of one task, along each independent loop
    threads: Extent
    packed_a: Packing | None
    packed_b: Packing | None
    prefetches: tuple[Prefetching, ...] = ()

    @property
    def tasks(self) -> dict[int, Extent]:
        return {dim: (self.outer | self.inner)[dim] * n for dim, n in self.repeats.items()}

    @property
    def tiles(self) -> Tiles:
        blocks = (estimate(product(own.values())) for own in (self.depth, self.inner, self.outer))
        return Tiles(self.lanes.rows, self.lanes.columns, *blocks)

    @property
    def packed(self) -> list[str]:
        return ["A"] * bool(self.packed_a) + ["B"] * bool(self.packed_b)

    def lines(self) -> Iterator[str]:
        yield described(contraction=self.tiles, threads=self.threads, packed=self.packed)
        yield described(
            nest=self.nest, task=self.tasks, block=self.depth, lanes=dict(self.lanes.sizes)
        )


def is_tiled(nest: Footprint) -> bool:
    return bool(nest.contractions) and not (nest.has_branches or nest.stands_alone or nest.is_scan)


def tile_contraction(whole: Nest, machine: Machine) -> ContractionStage:
    nest = whole.footprint
    m, n = nest.contractions[0]
    sides = [_side(whole, m, n), _side(whole, n, m)]
    values = {_operand(whole, side): side for side in sides}
    ops = max(1, cost(Block((), tuple(ops_after(whole.body, sum(sides, ()))), ())))
    tile = register_tile(nest, list(values), machine, len(whole.accumulators), ops)
    lanes = tile.lanes
    a, b = sorted(values, key=lambda x: (lanes.along_vectors[-1] in x.dims, -nest.count(x.dims)))
    packings = {
        x: _packing(nest, x, side, lanes)
        for x, side in values.items()
        if x in tile.packed or _outgrows_cache(nest, x, lanes)
    }
    packings = {
        x: own._replace(prefetches=_ahead(whole, x, own.lanes, machine))
        for x, own in packings.items()
    }
    streamed = (x for x in values if x not in packings and _is_streamed(nest, x, lanes))
    blocking = Blocking(whole, machine, lanes, a, b, {x: own.lanes for x, own in packings.items()})
    threads = machine.threads_for(whole.work * int(8 * tile.cycles + 1) // estimate(whole.work))
    sizes, own_a = blocking.blocks(threads), blocking.own(a)
    return ContractionStage(
        whole,
        lanes,
        {dim: size for dim, (size, _) in sizes.items() if dim not in own_a},
        blocking.depth,
        {dim: sizes[dim][0] for dim in own_a},
        {dim: repeats for dim, (_, repeats) in sizes.items()},
        threads,
        packings.get(a),
        packings.get(b),
        sum((_ahead(whole, x, lanes, machine) for x in streamed), ()),
    )


def _side(nest: Nest, own: int, other: int) -> tuple[Value, ...]:
    """The last values that one operand computes before it meets the other or the accumulator."""
    loops, ordered = nest.loops_read(), set(nest.footprint.ordered)
    is_own = {
        name: own in dims and other not in dims and bool(dims & ordered)
        for name, dims in loops.items()
    }
    meeting = [op for op in nest.body.ops if not any(is_own[result.name] for result in op.results)]
    used = [value for op in meeting for value in op.operands] + list(nest.body.yields)
    # A multiply-add negates for free, so -x is not worth a register or a packed copy beside x.
    scalar = (op for op in nest.body.ops if isinstance(op, ScalarOp))
    negated = {op.result: op.operands[0] for op in scalar if op.name == "arith.negf"}
    return tuple(dict.fromkeys(negated.get(x, x) for x in used if is_own.get(x.name)))


def _operand(nest: Nest, side: tuple[Value, ...]) -> Operand:
    block, loops = Block((), tuple(needed_for(nest.body.ops, side)), side), nest.loops_read()
    read = set(captured(block))
    walks = [walk for arg, walk in zip(nest.body.args, nest.footprint.reads) if arg in read]
    walks.sort(key=nest.footprint.bytes_touched, reverse=True)
    ops = [op for op in block.ops if not (isinstance(op, ScalarOp) and op.name in COMPLEX_PARTS)]
    dims = frozenset[int]().union(*(loops[value.name] for value in side))
    return Operand(tuple(walks), dims, max(cost(block), len(ops) > 0))


def ops_after(body: Block, given: Sequence[Value]) -> list[Op]:
    """The ops that are still needed once some values are given."""
    rest = [op for op in body.ops if not set(op.results) & set(given)]
    return needed_for(rest, body.yields, effects=True)


def _outgrows_cache(nest: Footprint, operand: Operand, lanes: Lanes) -> bool:
    """Whether its steps lie so far apart, and are read so often, that packing pays."""
    box = math.prod(map(lanes.size, operand.dims)) * nest.itemsize
    is_broadcast = operand.dims.isdisjoint(lanes.along_vectors)
    if nest.count(nest.ordered) <= _SHORT_K or (nest.is_limited and not nest.folded):
        return False
    if step_bytes(nest, operand) <= 2 * box:
        return not is_broadcast and passes(nest, operand, lanes) >= 12
    return passes(nest, operand, lanes) >= 3


def _packing(nest: Footprint, operand: Operand, values: tuple[Value, ...], box: Lanes) -> Packing:
    dims = [dim for dim in nest.outer_to_inner(nest.independent) if dim in operand.dims]
    ordered = [dim for dim in nest.ordered if dim in operand.dims]
    panel = tuple((dim, size) for dim, size in box.sizes if dim in operand.dims)
    along = [dim for dim in box.along_vectors if dim in operand.dims]
    if not along and (not panel or lies_along_k(nest, operand)):
        # A broadcast reads any layout as fast, so the rows can stay as they are.
        last = ordered[-1]
        size = box.width if last in nest.dynamic else min(box.width, nest.extents[last])
        return Packing(values, (*dims, *ordered), (), Lanes(((last, size),), 1, box.width))
    lanes = copy_lanes(nest, operand, box, along or [panel[-1][0]])
    return Packing(values, (*dims, *ordered), panel, lanes)


def _is_streamed(nest: Footprint, operand: Operand, lanes: Lanes) -> bool:
    """Whether it is read about once, half a cache line or more at each step."""
    return passes(nest, operand, lanes) <= 4 and step_bytes(nest, operand) >= 32


def _ahead(
    whole: Nest, operand: Operand, lanes: Lanes, machine: Machine
) -> tuple[Prefetching, ...]:
    inputs = zip(whole.inputs, whole.footprint.reads)
    own = (
        streaming(whole, slot, walk, lanes, machine)
        for slot, walk in inputs
        if walk in operand.walks
    )
    return tuple(chain.from_iterable(own))
