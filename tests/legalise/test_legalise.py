"""What `legalise` promises about a whole block."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitred as sr
from splitred.errors import Trap
from splitred.ir import F16, F32, F64, Block, Builder, Program, ScalarOp
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.ir.traversal import walk
from splitred.legalise import legalise, libm_calls
from splitred.reference import apply_block, executable_body
from tests.ir.scalars import ALL_TYPES, identical, instances, operands, types
from tests.legalise.test_exact import EXACT
from tests.support import oracle
from tests.support.mlir import mlir_opt, needs_mlir

GALLERY = sorted((Path(__file__).parents[2] / "ops").glob("*.mlir"))
SOME_TYPES = types("i1 i13 i16 i64 index f8E4M3FN f8E8M0FNU f16 bf16 f32 f64")
SOME_TYPES += types("complex<f32> complex<f64>")
EXPANDED = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "tanh", "erf", "pow")


def is_core(op):
    row = op.definition
    if op.flags:
        return False
    if op.name in ("arith.select", "complex.create", "complex.re", "complex.im"):
        return True
    if row.libm:
        return set(op.types) == {F64} and row.libm not in EXPANDED
    if any(t.kind == "float" and t.bits < 32 for t in op.types):
        if op.name == "arith.bitcast":
            return any(t.is_integer for t in op.types)
        return op.name in ("arith.extf", "arith.truncf") and set(op.types) == {F16, F32}
    return row.llvm is not None


def scalar_ops(block):
    return [op for op in walk(block.ops) if isinstance(op, ScalarOp)]


def body_of(program):
    """The entry's body, with a name of its own for every value."""
    body = executable_body(program)
    return Builder().block(body.args, lambda b, args: b.inline(body, args))


def assert_legal(block):
    assert [op for op in scalar_ops(block) if not is_core(op)] == []
    assert legalise(block) is block
    defined = [*block.args]
    for op in walk(block.ops):
        defined += [*op.results, *(arg for region in op.regions for arg in region.args)]
    assert len({value.name for value in defined}) == len(defined)


def legalised_instances(name, among):
    for instance in instances(name, among):
        flags = {"fastmath": ["nnan"], "overflow": ["nsw"], "exact": ["exact"], None: []}
        op = instance.op(frozenset(flags[SCALAR_OPS[name].flags]))
        yield legalise(Block(op.operands, (op,), op.results))


@pytest.mark.parametrize("name", SCALAR_OPS)
def test_every_op_reduces_to_the_core(name):
    for block in legalised_instances(name, SOME_TYPES):
        assert_legal(block)


@needs_mlir
def test_mlir_accepts_every_expansion():
    blocks = [b for name in SCALAR_OPS for b in list(legalised_instances(name, SOME_TYPES))[-4:]]
    text = "".join(str(Program.of(block, f"f{n}")) for n, block in enumerate(blocks))
    assert mlir_opt(text).count("func.func") == len(blocks)


@pytest.mark.parametrize("path", GALLERY, ids=lambda path: path.stem)
def test_gallery(path):
    block = legalise(body_of(sr.load(path)))
    assert_legal(block)
    assert_legal(body_of(sr.parse(str(Program.of(block)))))
    assert libm_calls(block) == ()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data())
def test_chains_of_exact_ops_keep_their_bits(data):
    # These would show the sign or the payload of a NaN, which nothing promises.
    hidden = ("arith.bitcast", "complex.bitcast", "math.copysign")
    names = [n for n in EXACT if not SCALAR_OPS[n].can_trap and n not in hidden]
    inputs = []

    def build(b, args):
        latest = {arg.type: arg for arg in args}
        inputs.extend(np.resize(operands(arg.type)[0], 300) for arg in args)
        for name in data.draw(st.lists(st.sampled_from(names), min_size=4, max_size=12)):
            each = data.draw(st.sampled_from(instances(name, SOME_TYPES)))
            *sources, result = each.types
            values = [
                latest[t] if n != 1 else args[ALL_TYPES.index(t)] for n, t in enumerate(sources)
            ]
            latest[result] = b.scalar(name, *values, to=result, predicate=each.predicate)
        return list(latest.values())

    block = Builder().block([("x", type_) for type_ in ALL_TYPES], build)
    assert_legal(legalise(block))
    for actual, expected in zip(apply_block(legalise(block), inputs), apply_block(block, inputs)):
        assert identical(actual, expected).all()


