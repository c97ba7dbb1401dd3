"""Grouping nests into the stages of a GPU: a block takes its share of the data through each nest.

So a block merges its own partials, which can live in its shared memory.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from splitred.plan import gpu
from splitred.plan.footprint import Footprint
from splitred.plan.grouping import grouped
from splitred.plan.threads import ThreadMap, loop_order, map_threads

GRID_WORK = 1 << 16  # below this, a launch costs more than it saves
_ROUNDS = 4  # a nest may give up this factor of its blocks, to join a stage
_BUSY = 256  # blocks that keep any card busy, however many a nest could have alone


@dataclass(frozen=True)
class GridMember:
    position: int  # among the nests given
    threads: ThreadMap
    tile: int  # its points in one block


@dataclass(frozen=True)
class GridStage:
    members: tuple[GridMember, ...]
    blocks: int
    shares: dict[Hashable, int]  # for each buffer written, the elements that one block writes


def form_grids(nests: Sequence[Footprint]) -> list[GridStage]:
    return [group.sized() for group in grouped(nests, _Group.of, [False] * len(nests))]


def in_one_block(position: int, nest: Footprint) -> GridMember:
    return GridMember(position, map_threads(nest), _points(nest))


def _points(nest: Footprint) -> int:
    return nest.count(nest.independent)


@dataclass
class _Group:
    """A stage in the making. Rates and shares are per point of its first nest."""

    points: int
    granule: int  # a block takes a multiple of this
    is_contiguous: bool = True  # whether a block's points are a run of the flattened loops
    least_blocks: int = 1
    bytes_written: Fraction = Fraction(0)
    members: list[tuple[int, Footprint, Fraction]] = field(default_factory=list)
    written: dict[Hashable, Fraction | None] = field(default_factory=dict)

    @staticmethod
    def of(position: int, nest: Footprint) -> _Group:
        threads = map_threads(nest)
        is_contiguous = threads.granule(nest) <= gpu.THREADS * threads.lanes
        granule = threads.granule(nest) if is_contiguous else threads.lanes
        group = _Group(_points(nest), granule, is_contiguous)
        group.add(position, nest, Fraction(1))
        return group

    def add(self, position: int, nest: Footprint, rate: Fraction) -> None:
        self.members.append((position, nest, rate))
        self.least_blocks = max(self.least_blocks, _least_blocks(nest))
        for walk in nest.writes:
            self.bytes_written += rate * walk.itemsize
            slab = nest.slab(walk, loop_order(nest))
            self.written[walk.buffer] = rate * slab if slab and self.is_contiguous else None

    def admit(self, position: int, nest: Footprint) -> bool:
        needed = max(self.least_blocks, _least_blocks(nest))
        for rate, granule in self._alignments(nest):
            # Partials that outgrew shared memory would cost more traffic than the launch saved.
            fits = granule == self.granule or granule * self.bytes_written <= gpu.SHARED_BYTES
            if fits and -(-self.points // granule) >= needed:
                self.granule = granule
                self.add(position, nest, rate)
                return True
        return False

    def _alignments(self, nest: Footprint) -> Iterator[tuple[Fraction, int]]:
        """Each rate and granule at which a block would read only what it wrote, finest first."""
        order = loop_order(nest)
        anchors = [walk for walk in nest.reads + nest.inits if walk.buffer in self.written]
        if not anchors and self.is_contiguous and _points(nest) == self.points:
            yield Fraction(1), self.granule  # it only reads the same input
        for cut in range(len(order), 0, -1) if anchors else ():
            slabs = [(self.written[w.buffer], nest.slab(w, order[:cut])) for w in anchors]
            rates = {share / slab if share and slab else None for share, slab in slabs}
            if len(rates) == 1 and (rate := rates.pop()):
                yield rate * nest.count(order[cut:]), math.lcm(self.granule, rate.denominator)

    def sized(self) -> GridStage:
        """A block gets as many granules as its threads can take at once."""
        threads = max(rate / map_threads(nest).lanes for _, nest, rate in self.members)
        size = self.granule * gpu.power_of_two_below(gpu.THREADS // (threads * self.granule))
        if size >= self.points or sum(nest.work for _, nest, _ in self.members) < GRID_WORK:
            return GridStage(tuple(in_one_block(n, nest) for n, nest, _ in self.members), 1, {})
        tiles = [(n, nest, int(size * rate)) for n, nest, rate in self.members]
        members = tuple(
            GridMember(n, map_threads(nest, tile if self.is_contiguous else None), tile)
            for n, nest, tile in tiles
        )
        shares = {buffer: int(size * share) for buffer, share in self.written.items() if share}
        return GridStage(members, -(-self.points // size), shares)


def _least_blocks(nest: Footprint) -> int:
    alone = _points(nest) // (map_threads(nest).lanes * gpu.THREADS)
    return min(alone // _ROUNDS, _BUSY)
