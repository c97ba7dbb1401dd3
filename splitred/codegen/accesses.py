"""Loads, stores and prefetches, in the types that buffers hold."""

from __future__ import annotations

import math
from dataclasses import replace

from splitred.affine import Expr
from splitred.bufferise.ops import ALIGNMENT, Access, Applied, Load, Store
from splitred.codegen.code import element, stored, vector
from splitred.codegen.function import Function, Parts, part_count
from splitred.codegen.lanes import Address, Spread, Stepped, Varying
from splitred.loops.ops import Prefetch


def addresses(f: Function, op: Access) -> list[Address]:
    """Of each part of the element."""
    type_, operands = op.buffer.element, op.address.operands
    (offset,), count = op.offset.results, part_count(type_)
    size, base = type_.part.dtype.itemsize, f.base(op.buffer)
    parts = replace(op.offset, results=tuple(offset * count + n for n in range(count)))
    found = []
    for part, spread in zip(parts.results, f.indices(Applied(parts, operands))):
        alignment = f.alignment(op.buffer)
        if alignment > size:
            divisor = 1 if isinstance(spread, Varying) else _divisor(f, part, op.address)
            alignment = math.gcd(alignment, size * divisor)
        found.append(Address(base, stored(type_), size, spread, alignment))
    return found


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
    if op.result.name in f.preloaded:
        loaded = [f.preloaded[op.result.name]]
    else:
        loaded = [f.band.load(at) for at in addresses(f, op)]
    return [tuple(_resized(f, part, stored(type_), element(type_), narrow) for part in loaded)]


def stored_parts(f: Function, op: Store) -> list[Spread]:
    type_ = op.buffer.element
    widen = f"{'zext' if type_.bits == 1 or type_.saturates else 'sext'} {{t}} {{0}} to {{r}}"
    return [
        _resized(f, x, element(type_), stored(type_), widen) for x in f.env[op.operands[0].name]
    ]


def emit_store(f: Function, op: Store) -> None:
    for at, value in zip(addresses(f, op), stored_parts(f, op)):
        f.band.store(at, value)


def emit_prefetch(f: Function, op: Prefetch) -> None:
    """Once for each cache line that the lanes would touch."""
    at = addresses(f, op)[0]
    if isinstance(offset := at.offset, Varying):
        return
    steps, scaled = (offset.steps, offset.scaled) if isinstance(offset, Stepped) else ([0], ())
    places = {(*(own[n] for own, _ in scaled), step): n for n, step in enumerate(steps)}
    row, reached = None, -math.inf
    for (*factors, step), lane in sorted(places.items()):
        if factors != row or step >= reached:
            row, reached = factors, step + ALIGNMENT // at.size
            pointer = f.band.stepped(f.band.near(at, lane), step)
            f.code.run(f"call void @llvm.prefetch(ptr {pointer}, i32 0, i32 {op.locality}, i32 1)")
