"""Large calls of any shape and layout. The data are small integers, so every sum is exact."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from tests.support.guards import between_guard_pages
from tests.support.native import runs

REDUCTIONS = [
    *[("sum", dtype) for dtype in ("f4", "f8", "c8", "u1", "i2", "i8")],
    *[(name, dtype) for name in ("max", "argmax", "argmin") for dtype in ("f4", "f8", "f2", "u1")],
    *[("mean", "f4"), ("mean", "f8"), ("var", "f4"), ("var", "f8"), ("any", "?"), ("all", "?")],
]
EINSUMS = [
    "ab,bc->ac",
    "ab,cb->ca",
    "ba,bc->ac",
    "zab,zbc->zac",
    "zqhd,zkhd->zhqk",
    "abc,bda->dc",
    "abcd,aebf->dfce",
    "abcd,ec->abed",
    "ab,ab->a",
    "ab,a->b",
    "pqrs,rs->pq",
    "prqs,rs->pq",
    "zi,zj->zij",
    "zi,ij,zj->z",
    "ab,bc,cd->ad",
    "ijk,ia,jb->abk",
    "aab->b",
    "abz,bcz->acz",
]


def extents(random, count, total):
    weights = [random.random() ** 2 + 0.08 for _ in range(count)]
    return [max(1, round(total ** (weight / sum(weights)))) for weight in weights]


def laid_out(random, values):
    """A view with these values, whose memory starts or ends at a page that cannot be read."""
    order = list(range(values.ndim))
    if random.random() < 0.4:
        random.shuffle(order)
    steps = [random.choice([1] * 8 + [-1, 2, -2, 3]) for _ in order]
    shape = [(values.shape[axis] - 1) * abs(step) + 1 for axis, step in zip(order, steps)]
    gap = random.choice([0, 0, 0, 1, 3]) * (len(order) > 1)
    junk = np.full([*shape[:-1], shape[-1] + gap], 100, values.dtype)
    whole = between_guard_pages(junk, at_end := random.random() < 0.7)
    whole = whole[..., gap:] if at_end else whole[..., : shape[-1]]
    view = whole[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = values
    return view


def small_integers(rng, shape, dtype):
    if dtype == "?":
        return (rng.random(shape) < rng.choice([1e-4, 0.01, 0.99, 0.9999])).astype(dtype)
    values = rng.integers(0, 60 if dtype in ("u1", "f2") else 4, shape)
    return (values + 1j * rng.integers(0, 4, shape) if dtype == "c8" else values).astype(dtype)


@runs(60)
@given(st.randoms(use_true_random=True))
def test_a_reduction_gives_numpy_s_result(random):
    (name, dtype), rank = random.choice(REDUCTIONS), random.randint(1, 4)
    shape, rng = extents(random, rank, 2 ** random.uniform(16, 18)), np.random.default_rng(rank)
    axes = random.sample(range(rank), 1 if name.startswith("arg") else random.randint(1, rank))
    kept = [axis for axis in range(rank) if axis not in axes]
    pattern = f"{' '.join('abcd'[:rank])} -> {' '.join('abcd'[axis] for axis in kept)}"
    for _ in range(2):  # the second shape is often in the first one's class
        values = small_integers(rng, shape, dtype)

        got = sr.reduce(laid_out(random, values), pattern, name, threads=random.randint(2, 3))

        wide = values.astype("f8") if dtype[0] == "f" else values
        want = getattr(np, name)(wide, axes[0] if name.startswith("arg") else tuple(axes))
        np.testing.assert_allclose(got, want, rtol=1e-6 * (name in ("mean", "var")))
        assert np.asarray(got).flags.c_contiguous
        shape = [n if n <= 16 else n + random.randint(-9, 9) for n in shape]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("pattern", "axes", "shapes"),
    [
        ("a b c -> b", (0, 2), [(68, 62, 70), (129, 40, 128), (300, 33, 17), (20, 90, 65)]),
        ("a b -> b", 0, [(17, 5000), (24, 4099), (32, 4100), (33, 4100)]),
        ("a b -> a", 1, [(700, 129), (300, 1024), (300, 1025)]),
    ],
)
def test_short_axes_are_summed_whole_and_accurately(pattern, axes, shapes, dtype):
    for shape in shapes:
        counts = between_guard_pages(small_integers(np.random.default_rng(0), shape, dtype))
        tenths = np.full(shape, 0.1, dtype)

        assert np.array_equal(sr.reduce(counts, pattern, "sum"), counts.sum(axes))
        errors = sr.reduce(tenths, pattern, "mean") - tenths.flat[0]
        assert np.abs(errors).max() <= 5 * np.spacing(tenths.flat[0])


@runs(45)
@given(st.randoms(use_true_random=True))
def test_an_einsum_gives_numpy_s_result(random):
    pattern, dtype = random.choice(EINSUMS), random.choice(["f4", "f4", "f8", "c8", "i4"])
    terms, letters = pattern.partition("->")[0].split(","), sorted(set(pattern) - set(",->"))
    sizes = dict(zip(letters, extents(random, len(letters), 2 ** random.uniform(16, 20))))
    sizes["a"] = min(sizes.get("a", 1), 300 if "aa" in pattern else math.inf)
    rng = np.random.default_rng(len(pattern))
    for _ in range(2):
        values = [small_integers(rng, [sizes[x] for x in term], dtype) for term in terms]
        views = [
            laid_out(random, x) if random.random() < 0.4 else between_guard_pages(x) for x in values
        ]

        got = sr.einsum(pattern, *views, threads=random.randint(2, 3))

        wide = (x.astype("c16" if dtype == "c8" else "f8") for x in values)
        np.testing.assert_allclose(got, np.einsum(pattern, *wide, optimize=True), rtol=1e-6)
        assert got.flags.c_contiguous
        sizes = {x: n if n <= 16 else n + random.randint(-9, 9) for x, n in sizes.items()}
