"""`exact=True`, against Python's fractions. SPLITRED_NATIVE_RUNS sets the number of examples."""

import math
import pickle
import warnings
from fractions import Fraction
from functools import cache

import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from tests.support import oracle
from tests.support.mlir import needs_mlir
from tests.support.native import runs
from tests.support.rounding import (
    FLOATS,
    assert_bits,
    awkward_rows,
    nearest,
    products,
    rounded_sum,
    row_sums,
)
from tests.support.sums import summing

ROWS = 48


@cache
def kernel(how, name):
    program = {
        "sum": lambda: sr.from_einsum("ik->i", (ROWS, None), dtype=name),
        "mean": lambda: sr.from_einops("i k -> i", "mean", (ROWS, None), dtype=name),
        "dot": lambda: sr.from_einsum("ik,ik->i", (ROWS, None), (ROWS, None), dtype=name),
    }[how]()
    return sr.compile(program, exact=True)


@st.composite
def near_a_tie(draw, name, how):
    """Factors whose sum of products, or mean, lies at any small distance from a midpoint.

    Terms of any size cancel on the way, so the error bound falls on either side of that distance.
    """
    dtype, rng = FLOATS[name], np.random.default_rng(draw(st.integers(0, 2**32)))
    info, count = ml_dtypes.finfo(dtype), draw(st.sampled_from([0, 2, 40, 300]))
    top = info.maxexp - 14
    scale = draw(st.integers(info.minexp - info.nmant, top) | st.integers(-2, 2))
    noise = min(top, scale + draw(st.integers(-8, 2 * info.nmant + 40)))
    x = np.ldexp(rng.uniform(-1, 1, count), noise - rng.integers(0, 30, count)).astype(dtype)
    y = (rng.uniform(-1, 1, count) if how == "dot" else np.ones(count)).astype(dtype)
    below = dtype(math.ldexp(rng.uniform(1, 2), scale))
    low, high = (Fraction(float(v)) for v in (below, np.nextafter(below, dtype(np.inf))))
    nudge = (high - low) * draw(st.integers(-1, 1)) / 2 ** draw(st.integers(1, 90))
    rest = ((low + high) / 2 + nudge) * (count + 12 if how == "mean" else 1)
    rest -= sum(Fraction(float(a)) * Fraction(float(b)) for a, b in zip(x, y))
    mending = []
    for _ in range(12):
        mending.append(nearest(rest, dtype))
        rest -= Fraction(float(mending[-1]))
    order, sign = rng.permutation(count + 12), dtype(draw(st.sampled_from([1, -1])))
    return np.array([*x, *mending], dtype)[order] * sign, np.array([*y, *[1] * 12], dtype)[order]


@pytest.mark.parametrize("how", ["sum", "mean", "dot"])
@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
@runs(60)
@given(data=st.data(), is_alone=st.booleans())
def test_a_certificate_never_vouches_for_the_wrong_side_of_a_tie(name, how, data, is_alone):
    """Alone among easy rows, a hard one goes straight to limbs. Many get the thorough estimate."""
    x, y = data.draw(near_a_tie(name, how))
    rows = np.tile(x, (ROWS, 1))
    if is_alone:
        rows[1:] = np.random.default_rng(0).uniform(1, 2, (ROWS - 1, len(x)))
    got = kernel(how, name)(*[rows, np.tile(y, (ROWS, 1))][: 1 + (how == "dot")])
    expected = rounded_sum([0, *zip(x, y)], x.dtype.type, len(x) if how == "mean" else 1)
    assert_bits(got[0], expected)


@pytest.mark.parametrize(("name", "order"), [("bf16", "C"), ("f32", "F"), ("f64", "C")])
def test_awkward_rows_on_each_target(target, name, order):
    x = np.asarray(awkward_rows(FLOATS[name], 301), order=order)
    program = sr.from_einsum("ik->i", x.shape, dtype=name)
    assert_bits(sr.compile(program, target=target, exact=True)(x), row_sums(x))


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_a_matrix_product_on_each_target(target, name):
    rng, hard = np.random.default_rng(0), awkward_rows(FLOATS[name], 24)
    a, b = (rng.standard_normal((n, 24)).astype(hard.dtype) for n in (40, 33))
    compiled = sr.compile(
        sr.from_einsum("ik,jk->ij", a.shape, b.shape, dtype=name), target=target, exact=True
    )
    a[: len(hard)], b[0] = hard, 1
    assert_bits(compiled(a, b), products(a, b))


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_one_long_sum_that_only_limbs_decide_is_shared_out(target, name):
    x = awkward_rows(FLOATS[name], 70_001)[4]
    compiled = sr.compile(sr.from_einsum("k->", (None,), dtype=name), target=target, exact=True)
    assert_bits(compiled(x), np.finfo(x.dtype).smallest_subnormal)


