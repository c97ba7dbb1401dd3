"""An argmax is planned in the cheapest steps, and still gives just what its own body would."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from tests.support.native import MACHINES, kernel_for, runs, small_cpu
from tests.support.random_ops import assert_same

# Each sets `%takes`, for the key, and `%moves`, for the place.
FIRST_BEST = {
    "NumPy's": """%more = arith.cmpf ugt, %x, %best : f32
        %number = arith.cmpf ord, %best, %best : f32
        %takes = arith.andi %more, %number : i1
        %moves = arith.andi %more, %number : i1""",
    "JAX's": """%less = arith.cmpf uge, %best, %x : f32
        %number = arith.cmpf oeq, %best, %best : f32
        %takes = arith.andi %less, %number : i1
        %unlike = arith.cmpf une, %best, %x : f32
        %sooner = arith.cmpi sge, %at, %here : i32
        %either = arith.ori %unlike, %sooner : i1
        %moves = arith.andi %takes, %either : i1""",
}
OTHERS = {
    "the last of equals": """%takes = arith.cmpf oge, %x, %best : f32
        %moves = arith.cmpf oge, %x, %best : f32""",
    "NaN never wins": """%takes = arith.cmpf ogt, %x, %best : f32
        %moves = arith.cmpf ogt, %x, %best : f32""",
}


def search(tests, shape, results=(1,)):
    x, kept = "".join(f"{n}x" for n in shape), "".join(f"{n}x" for n in shape[:-1])
    loops, types = ["i", "k"][-len(shape) :], [f"tensor<{kept}f32>", f"tensor<{kept}i32>"]
    every, rows = (
        f"affine_map<({', '.join(loops)}) -> ({', '.join(own)})>" for own in (loops, loops[:-1])
    )
    kinds = ", ".join(['"parallel"', '"reduction"'][-len(shape) :])
    returned = ", ".join(types[n] for n in results)
    return sr.parse(f"""
    func.func @main(%in: tensor<{x}f32>, %v: {types[0]}, %p: {types[1]}) -> ({returned}) {{
      %r:2 = linalg.generic
          {{indexing_maps = [{every}, {rows}, {rows}], iterator_types = [{kinds}]}}
          ins(%in : tensor<{x}f32>) outs(%v, %p : {", ".join(types)}) {{
      ^bb0(%x: f32, %best: f32, %at: i32):
        %index = linalg.index {len(shape) - 1} : index
        %here = arith.index_cast %index : index to i32
        {tests}
        %key = arith.select %takes, %x, %best : f32
        %place = arith.select %moves, %here, %at : i32
        linalg.yield %key, %place : f32, i32
      }} -> ({", ".join(types)})
      return {", ".join(f"%r#{n}" for n in results)} : {returned}
    }}""")


@runs(24)
@given(st.sampled_from([*FIRST_BEST.values(), *OTHERS.values()]), st.randoms(use_true_random=True))
def test_ties_zeros_nan_and_any_init_give_the_body_s_own_result(tests, random):
    shape = [*random.choice([(), (), (5,)]), random.randint(70, 300)]
    program = search(tests, shape, random.choice([(1,), (0, 1)]))
    kernel = kernel_for(small_cpu(random.choice(MACHINES), 2), program)
    values = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]
    for seed in range(25):
        rng = np.random.default_rng(seed)
        usual, *rare, start = rng.choice(values, 4)
        x = np.where(rng.random(shape) < 0.02, rng.choice(rare, shape), usual).astype("f4")
        inits = np.full(shape[:-1], start, "f4"), np.full(shape[:-1], rng.integers(300), "i4")

        assert_same(kernel(x, *inits), sr.run(program, x, *inits))


@pytest.mark.parametrize("name", [*FIRST_BEST, *OTHERS])
def test_only_a_proved_argmax_reads_a_long_row_without_places(name):
    program = search((FIRST_BEST | OTHERS)[name], [1 << 20])

    first, *_ = sr.parse(sr.lower(program, to="plan")).reductions

    assert (len(first.results) == 1) == (name in FIRST_BEST)


def test_a_value_that_is_used_keeps_the_sign_of_its_zero():
    x = np.zeros(1 << 16, "f4")
    x[-1] = -0.0

    value, place = sr.compile(search(FIRST_BEST["JAX's"], x.shape, (0, 1)))(x, np.float32(1), 7)

    assert (np.signbit(value), place) == (True, 0)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i2", "u8"])
def test_the_winner_is_found_at_the_edge_of_any_block(dtype):
    for length in (200_000, 262_144, 262_145):
        for place in (0, 1023, 1024, 8191, 8192, length - 2049, length - 1):
            x = np.ones(length, dtype)
            x[place] = x[-1] = 200
            assert sr.reduce(x, "n ->", "argmax") == place
