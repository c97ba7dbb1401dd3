"""Recognising a contraction from its accesses alone, and scheduling it.

The arithmetic is never examined, so any semiring will do. Each output still sees its elements in
order, so nothing here changes a bit.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass

from splitred.plan.footprint import Footprint, Walk
from splitred.plan.machine import Machine
from splitred.plan.stages import THREADED_WORK
from splitred.plan.tile_model import Tiles, cache_tiles, register_tile

_E = lambda name, default: int(os.environ.get(name, default))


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
    mr, nr = _E("MR", mr), _E("NR", nr)
    model = cache_tiles(machine, size, mr, nr)
    blocks = _k_blocks(nest, _E("KC", model.kc))
    kc = nest.count([]) * math.prod(blocks.values())
    tasks = _tasks(nest, found, machine, mr, nr)
    tiles = Tiles(
        mr, nr, kc, _even(tasks[m], _E("MC", model.mc), mr), _even(tasks[n], _E("NC", model.nc), nr)
    )
    tasks[m], tasks[n] = -(-tasks[m] // tiles.mc) * tiles.mc, -(-tasks[n] // tiles.nc) * tiles.nc
    b_walks = [walk for walk in _streamed(nest) if n in walk.strides]
    is_dense = all(walk.strides[n] == 1 for walk in b_walks)
    is_compact = all(abs(walk.strides.get(nest.ordered[-1], 0)) <= 2 * nr for walk in b_walks)
    packs_b = rows > mr and (computed[1] or not is_dense or (not is_compact and rows >= 4 * mr))
    packs_a = computed[0] and columns > nr
    return ContractionSchedule(
        m, n, tiles, width, blocks, tasks, bool(_E("PA", packs_a)), bool(_E("PB", packs_b))
    )


def _even(extent: int, limit: int, multiple: int) -> int:
    """The size of equal blocks, near `limit` or below it, that cover `extent`."""
    count = -(-extent // max(limit, multiple))
    return -(-extent // (count * multiple)) * multiple


def _k_blocks(nest: Footprint, length: int) -> dict[int, int]:
    blocks = {}
    for dim in reversed(nest.ordered):
        blocks[dim] = _even(nest.extents[dim], length, 1)
        length = length // blocks[dim] if blocks[dim] == nest.extents[dim] else 1
    return dict(reversed(blocks.items()))


def _tasks(
    nest: Footprint, found: Contraction, machine: Machine, mr: int, nr: int
) -> dict[int, int]:
    """Each task packs for itself, so M and N are cut only as far as the threads need."""
    m, n = found.m, found.n
    sizes = dict.fromkeys(nest.outer_to_inner(nest.independent), 1)
    others = nest.count(dim for dim in nest.independent if dim not in (m, n))
    is_enough = others >= 4 * machine.threads or nest.work < 8 * THREADED_WORK
    pieces = 1 if is_enough else machine.threads // math.gcd(machine.threads, others) * _E("TP", 1)

    def cut(down: int) -> tuple[int, int]:
        return -(-nest.extents[m] // (down * mr)) * mr, -(
            -nest.extents[n] // (pieces // down * nr)
        ) * nr

    options = [cut(down) for down in range(1, pieces + 1) if pieces % down == 0]
    sizes[m], sizes[n] = min(options, key=lambda tile: (tile[0] + 32) * (tile[1] + 16))
    return sizes
