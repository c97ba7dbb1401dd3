"""Timing several calls against each other on a noisy machine, and showing the progress."""

from __future__ import annotations

import math
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

_SAMPLE = 2e-3  # seconds; so long a run of calls dwarfs the clock's cost and the waking of threads
_BUDGET = 1.0  # seconds for all rounds together, unless the fewest take longer
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 15
_T = TypeVar("_T")


def median_times(
    calls: Sequence[Callable[[], object]], clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Seconds for each call. A round times every one, so that a slow spell hits all alike."""

    def sample(call: Callable[[], object]) -> tuple[float, int]:
        start, count = clock(), 0
        while (elapsed := clock() - start) < _SAMPLE or not count:
            call()
            count += 1
        return elapsed, count

    def one_round() -> list[tuple[float, int]]:
        # In a fixed order, the same calls would meet another process's time slice in every round.
        samples = {n: sample(calls[n]) for n in rng.sample(range(len(calls)), len(calls))}
        return [samples[n] for n in range(len(calls))]

    rng = random.Random(0)
    first = one_round()
    affordable = math.floor(_BUDGET / sum(elapsed for elapsed, _ in first))
    more = min(_MOST_ROUNDS, max(_FEWEST_ROUNDS, affordable)) - 1
    rounds = [first, *(one_round() for _ in progress(range(more), "timing"))]
    return [statistics.median(elapsed / count for elapsed, count in own) for own in zip(*rounds)]


def progress(steps: Sequence[_T], label: str) -> Iterator[_T]:
    """With a bar on standard error, if that is a terminal or a notebook."""
    stream = sys.stderr
    is_notebook = type(stream).__module__.startswith("ipykernel.")
    is_watched = stream is not None and (is_notebook or stream.isatty())
    return iter(tqdm(steps, label, leave=False, file=stream) if is_watched else steps)
