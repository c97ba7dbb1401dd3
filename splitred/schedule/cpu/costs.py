"""About how many cycles a nest takes in a given box. It serves only to compare boxes.

Each access is priced as `codegen/transfers.py` will make it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable
from functools import lru_cache
from typing import NamedTuple

from splitred.ir.footprint import IRREGULAR, Footprint, Walk
from splitred.layouts import DENSE
from splitred.schedule.cpu.box import Lanes
from splitred.schedule.cpu.machine import Machine

_LOAD, _STORE, _SHUFFLE = 0.5, 1.0, 0.75  # cycles for a vector
_FAR_STORE = 6  # cycles for a piece of a row, whose cache line has to be fetched
PAGE_BYTES, _LINE_BYTES, _WAYS = 4096, 64, 6
_GATHER, _SCATTER = 1.25, 3  # cycles for an element
TRANSPOSED_COLUMNS = 8  # at once; more would crowd the registers
_STEP, _BOX = 0.5, 10  # cycles of loop control


def is_near(walk: Walk, dim: int) -> bool:
    """Whether that loop moves it by so little that whole vectors can be loaded along it."""
    return 0 < abs(walk.strides.get(dim, 0)) <= DENSE


def most_windows(width: int) -> int:
    """That one vector is shuffled from. Beyond it, transposing is cheaper."""
    return min(6, max(1, width // 2))


class Transfer(NamedTuple):
    """Cycles on the ports that reach memory, and on those that compute."""

    memory: float = 0
    shuffles: float = 0
    broadcasts: float = 0  # on the former too, but nearly always from L1


def cycles(
    nest: Footprint, lanes: Lanes, machine: Machine, ops: float, packed: Container[Walk] = ()
) -> float:
    """`ops` run in each step. The `packed` operands have been laid out to suit the box."""
    streamed = nest.streamed
    once = [walk for walk in nest.reads + nest.inits if walk not in streamed]
    stepped = [
        as_packed(walk, lanes) if walk in packed else transfer(nest, walk, lanes)
        for walk in streamed
    ]
    stores = [transfer(nest, walk, lanes, is_store=True) for walk in nest.writes]
    memory, shuffles, broadcasts = _total(stepped + stores * nest.is_scan)
    arithmetic = lanes.rows * lanes.vectors * ops / machine.fma_throughput + shuffles
    latency = machine.fma_latency * bool(nest.ordered and not nest.folded)
    # Loads that do not bound a step still crowd it, and often come from further than L1.
    step = max(arithmetic, memory + broadcasts, latency) + memory / 2 + broadcasts / 8 + _STEP
    fixed = sum(_total([*(transfer(nest, walk, lanes) for walk in once), *stores])) + _BOX
    least = (latency + _STEP) / step
    boxes = math.prod(_boxes(nest, lanes, dim, least) for dim in nest.independent)
    return boxes * (nest.count(nest.ordered) * step + fixed)


def _total(transfers: Iterable[Transfer]) -> Transfer:
    return Transfer(*map(sum, zip(*transfers)))


def _boxes(nest: Footprint, lanes: Lanes, dim: int, least: float) -> float:
    """Along one loop. An edge counts as its share of a box, but as no less than `least`."""
    extent, size = nest.extents[dim], lanes.size(dim)
    if size == 1:
        return extent
    is_vector = dim in lanes.along_vectors

    def share(part: int) -> float:
        vectors = -(-part * lanes.columns // (size * lanes.width))
        return min(1, max(least, 0.1 + (vectors / lanes.vectors if is_vector else part / size)))

    if dim not in nest.dynamic:
        return extent // size + (share(extent % size) if extent % size else 0)
    if dim == lanes.spans:
        return 1
    edge, piece = extent if extent < size else (size - 1) / 2, lanes.piece(dim)  # on average
    return (extent - edge) / size + (edge + (piece - 1) / 2) / piece * share(piece)


def _rows(walk: Walk, lanes: Lanes) -> int:
    return math.prod(lanes.size(dim) for dim in lanes.unrolled if dim in walk.strides)


def as_packed(walk: Walk, lanes: Lanes) -> Transfer:
    used = [dim in walk.strides for dim in lanes.along_vectors if lanes.size(dim) > 1]
    vectors = _rows(walk, lanes) * walk.parts * (lanes.vectors if any(used) else 1)
    if not any(used):
        return Transfer(broadcasts=vectors * _LOAD)
    return Transfer(vectors * _LOAD, vectors * _SHUFFLE * (not all(used)))


def transfer(nest: Footprint, walk: Walk, lanes: Lanes, *, is_store: bool = False) -> Transfer:
    """For one step of a box."""
    along, rows, access = lanes.along_vectors, _rows(walk, lanes), _STORE if is_store else _LOAD
    strides = tuple(_stride(walk, dim) for dim in along)
    if not any(strides):
        # L1 holds only a few long rows, and fewer yet if they are whole pages apart.
        gaps = [abs(walk.strides.get(dim, 0)) * walk.itemsize for dim in lanes.unrolled]
        crowding = max(
            (1 if n % PAGE_BYTES == 0 else 0.5 for n in gaps if n > _LINE_BYTES), default=0
        )
        is_long = nest.count(dim for dim in nest.ordered if dim in walk.strides) > _LINE_BYTES
        misses = max(0, rows - _WAYS) * _LOAD * crowding * is_long
        return Transfer(misses, broadcasts=rows * walk.parts * access)
    windows = _windows(tuple(map(lanes.size, along)), strides, lanes.width)
    vectors, side = rows * lanes.vectors * walk.parts, min(lanes.width, lanes.columns)
    if windows is None and walk.parts == 1:
        return Transfer(vectors * access)
    partners = [(dim, lanes.size(dim)) for dim in lanes.unrolled]
    partners += [(dim, lanes.strip) for dim in nest.ordered[-1:] if lanes.strip]
    reach = 1 if is_store else DENSE
    near = [(dim, size) for dim, size in partners if 0 < abs(_stride(walk, dim)) <= reach]
    columns = walk.parts * max((min(n, nest.extents[dim]) for dim, n in near), default=1)
    windows = (windows or 1) * walk.parts
    if windows <= most_windows(lanes.width) and (not is_store or windows <= 2 * columns):
        memory = vectors * access * max(1, windows / columns)
        return Transfer(memory, vectors * _SHUFFLE * max(1, windows - 1))
    one_by_one = side * (_SCATTER if is_store else _GATHER)
    if columns == 1:
        return Transfer(vectors * one_by_one)
    gap = min((abs(_stride(walk, dim)) for dim, _ in near), default=1)
    columns, rounds = max(1, min(columns, side // gap)), (side - 1).bit_length()
    memory, shuffles = (
        side * (_FAR_STORE if is_store else _LOAD) / columns,
        _SHUFFLE * (rounds - 1 + side / columns / 2),
    )
    if any(dim in nest.dynamic and dim in nest.ordered for dim, _ in near):  # the last steps gather
        memory += one_by_one * min(1, columns / 2 / nest.extents[nest.ordered[-1]])
    return Transfer(vectors * memory, vectors * shuffles)


def _stride(walk: Walk, dim: int) -> int:
    """One that is not known until run time is as bad as a long one."""
    stride = walk.strides.get(dim, 0)
    return IRREGULAR << 8 * dim if dim in walk.varying or stride == IRREGULAR else stride


@lru_cache(1024)
def _windows(sizes: tuple[int, ...], strides: tuple[int, ...], width: int) -> float | None:
    """How many a vector spans, on average; None if each lies in order in memory."""
    steps = (
        range(0, size * stride, stride) if stride else [0] * size
        for size, stride in zip(sizes, strides)
    )
    offsets = list(map(sum, itertools.product(*steps)))
    vectors = [offsets[first : first + width] for first in range(0, len(offsets), width)]
    if all(own == list(range(own[0], own[0] + len(own))) for own in vectors):
        return None
    return sum(len({(n - min(own)) // width for n in own}) for own in vectors) / len(vectors)
