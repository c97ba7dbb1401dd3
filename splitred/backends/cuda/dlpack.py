"""Reading a DLPack capsule. NumPy's reader refuses GPU memory, and that of cuda.core, f8 types."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from splitred.reference.arguments import DLPACK_CUDA
from splitred.transforms.passes import row_major_strides

_ON_GPU = DLPACK_CUDA, 13  # the second is managed memory
NO_WAIT = -1  # in place of a stream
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


def gpu_ordinal(array: Any) -> int | None:
    """None for anything that is not in an NVIDIA GPU's memory."""
    if not hasattr(array, "__dlpack_device__"):
        return None
    kind, ordinal = array.__dlpack_device__()
    return int(ordinal) if kind in _ON_GPU else None


def exported(array: Any, stream: int) -> Exported:
    """The producer makes `stream` wait until the data is ready."""
    capsule = array.__dlpack__(stream=stream)
    tensor = _Tensor.from_address(_contents(capsule, b"dltensor"))
    name = _DTYPES[tensor.code].format(tensor.bits) if tensor.code < len(_DTYPES) else ""
    scalar = getattr(np, name, None) or getattr(ml_dtypes, name, None)
    if scalar is None or tensor.lanes != 1 or tensor.bits % 8:
        raise TypeError(f"its elements are of no type that NumPy has (DLPack code {tensor.code})")
    dtype, shape = np.dtype(scalar), tuple(tensor.shape[: tensor.ndim])
    steps = tensor.strides[: tensor.ndim] if tensor.strides else row_major_strides(shape)
    strides = tuple(step * dtype.itemsize for step in steps)
    return Exported(capsule, tensor.data + tensor.byte_offset, shape, strides, dtype)
