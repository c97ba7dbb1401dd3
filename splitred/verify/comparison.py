"""How far apart two results are. Floats come in as f64, and all NaNs count alike."""

from __future__ import annotations

import numpy as np

from splitred.ir import Array

# A sum of n terms errs by under n * 2**-53 of its size, and typically by far less.
TOLERANCE = 2.0**-32


def distance(a: Array, b: Array, *, signed_zeros: bool = False) -> Array:
    """Infinite where no rounding could lead from one to the other: integers, NaN, infinities.

    Complex numbers that are not finite are all one, as in C.
    """
    if a.dtype.kind not in "fc":
        return np.where(a == b, 0.0, np.inf)
    with np.errstate(all="ignore"):
        gap = np.abs(a - b)
    if not np.isfinite(gap).all():
        is_lost = np.isnan if a.dtype.kind == "f" else lambda z: ~np.isfinite(z)
        alike = (a == b) | (is_lost(a) & is_lost(b))
        gap = np.where(alike, 0.0, np.where(np.isfinite(gap), gap, np.inf))
    return np.where(opposite_zeros(a, b), np.inf, gap) if signed_zeros else np.asarray(gap)


def opposite_zeros(a: Array, b: Array) -> Array:
    if a.dtype.kind == "c":
        parts: Array = opposite_zeros(a.real, b.real) | opposite_zeros(a.imag, b.imag)
        return parts & np.isfinite(a) & np.isfinite(b)
    if a.dtype.kind != "f":
        return np.zeros(a.shape, bool)
    return np.asarray((a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b)))


def magnitude(*arrays: Array) -> Array:
    """The largest finite size at each position; 0 for integers, which no tolerance applies to."""
    largest = np.zeros(arrays[0].shape)
    for array in arrays if arrays[0].dtype.kind in "fc" else ():
        with np.errstate(all="ignore"):
            sizes = np.abs(array)
        largest = np.maximum(largest, np.where(np.isfinite(sizes), sizes, 0))
    return largest


def significant(a: Array, b: Array, *, signed_zeros: bool) -> Array:
    """The distance where it is above the tolerance, and 0 elsewhere."""
    gap = distance(a, b, signed_zeros=signed_zeros)
    return np.where(gap > TOLERANCE * magnitude(a, b), gap, 0.0) if gap.any() else gap


def contrast(a: Array, b: Array, *, signed_zeros: bool) -> float:
    """From 0 to 1: the largest significant distance, relative to the largest element."""
    if a.shape != b.shape:
        return 1.0
    gap = float(significant(a, b, signed_zeros=signed_zeros).max(initial=0))
    largest = float(magnitude(a, b).max()) if gap else 1.0
    return gap / largest if gap < largest else 1.0