def test_limbs_do_not_overflow_on_millions_of_full_significands():
    count, term = 9_000_000, 2 - 2.0**-52
    x = np.full(count + 6, term)
    x[:6] = 1e308, 1e308, -1e308, -1e308, 1e-300, 0  # the overflow defeats both estimates
    expected = float(Fraction(term) * count + Fraction(1e-300))
    assert sr.einsum("k->", x, exact=True, threads=1) == expected


@pytest.mark.parametrize("how", ["sum", "dot"])
def test_no_bucket_rounds_on_many_full_significands_of_nearby_exponents(how):
    """The positive terms are dense. Those that cancel them lie apart, so they would lose less."""
    rng, count = np.random.default_rng(0), 70_000
    exponents = np.where(rng.random(count) < 0.9, 16, rng.integers(-15, 17, count))
    x, y = np.ldexp(rng.uniform(1.9, 2, count), exponents), rng.uniform(0.96, 1, count)
    x = np.float32([1e38, 1e20, *x, *np.kron(-x, [1, 0, 0]), -1e20, -1e38, 1e-30])
    y = np.float32([1, 1, *y, *np.repeat(y, 3), 1, 1, 1])
    rows = [np.tile(own, (ROWS, 1)) for own in (x, y)]
    assert_bits(kernel(how, "f32")(*rows[: 1 + (how == "dot")]), [np.float32(1e-30)] * ROWS)


def test_the_init_counts_and_an_empty_sum_is_its_init():
    compiled = sr.compile(sr.parse(summing([3, "?"], [1])), exact=True)
    x, init = np.float32([[-0.0] * 2, [-1, 1], [1, 2**-24]]), np.float32([-0.0, -0.0, 2**-149])
    assert_bits(compiled(x, init), np.float32([-0.0, 0, 1 + 2**-23]))
    assert_bits(compiled(x[:, :0], init), init)
    assert_bits(pickle.loads(pickle.dumps(compiled))(x, init), compiled(x, init))


@needs_mlir
@pytest.mark.parametrize("stage", ["plan", "affine"])
def test_mlir_runs_each_printed_stage_to_the_same_bits(stage):
    x = awkward_rows(np.float32, 20)
    text = sr.lower(sr.from_einops("i k -> i", "mean", x.shape), to=stage, exact=True)
    assert_bits(oracle.run(text, [x])[0], row_sums(x, 20))


def test_compile_reports_what_still_rounds():
    program = sr.parse(summing([4], op="arith.mulf"))
    with pytest.warns(RuntimeWarning, match=r"cannot be exact.*arith\.mulf") as caught:
        assert sr.compile(program, exact=True)([1, 2, 3, 4], 1) == 24
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("chunks", [(5, 7), (-1, 150), (1, 64)])
@pytest.mark.parametrize("name", ["f32", "f64"])
def test_chunks_change_no_bit(name, chunks):
    x = awkward_rows(FLOATS[name], 300 if name == "f32" else 1500)
    x = x[:, :21] if chunks[1] == 7 else x
    got = sr.reduce(da.from_array(x, chunks), "i k -> i", "mean", exact=True)
    assert_bits(got.compute(scheduler="sync"), row_sums(x, x.shape[1]))


def test_chunks_that_each_cancel_to_zero_give_plus_zero():
    x = np.full(4000, -0.0)
    x[:4] = 1, 2.0**-60, -1, -(2.0**-60)  # in this order, the plain sum is negative
    compiled = sr.compile(sr.parse(summing([4000], element="f64")), target="dask", exact=True)
    assert_bits(compiled(da.from_array(x, 4), -0.0).compute(scheduler="sync"), 0.0)


def test_a_complex_product_is_a_sum_of_two_products():
    a, b = (awkward_rows(np.float32, 16, seed)[0].view("c8") for seed in (1, 2))
    got = sr.einsum("i,i->i", a, b, exact=True)
    real = [rounded_sum([(x.real, y.real), (-x.imag, y.imag)], np.float32) for x, y in zip(a, b)]
    assert_bits(got.real, real)


