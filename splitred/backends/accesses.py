"""Loads, stores and prefetches, in the types that buffers hold."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from splitred.backends.code import element, stored, vector
from splitred.backends.function import (
    Function,
    Parts,
    part_count,
)
from splitred.backends.lanes import Spread, Stepped, Varying
from splitred.loops.memory import ALIGNMENT
from splitred.loops.ops import (
    Access,
    Applied,
    Load,
    Prefetch,
    Store,
)


def offsets(f: Function, op: Access) -> list[Spread]:
    """Of each part of the element."""
    (offset,), count = op.offset.results, part_count(op.buffer.element)
    parts = replace(op.offset, results=tuple(offset * count + n for n in range(count)))
    return f.indices(Applied(parts, op.address.operands))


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
        loaded = [f.band.load(f.base(op.buffer), stored(type_), at) for at in offsets(f, op)]
    return [tuple(_resized(f, part, stored(type_), element(type_), narrow) for part in loaded)]


def emit_store(f: Function, op: Store) -> None:
    type_ = op.buffer.element
    widen = f"{'zext' if type_.bits == 1 else 'sext'} {{t}} {{0}} to {{r}}"
    for part, at in zip(f.env[op.operands[0].name], offsets(f, op)):
        value = _resized(f, part, element(type_), stored(type_), widen)
        f.band.store(f.base(op.buffer), stored(type_), at, value)


def emit_prefetch(f: Function, op: Prefetch) -> None:
    """Once for each cache line that the lanes would touch."""
    offset, scalar = offsets(f, op)[0], stored(op.buffer.element)
    if isinstance(offset, Varying):
        return
    steps = offset.steps if isinstance(offset, Stepped) else np.zeros(1, int)
    per_line = ALIGNMENT // op.buffer.element.part.dtype.itemsize
    first = f.band.pointer(f.base(op.buffer), scalar, offset.ref)
    last = -math.inf
    for step in np.unique(steps).tolist():
        if step >= last + per_line:
            pointer, last = f.band.pointer(first, scalar, str(step)), step
            f.code.run(f"call void @llvm.prefetch(ptr {pointer}, i32 0, i32 {op.locality}, i32 1)")
