"""Accumulating, guessing ahead and batching all give the bits of plain stepping."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitred.reference import apply_block, run_many
from splitred.reference.generic import Nest
from splitred.reference.work import Exhausted, Meter
from splitred.verify import data
from tests.support.steps import online_softmax, welford
from tests.verify.programs import reduction

BODIES = {
    "sum": lambda x, acc: acc + x,
    "masked sum": lambda x, acc: np.where(x > 0, acc + x, acc),
    "maximum": lambda x, acc: np.maximum(acc, x),
    "last of equals": lambda x, acc: np.where(acc > x, acc, x),
    "maximum of prefixes": lambda x, sum_, top: (sum_ + x, np.maximum(top, sum_ + x)),
    "swap": lambda x, a, b: (b, a + x),
    "horner": lambda x, acc: acc * 3 + x,
    "welford": welford,
    "online softmax": online_softmax,
}
FILLS = (
    data.normal,
    data.positive,
    data.ascending,
    data.choice((0.0, -0.0)),
    data.sprinkled(data.whole, np.nan, 0),
    data.sprinkled(data.whole, -np.inf, 0.7),
)


def program_of(name, dtype, rows, length):
    states = BODIES[name].__code__.co_argcount - 1
    return reduction(BODIES[name], f"{rows}x{length}x{dtype}", *[f"{rows}x{dtype}"] * states)


def draw(program, fill, rng):
    x, *inits = program.function.arg_types
    return [fill(rng, x.shape, x.element), *(data.positive(rng, t.shape, t.element) for t in inits)]


def stepped(program, x, *state):
    for column in x.T:
        state = apply_block(program.reductions[0].body, [column, *state])
    return state


def bits(arrays):
    """All NaNs count alike."""
    return [np.where(x != x, np.zeros_like(x), x).tobytes() + (x != x).tobytes() for x in arrays]


@pytest.mark.parametrize("name", BODIES)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    dtype=st.sampled_from(["f32", "f64", "f16", "bf16", "i8"]),
    rows=st.sampled_from([1, 3, 300]),
    length=st.integers(60, 400),
    fills=st.lists(st.sampled_from(FILLS), min_size=1, max_size=3),
    seed=st.integers(0, 1000),
)
def test_a_batch_has_the_bits_of_stepping(name, dtype, rows, length, fills, seed):
    if dtype == "i8" and name in ("welford", "online softmax"):
        dtype = "f32"
    program, rng = program_of(name, dtype, rows, length), np.random.default_rng(seed)
    batch = [draw(program, fill, rng) for fill in fills]
    with np.errstate(all="ignore"):
        for arguments, results in zip(batch, run_many(program, batch)):
            assert bits(results) == bits(stepped(program, *arguments))


@pytest.mark.parametrize("name", ["welford", "last of equals", "horner"])
def test_a_long_run_has_the_bits_of_stepping(name):
    program, rng = program_of(name, "f32", 1, 9001), np.random.default_rng(0)
    batch = [draw(program, fill, rng) for fill in (FILLS[0], FILLS[3])]
    for arguments, results in zip(batch, run_many(program, batch)):
        assert bits(results) == bits(stepped(program, *arguments))


def test_a_trap_in_a_batch_is_its_own_runs_alone():
    program = reduction(lambda x, acc: acc // x, "2xi32", "i32")
    good, bad, also_good = run_many(program, [([2, 5], 100), ([2, 0], 100), ([3, 3], 100)])
    assert (good, also_good) == ([10], [11])
    assert "division by zero" in str(bad)


@pytest.mark.parametrize(
    ("name", "dtype", "must_step"),
    [("horner", "i32", True), ("welford", "f64", False), ("maximum", "f32", False)],
)
def test_only_bodies_that_defeat_guessing_must_step(name, dtype, must_step):
    assert Nest.of(program_of(name, dtype, 1, 9).reductions[0]).body.must_step == must_step


def test_a_state_that_every_step_overwrites_is_guessed():
    program, meter = program_of("last of equals", "f32", 1, 100_000), Meter()
    run_many(program, [draw(program, FILLS[3], np.random.default_rng(0))], meter=meter)
    assert 0 < meter.work < 0.05  # stepping counts 0.3


def test_a_run_stops_at_its_meters_limit():
    program, meter = program_of("sum", "f32", 1, 1_000_000), Meter(limit=0.001)
    with pytest.raises(Exhausted):
        run_many(program, [draw(program, data.whole, np.random.default_rng(0))], meter=meter)
    assert meter.work < 0.002
