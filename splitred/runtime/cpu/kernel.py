"""The kernels that `compile` returns for the CPU."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np

from splitred.codegen.processors import Target, host_with
from splitred.ir import Program
from splitred.loops.cpu import lower_to_tasks
from splitred.plan.planner import FOR_CPU
from splitred.reference.arguments import Results, checked_arguments
from splitred.runtime.cpu.executable import Executable
from splitred.runtime.kernel import CACHED_SHAPES, Instance, Kernel, Planned, generating_code


class CpuKernel(Kernel):
    """`target` is this machine unless it is given."""

    def __init__(
        self,
        source: Program,
        target: Target | None = None,
        *,
        threads: int | None = None,
        plan: bool,
        batch_invariant: bool = False,
    ) -> None:
        options: dict[str, Any] = {"plan": plan, "batch_invariant": batch_invariant}
        recompile = partial(CpuKernel, source, threads=threads, **options)
        target = target or host_with(threads)
        super().__init__(Planned.of(source, FOR_CPU, **options), recompile)
        self._specialised = lru_cache(CACHED_SHAPES)(partial(_specialise, self._plan, target))
        only = self._plan.only_instance
        # Tried first, since it checks its own arguments.
        self._latest = self._specialised(only) if only else None

    def __call__(self, *arrays: Any) -> Results:
        latest = self._latest
        if latest is not None and (results := latest.run(arrays)) is not None:
            return results
        function, sizing = self.program.function, self._plan.sizing
        checked = tuple(
            np.asarray(x, order="C").view(type_.element.dtype)
            for x, type_ in zip(checked_arguments(function, arrays), function.arg_types)
        )
        executable = self._specialised(
            Instance(tuple(x.shape for x in checked), tuple(checked[n].tobytes() for n in sizing))
        )
        self._latest = None if sizing else executable
        return executable.run(checked)


@generating_code()
def _specialise(plan: Planned, target: Target, instance: Instance) -> Executable:
    fixed = plan.fixed_arguments(instance)
    return Executable(lower_to_tasks(plan.program, instance.shapes, target.machine, fixed), target)
