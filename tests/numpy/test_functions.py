"""What random calls do not reach: errors, `out`, accuracy, memory, and other libraries' arrays."""

import inspect
import pickle
import statistics
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import dask.array as da
import ml_dtypes
import numpy as np
import pytest
import xarray as xr
from numpy.exceptions import AxisError
from numpy.testing import assert_allclose, assert_array_equal

import splitred as sr
import splitred.numpy as snp
from tests.support.rounding import rounded_sum
from tests.support.stand_ins import Foreign, Runtime

X = np.arange(12.0).reshape(3, 4)


def with_gaps(shape, dtype="f4", mean=0.0):
    rng = np.random.default_rng(0)
    x = (mean + rng.standard_normal(shape)).astype(dtype)
    x[rng.random(shape) < 0.2] = x[:3] = np.nan
    return x


@pytest.mark.parametrize("name", sorted(set(snp.__all__) - {"einsum", "dot", "matmul"}))
def test_a_signature_is_numpy_s_with_two_more_options(name):
    function = getattr(snp, name)
    ours, theirs = (
        [(x.name, x.kind) for x in inspect.signature(own).parameters.values()]
        for own in (function, getattr(np, name))
    )

    assert ours == [*theirs, *((x, inspect.Parameter.KEYWORD_ONLY) for x in ("exact", "threads"))]
    assert pickle.loads(pickle.dumps(function)) is function
    assert f"np.{name}" in function.__doc__


MISTAKES = [
    lambda m: m.sum(X, 2),
    lambda m: m.sum(X, (0, -2)),
    lambda m: m.sum(X, [0]),
    lambda m: (m.sum(X, 1), m.sum(X, 1.0)),
    lambda m: (m.sum(X, (1,)), m.sum(X, (True,))),
    lambda m: m.sum(X, dtype="f3"),
    lambda m: m.sum(X, where=np.ones(4, int)),
    lambda m: m.sum(X, where=np.ones(3, bool)),
    lambda m: m.sum(X, where=np.ones((2, 3, 4), bool)),
    lambda m: m.sum(X, initial=[1, 2]),
    lambda m: m.sum(X, initial="one"),
    lambda m: m.sum(X, 0, out=np.empty(3)),
    lambda m: m.sum(X, 0, out=[0] * 4),
    lambda m: m.sum(X, 0, out=np.broadcast_to(0.0, 4)),
    lambda m: m.sum([[1], [2, 3]]),
    lambda m: m.sum(X, colour=1),
    lambda m: m.mean(np.array(["a"])),
    lambda m: m.max(np.uint8([1]), initial=300),
    lambda m: m.max(X, where=X > 1),
    lambda m: m.max(X[:0]),
    lambda m: m.argmax(X, (0, 1)),
    lambda m: m.argmax(X, 0, np.empty(4)),
    lambda m: m.nanargmin([[np.nan, 1], [np.nan, 2]], 0),
    lambda m: m.var(X, ddof=1, correction=1),
    lambda m: m.var(X, 0, mean=np.ones(3)),
    lambda m: m.nanmean(X, dtype=int),
    lambda m: m.cumsum(X, 2),
    lambda m: m.cumsum(X, (0,)),
    lambda m: m.cumsum(X, out=np.empty(3)),
    lambda m: m.einsum("ij,jk", X, X),
    lambda m: m.einsum("ijk", X),
    lambda m: m.einsum("ij->i", X, dtype="f4"),
    lambda m: m.einsum("ij->i", X, order="X"),
    lambda m: m.einsum("ij->i", X, out=np.empty(3, int)),
    lambda m: m.dot(X, np.ones(1)),
    lambda m: m.dot(X, X.T, np.empty((3, 3), "f4")),
    lambda m: m.matmul(X, 2),
    lambda m: m.matmul(np.ones((2, 3, 4)), np.ones((3, 4, 5))),
]


@pytest.mark.parametrize("call", MISTAKES)
def test_an_error_is_both_numpy_s_and_ours(call):
    kinds = AxisError, OverflowError, TypeError, ValueError
    with pytest.raises(kinds) as theirs:
        call(np)

    with pytest.raises(next(kind for kind in kinds if theirs.errisinstance(kind))) as ours:
        call(snp)

    assert isinstance(ours.value, sr.Error)
    assert str(pickle.loads(pickle.dumps(ours.value))) == str(ours.value) != ""


