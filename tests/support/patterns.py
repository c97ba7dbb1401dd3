"""Random einsum and einops patterns, arrays for them, and NumPy's answers."""

import math
import warnings

import einops
import ml_dtypes
import numpy as np
from hypothesis import strategies as st

BF16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = [*map(np.dtype, "?bBhiIlLefdFD"), BF16]
EXTENTS = st.sampled_from([2, 3, 1, 4, 5, 2, 3, 1, 4, 19, 0])
IN_EINOPS = ["sum", "mean", "max", "min", "prod", "any", "all"]
REDUCTIONS = [*IN_EINOPS, "argmax", "argmin", "var", "std", "logsumexp"]


def numbers(shape, dtype, seed=0):
    """Integers over their whole range; otherwise small whole numbers, whose sums are exact."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype))
    real, imaginary = rng.integers(-1 if dtype.kind == "b" else -3, 4, (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


@st.composite
def arrays(draw, shape, dtype):
    """Contiguous, transposed, strided or reversed in memory."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 1, 2, -1])) for _ in shape]
    stored = [shape[axis] * abs(step) for axis, step in zip(order, steps)]
    x = numbers(stored, dtype, draw(st.integers(0, 99)))
    return x[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))


@st.composite
def einsum_cases(draw):
    """A pattern of `np.einsum`, and shapes that suit it."""
    extents = {letter: draw(EXTENTS) for letter in "ijkB"}
    batch = draw(st.lists(st.integers(1, 3), max_size=2))
    terms, shapes = [], []
    for _ in range(draw(st.integers(1, 4))):
        letters = draw(st.lists(st.sampled_from("ijkB"), max_size=3))
        own = {k: draw(st.sampled_from([n, n, n, 1])) for k, n in extents.items()}
        shape = [own[letter] for letter in letters]
        if batch and draw(st.booleans()):
            at, elided = draw(st.integers(0, len(letters))), batch[draw(st.integers(0, 2)) :]
            shape[at:at] = [draw(st.sampled_from([n, 1])) for n in elided]
            letters.insert(at, "...")
        terms.append(draw(st.sampled_from(["", " "])).join(letters))
        shapes.append(tuple(shape))
    pattern = ", ".join(terms)
    if draw(st.booleans()):
        kept = [letter for letter in "ijkB" if letter in pattern and draw(st.booleans())]
        pattern += " -> " + "".join(draw(st.permutations(kept + ["..."] * ("." in pattern))))
    return pattern, shapes


@st.composite
def reduce_cases(draw):
    """A pattern of `einops.reduce`, a shape that suits it, and axis lengths."""
    names, left, shape, lengths, named = iter("abcdefgh"), [], [], {}, []
    for _ in range(draw(st.integers(1, 3))):
        group, extent = [], 1
        if draw(st.integers(0, 7)) < 7:
            group, extent = [next(names)], draw(EXTENTS)
            named += group
        if (known := draw(st.sampled_from([None, None, "2", "named"]))) == "named":
            known = next(names)
            lengths[known] = draw(st.integers(1, 3))
            named.append(known)
        if known:
            group.insert(draw(st.integers(0, len(group))), known)
        left.append(f"({' '.join(group)})")
        shape.append(extent * lengths.get(known, 2 if known else 1))
    if draw(st.booleans()):
        at = draw(st.integers(0, len(left)))
        left.insert(at, "...")
        shape[at:at] = draw(st.lists(st.integers(1, 3), max_size=2))
        named.append("...")
    kept = [name for name in named if draw(st.booleans())] + ["1"] * draw(st.integers(0, 1))
    right = list(draw(st.permutations(kept)))
    if len(right) > 1 and draw(st.booleans()):
        right[:2] = [f"({right[0]} {right[1]})"]
    return f"{' '.join(left)} -> {' '.join(right)}", tuple(shape), lengths


def _log_sum_exp(x, axis):
    if x.dtype.kind == "c":
        return np.log(np.exp(x).sum(axis))
    return np.logaddexp.reduce(x if x.dtype.kind == "f" else x.astype(float), axis)


def _along_last(reduction, x):
    function = _log_sum_exp if reduction == "logsumexp" else getattr(np, reduction)
    is_narrow = x.dtype in (np.float16, BF16)
    result = np.asarray(function(x.astype("f4") if is_narrow else x, -1))
    return result.astype(x.dtype) if is_narrow and result.dtype.kind == "f" else result


def numpy_reduce(x, pattern, reduction, **lengths):
    """What einops gives with NumPy's function, with 16-bit floats reduced in f32."""
    calls = []

    def function(x, axes):
        calls.append(axes)
        flat = x.reshape(*x.shape[: axes[0]], math.prod(x.shape[axes[0] :]))
        return _along_last(reduction, flat)

    with warnings.catch_warnings(action="ignore"):
        result = einops.reduce(x, pattern, function, **lengths)
        is_done = calls or (reduction in IN_EINOPS and reduction != "mean")
        return result if is_done else _along_last(reduction, result[..., None])


def assert_matches(got, want):
    """The same type and shape, and the same values up to a few roundings."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
    else:
        eps = float(ml_dtypes.finfo(want.dtype).eps)
        rtol = eps * (1 if want.dtype.itemsize == 2 else 64)
        wide = complex if want.dtype.kind == "c" else float
        np.testing.assert_allclose(got.astype(wide), want.astype(wide), rtol=rtol, atol=rtol)
