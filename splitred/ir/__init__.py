"""In: operands and types. Out: ops, blocks and a `Program`, frozen and valid once constructed."""

from splitred.ir.builder import Builder, Names
from splitred.ir.control_ops import Call, For, Function, If, Opaque, While
from splitred.ir.core import Block, Op
from splitred.ir.generic import GenericOp, IteratorType
from splitred.ir.program import Program
from splitred.ir.scalar_ops import AffineApply, Assert, Constant, LoopIndex, ScalarOp
from splitred.ir.tensor_ops import (
    Cast,
    CollapseShape,
    Empty,
    ExpandShape,
    Extent,
    Extract,
    ExtractSlice,
    Insert,
    InsertSlice,
)
from splitred.ir.types import (
    BF16,
    F16,
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    INDEX,
    Array,
    ScalarType,
    Shape,
    Size,
    TensorType,
    Type,
    Value,
    integer_type,
    scalar_type,
)

__all__ = [
    "BF16", "F16", "F32", "F64", "I1", "I8", "I16", "I32", "I64", "INDEX", "AffineApply", "Array",
    "Assert", "Block", "Builder", "Call", "Cast", "CollapseShape", "Constant", "Empty",
    "ExpandShape", "Extent", "Extract", "ExtractSlice", "For", "Function", "GenericOp", "If",
    "Insert", "InsertSlice", "IteratorType", "LoopIndex", "Names", "Op", "Opaque", "Program",
    "ScalarOp", "ScalarType", "Shape", "Size", "TensorType", "Type", "Value", "While",
    "integer_type", "scalar_type",
]  # fmt: skip
