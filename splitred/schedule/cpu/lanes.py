"""Which iterations of a nest run together in registers. It changes no bit: they are independent."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from splitred.ir.footprint import Footprint, floor_power_of_two
from splitred.layouts import DENSE, FEW, LONGEST_CHAIN
from splitred.schedule.cpu import costs
from splitred.schedule.cpu.box import Lanes
from splitred.schedule.cpu.machine import Machine

_ROWS_AT_ONCE = 8  # of a wide matrix; prefetchers follow so many streams, but not a long stride
_WORTH_UNROLLING = 1 << 16  # work; below it, the time to compile would never be won back
_WORTH_TRANSPOSING = 1 << 10  # the same, for static rows that would otherwise be gathered
_MOST_UNROLLED = 160  # cost; above it, gathers are a small part of the work
# The side of a square to transpose, by element size. Larger ones crowd the registers, so they run
# no faster, and they take longer to compile.
_SQUARE_SIDES = {1: 16, 2: 16, 4: 8, 8: 8}
_SPANNED_ROW = 32  # columns, which one box takes whole
_MANY_ROWS = 256
_LONG_ROW = 128  # steps
_UNROLLED_COST = 96  # of a chain
_HEAVY = 24  # a body of this cost has parallelism enough within itself


def choose_lanes(
    nest: Footprint, machine: Machine, tiles: Mapping[int, int] | None = None
) -> Lanes:
    """`tiles` has the size of a task along a loop, which the lanes must divide."""
    if nest.has_branches or not nest.boxable:
        return Lanes()
    usual, *others = dict.fromkeys(_Boxes(nest, machine, tiles or {}).proposals())

    def cycles(lanes: Lanes) -> float:
        # The usual box also reads memory in the best order, which is not priced.
        return costs.cycles(nest, lanes, machine, nest.cost) * (1 if lanes is usual else 1.25)

    best = min([usual, *others], key=cycles) if others else usual
    return replace(best, masks_little=nest.dominant.itemsize < machine.masked_bytes)


@dataclass(frozen=True)
class _Boxes:
    nest: Footprint
    machine: Machine
    tiles: Mapping[int, int]

    @property
    def width(self) -> int:
        return self.machine.width(self.nest.itemsize)

    def proposals(self) -> Iterator[Lanes]:
        """The usual box comes first. There are others only if it would shuffle or gather."""
        nest, dims = self.nest, by_stride(self.nest)
        yield (usual := self.along(dims[0]))
        walks = [walk for walk in nest.reads + nest.writes if walk.strides]
        slowest = max((sum(costs.transfer(nest, walk, usual)) for walk in walks), default=0)
        is_plain = slowest <= usual.rows * usual.vectors and usual.columns >= usual.width
        if is_plain or nest.work < _WORTH_TRANSPOSING:
            return
        rows = [dim for dim in dims if any(costs.is_near(walk, dim) for walk in walks)]
        for first in dims:
            yield from (self.along(first), self.along(first, in_squares=False))
            if _is_worth_unrolling(nest):
                yield from (self._transposing(first, row) for row in rows if row != first)

    def along(self, first: int, *, in_squares: bool = True) -> Lanes:
        """With vectors along that loop. Rows are transposed in small squares, or in vectors."""
        nest, stride = self.nest, abs(self.nest.dominant.strides.get(first, 0))
        reads_rows = (
            stride > 1 and bool(nest.ordered) and costs.is_near(nest.dominant, nest.ordered[-1])
        )
        side = min(self.width, _SQUARE_SIDES[nest.itemsize])
        strip = side if reads_rows and _is_worth_unrolling(nest) else None
        width = side if strip and in_squares else self.width
        budget = width * (self._transposed_vectors(stride) if strip else self._vectors(first))
        # A short row, whatever its length, goes into one masked box.
        is_short = stride == 1 and width < nest.extents[first] < _SPANNED_ROW <= budget
        spans = first if is_short and first in nest.dynamic.difference(self.tiles) else None
        size = _SPANNED_ROW if spans is not None else self._size(first, budget, least=width)
        lanes = self._filled(Lanes(((first, size),), 1, width), budget)
        # A few steps on the last of many rows are not worth compiling a second transposition.
        is_brief = nest.count(nest.ordered) <= 2 * FEW and nest.extents[first] >= _MANY_ROWS
        return replace(
            lanes,
            steps=_steps(nest, dict(lanes.sizes)),
            strip=strip,
            strips_edges=not is_brief or nest.itemsize < 4,
            unrolls=_unrolls(nest),
            spans=spans,
        )

    def _transposing(self, first: int, row: int) -> Lanes:
        """For an operand or a result that lies along `row`."""
        width = min(self.width, 2 * costs.TRANSPOSED_COLUMNS)
        wanted = (row, costs.TRANSPOSED_COLUMNS), (first, width)
        sizes = tuple((dim, self._size(dim, size, least=size)) for dim, size in wanted)
        return Lanes(sizes, 1, width, unrolls=_unrolls(self.nest), transposes=row)

    @property
    def _is_light(self) -> bool:
        return bool(self.nest.ordered) and self.nest.cost <= 2 and len(self.nest.body.yields) == 1

    def _vectors(self, first: int) -> int:
        """Enough to hide the latency of a step."""
        nest, machine, stride = self.nest, self.machine, self.nest.dominant.strides.get(first, 0)
        if abs(stride) > DENSE or (nest.dynamic and nest.work < _WORTH_UNROLLING):
            return 1
        is_row = first not in nest.dynamic and nest.extents[first] <= self.width
        if is_row and _unrolls(nest) and len(nest.body.yields) == 1:  # its chains overlap
            is_long = nest.count(nest.ordered) >= _LONG_ROW
            if not any(map(nest.reusing, nest.streamed)):
                return 1 if is_long else 2  # few streams are read fastest
            if is_long and self._is_light and not nest.dynamic and machine.registers > 16:
                return FEW  # they share the loads of an operand that comes from beyond L1
        if abs(stride) > 1:
            return 2
        states = 1 if machine.registers > 16 else len(nest.body.yields)
        in_flight = machine.fma_latency * machine.fma_throughput * 256 // machine.vector_bits
        return max(1, (4 if nest.cost < _HEAVY else 2) // states, in_flight * self._is_light)

    def _transposed_vectors(self, stride: int) -> int:
        """Rows that are whole pages apart share a set of the cache, which holds only a few."""
        is_aliased = stride * self.nest.dominant.itemsize % costs.PAGE_BYTES == 0
        return 2 if self._is_light and not is_aliased else 1

    def _size(self, dim: int, wanted: int, least: int = 1) -> int:
        """Along a dynamic loop that is likely short, no more than it holds, or than `least`."""
        extent, tile = self.nest.extents[dim], self.tiles.get(dim)
        if dim in self.nest.dynamic:
            wanted = min(wanted, max(floor_power_of_two(extent), least))
            return math.gcd(tile or wanted, wanted)
        if tile:
            return tile if tile <= wanted else math.gcd(tile, wanted)
        return extent if extent < 2 * wanted else wanted

    def _filled(self, lanes: Lanes, budget: int) -> Lanes:
        """With further loops, as far as the first leaves some of `budget` iterations."""
        (first,), width, strides = lanes.along_vectors, lanes.width, self.nest.dominant.strides
        for dim in self._others(first):
            count = lanes.rows * lanes.columns
            # Short rows that lie end to end fill vectors together, which no one of them would.
            adjoins = strides.get(dim) == count * strides.get(first, 0)
            may_join = not lanes.unrolled and first not in self.nest.dynamic and count % width != 0
            is_joined = may_join and (adjoins or 2 * count <= width)
            wanted = floor_power_of_two(budget // count)
            if is_joined and count < width and abs(strides.get(first, 0)) <= 1:
                wanted = max(wanted, width // math.gcd(width, count))
            if wanted > 1:
                sizes = (dim, self._size(dim, wanted)), *lanes.sizes
                lanes = Lanes(sizes, lanes.vector_rank + is_joined, width)
        return lanes

    def _others(self, first: int) -> list[int]:
        nest, dims = self.nest, [dim for dim in by_stride(self.nest) if dim != first]
        # Vectors along a loop that one operand ignores share its loads, so such loops come next.
        streamed = [
            x.strides for x in nest.reads if {first, *nest.ordered[-1:]} <= x.strides.keys()
        ]
        dims.sort(key=lambda dim: not nest.ordered or all(dim in own for own in streamed))
        # Each dynamic loop of a box doubles the code, since it needs an edge.
        longest = max(
            (d for d in dims if d in nest.dynamic), key=nest.extents.__getitem__, default=None
        )
        return [dim for dim in dims if dim not in nest.dynamic or dim == longest]


def by_stride(nest: Footprint) -> list[int]:
    """The independent loops, from the one that vectors should run along."""
    strides, last = nest.dominant.strides, nest.ordered[-1:]
    dims = sorted(nest.boxable, key=lambda dim: abs(strides.get(dim, math.inf)))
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
    if not nest.folded or nest.ordered[-1] in nest.dynamic or nest.work < 16 * _WORTH_UNROLLING:
        return False
    steps = nest.extents[nest.ordered[-1]]
    return steps <= LONGEST_CHAIN and steps * nest.cost <= _UNROLLED_COST


def _steps(nest: Footprint, box: Mapping[int, int]) -> int | None:
    """Down the columns of a wide matrix, take a few rows at a time, to read memory in order."""
    if len(nest.resumable) != 1:
        return None
    (row,), inner, strides = nest.resumable, nest.count(nest.folded), nest.dominant.strides
    columns = (d for d in nest.independent if 0 < abs(strides.get(d, 0)) < abs(strides.get(row, 0)))
    is_wide = any(box.get(dim, 1) < nest.extents[dim] for dim in columns)
    is_tall = nest.extents[row] * inner >= 4 * _ROWS_AT_ONCE
    rows = _ROWS_AT_ONCE * (2 if nest.folded else 1)  # its accumulators are twice as wide
    is_in_order = all(abs(walk.strides.get(next(reversed(box)), 0)) == 1 for walk in nest.writes)
    return max(1, rows // inner) if is_wide and is_tall and is_in_order else None
