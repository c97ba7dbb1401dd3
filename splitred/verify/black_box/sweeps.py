"""Probes so sparse that one lost term shows in the program's own types, moved over every position.

A bf16 sum of 256 ones is exact in every order. So 397 probes, each with a one at every 397th
element, try all of 100,003 terms.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from splitred.errors import Trap
from splitred.verify import data
from splitred.verify.black_box.pair import BoxPair
from splitred.verify.comparison import distance
from splitred.verify.data import Fill, Level, choice, constant
from splitred.verify.domain import Domain
from splitred.verify.probes import SWEEPS, Probe
from splitred.verify.rounding import structural

_GROWTH = math.sqrt(2)  # from one stride that is tried to the next


class _Levels(NamedTuple):
    background: Level
    mark: Level
    others: Fill  # fills the other arguments


_SIGNED = _Levels(0, 1, choice((1, -1)))  # it also shows a term that has the wrong partner
_LEVELS = (
    _SIGNED,
    _Levels(0, 1, constant(1)),  # sums of products
    _Levels(0, 1, constant(0)),  # sums, maxima and `or`
    _Levels(-math.inf, 1, constant(1)),  # sums of exponentials
    _Levels(1, -1, constant(1)),  # products and minima
    _Levels(math.nan, 0, constant(math.nan)),  # `and`
)


@dataclass(frozen=True)
class Sweep:
    """Every `stride`-th element of one argument is marked."""

    domain: Domain
    argument: int
    levels: _Levels
    stride: int

    def probe(self, offset: int) -> Probe:
        n, (background, mark, others) = self.argument, self.levels
        fills = [constant(background) if m == n else others for m in self.positions]
        arguments = self.domain.draw(fills)
        arguments[n].reshape(-1)[offset :: self.stride] = data.scalar(mark, self.domain.types[n])
        label = f"{mark} at elements {offset}, {offset + self.stride}, ... of in{n}"
        return Probe(SWEEPS, label, arguments)

    @property
    def positions(self) -> range:
        return range(len(self.domain.types))

    def probes(self) -> Iterator[Probe]:
        """In random order, since a budget may end them."""
        return (self.probe(int(offset)) for offset in self.domain.rng.permutation(self.stride))


class SweepSearch:
    """`is_blurred` is set if an element changes a result, but always by less than rounding can."""

    def __init__(self, pair: BoxPair, domain: Domain, argument: int) -> None:
        self.pair, self.domain, self.argument = pair, domain, argument
        self.size = math.prod(domain.sizing.shapes[argument])
        self.is_blurred = False

    def densest(self) -> Sweep | None:
        """The sweep with the fewest probes, found by bisection."""
        strides, best = _strides(self.size), None
        for levels in _LEVELS:
            sweeps = [Sweep(self.domain, self.argument, levels, stride) for stride in strides]
            alone = Sweep(self.domain, self.argument, levels, self.size)
            if not sweeps or not self._shows_a_term(sweeps[-1], self.size // 2):
                continue
            # A line that starts with a mark has the most marks. But a program may ignore that one.
            places = [self.size // 2, *[0] * self._shows_a_term(alone, 0)]
            if not all(self._shows_a_term(sweeps[-1], at) for at in places[1:]):
                continue
            low, high = -1, len(sweeps) - 1
            while high - low > 1:
                middle = 0 if low < 0 else (low + high) // 2
                shows = all(self._shows_a_term(sweeps[middle], at) for at in places)
                low, high = (low, middle) if shows else (middle, high)
            best, strides = sweeps[high], strides[:high]
        return best

    def _shows_a_term(self, sweep: Sweep, at: int) -> bool:
        """Whether a kernel that lost the marked element at that place would be found wrong."""
        n = self.argument
        probe = sweep.probe(at % sweep.stride)
        arguments = [x.copy() if m == n else x for m, x in enumerate(probe.arguments)]
        arguments[n].flat[at] = data.scalar(sweep.levels.background, self.domain.types[n])
        whole, short = self.pair.original.expected([probe, replace(probe, arguments=arguments)])
        if isinstance(whole, Trap) or isinstance(short, Trap) or structural(probe, whole, short):
            return False
        gaps = [np.array(distance(a, b)) for a, b in zip(whole, short)]
        # An element's own place in a softmax changes even if the sum has lost it.
        alike = [gap for gap in gaps if gap.shape == arguments[n].shape]
        if sum(map(np.count_nonzero, gaps)) > len(alike):
            for gap in alike:
                gap.flat[at] = 0
        if not any(gap.any() for gap in gaps):
            return False
        halves = [gap / 2 for gap in gaps]
        for quick in (True, False):
            limits = self.pair.tolerances(probe, whole, halves, quick=quick)
            is_shown = all((gap > limit).any() for gap, limit in zip(halves, limits) if gap.any())
            if not is_shown or not any(limit.any() for limit in limits):
                break
        # With signs, a key of attention has a faint effect, where it is no term of a plain sum.
        self.is_blurred |= not is_shown and sweep.levels is not _SIGNED
        return is_shown


def _strides(size: int) -> list[int]:
    """Primes that divide no extent, so that the marks spread evenly along every axis.

    1 is left out: only beside other elements of the background does it show if that is neutral.
    """
    strides, candidate = [], 2
    while candidate < size:
        if size % candidate and all(candidate % d for d in range(2, math.isqrt(candidate) + 1)):
            strides.append(candidate)
            candidate = int(candidate * _GROWTH)
        candidate += 1
    return [*strides, size]
