"""A program on flat buffers, and its loads and stores. Its other ops are those of `ir`.

One difference: a failed `Assert` is reported when the kernel ends, and the code after it runs
on, with values that have been made safe.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from splitred.affine import AffineMap
from splitred.ir import Array, Block, Op, ScalarType, Type, Value
from splitred.ir.core import require, require_indices
from splitred.sizes import Dynamic, Extent, ceildiv, maximum, shown

ALIGNMENT = 64  # a cache line, and the widest vector
Space = Literal["argument", "constant", "heap"]


@dataclass(frozen=True, eq=False)
class Buffer:
    """A flat array. Where a heap buffer lives is up to the `MemoryPlan`."""

    name: str
    element: ScalarType
    size: Extent
    space: Space = "heap"
    data: Array | None = field(default=None, repr=False)  # a constant's

    def __str__(self) -> str:
        return f"%{self.name} ({shown(self.size)}x{self.element})"

    @property
    def nbytes(self) -> Extent:
        return self.size * self.element.dtype.itemsize

    @property
    def padded_bytes(self) -> Extent:
        return ceildiv(maximum(1, self.nbytes), ALIGNMENT) * ALIGNMENT


class Applied(NamedTuple):
    """A map with its operands: loop indices for its dimensions, then values for its symbols."""

    map: AffineMap
    operands: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Access(Op):
    """The last operands are those of `offset`."""

    buffer: Buffer
    offset: AffineMap

    @property
    def address(self) -> Applied:
        return Applied(self.offset, self.operands[len(self.operands) - self.offset.num_inputs :])

    def __post_init__(self) -> None:
        require(len(self.offset.results) == 1, "a buffer has one axis")
        require_indices("the operands of an offset", self.address.operands, self.offset.num_inputs)


@dataclass(frozen=True, slots=True)
class Load(Access):
    pass


@dataclass(frozen=True, slots=True)
class Store(Access):
    """The first operand is the value."""


@dataclass(frozen=True, slots=True)
class Measure(Op):
    """An index that the runtime computes from the arguments' shapes, before the kernel starts."""

    size: Dynamic


class Tensor(NamedTuple):
    """An argument or a result."""

    buffer: Buffer
    type: Type
    shape: tuple[Extent, ...]


@dataclass(frozen=True)
class BufferProgram:
    """Its body holds nests at first, then the stages of a schedule, and at last loops."""

    symbol: str
    arguments: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    body: Block
    symbols: tuple[Value, ...]  # what `s0`, `s1` and so on stand for in the nests' offsets
    names: frozenset[str]  # of values and buffers, which new ones must avoid
    sizes: Mapping[int, Dynamic]  # for the symbols that a `Measure` defines, by position
    conditions: tuple[Dynamic, ...]  # it serves only the shapes for which none is negative
