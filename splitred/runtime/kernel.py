"""What the kernels of all targets share: a planned program, compiled for each shape as it comes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from splitred.bufferise.program import check_shapes
from splitred.bufferise.sizing import sizing_arguments
from splitred.float_mode import ieee_mode
from splitred.forking import NO_FORK, cached_property
from splitred.ir import Array, Program
from splitred.ir.types import static_shape
from splitred.legalise import libm_calls
from splitred.plan.planner import Tactics, planned
from splitred.reference import flat_body
from splitred.reference.arguments import Results

CACHED_SHAPES = 32  # of a program with dynamic extents


class Instance(NamedTuple):
    """What code is generated for."""

    shapes: tuple[tuple[int, ...], ...]
    contents: tuple[bytes, ...] = ()  # of the arguments that decide a size


@contextmanager
def generating_code() -> Iterator[None]:
    """Constants fold in IEEE's mode, and no child is forked while a library is half imported."""
    with NO_FORK, ieee_mode():
        yield


@dataclass(frozen=True)
class Planned:
    source: Program
    program: Program

    @staticmethod
    @generating_code()
    def of(source: Program, tactics: Tactics, *, plan: bool, batch_invariant: bool) -> Planned:
        program = planned(source, tactics, reorder=plan, batch_invariant=batch_invariant)
        return Planned(source, program)

    @cached_property
    def sizing(self) -> tuple[int, ...]:
        return sizing_arguments(self.program.function.body)

    @property
    def only_instance(self) -> Instance | None:
        """None if the arguments decide."""
        types = self.program.function.arg_types
        shapes = tuple(shape for type_ in types if (shape := static_shape(type_)) is not None)
        return Instance(shapes) if len(shapes) == len(types) and not self.sizing else None

    @cached_property
    def _flat_source(self) -> Program:
        return Program.of(flat_body(self.source))

    def fixed_arguments(self, instance: Instance) -> Mapping[int, Array]:
        """The values that decide sizes, once the shapes are seen to fit the source."""
        types = self.program.function.arg_types
        fixed = {
            n: np.frombuffer(data, types[n].element.dtype).reshape(instance.shapes[n])
            for n, data in zip(self.sizing, instance.contents)
        }
        if any(None in type_.shape for type_ in types):
            check_shapes(self._flat_source.function, instance.shapes, fixed)
        return fixed


class Kernel(ABC):
    """Native code for a program. Call it as you would `sr.run`, without the program.

    `program` is what it executes: its results are bit for bit those of `sr.run(kernel.program)`,
    on any processor and any number of threads, unless `libm_calls` names a C library function.
    """

    def __init__(self, plan: Planned, recompile: Callable[[], Kernel]) -> None:
        self._plan, self._recompile = plan, recompile
        self.program = plan.program
        self.libm_calls = libm_calls(plan.program.function.body)

    @abstractmethod
    def __call__(self, *arrays: Any) -> Results: ...

    def __reduce__(self) -> tuple[Callable[[], Kernel], tuple[()]]:
        """Machine code stays in its process, so a pickle holds the program and the options."""
        return self._recompile, ()

    def __deepcopy__(self, _: object) -> Self:
        return self  # nothing about it can change

    def __repr__(self) -> str:
        function = self.program.function
        caveat = f"; calls {', '.join(self.libm_calls)}, so its bits are not promised" * bool(
            self.libm_calls
        )
        types = f"{list(function.arg_types)} -> {list(function.result_types)}"
        return f"<{type(self).__name__} @{function.symbol}: {types}{caveat}>"
