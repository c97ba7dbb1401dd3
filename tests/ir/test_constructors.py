"""An op that breaks a rule of MLIR cannot be constructed."""

from dataclasses import replace

import pytest

from splitred.affine import AffineMap, Dim
from splitred.errors import InvalidProgram
from splitred.ir import (
    F32,
    F64,
    I1,
    I32,
    INDEX,
    AffineApply,
    Assert,
    Block,
    Cast,
    CollapseShape,
    Constant,
    Empty,
    ExpandShape,
    Extent,
    Extract,
    ExtractSlice,
    For,
    GenericOp,
    If,
    Insert,
    InsertSlice,
    LoopIndex,
    Program,
    ScalarOp,
    TensorType,
    Value,
)
from tests.support.mlir import mlir_opt, needs_mlir

D0, D1 = Dim(0), Dim(1)
X, N, BIT = Value("x", F32), Value("n", INDEX), Value("bit", I1)


def tensor(*shape, element=F32):
    name = "_".join(["t", *map(str, shape), str(element)])
    return Value(name, TensorType(shape, element))


def result(like):
    return (Value("r", like.type if isinstance(like, Value) else like),)


def summing(*ops, yields=X):
    return (Block((Value("in", F32), Value("out", F32)), ops, (yields,)),)


def maps(*results):
    return tuple(AffineMap.of(2, *each) for each in results)


ADD = ScalarOp((X, X), result(F32), "arith.addf")
COMPARE = ScalarOp((X, X), result(I1), "arith.cmpf", "olt")
CONSTANT = Constant((), result(tensor(3)), bytes(12))
APPLY = AffineApply((N, N), result(INDEX), AffineMap.of(2, D0 + D1))
ASSERT = Assert((BIT,), (), "no")
EMPTY = Empty((N,), result(tensor(None, 2)))
EXTENT = Extent((tensor(4), N), result(INDEX))
CAST = Cast((tensor(4),), result(tensor(None)))
EXTRACT = Extract((tensor(4), N), result(F32))
INSERT = Insert((X, tensor(4), N), result(tensor(4)))
SLICE = ExtractSlice((tensor(4, 6),), result(tensor(3)), (2, 1), (1, 3), (1, 2))
UPDATE = InsertSlice((tensor(2), tensor(4), N), result(tensor(4)), (None,), (2,), (1,))
EXPAND = ExpandShape((tensor(6),), result(tensor(2, 3)), ((0, 1),))
COLLAPSE = CollapseShape((tensor(2, 3),), result(tensor(6)), ((0, 1),))
STEP = Block((Value("i", INDEX), Value("sum", F32)), (), (X,))
FOR = For((N, N, N, X), result(F32), regions=(STEP,))
IF = If((BIT,), result(F32), regions=(Block((), (), (X,)),) * 2)
SUM = GenericOp(
    (tensor(4, 6), tensor(4)),
    result(tensor(4)),
    maps((D0, D1), (D0,)),
    ("parallel", "reduction"),
    1,
    regions=summing(),
)

