"""Checks and times one engine on one workload, in the calling process."""

import importlib
from time import perf_counter

import numpy as np

from benchmarks.results import Measurement
from benchmarks.timing import time_call
from benchmarks.workloads import WORKLOADS

# Past these errors a result is wrong. They leave room for adding millions of terms in order.
F32_TOLERANCE = 1e-2
F64_TOLERANCE = 1e-10

TRIAL_SHARE = 0.15  # of the timing budget, and on top of it, for each of an engine's alternatives


class WrongResult(Exception):
    pass


def checked_error(result, exact, tolerance):
    """The largest error over the largest exact magnitude. Integers must be equal."""
    if result.shape != exact.shape or result.dtype.kind != exact.dtype.kind:
        raise WrongResult(f"got {result.dtype} {result.shape} for {exact.dtype} {exact.shape}")
    if exact.dtype.kind == "i":
        if differing := np.count_nonzero(result != exact):
            raise WrongResult(f"{differing} of {exact.size} integers differ")
        return 0.0
    error = float(np.abs(result - exact).max() / np.abs(exact).max())
    if not error <= tolerance:  # NaN too
        raise WrongResult(f"error {error:.1e}, past {tolerance:.0e}")
    return error


def measure(module, name, exact, budget):
    """Times the quickest alternative that the engine in `module` has for the workload `name`."""
    try:
        return _measure(importlib.import_module(module), WORKLOADS[name], exact, budget)
    except Exception as error:  # whatever an engine raises is a finding, and the run goes on
        return finding(error)


def finding(error):
    if isinstance(error, WrongResult):
        return Measurement("wrong", str(error))
    if isinstance(error, ModuleNotFoundError):
        return Measurement("missing", str(error))
    first_line = str(error).strip().partition("\n")[0]
    return Measurement("failed", f"{type(error).__name__}: {first_line}")


def _measure(engine, workload, exact, budget):
    inputs = workload.draw_inputs()
    tolerance = F64_TOLERANCE if workload.is_double else F32_TOLERANCE

    def error_of(result):
        return checked_error(np.asarray(result), exact, tolerance)

    start = perf_counter()
    calls = engine.prepare(workload, inputs)
    first_results = [call() for call in calls]
    until_first_results = perf_counter() - start
    first_errors = dict(zip(calls, map(error_of, first_results)))

    best = calls[0]
    if len(calls) > 1:
        best = min(calls, key=lambda call: time_call(call, budget * TRIAL_SHARE))
    timing = time_call(best, budget)
    return Measurement(
        "ok",
        seconds=timing.seconds,
        waiting=timing.waiting,
        pinned=timing.pinned,
        compile_seconds=max(until_first_results - timing.seconds, 0.0),
        # Checked again, since state kept between calls may spoil a later one.
        error=max(first_errors[best], error_of(best())),
    )
