"""Dask arrays on their way in and out.

Graphs are built on Dask's classic arrays. Those of its query-planning backend have no `reshape`,
and their keys change as they are optimised, so they are converted through the collection protocol.
"""

from __future__ import annotations

import math
import operator
from collections import UserDict
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import Array
from dask.core import flatten
from dask.tokenize import tokenize
from dask.typing import Key

from splitred.errors import BadArgument
from splitred.reference.arrays import as_array

Classic = Array
_CHECKED = "splitred-argument"


def checked_chunks(given: Any, position: int) -> Classic:
    """Each chunk goes through `as_array` when it is computed: no sooner is its mask known."""
    if any(map(math.isnan, given.shape)):
        raise BadArgument(
            f"the chunk sizes of argument {position} are unknown; call compute_chunk_sizes() first"
        )
    array = given if isinstance(given, Classic) else _classic(given)
    if array.name.startswith(_CHECKED):
        return array
    name = f"{_CHECKED}-{tokenize(array.name, position)}"
    checked: Classic = array.map_blocks(
        partial(as_array, position=position), name=name, meta=meta(array.ndim, array.dtype)
    )
    return checked


def in_users_backend(array: Classic) -> Any:
    """As a `dask.array.Array`, which is another class under query planning."""
    if isinstance(array, da.Array):
        return array
    # This is never computed: it lends its shape, and keys that `array.name` makes unique.
    like = da.empty(array.shape, chunks=array.chunks, dtype=array.dtype).map_blocks(
        operator.getitem, array.name, meta=meta(array.ndim, array.dtype)
    )
    rebuild, arguments = like.__dask_postpersist__()
    return rebuild(_Graph(array.name, _renamed(array, like.__dask_keys__())), *arguments)


def meta(rank: int, dtype: np.dtype[Any]) -> Any:
    return np.empty((0,) * rank, dtype)


def _classic(planned: Any) -> Classic:
    name = f"planned-{tokenize(planned)}"
    keys = [(name, *block) for block in np.ndindex(*planned.numblocks)]
    graph = _renamed(planned.optimize(), keys)
    return Classic(graph, name, planned.chunks, meta=meta(planned.ndim, planned.dtype))


def _renamed(array: Any, keys: Any) -> dict[Key, Any]:
    """Its graph, in which its chunks have these keys too."""
    pairs = zip(flatten(keys), flatten(array.__dask_keys__()), strict=True)
    return {**array.__dask_graph__(), **dict(pairs)}


class _Graph(UserDict[Key, Any]):
    """Known by its name, or Dask would hash every task and all the data in them."""

    def __init__(self, name: str, tasks: dict[Key, Any]) -> None:
        super().__init__(tasks)
        self.name = name

    def __dask_tokenize__(self) -> str:
        return self.name