def test_the_mean_of_large_integers_is_rounded_once():
    x = np.array([2**63 - 1, 2**53 + 1, -(2**63), 3, 7])
    assert sr.reduce(x, "k ->", "mean", exact=True) == float(Fraction(sum(x.tolist()), 5))


def test_an_empty_mean_is_nan():
    with warnings.catch_warnings(action="ignore"):
        assert np.isnan(sr.reduce(np.zeros((2, 0)), "i k -> i", "mean", exact=True)).all()


@pytest.mark.parametrize(("how", "dtype"), [("argmax", "f4"), ("max", "f8"), ("prod", "i8")])
def test_what_is_exact_anyway_is_unchanged(how, dtype):
    x = np.array([3, -1, 4, 2], dtype)
    assert sr.reduce(x, "k ->", how, exact=True) == getattr(x, how)()


@pytest.mark.parametrize("how", ["prod", "var", "logsumexp"])
def test_what_cannot_be_exact_is_refused_by_name(how):
    with pytest.raises(sr.BadArgument, match=f"{how} cannot be exact"):
        sr.reduce(np.ones(4), "k ->", how, exact=True)


def test_three_float_operands_are_refused():
    assert sr.einsum("i,i,i", *[np.arange(4)] * 3, exact=True) == 36
    with pytest.raises(sr.BadArgument, match="3 operands cannot be exact"):
        sr.einsum("i,i,i", *[np.ones(4)] * 3, exact=True)


def divided_sum(length, narrow, division, result):
    """`division` is the text of ops that make %mean from %total."""
    return sr.parse(f"""
    func.func @main(%x: tensor<{length}x{narrow}>, %zero: tensor<{narrow}>) -> tensor<{result}> {{
      %sum = linalg.reduce {{ arith.addf }} ins(%x : tensor<{length}x{narrow}>)
             outs(%zero : tensor<{narrow}>) dimensions = [0]
      %blank = tensor.empty() : tensor<{result}>
      %means = linalg.generic {{indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>],
               iterator_types = []}} ins(%sum : tensor<{narrow}>) outs(%blank : tensor<{result}>) {{
      ^bb0(%total: {narrow}, %out: {result}):
        {division}
        linalg.yield %mean : {result}
      }} -> tensor<{result}>
      return %means : tensor<{result}>
    }}""")


@pytest.mark.parametrize(
    ("narrow", "divisor", "wide"), [("f32", 3, "f64"), ("f16", 3, "f32"), ("f16", 10**9, "f32")]
)
def test_a_quotient_that_stays_wide_keeps_its_digits(narrow, divisor, wide):
    division = f"""
        %wide = arith.extf %total : {narrow} to {wide}
        %count = arith.constant {divisor}.0 : {wide}
        %mean = arith.divf %wide, %count : {wide}"""
    compiled = sr.compile(divided_sum(3, narrow, division, wide), exact=True)
    assert_bits(compiled([1, 0, 0], 0), FLOATS[wide](1) / FLOATS[wide](divisor))


def test_a_quotient_that_is_narrowed_again_is_rounded_once():
    division = """
        %wide = arith.extf %total : f16 to f64
        %count = arith.constant 3.0 : f64
        %quotient = arith.divf %wide, %count : f64
        %single = arith.truncf %quotient : f64 to f32
        %mean = arith.truncf %single : f32 to f16"""
    compiled = sr.compile(divided_sum(3, "f16", division, "f16"), exact=True)
    assert_bits(compiled([60000] * 3, 0), np.float16(60000))


def test_a_constant_divisor_is_not_mistaken_for_the_rounded_count():
    division = """
        %count = arith.constant 256.0 : bf16
        %mean = arith.divf %total, %count : bf16"""
    compiled = sr.compile(divided_sum(257, "bf16", division, "bf16"), exact=True)
    assert compiled([256] + [0] * 256, 0) == 1


@pytest.mark.parametrize("length", [2**24 + 1, None])
def test_a_mean_divides_by_a_count_that_its_type_cannot_hold(length):
    x = np.zeros(2**24 + 1, "f4")
    x[0] = 2**24
    compiled = sr.compile(sr.from_einops("k ->", "mean", (length,)), exact=True)
    assert_bits(compiled(x), np.float32(1 - 2**-24))
    on_dask = sr.compile(sr.from_einops("k ->", "mean", (length,)), target="dask", exact=True)
    assert_bits(on_dask(da.from_array(x, 2**23)).compute(scheduler="sync"), compiled(x))
