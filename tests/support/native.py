"""Compiling for other machines than this one, and planning small programs as if they were large."""

import os
from dataclasses import replace

import numpy as np
from hypothesis import HealthCheck, Phase, settings

import splitred as sr
from splitred.bufferise.instance import Instance
from splitred.compiler import pipeline
from splitred.plan.cpu_policy import CpuPolicy
from splitred.plan.gpu_policy import GpuPolicy
from splitred.plan.planner import Order
from splitred.runtime.cpu.host import host
from splitred.schedule.cpu.machine import Cache, Machine
from splitred.schedule.gpu.machine import Gpu
from splitred.targets import cpu_target, cuda_target
from tests.support.random_ops import assert_same

TINY_CACHES = Machine(128, 16, l1=Cache(1024, 4), l2=Cache(4096, 4))
MACHINES = (
    Machine(**{name: getattr(host(), name) for name in vars(Machine())}),
    Machine(256, 16, l1=Cache(2048, 8), l2=Cache(16384, 8)),
    Machine(512, 32, l1=Cache(4096, 4), l2=Cache(32768, 4)),
    TINY_CACHES,
)
SMALL_CPU_POLICY = CpuPolicy(
    vector_bytes=16,
    steps=4,
    chain=2,
    merge_steps=2,
    product_steps=4,
    product_chains=3,
    chain_bytes=256,
    run_steps=2,
    scan_bytes=64,
    block_runs=2,
)
SMALL_GPU_POLICY = GpuPolicy(
    least_steps=1,
    most_steps=4,
    tiled_steps=2,
    fan_in=2,
    least_blocks=2,
    dynamic_steps=1,
    dynamic_reach=16,
    dynamic_partials=(4, 2),
)


def runs(default):
    """SPLITRED_NATIVE_RUNS sets the number of examples."""
    return settings(
        max_examples=int(os.environ.get("SPLITRED_NATIVE_RUNS", default)),
        derandomize=True,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],  # a seed does not shrink
        suppress_health_check=list(HealthCheck),
    )


def cpu_like(machine, threads):
    """Scheduled for `machine`; LLVM fits its vectors to this CPU."""
    return replace(cpu_target(), machine=replace(host(), **vars(machine) | {"threads": threads}))


def small_cpu(machine, threads):
    """It splits and threads even tiny programs."""
    eager = replace(machine, threaded_work=1, large_input=1)
    return replace(cpu_like(eager, threads), policy=SMALL_CPU_POLICY)


def small_gpu(threads=2):
    gpu = Gpu(warp=2, threads=threads, grid_work=0, large_input=1)
    return replace(cuda_target(), machine=gpu, policy=replace(SMALL_GPU_POLICY, threads=threads))


def kernel_for(target, program, plan=True):
    return target.runtime(pipeline(program, target, Order.FASTEST if plan else Order.AS_WRITTEN))


def specialised(target, program, shapes=None):
    """The schedule and the loops, by default for the program's own static shapes."""
    compiled = pipeline(program, target)
    return compiled.specialise(Instance(tuple(shapes)) if shapes else compiled.only_instance)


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
