"""Which iterations of a nest run together in registers. It changes no bit: they are independent."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from splitred.ir.footprint import Footprint, floor_power_of_two
from splitred.layouts import FEW
from splitred.schedule.cpu.machine import Machine

_ROWS_AT_ONCE = 8  # of a wide matrix; prefetchers follow so many streams, but not a long stride
_WORTH_UNROLLING = 1 << 16  # work; below it, the time to compile would never be won back
_WORTH_TRANSPOSING = 1 << 10  # the same, for static rows that would otherwise be gathered
_MOST_UNROLLED = 160  # cost; above it, gathers are a small part of the work
# The side of a square to transpose, by element size. Larger ones crowd the registers, so they run
# no faster, and they take longer to compile.
_SQUARE_SIDES = {1: 16, 2: 16, 4: 8, 8: 8}
_PAGE_BYTES = 4096
_HEAVY = 24  # a body of this cost has parallelism enough within itself


@dataclass(frozen=True)
class Lanes:
    """A box of iterations. Its last `vector_rank` loops lie along vectors; the others unroll."""

    sizes: tuple[tuple[int, int], ...] = ()  # loop and size, outermost first
    vector_rank: int = 0
    width: int = 1  # of one vector
    steps: int | None = None  # of the first ordered loop, before the next box gets its turn
    strip: int | None = None  # steps of the last ordered loop to unroll, so that loads transpose
    unrolls: bool = False  # whether the last ordered loop is unrolled whole

    @property
    def along_vectors(self) -> list[int]:
        return [dim for dim, _ in self.sizes[len(self.sizes) - self.vector_rank :]]

    def size(self, dim: int) -> int:
        return dict(self.sizes).get(dim, 1)


def choose_lanes(
    nest: Footprint, machine: Machine, tiles: Mapping[int, int] | None = None
) -> Lanes:
    """`tiles` has the size of a task along a loop, which the lanes must divide."""
    if nest.has_branches or not nest.independent:
        return Lanes()
    width, tiles, strides = machine.width(nest.itemsize), tiles or {}, nest.dominant.strides
    states = len(nest.body.yields)
    vectors = max(1, (4 if nest.cost < _HEAVY else 2) // (1 if machine.registers > 16 else states))
    if nest.ordered and nest.cost <= 2 and states == 1:
        vectors = max(
            vectors, machine.fma_latency * machine.fma_throughput * 256 // machine.vector_bits
        )
    first, *rest = by_stride(nest)
    if nest.dynamic and nest.work < _WORTH_UNROLLING:
        vectors = 1
    # Vectors along a loop that one operand ignores share its loads, so such loops come next.
    streamed = [x.strides for x in nest.reads if {first, *nest.ordered[-1:]} <= x.strides.keys()]
    rest.sort(key=lambda dim: not nest.ordered or all(dim in own for own in streamed))
    # Each dynamic loop of a box doubles the code, since it needs an edge.
    longest = max(
        (d for d in rest if d in nest.dynamic), key=nest.extents.__getitem__, default=None
    )
    rest = [dim for dim in rest if dim not in nest.dynamic or dim == longest]
    is_strided = abs(strides.get(first, 0)) > 1
    reads_rows = bool(nest.ordered) and is_strided and strides.get(nest.ordered[-1]) == 1
    side = min(width, _SQUARE_SIDES[nest.itemsize])
    strip = side if reads_rows and _is_worth_unrolling(nest) else None
    width = strip or width
    # A light step on transposed rows would wait for the last, with only one vector in flight.
    is_light = strip and nest.cost <= 2 and states == 1
    budget = width * (2 if is_light else 1 if is_strided else vectors)

    def fitted(dim: int, wanted: int) -> int:
        if dim in nest.dynamic:
            wanted = min(wanted, max(floor_power_of_two(nest.extents[dim]), width * (dim == first)))
            return math.gcd(tiles.get(dim, wanted), wanted)
        if dim in tiles:
            return tiles[dim] if tiles[dim] <= wanted else math.gcd(tiles[dim], wanted)
        return nest.extents[dim] if nest.extents[dim] < 2 * wanted else wanted

    # Rows that are whole pages apart share a set of the cache, which holds only a few of them.
    is_aliased = strip and strides.get(first, 1) * nest.dominant.itemsize % _PAGE_BYTES == 0
    sizes, vector_rank = [(first, fitted(first, width if is_aliased else budget))], 1
    for dim in rest:
        count = math.prod(size for _, size in sizes)
        # Short rows that lie end to end fill vectors together, which no one of them would.
        is_joined = (
            vector_rank == len(sizes)
            and first not in nest.dynamic
            and count % width != 0
            and (strides.get(dim) == count * strides.get(first, 0) or 2 * count <= width)
        )
        wanted = floor_power_of_two(budget // count)
        if is_joined and count < width:
            wanted = max(wanted, width // math.gcd(width, count) if not is_strided else 1)
        if wanted > 1:
            sizes.insert(0, (dim, fitted(dim, wanted)))
            vector_rank += is_joined
    return Lanes(tuple(sizes), vector_rank, width, _steps(nest, dict(sizes)), strip, _unrolls(nest))


def by_stride(nest: Footprint) -> list[int]:
    """The independent loops, from the one that vectors should run along."""
    strides, last = nest.dominant.strides, nest.ordered[-1:]
    dims = sorted(nest.independent, key=lambda dim: abs(strides.get(dim, math.inf)))
    if last and strides.get(last[0]) == 1 and all(abs(strides.get(dim, 2)) > 1 for dim in dims):
        # Rows get transposed along any loop, but an operand that ignores it is just broadcast.
        def transposed(dim: int) -> int:
            is_full = dim in strides and nest.extents[dim] >= FEW
            return sum(dim in walk.strides or not is_full for walk in nest.streamed)

        dims.sort(key=transposed)
    return dims


def _is_worth_unrolling(nest: Footprint) -> bool:
    """A heavy body makes much code, so it needs more work to win back the time to compile it."""
    light = _WORTH_UNROLLING if nest.dynamic else _WORTH_TRANSPOSING
    least = max(light, 64 * _WORTH_UNROLLING * (nest.cost // _HEAVY))
    return nest.cost < _MOST_UNROLLED and nest.work >= least


def _unrolls(nest: Footprint) -> bool:
    """A short inner reduction of light steps, such as a chain of a sum."""
    is_chain = bool(nest.folded) and nest.extents[nest.ordered[-1]] <= FEW and nest.cost <= 2
    return is_chain and not nest.dynamic and nest.work >= 16 * _WORTH_UNROLLING


def _steps(nest: Footprint, box: Mapping[int, int]) -> int | None:
    """Down the columns of a wide matrix, take a few rows at a time, to read memory in order."""
    if len(nest.resumable) != 1:
        return None
    (row,), inner, strides = nest.resumable, nest.count(nest.folded), nest.dominant.strides
    columns = (d for d in nest.independent if 0 < abs(strides.get(d, 0)) < abs(strides.get(row, 0)))
    is_wide = any(box.get(dim, 1) < nest.extents[dim] for dim in columns)
    is_tall = nest.extents[row] * inner >= 4 * _ROWS_AT_ONCE
    rows = _ROWS_AT_ONCE * (2 if nest.folded else 1)  # its accumulators are twice as wide
    return max(1, rows // inner) if is_wide and is_tall else None
