"""`einsum` and `reduce` give what NumPy and einops give."""

import functools
import tracemalloc
from importlib.metadata import version
from math import inf, nan

import einops
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitred as sr
from splitred.arrays import functions
from splitred.runtime.kernel import Kernel
from tests.support.patterns import (
    BF16,
    DTYPES,
    REDUCTIONS,
    arrays,
    assert_matches,
    einsum_cases,
    numbers,
    numpy_reduce,
    reduce_cases,
)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(einsum_cases(), st.data())
def test_einsum_against_numpy(case, data):
    pattern, shapes = case
    dtypes = data.draw(st.lists(st.sampled_from(DTYPES[:-1]), min_size=1, max_size=2))
    operands = [data.draw(arrays(s, data.draw(st.sampled_from(dtypes)))) for s in shapes]
    dtype = np.result_type(*operands)
    if dtype.kind in "fc":  # large integers would cancel, in an order that is nobody's promise
        operands = [x % 4 if x.dtype.kind in "iu" else x for x in operands]
    want = np.einsum(pattern, *operands, dtype="f4" if dtype == np.float16 else None)
    assert_matches(sr.einsum(pattern, *operands), want.astype(dtype))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(reduce_cases(), st.sampled_from(REDUCTIONS), st.sampled_from(DTYPES), st.data())
def test_reduce_against_einops(case, reduction, dtype, data):
    pattern, shape, lengths = case
    x = data.draw(arrays(shape, dtype))
    if reduction == "prod" and dtype.kind not in "biu":
        x = np.sign(x.real).astype(dtype)  # so that no order overflows
    try:
        want = numpy_reduce(x, pattern, reduction, **lengths)
    except ValueError:
        with pytest.raises(sr.BadArgument, match="of no elements"):
            sr.reduce(x, pattern, reduction, **lengths)
    else:
        assert_matches(sr.reduce(x, pattern, reduction, **lengths), want)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "u8", "c8", BF16], ids=str)
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_types_follow_numpy(reduction, dtype):
    x = numbers((3, 9), dtype)
    assert_matches(sr.reduce(x, "r c -> r", reduction), numpy_reduce(x, "r c -> r", reduction))


def test_a_long_column_sum_does_not_stall():
    x = np.ones((2**25, 2), "f4")
    assert sr.reduce(x, "n c -> c", "sum").tolist() == [2**25] * 2


@pytest.mark.parametrize("dtype", [np.float16, BF16], ids=str)
def test_narrow_floats_accumulate_in_f32(dtype):
    x = np.array([4096, 1, 1, 1, -4096], dtype)
    assert_matches(sr.einsum("i,i", x, np.ones_like(x)), np.array(3, dtype))
    assert sr.reduce(x, "i ->", "sum") == 3
    assert sr.reduce(np.full(70_000, 3, dtype), "i ->", "mean") == 3


@pytest.mark.parametrize("length", [7, 40_000])
@pytest.mark.parametrize("reduction", ["max", "min", "argmax", "argmin", "var", "logsumexp"])
def test_ties_nans_and_infinities(reduction, length):
    x = numbers((8, length), "f4")
    x[1, [2, -2]], x[2, [3, -1]], x[3, :-1], x[4], x[5] = nan, inf, -inf, -inf, inf
    x[6, [1, -1]] = inf, nan
    x[7] += 1000
    want = numpy_reduce(x.astype("f8"), "r c -> r", reduction)
    np.testing.assert_allclose(sr.reduce(x, "r c -> r", reduction), want, rtol=1e-5)


def test_argmax_counts_axes_in_the_order_of_the_pattern_not_of_memory():
    x = np.zeros((4, 3), "f4").T
    x[2, 0] = x[1, 3] = 1
    assert sr.reduce(x, "h w ->", "argmax") == 7


