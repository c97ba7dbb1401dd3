"""The kernels that `compile` returns for the CPU."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from splitred.bufferise.instance import Instance
from splitred.errors import Unsupported
from splitred.float_mode import generating_code
from splitred.ir import Array
from splitred.reference.arguments import Results, checked_arguments
from splitred.runtime.cpu.executable import Executable
from splitred.runtime.kernel import CACHED_SHAPES, Compiled, Kernel


class CpuKernel(Kernel):
    def __init__(self, compiled: Compiled, recompile: Callable[[], object] | None = None) -> None:
        if os.name != "posix":
            raise Unsupported("native kernels need POSIX threads; sr.run works everywhere")
        super().__init__(compiled, recompile)
        self._loaded = lru_cache(CACHED_SHAPES)(partial(_load, compiled))
        only = compiled.only_instance
        # Tried first, since it checks its own arguments.
        self._latest = self._loaded(only) if only else None

    def __call__(self, *arrays: Any) -> Results:
        latest = self._latest
        if latest is not None and (results := latest.run(arrays)) is not None:
            return results
        function = self.program.function
        checked = tuple(
            np.asarray(x, order="C").view(type_.element.dtype)
            for x, type_ in zip(checked_arguments(function, arrays), function.arg_types)
        )
        executable = self._executable(checked)
        self._latest = None if self._compiled.sizing else executable
        return executable.run(checked)

    def _executable(self, arguments: Sequence[Array]) -> Executable:
        return self._loaded(Instance.of(arguments, self._compiled.sizing))


@generating_code()
def _load(compiled: Compiled, instance: Instance) -> Executable:
    specialised = compiled.specialise(instance)
    return Executable(specialised.loops, specialised.emit(), compiled.machine)
