"""`sr.topk` is the start of a stable sort. Python's `sorted` is the judge."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from tests.support.native import runs

DTYPES = "f4", "f8", "f2", "i1", "u1", "u8", "?", ">i4", ml_dtypes.bfloat16


def best(row, k, largest):
    keys = [(True, 0) if x != x else (False, x) for x in row]
    return sorted(range(len(row)), key=keys.__getitem__, reverse=largest)[:k]


@runs(40)
@given(st.randoms(use_true_random=True))
def test_ties_nans_and_zeros_on_every_path(random):
    rows, length = random.choice([(1, 9), (1, 40_001), (3, 9001), (20, 3100), (33, 17)])
    k, largest = min(length, random.choice((0, 1, 2, 3, 8, 17, 500))), random.random() < 0.5
    rng, dtype = np.random.default_rng(random.getrandbits(32)), np.dtype(random.choice(DTYPES))
    x = rng.integers(-(spread := random.choice((1, 120))), spread + 1, (rows, length)).astype(dtype)
    if dtype.kind in "fV":
        share = random.choice((2 / length, 0.999))
        odd = rng.choice(np.array([np.nan] * 5 + [np.inf, -np.inf, -0.0]), x.shape).astype(dtype)
        x = np.where(rng.random(x.shape) < share, odd, x)

    values, positions = sr.topk(x.T, k, axis=0, largest=largest, threads=random.choice((1, 3)))

    plain = x.astype(float) if dtype.kind == "V" else x
    assert positions.T.tolist() == [best(row, k, largest) for row in plain.tolist()]
    assert (positions.dtype, values.dtype) == (np.int64, x.dtype)
    assert values.T.tobytes() == np.take_along_axis(x, positions.T, 1).tobytes()


def test_no_rows():
    assert [x.shape for x in sr.topk(np.empty((0, 5)), 2)] == [(0, 2)] * 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([1, 2], 3), "from 0 to the length, 2"),
        (([1, 2], -1), "whole number"),
        (([1, 2], 1.0), "whole number"),
        (([1, 2], 1, 2), "no axis 2"),
        (([1j], 1), "no order"),
        ((["a"], 1), "cannot compute"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(sr.BadArgument, match=words):
        sr.topk(*arguments)
