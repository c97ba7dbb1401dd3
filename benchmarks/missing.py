"""NaN-skipping, beside NumPy and bottleneck: `python -m benchmarks.missing`."""

from functools import partial
from statistics import geometric_mean

import bottleneck
import numpy as np

import splitred.numpy as snp
from benchmarks.timing import time_call

SHAPE, SHARE_MISSING, SECONDS = (365, 96, 128), 0.1, 0.3
NAMES = "nansum", "nanmean", "nanstd", "nanmax", "nanargmax"


def milliseconds(call):
    return 1e3 * time_call(call, SECONDS).seconds


def main():
    rng, ratios = np.random.default_rng(0), []
    x = rng.standard_normal(SHAPE, "f4")
    x[rng.random(SHAPE) < SHARE_MISSING] = np.nan
    print("| function | axis | splitred | NumPy | bottleneck | ratio |\n|---|---|--:|--:|--:|--:|")
    for name in NAMES:
        for axis in (None, 0, 2):
            calls = [partial(getattr(own, name), x, axis=axis) for own in (snp, np, bottleneck)]
            want = getattr(np, name)(x.astype("f8"), axis)
            np.testing.assert_allclose(calls[0](), want, rtol=1e-5, atol=1e-5)
            ours, *peers = times = list(map(milliseconds, calls))
            ratios.append(min(peers) / ours)
            cells = name, axis, *(f"{own:.2f} ms" for own in times), f"{ratios[-1]:.1f}x"
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print(f"\ngeometric mean {geometric_mean(ratios):.1f}x, lowest {min(ratios):.1f}x")
    tiny, names = np.ones((4, 4), "f4"), ("sum", "nanmean", "cumsum")
    print("\n| function, on 4 by 4 | splitred | NumPy |\n|---|--:|--:|")
    for name in names:
        (ours := partial(getattr(snp, name), tiny, 0))()
        times = map(milliseconds, (ours, partial(getattr(np, name), tiny, 0)))
        print(f"| {name} | {' | '.join(f'{1e3 * own:.1f} µs' for own in times)} |")


if __name__ == "__main__":
    main()
