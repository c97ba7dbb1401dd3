"""An LLVM module as a function on NumPy arrays."""

from __future__ import annotations

import ctypes
from itertools import starmap
from typing import Any

import numpy as np

from splitred import limits
from splitred.bufferise.ops import BufferProgram
from splitred.codegen.cpu import PARALLEL, POLL
from splitred.codegen.function import Module
from splitred.codegen.processors import Cpu
from splitred.errors import Trap
from splitred.loops.memory import require_room
from splitred.reference.arguments import Results
from splitred.runtime import engine
from splitred.runtime.cpu import pool
from splitred.runtime.cpu.entry import MISMATCH, entry_function


class Executable:
    """Machine code for one set of argument shapes."""

    def __init__(self, program: BufferProgram, module: Module, cpu: Cpu) -> None:
        text, memory = module.text, module.memory
        self.workspace_bytes = memory.workspace_bytes(cpu.threads)
        require_room(program, self.workspace_bytes, limits.MAX_RUN_BYTES)
        if POLL in text or PARALLEL in text:
            pool.install()
        entry = entry_function(program.arguments, len(memory.passed) + 1, cpu.float_mode)
        self._code = engine.load(text + entry, cpu.processor)
        # PYFUNCTYPE raises the exception that a signal handler left, such as KeyboardInterrupt.
        self._entry = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object)(
            self._code.address("entry")
        )
        self._results = [(type_.shape, type_.element.dtype) for _, type_ in program.results]
        self._constants = tuple(
            buffer.data for buffer in memory.passed if buffer.space == "constant"
        )
        self._arity = len(program.arguments)
        self._checks = module.checks
        self._idle_workspaces: list[tuple[Any, ...]] = []  # one for each concurrent call

    def run(self, arguments: tuple[Any, ...]) -> Results | None:
        """None, unless the arguments are C-contiguous arrays of exactly the kernel's types."""
        if len(arguments) != self._arity:
            return None
        results = tuple(starmap(np.empty, self._results))
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = (*self._constants, np.empty(self.workspace_bytes, np.uint8))
        failed = self._entry(arguments + results + workspace)
        self._idle_workspaces.append(workspace)
        if not failed:
            return results[0] if len(results) == 1 else results
        if failed == MISMATCH:
            return None
        check = self._checks[failed - 1]
        raise Trap(check.message, check.place)
