"""Engines take turns, each in a process of its own, so that a slow spell falls on all alike."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager

SETTLING_SECONDS = 0.12  # OpenBLAS's threads spin for 0.1 s after its last call


@contextmanager
def engines_in_turn(names):
    """Gives a function that calls `job(name, *arguments)` in each one's process, in turn."""
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in names}

        def each(job, *arguments):
            results = {}
            for name, pool in pools.items():
                results[name] = pool.submit(job, name, *arguments).result()
                time.sleep(SETTLING_SECONDS)
            return results

        yield each
