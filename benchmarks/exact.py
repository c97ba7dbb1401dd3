"""Exact sums beside inexact and exact peers: `python -m benchmarks.exact`.

The second table has data that is made to defeat the fast path, against that path's own time.
"""

import math
from functools import partial
from statistics import geometric_mean

import numpy as np
import torch
import xsum

import splitred as sr
from benchmarks.timing import time_call

SECONDS = 0.4
SQUARE, SIDE = (2000, 2003), 512
# Subscripts, the type, and each operand's shape.
WORKLOADS = {
    "f32 sum": ("ij->", "f4", SQUARE),
    "f64 sum": ("ij->", "f8", SQUARE),
    "f32 sum from memory": ("i->", "f4", (1 << 26,)),
    "f32 row sums": ("ij->i", "f4", SQUARE),
    "f64 column sums": ("ij->j", "f8", SQUARE),
    "f32 dot": ("i,i->", "f4", *[(math.prod(SQUARE),)] * 2),
    "f64 matvec": ("ij,j->i", "f8", SQUARE, SQUARE[1:]),
    "f32 matmul": ("ik,jk->ij", "f4", *[(SIDE, SQUARE[1])] * 2),
}


def by_xsum(line):
    accumulator = xsum.xsum_large_accumulator()
    xsum.xsum_add(accumulator, line)
    return xsum.xsum_round(accumulator)


def lines(subscripts, x):
    """The terms of each result of a plain sum, in f64, as the exact peers want them."""
    kept = subscripts.partition("->")[2]
    return np.ascontiguousarray({"": x.reshape(1, -1), "i": x, "j": x.T}[kept], "f8")


def milliseconds(call):
    call()
    return 1e3 * time_call(call, SECONDS).seconds


def plain_operands(rng, dtype, shapes):
    return [rng.standard_normal(shape, dtype) for shape in shapes]


def beside_peers(rng):
    print("| workload | exact | fastest inexact peer | ratio | xsum | math.fsum |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name, (subscripts, dtype, *shapes) in WORKLOADS.items():
        arrays = plain_operands(rng, dtype, shapes)
        ours = partial(sr.einsum, subscripts, *arrays, exact=True)
        own, exact_peers = milliseconds(ours), ["-", "-"]
        peers = {
            "NumPy": partial(np.einsum, subscripts, *arrays, optimize=True),
            "PyTorch": partial(torch.einsum, subscripts, *map(torch.from_numpy, arrays)),
        }
        best, peer = min((milliseconds(call), label) for label, call in peers.items())
        if len(arrays) == 1:
            terms = lines(subscripts, *arrays)
            for n, add in enumerate([by_xsum, lambda line: math.fsum(line.data)]):
                call = partial(lambda add, terms: list(map(add, terms)), add, terms)
                np.testing.assert_array_equal(np.ravel(ours()), np.array(call(), dtype))
                exact_peers[n] = f"{milliseconds(call):.3g} ms"
        ratios.append(best / own)
        cells = name, f"{own:.2f} ms", f"{peer}, {best:.2f} ms", f"{ratios[-1]:.2f}x", *exact_peers
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\ngeometric mean {geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x\n")


def mirrored(x, sign):
    """The second half of each line is the first, times `sign`."""
    half = x.shape[-1] // 2
    x[..., half : 2 * half], x[..., 2 * half :] = sign * x[..., :half], 0
    return x


def ties(rng, x, others):
    x[...], half_ulp = 0, np.finfo(x.dtype).eps / 2
    x[..., 0], x[..., -1] = 1, half_ulp
    for other in others:
        other[...] = 1


def zeros(rng, x, others):
    mirrored(x, -1)
    for other in others:
        mirrored(other, 1)


def cancellation(rng, x, others):
    """Every exponent, so that no estimate keeps all the bits."""
    reach = np.finfo(x.dtype).maxexp - 28
    x[...] = np.ldexp(x, rng.integers(-reach, reach, x.shape, "i2"))
    zeros(rng, x, others)


def against_the_fast_path(rng):
    kinds = {"ties": ties, "exact zeros": zeros, "huge cancellation": cancellation}
    print(f"| workload | {' | '.join(kinds)} |\n|---|--:|--:|--:|")
    for name, (subscripts, dtype, *shapes) in WORKLOADS.items():

        def timed(arrays, subscripts=subscripts):
            return milliseconds(partial(sr.einsum, subscripts, *arrays, exact=True))

        fast, cells = timed(plain_operands(rng, dtype, shapes)), []
        for spoil in kinds.values():
            x, *others = arrays = plain_operands(rng, dtype, shapes)
            spoil(rng, {"ij->j": x.T, "ij->": x.reshape(-1)}.get(subscripts, x), others)
            cells.append(f"{timed(arrays) / fast:.1f}x")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    beside_peers(np.random.default_rng(0))
    against_the_fast_path(np.random.default_rng(0))
