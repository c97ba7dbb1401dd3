"""The iterations of a nest that run together in registers. They are independent."""

from __future__ import annotations

import math
from dataclasses import dataclass

from splitred.sizes import Extent


@dataclass(frozen=True)
class Lanes:
    """A box of iterations. Its last `vector_rank` loops lie along vectors; the others unroll."""

    sizes: tuple[tuple[int, int], ...] = ()  # loop and size, outermost first
    vector_rank: int = 0
    width: int = 1  # of one vector
    steps: Extent | None = None  # of the first ordered loop, before the next box gets its turn
    strip: int | None = None  # steps of the last ordered loop to unroll, so that loads transpose
    strips_edges: bool = True  # or else they gather, in much less code
    unrolls: bool = False  # whether the last ordered loop is unrolled whole
    transposes: int | None = None  # an unrolled loop along which an operand's rows lie
    masks_little: bool = False  # at an edge, only the last vector: masks go lane by lane
    spans: int | None = None  # a dynamic loop that one box is likely to cover

    @property
    def along_vectors(self) -> list[int]:
        return [dim for dim, _ in self.sizes[len(self.sizes) - self.vector_rank :]]

    @property
    def unrolled(self) -> list[int]:
        return [dim for dim, _ in self.sizes[: len(self.sizes) - self.vector_rank]]

    def size(self, dim: int) -> int:
        return next((size for own, size in self.sizes if own == dim), 1)

    @property
    def rows(self) -> int:
        return math.prod(map(self.size, self.unrolled))

    @property
    def columns(self) -> int:
        return math.prod(map(self.size, self.along_vectors))

    @property
    def vectors(self) -> int:
        """In one row."""
        return -(-self.columns // self.width)

    def piece(self, dim: int) -> int:
        """How much of a dynamic loop's edge one masked box covers."""
        along = self.along_vectors
        if dim in (self.transposes, self.spans) or dim in along[:-1]:
            return self.size(dim)
        return min(self.size(dim), self.width) if dim in along else 1
