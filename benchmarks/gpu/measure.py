"""What runs in a process that has the GPU: checking and timing an engine, and timing a copy."""

import importlib
import math
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from benchmarks.engines import SUBJECT
from benchmarks.gpu.engines import ENGINES, array_library
from benchmarks.gpu.workloads import scaled_workloads
from benchmarks.measure import TRIAL_SHARE, WrongResult, checked_error, finding
from benchmarks.results import Measurement
from benchmarks.timing import time_call

# A sample queues calls for about this long before it waits, so that the wait hardly counts.
BATCH_SECONDS = 0.01
MAX_BATCH = 100


class NoGpu(Exception):
    pass


def time_queued(call, wait, budget):
    """The timing of one call among several queued back to back, by the host's clock."""
    wait([call()])
    start = perf_counter()
    wait([call()])
    count = min(MAX_BATCH, math.ceil(BATCH_SECONDS / (perf_counter() - start)))
    batch = time_call(lambda: wait([call() for _ in range(count)]), budget)
    return replace(batch, seconds=batch.seconds / count, fastest=batch.fastest / count)


def find_card():
    """The GPU's name, or a NoGpu that says why the benchmark cannot run."""
    import splitred as sr  # here, to keep llvmlite out of the peers' processes

    try:
        sr.compile(sr.parse(scaled_workloads(size=0)["sum"].text), target="cuda")
        return array_library().card()
    except (sr.Error, RuntimeError) as error:
        return NoGpu(str(error))


def copy_bandwidth(size, budget):
    """Bytes read plus bytes written in a second, by a device-to-device copy of `size` bytes."""
    library = array_library()
    # Random like the workloads' inputs: a GPU may move zeros faster, since they take less power.
    data = np.random.default_rng(0).random(size // 4, np.float32)
    call = partial(library.copy, library.to_device(data), library.to_device(data))
    return 2 * data.nbytes / time_queued(call, library.wait, budget).seconds


def measure(engine, name, size, exact, budget):
    """Times the quickest alternative that `engine` has for the workload `name`."""
    try:
        module = importlib.import_module(ENGINES[engine].module)
        return measure_module(
            module, scaled_workloads(size)[name], exact, budget, engine == SUBJECT
        )
    except Exception as error:  # whatever an engine raises is a finding, and the run goes on
        return finding(error)


def measure_module(engine, workload, exact, budget, is_subject):
    inputs = workload.draw_inputs()
    tolerance = workload.tolerance(exact, any_order=not is_subject)

    start = perf_counter()
    first_results, failures = _first_results(engine, engine.prepare(workload, inputs))
    until_first_results = perf_counter() - start
    errors = {call: checked_error(got, exact, tolerance) for call, got in first_results.items()}

    best, *others = first_results
    if others:
        trial = partial(time_queued, wait=engine.wait, budget=budget * TRIAL_SHARE)
        best = min(first_results, key=trial)
    timing = time_queued(best, engine.wait, budget)
    last_result = engine.to_host(best())  # state kept between calls may spoil a later one
    if is_subject:
        _require_bits(engine.on_cpu(best, inputs), [first_results[best], last_result])
    return Measurement(
        "ok",
        "; ".join(f"one alternative was left out: {failure}" for failure in failures),
        seconds=timing.seconds,
        waiting=timing.waiting,
        pinned=timing.pinned,
        compile_seconds=max(until_first_results - timing.seconds, 0.0),
        error=max(errors[best], checked_error(last_result, exact, tolerance)),
    )


def _first_results(engine, calls):
    """The result of each call that gives one, and what the others raised. One must give one."""
    results, failures = {}, []
    for call in calls:
        try:
            results[call] = engine.to_host(call())
        except Exception as error:  # such as an intermediate that does not fit on this card
            failures.append(finding(error).detail)
            if len(failures) == len(calls):
                raise
    return results, list(dict.fromkeys(failures))


def _require_bits(expected, results):
    expected = np.asarray(expected)
    for result in results:
        if result.dtype != expected.dtype or result.tobytes() != expected.tobytes():
            raise WrongResult("its bits differ from those of the same plan on the CPU")
