"""Times a call, and notices when its threads did not get their cores.

Linux can leave two busy threads on one core for seconds while another core idles. If they spin,
each call then costs whole time slices, and the figure says nothing about the engine.
"""

import gc
import os
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter

WARM_UP_SHARE = 0.2  # of the timing budget, and on top of it
MIN_CALLS = 3
CROWDED = 0.4  # waiting past this means that threads shared a core for much of the time


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float  # the median call
    fastest: float
    waiting: float  # the threads' time in the queue for a core, over the time elapsed
    pinned: bool


def time_call(call, budget):
    """Times calls for `budget` seconds, after a warm-up.

    If threads queued for a core, tries again with the busiest ones pinned apart, and keeps the
    quicker of the two.
    """
    free, busiest = _attempt(call, budget, pinned=False)
    if free.waiting <= CROWDED:
        return free
    with _pinned_apart(busiest):
        return min(free, _attempt(call, budget, pinned=True)[0])


def _attempt(call, budget, pinned):
    """A timing, and the ids of this process's threads from the busiest down."""
    _call_times(call, budget * WARM_UP_SHARE, at_least=1)
    before = _thread_clocks()
    times = _call_times(call, budget, at_least=MIN_CALLS)
    ran, waited = {}, 0.0
    for thread, (running, waiting) in _thread_clocks().items():
        running_before, waiting_before = before.get(thread, (0.0, 0.0))
        ran[thread] = running - running_before
        waited += waiting - waiting_before
    timing = Timing(median(times), min(times), waited / sum(times), pinned)
    return timing, sorted(ran, key=ran.get, reverse=True)


def _call_times(call, budget, at_least):
    times = []
    gc.disable()
    try:
        end = perf_counter()
        deadline = end + budget
        while end < deadline or len(times) < at_least:
            start = perf_counter()
            call()
            end = perf_counter()
            times.append(end - start)
    finally:
        gc.enable()
    return times


def _thread_clocks():
    """For each thread, its seconds on a core and in the queue for one. Empty outside Linux."""
    clocks = {}
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            running, waiting, _ = path.read_text().split()
            clocks[int(path.parent.name)] = int(running) / 1e9, int(waiting) / 1e9
    return clocks


@contextmanager
def _pinned_apart(threads):
    """Gives a core each to as many of `threads` as there are cores."""
    masks = {}
    for thread in threads:
        with suppress(ProcessLookupError):
            masks[thread] = os.sched_getaffinity(thread)
    cores = sorted(set().union(*masks.values()))
    _set_affinities({thread: {core} for thread, core in zip(masks, cores)})
    try:
        yield
    finally:
        _set_affinities(masks)


def _set_affinities(masks):
    for thread, mask in masks.items():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, mask)
