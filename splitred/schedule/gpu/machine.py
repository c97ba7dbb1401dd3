"""What a schedule knows of a GPU. The defaults hold for every CUDA device."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from splitred.bufferise.ops import Buffer
from splitred.plan.gpu_policy import GpuPolicy


@dataclass(frozen=True)
class Gpu:
    warp: int = 32  # threads that load together
    threads: int = GpuPolicy.threads  # in a block
    shared_bytes: int = GpuPolicy.shared_bytes
    max_blocks: int = 2**31 - 1  # in a grid
    grid_work: int = 1 << 16  # below this, a launch costs more than it saves
    large_input: int = 1 << 18  # bytes; unrelated nests share a stage to read so much only once

    def fitting_shared_memory(self, buffers: Iterable[Buffer]) -> list[Buffer]:
        """The rest stay in global memory, which a barrier orders just as well."""
        fitting, room = list[Buffer](), self.shared_bytes
        for buffer in buffers:
            if isinstance(size := buffer.padded_bytes, int) and size <= room:
                fitting.append(buffer)
                room -= size
        return fitting
