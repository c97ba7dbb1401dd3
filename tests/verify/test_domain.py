import math

import numpy as np
import pytest

import splitred as sr
from splitred.ir import Assert
from splitred.verify import random_arguments
from tests.verify.programs import SPLITS, assert_differs, fold, program, reduction, total

GATHER = """
func.func @main(%table: tensor<?xf32>, %at: tensor<20xi32>, %init: tensor<f32>) -> tensor<f32> {
  %r = linalg.reduce ins(%at : tensor<20xi32>) outs(%init : tensor<f32>) dimensions = [0]
    (%n: i32, %acc: f32) {
      %i = arith.index_cast %n : i32 to index
      %x = tensor.extract %table[%i] : tensor<?xf32>
      %s = arith.addf %acc, %x : f32
      linalg.yield %s : f32
    }
  return %r : tensor<f32>
}"""
MATMUL = """
func.func @main(%a: tensor<?x?xf32>, %b: tensor<KxNxf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<KxNxf32>)
      outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}"""
CONV = """
func.func @main(%x: tensor<?xf32>, %w: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %r = linalg.conv_1d ins(%x, %w : tensor<?xf32>, tensor<?xf32>)
      outs(%y : tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}"""
ROWS = """
func.func @main(%x: tensor<?x12xf32>, %rows: index) -> tensor<?xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty(%rows) : tensor<?xf32>
  %init = linalg.fill ins(%zero : f32) outs(%e : tensor<?xf32>) -> tensor<?xf32>
  %r = linalg.reduce { arith.addf } ins(%x : tensor<?x12xf32>) outs(%init : tensor<?xf32>)
      dimensions = [1]
  return %r : tensor<?xf32>
}"""
WINDOW = """
func.func @main(%x: tensor<40xf32>, %from: index, %n: i32, %init: tensor<f32>) -> tensor<f32> {
  %size = arith.index_cast %n : i32 to index
  %part = tensor.extract_slice %x[%from] [%size] [1] : tensor<40xf32> to tensor<?xf32>
  %r = linalg.reduce { arith.addf } ins(%part : tensor<?xf32>) outs(%init : tensor<f32>)
      dimensions = [0]
  return %r : tensor<f32>
}"""


def asserting(test):
    def step(x, acc):
        x.builder.ops.append(Assert((test(x).value,), (), "out of range"))
        return acc + x

    return reduction(step, "3x12xf32", "3xf32")


