"""Tile sizes for a contraction, from the CPU's vectors and caches.

`polly_tiles` is the analytical model of LLVM's Polly, which follows Low et al. 2016.
`register_tiles.py` replaces its first step, which leaves half the registers unused.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from splitred.schedule.cpu.machine import Machine

_NC_QUOTIENT = 256


@dataclass(frozen=True)
class Tiles:
    """An `mr` by `nr` tile of registers; blocks of `mc` by `kc` of A and `kc` by `nc` of B."""

    mr: int
    nr: int
    kc: int
    mc: int
    nc: int

    def __str__(self) -> str:
        return " ".join(f"{name.title()}={size}" for name, size in vars(self).items())


def polly_tiles(machine: Machine, itemsize: int) -> Tiles:
    """The fewest accumulators that hide the latency, in the squarest tile."""
    width = machine.vector_bits // (8 * itemsize) or 2
    accumulators = width * machine.fma_latency * machine.fma_throughput
    nr = math.ceil(math.sqrt(accumulators) / width) * width
    return cache_tiles(machine, itemsize, accumulators // nr, nr)


def cache_tiles(machine: Machine, itemsize: int, mr: int, nr: int) -> Tiles:
    """Two micro-panels share L1, and A's block takes all but two ways of L2.

    Unlike Polly's, `mc` is a multiple of `mr`; otherwise the last panel overruns its buffer.
    """
    l1, l2 = machine.l1, machine.l2
    ways_for_a = max(1, int((l1.ways - 1) / (1 + nr / mr)))
    kc = max(1, ways_for_a * l1.size // (mr * l1.ways * itemsize))
    mc = (l2.ways - 2) * l2.size // (kc * itemsize * l2.ways)
    return Tiles(mr, nr, kc, max(1, mc // mr) * mr, _NC_QUOTIENT * nr)


def long_tiles(machine: Machine, itemsize: int, mr: int, nr: int) -> Tiles:
    """For an A that lies along K: one micro-panel of it fills half of L1, and B's block is in L2.

    K is then several times longer than Polly's, so the result is reloaded that much less often.
    """
    kc = max(1, machine.l1.size // (2 * mr * itemsize))
    nc = 5 * machine.l2.size // (8 * kc * itemsize)
    return Tiles(mr, nr, kc, mr, max(1, nc // nr) * nr)
