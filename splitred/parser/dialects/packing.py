"""`linalg.pack` and `linalg.unpack`, as a padding, a reshape and a transposition."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from splitred.affine import AffineMap, Dim
from splitred.ir import Builder, Op, Value
from splitred.ir.core import require_tensor, static_part
from splitred.ir.generic import PARALLEL
from splitred.parser.dialects.tensor import finish
from splitred.parser.formats import mixed_list
from splitred.parser.record import OpDef, Record
from splitred.parser.types import parse_type

if TYPE_CHECKING:
    from splitred.parser.reader import Reader

Axes = Sequence[Sequence[int]]  # for each plain axis, the packed ones: the tile's, then in the tile


def _syntax(reader: Reader, record: Record) -> None:
    source, tiles = reader.name(), list[int]()
    padding = reader.operand_group("padding_value")
    reader.assignments(record, "outer_dims_perm", "inner_dims_pos")
    reader.expect("inner_tiles")
    reader.expect("=")
    record.attributes["static_inner_tiles"] = mixed_list(reader, "[", tiles)
    reader.expect("into")
    destination = reader.name()
    reader.attributes(record)
    reader.expect(":")
    first = reader.use(source, parse_type(reader))
    reader.expect("->")
    record.result_types = (parse_type(reader),)
    second = reader.use(destination, record.result_types[0])
    record.operands = (first, second, *padding, *map(reader.use, tiles))


def _axes(record: Record, plain: Value, packed: Value) -> Axes:
    """The tiles' sizes are not needed, since the packed tensor has them as extents."""
    record.require_counts(None, 1)
    rank, tiled = (
        len(require_tensor("each operand", [plain]).shape),
        record.integers("inner_dims_pos"),
    )
    given = record.integers("outer_dims_perm") if "outer_dims_perm" in record.attributes else ()
    order = [*(given or range(rank)), *tiled]
    is_order = sorted(order[:rank]) == list(range(rank)) and len(order) == rank + len(tiled)
    fits = len(set(tiled) & set(range(rank))) == len(tiled) and len(packed.type.shape) == len(order)
    if not is_order or not fits:
        raise record.fault(f"cannot relate {plain.type} to {packed.type}")
    return [[at for at, own in enumerate(order) if own == axis] for axis in range(rank)]


def _transposed(b: Builder, record: Record, source: Value, init: Value, axes: Axes) -> Value:
    order = [at for own in axes for at in own]
    maps = [AffineMap.of(len(order), *map(Dim, order)), AffineMap.identity(len(order))]
    maps = maps if record.name == "linalg.pack" else maps[::-1]
    loops = [PARALLEL] * len(order)
    return b.generic([source], [init], maps, loops, lambda _, a: a[:1], "tiles", record.name).result


def _pack(reader: Reader, record: Record) -> list[Op]:
    count = len(record.operands) - record.sizes("static_inner_tiles").count(None)
    if count not in (2, 3):
        raise record.fault("needs a source and a destination")
    b, (source, init, *padding) = reader.builder(record), record.operands[:count]
    axes = _axes(record, source, init)
    parts = [[b.extent(init, at) for at in own] for own in axes]
    if padding:
        sizes = [b.affine(operator.mul, *part) if part[1:] else part[0] for part in parts]
        if static_part(sizes) != source.type.shape or None in source.type.shape:
            filled = b.fill(padding[0], b.empty(sizes, source.type.element))
            source = b.insert_slice(source, filled, [0] * len(sizes))
    return finish(b, record, _transposed(b, record, b.expand(source, parts), init, axes))


def _unpack(reader: Reader, record: Record) -> list[Op]:
    record.require_counts(2 + record.sizes("static_inner_tiles").count(None), 1)
    b, (source, init, *_) = reader.builder(record), record.operands
    axes = _axes(record, init, source)
    empty = b.empty([b.extent(source, at) for own in axes for at in own], source.type.element)
    tiles, positions = (
        _transposed(b, record, source, empty, axes),
        iter(range(len(empty.type.shape))),
    )
    padded = b.collapse(tiles, tuple(tuple(next(positions) for _ in own) for own in axes))
    return finish(b, record, b.slice(padded, [0] * len(axes), b.sizes(init)))


OPS = {
    "linalg.pack": OpDef(_syntax, _pack, varies=True),
    "linalg.unpack": OpDef(_syntax, _unpack, varies=True),
}
