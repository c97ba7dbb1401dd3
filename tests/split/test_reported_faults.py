"""Each test is a fault that was reported against another system, with its right answer."""

import math
from math import inf, nan

import numpy as np
import pytest

import splitred as sr
from tests.support.reductions import FORMS, reduction, run_row

pytestmark = pytest.mark.parametrize("split", FORMS.values(), ids=FORMS)
ADD = "%r = addf %a, %x : f32; %r"
ARGMAX = (
    "%k = linalg.index 1 : index; %p = index_cast %k : index to i32; %c = cmpf ogt, %x, %a : f32;"
    "%w = select %c, %p, %at : i32; %v = "
)
SOFTMAX = (
    "%top = maximumf %peak, %x : f32; %a = subf %peak, %top : f32; %b = subf %x, %top : f32;"
    "%r = math.exp %a : f32; %w = math.exp %b : f32; %s = math.fma %sum, %r, %w : f32; %top, %s"
)


@pytest.fixture(params=["static", "dynamic"])
def result(request, split):
    def result(body, row, *inits, outs="a: f32", factor=2, ins="x: f32", **options):
        length = len(row) if request.param == "static" else "?"
        program = split(reduction(ins, outs, body, length=length), factor, **options)
        return run_row(program, row, *inits)

    return result


def test_the_loop_index_is_rewritten(result):
    body = "%k = linalg.index 1 : index; %p = muli %x, %k : index; %r = addi %a, %p : index; %r"
    assert result(body, [1] * 6, 0, ins="x: index", outs="a: index") == 15


def test_a_transposed_output(split):
    program = sr.parse("""
    func.func @main(%x: tensor<2x3x4xi32>, %init: tensor<3x2xi32>) -> tensor<3x2xi32> {
      %r = linalg.generic {iterator_types = ["parallel", "parallel", "reduction"],
          indexing_maps = [affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (j, i)>]}
          ins(%x : tensor<2x3x4xi32>) outs(%init : tensor<3x2xi32>) {
      ^bb0(%in: i32, %acc: i32):
        %sum = arith.addi %acc, %in : i32
        linalg.yield %sum : i32
      } -> tensor<3x2xi32>
      return %r : tensor<3x2xi32>
    }""")
    x = np.fromfunction(lambda i, j, k: 10 * i + j, (2, 3, 4), dtype=np.int32)
    for index in range(3):
        got = sr.run(split(program, 2, index=index), x, np.zeros((3, 2), np.int32))
        assert got.tolist() == [[0, 40], [4, 44], [8, 48]]


def test_subtraction(result):
    assert result("%r = subf %a, %x : f32; %r", [1, 2, 3, 4], 100) == 90


def test_the_neutral_element_of_min_is_not_finite(result):
    assert result("%r = minimumf %a, %x : f32; %r", [inf] * 3, inf) == inf


def test_maxnumf_of_nothing_but_nan(result):
    assert math.isnan(result("%r = maxnumf %a, %x : f32; %r", [nan] * 4, nan))


def test_the_sign_of_a_zero_sum(result):
    assert str(result(ADD, [-0.0] * 4, -0.0)) == "-0.0"


@pytest.mark.parametrize(
    ("value", "row", "factor", "answer"),
    [
        ("select %c, %x, %a", [1, 5, 2, 9, 3, 4], 3, "(9.0, 3)"),  # not local to its chunk
        ("select %c, %x, %a", [0, 5, 5, 0], 2, "(5.0, 1)"),  # a tie across lanes
        ("maximumf %x, %a", [1, 1, 2, nan], 2, "(nan, 2)"),  # frozen by NaN
    ],
)
def test_argmax(result, value, row, factor, answer):
    body = f"{ARGMAX}{value} : f32; %v, %w"
    assert str(result(body, row, -inf, 0, outs="a: f32, at: i32", factor=factor)) == answer


def test_the_tail_is_kept(result):
    assert result(ADD, [1] * 9, 0, factor=4) == 9


def test_the_tail_survives_a_second_split(split):
    chunks = sr.split_reduction_by_scaling(reduction("x: f32", "a: f32", ADD, length=7), 3)
    assert run_row(split(chunks, 2, op=0), range(1, 8), 0) == 28


def test_nothing_is_padded_with_zeros(result):
    outs = "peak: f32, sum: f32"
    assert result(SOFTMAX, [-200] * 3, -inf, 0, outs=outs, factor=4) == (-200, 3)


def test_a_body_with_no_neutral_element(result):
    assert result("%x", [5, 6, 7], 0) == 7


def test_the_init_counts_once(result):
    assert result(ADD, [2, 3, 5, 7], 100) == 117


def test_a_later_op_is_not_run_on_each_partial(split):
    text = str(reduction("x: f32", "a: f32", ADD, length=4)).replace(
        "return %result#0",
        """%zero = arith.constant 0.0 : f32
        %relu = linalg.map ins(%result#0 : tensor<?xf32>) outs(%arg1 : tensor<?xf32>)
          (%in: f32, %out: f32) {
            %m = arith.maximumf %in, %zero : f32
            linalg.yield %m : f32
          }
        return %relu""",
    )
    assert run_row(split(sr.parse(text), 2), [3, 2, -4, -2], 0) == 0


def test_partials_are_stored_in_the_wider_type(result):
    body, types = ADD.replace("f32", "bf16"), {"ins": "x: bf16", "outs": "a: bf16"}
    assert result(body, [256, 1, -256, 0], 0, partial_type="f32", **types) == 1


def test_two_empty_softmax_states(result):
    row = [-inf] * 4 + [0, 0]
    assert result(SOFTMAX, row, -1, 0, outs="peak: f32, sum: f32", factor=3) == (0, 2)


def test_two_empty_welford_states(result):
    body = (
        "%one = constant 1.0 : f32; %n = addf %count, %one : f32; %d = subf %x, %mean : f32;"
        "%s = divf %d, %n : f32; %m = addf %mean, %s : f32; %e = subf %x, %m : f32;"
        "%q = math.fma %d, %e, %m2 : f32; %n, %m, %q"
    )
    assert result(body, [], 0, 0, 0, outs="count: f32, mean: f32, m2: f32") == (0, 0, 0)


def test_a_split_is_never_skipped_in_silence(result):
    with pytest.raises(sr.Refused):
        result("%r = math.fma %a, %a, %x : f32; %r", [1, 2, 3, 4], 0)
