"""What each step of a stage asks the cache for ahead of time."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

from splitred.bufferise.nest import Nest, Slot
from splitred.ir.footprint import Walk
from splitred.schedule.cpu.lanes import Lanes
from splitred.schedule.cpu.machine import Machine
from splitred.sizes import estimate

AHEAD = 1024  # bytes; it covers the pause that a CPU's own prefetcher makes at each page
_BOX_BYTES = 1 << 16  # in a larger box, each row is long enough to be a stream of its own
_IN_MEMORY = 32  # times L2; from memory, the CPU's own prefetcher keeps more requests in flight


class Prefetching(NamedTuple):
    input: Slot
    distance: int  # in elements, from the one that the step reads
    locality: int  # 3 fills L1, and 2 fills L2


def plan_prefetches(
    members: Iterable[tuple[Nest, int, int, Lanes]], written: Collection[Hashable], machine: Machine
) -> Iterator[tuple[Prefetching, ...]]:
    """For each nest of a stage, given with its task loop, its tile and its lanes.

    A nest that reads an input for the second time finds it in cache, and leaves the memory idle.
    So it fetches the next task's share.
    """
    seen = set(written)
    fetched_for_next = set(written)
    for nest, dim, tile, lanes in members:
        own = []
        for slot, walk in zip(nest.inputs, nest.footprint.reads):
            size = nest.footprint.bytes_touched(walk)
            is_large = size > machine.l2.size and walk.start is not None
            span = (
                _box_span(walk, lanes)
                if lanes.strip and estimate(slot.buffer.nbytes) > machine.l2.size
                else 0
            )
            if walk.buffer in fetched_for_next:
                continue
            if is_large and walk.buffer in seen:
                own.append(Prefetching(slot, tile * walk.strides.get(dim, 0), 2))
                fetched_for_next.add(walk.buffer)
            elif AHEAD < span * walk.itemsize <= _BOX_BYTES:
                # A box's rows are too short for the CPU's own prefetcher, so fetch the next box's.
                own.append(Prefetching(slot, span, 2))
            elif is_large and size < _IN_MEMORY * machine.l2.size:
                own.append(Prefetching(slot, AHEAD // walk.itemsize, 3))
        seen.update(slot.buffer for slot in nest.inputs)
        yield tuple(own)


def _box_span(walk: Walk, lanes: Lanes) -> int:
    return max(size * walk.strides.get(dim, 0) for dim, size in lanes.sizes)
