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
from splitred.verify.box_pair import BoxPair
from splitred.verify.comparison import distance
from splitred.verify.data import Level
from splitred.verify.domain import Domain
from splitred.verify.probes import SWEEPS, Probe
from splitred.verify.rounding import structural

_GROWTH = math.sqrt(2)  # from one stride that is tried to the next


class _Levels(NamedTuple):
    background: Level
    mark: Level
    others: Level  # fills the other arguments


_LEVELS = (
    _Levels(0, 1, 1),  # sums of products
    _Levels(0, 1, 0),  # sums, maxima and `or`
    _Levels(-math.inf, 1, 1),  # sums of exponentials
    _Levels(1, -1, 1),  # products and minima
    _Levels(math.nan, 0, math.nan),  # `and`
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
        fills = [data.constant(background if m == n else others) for m in self.positions]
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
            if self._shows_a_term(sweeps[0]):
                return sweeps[0]
            if not sweeps[1:] or not self._shows_a_term(sweeps[-1]):
                continue
            low, high = 0, len(sweeps) - 1
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if self._shows_a_term(sweeps[middle]) else (middle, high)
            best, strides = sweeps[high], strides[:high]
        return best

    def _shows_a_term(self, sweep: Sweep) -> bool:
        """Whether a kernel that lost one marked element would be found wrong."""
        n, at = self.argument, self.size // 2
        probe = sweep.probe(at % sweep.stride)
        arguments = [x.copy() if m == n else x for m, x in enumerate(probe.arguments)]
        arguments[n].flat[at] = data.scalar(sweep.levels.background, self.domain.types[n])
        whole, short = self.pair.original.expected([probe, replace(probe, arguments=arguments)])
        if isinstance(whole, Trap) or isinstance(short, Trap) or structural(probe, whole, short):
            return False
        gaps = [np.array(distance(a, b)) for a, b in zip(whole, short)]
        for gap, result in zip(gaps, whole) if sweep.stride == 1 else ():
            # No other element is the background yet, so nothing says that it is neutral.
            gap[np.isinf(gap) & (result.dtype.kind in "fc")] = 0
        # An element's own place in a softmax changes even if the sum has lost it.
        alike = [gap for gap in gaps if gap.shape == arguments[n].shape]
        for gap in alike if sum(map(np.count_nonzero, gaps)) > len(alike) else ():
            gap.flat[at] = 0
        if not any(gap.any() for gap in gaps):
            return False
        halves = [gap / 2 for gap in gaps]
        for quick in (True, False):
            limits = self.pair.tolerances(probe, whole, halves, quick=quick)
            is_shown = all((gap > limit).any() for gap, limit in zip(halves, limits) if gap.any())
            if not is_shown or not any(limit.any() for limit in limits):
                break
        self.is_blurred |= not is_shown
        return is_shown


def _strides(size: int) -> list[int]:
    """Primes that divide no extent, so that the marks spread evenly along every axis."""
    strides, candidate = [1], 2
    while candidate < size:
        if size % candidate and all(candidate % d for d in range(2, math.isqrt(candidate) + 1)):
            strides.append(candidate)
            candidate = int(candidate * _GROWTH)
        candidate += 1
    return [*strides, size] if size > 1 else strides
