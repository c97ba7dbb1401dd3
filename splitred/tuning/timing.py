"""Timing several calls against each other on a noisy machine."""

from __future__ import annotations

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import pairwise

from splitred.progress import progress

_SAMPLE = 2e-3  # seconds; in so long a run of quick calls, most find caches warm and threads awake
_BUDGET = 1.0  # seconds for all rounds together, unless the fewest take longer
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 15


def median_times(
    calls: Sequence[Callable[[], object]], clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Seconds for each call. A round times every one, so that a slow spell hits all alike."""
    times: list[list[float]] = [[] for _ in calls]
    rng = random.Random(0)

    def one_round() -> None:
        # In a fixed order, the same calls would meet another process's time slice in every round.
        for n in rng.sample(range(len(calls)), len(calls)):
            # Each call counts alone, so that losing the core spoils one of them and not the run.
            marks = [clock()]
            while marks[-1] - marks[0] < _SAMPLE:
                calls[n]()
                marks.append(clock())
            times[n] += (end - start for start, end in pairwise(marks))

    one_round()
    affordable = math.floor(_BUDGET / sum(map(sum, times)))
    for _ in progress(range(1, min(_MOST_ROUNDS, max(_FEWEST_ROUNDS, affordable))), "timing"):
        one_round()
    return [statistics.median(own) for own in times]
