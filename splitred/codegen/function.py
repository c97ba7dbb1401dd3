"""The state of one function while it is emitted: its code, its lanes, and where each value is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from splitred.bufferise.ops import Applied, Buffer
from splitred.codegen.code import Code
from splitred.codegen.lanes import Band, Spread, Uniform
from splitred.ir import Assert, Block, Op, ScalarType, Value
from splitred.loops.memory import MemoryPlan
from splitred.sizes import Dynamic, Extent

Parts = tuple[Spread, ...]  # a complex value has two
# By op and LLVM element type, where a target has a better one than the scalar table's.
Templates = Mapping[tuple[str, str], str]
Handlers = Mapping[type[Op], Callable[[Any, Any], Sequence[Parts] | None]]


@dataclass
class Module:
    """What the functions of one kernel share."""

    memory: MemoryPlan
    templates: Templates
    attributes: str  # of every function
    has_masks: bool = False  # whether any load or store is as quick under a mask
    functions: list[str] = field(default_factory=list)
    declarations: set[str] = field(default_factory=set)
    checks: list[Assert] = field(default_factory=list)
    sizes: dict[Dynamic, int] = field(default_factory=dict)  # those that the runtime must pass

    @property
    def text(self) -> str:
        attributes = f"attributes #0 = {{ {self.attributes} }}\n"
        return "\n\n".join([*sorted(self.declarations), *self.functions, attributes])


class Function(ABC):
    """Each target says where buffers are, and how a failed check is noted."""

    def __init__(self, module: Module, handlers: Handlers) -> None:
        self.module, self.handlers, self.code = module, handlers, Code()
        self.band = Band(self.code)
        self.env: dict[str, Parts] = {}
        self.preloaded: dict[str, Sequence[Spread]] = {}  # for this trip of an unrolled loop

    @abstractmethod
    def base(self, buffer: Buffer) -> str:
        """A pointer to the first element."""

    @abstractmethod
    def alignment(self, buffer: Buffer) -> int:
        """Of that pointer, in bytes."""

    @abstractmethod
    def given_size(self, position: int) -> str:
        """One of the module's `sizes`."""

    def size(self, size: Extent) -> str:
        if isinstance(size, int):
            return str(size)
        return self.given_size(self.module.sizes.setdefault(size, len(self.module.sizes)))

    @abstractmethod
    def report(self, check: int) -> None:
        """Emit the code that notes that one of the module's checks failed."""

    @abstractmethod
    def has_failed(self) -> str:
        """An i1: whether one of the checks so far has failed."""

    def ops(self, block: Block) -> list[Parts]:
        for op in block.ops:
            self.bind(op.results, self.handlers[type(op)](self, op) or ())
        return [self.env[value.name] for value in block.yields]

    def bind(self, values: Sequence[Value], parts: Sequence[Parts]) -> None:
        self.env.update(zip([value.name for value in values], parts, strict=True))

    def scalar_of(self, value: Value) -> str:
        (part,) = self.env[value.name]
        assert isinstance(part, Uniform), "lanes do not diverge"
        return part.ref

    def indices(self, applied: Applied) -> list[Spread]:
        indexing, operands = applied
        values = [self.env[value.name][0] for value in operands]
        dims, symbols = values[: indexing.num_dims], values[indexing.num_dims :]
        return [self.band.index(result, dims, symbols) for result in indexing.results]

    def extreme(self, applied: Applied, kind: str) -> Spread:
        result, *rest = self.indices(applied)
        for other in rest:
            template = f"call {{t}} @llvm.s{kind}({{t}} {{0}}, {{t}} {{1}})"
            result = self.band.apply(template, [result, other], ["i64"] * 2)
        return result


def part_count(type_: ScalarType) -> int:
    return 2 if type_.kind == "complex" else 1
