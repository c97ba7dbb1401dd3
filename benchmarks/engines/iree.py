"""IREE: the workload's own program, compiled for the host CPU and run on the local-task driver."""

from contextlib import suppress
from functools import cache, partial

import iree.compiler
import iree.runtime as rt
import numpy as np

FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-input-demote-f64-to-f32=false",
]

# Each helps some programs and hurts others, so it is tried beside the plain build.
STREAMING_OPTION = "--iree-dispatch-creation-enable-split-reduction"
CONTRACTION_OPTION = "--iree-opt-data-tiling"

ELEMENT_TYPES = {
    "float16": rt.HalElementType.FLOAT_16,
    "bfloat16": rt.HalElementType.BFLOAT_16,
    "float32": rt.HalElementType.FLOAT_32,
    "float64": rt.HalElementType.FLOAT_64,
    "int8": rt.HalElementType.INT_8,
    "int32": rt.HalElementType.INT_32,
}


@cache
def _config():
    return rt.Config("local-task")


def _on_device(array):
    # Not `rt.asdevicearray`, which has no bf16, and whose copy would lose NumPy's huge pages.
    buffer = _config().device.allocator.import_host_allocation(
        array.view(np.uint8),
        memory_type=rt.MemoryType.HOST_LOCAL | rt.MemoryType.DEVICE_VISIBLE,
        allowed_usage=rt.BufferUsage.DEFAULT,
    )
    return rt.HalBufferView(buffer, array.shape, ELEMENT_TYPES[array.dtype.name])


class _Result:
    """A result on the device. Wrapping it for NumPy is left out of the timed call."""

    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        view = self._values.get_as_object(0, rt.HalBufferView)
        return np.array(rt.DeviceArray(_config().device, view).to_host(), dtype)


def _invoke(context, function, arguments):
    results = rt.VmVariantList(1)
    context.invoke(function, arguments, results)
    return _Result(results)


def _load(binary, views):
    module = rt.VmModule.copy_buffer(_config().vm_instance, binary)
    context = rt.VmContext(_config().vm_instance, [*_config().default_vm_modules, module])
    arguments = rt.VmVariantList(len(views))
    for view in views:
        arguments.push_ref(view)
    return partial(_invoke, context, module.lookup_function("main"), arguments)


def _compile(workload, *options):
    return iree.compiler.compile_file(str(workload.path), extra_args=[*FLAGS, *options])


def prepare(workload, inputs):
    views = [_on_device(array) for array in inputs]
    option = CONTRACTION_OPTION if workload.flops else STREAMING_OPTION
    binaries = [_compile(workload)]
    with suppress(iree.compiler.CompilerToolError):  # its split fails on argmax
        binaries.append(_compile(workload, option))
    return [_load(binary, views) for binary in dict.fromkeys(binaries)]
