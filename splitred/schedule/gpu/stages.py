"""Grouping nests into the stages of a GPU: a block takes its share of the data through each nest.

So a block merges its own partials, which can live in its shared memory.

All sizes in a stage are per point of its first nest. Take a sum of rows, whose first nest makes
256 partials for each row. Its *share* of their buffer is 1. The merge has one point for each 256
of the first nest's, so its *rate* is 1/256. A block must hold whole rows, so the *granule* is 256.
Four granules then give 256 threads four partials each.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

from splitred.bufferise.nest import Nest, NestOp
from splitred.bufferise.ops import Buffer, BufferProgram
from splitred.ir import Constant, If, Op
from splitred.ir.footprint import Footprint, floor_power_of_two
from splitred.schedule.gpu.host_loops import HostLoops
from splitred.schedule.gpu.machine import Gpu
from splitred.schedule.gpu.threads import ThreadMap, loop_order, map_threads
from splitred.schedule.grouping import grouped
from splitred.schedule.schedule import Schedule, StageOp, count_users, described, private_parts
from splitred.sizes import Extent, ceildiv, most

_ROUNDS = 4  # a nest may give up this factor of its blocks, to join a stage
_BUSY = 256  # blocks that keep any card busy, however many a nest could have alone


@dataclass(frozen=True)
class GridMember:
    nest: Nest
    threads: ThreadMap
    tile: Extent  # its points in one block


@dataclass(frozen=True)
class GridStage:
    members: tuple[GridMember, ...]
    blocks: Extent = 1
    shared: dict[Buffer, Buffer] = field(default_factory=dict)  # a block's part of each

    def lines(self) -> Iterator[str]:
        yield described(blocks=self.blocks, shared=[*self.shared.values()])
        for own in self.members:
            lanes, unroll = own.threads.lanes, own.threads.unroll
            yield described(nest=own.nest, threads=own.tile // lanes, lanes=lanes, unroll=unroll)


def schedule_for_gpu(program: BufferProgram, gpu: Gpu) -> Schedule:
    users, host_loops = count_users(program), HostLoops(program.body)

    def may_hold_grids(op: Op) -> bool:
        if not isinstance(op, If):
            return host_loops.trips(op) is not None
        inside = (x for region in op.regions for x in region.ops)
        return not op.results and all(isinstance(x, NestOp | StageOp | Constant) for x in inside)

    def stages(nests: Sequence[Nest], enclosing: Sequence[Op]) -> list[GridStage]:
        if nests and not all(map(may_hold_grids, enclosing)):
            return [_in_one_block(nests, gpu)]  # only the device knows how often these run
        alone = {nest for nest in nests if nest.is_dynamic}
        groups = grouped(nests, partial(_Group.starting_with, gpu), gpu.large_input, solo=alone)
        return [
            _alone(next(iter(own.rates)), gpu) if alone & own.rates.keys() else own.sized(users)
            for own in groups
        ]

    return Schedule.of(program, stages)


def _in_one_block(nests: Sequence[Nest], gpu: Gpu) -> GridStage:
    return GridStage(tuple(GridMember(n, _threads(n, gpu), n.points) for n in nests))


def _alone(nest: Nest, gpu: Gpu) -> GridStage:
    """A nest with dynamic sizes gets a thread for each point, in a grid of its own."""
    if most(nest.points) <= gpu.threads:
        return _in_one_block([nest], gpu)
    return GridStage(
        (GridMember(nest, _threads(nest, gpu), gpu.threads),), ceildiv(nest.points, gpu.threads)
    )


def _threads(nest: Nest, gpu: Gpu) -> ThreadMap:
    """Wide loads need alignments, which dynamic sizes hide."""
    return map_threads(nest.footprint, gpu, in_lanes=not nest.is_dynamic)


def _points(nest: Footprint) -> int:
    return nest.count(nest.independent)


@dataclass
class _Group:
    """A stage in the making."""

    gpu: Gpu
    points: int  # of the first nest
    granule: int
    is_contiguous: bool  # a block's points are a run, so that other nests can follow them
    rates: dict[Nest, Fraction] = field(default_factory=dict)
    shares: dict[Hashable, Fraction | None] = field(default_factory=dict)
    least_blocks: int = 1
    bytes_written: Fraction = Fraction(0)

    @staticmethod
    def starting_with(gpu: Gpu, nest: Nest) -> _Group:
        threads = map_threads(shape := nest.footprint, gpu)
        is_contiguous = threads.granule(shape) <= gpu.threads * threads.lanes
        granule = threads.granule(shape) if is_contiguous else threads.lanes
        (group := _Group(gpu, _points(shape), granule, is_contiguous))._add(nest, Fraction(1))
        return group

    @property
    def room(self) -> int:
        """The most points whose results all fit in shared memory."""
        return self.gpu.shared_bytes // self.bytes_written

    def _add(self, nest: Nest, rate: Fraction) -> None:
        self.rates[nest], shape = rate, nest.footprint
        self.least_blocks = max(self.least_blocks, _least_blocks(shape, self.gpu))
        for walk in shape.writes:
            slab = shape.slab(walk, loop_order(shape))
            self.shares[walk.buffer] = rate * slab if slab and self.is_contiguous else None
            self.bytes_written += rate * walk.itemsize

    def admit(self, nest: Nest) -> bool:
        """Not if blocks would become too few, or grow until the partials left shared memory."""
        needed = max(self.least_blocks, _least_blocks(nest.footprint, self.gpu))
        for rate, granule in self._alignments(nest.footprint):
            if granule <= max(self.granule, self.room) and -(-self.points // granule) >= needed:
                self.granule = granule
                self._add(nest, rate)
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

    def sized(self, users: Counter[Buffer]) -> GridStage:
        """A block gets as many granules as its threads can take at once, and its memory hold."""
        gpu, nests = self.gpu, list(self.rates)
        threads = max(self.rates[n] / map_threads(n.footprint, gpu).lanes for n in nests)
        widest = min(gpu.threads // threads, self.room) if nests[1:] else gpu.threads // threads
        size = self.granule * floor_power_of_two(widest // self.granule)
        if size >= self.points or sum(nest.footprint.work for nest in nests) < gpu.grid_work:
            return _in_one_block(nests, gpu)
        members = tuple(
            GridMember(n, map_threads(n.footprint, gpu, tile if self.is_contiguous else None), tile)
            for n, tile in ((nest, int(size * rate)) for nest, rate in self.rates.items())
        )
        shares = {buffer: int(size * share) for buffer, share in self.shares.items() if share}
        parts = private_parts(nests, shares, users)
        fitting = gpu.fitting_shared_memory(parts.values())
        shared = {whole: part for whole, part in parts.items() if part in fitting}
        return GridStage(members, -(-self.points // size), shared)


def _least_blocks(nest: Footprint, gpu: Gpu) -> int:
    alone = _points(nest) // (map_threads(nest, gpu).lanes * gpu.threads)
    return min(alone // _ROUNDS, _BUSY)
