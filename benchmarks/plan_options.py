"""What `batch_invariant=True` and `plan=False` cost: `python -m benchmarks.plan_options`."""

import statistics
import time

import numpy as np

import splitred as sr
from benchmarks.workloads import WORKLOADS

NAMES = ("row_sum", "row_norm", "column_sum", "variance", "dot_2m", "matvec", "gram", "matmul")
OPTIONS = {
    "default": {},
    "batch_invariant": {"batch_invariant": True},
    "plan=False": {"plan": False},
}
ROUNDS, SECONDS = 10, 0.03


def medians(kernels, arguments):
    """The kernels take turns, so that a noisy spell falls on all of them."""
    samples = [[] for _ in kernels]
    for _ in range(ROUNDS):
        for kernel, own in zip(kernels, samples):
            kernel(*arguments)
            deadline = time.perf_counter() + SECONDS
            while (start := time.perf_counter()) < deadline:
                kernel(*arguments)
                own.append(time.perf_counter() - start)
    return list(map(statistics.median, samples))


def main():
    print(f"| workload | {' | '.join(OPTIONS)} |\n|---|{'--:|' * len(OPTIONS)}")
    for name in NAMES:
        program, rng = sr.load(WORKLOADS[name].path), np.random.default_rng(0)
        arguments = [rng.standard_normal(type_.shape, "f4") for type_ in program.function.arg_types]
        kernels = [sr.compile(program, **options) for options in OPTIONS.values()]
        default, *others = medians(kernels, arguments)
        ratios = " | ".join(f"{seconds / default:.2f}x" for seconds in others)
        print(f"| {name} | {default * 1e6:,.0f} µs | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
