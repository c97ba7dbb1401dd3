"""Finds the powers whose exponent is a constant, however the exporter passed it in."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from splitred.ir import Array, Block, Constant, GenericOp, Op, ScalarOp, Value
from splitred.ir.arithmetic import signed
from splitred.ir.tensor_ops import VIEWS
from splitred.ir.traversal import walk

_POWERS = ("math.powf", "math.fpowi", "math.ipowi")


def constant_exponents(block: Block) -> dict[str, float]:
    """The exponent of each such power, by the name of its result."""
    powers = [op for op in walk(block.ops) if isinstance(op, ScalarOp) and op.name in _POWERS]
    known: dict[Value, Array] = {}
    if powers:
        with np.errstate(all="ignore"):
            _propagate(block.ops, known)
    return {
        op.result.name: _number(known[op.operands[1]], op.operands[1])
        for op in powers
        if op.operands[1] in known
    }


def _number(element: Array, value: Value) -> float:
    type_ = value.type.element
    return int(signed(element, type_)[0]) if type_.is_integer else float(element[0])


def _propagate(ops: Iterable[Op], known: dict[Value, Array]) -> None:
    """Learn the scalars that are constant, and the tensors that hold one constant throughout."""
    for op in ops:
        if isinstance(op, Constant) and op.is_splat:
            known[op.result] = op.elements
        elif isinstance(op, VIEWS) and op.operands[0] in known:
            known[op.result] = known[op.operands[0]]
        elif isinstance(op, ScalarOp) and op.definition.signature.syntax == "cast":
            if all(operand in known for operand in op.operands):
                known[op.result] = op.function(*(known[operand] for operand in op.operands))
        elif isinstance(op, GenericOp):
            known.update((arg, known[x]) for arg, x in zip(op.body.args, op.inputs) if x in known)
            _propagate(op.body.ops, known)
            for result, value, map_ in zip(op.results, op.body.yields, op.output_maps):
                if value in known and map_.is_identity:  # so every element is written
                    known[result] = known[value]
        else:
            for region in op.regions:
                _propagate(region.ops, known)
