"""The box that a contraction keeps in registers, and which operands are packed to suit it.

Many boxes are proposed, and `costs.py` picks among them. Vectors may run along any independent
loop, or along several short ones at once.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product

from splitred.ir.footprint import Footprint, Walk
from splitred.layouts import DENSE
from splitred.schedule.cpu import costs
from splitred.schedule.cpu.box import Lanes
from splitred.schedule.cpu.machine import Machine

_MOST_VECTORS, _MOST_ROWS = 7, 16
_MOST_UNROLLED = 96  # vector steps
_MOST_LOOPS = 3  # along one vector
_COPY = 2  # cycles to put a vector into a packed block, which is often in L2

_Sizes = tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Operand:
    """A or B: the inputs that it is computed from, largest first, and the ops that compute it."""

    walks: tuple[Walk, ...]
    dims: frozenset[int]  # the loops that move it
    ops: int

    @property
    def parts(self) -> int:
        return max((walk.parts for walk in self.walks), default=1)


@dataclass(frozen=True)
class RegisterTile:
    lanes: Lanes
    packed: tuple[Operand, ...]
    cycles: float


def register_tile(
    nest: Footprint, operands: Sequence[Operand], machine: Machine, states: int, ops: int
) -> RegisterTile:
    """Each step runs `ops` instructions where the operands meet, for `states` accumulators."""
    room, width = machine.registers - (1 if ops == 1 else 4), machine.width(nest.itemsize)
    parts = max(walk.parts for walk in nest.reads)
    tiles = list[RegisterTile]()
    for along in dict.fromkeys(_vector_shapes(nest, width)):
        (last, size), row = along[0], Lanes(along, len(along), width)
        row = replace(row, spans=last) if nest.extents[last] <= size else row
        most = (room - row.vectors * parts) // (row.vectors * states * parts)
        if most < 1 and row.vectors > 1:
            continue
        packings = {x: _packing_cycles(nest, x, row, machine) for x in operands}
        for unrolled in _unrollings(nest, row, max(1, most)):
            tiles += _priced(
                nest, _completed(nest, unrolled, row, machine.registers), packings, machine, ops
            )
    return min(tiles, key=lambda tile: tile.cycles)


def _priced(
    nest: Footprint, lanes: Lanes, packings: dict[Operand, float], machine: Machine, ops: int
) -> Iterator[RegisterTile]:
    def may_gain(x: Operand) -> bool:
        direct, packed = (
            [costs.transfer(nest, walk, lanes) for walk in x.walks],
            [costs.as_packed(walk, lanes) for walk in x.walks],
        )
        return bool(x.ops) or direct != packed

    for choice in product(*([(), (x,)] if may_gain(x) else [()] for x in packings)):
        packed = sum(choice, ())
        direct = [x for x in packings if x not in packed]
        own = (
            lanes
            if any(_reads_rows(nest, x, lanes) for x in direct)
            else replace(lanes, strip=None)
        )
        shares = (
            x.ops / math.prod(lanes.size(d) for d in lanes.unrolled if d not in x.dims)
            for x in direct
        )
        walks = [walk for x in packed for walk in x.walks]
        total = costs.cycles(nest, own, machine, ops + sum(shares), walks)
        yield RegisterTile(own, packed, total + sum(packings[x] for x in packed))


def _vector_shapes(nest: Footprint, width: int) -> Iterator[_Sizes]:
    """Along one loop; or along whole short ones, and the next, as some array is laid out."""
    chains = [[dim] for dim in nest.boxable]
    for walk in (nest.writes[0], *nest.streamed):
        strides = sorted((abs(n), dim) for dim, n in walk.strides.items())
        order = [dim for _, dim in strides if dim in nest.boxable]
        for count in range(1, min(_MOST_LOOPS, len(order))):
            row = nest.count(order[:count])
            if order[count - 1] in nest.dynamic or not row % width or row > 4 * width:
                break
            chains.append(order[: count + 1])
    for *inner, last in chains:
        whole = tuple((dim, nest.extents[dim]) for dim in inner[::-1])
        for vectors in range(1, (_MOST_VECTORS if inner else 4) + 1):
            size = vectors * width // nest.count(inner)
            if size > 1:
                yield (
                    (last, size if last in nest.dynamic else min(size, nest.extents[last])),
                    *whole,
                )


def _unrollings(nest: Footprint, row: Lanes, most: int) -> Iterator[_Sizes]:
    """Of at most two loops, into at most `most` rows."""
    dims = [dim for dim in nest.boxable if dim not in row.along_vectors]

    def sizes(dim: int, limit: int) -> set[int]:
        extent, limit = nest.extents[dim], min(limit, _MOST_ROWS)
        if dim in nest.dynamic:
            return {min(limit, 8), min(limit, 4)} - {0, 1}
        return {-(-extent // -(-extent // own)) for own in (limit, min(limit, 8)) if own} - {1}

    yield ()
    yield from (((dim, size),) for dim in dims for size in sizes(dim, most))
    for outer, inner in permutations(dims, 2):
        if inner not in nest.dynamic:  # each dynamic loop doubles the code, for its edge
            for size in sizes(inner, min(most // 2, 7)):
                limit = (most - size) // size if row.vectors == 1 else most // size
                yield from (((outer, n), (inner, size)) for n in sizes(outer, min(limit, 4)))


def _completed(nest: Footprint, unrolled: _Sizes, row: Lanes, registers: int) -> Lanes:
    """With what it takes to transpose the result, or an operand that is read in place."""
    strides, lanes = nest.writes[0].strides, replace(row, sizes=(*unrolled, *row.sizes))
    stored = next((dim for dim, _ in unrolled if strides.get(dim) == 1), None)
    is_small = lanes.vectors == 1 and nest.ordered[-1] not in nest.dynamic
    last, tile = nest.ordered[-1], lanes.rows * lanes.vectors
    # In a loop, LLVM would keep what the steps share in registers, and spill a large tile for that.
    has_room = len(nest.ordered) == 1 or 2 * tile <= registers
    unrolls = last not in nest.dynamic and has_room and nest.extents[last] * tile <= _MOST_UNROLLED
    return replace(
        lanes,
        unrolls=unrolls,
        strip=costs.TRANSPOSED_COLUMNS if is_small else None,
        transposes=stored,
    )


def _reads_rows(nest: Footprint, operand: Operand, lanes: Lanes) -> bool:
    return any(
        costs.is_near(walk, nest.ordered[-1]) and walk.strides.keys() & set(lanes.along_vectors)
        for walk in operand.walks
    )


def copy_lanes(nest: Footprint, operand: Operand, box: Lanes, along: Sequence[int]) -> Lanes:
    """The box in which an operand is packed. Its vectors run `along` some loops of `box`.

    If the source lies along another loop, the box takes some of that too, and transposes.
    """
    strides, panel = (
        operand.walks[0].strides if operand.walks else {},
        [(d, box.size(d)) for d in along],
    )
    row = min(strides, key=lambda dim: (nest.extents[dim] == 1, abs(strides[dim])), default=None)
    if row is None or row in along or abs(strides[row]) > DENSE or nest.extents[row] == 1:
        return Lanes(tuple(panel), len(panel), box.width)
    if len(panel) == 1 and panel[0][1] % box.width == 0:
        panel = [(along[0], box.width)]
    is_short = row not in nest.dynamic and nest.extents[row] < 2 * costs.TRANSPOSED_COLUMNS
    size = (
        box.size(row)
        if box.size(row) > 1
        else nest.extents[row]
        if is_short
        else costs.TRANSPOSED_COLUMNS
    )
    return Lanes(((row, size), *panel), len(panel), box.width, transposes=row)


def _packing_cycles(nest: Footprint, operand: Operand, row: Lanes, machine: Machine) -> float:
    along = [dim for dim in row.along_vectors if dim in operand.dims]
    elements = nest.count(operand.dims)
    if not along:
        return elements / row.width * (_COPY + operand.ops / machine.fma_throughput)
    lanes = copy_lanes(nest, operand, row, along)
    reads = sum(sum(costs.transfer(nest, walk, lanes)) for walk in operand.walks)
    vectors = lanes.rows * lanes.vectors
    box = reads + vectors * (_COPY + operand.ops / machine.fma_throughput) + 4
    return elements / (lanes.rows * lanes.columns) * box
