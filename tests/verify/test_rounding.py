"""What differs only through rounding is equal, and a fault in the same program is still found."""

import math
from itertools import cycle

import numpy as np
import pytest

import splitred as sr
from splitred.ir import BF16, F32, I32
from tests.support.steps import online_softmax, welford
from tests.verify.programs import (
    SPLITS,
    assert_differs,
    each,
    fold,
    loops,
    program,
    reduction,
    total,
)


def peak(b, x):
    return fold(b, lambda x, acc: np.maximum(acc, x), x, -math.inf)[0]


def log_softmax(b, x):
    shifted = each(b, lambda x, top: x - top, x, peak(b, x))
    sums = fold(b, lambda x, acc: acc + np.exp(x), shifted, 0)[0]
    return [each(b, lambda x, s: x - np.log(s), shifted, sums)]


def deviation(b, x):
    """By the formula that cancels, so that rounding alone can make it NaN."""
    squares = fold(b, lambda x, acc: acc + x * x, x, 0)[0]
    return [each(b, lambda s, q: np.sqrt(q / 37 - (s / 37) * (s / 37)), total(b, x), squares)]


def heaviest_row(b, x):
    def step(x, best, at, k):
        return np.maximum(best, x), np.where(x > best, k.astype(I32), at)

    sums = fold(b, lambda x, acc: acc + np.tanh(x), x, 0)[0]
    return fold(b, step, sums, -math.inf, (0, "i32"))[1:]


def sign_of_sum(b, x):
    return [each(b, lambda s: s > 0, fold(b, lambda x, acc: acc + x / 3, x, 0)[0], to="i1")]


def programs(t):
    data, row = f"3x37x{t}", f"3x{t}"
    return {
        "log_softmax": program(log_softmax, data),
        "deviation": program(deviation, data),
        "heaviest_row": program(heaviest_row, data),
        "sign_of_sum": program(sign_of_sum, data),
        "long product": reduction(lambda x, acc: acc * x, f"2x3001x{t}", f"2x{t}"),
        "quotient": reduction(lambda x, acc: acc / x, data, row),
        "difference": reduction(lambda x, acc: acc - x, data, row),
        "welford": reduction(welford, data, row, row, row),
        "online_softmax": reduction(online_softmax, data, row, row),
    }


@pytest.mark.parametrize(
    ("name", "dtype", "form"),
    list(zip(programs("f32"), cycle(["f32", "f64", "bf16", "f32"]), cycle(SPLITS))),
)
def test_right_splits_of_delicate_programs_are_equal(name, dtype, form):
    before = programs(dtype)[name]
    sr.assert_equivalent(before, SPLITS[form](before))


def test_a_complex_product_may_overflow_to_any_non_finite_value():
    before = reduction(lambda z, acc: acc * z, "2x901xcomplex<f32>", "2xcomplex<f32>")
    sr.assert_equivalent(before, SPLITS["inner_parallel"](before))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_given_inputs_that_cancel_and_absorb_are_rounding(dtype):
    before = reduction(lambda x, acc: acc - x, f"8x{dtype}", dtype)
    after = sr.split_reduction(before, 2)
    data = np.array([1e30, 1, 1, 1, 1, 1, 1, 1], dtype=f"float{dtype[1:]}")
    assert sr.run(before, data, data[0]) != sr.run(after, data, data[0])
    assert sr.verify(before, after, inputs=[data, data[0]]).tried["given inputs"] == 1
    sr.assert_equivalent(before, after, inputs=[data, data[0]])


def test_a_fused_multiply_add_is_rounding():
    types = "3x37xf32", "3x37xf32", "3xf32"
    before = reduction(lambda x, y, acc: acc + x * y, *types, inputs=2)
    after = reduction(lambda x, y, acc: x.op("math.fma", y, acc), *types, inputs=2)
    verdict = sr.verify(before, after)
    assert verdict and not verdict.accuracy.bit_identical


def test_a_rounded_reciprocal_is_rounding_but_a_wrong_one_is_not():
    def mean(scale):
        return program(lambda b, x: [each(b, scale, total(b, x))], "3x37xf32")

    verdict = sr.verify(mean(lambda s: s / 37), mean(lambda s: s * (1 / 37)))
    assert verdict and "below 9.5e-07 counted as rounding" in str(verdict)
    assert_differs(mean(lambda s: s / 37), mean(lambda s: s * (1 / 37.01)))


