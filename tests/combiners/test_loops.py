"""Everyday loops split with no merge given. A Python loop is the judge."""

import numpy as np
import pytest

import splitred as sr
from benchmarks.loops import LOOPS
from tests.support.loops import assert_close, guards_of, in_order, parts, program_of, spoiled

each_loop = pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)


def starts(loop, rng, rows):
    """The loop's own init, and the state that an earlier run left."""
    earlier = in_order(loop.step, loop.init, loop.data(rng, (rows, 40)))
    return [np.full(rows, x) for x in parts(loop.init)], [x[:, -1] for x in earlier]


@each_loop
def test_a_split_is_proved_and_is_right_on_hostile_data_and_inits(loop):
    rng = np.random.default_rng(0)
    data, (fresh, resumed) = loop.data(rng, (200, 19)), starts(loop, rng, 200)
    hostile_data, hostile_init = ([spoiled(rng, x) for x in own] for own in (data, resumed))
    fold, scan = (program_of(loop.step, loop.init, data, is_scan=own) for own in (False, True))
    splits = sr.split_reduction(fold, 4), sr.split_reduction_by_scaling(fold, 3)
    split_scan = sr.split_reduction(scan, 3)

    assert sr.explain(fold)[0].evidence == "proved"
    for arrays, init in [(data, fresh), (hostile_data, fresh), (data, hostile_init)]:
        want = in_order(loop.step, loop.init, arrays, init)
        assert_close(sr.run(split_scan, *arrays, *init), want)
        for split in splits:
            assert_close(sr.run(split, *arrays, *init), [x[:, -1] for x in want])


@each_loop
def test_everyday_data_trips_no_guard_of_the_planner_s_split(loop):
    rng = np.random.default_rng(1)
    data = loop.data(rng, (2, 40_001))
    program = program_of(loop.step, loop.init, data)
    planned = sr.parse(sr.lower(program, to="plan"))
    guards = guards_of(planned)

    assert len(planned.reductions) > 2
    assert bool(guards) == sr.explain(program)[0].guarded
    for init in starts(loop, rng, 2) if guards else ():
        assert sr.run(guards, *data, *init)
