"""Reading a DLPack capsule. NumPy's reader refuses GPU memory, bf16 and the f8 types."""

from __future__ import annotations

import ctypes
import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from splitred.dtypes import as_dtype
from splitred.ir import Array
from splitred.ir.types import type_of_dtype
from splitred.layouts import dense_strides

NO_WAIT = -1  # in place of a stream
_ON_HOST = 1, 3  # kDLCPU, and kDLCUDAHost, which is pinned memory
_ON_GPU = 2, 13  # kDLCUDA and kDLCUDAManaged
# By `DLDataTypeCode`. Where a name has a gap, the number of bits goes in it.
_DTYPES = (
    "int{}", "uint{}", "float{}", "opaque", "bfloat{}", "complex{}", "bool", "float8_e3m4",
    "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
    "float8_e5m2fnuz", "float8_e8m0fnu",
)  # fmt: skip
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """`DLTensor`, with which a `DLManagedTensor` begins."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Exported(NamedTuple):
    """The capsule is borrowed, not consumed: it keeps the memory alive until it is dropped."""

    capsule: object
    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]


def exported(array: Any, stream: int | None) -> Exported:
    """The producer makes `stream` wait until the data is ready."""
    capsule = array.__dlpack__(stream=stream)
    tensor = _Tensor.from_address(_contents(capsule, b"dltensor"))
    name = _DTYPES[tensor.code].format(tensor.bits) if tensor.code < len(_DTYPES) else "opaque"
    if not type_of_dtype(name).is_modelled or tensor.lanes != 1:
        raise TypeError(f"its elements are of no type that NumPy has (DLPack code {tensor.code})")
    dtype, shape = as_dtype(name), tuple(tensor.shape[: tensor.ndim])
    steps = tensor.strides[: tensor.ndim] if tensor.strides else dense_strides(shape)
    strides = tuple(step * dtype.itemsize for step in steps)
    return Exported(capsule, tensor.data + tensor.byte_offset, shape, strides, dtype)


def exportable(array: Any) -> Any:
    """The same values, without what PyTorch cannot put in a capsule or would leave out of it."""
    if getattr(array, "requires_grad", False):
        array = array.detach()
    return array.resolve_conj().resolve_neg() if hasattr(array, "resolve_neg") else array


def from_dlpack(array: Any) -> Array:
    """A view of an array in the CPU's memory."""
    device = _device(array)[0]
    if device in _ON_GPU:
        raise BufferError('it is on a GPU, so it needs a kernel compiled with target="cuda"')
    array = exportable(array)
    try:
        return np.from_dlpack(array)
    except (RuntimeError, BufferError):  # which of them depends on NumPy's version
        if device not in _ON_HOST:
            raise
    capsule, pointer, shape, strides, dtype = exported(array, None)
    if not math.prod(shape):  # its pointer may be null
        return np.empty(shape, dtype)
    layout = {"shape": shape, "strides": strides, "typestr": f"|V{dtype.itemsize}", "version": 3}
    owner = SimpleNamespace(__array_interface__=layout | {"data": (pointer, True)}, capsule=capsule)
    return np.asarray(owner).view(dtype)


def gpu_ordinal(array: Any) -> int | None:
    """None for anything that is not in an NVIDIA GPU's memory."""
    kind, ordinal = _device(array)
    return int(ordinal) if kind in _ON_GPU else None


def _device(array: Any) -> Any:
    return array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (None, 0)
