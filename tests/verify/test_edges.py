"""Differences at a tie, between two constants, or in the last bit of a narrow constant."""

import numpy as np
import pytest

import splitred as sr
from splitred.ir import F32, scalar_type
from tests.verify.programs import SPLITS, assert_differs, each, fold, program, results, total

RAMP = np.arange(1.0, 25).reshape(2, 12)
NOISE = np.random.default_rng(0).standard_normal((2, 12))


def summed(term, element="f32"):
    """The terms are computed in their own type, and floats are summed in f32 or wider."""
    wide = element if element in ("f64", "i32", "i64") else "f32"

    def build(b, *xs):
        terms = each(b, term, *xs)
        return [total(b, each(b, lambda t: t.astype(scalar_type(wide)), terms, to=wide))]

    return program(build, *[f"2x12x{element}"] * term.__code__.co_argcount)


# Each tie is out of the reach of generated data, or else is reached by it too.
TIES = {
    "half up or to even": (lambda x: np.floor(x + 0.5), lambda x: np.rint(x), [RAMP + 0.5]),
    "a quotient that rounds to a half": (
        lambda x: np.floor(x / 0.1 + 0.5),
        lambda x: np.rint(x / 0.1),
        [RAMP + 0.25],
    ),
    "a sum at zero": (
        lambda x, y: np.where(x + y > 0, x, 0),
        lambda x, y: np.where(x + y >= 0, x, 0),
        [NOISE, -NOISE],
    ),
    "a product at a threshold": (
        lambda x, y: np.where(x * y > 391, x, 0),
        lambda x, y: np.where(x * y >= 391, x, 0),
        [RAMP * 0 + 17, RAMP * 0 + 23],
    ),
    "swapped operands": (
        lambda x, y: np.where(x + 41 > y, x, y),
        lambda x, y: np.where(y > x + 41, y, x),
        [RAMP, RAMP + 41],
    ),
}


def given(arrays, element):
    return [array.astype(scalar_type(element).dtype) for array in arrays]


@pytest.mark.parametrize("element", ["f16", "f64"])
@pytest.mark.parametrize(("ours", "theirs", "arrays"), TIES.values(), ids=TIES)
def test_a_difference_at_a_tie_of_the_given_inputs_is_found(ours, theirs, arrays, element):
    before, after = summed(ours, element), summed(theirs, element)
    inputs = given(arrays, element)
    assert (results(before, inputs)[0] != results(after, inputs)[0]).any()
    assert_differs(before, sr.split_reduction(after, 4), inputs=inputs)


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize(("term", "_", "arrays"), TIES.values(), ids=TIES)
def test_a_right_split_is_equal_at_a_tie(term, _, arrays, element):
    before = summed(term, element)
    sr.assert_equivalent(before, SPLITS["inner_parallel"](before), inputs=given(arrays, element))


@pytest.mark.parametrize("name", ["half up or to even", "a sum at zero"])
def test_common_ties_need_no_given_inputs(name):
    ours, theirs, _ = TIES[name]
    assert_differs(summed(ours), summed(theirs))


COMPUTED_TIES = {
    "doubled": ("f32", lambda x: 2 * x, 100),
    "shifted": ("f32", lambda x: x - 17.25, 100),
    "squared": ("f64", lambda x: x * x, 169),
    "root": ("f32", np.sqrt, 37),
    "integer": ("i32", lambda x: x + 13, 77777),
}


@pytest.mark.parametrize(("element", "tested", "level"), COMPUTED_TIES.values(), ids=COMPUTED_TIES)
def test_a_tie_of_a_computed_value_needs_no_given_inputs(element, tested, level):
    before = summed(lambda x: np.where(tested(x) > level, x, 0), element)
    assert_differs(before, summed(lambda x: np.where(tested(x) >= level, x, 0), element))
    sr.assert_equivalent(before, sr.split_reduction(before, 4))


def test_a_tie_in_rounding_a_quotient_needs_no_given_inputs():
    assert_differs(summed(lambda x: (x / 100).op("math.round")), summed(lambda x: np.rint(x / 100)))


def test_a_tie_of_a_reductions_result_is_found():
    def flags(test):
        return program(lambda b, x: [each(b, test, total(b, x), to="i1")], "2x12xf32")

    before, after = flags(lambda s: s * 2 > 444), flags(lambda s: s * 2 >= 444)
    assert_differs(before, after, inputs=given([RAMP], "f32"))