def polynomial_exp(x):
    """As code generators spell it. With every f32 an f64, it would be far off."""
    clamped = np.minimum(np.maximum(x, -104), 89)
    n = (clamped * math.log2(math.e) + 12582912.0) - 12582912.0
    r = (clamped - n * 0.693359375) + n * 2.12194440e-4
    series = 1 / 5040 * r
    for k in range(6, 0, -1):
        series = (series + 1 / math.factorial(k)) * r
    half = n.astype(I32) >> 1
    scales = [((k + 127) << 23).op("arith.bitcast", to=F32) for k in (half, n.astype(I32) - half)]
    return (series + 1) * scales[0] * scales[1]


def test_a_polynomial_with_bitcasts_is_equal_and_hides_no_lost_term():
    def summed(term):
        return reduction(lambda x, acc, k: term(x, acc, k), "2x4099xf32", "2xf32")

    before = summed(lambda x, acc, _: acc + np.exp(x))
    sr.assert_equivalent(before, summed(lambda x, acc, _: acc + polynomial_exp(x)))
    lossy = summed(lambda x, acc, k: np.where(k * 3 == 3702, acc, acc + polynomial_exp(x)))
    assert_differs(before, lossy)


def test_a_comparison_with_a_constant_is_exact():
    def count(test):
        return reduction(lambda x, acc: acc + test(x).astype(F32), "3x37xf32", "3xf32")

    verdict = assert_differs(count(lambda x: x > 0.3), count(lambda x: x >= 0.3))
    assert np.float32(0.3) in verdict.counterexample[0]


def test_a_softmax_that_loses_a_term_is_caught_in_bf16():
    def softmax(length):
        def build(b, x):
            terms = each(b, lambda x, top: np.exp(x - top), x, peak(b, x))
            return [
                each(b, lambda e, s: e / s, terms, total(b, b.slice(terms, [0, 0], [1, length])))
            ]

        return program(build, "1x5003xbf16")

    assert_differs(softmax(5003), softmax(5002))


def test_merging_two_empty_welford_states_carelessly_is_caught():
    def merge(count, mean, m2, init_count, init_mean, init_m2):
        both, gap = init_count + count, mean - init_mean
        spread = gap * gap * init_count * count / both
        return both, init_mean + gap * count / both, init_m2 + m2 + spread

    def build(b, x):
        empty = fold(b, welford, b.slice(x, [0, 0], [3, 0]), 0, 0, 0)
        nothing = loops(b, merge, empty, empty, reduces=False)
        return loops(b, welford, [x], nothing, reduces=True)

    before = program(lambda b, x: fold(b, welford, x, 0, 0, 0), "3x8xf32")
    assert "before and nan after" in assert_differs(before, program(build, "3x8xf32")).reason


def narrow_partials(narrow):
    def build(b, x):
        partials = total(b, b.expand(x, [[4], [8, 32]]))
        return [total(b, each(b, lambda p: p.astype(narrow).astype(F32), partials))]

    return program(lambda b, x: [total(b, x)], "4x256xf32"), program(build, "4x256xf32")


def test_partials_stored_in_bf16_are_equal_with_a_warning():
    verdict = sr.verify(*narrow_partials(BF16))
    assert verdict and verdict.accuracy.after > 1000 > verdict.accuracy.before
    assert "warning: the program after is much less accurate" in str(verdict)


def test_overflow_in_lanes_is_equal_with_a_warning():
    before = reduction(lambda x, acc: acc + x, "8xf16", "f16")
    verdict = sr.verify(before, sr.split_reduction(before, 2, inner_parallel=True))
    assert verdict and "overflows where the original does not" in verdict.warnings[0]


def test_partials_in_a_wider_type_are_equal_and_more_accurate():
    before = reduction(lambda x, acc: acc + x, "3x1024xbf16", "3xbf16")
    verdict = sr.verify(before, sr.split_reduction(before, 4, partial_type="f32"))
    assert verdict and not verdict.warnings
    assert verdict.accuracy.after <= 1 < 50 < verdict.accuracy.before
