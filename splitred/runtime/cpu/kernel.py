"""The kernels that `compile` returns for the CPU."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

import numpy as np

from splitred import limits
from splitred.bufferise.instance import Instance, conditions_of
from splitred.bufferise.ops import BufferProgram
from splitred.bufferise.views import known
from splitred.codegen.cpu import CpuModule
from splitred.codegen.processors import Cpu
from splitred.errors import require_room
from splitred.ir import Array, Type
from splitred.layouts import Layout, Layouts
from splitred.progress import progress
from splitred.reference.arguments import Results, checked_arguments
from splitred.runtime import engine
from splitred.runtime.cache import cached
from splitred.runtime.cpu.binary import Binary
from splitred.runtime.cpu.cores import thread_count
from splitred.runtime.cpu.routine import Routine, Site, Source
from splitred.runtime.formulas import Formulas
from splitred.runtime.kernel import Compiled, Kernel
from splitred.sizes import Extent, Flattened, least

_SITES = 64
_COPIED_BYTES = 1 << 16  # a smaller view is copied, which is quicker than compiling for its strides


class CpuKernel(Kernel):
    def __init__(
        self,
        compiled: Compiled,
        recompile: Callable[[], object] | None = None,
        request: str | None = None,
    ) -> None:
        super().__init__(compiled, recompile)
        shapes = [type_.shape for type_ in compiled.source.function.arg_types]
        self._routine = Routine(Source(partial(build, compiled), shapes, request, compiled.sizing))
        self._sites: dict[object, Site] = {}
        self._latest: Site | None = None  # tried first, since it checks its own arguments
        # So that what cannot be compiled is reported now.
        if only := compiled.only_instance:
            self._routine.loaded(tuple(Layout(known(x) or ()) for x in only.shapes))
        elif request is None:
            _ = compiled.program
        else:  # an entry shows that it has been planned before
            cached(f"plan of {request}", lambda: compiled.program.function.symbol.encode())

    def __call__(self, *arrays: Any) -> Results:
        latest = self._latest
        if latest is not None and (results := latest.run(arrays)) is not None:
            return results
        function = self._compiled.source.function
        checked = tuple(map(_readable, checked_arguments(function, arrays), function.arg_types))
        return self.site(checked).run(checked)

    def site(self, arrays: tuple[Array, ...]) -> Site:
        if self._compiled.sizing:
            return self._routine.site(arrays)
        key = tuple((x.shape, x.strides) for x in arrays)
        if (site := self._sites.get(key)) is None:
            if len(self._sites) >= _SITES:
                self._sites.clear()
            self._sites[key] = site = self._routine.site(arrays)
        self._latest = site
        return site


def _readable(x: Array, type_: Type) -> Array:
    is_kept = x.nbytes >= _COPIED_BYTES and not any(n % x.itemsize for n in x.strides)
    return (x if is_kept else np.asarray(x, order="C")).view(type_.element.dtype)


def build(compiled: Compiled, layouts: Layouts) -> Binary:
    steps: list[Callable[[Any], Any]] = [
        lambda _: compiled.prepare(),
        lambda _: compiled.specialise(Instance.for_layouts(layouts)),
        lambda specialised: (specialised.loops, specialised.emit()),
        lambda emitted: _binary(emitted[0], emitted[1], compiled.machine, layouts),
    ]
    result, starts = cast(Any, None), []
    for step in progress(steps, "compiling", delay=1, notebook=False):
        starts.append(time.perf_counter())
        result = step(result)
    return cast(Binary, result)._replace(seconds=time.perf_counter() - starts[1])


def _binary(program: BufferProgram, module: CpuModule, cpu: Cpu, layouts: Layouts) -> Binary:
    workspace = module.memory.workspace_bytes(cpu.threads)
    needed = sum((result.buffer.nbytes for result in program.results), workspace)
    require_room(least(needed), limits.MAX_RUN_BYTES)
    extents = [extent for result in program.results for extent in result.shape]
    conditions = [*program.conditions, *conditions_of(layouts)]
    flat = Flattened(
        [needed, workspace, *extents, *module.sizes, *conditions],
        sum(2 * len(x.shape) for x in layouts),
    )

    def positions(sizes: Iterable[Extent]) -> list[int]:
        return [flat.positions[size] for size in sizes]

    return Binary(
        engine.object_code(module.parts(thread_count(None)), cpu.processor),
        [x.data.tobytes() for x in module.memory.passed if x.data is not None],
        Formulas(flat.constants, flat.steps, positions(conditions)),
        [(len(x.shape), x.buffer.element.dtype.itemsize) for x in program.arguments],
        [(result.type.element.dtype_name, positions(result.shape)) for result in program.results],
        flat.positions[workspace],
        flat.positions[needed],
        positions(module.sizes),
        checks=module.checks,
    )
