"""Tiled and generalised ops, executed by MLIR. SPLITRED_MLIR_RUNS sets how many are random."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from splitred.verify import random_arguments
from tests.support import oracle
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.random_ops import assert_same, random_ops
from tests.support.random_splits import runs
from tests.support.reductions import reduction
from tests.support.scripts import applied, match, scripted, split, structured

TILINGS = {
    "scf.for": "tile_reduction_using_for %m by tile_sizes = {}",
    "scf.forall": "tile_reduction_using_forall %m by num_threads = {} tile_sizes = []",
    "scf.forall by size": "tile_reduction_using_forall %m by tile_sizes = {}",
}
SUM = reduction("x: i32", "s: i32", "%r = addi %s, %x : i32; %r", length=24)


def with_loops(*kinds):
    listed = ", ".join(f"#linalg.iterator_type<{kind}>" for kind in kinds)
    return match(f"attributes{{iterator_types = [{listed}]}}")


REDUCTIONS = with_loops("parallel", "reduction")


def tiled(program, tiling, *more, handles=4):
    steps = REDUCTIONS, structured(tiling, handles=handles), *more
    return str(applied(scripted(*steps, payload=program)))


def assert_mlir_agrees(text, program):
    arguments = random_arguments(program)
    assert_same(oracle.run(text, arguments), sr.run(program, *arguments), 1e-4, False)


@needs_mlir
@runs("SPLITRED_MLIR_RUNS", 4)
@given(random_ops(), st.sampled_from(list(TILINGS)), st.randoms(use_true_random=True))
def test_a_random_op_is_tiled_along_any_of_its_reduction_loops(op, loop, random):
    program = sr.parse(op.text)
    (own,) = program.reductions
    dims = random.sample(own.reduction_dims, random.randint(1, len(own.reduction_dims)))
    sizes = [random.choice((1, 2, 3, 5)) * (dim in dims) for dim in range(max(dims) + 1)]
    steps = with_loops(*own.iterator_types), structured(TILINGS[loop].format(sizes), handles=4)
    text = str(applied(scripted(*steps, payload=op.text)))
    for arguments, got in zip(op.inputs, oracle.run_many(text, op.inputs), strict=True):
        op.assert_same(got, sr.run(program, *arguments))


@needs_mlir
@pytest.mark.parametrize("loop", TILINGS)
@pytest.mark.parametrize("name", ["argmax_first", "rolling_hash", "moving_average"])
def test_merges_that_mlir_cannot_tile(name, loop):
    program = sr.load(f"ops/{name}.mlir")
    text = tiled(program, TILINGS[loop].format([0, 5]))
    assert re.search(rf"= {loop.split()[0]} ", text)
    assert_mlir_agrees(text, program)


@needs_mlir
@pytest.mark.parametrize("loop", TILINGS)
def test_where_the_size_divides_the_bits_are_those_of_mlir_s_tiling(loop):
    program = reduction("x: f32", "s: f32", "%r = addf %s, %x : f32; %r", length=24)
    tiling, arguments = TILINGS[loop].format([0, 4]), random_arguments(program)
    step = structured(tiling.replace("%m", "%op"), handles=4)
    theirs = oracle.run(oracle.transform(str(program), step).text, arguments)
    assert_same(sr.run(sr.parse(tiled(program, tiling)), *arguments), theirs)
    assert not np.array_equal(sr.run(program, *arguments), theirs[0])


@needs_mlir
@pytest.mark.parametrize("loop", TILINGS)
def test_the_handles_are_the_fill_the_tile_the_merge_and_the_loop(loop):
    more = (
        structured("generalize %s#0", "%g"),
        split("{split_factor = 2}", "%t:4", "%s#2"),
        match("interface{LinalgOp}", "%inside", "%s#3"),
        split("{split_factor = 3}", "%u:4", "%inside"),
    )
    text = tiled(SUM, TILINGS[loop].format([0, 4]), *more)
    is_short = loop != "scf.forall"  # so that a ratio of 3 leaves a tail
    assert len(sr.parse(text).reductions) == 4 + is_short
    assert text.count("linalg.fill") == 2 + is_short
    assert_mlir_agrees(text, SUM)


@needs_mlir
def test_every_spelling_of_a_tiling_keeps_its_mapping():
    mapping = "mapping = [#gpu.thread<x>]"
    new = f"tile_reduction_using_forall %m reduction_dims = [1] by num_threads = [0, 4] {mapping}"
    old = f"tile_reduction_using_forall %m by num_threads = [0, 4], tile_sizes = [], {mapping}"
    text = tiled(SUM, new)
    assert f"{{{mapping}}}" in mlir_opt(text)
    assert tiled(SUM, old) == text == tiled(SUM, new, handles=6)
    script = scripted(REDUCTIONS, structured(new, handles=4), payload=SUM)
    assert mlir_opt(str(applied(mlir_opt(script, "--mlir-print-op-generic")))) == mlir_opt(text)


@pytest.mark.parametrize(
    ("tiling", "message"),
    [
        ("for %m by tile_sizes = [2, 4]", "no reduction loop d0"),
        ("for %m by tile_sizes = [0, 0, 4]", "no reduction loop d2"),
        ("for %m by tile_sizes = [0, 0]", "positive size"),
        ("for %m by tile_sizes = [0, -4]", "no negative one"),
        ("for %m by num_threads = [0, 4]", "with `num_threads`"),
        ("for %m reduction_dims = [0] by tile_sizes = [0, 4]", r"a size, \[1\]"),
        ("forall %m by num_threads = [0, 4] mapping = [#a.b, #a.c]", "its mapping has 2"),
    ],
)
def test_a_bad_tiling_is_named(tiling, message):
    with pytest.raises(sr.Error, match=message) as caught:
        tiled(SUM, f"tile_reduction_using_{tiling}")
    assert caught.value.line


def test_a_scan_is_not_tiled():
    with pytest.raises(sr.Refused, match="a scan cannot be tiled"):
        tiled(sr.load("ops/prefix_sum.mlir"), TILINGS["scf.for"].format([0, 4]))


@needs_mlir
@pytest.mark.parametrize("name", ["matmul", "conv", "quantized_matmul", "max_pool"])
def test_generalize_writes_the_ops_that_mlir_writes(name):
    program, step = sr.load(f"ops/{name}.mlir"), structured("generalize %m")
    ours = str(applied(scripted(match("interface{LinalgOp}"), step, payload=program)))
    theirs = mlir_opt(str(program), "--linalg-generalize-named-ops")
    assert mlir_opt(ours, "--canonicalize") == mlir_opt(theirs, "--canonicalize")