def in_pairs(b, x):
    return [total(b, b.expand(x, [[b.affine(lambda n: n // 6, b.extent(x, 0)), 6]]))]


FUSSY = {
    "indices": sr.parse(GATHER),
    "all dynamic": sr.parse(MATMUL.replace("KxN", "?x?")),
    "dynamic against static": sr.parse(MATMUL.replace("KxN", "11x6")),
    "a window": sr.parse(CONV),
    "a scalar size": sr.parse(ROWS),
    "a scalar offset": sr.parse(WINDOW),
    "a multiple of 6": program(in_pairs, "?xf32"),
    "divisors": reduction(lambda x, d, acc: acc + x // d, "3x12xi8", "3x12xi8", "3xi8", inputs=2),
    "positive floats": asserting(lambda x: x > 0),
}


@pytest.mark.parametrize("name", FUSSY)
def test_random_arguments_are_accepted_and_seeded(name):
    first, again, other = (random_arguments(FUSSY[name], seed=seed) for seed in (1, 1, 2))
    assert np.isfinite(sr.run(FUSSY[name], *first)).all()
    assert first[0].size > 1
    assert first[0].tobytes() == again[0].tobytes() != other[0].tobytes()


def test_indices_cover_their_range():
    table, at, _ = random_arguments(FUSSY["indices"])
    assert 0 <= at.min() < len(table) / 2 < at.max() < len(table)


@pytest.mark.parametrize("name", FUSSY)
def test_fussy_programs_get_enough_probes_to_be_equal(name):
    sr.assert_equivalent(FUSSY[name], SPLITS["contiguous"](FUSSY[name]))


def test_a_program_that_accepts_nothing_needs_inputs():
    before = asserting(lambda x: abs(x * 2 - 2468) < 9)
    after = sr.split_reduction(before, 4)
    with pytest.raises(sr.BadArgument, match=r"found no arguments.*out of range"):
        random_arguments(before)
    assert "accepted none of the probes" in sr.verify(before, after).reason
    with pytest.raises(sr.BadArgument, match="fails on the given inputs"):
        sr.verify(before, after, inputs=[np.zeros((3, 12), np.float32), [0, 0, 0]])
    data = np.arange(36, dtype=np.float32).reshape(3, 12) / 9 + 1232
    sr.assert_equivalent(before, after, inputs=[data, [1, 2, 3]])


def test_failing_where_the_original_does_not_is_a_difference():
    before, after = asserting(lambda x: x == x), asserting(lambda x: x > -math.inf)
    verdict = sr.verify(before, after)
    assert "fails where the original does not" in verdict.reason
    sr.run(before, *verdict.counterexample)
    with pytest.raises(sr.BadArgument, match="out of range"):
        sr.run(after, *verdict.counterexample)
    assert sr.verify(after, before)


@pytest.mark.parametrize(
    ("kept", "length"),
    [
        (lambda n: n - n % 4, lambda n: n % 4),
        (lambda n: n - n // 1000 % 2, lambda n: n >= 1000),
    ],
    ids=["no tail", "only when long"],
)
def test_dynamic_extents_are_tried_at_many_sizes(kept, length):
    def build(b, x):
        return [total(b, b.slice(x, [0], [b.affine(kept, b.extent(x, 0))]))]

    before = program(lambda b, x: [total(b, x)], "?xf32")
    assert length(len(assert_differs(before, program(build, "?xf32")).counterexample[0]))


def test_an_empty_reduction_is_tried():
    def from_first(b, x):
        b.extract(x, [0])
        return [total(b, x)]

    verdict = sr.verify(program(lambda b, x: [total(b, x)], "?xf32"), program(from_first, "?xf32"))
    assert verdict.counterexample[0].shape == (0,)


def flagged(name, flag, start, dtype="f32"):
    def step(x, acc):
        b, flags = x.builder, frozenset([flag] if flag else [])
        return type(x)(b, b.scalar(name, acc.value, x.value, flags=flags))

    return program(lambda b, x: fold(b, step, x, start), f"3x12x{dtype}")


def test_inputs_keep_the_originals_promises():
    after = flagged("arith.maxnumf", None, -7)
    assert sr.verify(flagged("arith.maximumf", "nnan", -7), after)
    assert_differs(flagged("arith.maximumf", None, -7), after)


def test_a_sum_that_promises_no_overflow_may_saturate():
    def saturating(x, acc):
        wide = acc.astype(sr.ir.I64) + x
        return np.minimum(np.maximum(wide, -(2**15)), 2**15 - 1).astype(x.type)

    after = program(lambda b, x: fold(b, saturating, x, 0), "3x12xi16")
    assert sr.verify(flagged("arith.addi", "nsw", 0, "i16"), after)
    assert_differs(flagged("arith.addi", None, 0, "i16"), after)


def test_a_promise_that_cannot_be_kept_excuses_nothing():
    before = flagged("arith.maximumf", "ninf", -math.inf)
    assert_differs(before, flagged("arith.maximumf", None, 0))
    verdict = sr.verify(before, flagged("arith.maximumf", None, -math.inf))
    assert verdict and "breaks its promise of ninf" in verdict.warnings[0]


def test_extents_that_follow_from_others_are_solved_for():
    program = sr.parse("""
      func.func @main(%mask: tensor<?xf32>, %old: tensor<?x3xf32>, %new: tensor<?x3xf32>)
          -> tensor<?xf32> {
        %all = tensor.concat dim(0) %old, %new
            : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
        %flat = tensor.collapse_shape %all [[0, 1]] : tensor<?x3xf32> into tensor<?xf32>
        %r = arith.addf %flat, %mask : tensor<?xf32>
        return %r : tensor<?xf32>
      }""")

    mask, old, new = random_arguments(program)

    assert mask.size == old.size + new.size and 0 < old.size != new.size
