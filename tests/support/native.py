"""Compiling for other machines than this one, and planning small programs as if they were large."""

import os
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
from hypothesis import HealthCheck, Phase, settings

import splitred as sr
from splitred.codegen.processors import host
from splitred.runtime.cpu.kernel import CpuKernel
from splitred.schedule.cpu.machine import Cache, Machine
from tests.support.random_ops import assert_same

TINY_CACHES = Machine(128, 16, l1=Cache(1024, 4), l2=Cache(4096, 4))
MACHINES = (
    host().machine,
    Machine(256, 16, l1=Cache(2048, 8), l2=Cache(16384, 8)),
    Machine(512, 32, l1=Cache(4096, 4), l2=Cache(32768, 4)),
    TINY_CACHES,
)
_SMALL_THRESHOLDS = {
    "splitred.plan.cpu_policy.VECTOR_BYTES": 16,
    "splitred.plan.cpu_policy.STEPS": 2,
    "splitred.plan.cpu_policy.MERGE_STEPS": 2,
    "splitred.plan.cpu_policy._CHAIN_BYTES": 256,
    "splitred.schedule.cpu.stages.THREADED_WORK": 1,
    "splitred.schedule.grouping._LARGE_INPUT": 1,
    "splitred.schedule.cpu.contraction.THREADED_WORK": 0,
    "splitred.schedule.gpu.machine.WARP": 2,
    "splitred.schedule.gpu.machine.THREADS": 2,
    "splitred.schedule.gpu.stages.GRID_WORK": 0,
    "splitred.plan.gpu_policy.LEAST_STEPS": 1,
    "splitred.plan.gpu_policy.MOST_STEPS": 4,
    "splitred.plan.gpu_policy.TILED_STEPS": 2,
    "splitred.plan.gpu_policy.FAN_IN": 2,
    "splitred.plan.gpu_policy.LEAST_BLOCKS": 2,
    "splitred.plan.gpu_policy._DYNAMIC_STEPS": 1,
    "splitred.plan.gpu_policy._DYNAMIC_REACH": 16,
    "splitred.plan.gpu_policy._DYNAMIC_PARTIALS": (4, 2),
}


def runs(default):
    """SPLITRED_NATIVE_RUNS sets the number of examples."""
    return settings(
        max_examples=int(os.environ.get("SPLITRED_NATIVE_RUNS", default)),
        derandomize=True,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],  # a seed does not shrink
        suppress_health_check=list(HealthCheck),
    )


@contextmanager
def small_thresholds():
    with ExitStack() as stack:
        for name, value in _SMALL_THRESHOLDS.items():
            stack.enter_context(mock.patch(name, value))
        yield


def kernel_for(program, machine, threads, plan=True):
    """Scheduled for `machine`; LLVM fits its vectors to this CPU."""
    target = replace(host(), machine=replace(machine, threads=threads))
    return CpuKernel(program, target, plan=plan)


def checked(kernel, *arguments):
    """The kernel's results, once they are seen to have the reference's bits."""
    results = kernel(*arguments)
    assert_same(results, sr.run(kernel.program, *arguments))
    return results


def noisy(arguments):
    """Exact data would hide a change of order."""
    rng = np.random.default_rng(0)
    scaled = (x * rng.uniform(0.5, 1, x.shape) if x.dtype.kind == "f" else x for x in arguments)
    return [np.asarray(new).astype(x.dtype) for new, x in zip(scaled, arguments)]
