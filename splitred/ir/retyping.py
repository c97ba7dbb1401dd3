"""Running a block in other types, to accumulate wider or to keep rounding out of a test."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from splitred.ir.arithmetic import round_to, signed, wrap
from splitred.ir.builder import Builder
from splitred.ir.copier import Copier
from splitred.ir.core import Block, Op
from splitred.ir.scalar_ops import Constant, ScalarOp
from splitred.ir.types import F64, Array, ScalarType, Type, Value, scalar_type

Retyping = Callable[[ScalarType], ScalarType]


def to_double(type_: ScalarType) -> ScalarType:
    return {"float": F64, "complex": scalar_type("complex<f64>")}.get(type_.kind, type_)


def convert(array: Array, source: ScalarType, target: ScalarType) -> Array:
    if source is target:
        return array
    return wrap(signed(array, source), target) if source.is_integer else round_to(array, target)


def retyped(block: Block, retype: Retyping) -> Block:
    return Retyper(retype).block(Builder(), block)


@dataclass
class Retyper(Copier):
    """Replaces each element type. Scalar ops are named afresh, and equal constants are shared."""

    retype: Retyping

    def new_type(self, type_: Type) -> Type:
        return type_.with_element(self.retype(type_.element))

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        if not isinstance(op, Constant | ScalarOp):
            return super().rewrite(b, op)
        type_ = self.new_type(op.result.type)
        if isinstance(op, Constant):
            with np.errstate(all="ignore"):
                data = convert(op.elements, op.result.type.element, type_.element)
            return [b.constant(np.asarray(data).tobytes(), type_)]
        name, operands, target = op.name, [self[value] for value in op.operands], type_.element
        if name in ("arith.extf", "arith.truncf"):
            if (source := operands[0].type.element) is target:
                return operands
            name = "arith.extf" if target.bits > source.bits else "arith.truncf"
        return [b.scalar(name, *operands, to=target, predicate=op.predicate, flags=op.flags)]
