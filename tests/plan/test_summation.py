"""Sums are accurate at any length, and with `batch_invariant` their bits survive padding."""

from fractions import Fraction

import dask.array as da
import numpy as np
import pytest

import splitred as sr

each_order = pytest.mark.parametrize("invariant", [False, True], ids=["fastest", "invariant"])


def ulps(got, exact):
    return max(
        abs(Fraction(float(x)) - exact) / Fraction(float(np.spacing(x))) for x in np.ravel(got)
    )


@each_order
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(1_000_003,), (20_011, 9)])
def test_a_sum_of_like_values_stays_within_a_few_ulps(shape, dtype, invariant):
    for value in np.random.default_rng(0).uniform(1, 2e5, 8).astype(dtype):
        got = sr.reduce(np.full(shape, value), "n ... -> ...", "sum", batch_invariant=invariant)
        assert ulps(got, Fraction(float(value)) * shape[0]) <= 5


SEVERAL_AXES = {
    "einsum": lambda x: sr.einsum("nc->", x),
    "dot": lambda x: sr.einsum("nc,nc->", x, np.ones_like(x)),
    "gaps": lambda x: sr.einsum("nc->", np.pad(x, 1)[1:-1, 1:-1]),
    "cut": lambda x: sr.reduce(x.ravel(), "(n c) ->", "sum", c=x.shape[1]),
}


