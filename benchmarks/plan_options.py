"""What `batch_invariant=True` and `plan=False` cost: `python -m benchmarks.plan_options`."""

from functools import partial

import numpy as np

import splitred as sr
from benchmarks.workloads import WORKLOADS
from splitred.tuning.timing import median_times

NAMES = ("row_sum", "row_norm", "column_sum", "variance", "dot_2m", "matvec", "gram", "matmul")
OPTIONS = {
    "default": {},
    "batch_invariant": {"batch_invariant": True},
    "plan=False": {"plan": False},
}


def main():
    print(f"| workload | {' | '.join(OPTIONS)} |\n|---|{'--:|' * len(OPTIONS)}")
    for name in NAMES:
        program, rng = sr.load(WORKLOADS[name].path), np.random.default_rng(0)
        arguments = [rng.standard_normal(type_.shape, "f4") for type_ in program.function.arg_types]
        kernels = [sr.compile(program, **options) for options in OPTIONS.values()]
        default, *others = median_times([partial(kernel, *arguments) for kernel in kernels])
        ratios = " | ".join(f"{seconds / default:.2f}x" for seconds in others)
        print(f"| {name} | {default * 1e6:,.0f} µs | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