@pytest.mark.parametrize(
    "call",
    [
        lambda: snp.sum(X, threads=0),
        lambda: snp.prod(X, exact=True),
        lambda: snp.nanstd(X, exact=True),
        lambda: snp.cumsum(X, exact=True),
        lambda: snp.sum(X.astype(object), exact=True),
        lambda: xr.DataArray(np.eye(2)).reduce(snp.sum, where=xr.DataArray([True, False])),
        lambda: snp.nanvar(xr.DataArray(np.eye(2)), 1, mean=xr.DataArray([0.5, 0.0])),
        lambda: snp.dot(np.ma.masked_equal(X, 3), X.T),
    ],
)
def test_what_splitred_adds_is_refused_with_the_same_errors(call):
    with pytest.raises(sr.BadArgument) as refused:
        call()

    assert refused.errisinstance((TypeError, ValueError))


CALLS = [
    lambda m: m.sum(np.full(3, 100, "i1"), dtype="i8"),
    lambda m: m.sum(np.full(3, 100, "i1"), dtype="i1"),
    lambda m: m.sum(X > 3, 0, dtype=bool),
    lambda m: m.sum(X / 2, 1, dtype=int),
    lambda m: m.sum(X, where=[1, 0, 0, 1]),
    lambda m: m.sum(X, 0, where=False, initial=2.5),
    lambda m: m.sum(X.astype("u8"), initial=2**63),
    lambda m: m.sum(np.float32([2**24, 1, 1]), out=np.empty(())),
    lambda m: m.sum(X, 0, out=np.empty(4, int)),
    lambda m: m.matmul(X, X.T, out=(np.empty((3, 3)),)),
    lambda m: m.sum(3, 0),
    lambda m: m.sum(X.astype("m8[s]"), 0),
    lambda m: m.mean(X.astype(int), 0, int),
    lambda m: m.mean(X.astype("f2"), 0),
    lambda m: m.mean(X.astype(ml_dtypes.bfloat16), 0),
    lambda m: m.mean(X.view(np.matrix), 0),
    lambda m: m.nanmean(np.float32([3e38, np.nan]).astype("f8")),
    lambda m: m.var(X, 1, mean=np.ones((3, 1))),
    lambda m: m.var(X.astype("f4"), mean=1.5),
    lambda m: m.std(X.astype(int), 0, mean=2, where=X > 1),
    lambda m: m.max(X.astype("M8[D]"), 0),
    lambda m: m.nanmax(X, 0, where=X < 2, initial=-1),
    lambda m: m.nanargmax([np.nan, np.inf, 3, np.inf]),
    lambda m: m.argmax(X, 0, np.empty(4, "i4")),
    lambda m: m.any(X, 0, np.empty(4)),
    lambda m: m.cumsum(X.T),
    lambda m: m.cumsum(X.astype("f2"), 1),
    lambda m: m.cumsum(X > 4, 0, bool),
    lambda m: 1 / m.cumsum([-1e-300, 1e-300 * 2]),
    lambda m: np.signbit(m.cumsum([-0.0, -0.0])),
    lambda m: m.einsum(X, [0, 1], X, [2, 1], [2, 0], optimize="greedy"),
    lambda m: m.einsum("ij,kj", X, X, order="F").flags.f_contiguous * np.ones(()),
    lambda m: m.einsum("ij->i", X, dtype="f4", casting="same_kind"),
    lambda m: m.einsum("ij->j", X.astype("i1"), dtype="i8", out=np.empty(4, "i8")),
    lambda m: m.einsum("ij->i", np.full((2, 2), 100, "i1"), out=np.empty(2, "i8")),
    lambda m: m.sum(X, 0, None, None, *[inspect.signature(np.sum).parameters["where"].default] * 3),
    lambda m: m.sum([2**62] * 4, out=np.empty(())),
    lambda m: m.sum(np.broadcast_to(np.uint32(2**32 - 1), 2**22 + 1), out=np.empty((), int)) % 10,
    lambda m: m.max([1, 2], initial=2.5, out=np.empty(())),
    lambda m: m.cumsum(np.float32([2**24, 1, 1]), out=np.empty(3)),
    lambda m: m.prod(np.arange(1000.0)),
    lambda m: m.prod(np.float32([2, 0.5] * 1100)),
    lambda m: m.nanprod(np.float32([[2**-9, 2**8] * 90, [1] * 180]), 1),
    lambda m: m.cumprod(np.arange(10_000.0)),
    lambda m: m.cumprod(np.repeat([2.0**-900, 2.0, 0.5], [1, 1500, 40_000]))[1400:1600],
    lambda m: m.mean(xr.DataArray([1, np.nan, 3])),
    lambda m: m.cumsum(xr.DataArray([1, np.nan, 3]).to_series()),
    lambda m: m.nanmean(xr.DataArray([1, np.nan, 3])),
    lambda m: m.dot(2, X.astype("f4")),
    lambda m: m.matmul(X, X, axes=[(0, 1), (1, 0), (0, 1)]),
]


