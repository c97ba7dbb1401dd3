"""What `batch_invariant=True` and `plan=False` cost: `python -m benchmarks.plan_options`."""

from functools import partial

import splitred as sr
from benchmarks.workloads import WORKLOADS
from splitred.tuning.timing import median_times

OPTIONS = {
    "default": {},
    "batch_invariant": {"batch_invariant": True},
    "plan=False": {"plan": False},
}


def main():
    print(f"| workload | {' | '.join(OPTIONS)} |\n|---|{'--:|' * len(OPTIONS)}")
    for name, workload in WORKLOADS.items():
        program, arguments = sr.load(workload.path), workload.draw_inputs()
        kernels = [sr.compile(program, **options) for options in OPTIONS.values()]
        default, *others = median_times([partial(kernel, *arguments) for kernel in kernels])
        ratios = " | ".join(f"{seconds / default:.2f}x" for seconds in others)
        print(f"| {name} | {default * 1e6:,.0f} µs | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
