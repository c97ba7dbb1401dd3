import pytest

import splitred as sr
from splitred.schedule.cpu.machine import Cache, Machine
from splitred.schedule.cpu.tile_model import Tiles, polly_tiles
from tests.support.native import cpu_like, specialised

ZEN_3 = Machine(256, 16, 4, 2, Cache(32768, 8), Cache(524288, 8))


@pytest.mark.parametrize(
    ("itemsize", "tiles"), [(4, Tiles(8, 8, 384, 256, 2048)), (8, Tiles(4, 8, 256, 192, 2048))]
)
def test_the_model_gives_the_tiles_that_polly_chooses_for_zen_3(itemsize, tiles):
    assert polly_tiles(ZEN_3, itemsize) == tiles


def test_a_block_holds_whole_panels_where_polly_s_would_not():
    tiles = polly_tiles(Machine(256, 16, 3, 2, ZEN_3.l1, ZEN_3.l2), 8)

    assert (tiles.mr, tiles.mc) == (3, 288)  # Polly's is 289


@pytest.mark.parametrize("machine", [ZEN_3, Machine(512, 32), Machine(128, 32, fma_throughput=4)])
def test_a_large_tile_takes_three_quarters_of_the_registers_or_more_and_fits(machine):
    program, width = sr.from_einsum("mk,kn->mn", *[(4096, 4096)] * 2), machine.width(4)
    (stage,) = specialised(cpu_like(machine, 1), program).schedule.stages
    mr, nr = stage.tiles.mr, stage.tiles.nr

    assert 0.75 * machine.registers <= mr * nr // width <= machine.registers - nr // width - 1
