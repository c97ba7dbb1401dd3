"""Traced Python computes what the same Python does on NumPy arrays."""

import itertools
import math
from math import inf, nan

import numpy as np
import pytest

import splitred as sr
from splitred.ir import F32
from splitred.ir.tracing import trace
from splitred.ir.types import type_of_dtype
from splitred.reference import apply_block

FLOATS = np.array([0, -0.0, 1, -2.5, 0.25, 3, 1e30, -1e-30, inf, -inf, nan], np.float32)
INTEGERS = np.array([1, -1, 2, -7, 5, 100, -(2**31) + 1], np.int32)
BOOLEANS = np.array([False, True])
ANYWHERE = [
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin, np.equal, np.not_equal),
    *(np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.logical_and, np.logical_or, np.logical_xor),
    lambda a, b: np.where(a, b, np.logical_not(b)),
]
ON_NUMBERS = [
    *(np.subtract, np.divide, np.fmod, np.floor_divide, np.remainder),
    lambda a, b: np.sign(+a) * np.clip(b, -2, 3) ** 2,
    lambda a, b: np.sqrt(abs(a)) + b,
    lambda a, b: np.where(np.isfinite(a), a, 0) * 2j,
    lambda a, b: 5 - abs(a) * -b,
    lambda a, b: np.where(a > b, np.square(a), 2),
]
ON_BITS = [lambda a, b: ~a & b | a ^ b]
ON_FLOATS = [np.hypot, np.logaddexp, np.copysign, np.arctan2, lambda a, b: 1 / a + np.exp(b)]
ON_INTEGERS = [lambda a, b: (a << 3) + (b >> 1) * 0.5]


@pytest.mark.parametrize(
    ("function", "values"),
    [
        *itertools.product(ANYWHERE + ON_NUMBERS + ON_FLOATS, [FLOATS]),
        *itertools.product(ANYWHERE + ON_NUMBERS + ON_BITS + ON_INTEGERS, [INTEGERS]),
        *itertools.product(ANYWHERE + ON_BITS, [BOOLEANS]),
    ],
    ids=lambda x: getattr(x, "__name__", None) or str(x.dtype),
)
def test_against_numpy(function, values):
    a, b = np.meshgrid(values, values)
    block = trace(lambda args: [function(*args)], [type_of_dtype(values.dtype)] * 2)
    with np.errstate(all="ignore"):
        want = function(a, b)
    (got,) = apply_block(block, [a, b])
    assert got.dtype == want.dtype
    np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: x if x > 0 else 0, "np.where"),
        (math.exp, "NumPy's functions"),
        (lambda x: [1, 2][x], "astype"),
        (np.sum, "cannot be traced"),
        (np.add.reduce, "plainly"),
        (lambda x: x & x, "on f32 values"),
        (lambda x: x + "1", "str"),
    ],
)
def test_what_cannot_be_traced_says_what_can(function, advice):
    with pytest.raises(sr.BadArgument, match=advice):
        trace(lambda args: [function(*args)], [F32])
