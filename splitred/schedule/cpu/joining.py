"""Two independent loops become one where they walk every buffer as one. Vectors then fill up."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from itertools import permutations

from splitred.affine import Const, Dim, Expr, Symbol
from splitred.bufferise.nest import Nest, Slot
from splitred.ir.generic import indexed_loops
from splitred.schedule.cpu.machine import Machine

_ENOUGH_VECTORS = 8  # in a row, whose edge then wastes little


def joined(nest: Nest, machine: Machine, apart: Container[int] = ()) -> Nest:
    """The inner loop takes over the outer one's iterations. Loops in `apart` are left alone."""
    shape, bodies = nest.footprint, (nest.body, *(fold.body for fold in nest.folds))
    indexed = {dim for body in bodies for dim in indexed_loops(body)}
    dims = [dim for dim in shape.independent if dim not in apart and dim not in indexed]
    width = machine.width(shape.itemsize)
    for outer, inner in permutations(dims, 2):
        extent = shape.extents[inner]
        is_short = inner in shape.dynamic or (
            extent % (4 * width) and extent < _ENOUGH_VECTORS * width
        )
        if is_short and (found := _joined(nest, outer, inner)):
            return joined(found, machine, apart)
    return nest


def _joined(nest: Nest, outer: int, inner: int) -> Nest | None:
    extent = nest.extents[inner]
    for form in (nest.strides(slot.offset) for slot in nest.slots):
        if not form or form.strides.get(outer, 0) != form.strides.get(inner, 0) * extent:
            return None
    symbols: dict[object, Expr] = {size: Symbol(n) for n, size in nest.sizes.items()}
    count = Const(extent) if isinstance(extent, int) else symbols.get(extent)
    limits = list(nest.limits)
    for n, limit in enumerate(limits):
        if limit.used_dims & {outer, inner}:
            form = nest.strides(limit)
            if not form or not count or inner in form.strides or form.strides[outer] != -1:
                return None
            # So many rows are within the limit, each of `count` iterations.
            limits[n] = (limit.replace({Dim(outer): Const(0)}) + 1) * count - 1 - Dim(inner)
    extents = list(nest.extents)
    extents[outer], extents[inner] = 1, extents[outer] * extent

    def moved(slot: Slot) -> Slot:
        return replace(slot, offset=slot.offset.replace({Dim(outer): Const(0)}))

    return replace(nest.with_slots(moved), extents=tuple(extents), limits=tuple(limits))
