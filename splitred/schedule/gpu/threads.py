"""Which iterations of a nest each GPU thread takes. It changes no bit: they are independent.

The independent loops are flattened into points, and consecutive threads take consecutive points.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from splitred.ir.footprint import Footprint, Walk, floor_power_of_two
from splitred.plan.gpu_policy import LOAD_BYTES, TILE_ROWS
from splitred.schedule.gpu.machine import Gpu

_UNROLL = 8  # steps whose loads are in flight together
_CODE = 512  # scalar instructions that lanes and unrolling may grow a body to


class Rows(NamedTuple):
    """Iterations of an outer loop that one thread takes together, because they share a load."""

    dim: int
    size: int


@dataclass(frozen=True)
class ThreadMap:
    order: tuple[int, ...]  # the independent loops, outermost first
    width: int = 1  # consecutive points in one thread, which one load serves
    joined: int = 1  # the innermost loops, across which those points run
    rows: Rows | None = None
    unroll: int | None = None  # steps of the last ordered loop

    @property
    def lanes(self) -> int:
        return self.width * (self.rows.size if self.rows else 1)

    def granule(self, nest: Footprint) -> int:
        """The shortest run of points that no thread straddles."""
        if self.rows is None:
            return self.width
        return self.rows.size * nest.count(self.order[self.order.index(self.rows.dim) + 1 :])


def loop_order(nest: Footprint) -> tuple[int, ...]:
    """As the output is laid out, unless threads would then read a larger input across its rows."""
    order, strides = nest.outer_to_inner(nest.independent), nest.dominant.strides
    if order and strides.keys() >= set(order) and 1 in (strides[dim] for dim in order[:-1]):
        order.sort(key=lambda dim: -abs(strides[dim]))
    return tuple(order)


def map_threads(
    nest: Footprint, gpu: Gpu, tile: int | None = None, *, in_lanes: bool = True
) -> ThreadMap:
    """For blocks that each take `tile` consecutive points; by default, for the whole nest."""
    order = loop_order(nest)
    is_in_place = any(init.buffer is output.buffer for init, output in zip(nest.inits, nest.writes))
    # Lanes would diverge at a branch, and their wide loads would race with an update in place.
    if not order or not in_lanes or nest.has_branches or is_in_place:
        return _unrolled(nest, ThreadMap(order))
    along = [walk for walk in nest.reads if order[-1] in walk.strides]
    loaded = max(along, key=nest.bytes_touched, default=nest.writes[0])
    tile = tile or nest.count(order)
    threads = _widened(nest, gpu, order, loaded, tile)
    tiled = (replace(threads, rows=rows) for rows in _sharing_rows(nest, threads, loaded))
    return _unrolled(nest, next((x for x in tiled if tile % x.granule(nest) == 0), threads))


def _widened(
    nest: Footprint, gpu: Gpu, order: tuple[int, ...], loaded: Walk, tile: int
) -> ThreadMap:
    """With the widest loads that are aligned for every thread, and that leave a warp its work."""
    dense = len(order)
    while dense and loaded.strides.get(order[dense - 1]) == nest.count(order[dense:]):
        dense -= 1
    jumps = [stride for dim, stride in loaded.strides.items() if dim not in order[dense:]]
    jumps += [tile, nest.count(order[dense:]), 1 if loaded.start is None else loaded.start]
    width = math.gcd(LOAD_BYTES // loaded.itemsize, *jumps)
    width = min(width, floor_power_of_two(min(tile // gpu.warp, _CODE // (1 + nest.cost))))
    if nest.is_limited:  # a limit must not rise from one lane to the next
        width = math.gcd(width, nest.extents[order[-1]])
    joined = next(n for n in range(1, len(order) + 1) if nest.count(order[-n:]) % width == 0)
    return ThreadMap(order, width, joined)


def _sharing_rows(nest: Footprint, threads: ThreadMap, loaded: Walk) -> list[Rows]:
    """A tile along each loop that the loaded operand ignores, innermost first."""

    def size(extent: int) -> int:
        sizes = range(TILE_ROWS, 0, -1)
        return extent if extent < 2 * TILE_ROWS else next(n for n in sizes if extent % n == 0)

    ignored = [d for d in threads.order[: -threads.joined] if d not in loaded.strides]
    options = [Rows(dim, size(nest.extents[dim])) for dim in reversed(ignored)]
    return [rows for rows in options if rows.size > 1 and nest.ordered]


def _unrolled(nest: Footprint, threads: ThreadMap) -> ThreadMap:
    steps = min(_UNROLL, floor_power_of_two(_CODE // (threads.lanes * (1 + nest.cost))))
    return threads if steps == 1 or nest.has_branches else replace(threads, unroll=steps)
