"""Which nests run together: each joins the group that made its inputs, or that reads them too."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence
from typing import Protocol, TypeVar

from splitred.ir.footprint import Footprint

_LARGE_INPUT = 1 << 18  # bytes; worth reading once for two nests that have nothing else in common


class Group(Protocol):
    def admit(self, position: int, nest: Footprint) -> bool:
        """Add the nest, if each share of it would read only what the same share wrote."""


G = TypeVar("G", bound=Group)


def grouped(
    nests: Sequence[Footprint], start: Callable[[int, Footprint], G], solo: Container[int] = ()
) -> list[G]:
    """Groups in an order that respects the data flow. A `solo` nest shares its group with none."""
    groups: list[G] = []
    writer: dict[Hashable, int] = {}
    reader: dict[Hashable, int] = {}
    closed, first_open = set[int](), 0
    for position, nest in enumerate(nests):
        reads = nest.reads + nest.inits
        after = max((writer[walk.buffer] for walk in reads if walk.buffer in writer), default=-1)
        siblings = [
            reader.get(w.buffer, -1) for w in nest.reads if nest.bytes_touched(w) >= _LARGE_INPUT
        ]
        options = (
            [] if position in solo or nest.stands_alone else sorted({after, *siblings} - closed)
        )
        at = next(
            (n for n in options if n >= max(after, first_open) and groups[n].admit(position, nest)),
            len(groups),
        )
        if at == len(groups):
            groups.append(start(position, nest))
        writer.update((walk.buffer, at) for walk in nest.writes)
        reader.update((walk.buffer, at) for walk in nest.reads)
        if position in solo:
            closed.add(at)
        if nest.stands_alone:
            first_open = len(groups)
    return groups