@pytest.mark.parametrize("reduction", ["var", "logsumexp"])
def test_the_planner_can_read_long_rows_once(reduction, monkeypatch):
    from splitred.plan import chains

    found, find_chain = [], chains.find_chain
    monkeypatch.setattr(chains, "find_chain", lambda *a: found.append(find_chain(*a)) or found[-1])
    x = numbers((2, 300, 301), "f8")
    want = numpy_reduce(x.astype("f8"), "b h w -> b", reduction)
    np.testing.assert_allclose(sr.reduce(x, "b h w -> b", reduction), want, rtol=1e-5)
    assert any(found)


def test_the_other_spellings_of_einsum():
    a, b = numbers((2, 3, 4), "f8"), numbers((4, 5), "f8")
    pattern = "... row inner, inner col -> ... col row"
    assert_matches(sr.einsum(a, b, pattern), einops.einsum(a, b, pattern))
    for args in [(a, [..., 30, 1], b, [1, 0]), (a, [0, 1, 2], b, [2, 3], [3, 0])]:
        assert_matches(sr.einsum(*args), np.einsum(*args))


def test_what_is_not_a_plain_array():
    assert sr.einsum(",i->i", 2.5, [1, 2]).tolist() == [2.5, 5]
    assert sr.einsum("i->", np.arange(4, dtype=">u2")) == 6
    assert sr.reduce([np.ones(2), np.arange(2)], "n c -> c", "sum").tolist() == [1, 2]
    assert sr.reduce(np.broadcast_to(3, (4, 5)), "a b ->", "sum") == 60
    assert isinstance(sr.reduce([1.0], "a ->", "sum"), np.float64)


