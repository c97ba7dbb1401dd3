"""Calls drawn at random, beside NumPy and PyTorch: `python -m benchmarks.random_calls`.

A call is timed right after its first, and too briefly to get code for its very shape. So these are
the kernels that serve a whole class of shapes.
"""

import os
import warnings
from importlib import import_module
from statistics import geometric_mean, median
from time import perf_counter

import click
import numpy as np
from tqdm import tqdm

from benchmarks import machine
from benchmarks.draws import KINDS
from benchmarks.timing import time_call
from benchmarks.turns import engines_in_turn

SECONDS = 0.03
ENGINES = "splitred", "numpy", "torch"
TOLERANCES = {"f2": 2e-2, "f4": 2e-3, "c8": 2e-3, "f8": 1e-9}  # of the largest result


def call_of(engine, draw, operands):
    if engine == "numpy":
        return draw.numpy(*operands)
    library = import_module(engine)
    given = map(library.from_numpy, operands) if engine == "torch" else operands
    return getattr(draw, engine)(library, *given)


def measured(engine, draw):
    """The seconds of a later call and of the first; None if a peer cannot make it."""
    warnings.simplefilter("ignore")  # a product of f16 may overflow
    operands = draw.operands()
    try:
        call, start = call_of(engine, draw, operands), perf_counter()
        result, first = call(), perf_counter() - start
    except (NotImplementedError, RuntimeError, ValueError):  # PyTorch takes no negative stride
        if engine != "torch":
            raise
        return None
    seconds = time_call(call, SECONDS).seconds
    if engine == "splitred":
        wide = [x.astype(np.result_type(x, "f8")) if x.dtype.kind in "fc" else x for x in operands]
        want = draw.numpy(*wide)()
        slack = TOLERANCES[draw.dtype] * (1 + np.abs(want).max()) if want.dtype.kind in "fc" else 0
        np.testing.assert_allclose(result, want, rtol=0, atol=slack, err_msg=str(draw))
    return seconds, first


def summary(kind, rows):
    ratios = sorted(ratio for ratio, _, _ in rows)
    behind = sum(ratio < 1 for ratio in ratios) / len(ratios)
    spread = " | ".join(f"{own:.2f}x" for own in np.percentile(ratios, [0, 2, 10, 50, 90]))
    first = 1e3 * median(seconds for _, seconds, _ in rows)
    mean = geometric_mean(ratios)
    return f"| {kind} | {len(rows)} | {mean:.2f}x | {behind:.0%} | {spread} | {first:.0f} ms |"


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--count", default=200, show_default=True, help="Calls of each kind.")
@click.option("--worst", default=5, show_default=True, help="How many calls to list.")
def main(seed, count, worst):
    os.environ["SPLITRED_CACHE_DIR"] = ""
    rng, found = np.random.default_rng(seed), {kind: [] for kind in KINDS}
    draws = [(kind, own.drawn(rng)) for kind, own in KINDS.items() for _ in range(count)]
    with engines_in_turn(ENGINES) as each:
        for kind, draw in tqdm(draws, disable=None):
            (ours, first), *peers = each(measured, draw).values()
            peer = min(seconds for seconds, _ in filter(None, peers))
            found[kind].append((peer / ours, first, f"{draw}: {1e6 * ours:,.0f} µs"))
    print(machine.hardware(), machine.versions(("splitred", "numpy", "torch")), "", sep="\n")
    print(
        "| function | calls | mean | behind | worst | 2nd percentile | 10th | median | 90th |",
        "first call |",
    )
    print("|---|" + "--:|" * 9, *(summary(kind, rows) for kind, rows in found.items()), sep="\n")
    for rows in found.values():
        print("", *(f"- {ratio:.2f}x {text}" for ratio, _, text in sorted(rows)[:worst]), sep="\n")


if __name__ == "__main__":
    main()
