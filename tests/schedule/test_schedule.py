"""A schedule is a value: it prints, and another one gives other code but the same bits."""

from dataclasses import replace

import numpy as np
import pytest

import splitred as sr
from splitred.ir.rewriting import replace_ops
from splitred.schedule.cpu.box import Lanes
from splitred.schedule.cpu.machine import Machine
from splitred.schedule.cpu.tile_model import Tiles
from splitred.schedule.schedule import Schedule, StageOp
from splitred.targets import cuda_target
from tests.support.native import checked, cpu_like, kernel_for, specialised

CPU = cpu_like(Machine(), 2)


def rescheduled(change):
    """The CPU's target, with `change` applied to each stage that its scheduler forms."""

    def rewrite(op):
        return [replace(op, stage=change(op.stage))] if isinstance(op, StageOp) else None

    def scheduler(nests, machine):
        program = CPU.scheduler(nests, machine).program
        return Schedule(replace(program, body=replace_ops(program.body, rewrite)))

    return replace(CPU, scheduler=scheduler)


def assert_only_the_code_changes(target, program):
    rng = np.random.default_rng(0)
    arguments = [rng.standard_normal(t.shape, "f4") for t in program.function.arg_types]

    assert specialised(target, program).emit().text != specialised(CPU, program).emit().text
    got = checked(kernel_for(target, program), *arguments)
    assert got.tobytes() == kernel_for(CPU, program)(*arguments).tobytes()


@pytest.mark.parametrize(
    "tiles", [Tiles(1, 1, 5, 2, 3), Tiles(2, 4, 7, 6, 8), Tiles(3, 5, 1, 3, 5)]
)
def test_any_tiles_give_the_same_bits(tiles):
    def retiled(stage):
        lanes = Lanes(((0, tiles.mr), (1, tiles.nr)), 1, 8)
        blocks = {"outer": {1: tiles.nc}, "depth": {2: tiles.kc}, "inner": {0: tiles.mc}}
        return replace(stage, lanes=lanes, repeats={0: 5, 1: 4}, packed_b=None, **blocks)

    program = sr.from_einsum("mk,kn->mn", (61, 37), (37, 43))

    assert f"contraction: {tiles};" in str(specialised(rescheduled(retiled), program).schedule)
    assert_only_the_code_changes(rescheduled(retiled), program)


def test_scalar_code_gives_the_bits_of_vector_code():
    def without_lanes(stage):
        return replace(stage, members=[replace(own, lanes=Lanes()) for own in stage.members])

    program = sr.from_einops("r c -> r", "sum", (64, 20_000))

    assert_only_the_code_changes(rescheduled(without_lanes), program)


def test_a_gpu_s_schedule_prints_its_blocks_and_threads():
    program = sr.from_einops("r c -> r", "sum", (512, 4096))

    head, first, *_ = str(specialised(cuda_target(), program).schedule).splitlines()

    assert head.startswith("blocks: 512; shared: %partial (1024xf32)")
    assert first == "  nest: %partial over 512 x 4 (red) x 1024; threads: 256; lanes: 4; unroll: 8"
