"""splitred, on the workload's own program and on CuPy's arrays, or else PyTorch's."""

from functools import partial

import splitred as sr
from benchmarks.gpu.engines import array_library

_LIBRARY = array_library()
to_host, wait = _LIBRARY.to_host, _LIBRARY.wait


def prepare(workload, inputs):
    kernel = sr.compile(sr.parse(workload.text), target="cuda")
    return [partial(kernel, *map(_LIBRARY.to_device, inputs))]


def on_cpu(call, inputs):
    """The result of the GPU's plan on the CPU, which must have the same bits."""
    return sr.compile(call.func.program, plan=False)(*inputs)
