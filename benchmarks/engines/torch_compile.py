"""torch.compile (Inductor, static shapes) on the plain spellings of the eager table.

Inductor keeps its kernels on disk, so only the first run pays for the C++ compiler.
"""

from functools import partial

import torch

from benchmarks.engines.torch import IMPLEMENTATIONS, as_tensor

# A pool of compiler processes would start up while the first kernels are being timed.
OPTIONS = {"compile_threads": 1}


def prepare(workload, inputs):
    torch.compiler.reset()  # or guards for earlier workloads' shapes are tried first
    plain = IMPLEMENTATIONS[workload.name][0]
    compiled = torch.compile(plain, fullgraph=True, dynamic=False, options=OPTIONS)
    return [partial(compiled, *map(as_tensor, inputs))]
