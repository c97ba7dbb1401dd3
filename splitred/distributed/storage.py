"""Arrays on disk as Dask arrays. Each task opens the file itself, so no data passes the client."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from dask.array.core import from_zarr, map_blocks, normalize_chunks
from dask.tokenize import tokenize

from splitred.distributed.arrays import meta
from splitred.ir import Array

CHUNK_BYTES = 64 << 20  # fixed, not Dask's setting, because the chunking decides the bits


def open_npy(path: str) -> Any:
    """In chunks that are contiguous in the file."""
    file = Path(path).resolve()
    mapped = np.load(file, mmap_mode="r", allow_pickle=False)
    order, budget = range(mapped.ndim), max(1, CHUNK_BYTES // mapped.itemsize)
    sizes = {}
    for axis in order if np.isfortran(mapped) else reversed(order):
        sizes[axis] = max(1, min(mapped.shape[axis], budget))
        budget //= max(1, mapped.shape[axis])
    chunks = normalize_chunks(tuple(sizes[axis] for axis in order), mapped.shape)
    name = f"npy-{tokenize(str(file), file.stat().st_mtime_ns, chunks)}"
    return map_blocks(
        _read, str(file), name=name, chunks=chunks, meta=meta(mapped.ndim, mapped.dtype)
    )


def _read(path: str, block_info: dict[Any, Any]) -> Array:
    """The mapping, and with it the memory, goes when the chunk is released."""
    box = tuple(slice(*ends) for ends in block_info[None]["array-location"])
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False)[(*box, ...)])


def open_zarr(path: str) -> Any:
    """In the store's own chunks, several together where they are small."""
    stored = zarr.open_array(Path(path).resolve(), mode="r")
    chunks = normalize_chunks(
        "auto", stored.shape, CHUNK_BYTES, stored.dtype, previous_chunks=stored.chunks
    )
    return from_zarr(stored, chunks=chunks)
