"""Calls drawn at random give NumPy's values, types, masks, warnings and errors."""

import warnings

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
import splitred.numpy as snp
from tests.support.native import runs

NAMES = sorted(set(snp.__all__) - {"einsum", "dot", "matmul"})
DTYPES = ["f4", "f4", "f8", "f8", "f2", "c8", "i4", "u1", "i8", "?", ">f4"]


def draw_array(random, name, least_rank=0):
    """Small whole numbers, so that no order of summation changes a sum."""
    rng, rank = np.random.default_rng(random.getrandbits(32)), random.randint(least_rank, 3)
    shape = [random.choice([1, 2, 3, 17, 40]) for _ in range(rank)]
    if rank and random.random() < 0.2:
        shape[random.randrange(rank)] = random.choice([150, 1100, 9000]) // max(1, rank - 1) ** 3
    dtype = np.dtype(random.choice(DTYPES))
    values = rng.choice([1, 1, -1, 0] if "prod" in name else [-2, -1, 0, 1, 2], shape)
    x = np.array(
        values + 1j * np.flip(values) * ("prod" not in name) if dtype.kind == "c" else values
    )
    x = (abs(x) if dtype.kind == "u" else x).astype(dtype)
    x = np.array(x)
    if dtype.kind in "fc":
        x[rng.random(shape) < random.choice([0, 0.1, 0.9])] = np.nan
    view = random.choice([np.asarray, np.asarray, np.transpose, np.flip])
    return np.asarray(view(x)), rng


def draw_options(random, name, x, rng):
    family, options = name.removeprefix("nan"), {}
    has_one_axis = family.startswith(("arg", "cum"))
    if x.ndim and random.random() < 0.8:
        axes = [n - x.ndim * random.randint(0, 1) for n in random.sample(range(x.ndim), x.ndim)]
        is_single = has_one_axis or random.random() < 0.5
        options["axis"] = axes[0] if is_single else tuple(axes[: random.randint(0, x.ndim)])
    if "cum" not in name and random.random() < 0.3:
        options["keepdims"] = True
    if family in ("var", "std") and random.random() < 0.5:
        options[random.choice(["ddof", "correction"])] = random.choice([1, 1, 2, 0.5])
    takes_dtype = family.endswith(("sum", "prod", "mean", "var", "std"))
    if takes_dtype and (x.dtype == "f2" or random.random() < 0.2):  # NumPy's f16 sums drift
        options["dtype"] = "c16" if x.dtype.kind == "c" else random.choice(["f8", "f4"])
    if not has_one_axis and random.random() < 0.4:
        shape = [random.choice([n, n, 1]) for n in x.shape[random.randint(0, x.ndim) :]]
        options["where"] = rng.random(shape) < random.choice([0.2, 0.8])
    if family in ("sum", "prod", "max", "min") and random.random() < 0.2 + 0.6 * (
        "where" in options
    ):
        options["initial"] = random.choice([0, 1, 3])
    return options


def outcome(function, x, options):
    """The result or the error, and whether there was one of the warnings that NumPy documents."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        try:
            result = function(x, **options)
        except (ValueError, TypeError) as error:
            result = error
    return result, {str(own.message)[:10] for own in caught}


def assert_like(got, want, call):
    if isinstance(want, Exception):
        assert isinstance(got, sr.Error), (got, call)
        assert isinstance(got, ValueError if isinstance(want, ValueError) else TypeError), call
        return
    assert (type(got), got.shape, got.dtype) == (type(want), want.shape, want.dtype), (got, call)
    assert np.array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(want)), call
    got, want = (np.ma.filled(own, 0) for own in (got, want))
    slack = 2e-3 if want.dtype.kind in "fc" else 0
    np.testing.assert_allclose(got, want, rtol=slack, atol=slack / 100, err_msg=str(call))


@runs(150)
@given(st.randoms(use_true_random=True))
def test_on_a_numpy_array(random):
    name = random.choice(NAMES)
    x, rng = draw_array(random, name)
    options = draw_options(random, name, x, rng)

    (got, warned), (want, expected) = (outcome(getattr(m, name), x, options) for m in (snp, np))

    assert_like(got, want, (name, x.dtype, x.shape, options))
    assert warned == expected, (name, x.shape, options)


@runs(40)
@given(st.randoms(use_true_random=True))
def test_on_a_masked_array(random):
    name = random.choice([name for name in NAMES if not name.startswith("nan")])
    x, rng = draw_array(random, name, least_rank=1)
    mask = rng.random(x.shape) < random.choice([0.2, 0.9]) if random.random() < 0.9 else False
    x = np.ma.masked_array(x, mask | (x != x))
    options = draw_options(random, name, x, rng)
    options = {key: own for key, own in options.items() if key not in ("where", "correction")}

    (got, _), (want, _) = (outcome(getattr(m, name), x, options) for m in (snp, np))

    assert_like(got, want, (name, x.dtype, x.shape, options))


@runs(25)
@given(st.randoms(use_true_random=True))
def test_on_a_dask_array(random):
    name = random.choice(NAMES)
    x, rng = draw_array(random, name, least_rank=1)
    x = x.real if name.endswith(("max", "min")) else x
    options, chunks = draw_options(random, name, x, rng), [-(-n // 2) for n in x.shape]

    def computed(x, **options):
        lazy = getattr(snp, name)(da.from_array(x, chunks), **options)
        assert isinstance(lazy, da.Array)
        result = lazy.compute(scheduler="sync")
        assert (lazy.shape, lazy.dtype) == (result.shape, result.dtype)
        return result[()]

    (got, _), (want, _) = outcome(computed, x, options), outcome(getattr(np, name), x, options)

    assert_like(got, want, (name, x.dtype, x.shape, options))


@runs(30)
@given(st.randoms(use_true_random=True))
@pytest.mark.parametrize("name", ["dot", "matmul"])
def test_a_product(name, random):
    rng, inner = np.random.default_rng(0), random.choice([1, 3, 20])
    left, right = (
        [random.choice([0, 1, 2, 2, 2, 2]) for _ in range(random.randint(0, 3))] for _ in "ab"
    )
    if left and right and random.random() < 0.9:
        left[-1] = right[max(-2, -len(right))] = inner
    dtypes = random.choices(["f4", "f4", "i2", "u1", "?", "c16"], k=2)
    a, b = (
        np.array(rng.integers(0, 4, shape), dtype) for shape, dtype in zip([left, right], dtypes)
    )

    (got, _), (want, _) = (outcome(lambda a, m=m: getattr(m, name)(a, b), a, {}) for m in (snp, np))

    assert_like(got, want, (a.dtype, a.shape, b.dtype, b.shape))
