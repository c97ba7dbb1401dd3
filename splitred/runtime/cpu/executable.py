"""Machine code in this process, as a function on NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, starmap
from typing import Any

import numpy as np

from splitred import limits
from splitred.dtypes import Array, as_dtype
from splitred.errors import require_room
from splitred.runtime import engine
from splitred.runtime.cpu.binary import Binary
from splitred.runtime.cpu.pool import MISMATCH, entries
from splitred.runtime.formulas import LIMIT, Formulas

OPERATIONS = "constant", "+", "*", "//", "min", "max", "require"
_GROWN_BYTES = 1 << 26


class FailedCheck(Exception):
    """Its argument is the position of one of a binary's checks."""


class Executable:
    def __init__(self, binary: Binary) -> None:
        self.binary, (self.call, self._bind) = binary, entries()
        self._code = engine.load(binary.objects)
        self.constants = tuple(np.frombuffer(data, np.uint8) for data in binary.constants)
        self.idle_workspaces: list[Array] = []  # one for each concurrent call
        # The last values are copies: those that Python reads, and then those that the code does.
        read = [binary.memory, binary.workspace]
        self._results = list[tuple[slice, Any]]()
        for name, shape in binary.results:
            self._results.append((slice(len(read), len(read) + len(shape)), as_dtype(name)))
            read += shape
        steps = _steps(binary.formulas, [*read, *binary.sizes])
        inputs = sum(2 * rank for rank, _ in binary.arguments)
        described = 2 + 3 * len(binary.arguments) + inputs
        self._words = described + inputs + len(steps)
        self._sizes = self._words - len(binary.sizes)
        self._read = slice(self._sizes - len(read), self._sizes)
        header = self._code.address("kernel"), len(binary.arguments), id(np.ndarray), described
        self._table = np.array([*header, len(steps), *chain(*binary.arguments, *steps)], np.int64)

    def bound(self, arrays: Sequence[Array]) -> Bound | None:
        """None if it cannot serve them. Their types must be its own."""
        words = np.empty(self._words, np.int64)
        if self._bind((*arrays, self._table, words)):
            return None
        values = words[self._read].tolist()
        require_room(values[0], limits.MAX_RUN_BYTES)
        results = [(values[shape], dtype) for shape, dtype in self._results]
        dtypes = [x.dtype for x in arrays]
        return Bound(self, dtypes, results, values[1], (words[self._sizes :], words))


def _steps(formulas: Formulas, copied: Sequence[int]) -> list[tuple[int, int, int]]:
    """For `bind.ll`. Each adds one value."""
    steps = [
        *(("constant", max(-LIMIT, min(n, LIMIT)), 0) for n in formulas.constants),
        *formulas.steps,
        *(("require", at, at) for at in formulas.conditions),
        *(("max", at, at) for at in copied),  # the greater of two alike is a copy
    ]
    return [(OPERATIONS.index(name), left, right) for name, left, right in steps]


@dataclass(slots=True)
class Bound:
    """An executable, with its sizes for arrays of just these types, shapes and strides."""

    executable: Executable
    dtypes: Sequence[Any]  # native code knows them by their addresses, so they must stay alive
    results: Sequence[tuple[Sequence[int], Any]]
    workspace_bytes: int
    words: tuple[Array, Array]  # the sizes, and the description of the arguments

    def reshaped(self, arrays: Sequence[Array], result: Sequence[int] | None) -> Bound:
        """For arrays that start where its arguments do, and with another shape for its results."""
        sizes, own = self.words
        words = own[:2].tolist()
        for x in arrays:
            words += id(np.ndarray), id(x.dtype), x.ndim, *x.shape, *x.strides
        results = self.results if result is None else [(result, x) for _, x in self.results]
        dtypes, described = [x.dtype for x in arrays], (sizes, np.array(words, np.int64))
        return Bound(self.executable, dtypes, results, self.workspace_bytes, described)

    def run(self, arguments: tuple[Any, ...]) -> Any:
        """One array or a tuple; or None, unless the arguments are as it expects."""
        if len(arguments) != len(self.dtypes):
            return None
        own, shapes = self.executable, self.results
        results = (np.empty(*shapes[0]),) if len(shapes) == 1 else (*starmap(np.empty, shapes),)
        try:
            workspace = own.idle_workspaces.pop()
        except IndexError:
            workspace = np.empty(0, np.uint8)
        if len(workspace) < self.workspace_bytes:
            # With room to grow, since the pages of a new one are slow to touch.
            size = max(self.workspace_bytes, min(2 * len(workspace), _GROWN_BYTES))
            workspace = np.empty(size, np.uint8)
        failed = own.call((*arguments, *results, *own.constants, workspace, *self.words))
        own.idle_workspaces.append(workspace)
        if not failed:
            return results[0] if len(results) == 1 else results
        if failed == MISMATCH:
            return None
        raise FailedCheck(failed - 1)
