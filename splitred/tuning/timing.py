"""Timing several calls against each other on a noisy machine, and showing the progress."""

from __future__ import annotations

import math
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from tqdm import tqdm

_SAMPLE = 2e-3  # seconds; in so long a run of quick calls, most find caches warm and threads awake
_BUDGET = 1.0  # seconds for all rounds together, unless the fewest take longer
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 15
_T = TypeVar("_T")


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


def progress(steps: Sequence[_T], label: str) -> Iterator[_T]:
    """With a bar on standard error, if that is a terminal or a notebook."""
    stream = sys.stderr
    is_notebook = type(stream).__module__.startswith("ipykernel.")
    is_watched = stream is not None and (is_notebook or stream.isatty())
    return iter(tqdm(steps, label, leave=False, file=stream) if is_watched else steps)
