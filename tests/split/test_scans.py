"""A scan is a program like any other: it splits, runs in MLIR, and compiles for every target."""

import os
from pathlib import Path
from random import Random

import numpy as np
import pytest

import splitred as sr
from tests.support import oracle
from tests.support.loops import assert_close, in_order, program_of, spoiled
from tests.support.mlir import needs_mlir
from tests.support.native import MACHINES, TINY_CACHES, checked, kernel_for, small_cpu, small_gpu
from tests.support.random_recurrences import random_recurrence
from tests.support.reductions import FORMS, IN_ORDER


def running_hash(shape, maps):
    """Over a parallel loop `i` and the reductions `j` and `k`. The trace comes first."""
    return sr.generic(
        lambda x, _, h: (h * 3 + x,) * 2,
        ins=[f"{shape}xi32"],
        outs=[f"{shape}xi32", "?xi32"],
        indexing_maps=[f"(i, j, k) -> ({own})" for own in (maps, maps, "i")],
        iterator_types=["parallel", "reduction", "reduction"],
    )


def hashes(x, init):
    (trace,) = in_order(lambda h, x: h * 3 + x, init, [x.reshape(len(x), -1)], [init])
    return trace.reshape(x.shape), trace[:, -1]


@pytest.mark.parametrize("run", [sr.run, pytest.param("mlir", marks=needs_mlir), "native"])
@pytest.mark.parametrize(("index", "form"), list(enumerate(IN_ORDER)))
def test_dynamic_extents_tails_and_inner_loops(form, index, run):
    split = FORMS[form](running_hash("?x?x2", "j, i, k"), 3, dim=1, index=index)
    run = {
        "mlir": lambda program, *arrays: tuple(oracle.run(str(program), arrays)),
        "native": lambda program, *arrays: sr.compile(program, plan=False)(*arrays),
    }.get(run, run)
    for length in (2, 6, 11):
        x, init = (
            np.arange(4 * length * 2, dtype="i4").reshape(4, length, 2),
            np.int32([5, 6, 7, 8]),
        )
        turned, (trace, last) = x.swapaxes(0, 1).copy(), hashes(x, init)
        assert_close(run(split, turned, turned * 0, init), [trace.swapaxes(0, 1), last])


def test_a_split_that_would_not_keep_order_is_refused():
    for options in ({"inner_parallel": True, "dim": 1}, {"dim": 2}):
        with pytest.raises(sr.Refused, match="this is a scan"):
            sr.split_reduction(running_hash("?x4x6", "i, j, k"), 2, **options)


def test_verify_accepts_a_split_scan_and_finds_a_wrong_carry():
    program = sr.load(Path(__file__).parents[2] / "ops/prefix_sum.mlir")
    split = sr.split_reduction(program, 4)
    assert sr.verify(program, split)
    assert sr.verify(program, sr.parse(str(split).replace("-0.0e+00", "1.0"))).status == "differs"


@pytest.mark.parametrize("seed", range(int(os.environ.get("SPLITRED_NATIVE_RUNS", 10))))
def test_random_recurrences_as_native_code(target, seed):
    random, rng = Random(seed), np.random.default_rng(seed)
    loop, shape = random_recurrence(random), (random.choice((1, 3, 18)), random.randint(16, 40))
    data = [spoiled(rng, loop.draw(rng, shape), random.choice((0, 0.02))) for _ in "xy"]
    inits, is_scan = [loop.draw(rng, shape[:1]) for _ in loop.init], random.random() < 0.5
    small = small_gpu() if target == "cuda" else small_cpu(random.choice(MACHINES), 1 + seed % 3)

    kernel = kernel_for(small, program_of(loop.step, loop.init, data, is_scan=is_scan))

    want = in_order(loop.step, loop.init, data, inits)
    assert_close(checked(kernel, *data, *inits), [x if is_scan else x[:, -1] for x in want])


def test_a_scan_that_reads_its_index_gets_that_of_the_whole_loop():
    program = sr.parse("""
      func.func @main(%all: tensor<99xi64>, %last: tensor<i64>) -> (tensor<99xi64>, tensor<i64>) {
        %r:2 = linalg.generic {
            indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> ()>],
            iterator_types = ["reduction"]} outs(%all, %last : tensor<99xi64>, tensor<i64>) {
        ^bb0(%unread: i64, %acc: i64):
          %k = linalg.index 0 : index
          %term = arith.index_cast %k : index to i64
          %sum = arith.addi %acc, %term : i64
          linalg.yield %sum, %sum : i64, i64
        } -> (tensor<99xi64>, tensor<i64>)
        return %r#0, %r#1 : tensor<99xi64>, tensor<i64>
      }""")
    planned = kernel_for(small_cpu(TINY_CACHES, 2), program).program  # it scans in blocks

    for split in sr.split_reduction(program, 4), planned:
        assert (sr.run(split, np.zeros(99, "i8"), 0)[0] == np.arange(99).cumsum()).all()