def test_dtype_is_the_type_that_is_computed_in():
    x = np.full(4, 200, np.uint8)
    assert_matches(sr.einsum("i,i", x, x, dtype=np.int32), np.int32(160_000))
    assert_matches(sr.reduce(x, "i ->", "sum", dtype=np.uint8), np.uint8(32))
    assert_matches(sr.reduce(x, "i ->", "mean", dtype="float16"), np.float16(200))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sr.einsum("abc,abc->b", x, x),
        lambda x: sr.reduce(x, "a (b 2) c -> b", "sum"),
    ],
)
def test_a_transposed_array_is_not_copied(function):
    x = numbers((64, 64, 64), "f4").transpose(2, 0, 1)
    assert_matches(function(x), function(x.copy()))
    tracemalloc.start()
    function(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes // 10


def test_a_second_call_neither_parses_nor_compiles(monkeypatch):
    def both(x):
        return sr.einsum(x, "a b -> a").tolist(), sr.reduce(x, "a (b p) -> a", "sum", p=2).tolist()

    both(np.zeros((2, 6)))
    for name in ("in_letters", "read_subscripts", "read_reduction", "Runner"):
        monkeypatch.delattr(functions, name)
    monkeypatch.delattr(Kernel, "__init__")
    assert both(np.ones((2, 6))) == ([6, 6], [6, 6])


WEIGHTS = np.random.default_rng(1).standard_normal((5000, 24), "f4")
BATCHED = {
    "row sum": lambda x, **o: sr.reduce(x, "b k -> b", "sum", **o),
    "column sum": lambda x, **o: sr.reduce(x.T.copy(), "k b -> b", "sum", **o),
    "transposed sum": lambda x, **o: sr.reduce(np.asfortranarray(x), "b k -> b", "sum", **o),
    "variance": lambda x, **o: sr.reduce(x, "b k -> b", "var", **o),
    "norm": lambda x, **o: sr.einsum("bk,bk->b", x, x, **o),
    "matmul": lambda x, **o: sr.einsum("bk,kn->bn", x, WEIGHTS, **o),
    "two matmuls": lambda x, **o: sr.einsum("bk,kn,nm->bm", x, WEIGHTS, WEIGHTS[:24, :2], **o),
}


@pytest.mark.parametrize("name", BATCHED)
def test_batch_invariance(name):
    x = np.random.default_rng(0).standard_normal((64, 5000), "f4")
    invariant = functools.partial(BATCHED[name], batch_invariant=True)
    whole = invariant(x)
    np.testing.assert_allclose(whole, BATCHED[name](x.astype("f8")), rtol=1e-4, atol=2e-3)
    for batch in (1, 3):
        for start in range(0, 60, 7):
            rows = slice(start, start + batch)
            assert invariant(x[rows]).tobytes() == whole[rows].tobytes()


X = np.ones((2, 6), "f4")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sr.einsum("ij"), "at least one operand"),
        (lambda: sr.einsum(X, X), "takes a pattern"),
        (lambda: sr.einsum("ij,jk", X, X), r"'ij,jk' on shapes \(2, 6\), \(2, 6\): axis j"),
        (lambda: sr.einsum(X, "a b -> c"), "Unknown axis c"),
        (lambda: sr.einsum(X, "(a b) c -> a"), "not yet supported"),
        (lambda: sr.einsum("i", ["a"]), "cannot compute with"),
        (lambda: sr.einsum("ij", [[1], [1, 2]]), "cannot read a list"),
        (lambda: sr.einsum("ij", X, dtype=int), "float32 elements as int64"),
        (lambda: sr.einsum("ij", X, threads=0), "threads"),
        (lambda: sr.einsum("ij", X, threads=[1]), "cannot be a list"),
        (lambda: sr.reduce(X, "a (b 4) -> a", "sum"), r"on shape \(2, 6\): Shape mismatch"),
        (lambda: sr.reduce(X, "a b", "sum"), "one '->'"),
        (lambda: sr.reduce(X, "a b -> a 2", "sum"), "right side"),
        (lambda: sr.reduce(X, "a b -> a", "median"), "one of sum"),
        (lambda: sr.reduce(X, "a b -> a", np.sum), "one of sum"),
        (lambda: sr.reduce(X, "a (b p) -> a", "sum", p=1.5), "whole number"),
        (lambda: sr.reduce(X, "a (b p) -> a", "sum", p=0), "beside one of 0"),
        (lambda: sr.reduce(X, "a (b p) -> a", "sum", p=[2]), "cannot be a list"),
        (lambda: sr.reduce(X[:, :0], "a b -> a", "max"), "max of no elements"),
        (lambda: sr.reduce([1], "a ->", "mean", dtype=int), "mean in int64"),
        (lambda: sr.reduce(np.ma.masked_equal(X, 1), "a b ->", "sum"), "mask"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(sr.BadArgument, match=cause):
        call()


def test_half_and_bf16_promote_as_this_numpy_does():
    operands = X.astype("f2"), X.astype(BF16)
    if version("ml_dtypes").startswith(("0.5.", "0.6.")):
        with pytest.raises(sr.BadArgument, match="no common type"):
            sr.einsum("ij,ij", *operands)
    else:
        assert sr.einsum("ij,ij", *operands) == np.float32((X * X).sum())


def test_a_mean_keeps_its_bits_once_another_has_overflowed():
    x = np.random.default_rng(0).standard_normal((300, 1001), "f4")
    before = sr.reduce(x, "r c -> r", "mean")
    x[7], x[8, 5] = 3e38, np.nan

    after = sr.reduce(x, "r c -> r", "mean")

    np.testing.assert_allclose(after[7:9], [3e38, np.nan], rtol=1e-6)
    assert np.delete(after, [7, 8]).tobytes() == np.delete(before, [7, 8]).tobytes()


def test_a_product_of_millions_of_factors_near_one_does_not_drift():
    x = 1 + np.random.default_rng(0).standard_normal(1 << 22, "f4") / 4096

    got = sr.reduce(x, "n ->", "prod")

    assert got.dtype == np.float32
    np.testing.assert_allclose(got, np.exp(np.log(x.astype("f8")).sum()), rtol=1e-6)


def test_an_array_whose_shape_was_changed_in_place_is_read_in_its_new_shape():
    x = np.arange(24.0).reshape(2, 3, 4)
    np.testing.assert_array_equal(sr.reduce(x, "a b c -> a", "sum"), [66, 210])
    x.resize(4, 3, 2)

    np.testing.assert_array_equal(sr.reduce(x, "a b c -> a", "sum"), [15, 51, 87, 123])