@pytest.mark.parametrize("columns", [3, 100])
@pytest.mark.parametrize("total", SEVERAL_AXES.values(), ids=SEVERAL_AXES)
def test_so_does_one_over_many_short_rows(total, columns):
    x = np.full((600_000 // columns, columns), 0.1, "f4")

    assert ulps(total(x), Fraction(float(x[0, 0])) * x.size) <= 5


@pytest.mark.parametrize("inner", [(3, 3), (1, 1), (70, 90)])
def test_a_product_over_several_axes_is_batch_invariant(inner):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((n, 32, *inner), "f4") for n in (65_536 // np.prod(inner), 3))
    whole, part, lazy = (
        sr.einsum("bchw,ochw->bo", own, b, batch_invariant=True)
        for own in (a, a[:2], da.from_array(a[:2], chunks=(1, 20, -1, -1)))
    )

    assert whole[:2].tobytes() == part.tobytes() == lazy.compute().tobytes()


@pytest.mark.parametrize("shape", [(100_000, 20), (20, 100_000)])
def test_such_a_product_has_chains_of_bounded_length(shape):
    x = np.full(shape, 0.1, "f4")

    got = sr.einsum("nc,nc->", x, np.ones_like(x), batch_invariant=True)

    assert ulps(got, Fraction(float(x[0, 0])) * x.size) <= 1024 + 64


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(100_003,), (None,), (100_003, 5)])
def test_a_gpu_s_sum_of_like_values_stays_within_a_few_ulps(shape, dtype):
    program = sr.from_einops("n ... -> ...", "sum", shape, dtype=np.dtype(dtype))
    kernel = sr.compile(sr.parse(sr.lower(program, to="plan", target="cuda")), plan=False)
    for value in np.random.default_rng(0).uniform(1, 2e5, 8).astype(dtype):
        got = kernel(np.full((100_003, *shape[1:]), value))
        assert ulps(got, Fraction(float(value)) * 100_003) <= 5


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_wide_partials_keep_infinities_nan_and_the_sign_of_zero(dtype):
    program = sr.generic(
        lambda x, total: total + x,
        ins=[f"5x9001x{(name := {'f4': 'f32', 'f8': 'f64', 'c16': 'complex<f64>'}[dtype])}"],
        outs=[f"5x{name}"],
        indexing_maps=["(i, k) -> (i, k)", "(i, k) -> (i)"],
        iterator_types=["parallel", "reduction"],
    )
    x = -np.zeros((5, 9001), dtype)
    x[1, 7], x[2, 9000], x[3, [0, 8999]], x[4, 5] = np.inf, -np.inf, [np.inf, -np.inf], np.nan

    got = sr.compile(program)(x, x[:, 1].copy()).real

    np.testing.assert_array_equal(got, [0, np.inf, -np.inf, np.nan, np.nan])
    assert np.signbit(got[0])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_mean_of_finite_values_is_finite(dtype):
    info = np.finfo(dtype)
    x = np.repeat(np.array([[info.max / 2], [info.smallest_subnormal], [np.inf]], dtype), 4099, 1)

    np.testing.assert_allclose(sr.reduce(x, "i k -> i", "mean"), x[:, 0], rtol=1e-6)


@pytest.mark.parametrize(("dtype", "mean", "huge"), [("f4", 101_325, 1e25), ("f8", 1e14, 1e200)])
def test_a_variance_survives_a_large_mean_and_is_zero_for_a_constant(dtype, mean, huge):
    x = np.random.default_rng(0).normal(mean, 0.1, (50_021, 4)).astype(dtype)
    x[:, 2:] = 0.1, huge

    got = sr.reduce(x, "n c -> c", "var")

    np.testing.assert_allclose(got[:2], (x[:, :2] - mean).var(0, dtype="f8"), rtol=1e-6)
    assert got[2:].tolist() == [0, 0]


@pytest.mark.parametrize("shape", [(7,), (131,), (8200,), (19, 37)])
def test_invariant_bits_survive_trailing_zeros_and_are_a_static_program_s(shape):
    x = np.random.default_rng(0).standard_normal((3, *shape), "f4")
    want = sr.compile(sr.from_einops("i ... -> i", "sum", x.shape), batch_invariant=True)(x)
    for extra in (0, 1, 500):
        padded = np.pad(x, [(0, 0), *[(0, extra)] * len(shape)])
        got = sr.reduce(padded, "i ... -> i", "sum", batch_invariant=True)
        np.testing.assert_array_equal(got, want)


def test_invariant_bits_survive_any_chunking():
    x = np.random.default_rng(0).standard_normal((4, 30_000), "f4")
    want = sr.reduce(x, "i k -> i", "sum", batch_invariant=True)
    for chunks in (8192, (1, 20_000, 9999)):
        lazy = sr.reduce(da.from_array(x, (2, chunks)), "i k -> i", "sum", batch_invariant=True)
        np.testing.assert_array_equal(lazy.compute(), want)


ATTENTION = """
#qkd = affine_map<(q, k, d) -> (q, d)>
#keys = affine_map<(q, k, d) -> (k, d)>
#pairs = affine_map<(q, k, d) -> (q, k)>
!matrix = tensor<?x?xf32>
func.func @main(%q: !matrix, %k: !matrix, %v: !matrix, %mask: !matrix, %zeros: !matrix) -> !matrix {
  %scores = linalg.contract indexing_maps = [#qkd, #keys, #pairs]
      ins(%q, %k : !matrix, !matrix) outs(%mask : !matrix) -> !matrix
  %weights = linalg.softmax dimension(1) ins(%scores : !matrix) outs(%mask : !matrix) -> !matrix
  %out = linalg.matmul ins(%weights, %v : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  return %out : !matrix
}"""


def test_a_decoded_token_has_the_bits_that_a_masked_prefill_gives_it():
    kernel, length = sr.compile(sr.parse(ATTENTION), batch_invariant=True), 1100
    q, k, v = np.random.default_rng(0).standard_normal((3, length, 24), "f4")
    mask = np.where(np.tri(length, dtype=bool), 0, -np.inf).astype("f4")
    prefill = kernel(q, k, v, mask, 0 * q)
    weights = np.exp(q.astype("f8") @ k.T + mask)

    np.testing.assert_allclose(prefill, weights @ v / weights.sum(1, keepdims=True), atol=1e-4)
    for n in (1, 2, 17, 130, 1025, length):
        token, past = slice(n - 1, n), slice(n)
        decoded = kernel(q[token], k[past], v[past], mask[token, past], 0 * q[token])
        np.testing.assert_array_equal(decoded, prefill[token])
