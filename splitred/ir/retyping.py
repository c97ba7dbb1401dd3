"""Running a scalar block in other types, to accumulate wider or to keep rounding out of a test."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from splitred.ir.arithmetic import round_to, signed, wrap
from splitred.ir.builder import Builder
from splitred.ir.core import Block
from splitred.ir.scalar_ops import Constant, ScalarOp
from splitred.ir.types import F64, Array, ScalarType, Value, scalar_type

Retyping = Callable[[ScalarType], ScalarType]


def to_double(type_: ScalarType) -> ScalarType:
    return {"float": F64, "complex": scalar_type("complex<f64>")}.get(type_.kind, type_)


def convert(array: Array, source: ScalarType, target: ScalarType) -> Array:
    if source is target:
        return array
    return wrap(signed(array, source), target) if source.is_integer else round_to(array, target)


def retyped(block: Block, retype: Retyping) -> Block:
    """A block of scalar ops and constants, with each type replaced."""

    def build(b: Builder, args: tuple[Value, ...]) -> list[Value]:
        new = dict(zip([arg.name for arg in block.args], args))
        for op in block.ops:
            source, target = op.result.type.element, retype(op.result.type.element)
            operands = [new[value.name] for value in op.operands]
            if isinstance(op, Constant):
                data = np.asarray(convert(op.elements, source, target)).tobytes()
                new[op.result.name] = b.constant(data, target)
            elif isinstance(op, ScalarOp):
                new[op.result.name] = _apply(b, op, operands, target)
        return [new[value.name] for value in block.yields]

    return Builder().block([(arg.name, retype(arg.type.element)) for arg in block.args], build)


def _apply(b: Builder, op: ScalarOp, operands: list[Value], target: ScalarType) -> Value:
    if op.name not in ("arith.extf", "arith.truncf"):
        return b.scalar(op.name, *operands, to=target, predicate=op.predicate, flags=op.flags)
    source = operands[0].type.element
    if source is target:
        return operands[0]
    return b.scalar(
        "arith.extf" if target.bits > source.bits else "arith.truncf", *operands, to=target
    )
