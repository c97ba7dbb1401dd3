"""Arguments and results as `.npy` and `.npz` files.

Those formats cannot name bf16 or the f8 types, so such arrays are stored as f32.
"""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.lib.format import MAGIC_PREFIX
from numpy.lib.npyio import NpzFile

from splitred.cli.files import opened, shown, write_bytes
from splitred.errors import BadArgument, Error, needing_extra
from splitred.ir import Array, Function, ScalarType
from splitred.limits import MAX_RUN_BYTES
from splitred.reference.arguments import checked_arguments

_ZARR_FILES = ("zarr.json", ".zarray", ".zgroup")
_ZIP_PREFIX = b"PK"
_FROM_ML_DTYPES = 2  # the `isbuiltin` of a dtype that an extension defines


def load_arguments(function: Function, paths: Sequence[str], *, lazily: bool = False) -> list[Any]:
    """From one `.npz` with keys `in0`, `in1`, ..., or one `.npy` or Zarr store for each argument.

    With `lazily`, the last two come as Dask arrays, which the kernel will check.
    """
    arrays: list[Any] = []
    for path in paths:
        if any((Path(path) / name).is_file() for name in _ZARR_FILES):
            arrays.append(_zarr(path, lazily=lazily))
            continue
        with opened(path) as stream, _decoding(path):
            content = _load(stream, path if lazily and Path(path).is_file() else None)
            if not isinstance(content, NpzFile):
                arrays.append(content)
            elif len(paths) == 1:
                with content:
                    arrays = _members(content, function)
            else:
                content.close()
                raise BadArgument("an .npz holds all the arguments, so give no other --inputs")
    for n, (array, type_) in enumerate(zip(arrays, function.arg_types)):
        arrays[n] = _as_element(array, type_.element)
    try:
        return arrays if lazily else checked_arguments(function, arrays)
    except BadArgument as error:
        raise BadArgument(f"{', '.join(map(shown, paths))}: {error}") from None


def save_arrays(arrays: Sequence[Array], path: str, prefix: Literal["in", "out"]) -> None:
    """Write an `.npz` with keys such as `out0`, `out1`, ..."""
    archive = io.BytesIO()
    members = {f"{prefix}{n}": storable(array) for n, array in enumerate(arrays)}
    np.savez(archive, **members)  # type: ignore[arg-type]
    write_bytes(archive.getbuffer(), path)


def storable(array: Array) -> Array:
    """The same values, in one of NumPy's own dtypes."""
    with np.errstate(all="ignore"):
        return array.astype(np.float32) if array.dtype.isbuiltin == _FROM_ML_DTYPES else array


@contextmanager
def _decoding(path: str) -> Iterator[None]:
    """NumPy, zipfile and zlib raise a dozen kinds of error on a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = str(error) if isinstance(error, Error) else _brief(str(error))
        if cause.startswith("Object arrays"):  # NumPy goes on to suggest unpickling them
            cause = "it holds Python objects, not numbers"
        raise BadArgument(f"cannot read {shown(path)}: {cause or 'it is damaged'}") from None


def _brief(text: str) -> str:
    """One short line, whatever the file made of the text."""
    return "".join(c if c.isprintable() else " " for c in text[:160]) + "..." * (len(text) > 160)


def _zarr(path: str, *, lazily: bool) -> Any:
    with needing_extra("dask"):
        from splitred.distributed.storage import open_zarr
    with _decoding(path):
        stored = open_zarr(path)
        if not lazily and stored.nbytes > MAX_RUN_BYTES:
            raise BadArgument(
                f"it is above the limit of {MAX_RUN_BYTES >> 30} GiB; use --target dask"
            )
        return stored if lazily else stored.compute()


def _load(stream: BinaryIO, to_map: str | None) -> Any:
    if not stream.seekable():
        stream = io.BytesIO(stream.read())
    start = stream.read(len(MAGIC_PREFIX))
    if not start.startswith((MAGIC_PREFIX, _ZIP_PREFIX)):
        raise BadArgument("it is not an .npy or .npz file; write one with numpy.savez")
    if to_map and start == MAGIC_PREFIX:
        from splitred.distributed.storage import open_npy

        return open_npy(to_map)
    stream.seek(-len(start), io.SEEK_CUR)
    return np.load(stream, allow_pickle=False)


def _members(archive: NpzFile, function: Function) -> list[Array]:
    """Keys that do not look like an argument's, such as `out0`, are left alone."""
    keys = [f"in{n}" for n in range(len(function.arg_types))]
    if {key for key in archive.files if re.fullmatch(r"in\d+", key)} != set(keys):
        wanted = f"the keys in0 to {keys[-1]}" if keys[1:] else "the key in0" if keys else "no key"
        found = _brief(", ".join(archive.files)) or "none"
        raise BadArgument(f"@{function.symbol} needs {wanted}, but the file has {found}")
    assert archive.zip
    if sum(member.file_size for member in archive.zip.infolist()) > MAX_RUN_BYTES:
        raise BadArgument(f"it unpacks to more than the limit of {MAX_RUN_BYTES >> 30} GiB")
    arrays = [archive[key] for key in keys]
    for key, array in zip(keys, arrays):
        if not isinstance(array, np.ndarray):
            raise BadArgument(f"{key} is not an array")
    return arrays


def _as_element(array: Array, element: ScalarType) -> Array:
    """Undo `storable`, or what `np.save` does to such a dtype: it keeps only the raw bytes."""
    if element.dtype.isbuiltin != _FROM_ML_DTYPES:
        return array
    if array.dtype == np.dtype((np.void, element.dtype.itemsize)):
        return array.view(element.dtype)
    with np.errstate(all="ignore"):
        return array.astype(element.dtype) if array.dtype.type is np.float32 else array
