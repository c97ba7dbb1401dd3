"""Measures the engines in rounds. This process never opens the GPU, so each has all its memory."""

import subprocess
from dataclasses import dataclass
from importlib import metadata
from statistics import median

from benchmarks import machine
from benchmarks.gpu.engines import ENGINES
from benchmarks.gpu.measure import NoGpu, copy_bandwidth, find_card, measure
from benchmarks.gpu.workloads import scaled_workloads
from benchmarks.results import Findings
from benchmarks.runner import alone, in_rounds, progress

# These are published under several names, with a CUDA version in them.
_CUDA_LIBRARIES = ("cupy", "jax-cuda", "triton", "cuda-core", "cuda-bindings")


@dataclass(frozen=True)
class Run(Findings):
    size: int  # bytes of input
    names: list[str]  # of the chosen workloads
    copy_bandwidth: float  # bytes read plus bytes written, a second


def run(names, engines, *, size, rounds, budget, time_limit):
    """Raises NoGpu if there is none that splitred can use."""
    card = alone(find_card)
    if isinstance(card, NoGpu):
        raise card
    workloads = scaled_workloads(size)
    exact = {name: workloads[name].exact_result() for name in progress(names, "exact results")}
    measurements, bandwidths = in_rounds(
        names,
        {engine: ENGINES[engine] for engine in engines},
        lambda engine, name: (measure, engine, name, size, exact[name], budget),
        lambda: alone(copy_bandwidth, size, budget),
        rounds=rounds,
        time_limit=time_limit,
    )
    return Run(
        date=machine.now(),
        hardware=f"{card}, driver {_driver()}; host: {machine.hardware()}",
        versions=machine.versions(_libraries()),
        rounds=rounds,
        measurements=measurements,
        size=size,
        names=names,
        copy_bandwidth=median(bandwidths),
    )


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