@pytest.mark.parametrize("call", CALLS)
def test_a_rare_call_gives_numpy_s_result(call):
    got, want = call(snp), call(np)

    assert (type(got), got.dtype, got.shape) == (type(want), want.dtype, want.shape)
    assert_allclose(*(np.asarray(x).astype("f8") for x in (got, want)), rtol=1e-12)


def test_out_is_returned_and_may_overlap_the_input():
    x = X.copy()
    out = x[0]

    assert snp.nansum(x, 0, out=out) is out
    assert_array_equal(out, X.sum(0))


def test_nanargmax_never_points_at_a_nan():
    assert snp.nanargmax([np.nan, -np.inf, -np.inf]) == 1
    assert snp.nanargmin(np.r_[[np.nan] * 70_000, np.inf, np.nan]) == 70_000


def test_a_lazy_position_is_checked_only_when_it_is_computed():
    found, missing = (snp.nanargmax(da.from_array(np.array([1, x, 2]) * x, 2)) for x in (5, np.nan))

    assert found.compute() == 1
    with pytest.raises(ValueError, match="All-NaN"):
        missing.compute()


def test_a_warning_points_at_the_caller():
    with pytest.warns(RuntimeWarning, match="Mean of empty slice") as caught:
        snp.nanmean([np.nan])

    assert [own.filename for own in caught] == [__file__]


