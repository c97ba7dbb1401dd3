"""`sr.fold`, `sr.scan` and `sr.topk` beside their peers: `python -m benchmarks.folds`.

The second table sets each loop of `loops.py` beside the same loop, compiled in order.
"""

import os
import time
from functools import partial
from statistics import geometric_mean

import numba
import numpy as np
import torch
from scipy.signal import lfilter

import splitred as sr
from benchmarks.loops import LOOPS
from benchmarks.timing import time_call
from splitred.arrays.loops import LoopOptions, run_loop

LENGTH, SECONDS = 4_000_037, 0.4
ZERO, DECAY, GAIN = np.float32([0, 0.9, 0.1])


def numba_fold(step):
    step = numba.njit(step)

    @numba.njit
    def fold(state, xs):
        for x in xs:
            state = step(state, x)
        return state

    return fold


def numba_scan(step):
    """The step takes the state, a position and the arrays."""
    step = numba.njit(step)

    @numba.njit
    def scan(state, *arrays):
        states = np.empty_like(arrays[0])
        for k in range(len(states)):
            states[k] = state = step(state, k, *arrays)
        return states

    return scan


def kadane(state, x):
    ending = np.maximum(state[0] + x, ZERO)
    return ending, np.maximum(state[1], ending)


def jobs(rng):
    """For each, splitred's call and then its peers'."""
    x, gates = rng.standard_normal(LENGTH, "f4"), rng.random(LENGTH, "f4")
    text, logits = rng.integers(0, 127, LENGTH, "i4"), rng.standard_normal((1 << 16, 64), "f4")
    tensor, seed = torch.from_numpy(x), np.int32(7)
    yield (
        "cumulative sum",
        partial(sr.scan, np.add, ZERO, x),
        {
            "Numba": partial(numba_scan(lambda s, k, x: s + x[k]), ZERO, x),
            "PyTorch": partial(tensor.cumsum, 0),
            "NumPy": x.cumsum,
        },
    )
    yield (
        "cumulative maximum",
        partial(sr.scan, np.maximum, x[0], x),
        {
            "Numba": partial(numba_scan(lambda s, k, x: np.maximum(s, x[k])), x[0], x),
            "PyTorch": lambda: tensor.cummax(0).values,
            "NumPy": partial(np.maximum.accumulate, x),
        },
    )
    yield (
        "moving average",
        partial(sr.scan, lambda s, x: DECAY * s + GAIN * x, ZERO, x),
        {
            "Numba": partial(numba_scan(lambda s, k, x: DECAY * s + GAIN * x[k]), ZERO, x),
            "SciPy": partial(lfilter, [GAIN], np.float32([1, -DECAY]), x),
        },
    )
    yield (
        "gated recurrence",
        partial(sr.scan, lambda s, a, x: a * s + x, ZERO, gates, x),
        {"Numba": partial(numba_scan(lambda s, k, a, x: a[k] * s + x[k]), ZERO, gates, x)},
    )
    yield (
        "rolling hash",
        partial(sr.fold, lambda h, x: h * 31 + x, seed, text),
        {"Numba": partial(numba_fold(lambda h, x: np.int32(h * 31 + x)), seed, text)},
    )
    yield (
        "best segment",
        partial(sr.fold, kadane, (ZERO, ZERO), x),
        {"Numba": partial(numba_fold(kadane), (ZERO, ZERO), x)},
    )
    for name, own in (("top 8", x), ("top 8 of each row of 64", logits)):
        yield (
            name,
            lambda own=own: sr.topk(own, 8)[0],
            {
                "PyTorch": lambda own=own: torch.from_numpy(own).topk(8).values,
                "NumPy": lambda own=own: np.sort(np.partition(own, -8)[..., -8:])[..., ::-1],
            },
        )


def milliseconds(call):
    call()
    return 1e3 * time_call(call, SECONDS).seconds


def beside_peers():
    print("| job | splitred | fastest peer | ratio |\n|---|--:|--:|--:|")
    ratios = []
    for name, ours, peers in jobs(np.random.default_rng(0)):
        for peer in peers.values():
            want = np.asarray(peer())
            np.testing.assert_allclose(
                ours(), want, atol=1e-3 * (want.dtype.kind == "f") * abs(want).max()
            )
        own, (best, peer) = milliseconds(ours), min((milliseconds(x), n) for n, x in peers.items())
        ratios.append(best / own)
        print(f"| {name} | {own:.2f} ms | {peer}, {best:.2f} ms | {ratios[-1]:.1f}x |", flush=True)
    print(f"\ngeometric mean {geometric_mean(ratios):.1f}x, lowest {min(ratios):.1f}x\n")


def beside_the_loop_in_order():
    print("| loop | first call | later calls | in order | ratio |\n|---|--:|--:|--:|--:|")
    in_order, ratios = LoopOptions(False, None, None, is_split=False), []
    for name, loop in LOOPS.items():
        data = loop.data(np.random.default_rng(0), (LENGTH,))
        ours = partial(sr.fold, loop.step, loop.init, *data)
        plain = partial(run_loop, loop.step, loop.init, data, -1, in_order)
        start, result = time.perf_counter(), ours()
        first = time.perf_counter() - start
        np.testing.assert_allclose(result, plain(), rtol=1e-6)
        own, theirs = milliseconds(ours), milliseconds(plain)
        ratios.append(theirs / own)
        print(
            f"| {name} | {first:.1f} s | {own:.2f} ms | {theirs:.2f} ms | {ratios[-1]:.1f}x |",
            flush=True,
        )
    print(f"\ngeometric mean {geometric_mean(ratios):.1f}x, lowest {min(ratios):.1f}x")


if __name__ == "__main__":
    os.environ["SPLITRED_CACHE_DIR"] = ""  # so that first calls compile
    beside_peers()
    beside_the_loop_in_order()