# A valid op, one change, and what the error says of it.
FAULTS = [
    (ADD, {"name": "arith.plus"}, "not a scalar op"),
    (ADD, {"operands": (X,)}, "expects 2 operand"),
    (ADD, {"operands": (X, N)}, r"not \[f32, index\] -> f32"),
    (ADD, {"operands": (tensor(4),) * 2}, "of one float type"),
    (ADD, {"results": result(F64)}, "-> f64"),
    (ADD, {"results": ()}, "one result"),
    (ADD, {"predicate": "olt"}, "no predicate olt"),
    (ADD, {"flags": frozenset({"nsw"})}, "does not take the flags"),
    (COMPARE, {"predicate": "slt"}, "no predicate slt"),
    (COMPARE, {"predicate": None}, "no predicate"),
    (CONSTANT, {"data": bytes(8)}, "8 bytes of data do not fill"),
    (CONSTANT, {"results": result(tensor(None))}, "cannot have the type"),
    (CONSTANT, {"operands": (X,)}, "one result only"),
    (APPLY, {"operands": (N,)}, "the operands of affine.apply"),
    (APPLY, {"map": AffineMap.identity(2)}, "a map with 2 results"),
    (APPLY, {"map": AffineMap.of(2), "kind": "min"}, "a map with 0 results"),
    (ASSERT, {"operands": (N,)}, "the condition"),
    (EMPTY, {"operands": ()}, "the sizes"),
    (EMPTY, {"results": result(F32)}, "should be a tensor"),
    (EXTENT, {"operands": (tensor(), N)}, "rank 0"),
    (EXTENT, {"results": result(I32)}, "the result"),
    (CAST, {"results": result(tensor(5))}, "cannot turn"),
    (CAST, {"results": result(tensor(4, element=F64))}, "cannot turn"),
    (EXTRACT, {"operands": (tensor(4, 6), N)}, "the indices"),
    (EXTRACT, {"results": result(F64)}, "the result"),
    (INSERT, {"operands": (N, tensor(4), N)}, "the operands"),
    (SLICE, {"offsets": (2, 2)}, "leaves axis 1"),
    (SLICE, {"offsets": (-1, 0)}, "leaves axis 0"),
    (SLICE, {"offsets": (None, 0)}, "the dynamic offsets"),
    (SLICE, {"strides": (1,)}, "needs 2 offsets"),
    (SLICE, {"sizes": (2, 3)}, "is not a tensor<3xf32>"),
    (UPDATE, {"results": result(tensor(5))}, "the destination"),
    (EXPAND, {"results": result(tensor(2, 4))}, "do not relate"),
    (EXPAND, {"groups": ((1, 0),)}, "do not relate"),
    (EXPAND, {"operands": (tensor(6), N)}, "output_shape"),
    (COLLAPSE, {"results": result(tensor()), "groups": ()}, "do not relate"),
    (FOR, {"operands": (X, X, X, X)}, "cannot count in f32"),
    (FOR, {"operands": (N, N, BIT, X)}, "the bounds"),
    (FOR, {"regions": (replace(STEP, yields=(N,)),)}, "yields"),
    (FOR, {"results": ()}, "the results"),
    (IF, {"operands": (N,)}, "the condition"),
    (IF, {"results": result(F64)}, "yields"),
    (IF, {"regions": IF.regions[:1]}, "two regions"),
    (SUM, {"operands": (tensor(5, 6), tensor(4))}, "extent 5, but operand 1 gives it 4"),
    (SUM, {"indexing_maps": maps((D0, D1))}, "2 operands have 1 indexing maps"),
    (SUM, {"indexing_maps": maps((D0,), (D0,))}, "2 result"),
    (SUM, {"indexing_maps": maps((D0, D0 + D1), (D0,))}, "indexed by d1 alone"),
    (SUM, {"indexing_maps": maps((D0, D1), (D0 + 1,))}, "runs from 1 to 4"),
    (SUM, {"iterator_types": ("parallel", "window")}, "iterator type"),
    (SUM, {"num_inputs": 2}, "needs an `outs`"),
    (SUM, {"regions": summing(yields=N)}, "the yielded values"),
    (SUM, {"regions": summing(LoopIndex((), result(INDEX), 2))}, "linalg.index 2"),
    (SUM, {"results": result(tensor(None))}, "the results"),
]


@pytest.mark.parametrize(("op", "change", "message"), FAULTS)
def test_one_fault_is_refused_by_name(op, change, message):
    with pytest.raises(InvalidProgram, match=message):
        replace(op, **change)


@needs_mlir
def test_mlir_accepts_the_ops_before_the_change():
    ops = dict.fromkeys(op for op, _, _ in FAULTS)
    blocks = [Block(tuple(dict.fromkeys((X, *op.operands))), (op,), op.results) for op in ops]

    output = mlir_opt("".join(str(Program.of(block, f"f{n}")) for n, block in enumerate(blocks)))

    assert output.count("func.func") == len(ops)
