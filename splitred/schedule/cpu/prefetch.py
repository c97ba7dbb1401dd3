"""What each step of a stage asks the cache for ahead of time."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from splitred.bufferise.nest import Nest, Slot
from splitred.ir.footprint import Walk
from splitred.schedule.cpu.box import Lanes
from splitred.schedule.cpu.machine import Machine
from splitred.sizes import Extent, estimate, maximum, minimum

AHEAD = 1024  # bytes; it covers the pause that a CPU's own prefetcher makes at each page
TURN_BYTES = 1 << 14  # of short rows, which one box after another passes over
_BOX_BYTES = 1 << 16  # in a larger box, each row is long enough to be a stream of its own


class Prefetching(NamedTuple):
    slot: Slot
    distance: Extent  # in elements, from the one that the step touches
    locality: int  # 3 fills L1, and 2 fills L2


def plan_prefetches(
    members: Iterable[tuple[Nest, Mapping[int, int], Lanes]],
    written: Collection[Hashable],
    machine: Machine,
    times: int = 1,
) -> Iterator[tuple[Prefetching, ...]]:
    """For each nest of a stage, given with its tile and its lanes. They run so many `times`.

    A nest that reads an input for the second time finds it in cache, and leaves the memory idle.
    So it fetches the next task's share.
    """
    seen = set(written)
    fetched_for_next = set(written)
    for nest, tile, lanes in members:
        own = []
        for slot, walk in zip(nest.inputs, nest.footprint.reads):
            size = times * nest.footprint.bytes_touched(walk)
            is_large = size > machine.l2.size and walk.start is not None
            if walk.buffer in fetched_for_next:
                continue
            if is_large and walk.buffer in seen:
                own.append(
                    Prefetching(slot, sum(n * walk.strides.get(d, 0) for d, n in tile.items()), 2)
                )
                fetched_for_next.add(walk.buffer)
            elif ahead := _next_box(slot, walk, lanes, machine):
                own += ahead
            elif is_large:
                distance = _distance(nest, slot, walk, lanes) // walk.itemsize
                own.append(Prefetching(slot, distance, 3))
        for slot, walk in zip(nest.outputs, nest.footprint.writes):
            if walk.strides.keys() & nest.footprint.ordered:  # a scan's, written at every step
                own += _next_box(slot, walk, lanes, machine)
        seen.update(slot.buffer for slot in nest.inputs)
        yield tuple(own)


def _distance(nest: Nest, slot: Slot, walk: Walk, lanes: Lanes) -> Extent:
    """In bytes. What all the rows that are read side by side ask for must fit into L1."""
    if not lanes.steps or (form := nest.strides(slot.offset)) is None:
        rows = math.prod(lanes.size(dim) for dim in lanes.unrolled if dim in walk.strides)
        return min(2 * AHEAD, max(AHEAD // 2, TURN_BYTES // 2 // rows))
    stride = form.strides.get(nest.footprint.ordered[-1], 0)
    is_wide = minimum(1, maximum(stride, -stride) * walk.itemsize // AHEAD)
    return TURN_BYTES - is_wide * (TURN_BYTES - AHEAD // 2)  # short rows are fetched a turn ahead


def streaming(
    nest: Nest, slot: Slot, walk: Walk, lanes: Lanes, machine: Machine
) -> list[Prefetching]:
    """For a large operand of a contraction, which a box reads in vectors and for the first time."""
    shape, form = nest.footprint, nest.strides(slot.offset)
    if form is None or shape.bytes_touched(walk) <= machine.l2.size:
        return []
    is_wide = abs(walk.strides.get(shape.ordered[-1], 0)) * walk.itemsize >= AHEAD
    distance: Extent = (AHEAD // 2 if is_wide else 2 * AHEAD) // walk.itemsize
    for dim, size in lanes.sizes:
        if AHEAD < size * walk.strides.get(dim, 0) * walk.itemsize <= _BOX_BYTES:
            distance = maximum(distance, size * form.strides[dim])  # the same place in the next box
    return [Prefetching(slot, distance, 3)]


def _next_box(slot: Slot, walk: Walk, lanes: Lanes, machine: Machine) -> list[Prefetching]:
    """If a box's rows are too short for the CPU's own prefetcher."""
    if not lanes.strip or estimate(slot.buffer.nbytes) <= machine.l2.size:
        return []
    span = max(lanes.size(dim) * walk.strides.get(dim, 0) for dim in lanes.along_vectors)
    size = span * walk.itemsize
    locality = 3 if size <= machine.l1.size // 4 else 2
    return [Prefetching(slot, span, locality)] if AHEAD < size <= _BOX_BYTES else []
