"""A LoopProgram as a function on NumPy arrays."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from splitred import limits
from splitred.backends import engine, pool
from splitred.backends.emitter import emit
from splitred.backends.function import PARALLEL, Module
from splitred.backends.targets import Target
from splitred.errors import Trap, Unsupported
from splitred.ir import F16, Array
from splitred.ir.traversal import walk
from splitred.loops.memory import plan_memory
from splitred.loops.ops import LoopProgram


def llvm_module(program: LoopProgram, target: Target) -> tuple[str, Module]:
    if not target.has_half:
        for op in walk(program.body.ops):
            if any(value.type is F16 for value in op.results):
                raise Unsupported(
                    f"cannot compile f16 for {target.cpu}, which cannot convert it", op.place
                )
    module = Module(plan_memory(program), target.machine.threads, target.templates)
    bits = target.machine.vector_bits
    attributes = (
        f'attributes #0 = {{ "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}" }}'
    )
    return f"{emit(program, module)}\n\n{attributes}\n", module


def _entry(count: int) -> str:
    """Takes a tuple of arrays, since ctypes needs a microsecond to give each one's address.

    A tuple's items follow its header, and an array's first field is its data pointer
    (`PyArrayObject_fields`, which NumPy's ABI fixes).
    """
    lines = [f"  %table = alloca [{count} x ptr]"]
    for n in range(count):
        item = tuple.__basicsize__ + n * tuple.__itemsize__
        lines += [
            f"  %item{n} = getelementptr i8, ptr %arrays, i64 {item}",
            f"  %array{n} = load ptr, ptr %item{n}",
            f"  %field{n} = getelementptr i8, ptr %array{n}, i64 {object.__basicsize__}",
            f"  %data{n} = load ptr, ptr %field{n}",
            f"  %slot{n} = getelementptr ptr, ptr %table, i64 {n}",
            f"  store ptr %data{n}, ptr %slot{n}",
        ]
    body = "\n".join([*lines, "  %failed = call i64 @kernel(ptr %table)", "  ret i64 %failed"])
    return f"define i64 @entry(ptr %arrays) nounwind {{\n{body}\n}}\n"


class Executable:
    """Call it only with C-contiguous arrays of the program's argument types."""

    def __init__(self, program: LoopProgram, target: Target) -> None:
        text, module = llvm_module(program, target)
        memory = module.memory
        self.workspace_bytes = memory.workspace_bytes(target.machine.threads)
        needed = self.workspace_bytes + sum(result.buffer.nbytes for result in program.results)
        if needed > limits.MAX_RUN_BYTES:
            raise Unsupported(
                f"the kernel would need {needed / 2**30:.3g} GiB,"
                f" above the limit of {limits.MAX_RUN_BYTES / 2**30:g} GiB"
            )
        with engine.LOCK:
            if PARALLEL in text:
                pool.install()
            self._code = engine.load(text + _entry(len(memory.passed) + 1), target)
        # CFUNCTYPE releases the GIL; the tuple keeps every array alive meanwhile.
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object)(
            self._code.address("entry")
        )
        self._results = [(type_.shape, type_.element.dtype) for _, type_ in program.results]
        self._constants = tuple(
            buffer.data for buffer in memory.passed if buffer.space == "constant"
        )
        self._checks = module.checks
        self._idle_workspaces: list[Array] = []  # one for each call that ran at the same time

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        results: list[Any] = [np.empty(shape, dtype) for shape, dtype in self._results]
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = np.empty(self.workspace_bytes, np.uint8)
        failed = self._entry((*arguments, *results, *self._constants, workspace))
        self._idle_workspaces.append(workspace)
        if failed:
            check = self._checks[failed - 1]
            raise Trap(check.message, check.place)
        return results
