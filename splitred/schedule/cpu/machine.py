"""What a schedule may know about the CPU."""

from __future__ import annotations

from dataclasses import dataclass

from splitred.sizes import Extent, maximum, minimum


@dataclass(frozen=True)
class Cache:
    size: int  # bytes
    ways: int


@dataclass(frozen=True)
class Machine:
    vector_bits: int = 256
    registers: int = 16
    fma_latency: int = 4  # cycles
    fma_throughput: int = 2  # per cycle
    l1: Cache = Cache(32 << 10, 8)
    l2: Cache = Cache(256 << 10, 8)
    threads: int = 1
    masked_bytes: int = 4  # of the narrowest element that one instruction loads under a mask
    dot_parts: int = 0  # narrow integers that one instruction multiplies and sums into an i32
    threaded_work: int = 1 << 17  # below this, waking a worker costs more than it saves
    large_input: int = 1 << 18  # bytes; unrelated nests share a stage to read so much only once

    def width(self, itemsize: int) -> int:
        """Elements in one vector register."""
        return max(1, self.vector_bits // (8 * itemsize))

    def threads_for(self, work: Extent) -> Extent:
        """A small job wakes only as many workers as it can keep busy."""
        return maximum(1, minimum(self.threads, 2 * work // self.threaded_work))
