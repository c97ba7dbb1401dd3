"""The blocks of a contraction: so small that they stay in the caches, and shared among threads."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from splitred.bufferise.nest import Nest
from splitred.forking import cached_property
from splitred.ir.footprint import Footprint, ceil_power_of_two
from splitred.schedule.cpu.box import Lanes
from splitred.schedule.cpu.cuts import TASKS_PER_THREAD, cut_in_turn, piece
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.prefetch import AHEAD
from splitred.schedule.cpu.register_tiles import Operand
from splitred.schedule.cpu.tile_model import cache_tiles, long_tiles
from splitred.sizes import Extent, ceildiv, estimate, maximum, minimum, most

_LONG_K = 128
_STREAMS = 16  # rows of a large operand that are read side by side; prefetchers follow so many


def passes(nest: Footprint, operand: Operand, lanes: Lanes) -> float:
    """How many boxes read each of its elements."""
    others = (dim for dim in nest.independent if dim not in operand.dims)
    return math.prod(nest.extents[dim] / lanes.size(dim) for dim in others)


def step_bytes(nest: Footprint, operand: Operand) -> int:
    """How far the innermost ordered loop moves it."""
    steps = (abs(walk.strides.get(nest.ordered[-1], 0)) * walk.itemsize for walk in operand.walks)
    return max(steps, default=0)


def lies_along_k(nest: Footprint, operand: Operand) -> bool:
    return step_bytes(nest, operand) <= 2 * nest.itemsize


@dataclass(frozen=True)
class Blocking:
    whole: Nest
    machine: Machine
    lanes: Lanes
    a: Operand
    b: Operand
    copies: Mapping[Operand, Lanes]  # the box in which an operand is packed, if it is

    @property
    def nest(self) -> Footprint:
        return self.whole.footprint

    @cached_property
    def order(self) -> list[int]:
        """As the result is laid out; but if K is long, so that A's rows stay in L1."""
        nest, own_b = self.nest, self.b.dims - self.a.dims
        dims = nest.outer_to_inner(nest.independent)
        is_free = nest.count(nest.ordered) >= _LONG_K and dims[-1] in self.lanes.along_vectors
        return sorted(dims, key=own_b.__contains__) if is_free else dims

    def own(self, operand: Operand) -> list[int]:
        """The independent loops that move only this operand, outermost first."""
        other = self.b if operand is self.a else self.a
        return [dim for dim in self.order if dim in operand.dims - other.dims]

    def unit(self, dim: int) -> int:
        """A block holds whole boxes, of the kernel and of the copies."""
        return math.lcm(*(box.size(dim) for box in (self.lanes, *self.copies.values())))

    def _bytes(self, operand: Operand, count: int) -> int:
        return count * self.nest.itemsize * operand.parts

    @cached_property
    def depth(self) -> dict[int, int]:
        """Along the ordered loops. The inner ones go whole into a block while they fit."""
        nest, blocks, length = self.nest, dict[int, int](), self._steps()
        for dim in reversed(nest.ordered):
            extent, unit = (
                nest.extents[dim],
                self.unit(dim) if blocks else math.lcm(self.unit(dim), self.lanes.strip or 1),
            )
            if dim in nest.folded:
                blocks[dim] = most(self.whole.extents[dim])
            elif dim in nest.dynamic:
                blocks[dim] = max(1, min(length, ceil_power_of_two(extent)) // unit) * unit
            else:
                blocks[dim] = min(extent, estimate(_blocked(extent, unit, length, 1)[0]))
            length = max(1, length // blocks[dim]) if blocks[dim] >= extent else 1
        return dict(reversed(blocks.items()))

    def _steps(self) -> int:
        """In a block of K."""
        nest, lanes, l2 = self.nest, self.lanes, self.machine.l2.size
        for x in {self.a, self.b} - self.copies.keys():
            box = self._bytes(x, math.prod(map(lanes.size, x.dims)))
            is_wide = step_bytes(nest, x) > max(AHEAD // 2, 2 * box)
            if is_wide and self._bytes(x, nest.count(x.dims)) > l2:
                return _STREAMS
        is_transposed = self.a in self.copies and not lies_along_k(nest, self.a)
        model, size = cache_tiles if is_transposed else long_tiles, self._bytes(self.b, 1)
        length = model(self.machine, size, min(lanes.rows, 8), lanes.columns).kc
        return max(1, min(length, l2 // (2 * lanes.columns * size)))

    def blocks(self, threads: Extent) -> dict[int, tuple[Extent, Extent]]:
        """Along each independent loop: the size of a block, and the blocks in one task."""
        limits, cuts, extents = self._limits(), self._cuts(threads), self.whole.extents
        return {d: _blocked(extents[d], self.unit(d), limits.get(d), cuts[d]) for d in self.order}

    def _limits(self) -> dict[int, int]:
        """An operand that is packed, or read again for each box of the other, stays in a cache."""
        nest, a, b, machine = self.nest, self.a, self.b, self.machine
        own_a, own_b, depth = self.own(a), self.own(b), math.prod(self.depth.values())
        batch = [dim for dim in self.order if dim not in own_a + own_b]
        limits = {dim: self.unit(dim) for dim in batch if self.copies}
        is_a_small = self._bytes(a, nest.count(own_a) * depth) <= machine.l2.size // 8
        is_brief = is_a_small and b in self.copies and a not in self.copies
        limits |= self._filling(b, machine.l1.size // 2 if is_brief else 5 * machine.l2.size // 8)
        is_a_outer = self.order.index(own_a[0]) < self.order.index(own_b[0])
        if a in self.copies or not is_a_outer:
            is_streamed = is_a_outer and lies_along_k(nest, a) and not own_a[1:]
            limits |= self._filling(a, 0 if is_streamed else machine.l2.size // 4)
        return limits

    def _filling(self, operand: Operand, size: int) -> dict[int, int]:
        """Along its own loops, a block of about `size` bytes. It has one box at least."""
        nest, dims, limits = self.nest, self.own(operand), {}
        count = math.prod(
            self.depth.get(dim) or self.unit(dim) for dim in operand.dims if nest.extents[dim] > 1
        )
        room = max(1, size // self._bytes(operand, count))
        for dim in dims[::-1]:
            needed = -(-nest.extents[dim] // self.unit(dim)) * (2 if dim in nest.dynamic else 1)
            limits[dim] = self.unit(dim) * (room if dim == dims[0] else min(room, needed))
            room = max(1, room // needed)
        return limits

    def _cuts(self, threads: Extent) -> dict[int, Extent]:
        """Into how many tasks each loop is cut. Tasks each fetch and pack what they share."""
        most_threads = self.machine.threads

        def cut(dims: Iterable[int], wanted: Extent) -> tuple[dict[int, Extent], Extent]:
            return cut_in_turn(self.whole, {dim: self.unit(dim) for dim in dims}, wanted)

        def price(x: Operand) -> int:
            return self.nest.count(x.dims) * (3 if x in self.copies else 1)

        small, large = sorted((self.a, self.b), key=price)
        first = next(dim for dim in self.order if dim in self.own(small) + self.own(large))
        if first in small.dims and price(large) < self.nest.count(self.nest.independent) // 8:
            small, large = large, small  # writing the result matters most, so its rows stay whole
        batch = [dim for dim in self.order if dim not in self.own(small) + self.own(large)]
        cuts, wanted = cut(
            batch, minimum(TASKS_PER_THREAD * threads, 1 + (threads - 1) * 2 * TASKS_PER_THREAD)
        )
        moved = price(large) + self.nest.count(self.nest.independent)
        if 8 * TASKS_PER_THREAD * price(small) > moved:
            wanted = minimum(wanted, threads)
        divisors = [n for n in range(1, most_threads + 1) if most_threads % n == 0]
        across = min(
            divisors,
            key=lambda n: n * max(price(large), moved // 8) + most_threads // n * price(small),
        )
        down, left = cut(self.own(large), ceildiv(wanted, across))
        return cuts | down | cut(self.own(small), minimum(wanted, left * across))[0]


def _blocked(extent: Extent, unit: int, limit: int | None, cuts: Extent) -> tuple[Extent, Extent]:
    """The size of equal blocks of whole units, and how many go into each of `cuts` tasks."""
    if limit is None:
        return piece(extent, unit, cuts), 1
    units, room = ceildiv(extent, unit), max(1, limit // unit)
    repeats = maximum(1, ceildiv(units, cuts * room))
    return maximum(1, minimum(room, ceildiv(units, cuts * repeats))) * unit, repeats
