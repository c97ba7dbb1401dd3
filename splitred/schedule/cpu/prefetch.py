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
    slot: Slot
    distance: int  # in elements, from the one that the step touches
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
            if walk.buffer in fetched_for_next:
                continue
            if is_large and walk.buffer in seen:
                own.append(Prefetching(slot, tile * walk.strides.get(dim, 0), 2))
                fetched_for_next.add(walk.buffer)
            elif ahead := _next_box(slot, walk, lanes, machine):
                own += ahead
            elif is_large and size < _IN_MEMORY * machine.l2.size:
                own.append(Prefetching(slot, AHEAD // walk.itemsize, 3))
        for slot, walk in zip(nest.outputs, nest.footprint.writes):
            if walk.strides.keys() & nest.footprint.ordered:  # a scan's, written at every step
                own += _next_box(slot, walk, lanes, machine)
        seen.update(slot.buffer for slot in nest.inputs)
        yield tuple(own)


def _next_box(slot: Slot, walk: Walk, lanes: Lanes, machine: Machine) -> list[Prefetching]:
    """If a box's rows are too short for the CPU's own prefetcher."""
    if not lanes.strip or estimate(slot.buffer.nbytes) <= machine.l2.size:
        return []
    span = max(lanes.size(dim) * walk.strides.get(dim, 0) for dim in lanes.along_vectors)
    size = span * walk.itemsize
    locality = 3 if size <= machine.l1.size // 4 else 2
    return [Prefetching(slot, span, locality)] if AHEAD < size <= _BOX_BYTES else []
