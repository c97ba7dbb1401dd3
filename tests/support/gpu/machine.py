"""Builds translated PTX with the system's C compiler, and launches it on machine.c."""

import ctypes
import functools
import subprocess
import tempfile
from ctypes import c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
FLAGS = [
    "-shared",
    "-fPIC",
    "-pipe",
    "-march=native",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
]
KERNEL_FLAGS = ["-Og", "-fno-math-errno", "-fno-plt", "-nostdlib", "-lgcc"]


def build(source, flags, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/library.so"
        command = ["cc", "-xc", "-", f"-I{HERE}", "-o", library, *FLAGS, *flags]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"cc failed:\n{done.stderr}")
        return ctypes.CDLL(library, mode)


@functools.cache
def runtime():
    """machine.c. Once it is loaded, the dynamic loader answers to `libcuda.so.1` with it."""
    flags = ["-O2", "-Wl,-soname,libcuda.so.1", "-Wl,--no-as-needed", "-lm"]
    return build((HERE / "machine.c").read_text(), flags, ctypes.RTLD_GLOBAL)


@functools.cache
def built_module(source):
    runtime()
    return build(source, KERNEL_FLAGS)


def junk(size):
    memory = np.empty(size, np.uint8)
    runtime().ptx_fill_with_junk(c_void_p(memory.ctypes.data), c_uint64(size))
    return memory


def merged(spans):
    """Joins spans that overlap, so that a race through two views of one array is seen."""
    result = []
    for start, end in sorted((address, address + size) for address, size in spans):
        if result and start < result[-1][1]:
            result[-1][1] = max(result[-1][1], end)
        else:
            result.append([start, end])
    return result


def run(module, kernel, blocks, threads, params, spans):
    """Runs a kernel that may touch the (address, size) spans. Returns a CUresult and a message."""
    library = built_module(module.source)
    regions = [(start, end - start, start, 0) for start, end in merged(spans)]
    arrays = [
        np.empty(v.size * (threads if v.space == "local" else 1), "u1") for v in kernel.arrays
    ]
    for variable, array in zip(kernel.arrays, arrays):
        array[:] = 0
        array[: len(variable.initial)] = variable.initial
        regions.append((variable.generic_address, variable.size, array.ctypes.data, 0))
    code = runtime().ptx_launch(
        library[kernel.symbol],
        (c_uint64 * len(params))(*params),
        c_uint32.in_dll(library, f"{kernel.symbol}_frame_size"),
        blocks,
        threads,
        np.array(regions, np.uint64).ctypes,
        len(regions),
    )
    message = (ctypes.c_char * 512).in_dll(runtime(), "ptx_message").value.decode()
    return code, f"kernel {kernel.name}, {message}"
