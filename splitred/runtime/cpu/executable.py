"""Machine code in this process, as a function on NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import starmap
from typing import Any

import numpy as np

from splitred import limits
from splitred.dtypes import Array, as_dtype
from splitred.errors import require_room
from splitred.runtime import engine
from splitred.runtime.cpu.binary import Binary
from splitred.runtime.cpu.pool import MISMATCH, native_call

_GROWN_BYTES = 1 << 26


class FailedCheck(Exception):
    """Its argument is the position of one of a binary's checks."""


class Executable:
    def __init__(self, binary: Binary) -> None:
        self.binary, self.call = binary, native_call()
        self._code = engine.load(binary.code)
        self.address = self._code.address("kernel")
        self.constants = tuple(np.frombuffer(data, np.uint8) for data in binary.constants)
        self.results = [(as_dtype(name), shape) for name, shape in binary.results]
        self.evaluate = binary.formulas.evaluator()
        self.idle_workspaces: list[Array] = []  # one for each concurrent call


class Bound:
    """An executable, with its sizes for arrays of just these types, shapes and strides."""

    def __init__(
        self, executable: Executable, values: Sequence[int], arrays: Sequence[Array]
    ) -> None:
        self.executable, self._arity, binary = executable, len(arrays), executable.binary
        self._results = [([values[n] for n in shape], own) for own, shape in executable.results]
        self.workspace_bytes = values[binary.workspace]
        require_room(values[binary.memory], limits.MAX_RUN_BYTES)
        self._dtypes, words = [x.dtype for x in arrays], [executable.address, len(arrays)]
        for x in arrays:
            words += id(np.ndarray), id(x.dtype), x.ndim, *x.shape, *x.strides
        self._last = np.array([values[n] for n in binary.sizes], "i8"), np.array(words, "i8")

    def run(self, arguments: tuple[Any, ...]) -> Any:
        """One array or a tuple; or None, unless the arguments are as it expects."""
        if len(arguments) != self._arity:
            return None
        own, results = self.executable, tuple(starmap(np.empty, self._results))
        try:
            workspace = own.idle_workspaces.pop()
        except IndexError:
            workspace = np.empty(0, np.uint8)
        if len(workspace) < self.workspace_bytes:
            # With room to grow, since the pages of a new one are slow to touch.
            size = max(self.workspace_bytes, min(2 * len(workspace), _GROWN_BYTES))
            workspace = np.empty(size, np.uint8)
        failed = own.call((*arguments, *results, *own.constants, workspace, *self._last))
        own.idle_workspaces.append(workspace)
        if not failed:
            return results[0] if len(results) == 1 else results
        if failed == MISMATCH:
            return None
        raise FailedCheck(failed - 1)
