"""Runs PTX through the real `cuda.bindings`, for the simulator's own tests."""

import contextlib
import ctypes

import llvmlite.binding as llvm
import numpy as np
from cuda.bindings import driver as cu

from tests.support.gpu.driver import DriverError


def call(function, *arguments):
    code, *results = function(*arguments)
    if code:
        name, text = cu.cuGetErrorName(code)[1], cu.cuGetErrorString(code)[1]
        raise DriverError(code, f"{name.decode()}: {text.decode()}")
    return results[0] if results else None


@contextlib.contextmanager
def context(device=0):
    call(cu.cuInit, 0)
    call(cu.cuCtxPushCurrent, call(cu.cuDevicePrimaryCtxRetain, call(cu.cuDeviceGet, device)))
    try:
        yield
    finally:
        call(cu.cuCtxPopCurrent)


def module(body, directives="", target=80):
    """A kernel `k` with its parameters in %a and %b. The body starts on line 10."""
    return f""".version 7.0
    .target sm_{target}
    .address_size 64
    .visible .entry k(.param .u64 a, .param .u64 b) {directives}
    {{
    .reg .pred %p<4>; .reg .b16 %h<9>; .reg .b32 %r<9>, %t, %block; .reg .b64 %d<9>, %a, %b, %i;
    .shared .align 16 .b8 s[64]; .local .align 4 .b8 l[8];
    ld.param.u64 %a, [a]; ld.param.u64 %b, [b];
    mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; mul.wide.u32 %i, %t, 4;
    {body}
    ret;
    }}"""


def compiled(ir, cpu="sm_80"):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    return target.create_target_machine(cpu=cpu).emit_assembly(llvm.parse_assembly(ir))


def load(ptx, *names):
    handle = call(cu.cuModuleLoadData, ptx.encode())
    return [call(cu.cuModuleGetFunction, handle, name.encode()) for name in names or ["k"]]


def launch(function, params, blocks=1, threads=1, stream=0, shared=0):
    packed = tuple(map(int, params)), (ctypes.c_uint64,) * len(params)
    call(cu.cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, shared, stream, packed, 0)


def run(function, *arrays, blocks=1, threads=1):
    """Copies the arrays to the device, runs the kernel on them, and returns their new values."""
    results = [np.empty_like(array) for array in arrays]
    pointers = [call(cu.cuMemAlloc, array.nbytes) for array in arrays]
    try:
        for pointer, array in zip(pointers, arrays):
            call(cu.cuMemcpyHtoDAsync, pointer, array.ctypes.data, array.nbytes, 0)
        launch(function, pointers, blocks, threads)
        for pointer, array in zip(pointers, results):
            call(cu.cuMemcpyDtoHAsync, array.ctypes.data, pointer, array.nbytes, 0)
    finally:
        for pointer in pointers:
            call(cu.cuMemFree, pointer)
    return results
