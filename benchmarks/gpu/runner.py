"""Runs each engine in a process of its own, one at a time, and interleaves the rounds.

This process never opens the GPU, so an engine has all of its memory.
"""

import subprocess
from contextlib import closing
from dataclasses import dataclass
from importlib import metadata
from statistics import median

from tqdm import tqdm

from benchmarks import machine
from benchmarks.gpu.engines import ENGINES
from benchmarks.gpu.measure import NoGpu, copy_bandwidth, find_card, measure
from benchmarks.gpu.workloads import scaled_workloads
from benchmarks.results import Findings, merge_rounds
from benchmarks.runner import Worker, measure_in

# These are published under several names, with a CUDA version in them.
_CUDA_LIBRARIES = ("cupy", "jax-cuda", "triton", "cuda-core", "cuda-bindings")


@dataclass(frozen=True)
class Run(Findings):
    size: int  # bytes of input
    names: list[str]  # of the chosen workloads
    copy_bandwidth: float  # bytes read plus bytes written, a second


def run(names, engines, *, size, rounds, budget, time_limit):
    """Raises NoGpu if there is none that splitred can use."""
    card = _alone(find_card)
    if isinstance(card, NoGpu):
        raise card
    workloads = scaled_workloads(size)
    exact = {name: workloads[name].exact_result() for name in _progress(names, "exact results")}
    bandwidths = []
    found = {engine: {name: [] for name in names} for engine in engines}

    for _ in range(rounds):
        bandwidths.append(_alone(copy_bandwidth, size, budget))
        for engine in engines:
            with closing(Worker(ENGINES[engine].environment)) as worker:
                for name in _progress(names, engine):
                    so_far = found[engine][name]
                    if all(measurement.ok for measurement in so_far):
                        job = (measure, engine, name, size, exact[name], budget)
                        so_far.append(measure_in(worker, *job, time_limit=time_limit))
                        if so_far[-1].status == "failed":
                            worker.close()  # after some CUDA errors, every later call fails too

    return Run(
        date=machine.now(),
        hardware=f"{card}, driver {_driver()}; host: {machine.hardware()}",
        versions=machine.versions(_libraries()),
        rounds=rounds,
        measurements={
            engine: {name: merge_rounds(each_round) for name, each_round in column.items()}
            for engine, column in found.items()
        },
        size=size,
        names=names,
        copy_bandwidth=median(bandwidths),
    )


def _alone(function, *arguments):
    with closing(Worker({})) as worker:
        return worker.call(function, *arguments, time_limit=None)


def _progress(names, label):
    return tqdm(names, label, leave=False, disable=None)


def _driver():
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=30).partition("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return "unknown"


def _libraries():
    installed = {(each.name or "").replace("_", "-") for each in metadata.distributions()}
    for_cuda = sorted(name for name in installed if name.startswith(_CUDA_LIBRARIES))
    return ["splitred", "llvmlite", "numpy", "torch", "jax", *for_cuda]
