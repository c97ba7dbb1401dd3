"""Cutting a GPU's loops into launches.

What is left outside them is constants, and the loops that the host counts. All else between two
grids runs in one block, whose threads each compute the scalars, so that they branch alike. A grid
within an `scf.if` is always launched, and each of its blocks tests the condition.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from splitred.affine import AffineMap
from splitred.bufferise.ops import Buffer, BufferProgram, Load, Measure, Store
from splitred.ir import INDEX, Assert, Block, Constant, If, Names, Op, Value
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import captured, walk
from splitred.loops.memory import buffers_in
from splitred.loops.ops import Tasks, Threads
from splitred.schedule.gpu.machine import Gpu

_FIRST = AffineMap.of(0, 0)


def in_launches(program: BufferProgram, gpu: Gpu) -> BufferProgram:
    names, results = Names(program.names), [result.buffer for result in program.results]
    body = _with_spills(names, _cut(names, replace_ops(program.body, _with_grids_outside)))
    return replace(program, body=_with_shared_memory(body, results, gpu), names=frozenset(names))


def _launches(block: Block) -> list[Tasks]:
    return [op for op in walk(block.ops) if isinstance(op, Tasks)]


def _has_grid(op: Op) -> bool:
    return any(isinstance(inner, Tasks) for inner in walk([op]))


def _with_grids_outside(op: Op) -> list[Op] | None:
    if not isinstance(op, If) or not _has_grid(op):
        return None

    def on_side(side: int, ops: Iterable[Op]) -> Op:
        regions = Block((), tuple(ops), ()), Block((), (), ())
        return replace(op, regions=regions[::-1] if side else regions)

    def hoisted(side: int, grid: Op) -> Op:
        return replace(grid, regions=(replace(grid.body, ops=(on_side(side, grid.body.ops),)),))

    ops: list[Op] = [x for region in op.regions for x in region.ops if isinstance(x, Constant)]
    for side, region in enumerate(op.regions):
        rest = (x for x in region.ops if not isinstance(x, Constant))
        for are_grids, (*run,) in groupby(rest, _has_grid):
            ops += [hoisted(side, x) for x in run] if are_grids else [on_side(side, run)]
    return ops


def _cut(names: Names, block: Block) -> Block:
    def cut(ops: Iterable[Op]) -> Iterator[Op]:
        for outside, run in groupby(ops, _has_grid):
            if not outside:
                yield _one_block(names, list(run))
                continue
            for op in run:
                yield op if isinstance(op, Tasks) else replace(op, regions=(_cut(names, op.body),))

    constants = [op for op in block.ops if isinstance(op, Constant | Measure)]
    rest = (op for op in block.ops if not isinstance(op, Constant | Measure))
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


def _with_shared_memory(body: Block, results: Sequence[Buffer], gpu: Gpu) -> Block:
    """A launch of one block keeps the buffers that no other launch uses to itself."""
    users = Counter([*results, *(x for launch in _launches(body) for x in buffers_in([launch]))])

    def rewrite(launch: Op) -> list[Op] | None:
        if not isinstance(launch, Tasks) or launch.extents != (1,):
            return None
        own = (x for x in buffers_in([launch]) if x.space == "heap" and users[x] == 1)
        return [replace(launch, private=tuple(gpu.fitting_shared_memory(own)))]

    return replace_ops(body, rewrite)
