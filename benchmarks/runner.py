"""Runs each engine in a process of its own, one at a time, and interleaves the rounds.

Engines cannot share a process: each one's thread pool spins for a while after its last call.
"""

import multiprocessing
import os
import signal
from contextlib import closing, suppress
from statistics import median

from tqdm import tqdm

from benchmarks import machine
from benchmarks.engines import ENGINES
from benchmarks.measure import measure
from benchmarks.results import Measurement, Run, merge_rounds
from benchmarks.workloads import WORKLOADS

EXIT_SECONDS = 3


class Worker:
    """A fresh process that calls functions on request. One that hangs or dies is replaced."""

    def __init__(self, environment):
        self._environment = environment
        self._process = None

    def call(self, function, *arguments, time_limit):
        """Returns `function(*arguments)`, or raises TimeoutError or ChildProcessError."""
        if self._process is None:
            self._start()
        try:
            self._pipe.send((function, arguments))
            if self._pipe.poll(time_limit):
                return self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(time_limit)
            status = self._process.exitcode
            self.close()
            raise ChildProcessError(f"its process ended with status {status}") from None
        self.close()
        raise TimeoutError(f"no result within {time_limit:g} s")

    def close(self):
        if self._process is not None:
            self._pipe.close()  # which asks it to leave
            self._process.join(EXIT_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()  # in case it has not made its group yet
            self._process.join()
            self._process = None

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, self._environment))
        self._process.start()
        far_end.close()


def _serve(pipe, environment):
    os.environ.update(environment, SPLITRED_CACHE_DIR="")  # so that compile times are real
    os.setsid()  # a group of its own, so that any compiler it starts ends with it
    os.dup2(2, 1)  # standard output is for the report alone
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments = pipe.recv()
            pipe.send(function(*arguments))


def measure_in(worker, function, *arguments, time_limit):
    """The measurement that `function` makes in `worker`, or one that says why there is none."""
    try:
        return worker.call(function, *arguments, time_limit=time_limit)
    except TimeoutError as error:
        return Measurement("timed out", str(error))
    except ChildProcessError as error:
        return Measurement("failed", str(error))


def alone(function, *arguments):
    with closing(Worker({})) as worker:
        return worker.call(function, *arguments, time_limit=None)


def progress(names, label):
    return tqdm(names, label, leave=False, disable=None)


def in_rounds(names, engines, job, yardstick, *, rounds, time_limit):
    """Each engine's measurements, merged over the rounds, and what `yardstick` gave in each round.

    `engines` maps each name to its engine. `job(engine, name)` gives a function and its arguments.
    """
    yardsticks = []
    found = {engine: {name: [] for name in names} for engine in engines}
    for _ in progress(range(rounds), "round"):
        yardsticks.append(yardstick())
        for engine, column in found.items():
            with closing(Worker(engines[engine].environment)) as worker:
                for name in progress(names, engine):
                    if all(measurement.ok for measurement in column[name]):
                        last = measure_in(worker, *job(engine, name), time_limit=time_limit)
                        column[name].append(last)
                        if last.status == "failed":
                            worker.close()  # after some CUDA errors, every later call fails too
    merged = {
        engine: {name: merge_rounds(each_round) for name, each_round in column.items()}
        for engine, column in found.items()
    }
    return merged, yardsticks


def _ceilings(names):
    from benchmarks.ceilings import ceiling  # here, to keep llvmlite out of the peers' processes

    return {name: ceiling(name) for name in names}


def run(names, engines, *, rounds, budget, time_limit):
    # All ahead of any timing, since this process's BLAS threads spin too.
    exact = {name: WORKLOADS[name].exact_result() for name in names}
    measurements, ceilings = in_rounds(
        names,
        {engine: ENGINES[engine] for engine in engines},
        lambda engine, name: (measure, ENGINES[engine].module, name, exact[name], budget),
        lambda: alone(_ceilings, names),
        rounds=rounds,
        time_limit=time_limit,
    )
    return Run(
        date=machine.now(),
        hardware=machine.hardware(),
        versions=machine.versions(),
        rounds=rounds,
        ceilings={name: median(own[name] for own in ceilings) for name in names},
        measurements=measurements,
        borrowed={},
    )
