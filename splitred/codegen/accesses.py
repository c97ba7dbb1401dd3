"""Loads, stores and prefetches, in the types that buffers hold."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from splitred.affine import Expr
from splitred.bufferise.ops import ALIGNMENT, Access, Applied, Load, Store
from splitred.codegen import transfers
from splitred.codegen.code import element, stored, vector
from splitred.codegen.elements import Address, Elements
from splitred.codegen.function import Function, Parts, part_count
from splitred.codegen.lanes import Band, Spread, Varying
from splitred.loops.ops import Prefetch


def address(f: Function, op: Access) -> Address:
    """Of the element's first part."""
    type_, offset = op.buffer.element, op.offset.results[0] * part_count(op.buffer.element)
    (spread,) = f.indices(Applied(replace(op.offset, results=(offset,)), op.address.operands))
    size, alignment = type_.part.dtype.itemsize, f.alignment(op.buffer)
    if alignment > size:
        divisor = 1 if isinstance(spread, Varying) else _divisor(f, offset, op.address)
        alignment = math.gcd(alignment, size * divisor)
    return Address(f.base(op.buffer), stored(type_), size, spread, alignment, f.module.has_masks)


def shifts(op: Access, distances: Iterable[int]) -> list[int]:
    """Of each part of the elements at some distances from the one that is accessed."""
    count = part_count(op.buffer.element)
    return [distance * count + n for distance in distances for n in range(count)]


def _divisor(f: Function, offset: Expr, address: Applied) -> int:
    """What is known to divide the part of an offset that all lanes share."""
    shared = (f.env[value.name][0] for value in address.operands[: address.map.num_dims])
    dims = [None if isinstance(x, Varying) or not x.ref.isdecimal() else int(x.ref) for x in shared]
    own = replace(address.map, results=(offset,))
    return own.fold_constants(dims, [None] * own.num_symbols).results[0].known_divisor


def _resized(f: Function, value: Spread, source: str, target: str, how: str) -> Spread:
    if source == target:
        return value
    return f.band.apply(how, [value], [source], r=lambda width: vector(target, width))


def emit_load(f: Function, op: Load) -> list[Parts]:
    type_ = op.buffer.element
    narrow = "icmp ne {t} {0}, zeroinitializer" if type_.bits == 1 else "trunc {t} {0} to {r}"
    loaded = f.preloaded.get(op.result.name)
    loaded = loaded or transfers.load(f.band, address(f, op), shifts(op, [0]))
    return [tuple(_resized(f, part, stored(type_), element(type_), narrow) for part in loaded)]


def stored_parts(f: Function, op: Store) -> list[Spread]:
    type_ = op.buffer.element
    widen = f"{'zext' if type_.bits == 1 or type_.saturates else 'sext'} {{t}} {{0}} to {{r}}"
    return [
        _resized(f, x, element(type_), stored(type_), widen) for x in f.env[op.operands[0].name]
    ]


def emit_store(f: Function, op: Store) -> None:
    transfers.store(f.band, address(f, op), shifts(op, [0]), stored_parts(f, op))


def emit_prefetch(f: Function, op: Prefetch) -> None:
    """Once for each cache line that the lanes would touch."""
    if isinstance((at := address(f, op)).offset, Varying):
        return
    band = Band(f.code, f.band.chunks) if f.band.chunks else Band.single(f.code)
    elements, line = Elements(band, at, [0]), ALIGNMENT // at.size
    for row, start, length in elements.runs(line):
        for step in range(start, start + length, line):
            pointer = elements.pointer((row, step))
            f.code.run(f"call void @llvm.prefetch(ptr {pointer}, i32 0, i32 {op.locality}, i32 1)")
