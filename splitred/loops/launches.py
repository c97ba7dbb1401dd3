"""Cutting a GPU's loops into launches.

What is left outside them is constants, and the loops that the host counts. All else between two
grids runs in one block, whose threads each compute the scalars, so that they branch alike.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from splitred.affine import AffineMap
from splitred.ir import INDEX, Assert, Block, Constant, For, Names, Op, Value
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import captured, walk
from splitred.loops.memory import buffers_in, padded
from splitred.loops.ops import Buffer, Load, LoopProgram, Store, Tasks, Threads
from splitred.reference.scalars import loop_bounds
from splitred.schedule.gpu import machine

_FIRST = AffineMap.of(0, 0)


class HostLoops:
    """The host can count a loop whose bounds are constants, if it carries no scalar."""

    def __init__(self, body: Block) -> None:
        self._constants = {op.result: op for op in walk(body.ops) if isinstance(op, Constant)}

    def trips(self, op: Op) -> range | None:
        if not isinstance(op, For) or op.results or set(op.operands) - self._constants.keys():
            return None
        bounds = [self._constants[value].array for value in op.operands]
        return range(*map(int, loop_bounds(op, bounds))) if bounds[2] > 0 else None


def fitting_shared_memory(buffers: Iterable[Buffer]) -> list[Buffer]:
    """The rest stay in global memory, which a barrier orders just as well."""
    fitting, room = list[Buffer](), machine.SHARED_BYTES
    for buffer in buffers:
        if padded(buffer) <= room:
            fitting.append(buffer)
            room -= padded(buffer)
    return fitting


def in_launches(names: Names, program: LoopProgram) -> LoopProgram:
    body = _cut(names, program.body)
    body = _with_shared_memory(_with_spills(names, body), [x.buffer for x in program.results])
    return replace(program, body=body)


def _launches(block: Block) -> list[Tasks]:
    return [op for op in walk(block.ops) if isinstance(op, Tasks)]


def _cut(names: Names, block: Block) -> Block:
    def is_outside(op: Op) -> bool:
        return any(isinstance(inner, Tasks) for inner in walk([op]))

    def cut(ops: Iterable[Op]) -> Iterator[Op]:
        for outside, run in groupby(ops, is_outside):
            if not outside:
                yield _one_block(names, list(run))
                continue
            for op in run:
                yield op if isinstance(op, Tasks) else replace(op, regions=(_cut(names, op.body),))

    constants = [op for op in block.ops if isinstance(op, Constant)]
    rest = (op for op in block.ops if not isinstance(op, Constant))
    return replace(block, ops=(*constants, *cut(rest)))


def _one_block(names: Names, ops: Sequence[Op]) -> Tasks:
    def by_one_thread(op: Op) -> list[Op] | None:
        if isinstance(op, Store):
            return [_single(names, [op])]
        return [op] if isinstance(op, Threads) else None

    body = replace_ops(Block((Value(names.fresh("task"), INDEX),), tuple(ops), ()), by_one_thread)
    return Tasks((), (), (1,), regions=(body,))


def _single(names: Names, ops: Sequence[Op]) -> Threads:
    body = Block((Value(names.fresh("thread"), INDEX),), tuple(ops), ())
    return Threads((), (), (1,), regions=(body,))


def _with_spills(names: Names, body: Block) -> Block:
    """A scalar that one launch computes for another goes through memory."""
    launches = _launches(body)
    computed = {value for launch in launches for op in launch.body.ops for value in op.results}
    slots = {
        value: Buffer(names.fresh("scalar"), value.type.element, 1)
        for launch in launches
        for value in captured(launch.body)
        if value in computed
    }

    def rewrite(launch: Op) -> list[Op] | None:
        if not isinstance(launch, Tasks):
            return None
        wanted = [value for value in captured(launch.body) if value in slots]
        given = [value for op in launch.body.ops for value in op.results if value in slots]
        stores = [Store((value,), (), slots[value], _FIRST) for value in given]
        ops = [*(Load((), (value,), slots[value], _FIRST) for value in wanted), *launch.body.ops]
        ops += [_single(names, stores)] if stores else []
        if not any(isinstance(op, Store | Assert) for op in walk(ops)):
            return []
        return [replace(launch, regions=(replace(launch.body, ops=tuple(ops)),))]

    return replace_ops(body, rewrite)


def _with_shared_memory(body: Block, results: Sequence[Buffer]) -> Block:
    """A launch of one block keeps the buffers that no other launch uses to itself."""
    users = Counter([*results, *(x for launch in _launches(body) for x in buffers_in([launch]))])

    def rewrite(launch: Op) -> list[Op] | None:
        if not isinstance(launch, Tasks) or launch.extents != (1,):
            return None
        own = (x for x in buffers_in([launch]) if x.space == "heap" and users[x] == 1)
        return [replace(launch, private=tuple(fitting_shared_memory(own)))]

    return replace_ops(body, rewrite)
