"""Recognising a contraction from its accesses alone, and scheduling it.

The arithmetic is never examined, so any semiring will do. Each output still sees its elements in
order, so nothing here changes a bit.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from splitred.ir.footprint import Footprint, Walk
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.prefetch import AHEAD, Prefetching
from splitred.schedule.cpu.stages import THREADED_WORK, threads_for
from splitred.schedule.cpu.tile_model import Tiles, cache_tiles, long_tiles, register_tile


@dataclass(frozen=True)
class Contraction:
    """A is what ignores loop `n`, and B what ignores loop `m`. Vectors run along `n`."""

    m: int
    n: int


@dataclass(frozen=True)
class ContractionSchedule:
    m: int
    n: int
    tiles: Tiles
    width: int
    blocks: Mapping[int, int]  # the size of a block of K along each ordered loop
    tasks: Mapping[int, int]  # the size of a task along each independent loop
    packs_a: bool
    packs_b: bool
    prefetches: tuple[Prefetching, ...]
    a_in_rows: bool  # packed A keeps its rows, since a broadcast reads any layout as fast
    threads: int


def find_contraction(nest: Footprint, machine: Machine) -> Contraction | None:
    """Other loops of M, N or the batch are left outside the tiles."""
    streamed = _streamed(nest)
    pairs = [
        Contraction(m, n)
        for m in nest.independent
        for n in nest.independent
        if {(m in walk.strides, n in walk.strides) for walk in streamed} - {(False, False)}
        == {(True, False), (False, True)}
    ]
    if not pairs or nest.has_branches or nest.stands_alone:
        return None
    width = machine.width(nest.itemsize)

    def merit(pair: Contraction) -> tuple[float, int]:
        columns = nest.extents[pair.n]
        filled = (
            columns
            / (-(-columns // width) * width)
            * min(1, nest.extents[pair.m] * columns / (8 * width))
        )
        is_dense = nest.writes[0].strides.get(pair.n) == 1
        return filled * (1 if is_dense else 0.5), nest.extents[pair.m]

    return max(pairs, key=merit)


def _streamed(nest: Footprint) -> list[Walk]:
    return [walk for walk in nest.reads if walk.strides.keys() & set(nest.ordered)]


def schedule_contraction(
    nest: Footprint,
    found: Contraction,
    machine: Machine,
    kernel_cost: int,
    computed: tuple[bool, bool],
) -> ContractionSchedule:
    """`computed` says whether A and B are more than plain loads; `kernel_cost` is what remains."""
    m, n, size = found.m, found.n, nest.itemsize
    rows, columns, width = nest.extents[m], nest.extents[n], machine.width(size)
    mr, nr = register_tile(machine, width, rows, columns, len(nest.writes), max(1, kernel_cost))
    a_walks, b_walks = ([w for w in _streamed(nest) if dim in w.strides] for dim in (m, n))
    last = nest.ordered[-1]
    lies_along_k = all(0 < walk.strides.get(last, 0) * walk.itemsize <= size for walk in a_walks)
    packs_a = columns > nr and (computed[0] or not (lies_along_k or columns < 4 * nr))
    is_dense = all(walk.strides[n] == 1 for walk in b_walks)
    is_compact = all(abs(walk.strides.get(last, 0)) <= 2 * nr for walk in b_walks)
    packs_b = rows > mr and (computed[1] or not is_dense or rows >= (12 if is_compact else 4) * mr)
    model = (cache_tiles if packs_a and not lies_along_k else long_tiles)(machine, size, mr, nr)
    blocks, tasks = _k_blocks(nest, model.kc, width), _tasks(nest, found, machine, mr, nr)
    kc = math.prod(blocks.values())
    nc = model.nc * max(1, model.kc // kc)  # a short K leaves room for more columns
    tiles = Tiles(mr, nr, kc, _even(tasks[m], model.mc, mr), _even(tasks[n], nc, nr))
    tasks[m], tasks[n] = -(-tasks[m] // tiles.mc) * tiles.mc, -(-tasks[n] // tiles.nc) * tiles.nc
    # An operand that is read once and in place, a cache line or so for each step.
    streams = [
        Prefetching(slot, 2 * AHEAD // walk.itemsize, 3)
        for slot, walk in enumerate(nest.reads)
        if nest.bytes_touched(walk) > machine.l2.size and rows <= 4 * mr and columns <= 4 * nr
        if 32 <= walk.strides.get(last, 0) * walk.itemsize <= AHEAD // 2
        if not (packs_b if n in walk.strides else packs_a)
    ]
    a_in_rows = lies_along_k and nest.extents[last] >= width
    threads = threads_for(nest.work, machine)
    return ContractionSchedule(
        m, n, tiles, width, blocks, tasks, packs_a, packs_b, tuple(streams), a_in_rows, threads
    )


def _even(extent: int, limit: int, multiple: int) -> int:
    """The size of equal blocks, near `limit` or below it, that cover `extent`."""
    count = -(-extent // max(limit, multiple))
    return -(-extent // (count * multiple)) * multiple


def _k_blocks(nest: Footprint, length: int, width: int) -> dict[int, int]:
    """Inner loops go whole into a block while they fit. The last is cut at whole vectors."""
    blocks: dict[int, int] = {}
    for dim in reversed(nest.ordered):
        extent = nest.extents[dim]
        blocks[dim] = min(extent, _even(extent, length, 1 if blocks else width))
        length = max(1, length // extent) if blocks[dim] == extent else 1
    return dict(reversed(blocks.items()))


def _tasks(
    nest: Footprint, found: Contraction, machine: Machine, mr: int, nr: int
) -> dict[int, int]:
    """Each task packs for itself, so M and N are cut only as far as the threads need."""
    m, n = found.m, found.n
    sizes = dict.fromkeys(nest.outer_to_inner(nest.independent), 1)
    others = nest.count(dim for dim in nest.independent if dim not in (m, n))
    is_enough = others >= 4 * machine.threads or nest.work < 8 * THREADED_WORK
    pieces = 1 if is_enough else machine.threads // math.gcd(machine.threads, others)

    def cut(down: int) -> tuple[int, int]:
        return -(-nest.extents[m] // (down * mr)) * mr, -(
            -nest.extents[n] // (pieces // down * nr)
        ) * nr

    options = [cut(down) for down in range(1, pieces + 1) if pieces % down == 0]
    sizes[m], sizes[n] = min(options, key=lambda tile: (tile[0] + 32) * (tile[1] + 16))
    return sizes
