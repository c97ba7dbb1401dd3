"""The CUDA driver, through NVIDIA's bindings. Every call goes through `_call`, which checks it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver as cuda

from splitred.errors import Unsupported
from splitred.ir import Array

_LEAST_CAPABILITY = 7, 0


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(cuda, name)(*arguments)
    if status != cuda.CUresult.CUDA_SUCCESS:
        _, reason = cuda.cuGetErrorString(status)
        raise Unsupported(f"{name} failed: {(reason or b'unknown error').decode()} ({status.name})")
    return results[0] if results else None


@cache
def require_gpu() -> None:
    try:
        _call("cuInit", 0)
    except Unsupported as error:
        raise Unsupported(f"no NVIDIA GPU can be used: {error}") from None
    except RuntimeError as error:  # from the bindings, as they look for libcuda
        raise Unsupported(f"no NVIDIA GPU can be used: cannot load its driver: {error}") from None


def current_ordinal() -> int:
    """The GPU that this thread works on, or else the first."""
    return int(_call("cuCtxGetDevice")) if int(_call("cuCtxGetCurrent")) else 0


@dataclass(frozen=True, eq=False)
class Device:
    """A GPU, with its primary context: the one that CuPy, PyTorch and JAX use."""

    context: Any
    capability: tuple[int, int]

    @contextmanager
    def current(self) -> Iterator[None]:
        """The functions below work on the current device."""
        _call("cuCtxPushCurrent", self.context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")


@cache
def device(ordinal: int) -> Device:
    handle, attribute = _call("cuDeviceGet", ordinal), cuda.CUdevice_attribute
    major, minor = (
        _call("cuDeviceGetAttribute", which, handle)
        for which in (
            attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    if (major, minor) < _LEAST_CAPABILITY:
        raise Unsupported(
            f"GPU {ordinal} has compute capability {major}.{minor}; kernels need 7.0 or more"
        )
    return Device(_call("cuDevicePrimaryCtxRetain", handle), (major, minor))


def load_module(ptx: str) -> Any:
    return _call("cuModuleLoadData", ptx.encode() + b"\0")


def unload_module(module: Any) -> None:
    _call("cuModuleUnload", module)


def function(module: Any, name: str) -> Any:
    return _call("cuModuleGetFunction", module, name.encode())


def launch(kernel: Any, blocks: int, threads: int, words: Sequence[int], stream: int) -> None:
    """The driver takes the address of each parameter, and copies them before it returns."""
    values = np.array(words, np.uint64)
    addresses = np.arange(len(words), dtype=np.uint64) * 8 + values.ctypes.data
    _call(
        "cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, stream, addresses.ctypes.data, 0
    )


def allocate(nbytes: int) -> int:
    return int(_call("cuMemAlloc", max(1, nbytes)))


def free(pointer: int) -> None:
    _call("cuMemFree", pointer)


def clear(pointer: int, nbytes: int, stream: int) -> None:
    _call("cuMemsetD8Async", pointer, 0, nbytes, stream)


def upload(pointer: int, array: Array, stream: int) -> None:
    """Pinned memory is read late, so wait for the stream before the array changes or dies."""
    if array.size:
        _call("cuMemcpyHtoDAsync", pointer, array.ctypes.data, array.nbytes, stream)


def download(pointer: int, shape: tuple[int, ...], dtype: np.dtype[Any], stream: int) -> Array:
    array = np.empty(shape, dtype)
    if array.size:
        _call("cuMemcpyDtoHAsync", array.ctypes.data, pointer, array.nbytes, stream)
    wait(stream)
    return array


def wait(stream: int) -> None:
    _call("cuStreamSynchronize", stream)


def wait_for_all() -> None:
    _call("cuCtxSynchronize")
