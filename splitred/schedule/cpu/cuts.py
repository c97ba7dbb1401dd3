"""Cutting loops into tasks. Where extents are dynamic, the cuts are made for each call."""

from __future__ import annotations

from collections.abc import Mapping

from splitred.bufferise.nest import Nest
from splitred.schedule.cpu.machine import Machine
from splitred.sizes import Extent, ceildiv, maximum, minimum

TASKS_PER_THREAD = 4
TASK_WORK = 1 << 17


def work_of(nest: Nest) -> Extent:
    """In steps on 32-bit elements; a vector holds more of those that are narrower."""
    return nest.work * nest.footprint.itemsize // 4


def tasks_for(work: Extent, machine: Machine) -> Extent:
    few = minimum(TASKS_PER_THREAD * machine.threads, work // (TASK_WORK // 4))
    return maximum(1, maximum(work // TASK_WORK, few))


def cut_in_turn(
    nest: Nest, units: Mapping[int, int], wanted: Extent
) -> tuple[dict[int, Extent], Extent]:
    """Into how many pieces of whole `units` each loop is cut, so that there are `wanted` in all.

    A loop is cut only as far as those before it fall short. Also gives what is wanted after all.
    """
    cuts = {}
    for dim, unit in units.items():
        cuts[dim] = minimum(wanted, maximum(1, ceildiv(nest.extents[dim], unit)))
        wanted = maximum(1, ceildiv(wanted, cuts[dim]))
    return cuts, wanted


def piece(extent: Extent, unit: int, cuts: Extent) -> Extent:
    """The size of equal pieces of whole units."""
    return maximum(1, ceildiv(ceildiv(extent, unit), cuts)) * unit
