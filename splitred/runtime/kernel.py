"""What all kernels share: a planned program, compiled when a layout is first seen."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from splitred.bufferise.instance import Instance, sizing_arguments
from splitred.bufferise.ops import BufferProgram
from splitred.forking import cached_property
from splitred.ir import Program
from splitred.ir.types import static_shape
from splitred.legalise import libm_calls
from splitred.reference.arguments import Results
from splitred.schedule.schedule import Schedule


@dataclass(frozen=True)
class Specialised:
    """For one `Instance`. LLVM IR is emitted on demand, since a GPU's follows the pointers too."""

    schedule: Schedule
    loops: BufferProgram
    emit: Callable[..., Any]


@dataclass(frozen=True)
class Compiled:
    """What the compiler hands to a runtime. A runtime that has the code already never plans."""

    source: Program  # with no calls
    machine: Any
    planned: Callable[[], Program]
    prepare: Callable[[], object]  # does the part of `specialise` that no instance sways
    specialise: Callable[[Instance], Specialised]

    @property
    def program(self) -> Program:
        return self.planned()

    @cached_property
    def sizing(self) -> tuple[int, ...]:
        return sizing_arguments(self.source.function.body)

    @property
    def only_instance(self) -> Instance | None:
        """None if the arguments decide."""
        types = self.source.function.arg_types
        shapes = tuple(shape for type_ in types if (shape := static_shape(type_)) is not None)
        return Instance(shapes) if len(shapes) == len(types) and not self.sizing else None


class Kernel(ABC):
    """Native code for a program. `kernel(*arrays)` returns an array, or a tuple of them.

    `program` is what it executes: its results are bit for bit those of `sr.run(kernel.program)`,
    on any processor and any number of threads, unless `libm_calls` names a C library function.
    """

    def __init__(self, compiled: Compiled, recompile: Callable[[], object] | None = None) -> None:
        self._compiled, self._recompile = compiled, recompile

    @property
    def program(self) -> Program:
        return self._compiled.program

    @cached_property
    def libm_calls(self) -> tuple[str, ...]:
        return libm_calls(self.program.function.body)

    @abstractmethod
    def __call__(self, *arrays: Any) -> Results: ...

    def __reduce__(self) -> tuple[Any, ...]:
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
