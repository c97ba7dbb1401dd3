"""`compile`, and the kernels that it returns."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from splitred.backends.cpu import Executable
from splitred.backends.targets import Target, host, thread_count
from splitred.errors import BadArgument
from splitred.ir import Array, Program
from splitred.ir.inlining import inline_calls
from splitred.ir.types import static_shape
from splitred.loops.lowering import check_shapes, lower_to_loops
from splitred.loops.sizing import sizing_arguments
from splitred.plan.planner import planned
from splitred.reference.arguments import Results, checked_arguments
from splitred.transforms.legalisation import libm_calls

CACHED_SHAPES = 32  # of a program with dynamic extents
_Key = tuple[tuple[tuple[int, ...], ...], tuple[bytes, ...]]


class Kernel:
    """Native code for a program. Call it as you would `sr.run`, without the program.

    `program` is what it executes: its results are bit for bit those of `sr.run(kernel.program)`,
    on any CPU and any number of threads, unless `libm_calls` names a C library function.
    """

    def __init__(
        self, source: Program, target: Target, *, plan: bool, batch_invariant: bool = False
    ) -> None:
        program = planned(source, reorder=plan, batch_invariant=batch_invariant)
        self.program = program
        self.libm_calls = libm_calls(program.function.body)
        self._sizing = sizing_arguments(program.function.body)
        self._specialised = lru_cache(CACHED_SHAPES)(
            partial(_specialise, source, program, target, self._sizing)
        )
        types = program.function.arg_types
        shapes = [shape for type_ in types if (shape := static_shape(type_)) is not None]
        self._latest: Executable | None = None  # tried first, since it checks its own arguments
        if len(shapes) == len(types) and not self._sizing:
            self._latest = self._specialised((tuple(shapes), ()))

    def __call__(self, *arrays: Any) -> Results:
        latest = self._latest
        if latest is not None and (results := latest.run(arrays)) is not None:
            return results
        function = self.program.function
        checked = tuple(
            np.asarray(x, order="C").view(type_.element.dtype)
            for x, type_ in zip(checked_arguments(function, arrays), function.arg_types)
        )
        key = tuple(x.shape for x in checked), tuple(checked[n].tobytes() for n in self._sizing)
        executable = self._specialised(key)
        self._latest = None if self._sizing else executable
        return executable.run(checked)

    def __repr__(self) -> str:
        function = self.program.function
        caveat = f"; calls {', '.join(self.libm_calls)}, so its bits are not promised" * bool(
            self.libm_calls
        )
        types = f"{list(function.arg_types)} -> {list(function.result_types)}"
        return f"<Kernel @{function.symbol}: {types}{caveat}>"


def _specialise(
    source: Program, program: Program, target: Target, sizing: tuple[int, ...], key: _Key
) -> Executable:
    shapes, contents = key
    types = program.function.arg_types
    fixed: dict[int, Array] = {
        n: np.frombuffer(data, types[n].element.dtype).reshape(shapes[n])
        for n, data in zip(sizing, contents)
    }
    if any(None in type_.shape for type_ in types):
        check_shapes(Program.of(inline_calls(source)).function, shapes, fixed)
    return Executable(lower_to_loops(program, shapes, target.machine, fixed), target)


def host_target(target: str, threads: int | None) -> Target:
    if target != "cpu":
        raise BadArgument(f'target should be "cpu", not {target!r}')
    return replace(host(), machine=replace(host().machine, threads=thread_count(threads)))
