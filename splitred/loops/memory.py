"""Where each buffer of a kernel lives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from splitred.bufferise.ops import ALIGNMENT, Access, Buffer, BufferProgram
from splitred.errors import Unsupported
from splitred.ir import Op
from splitred.ir.traversal import walk
from splitred.loops.ops import Tasks


@dataclass(frozen=True)
class MemoryPlan:
    """Arguments, results and constants are passed in. The rest is carved from one workspace."""

    passed: tuple[Buffer, ...]
    shared: Mapping[Buffer, int]  # offsets in the workspace
    private: Mapping[Buffer, int]  # offsets in a thread's part, which follows the shared buffers
    shared_bytes: int
    private_bytes: int

    def workspace_bytes(self, threads: int) -> int:
        """With room to align its start."""
        needed = self.shared_bytes + threads * self.private_bytes
        return needed and needed + ALIGNMENT


def require_room(program: BufferProgram, workspace_bytes: int, limit: int) -> None:
    needed = workspace_bytes + sum(result.buffer.nbytes for result in program.results)
    if needed > limit:
        raise Unsupported(
            f"the kernel would need {needed / 2**30:.3g} GiB,"
            f" above the limit of {limit / 2**30:g} GiB"
        )


def buffers_in(ops: Iterable[Op]) -> list[Buffer]:
    return list(dict.fromkeys(op.buffer for op in walk(ops) if isinstance(op, Access)))


def plan_memory(program: BufferProgram) -> MemoryPlan:
    passed = [tensor.buffer for tensor in program.arguments + program.results]
    passed += [buffer for buffer in buffers_in(program.body.ops) if buffer.space == "constant"]
    private, private_bytes = dict[Buffer, int](), 0
    for band in (op for op in walk(program.body.ops) if isinstance(op, Tasks)):
        offset = 0
        for buffer in band.private:
            private[buffer], offset = offset, offset + buffer.padded_bytes
        private_bytes = max(private_bytes, offset)
    placed = {*passed, *private}
    steps = [[x for x in buffers_in([op]) if x not in placed] for op in program.body.ops]
    last_step = {buffer: n for n, buffers in enumerate(steps) for buffer in buffers}
    shared, alive = dict[Buffer, int](), list[Buffer]()
    for n, buffers in enumerate(steps):
        alive = [buffer for buffer in alive if last_step[buffer] >= n]
        for buffer in (x for x in buffers if x not in shared):
            shared[buffer] = _first_gap(
                sorted((shared[x], x.padded_bytes) for x in alive), buffer.padded_bytes
            )
            alive.append(buffer)
    shared_bytes = max(
        (offset + buffer.padded_bytes for buffer, offset in shared.items()), default=0
    )
    return MemoryPlan(tuple(passed), shared, private, shared_bytes, private_bytes)


def _first_gap(taken: Iterable[tuple[int, int]], size: int) -> int:
    free = 0
    for start, length in taken:
        if start - free >= size:
            break
        free = start + length
    return free
