"""Packed weights are taken apart in registers: no tensor of the unpacked size is ever stored."""

import math
from pathlib import Path

import numpy as np
import pytest

import splitred as sr
from splitred.ir import GenericOp
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.support.native import checked

EXPORT = (Path(__file__).parents[2] / "benchmarks/models/int4_linear.mlir").read_text()
SMALL = sr.parse(
    EXPORT.replace("4096", "384")
    .replace("2048", "192")
    .replace("32x1", "3x1")
    .replace(" 32,", " 3,")
)


def arguments():
    rng = np.random.default_rng(0)
    x, scales = (rng.integers(-3, 4, shape).astype("f4") for shape in [(1, 384), (384, 3, 1)])
    return x, rng.integers(-128, 128, (384, 192), "i1"), scales


@pytest.mark.parametrize("options", [{}, {"plan": False}, {"batch_invariant": True}])
def test_four_bit_weights_give_the_sums_of_python_s_integers(options):
    x, packed, scales = given = arguments()
    codes = np.array([divmod(byte % 256, 16)[::-1] for byte in packed.ravel().tolist()])
    weights = ((codes.reshape(384, 3, 128) - 8) * scales.astype(int)).reshape(384, 384)

    got = checked(sr.compile(SMALL, **options), *given)

    np.testing.assert_array_equal(got, x.astype(int) @ weights.T)


def test_no_op_of_the_plan_has_a_result_as_large_as_the_weights():
    ops = sr.compile(SMALL).program.function.body.ops

    sizes = [math.prod(op.results[0].type.shape) for op in ops if isinstance(op, GenericOp)]

    assert max(sizes) <= 384 * 384 // 8  # the partials of the chains


@needs_mlir
@pytest.mark.parametrize("stage", ["plan", "affine"])
def test_mlir_computes_the_same_from_the_plan_and_from_the_loops(stage):
    (got,) = oracle.run(sr.lower(SMALL, to=stage), arguments())

    np.testing.assert_array_equal(got, sr.run(SMALL, *arguments()))


def test_a_transposition_is_fused_through_a_flattening():
    program = sr.parse("""
    func.func @main(%x: tensor<3x4x5xi32>, %y: tensor<4x15xi32>) -> tensor<4x15xi32> {
      %e = tensor.empty() : tensor<4x3x5xi32>
      %t = linalg.transpose ins(%x : tensor<3x4x5xi32>) outs(%e : tensor<4x3x5xi32>)
        permutation = [1, 0, 2]
      %f = tensor.collapse_shape %t [[0], [1, 2]] : tensor<4x3x5xi32> into tensor<4x15xi32>
      %r = linalg.sub ins(%f, %y : tensor<4x15xi32>, tensor<4x15xi32>)
        outs(%y : tensor<4x15xi32>) -> tensor<4x15xi32>
      return %r : tensor<4x15xi32>
    }""")
    x, y = np.arange(60, dtype="i4").reshape(3, 4, 5), np.arange(60, dtype="i4").reshape(4, 15)
    kernel = sr.compile(program)

    np.testing.assert_array_equal(kernel(x, 7 * y), x.swapaxes(0, 1).reshape(4, 15) - 7 * y)
    assert str(kernel.program).count("linalg.generic") == 1
