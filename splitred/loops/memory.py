"""Where each buffer of a kernel lives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

from splitred.bufferise.ops import ALIGNMENT, Access, Buffer, BufferProgram
from splitred.ir import Op
from splitred.ir.traversal import walk
from splitred.loops.ops import Tasks
from splitred.sizes import Extent, estimate, maximum


@dataclass(frozen=True)
class MemoryPlan:
    """Arguments, results and constants are passed in. The rest is carved from one workspace."""

    passed: tuple[Buffer, ...]
    shared: Mapping[Buffer, Extent]  # offsets in the workspace
    private: Mapping[Buffer, Extent]  # offsets in a thread's part, which follows the shared buffers
    shared_bytes: Extent
    private_bytes: Extent

    def workspace_bytes(self, threads: int) -> Extent:
        """With room to align its start."""
        needed = self.shared_bytes + threads * self.private_bytes
        return needed and needed + ALIGNMENT


def buffers_in(ops: Iterable[Op]) -> list[Buffer]:
    return list(dict.fromkeys(op.buffer for op in walk(ops) if isinstance(op, Access)))


def plan_memory(program: BufferProgram) -> MemoryPlan:
    passed = [tensor.buffer for tensor in program.arguments + program.results]
    passed += [buffer for buffer in buffers_in(program.body.ops) if buffer.space == "constant"]
    private = dict[Buffer, Extent]()
    private_bytes: Extent = 0
    for band in (op for op in walk(program.body.ops) if isinstance(op, Tasks)):
        *offsets, end = _end_to_end(buffer.padded_bytes for buffer in band.private)
        private.update(zip(band.private, offsets))
        private_bytes = maximum(private_bytes, end)
    placed = {*passed, *private}
    steps = [[x for x in buffers_in([op]) if x not in placed] for op in program.body.ops]
    last_step = {buffer: n for n, buffers in enumerate(steps) for buffer in buffers}
    # Static buffers take the first gap that fits. Dynamic ones take turns in slots after those.
    static, slots, alive = dict[Buffer, int](), list[list[Buffer]](), list[Buffer]()
    for n, buffers in enumerate(steps):
        alive = [buffer for buffer in alive if last_step[buffer] >= n]
        for buffer in (x for x in buffers if x not in alive):
            if isinstance(size := buffer.padded_bytes, int):
                taken = ((static[x], estimate(x.padded_bytes)) for x in alive if x in static)
                static[buffer] = _first_gap(sorted(taken), size)
            elif free := next((slot for slot in slots if slot[-1] not in alive), None):
                free.append(buffer)
            else:
                slots.append([buffer])
            alive.append(buffer)
    static_bytes = max((at + estimate(x.padded_bytes) for x, at in static.items()), default=0)
    sizes = (reduce(maximum, (buffer.padded_bytes for buffer in slot)) for slot in slots)
    _, *offsets, end = _end_to_end([static_bytes, *sizes])
    shared = {**static, **{buffer: at for slot, at in zip(slots, offsets) for buffer in slot}}
    return MemoryPlan(tuple(passed), shared, private, end, private_bytes)


def _end_to_end(sizes: Iterable[Extent]) -> list[Extent]:
    return list(accumulate(sizes, initial=0))


def _first_gap(taken: Iterable[tuple[int, int]], size: int) -> int:
    free = 0
    for start, length in taken:
        if start - free >= size:
            break
        free = start + length
    return free
