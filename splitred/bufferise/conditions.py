"""What a program needs of dynamic sizes. A kernel serves only the shapes that meet it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from splitred.affine import Dim
from splitred.bufferise.indexing import strides_of
from splitred.bufferise.views import Extents, known
from splitred.errors import Unsupported
from splitred.ir import GenericOp
from splitred.reference.generic import run_time_extents
from splitred.sizes import Dynamic, Extent, least, maximum, minimum, most


class UnknownSize(Unsupported):
    """A size depends on a value that is not known when compiling."""


@dataclass
class Conditions:
    not_negative: dict[Dynamic, None] = field(default_factory=dict)
    equal: list[tuple[Extent, Extent]] = field(default_factory=list)

    def at_most(self, a: Extent, b: Extent) -> bool:
        """Assume it, unless it never holds."""
        gap = b - a
        if isinstance(gap, Dynamic) and least(gap) < 0 <= most(gap):
            self.not_negative[gap] = None
        return most(gap) >= 0

    def same(self, ours: Sequence[Extent], theirs: Sequence[Extent | None]) -> bool:
        """Assume it, unless it never holds. `None` is like any extent."""
        pairs = [(a, b) for a, b in zip(ours, theirs) if b is not None and a != b]
        self.equal += pairs
        fits = len(ours) == len(theirs)
        return fits and all(self.at_most(a, b) and self.at_most(b, a) for a, b in pairs)

    def loop_extents(self, op: GenericOp, shapes: Sequence[Extents]) -> Extents:
        static = [own for shape in shapes if (own := known(shape)) is not None]
        if len(static) == len(shapes):
            return run_time_extents(op, static)
        axes = [x for m, shape in zip(op.indexing_maps, shapes) for x in zip(m.results, shape)]
        extents = tuple(
            min((n for r, n in axes if r == Dim(dim)), key=lambda n: isinstance(n, Dynamic))
            for dim in range(len(op.iterator_types))
        )
        for result, size in axes if all(extents) else ():
            if isinstance(result, Dim):
                fits = self.same([size], [extents[result.position]])
            elif form := strides_of(result, {}):
                low, high = (form.reach(extents, pick) for pick in (minimum, maximum))
                fits = self.at_most(0, low) and self.at_most(high + 1, size)
            else:
                fits = False
            if not fits:
                raise UnknownSize(f"cannot bound the index {result} for every shape")
        if not all(extents):
            raise UnknownSize("cannot check the shapes of an empty op")
        return extents
