"""A loop nest as a schedule sees it: extents, and how each access walks its buffer."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Walk:
    """An access. One that is not linear has the stride `IRREGULAR` along each loop that it uses."""

    buffer: Hashable
    itemsize: int
    strides: Mapping[int, int]  # in elements; no entry where it stays put
    start: int | None  # the first offset, if it is linear and known


IRREGULAR = 1 << 40


@dataclass(frozen=True)
class Footprint:
    """Loops of extent 1 are in neither `independent` nor `ordered`."""

    extents: tuple[int, ...]
    independent: tuple[int, ...]
    ordered: tuple[int, ...]
    reads: tuple[Walk, ...]  # of the inputs
    inits: tuple[Walk, ...]
    writes: tuple[Walk, ...]
    cost: int  # of the body, in vector instructions
    itemsize: int  # of the widest value that the body computes with
    has_branches: bool  # so that lanes would diverge
    stands_alone: bool  # it updates a buffer in place, or reads one at computed indices

    def count(self, dims: Iterable[int]) -> int:
        return math.prod(self.extents[dim] for dim in dims)

    @property
    def work(self) -> int:
        return math.prod(self.extents) * (1 + self.cost)

    def bytes_touched(self, walk: Walk) -> int:
        return walk.itemsize * self.count(walk.strides)

    @property
    def dominant(self) -> Walk:
        """The access that moves most memory; an output wins a tie."""
        return max(self.writes + self.reads, key=self.bytes_touched)

    def outer_to_inner(self, dims: Iterable[int]) -> list[int]:
        """As the first output is laid out."""
        return sorted(dims, key=lambda dim: -abs(self.writes[0].strides.get(dim, 0)))

    def slab(self, walk: Walk, dims: Sequence[int]) -> int | None:
        """If point `i` of some flattened loops stays within `i * n` to `(i + 1) * n`, that `n`."""
        size = walk.strides.get(dims[-1], 0) if dims else 0
        flat = {dim: size * self.count(dims[n + 1 :]) for n, dim in enumerate(dims)}
        if walk.start is None or not flat.items() <= walk.strides.items():
            return None
        reaches = [
            step * (self.extents[d] - 1) for d, step in walk.strides.items() if d not in flat
        ]
        low = walk.start + sum(reach for reach in reaches if reach < 0)
        high = walk.start + sum(reach for reach in reaches if reach > 0)
        return size if low >= 0 and high < size else None
