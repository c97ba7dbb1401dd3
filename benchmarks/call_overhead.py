"""What a cached `sr.einsum` or `sr.reduce` costs beyond its kernel, on arrays that take no time.

python -m benchmarks.call_overhead
"""

import timeit
from functools import partial

import einops
import numpy as np

import splitred as sr

CALLS = 500
ROUNDS = 40  # the fastest is reported, since other processes only ever add time


def einsum_case(pattern, *arrays):
    kernel = sr.compile(sr.from_einsum(pattern, *(x.shape for x in arrays), dtype=arrays[0].dtype))
    return (
        partial(kernel, *map(as_kernels_take, arrays)),
        partial(sr.einsum, pattern, *arrays),
        partial(np.einsum, pattern, *arrays),
    )


def reduce_case(x, pattern, reduction, **lengths):
    kernel = sr.compile(sr.from_einops(pattern, reduction, x.shape, dtype=x.dtype, **lengths))
    return (
        partial(kernel, as_kernels_take(x)),
        partial(sr.reduce, x, pattern, reduction, **lengths),
        partial(einops.reduce, x, pattern, reduction, **lengths),
    )


def as_kernels_take(x):
    return np.ascontiguousarray(x, f"i{x.itemsize}" if x.dtype.kind == "u" else x.dtype)


def microseconds(calls):
    """The calls take turns, so that a slow spell falls on all alike."""
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    return np.min(rounds, axis=0) / CALLS * 1e6


def main():
    x = np.ones((4, 4), "f4")
    cases = {
        "einsum, two operands": einsum_case("ij,jk->ik", x, x),
        "einsum, both transposed": einsum_case("ij,jk->ik", x.T, x.T),
        "einsum, three operands": einsum_case("ij,jk,kl->il", x, x, x),
        "reduce, row sum": reduce_case(x, "r c -> r", "sum"),
        "reduce, pooled, unsigned": reduce_case(x.astype("u1"), "r (c p) -> c r", "max", p=2),
    }
    print("| microseconds | kernel | drop-in | added | NumPy or einops |\n|---|--:|--:|--:|--:|")
    for name, calls in cases.items():
        kernel, drop_in, theirs = microseconds(calls)
        print(f"| {name} | {kernel:.1f} | {drop_in:.1f} | {drop_in - kernel:.1f} | {theirs:.1f} |")


if __name__ == "__main__":
    main()
