"""Grouping nests into the stages of a GPU: a block takes its share of the data through each nest.

So a block merges its own partials, which can live in its shared memory.

All sizes in a stage are per point of its first nest. Take a sum of rows, whose first nest makes
256 partials for each row. Its *share* of their buffer is 1. The merge has one point for each 256
of the first nest's, so its *rate* is 1/256. A block must hold whole rows, so the *granule* is 256.
Four granules then give 256 threads four partials each.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from splitred.ir.footprint import Footprint
from splitred.schedule.cpu.machine import floor_power_of_two
from splitred.schedule.gpu import machine
from splitred.schedule.gpu.threads import ThreadMap, loop_order, map_threads
from splitred.schedule.grouping import grouped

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
    return [group.sized() for group in grouped(nests, _Group.starting_with)]


def in_one_block(position: int, nest: Footprint) -> GridMember:
    return GridMember(position, map_threads(nest), _points(nest))


def _points(nest: Footprint) -> int:
    return nest.count(nest.independent)


class _Entry(NamedTuple):
    position: int
    nest: Footprint
    rate: Fraction


@dataclass
class _Group:
    """A stage in the making."""

    granule: int
    is_contiguous: bool  # a block's points are a run, so that other nests can follow them
    entries: list[_Entry] = field(default_factory=list)
    shares: dict[Hashable, Fraction | None] = field(default_factory=dict)
    least_blocks: int = 1
    bytes_written: Fraction = Fraction(0)

    @staticmethod
    def starting_with(position: int, nest: Footprint) -> _Group:
        threads = map_threads(nest)
        is_contiguous = threads.granule(nest) <= machine.THREADS * threads.lanes
        group = _Group(threads.granule(nest) if is_contiguous else threads.lanes, is_contiguous)
        group._add(_Entry(position, nest, Fraction(1)))
        return group

    @property
    def points(self) -> int:
        return _points(self.entries[0].nest)

    @property
    def room(self) -> int:
        """The most points whose results all fit in shared memory."""
        return machine.SHARED_BYTES // self.bytes_written

    def _add(self, entry: _Entry) -> None:
        _, nest, rate = entry
        self.entries.append(entry)
        self.least_blocks = max(self.least_blocks, _least_blocks(nest))
        for walk in nest.writes:
            slab = nest.slab(walk, loop_order(nest))
            self.shares[walk.buffer] = rate * slab if slab and self.is_contiguous else None
            self.bytes_written += rate * walk.itemsize

    def admit(self, position: int, nest: Footprint) -> bool:
        """Not if blocks would become too few, or grow until the partials left shared memory."""
        needed = max(self.least_blocks, _least_blocks(nest))
        for rate, granule in self._alignments(nest):
            if granule <= max(self.granule, self.room) and -(-self.points // granule) >= needed:
                self.granule = granule
                self._add(_Entry(position, nest, rate))
                return True
        return False

    def _alignments(self, nest: Footprint) -> Iterator[tuple[Fraction, int]]:
        """Each rate and granule at which a block would read only what it wrote, finest first."""
        order = loop_order(nest)
        anchors = [walk for walk in nest.reads + nest.inits if walk.buffer in self.shares]
        if not anchors and self.is_contiguous and _points(nest) == self.points:
            yield Fraction(1), self.granule  # it only reads the same input
        for cut in range(len(order), 0, -1) if anchors else ():
            slabs = [(self.shares[w.buffer], nest.slab(w, order[:cut])) for w in anchors]
            rates = {share / slab if share and slab else None for share, slab in slabs}
            if len(rates) == 1 and (rate := rates.pop()):
                yield rate * nest.count(order[cut:]), math.lcm(self.granule, rate.denominator)

    def sized(self) -> GridStage:
        """A block gets as many granules as its threads can take at once, and its memory hold."""
        threads = max(rate / map_threads(nest).lanes for _, nest, rate in self.entries)
        most = machine.THREADS // threads
        if len(self.entries) > 1:
            most = min(most, self.room)
        size = self.granule * floor_power_of_two(most // self.granule)
        if size >= self.points or sum(entry.nest.work for entry in self.entries) < GRID_WORK:
            return GridStage(tuple(in_one_block(n, nest) for n, nest, _ in self.entries), 1, {})
        tiles = [(n, nest, int(size * rate)) for n, nest, rate in self.entries]
        members = tuple(
            GridMember(n, map_threads(nest, tile if self.is_contiguous else None), tile)
            for n, nest, tile in tiles
        )
        shares = {buffer: int(size * share) for buffer, share in self.shares.items() if share}
        return GridStage(members, -(-self.points // size), shares)


def _least_blocks(nest: Footprint) -> int:
    alone = _points(nest) // (map_threads(nest).lanes * machine.THREADS)
    return min(alone // _ROUNDS, _BUSY)
