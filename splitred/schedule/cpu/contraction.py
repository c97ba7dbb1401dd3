"""Tiling a contraction for a CPU's registers and caches.

A is the operand that ignores loop `n`, and B the one that ignores loop `m`. Vectors run along `n`.
Each output still sees its elements in order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from splitred.bufferise.nest import Nest
from splitred.ir import Block, Op, Value
from splitred.ir.footprint import Footprint, cost
from splitred.ir.traversal import needed_for
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.prefetch import AHEAD, Prefetching
from splitred.schedule.cpu.tile_model import Tiles, cache_tiles, long_tiles, register_tile
from splitred.schedule.schedule import described
from splitred.sizes import Extent, most

_LEAST_DYNAMIC = 16  # rows; a smaller estimate says that there are few
_WITHOUT_EDGES = 720
_DYNAMIC_TASK = 32, 4  # register tiles, down and across


@dataclass(frozen=True)
class ContractionStage:
    nest: Nest
    m: int
    n: int
    tiles: Tiles
    width: int
    blocks: dict[int, int]  # the size of a block of K along each ordered loop
    tasks: dict[int, int]  # the size of a task along each independent loop
    threads: Extent
    packed_a: tuple[Value, ...]  # the values of the body that are computed into a packed block
    packed_b: tuple[Value, ...]
    a_in_rows: bool  # packed A keeps its rows, since a broadcast reads any layout as fast
    prefetches: tuple[Prefetching, ...]

    @property
    def packed(self) -> list[str]:
        return ["A"] * bool(self.packed_a) + ["B"] * bool(self.packed_b)

    def lines(self) -> Iterator[str]:
        yield described(contraction=self.tiles, threads=self.threads, packed=self.packed)
        yield described(nest=self.nest, task=self.tasks, block=self.blocks)


def tiled_loops(nest: Footprint, machine: Machine) -> tuple[int, int] | None:
    """The best `m` and `n`. Other loops of M, N or the batch are left outside the tiles."""
    if not nest.contractions or nest.has_branches or nest.stands_alone or nest.is_scan:
        return None
    width = machine.width(nest.itemsize)

    def merit(pair: tuple[int, int]) -> tuple[float, int]:
        rows, columns = (nest.extents[dim] for dim in pair)
        filled = columns / (-(-columns // width) * width) * min(1, rows * columns / (8 * width))
        is_dense = nest.writes[0].strides.get(pair[1]) == 1
        return filled * (1 if is_dense else 0.5), rows

    return max(nest.contractions, key=merit)


def tile_contraction(whole: Nest, machine: Machine) -> ContractionStage | None:
    if (found := tiled_loops(nest := whole.footprint, machine)) is None:
        return None
    (m, n), size = found, nest.itemsize
    a, b = _side(whole, m, n), _side(whole, n, m)
    computed = [any(value not in whole.body.args for value in side) for side in (a, b)]
    kernel_cost = cost(Block((), tuple(ops_after(whole.body, a + b)), ()))
    rows, columns, width = nest.extents[m], nest.extents[n], machine.width(size)
    # Edges of any size may come, so a dynamic extent is taken to have none.
    rows = rows if m not in nest.dynamic or rows < _LEAST_DYNAMIC else _WITHOUT_EDGES
    columns = columns if n not in nest.dynamic else -(-columns // (4 * width)) * 4 * width
    mr, nr = register_tile(
        machine, width, rows, columns, len(whole.accumulators), max(1, kernel_cost)
    )
    a_walks, b_walks = ([w for w in nest.streamed if dim in w.strides] for dim in (m, n))
    last = nest.ordered[-1]
    lies_along_k = all(0 < walk.strides.get(last, 0) * walk.itemsize <= size for walk in a_walks)
    packs_a = columns > nr and (computed[0] or not (lies_along_k or columns < 4 * nr))
    is_dense = all(walk.strides[n] == 1 for walk in b_walks)
    is_compact = all(abs(walk.strides.get(last, 0)) <= 2 * nr for walk in b_walks)
    packs_b = rows > mr and (computed[1] or not is_dense or rows >= (12 if is_compact else 4) * mr)
    model = (cache_tiles if packs_a and not lies_along_k else long_tiles)(machine, size, mr, nr)
    blocks, tasks = _k_blocks(whole, model.kc, width), _tasks(nest, m, n, machine, mr, nr)
    kc = math.prod(blocks.values())
    nc = model.nc * max(1, model.kc // kc)  # a short K leaves room for more columns
    tiles = Tiles(mr, nr, kc, _even(tasks[m], model.mc, mr), _even(tasks[n], nc, nr))
    tasks[m], tasks[n] = -(-tasks[m] // tiles.mc) * tiles.mc, -(-tasks[n] // tiles.nc) * tiles.nc
    # An operand that is read once and in place, a cache line or so for each step.
    streams = [
        Prefetching(slot, 2 * AHEAD // walk.itemsize, 3)
        for slot, walk in zip(whole.inputs, nest.reads)
        if nest.bytes_touched(walk) > machine.l2.size and rows <= 4 * mr and columns <= 4 * nr
        if 32 <= walk.strides.get(last, 0) * walk.itemsize <= AHEAD // 2
        if not (packs_b if n in walk.strides else packs_a)
    ]
    a_in_rows = lies_along_k and nest.extents[last] >= width
    threads, packed = machine.threads_for(whole.work), (a * packs_a, b * packs_b)
    return ContractionStage(
        whole, m, n, tiles, width, blocks, tasks, threads, *packed, a_in_rows, tuple(streams)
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
    return tuple(dict.fromkeys(value for value in used if is_own.get(value.name)))


def ops_after(body: Block, given: Sequence[Value]) -> list[Op]:
    """The ops that are still needed once some values are given."""
    rest = [op for op in body.ops if not set(op.results) & set(given)]
    return needed_for(rest, body.yields, effects=True)


def _even(extent: int, limit: int, multiple: int) -> int:
    """The size of equal blocks, near `limit` or below it, that cover `extent`."""
    count = -(-extent // max(limit, multiple))
    return -(-extent // (count * multiple)) * multiple


def _k_blocks(whole: Nest, length: int, width: int) -> dict[int, int]:
    """Inner loops go whole into a block while they fit. The last is cut at whole vectors."""
    blocks, nest = dict[int, int](), whole.footprint
    for dim in reversed(nest.ordered):
        extent = most(whole.extents[dim]) if dim in nest.folded else nest.extents[dim]
        cut = min(extent, _even(extent, length, 1 if blocks else width))
        blocks[dim] = extent if dim in nest.folded else cut
        length = max(1, length // extent) if blocks[dim] == extent else 1
    return dict(reversed(blocks.items()))


def _tasks(nest: Footprint, m: int, n: int, machine: Machine, mr: int, nr: int) -> dict[int, int]:
    """Each task packs for itself, so M and N are cut only as far as the threads need."""
    sizes = dict.fromkeys(nest.outer_to_inner(nest.independent), 1)
    others = nest.count(dim for dim in nest.independent if dim not in (m, n))
    is_enough = others >= 4 * machine.threads or nest.work < 8 * machine.threaded_work
    pieces = 1 if is_enough else machine.threads // math.gcd(machine.threads, others)

    def cut(down: int) -> tuple[int, int]:
        rows, columns = nest.extents[m], nest.extents[n]
        return -(-rows // (down * mr)) * mr, -(-columns // (pieces // down * nr)) * nr

    if nest.dynamic & {m, n}:  # any extents may come, so tasks are of a moderate size
        rows, columns = cut(pieces)
        sizes[m] = _DYNAMIC_TASK[0] * mr if m in nest.dynamic else rows
        sizes[n] = _DYNAMIC_TASK[1] * nr if n in nest.dynamic else columns
        return sizes
    options = [cut(down) for down in range(1, pieces + 1) if pieces % down == 0]
    sizes[m], sizes[n] = min(options, key=lambda tile: (tile[0] + 32) * (tile[1] + 16))
    return sizes
