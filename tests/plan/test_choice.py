from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitred as sr
from splitred.plan.choice import split_by_plan
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.sums import summing

GALLERY = sorted(Path(__file__).parents[2].glob("ops/*.mlir"))


@pytest.mark.parametrize(
    ("shape", "dims", "words"),
    [
        ([100_003], [0], "blocks (chunk 8192) of lanes (strided, ratio 16)"),
        ([5, 70], [1], "lanes (strided, ratio 16)"),
        ([4096, 64], [0], "blocks (chunk 128)"),
    ],
)
def test_the_split_has_the_bits_of_a_planned_kernel(shape, dims, words):
    program = sr.parse(summing(shape, dims))
    split, _, choices = split_by_plan(program)
    assert choices == [f"op 0 (linalg.reduce): the planner's choice is {words}"]
    x = np.random.default_rng(0).standard_normal(shape, "f4")
    start = np.ones_like(x.sum(tuple(dims)))
    assert (sr.run(split, x, start) == sr.compile(program)(x, start)).all()
    assert (sr.run(split, x, start) != sr.run(program, x, start)).any()


@pytest.mark.parametrize(("extent", "ratio"), [(2, 2), (9, 3), (10, 2), (11, 4), (16, 4)])
def test_a_small_op_gets_one_modest_split(extent, ratio):
    program = sr.parse(summing([extent]))
    split, _, (choice,) = split_by_plan(program)
    assert str(split) == str(sr.split_reduction(program, ratio))
    assert choice.endswith(f"contiguous ratio of {ratio}")


@pytest.mark.parametrize("extent", [16, 5000])
def test_partials_can_be_wider(extent):
    split, _, _ = split_by_plan(sr.parse(summing([extent], element="f16")), partial_type="f32")
    x = np.array([2048] + [1] * (extent - 1), "f2")  # in f16, 2048 + 1 is 2048
    assert sr.run(split, x, 0.0) == np.float16(2047 + extent)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([0, 1, 3, 17, 64, 130]), min_size=1, max_size=3),
    st.sets(st.integers(0, 2), min_size=1),
    st.sets(st.integers(0, 2), max_size=1),
)
def test_any_sum_is_split_and_stays_exact(shape, dims, dynamic):
    dims = tuple(sorted({dim % len(shape) for dim in dims}))
    declared = ["?" if d in dynamic else n for d, n in enumerate(shape)]
    split, refusals, _ = split_by_plan(sr.parse(summing(declared, dims, "i64", "arith.addi")))
    assert (refusals, len(split.reductions) > 1) == ([], True)
    x = np.random.default_rng(0).integers(-99, 99, shape)
    start = np.full_like(x.sum(dims), 7)
    assert (sr.run(sr.parse(str(split)), x, start) == x.sum(dims) + 7).all()


@needs_mlir
def test_mlir_accepts_the_gallery_as_planned():
    text = "\n// -----\n".join(str(split_by_plan(sr.load(path))[0]) for path in GALLERY)
    assert mlir_opt(text, "--split-input-file").count("// -----") == len(GALLERY) - 1
