"""Which nests run together: each joins the group that made its inputs, or that reads them too.

A group's sizes are counted per iteration of its first nest. A buffer's *share* is how many of its
elements one such iteration covers, and a later nest's *rate* is how many iterations it then makes.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence
from typing import Protocol, TypeVar

from splitred.bufferise.nest import Nest


class Group(Protocol):
    def admit(self, nest: Nest) -> bool:
        """Add the nest, if each share of it would read only what the same share wrote."""


G = TypeVar("G", bound=Group)


def grouped(
    nests: Sequence[Nest], start: Callable[[Nest], G], large_input: int, solo: Container[Nest] = ()
) -> list[G]:
    """Groups in an order that respects the data flow. A `solo` nest shares its group with none.

    An input of `large_input` bytes is worth reading once for two nests that share nothing else.
    """
    groups: list[G] = []
    writer: dict[Hashable, int] = {}
    reader: dict[Hashable, int] = {}
    closed, first_open = set[int](), 0
    for nest in nests:
        shape = nest.footprint
        after = max((writer.get(walk.buffer, -1) for walk in shape.reads + shape.inits), default=-1)
        large = (walk for walk in shape.reads if shape.bytes_touched(walk) >= large_input)
        options = {after, *(reader.get(walk.buffer, -1) for walk in large)} - closed
        if nest in solo or shape.stands_alone:
            options = set()
        allowed = (n for n in sorted(options) if n >= max(after, first_open))
        at = next((n for n in allowed if groups[n].admit(nest)), len(groups))
        if at == len(groups):
            groups.append(start(nest))
        writer.update((walk.buffer, at) for walk in shape.writes)
        reader.update((walk.buffer, at) for walk in shape.reads)
        if nest in solo:
            closed.add(at)
        if shape.stands_alone:
            first_open = len(groups)
    return groups
