"""What DLPack cannot say of an array library: its current stream, and how it allocates.

Results and workspace come from the caller's library, whose allocator knows the stream. So a call
need not wait for the GPU before it lets go of them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

DEFAULT_STREAM = 1  # to DLPack and to the driver alike; DLPack forbids its other name, 0


@dataclass(frozen=True)
class Library:
    using: Callable[[int], AbstractContextManager[Any]]  # a GPU, for the functions below
    stream: Callable[[], int]
    dtype: Callable[[np.dtype[Any]], Any]
    empty: Callable[[tuple[int, ...], Any], Any]
    pointer: Callable[[Any], int]


@cache
def _torch(torch: Any) -> Library:
    return Library(
        torch.cuda.device,
        lambda: torch.cuda.current_stream().cuda_stream or DEFAULT_STREAM,
        lambda dtype: getattr(torch, dtype.name),
        lambda shape, dtype: torch.empty(shape, dtype=dtype, device="cuda"),
        lambda tensor: tensor.data_ptr(),
    )


@cache
def _cupy(cupy: Any) -> Library:
    return Library(
        cupy.cuda.Device,
        lambda: cupy.cuda.get_current_stream().ptr or DEFAULT_STREAM,
        lambda dtype: dtype,
        cupy.empty,
        lambda array: array.data.ptr,
    )


_LIBRARIES = {("torch", "Tensor"): _torch, ("cupy", "ndarray"): _cupy}


def library_of(array: Any) -> Library | None:
    """Neither is imported here: whoever holds one of its arrays has done that."""
    for (name, class_name), describe in _LIBRARIES.items():
        if isinstance(array, getattr(sys.modules.get(name), class_name, ())):
            return describe(sys.modules[name])
    return None


def viewed(array: Any, dtype: np.dtype[Any]) -> Any:
    """The same bits as another type, for an array of NumPy or of either library."""
    library = library_of(array)
    return array.view(library.dtype(dtype) if library else dtype)