NESTED = """
func.func @main(%x: tensor<64xf32>, %n: i32, %d: i32) -> (tensor<64xf32>, i32) {
  %q = arith.floordivsi %n, %d : i32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %x) -> tensor<64xf32> {
    %e = linalg.exp ins(%t : tensor<64xf32>) outs(%t : tensor<64xf32>) -> tensor<64xf32>
    %m = linalg.map ins(%e : tensor<64xf32>) outs(%e : tensor<64xf32>) (%v: f32, %o: f32) {
      %one = arith.constant 1.0 : f32
      %big = arith.cmpf ogt, %v, %one : f32
      %w = scf.if %big -> f32 {
        %l = math.log1p %v fastmath<fast> : f32
        scf.yield %l : f32
      } else {
        %h = arith.truncf %v : f32 to bf16
        %s = math.tanh %h : bf16
        %b = arith.extf %s : bf16 to f32
        scf.yield %b : f32
      }
      linalg.yield %w : f32
    }
    scf.yield %m : tensor<64xf32>
  }
  return %r, %q : tensor<64xf32>, i32
}
"""
ARGUMENTS = np.linspace(-9, 9, 64, dtype=np.float32), np.int32(-7), np.int32(2)


def test_ops_at_every_depth():
    block = legalise(executable_body(sr.parse(NESTED)))
    assert_legal(block)
    actual, quotient = sr.run(sr.parse(str(Program.of(block))), *ARGUMENTS)
    np.testing.assert_allclose(actual, sr.run(sr.parse(NESTED), *ARGUMENTS)[0], rtol=5e-7)
    assert quotient == -4


@needs_mlir
def test_mlir_computes_the_same_bits():
    program = Program.of(legalise(executable_body(sr.parse(NESTED))))
    for actual, expected in zip(oracle.run(str(program), ARGUMENTS), sr.run(program, *ARGUMENTS)):
        assert identical(actual, expected).all()


def test_a_trap_names_the_original_place():
    program = Program.of(legalise(executable_body(sr.parse(NESTED))))
    with pytest.raises(Trap) as caught:
        sr.run(program, ARGUMENTS[0], np.int32(1), np.int32(0))
    assert caught.value.place.line == 3


def test_libm_calls_are_named_once_each():
    program = sr.parse("""
    func.func @main(%x: f16) -> f16 {
      %a = math.tan %x : f16
      %b = math.exp %a : f16
      %c = arith.remf %b, %x : f16
      %d = math.tan %c : f16
      return %d : f16
    }""")
    assert libm_calls(legalise(body_of(program))) == ("fmod", "tan")


POWER = """
#all = affine_map<(d0) -> (d0)>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %three = arith.constant 3.0 : f32
  %long = arith.constant 3 : i64
  %splat = arith.constant dense<3.0> : tensor<4xf32>
  %mixed = arith.constant dense<[3.0, 3.0, 3.0, 2.0]> : tensor<4xf32>
  %filled = linalg.fill ins(%three : f32) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  %r = linalg.generic {indexing_maps = [#all, #all, #all], iterator_types = ["parallel"]}
      ins(%x, TENSOR : tensor<4xf32>, tensor<4xf32>) outs(%splat : tensor<4xf32>) {
  ^bb0(%base: f32, %element: f32, %out: f32):
    %cast = arith.sitofp %long : i64 to f32
    %p = math.powf %base, SCALAR : f32
    linalg.yield %p : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}
"""


@pytest.mark.parametrize(
    ("tensor", "scalar", "is_constant"),
    [
        ("%x", "%three", True),
        ("%x", "%cast", True),
        ("%splat", "%element", True),
        ("%filled", "%element", True),
        ("%mixed", "%element", False),
        ("%splat", "%out", False),
    ],
)
def test_a_constant_exponent_is_found(tensor, scalar, is_constant):
    program = sr.parse(POWER.replace("TENSOR", tensor).replace("SCALAR", scalar))
    block, x = legalise(body_of(program)), np.float32([-2, 0, 3, 5])
    names = [op.name for op in scalar_ops(block) if op.name != "arith.sitofp"]
    assert (names == ["arith.mulf"] * 2) == is_constant
    assert identical(sr.run(Program.of(block), x), sr.run(program, x)).all()
