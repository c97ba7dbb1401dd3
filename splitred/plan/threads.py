"""Which iterations of a nest each GPU thread takes. It changes no bit: they are independent.

The independent loops are flattened, and consecutive threads take consecutive points.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from splitred.plan import gpu
from splitred.plan.footprint import Footprint, Walk

_UNROLL = 8  # steps whose loads are in flight together
_CODE = 512  # scalar instructions that lanes and unrolling may grow a body to


@dataclass(frozen=True)
class ThreadMap:
    order: tuple[int, ...]  # the independent loops, outermost first
    width: int = 1  # consecutive points in one thread, which one load serves
    joined: int = 1  # the innermost loops, across which those points run
    rows: tuple[int, int] | None = None  # another loop, and its iterations in one thread
    unroll: int | None = None  # steps of the last ordered loop

    @property
    def lanes(self) -> int:
        return self.width * (self.rows[1] if self.rows else 1)

    def granule(self, nest: Footprint) -> int:
        """The shortest run of points that no thread straddles."""
        if self.rows is None:
            return self.width
        dim, count = self.rows
        return count * nest.count(self.order[self.order.index(dim) + 1 :])


def loop_order(nest: Footprint) -> tuple[int, ...]:
    """As the output is laid out, unless threads would then read a larger input across its rows."""
    order, strides = nest.outer_to_inner(nest.independent), nest.dominant.strides
    if order and strides.keys() >= set(order) and 1 in (strides[dim] for dim in order[:-1]):
        order.sort(key=lambda dim: -abs(strides[dim]))
    return tuple(order)


def map_threads(nest: Footprint, tile: int | None = None) -> ThreadMap:
    """With a `tile`, each block takes that many consecutive points."""
    order = loop_order(nest)
    if nest.has_branches:  # lanes would diverge
        return ThreadMap(order)
    points = min(tile or math.inf, nest.count(order))
    along = [walk for walk in nest.reads if order and order[-1] in walk.strides]
    walk = max(along, key=nest.bytes_touched, default=nest.writes[0])
    width = math.gcd(_aligned_width(nest, walk, order), tile or 0)
    while width > 1 and (width * gpu.WARP > points or width * nest.cost > _CODE):
        width //= 2
    joined = next(
        (n for n in range(1, len(order)) if nest.count(order[-n:]) % width == 0), len(order)
    )
    plain = ThreadMap(order, width, joined)
    # Where the operand that the lanes load ignores a loop, several of its iterations share a load.
    reusing = [dim for dim in order[:-joined] if dim not in walk.strides and nest.ordered]
    rows = [(dim, math.gcd(gpu.TILE_ROWS, nest.extents[dim])) for dim in reversed(reusing)]
    tiled = (ThreadMap(order, width, joined, own) for own in rows if own[1] > 1)
    chosen = next((own for own in tiled if (tile or 0) % own.granule(nest) == 0), plain)
    unroll = min(_UNROLL, gpu.power_of_two_below(_CODE // (chosen.lanes * (1 + nest.cost))))
    return ThreadMap(order, width, joined, chosen.rows, unroll if unroll > 1 else None)


def _aligned_width(nest: Footprint, walk: Walk, order: tuple[int, ...]) -> int:
    """The most elements that every thread finds side by side, at a multiple of their size."""
    dense = len(order)
    while dense and walk.strides.get(order[dense - 1]) == nest.count(order[dense:]):
        dense -= 1
    others = [stride for dim, stride in walk.strides.items() if dim not in order[dense:]]
    start = 1 if walk.start is None else walk.start
    return math.gcd(gpu.LOAD_BYTES // walk.itemsize, nest.count(order[dense:]), start, *others)
