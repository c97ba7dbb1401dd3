"""The scheduler for a CPU: nests are folded, then grouped into stages, then cut into tasks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from splitred.bufferise.nest import Nest
from splitred.bufferise.ops import BufferProgram
from splitred.ir.footprint import cost
from splitred.layouts import FEW, LONGEST_CHAIN
from splitred.schedule.cpu.contraction import is_tiled, tile_contraction
from splitred.schedule.cpu.dots import with_packed_dots
from splitred.schedule.cpu.groups import Group
from splitred.schedule.cpu.joining import joined
from splitred.schedule.cpu.lanes import by_stride, choose_lanes
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.tasks import task_stage
from splitred.schedule.folding import with_folds
from splitred.schedule.grouping import grouped
from splitred.schedule.schedule import Schedule, Stage, count_users
from splitred.sizes import most, product

_FOLDED_STEPS = 1 << 10  # a longer reduction is better shared between threads
_FOLDED_DEPTH = 128  # the same for a contraction, whose longer partials are a split-K
_EPILOGUE_DEPTH, _EPILOGUE_COST = 1 << 10, 8  # its code is repeated for each register of a tile


def schedule_for_cpu(program: BufferProgram, machine: Machine) -> Schedule:
    program = with_folds(with_packed_dots(program, machine), partial(_is_worth_folding, machine))
    users = count_users(program)

    def stages(nests: Sequence[Nest], _: object) -> Iterator[Stage]:
        tiled = {nest for nest in nests if is_tiled(nest.footprint)}
        for group in grouped(nests, partial(Group.of, machine), machine.large_input, solo=tiled):
            if (first := group.members[0][0]) in tiled:
                yield tile_contraction(joined(first, machine), machine)
            else:
                yield task_stage(group, users)

    return Schedule.of(program, stages)


def _is_worth_folding(machine: Machine, producer: Nest, both: Nest) -> bool:
    """Not if the producer would lose its vectors, its tasks or its blocks."""
    before, after, last = producer.footprint, both.footprint, both.folds[-1]
    inner = most(product(both.extents[dim] for dim in after.folded))
    if is_tiled(before) and not after.resumable:  # an epilogue; but K can then have no blocks
        return inner <= _EPILOGUE_DEPTH and cost(last.body) <= _EPILOGUE_COST
    if last.inputs:
        return False
    if not after.resumable:
        return choose_lanes(before, machine).steps is None
    if is_tiled(before):
        return not producer.folds and inner <= _FOLDED_DEPTH
    is_chain = inner <= LONGEST_CHAIN
    longest = _FOLDED_STEPS * (2 * FEW if is_chain else 1)  # chains are too many to store
    if producer.folds or after.count(after.ordered) > longest or not after.independent:
        return False
    if not is_chain and joined(producer, machine) is not producer and joined(both, machine) is both:
        return False
    if not before.ordered and before.cost <= 1:  # it only starts each partial
        return True
    strides = ([x.dominant.strides.get(d) for d in by_stride(x)[:1]] for x in (before, after))
    return next(strides) == next(strides)