@pytest.mark.parametrize(
    ("dtype", "mean"), [("f4", 0), ("f4", 101_325), ("f4", 2**23), ("f4", -1e7), ("f8", 1e15)]
)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_large_mean_does_not_swamp_a_variance(dtype, mean, axis):
    x = with_gaps((5000, 2), dtype, mean)
    want = [statistics.variance(map(Fraction, own[own == own].tolist())) for own in x.T]

    got = snp.nanvar(x if axis == 0 else x.T.copy(), axis, ddof=1)

    assert_allclose(got, np.float64(want), rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_variance_of_a_constant_is_zero(dtype):
    x = with_gaps((777, 300), dtype) * 0 + np.geomspace(1e-30, 3e37, 300, dtype=dtype)

    assert not snp.nanvar(x, 0).any()


def test_nothing_overflows_on_the_way_to_a_finite_result():
    x = np.float32([3e38, np.nan, 3e38, -3e38, 3e38])

    assert_allclose(snp.nanmean(x), 1.5e38, rtol=1e-6)
    assert_allclose(snp.nanstd(x), np.nanstd(x.astype("f8")), rtol=1e-6)


def test_a_column_mean_does_not_stall():
    x = np.broadcast_to(np.float32([1, np.nan, 1]), (2**25, 3))

    assert_array_equal(snp.nansum(x, 0), [2**25, 0, 2**25])
    assert_array_equal(snp.nanmean(x[:, ::2], 0), [1, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("put", [np.asarray, lambda x: da.from_array(x, (70, 2))])
def test_exact_sums_skip_and_take_their_initial_value(dtype, put):
    x = with_gaps((300, 3), dtype) * dtype(10) ** np.arange(-15, 15).repeat(10)[:, None].astype(
        dtype
    )
    keep = np.arange(300)[:, None] % 3 > 0
    columns = [own[(own == own) & keep[:, 0]] for own in x.T]

    sums = snp.nansum(put(x), 0, where=keep, initial=3e6, exact=True)
    means = snp.nanmean(put(x), 0, where=keep, exact=True)

    assert np.array(sums).tolist() == [rounded_sum([3e6, *own], dtype) for own in columns]
    assert np.array(means).tolist() == [
        dtype(rounded_sum(own, np.float64) / len(own)) for own in columns
    ]


def test_an_exact_mean_keeps_all_the_bits_of_large_integers():
    assert snp.mean([2**62 + 1, 5, -(2**62), 2], where=[1, 0, 1, 1], exact=True) == 1


@pytest.mark.parametrize("name", ["nanmean", "nanstd", "nanmin", "nanargmax", "nanprod"])
def test_threads_change_no_bit(name):
    x = 1 + with_gaps((400, 700)) / 1000

    assert len({getattr(snp, name)(x, threads=n).tobytes() for n in (1, 3)}) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda x, keep: snp.nanstd(x.T, 1, where=keep.T),
        lambda x, keep: snp.nanmean(x[::-1], where=keep[5]),
        lambda x, keep: snp.nanargmax(x, 0),
        lambda x, keep: snp.mean(np.ma.masked_array(x, keep), 0),
    ],
)
def test_neither_the_array_nor_its_mask_is_copied(call):
    x = with_gaps((4000, 1000))
    keep = x > 0
    call(x[:3000], keep[:3000])  # it compiles
    tracemalloc.start()

    call(x, keep)

    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < keep.nbytes


def test_xarray_reduces_by_name_and_stays_lazy():
    field = xr.DataArray(with_gaps((60, 5, 4), mean=280), dims=("time", "lat", "lon"))

    lazy = field.chunk(time=25).reduce(snp.nanmean, "time")

    assert isinstance(lazy.data, da.Array)
    xr.testing.assert_allclose(lazy.compute(), field.mean("time"))
    xr.testing.assert_allclose(field.reduce(snp.nanstd, "time", ddof=1), field.std("time", ddof=1))
    xr.testing.assert_allclose(field.reduce(snp.nanmax), field.max())


def test_a_dask_array_is_not_computed_until_its_result_is():
    def fail(_):
        raise AssertionError("computed")

    x = da.ones((8, 6), chunks=4).map_blocks(fail, meta=np.ones((0, 0)))

    results = [snp.nanstd(x, 0, where=x > 0), snp.nanargmax(x), snp.nancumsum(x), snp.dot(x, x.T)]

    assert [own.shape for own in results] == [(6,), (), (48,), (8, 8)]
    with pytest.raises(AssertionError, match="computed"):
        results[0].compute()


@pytest.mark.parametrize("name", ["mean", "max", "argmin", "cumsum"])
def test_masked_chunks_keep_their_mask(name):
    x = np.ma.masked_array(X, (X < 5) | (X == 10))

    got, want = getattr(snp, name)(da.from_array(x, 2), 1).compute(), getattr(np, name)(x, 1)

    assert got.tolist() == want.tolist()


def test_a_masked_array_skips_its_nans_too():
    x = np.ma.masked_equal([[1, np.nan, -999, 3], [-999] * 4], -999)

    assert snp.nanmean(x, 1).tolist() == [2, None]
    assert snp.nanargmax(x, 1).tolist() == [3, 0]
    assert snp.nancumsum(x, 1).tolist() == [[1, 1, None, 4], [None] * 4]
    assert snp.nanmax(x[1]) is np.ma.masked
    with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
        assert np.isnan(snp.nanmean(np.ma.masked_array([np.nan])))


@pytest.mark.parametrize("name", ["nanmean", "nanstd", "nanmax", "nanargmin", "nancumsum"])
def test_an_array_on_a_gpu_is_reduced_there(simulator, name):
    x = with_gaps((40, 33))

    got = getattr(snp, name)(Foreign.of(Runtime(simulator), x), 0)

    assert "cuLaunchKernel" in simulator.calls
    assert_allclose(got, getattr(np, name)(x.astype("f8"), 0), atol=1e-5)


def test_a_cached_call_does_not_import_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("SPLITRED_CACHE_DIR", str(tmp_path))
    script = """import sys, numpy as np, splitred.numpy as snp
print(snp.nanmean(np.ones((9, 4)), 0)[0], "splitred.compiler" in sys.modules)"""

    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]

    assert runs == ["1.0 True\n", "1.0 False\n"]
