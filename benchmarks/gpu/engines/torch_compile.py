"""torch.compile (Inductor, static shapes) on the eager table, with and without tuning."""

from functools import partial

import torch

from benchmarks.gpu.engines.torch import IMPLEMENTATIONS, to_device, to_host, wait

__all__ = ["prepare", "to_host", "wait"]

# A pool of compiler processes would start up while the first kernels are being timed.
PLAIN = {"compile_threads": 1}
# The part of "max-autotune" that tunes reductions. CUDA graphs would copy the inputs on each call.
TUNED = PLAIN | {"coordinate_descent_tuning": True}


def prepare(workload, inputs):
    torch.compiler.reset()  # or guards for earlier workloads' shapes are tried first
    tensors = [to_device(array) for array in inputs]
    return [
        partial(torch.compile(function, fullgraph=True, dynamic=False, options=options), *tensors)
        for function in IMPLEMENTATIONS[workload.name]
        for options in (PLAIN, TUNED)
    ]
