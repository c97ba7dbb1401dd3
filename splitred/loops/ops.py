"""The ops of the loop layer. Scalar ops, `scf.for` and `scf.if` are those of `ir`.

One difference: a failed `Assert` is reported when the kernel ends, and the code after it runs
on, with values that the lowering has made safe.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from splitred.affine import AffineMap
from splitred.errors import Place
from splitred.ir import I32, INDEX, Array, Block, Builder, Op, ScalarType, Type, Value, integer_type
from splitred.ir.core import require, require_indices, require_types, types_of
from splitred.ir.tracing import traced
from splitred.schedule.cpu.contraction import ContractionSchedule

Space = Literal["argument", "constant", "heap"]


@dataclass(frozen=True, eq=False)
class Buffer:
    """A flat array. Where a heap buffer lives is up to the `LoopProgram`."""

    name: str
    element: ScalarType
    size: int
    space: Space = "heap"
    data: Array | None = field(default=None, repr=False)  # a constant's

    @property
    def nbytes(self) -> int:
        return self.size * self.element.dtype.itemsize


class Applied(NamedTuple):
    """A map with its operands: loop indices for its dimensions, then values for its symbols."""

    map: AffineMap
    operands: tuple[Value, ...]


def _inputs(indexing: AffineMap) -> int:
    return indexing.num_dims + indexing.num_symbols


@dataclass(frozen=True, slots=True)
class Access(Op):
    """The last operands are those of `offset`."""

    buffer: Buffer
    offset: AffineMap

    @property
    def address(self) -> Applied:
        return Applied(self.offset, self.operands[len(self.operands) - _inputs(self.offset) :])

    def __post_init__(self) -> None:
        require(len(self.offset.results) == 1, "a buffer has one axis")
        require_indices("the operands of an offset", self.address.operands, _inputs(self.offset))


@dataclass(frozen=True, slots=True)
class Load(Access):
    pass


@dataclass(frozen=True, slots=True)
class Store(Access):
    """The first operand is the value."""


@dataclass(frozen=True, slots=True)
class Prefetch(Access):
    """A hint that reads nothing, so its offset may lie outside the buffer."""

    locality: int = 3  # 3 fills the nearest cache, and 2 the next


@dataclass(frozen=True, slots=True)
class PackedDot(Op):
    """An i32, plus the products of the `parts` fields of two more.

    Halves are signed. Of bytes, the first word's are unsigned and the second's signed.
    """

    parts: int  # 2 or 4

    def expand(self, b: Builder) -> None:
        """The same, in `arith`."""
        total, *words = traced(b, self.operands)
        part = integer_type(32 // self.parts)
        for n in range(self.parts):
            x, y = ((word >> n * part.bits).astype(part) for word in words)
            total += x.op("arith.extui" if self.parts == 4 else "arith.extsi", to=I32) * y
        b.ops[-1] = replace(b.ops[-1], results=self.results)


@dataclass(frozen=True, slots=True)
class AffineFor(Op):
    """From the maximum of `lower` to below the minimum of `upper`, in order.

    Operands are those of `lower`, those of `upper`, and the first carried values.
    """

    lower: AffineMap
    upper: AffineMap
    step: int = 1
    unrolled: bool = False  # a request, for a loop with constant bounds
    most_trips: int | None = None

    def __post_init__(self) -> None:
        require(self.step > 0, "a loop's step should be positive")
        require(self.lower.results and self.upper.results, "a loop needs both bounds")
        carried = types_of(self.inits)
        require_types("a loop's arguments", self.body.args, (INDEX, *carried))
        require_types("a loop's yields", self.body.yields, carried)
        require_types("a loop's results", self.results, carried)

    @property
    def bounds(self) -> tuple[Applied, Applied]:
        split = _inputs(self.lower)
        upper = self.operands[split : split + _inputs(self.upper)]
        return Applied(self.lower, self.operands[:split]), Applied(self.upper, upper)

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.operands[_inputs(self.lower) + _inputs(self.upper) :]


@dataclass(frozen=True, slots=True)
class AffineParallel(Op):
    """A band of indices from 0 whose iterations touch different elements.

    It has no reductions: their order would be unspecified, and a kernel's bits are not.
    """

    extents: tuple[int, ...]

    def __post_init__(self) -> None:
        require_indices("a band's arguments", self.body.args, len(self.extents))
        require(not self.operands and not self.results, "a band takes and gives nothing")


@dataclass(frozen=True, slots=True)
class Tasks(AffineParallel):
    """Iterations go to a CPU's threads or a GPU's blocks. Each has its own `private` buffers."""

    private: tuple[Buffer, ...] = ()
    threads: int = 1  # on a CPU, the most that share them


@dataclass(frozen=True, slots=True)
class Threads(AffineParallel):
    """Iterations go to the threads of one GPU block, which then wait for each other."""


@dataclass(frozen=True, slots=True)
class LaneBand(AffineParallel):
    """Iterations run in lockstep: the last `vector_rank` indices in vectors of `width`."""

    vector_rank: int = 1
    width: int = 1


class Tensor(NamedTuple):
    """An argument or a result."""

    buffer: Buffer
    type: Type  # static


@dataclass(frozen=True)
class LoopProgram:
    symbol: str
    arguments: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    body: Block
    contractions: tuple[tuple[Place | None, ContractionSchedule], ...] = ()  # for reports
