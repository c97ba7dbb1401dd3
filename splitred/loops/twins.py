"""Stages that differ only in their buffers, as a model's layers do, are compiled once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import fields, replace

from splitred.bufferise.nest import Nest, Slot
from splitred.bufferise.ops import Access, Buffer
from splitred.ir import Block, Op, Value
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import has_effect

_COMMON = {own.name for own in fields(Op)}


def fingerprint(nests: Sequence[Nest]) -> tuple[Hashable, list[Buffer]] | None:
    """What twins have in common, and their buffers in order. None if a body is not plain."""
    numbers: dict[Buffer, int] = {}

    def of_slot(slot: Slot | Value) -> Hashable:
        if isinstance(slot, Value):
            return slot
        buffer = slot.buffer
        return numbers.setdefault(buffer, len(numbers)), buffer.element, buffer.size, slot.offset

    def of_nest(nest: Nest) -> Hashable:
        slots = (tuple(map(of_slot, own)) for own in (nest.inputs, nest.inits, nest.outputs))
        folds = tuple(
            (fold.dims, fold.starts, _of_block(fold.body), *map(of_slot, fold.inputs))
            for fold in nest.folds
        )
        loops = nest.extents, nest.independent, nest.limits, nest.is_in_place
        return *loops, *slots, _of_block(nest.body), folds

    bodies = (op for x in nests for body in (x.body, *(f.body for f in x.folds)) for op in body.ops)
    if any(op.regions or isinstance(op, Access) or has_effect(op) for op in bodies):
        return None
    return tuple(map(of_nest, nests)), list(numbers)


def _of_block(block: Block) -> Hashable:
    """Its own values count by position, and those from outside by name."""
    own = [*block.args, *(result for op in block.ops for result in op.results)]
    positions: dict[Value, object] = {value: n for n, value in enumerate(own)}

    def of_op(op: Op) -> Hashable:
        attributes = (getattr(op, x.name) for x in fields(op) if x.name not in _COMMON)
        return type(op), *attributes, *(positions.get(value, value) for value in op.operands)

    yields = tuple(positions.get(value, value) for value in block.yields)
    return tuple(value.type for value in own), tuple(map(of_op, block.ops)), yields


def on_buffers(op: Op, buffers: dict[Buffer, Buffer]) -> Op:
    def moved(access: Op) -> list[Op] | None:
        if isinstance(access, Access) and access.buffer in buffers:
            return [replace(access, buffer=buffers[access.buffer])]
        return None

    return replace(op, regions=(replace_ops(op.body, moved),))