@pytest.mark.parametrize("element", ["f32", "f64"])
def test_a_near_tie_that_a_split_flips_is_rounding(element):
    def build(b, x):
        sums = fold(b, lambda x, acc: acc + x / 3, x, 0)[0]
        return [each(b, lambda s: s > 0, sums, to="i1")]

    before = program(build, f"64x12x{element}")
    after = sr.split_reduction(before, 4)
    rng = np.random.default_rng(0)
    half = rng.standard_normal((64, 6))
    inputs = given([rng.permuted(np.hstack([half, -half]), axis=1)], element)
    assert (results(before, inputs)[0] != results(after, inputs)[0]).any()
    sr.assert_equivalent(before, after, inputs=inputs)


def outside(x, low, high, tested=None):
    tested = x if tested is None else tested
    return np.where((tested > low) & (tested < high), 0, x)


BANDS = {
    "tens": ("f32", lambda x: outside(x, 20, 30)),
    "thousandths": ("f32", lambda x: outside(x, 0.001, 0.002)),
    "huge": ("f64", lambda x: outside(x, -3e200, -2e200)),
    "bf16": ("bf16", lambda x: outside(x, 200, 208)),
    "i32": ("i32", lambda x: outside(x, 1000, 2000)),
    "one i64": ("i64", lambda x: outside(x, 2**60 + 2, 2**60 + 4)),
    "scaled": ("f32", lambda x: outside(x, 123.4, 123.5, x * 7)),
    "shifted square": ("f32", lambda x: outside(x, 500, 500.5, (x - 3) * (x - 3))),
    "exponential": ("f32", lambda x: outside(x, 9000, 9010, np.exp(x))),
    "negated": ("f32", lambda x: outside(x, 20, 30, -x)),
    "no comparison": ("f32", lambda x: x + np.maximum(np.minimum(x - 20, 30 - x), 0)),
}


@pytest.mark.parametrize(("element", "term"), BANDS.values(), ids=BANDS)
def test_a_difference_between_two_constants_is_found(element, term):
    assert_differs(summed(lambda x: x, element), summed(term, element))


def test_a_band_between_a_constant_of_each_side_is_found():
    before = summed(lambda x: np.where(x > 200, 0, x))
    assert_differs(before, summed(lambda x: np.where(x >= 300, 0, x)))


def test_a_band_of_a_product_or_of_a_sum_is_found():
    before = summed(lambda x, y: x * y)
    assert_differs(before, summed(lambda x, y: outside(x * y, 2000, 2001)))
    before = program(lambda b, x: [total(b, x)], "2x12xf32")
    after = program(lambda b, x: [each(b, lambda s: outside(s, 500, 501), total(b, x))], "2x12xf32")
    assert_differs(before, after)


@pytest.mark.parametrize(
    ("element", "ours", "theirs"),
    [
        ("f8E4M3FN", 0.5, 0.75),
        ("f8E4M3FN", 0.5, 0.5625),
        ("f8E5M2", 0.5, 0.75),
        ("f8E5M2", 0.75, 0.875),
        ("bf16", 0.5, 0.515625),
        ("bf16", 0.69921875, 0.703125),
        ("f16", 0.300048828125, 0.30029296875),
    ],
)
def test_the_last_bit_of_a_narrow_constant_counts(element, ours, theirs):
    before, after = summed(lambda x: x * ours, element), summed(lambda x: x * theirs, element)
    assert_differs(before, sr.split_reduction(after, 4))
    assert_differs(summed(lambda x: x + ours, element), summed(lambda x: x + theirs, element))


@pytest.mark.parametrize("element", ["f8E4M3FN", "bf16", "f16", "f32"])
@pytest.mark.parametrize("divisor", [3])
def test_a_narrow_reciprocal_is_rounding_but_another_number_is_not(element, divisor):
    before = summed(lambda x: x / divisor, element)
    sr.assert_equivalent(before, summed(lambda x: x * (1 / divisor), element))
    assert_differs(before, summed(lambda x: x * (1.25 / divisor), element))


def test_constants_that_were_folded_in_a_narrow_type_are_rounding():
    low, high = (float(scalar_type("bf16").dtype.type(c)) for c in (0.7, 0.3))
    before = summed(lambda x: x * low * high, "bf16")
    sr.assert_equivalent(before, summed(lambda x: x * (low * high), "bf16"))


def test_a_constant_that_moved_to_a_narrow_type_is_rounding():
    before = summed(lambda x: (x.astype(F32) * 0.3).astype(x.type), "bf16")
    sr.assert_equivalent(before, summed(lambda x: x * 0.3, "bf16"))
