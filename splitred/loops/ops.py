"""The ops that only loops have: `affine.for`, `affine.if`, `affine.parallel` and prefetches."""

from __future__ import annotations

from dataclasses import dataclass

from splitred.affine import AffineMap
from splitred.bufferise.ops import Access, Applied, Buffer
from splitred.ir import INDEX, Op, Value
from splitred.ir.core import require, require_indices, require_types, types_of
from splitred.sizes import Extent


@dataclass(frozen=True, slots=True)
class Prefetch(Access):
    """A hint that reads nothing, so its offset may lie outside the buffer."""

    locality: int = 3  # 3 fills the nearest cache, and 2 the next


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
        split = self.lower.num_inputs
        upper = self.operands[split : split + self.upper.num_inputs]
        return Applied(self.lower, self.operands[:split]), Applied(self.upper, upper)

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.operands[self.lower.num_inputs + self.upper.num_inputs :]


@dataclass(frozen=True, slots=True)
class AffineIf(Op):
    """Its body runs where `condition` is not negative. Elsewhere the results are the last operands.

    Within a band, the condition never rises from the first lane to another, and lanes may differ.
    """

    condition: AffineMap

    @property
    def test(self) -> Applied:
        return Applied(self.condition, self.operands[: self.condition.num_inputs])

    @property
    def otherwise(self) -> tuple[Value, ...]:
        return self.operands[self.condition.num_inputs :]


@dataclass(frozen=True, slots=True)
class AffineParallel(Op):
    """A band of indices from 0 whose iterations touch different elements.

    It has no reductions: their order would be unspecified, and a kernel's bits are not.
    """

    extents: tuple[Extent, ...]  # only those of tasks may be dynamic

    def __post_init__(self) -> None:
        require_indices("a band's arguments", self.body.args, len(self.extents))
        require(not self.operands and not self.results, "a band takes and gives nothing")


@dataclass(frozen=True, slots=True)
class Tasks(AffineParallel):
    """Iterations go to a CPU's threads or a GPU's blocks. Each has its own `private` buffers."""

    private: tuple[Buffer, ...] = ()
    threads: Extent = 1  # on a CPU, the most that share them
    pattern: int | None = None  # bands with the same one differ only in their buffers


@dataclass(frozen=True, slots=True)
class Threads(AffineParallel):
    """Iterations go to the threads of one GPU block, which then wait for each other."""


@dataclass(frozen=True, slots=True)
class LaneBand(AffineParallel):
    """Iterations run in lockstep: the last `vector_rank` indices in vectors of `width`."""

    vector_rank: int = 1
    width: int = 1
