"""Correctly rounded sums from Python's fractions, and data on which they are hard to get."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def nearest(value, dtype):
    """By bisection over the bit patterns, which are in the order of their values."""
    word = np.dtype(f"u{np.dtype(dtype).itemsize}")
    low, high = 0, (infinity := int(np.array(np.inf, dtype).view(word)))

    def size(bits):
        if bits == infinity:
            return Fraction(2) ** ml_dtypes.finfo(dtype).maxexp
        return Fraction(float(np.array(bits, word).view(dtype)))

    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if size(middle) <= abs(value) else (low, middle)
    bits = min(low, high, key=lambda bits: (abs(size(bits) - abs(value)), bits % 2))
    found = np.array(bits, word).view(dtype)[()]
    return -found if value < 0 else found


def rounded_sum(terms, dtype, divisor=1):
    """A term is a float, or a tuple of floats to multiply."""
    terms = [tuple(map(float, term if isinstance(term, tuple) else [term])) for term in terms]
    if special := [math.prod(own) for own in terms if not all(map(math.isfinite, own))]:
        return dtype(sum(special))
    if all(0 in own and math.copysign(1, math.prod(own)) < 0 for own in terms):
        return dtype(-0.0)
    return nearest(sum(math.prod(map(Fraction, own)) for own in terms) / divisor, dtype)


def row_sums(rows, divisor=1):
    """From an init of +0."""
    return np.array(
        [rounded_sum([0.0, *row], rows.dtype.type, divisor) for row in rows], rows.dtype
    )


def products(a, b):
    """`a @ b.T`."""
    return np.array([[rounded_sum([0.0, *zip(x, y)], a.dtype.type) for y in b] for x in a], a.dtype)


def awkward_rows(dtype, length, seed=0):
    """Each has a fault of its own for a plain sum. `length` is at least 8."""
    rng, info = np.random.default_rng(seed), ml_dtypes.finfo(dtype)
    most, least, half_ulp = float(info.max), float(info.smallest_subnormal), float(info.eps) / 2
    spread = rng.uniform(-1, 1, length) * 2.0 ** rng.integers(info.minexp, info.maxexp - 9, length)
    spread = spread.astype(dtype).astype("f8")[: length // 2 - 1]
    rows = [
        rng.standard_normal(length),
        rng.integers(-3, 4, length),
        spread,
        [*spread, *-spread],
        [*spread, *-spread, least],
        rng.integers(-5, 6, length) * least,
        [most, most, -most, -most, 7],
        [most, most * half_ulp / 2],
        [most, 2.0 ** (info.maxexp - 1) * half_ulp],
        *([sign, sign * half_ulp * odd, x] for sign, odd in ((1, 1), (-1, 3)) for x in (0, least)),
        [-1, half_ulp / 2, least],
        [math.inf, -most, -most],
        [-math.inf, 1],
        [math.inf, -math.inf],
        [math.nan],
    ]
    padded = np.array([[*row, *[0] * (length - len(row))] for row in rows], "f8")
    return rng.permuted(padded, axis=1).astype(dtype)


def assert_bits(got, expected):
    """All NaNs count alike."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert [repr(complex(x)) for x in got.flat] == [repr(complex(x)) for x in expected.flat]
