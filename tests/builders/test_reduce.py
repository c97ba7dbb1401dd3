"""`from_einops` builds what `einops.reduce` computes, as MLIR that can be split."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import splitred as sr
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.patterns import REDUCTIONS, assert_matches, numbers, numpy_reduce, reduce_cases

SKIPPING = [f"nan{name}" for name in REDUCTIONS if hasattr(np, f"nan{name}")]


@settings(max_examples=250, derandomize=True, deadline=None)
@given(reduce_cases(), st.sampled_from(["sum", "mean", "argmax"]), st.sets(st.integers(0, 4)))
def test_against_einops(case, reduction, dynamic):
    pattern, shape, lengths = case
    assume(all(shape) or reduction == "sum")
    declared = [None if axis in dynamic else extent for axis, extent in enumerate(shape)]
    program, x = sr.from_einops(pattern, reduction, declared, **lengths), numbers(shape, "f4")
    assert_matches(sr.run(program, x), numpy_reduce(x, pattern, reduction, **lengths))


@pytest.mark.parametrize("shape", [(3, 24), (None, None)])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_every_reduction_splits_and_compiles(reduction, shape):
    pattern, x = "b (h p) -> (h b) 1", numbers((3, 24), "f4")
    split = sr.split_reduction(sr.from_einops(pattern, reduction, shape, p=8), 4)
    want = numpy_reduce(x, pattern, reduction, p=8)
    assert_matches(sr.run(split, x), want)
    assert_matches(sr.compile(split)(x), want)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("reduction", SKIPPING)
def test_a_reduction_that_skips_nan_splits_and_compiles(reduction, dtype):
    x = numbers((3, 24), dtype).clip(-1, 2)
    x[:, ::5] = x[0, :13] = x[1] = np.nan
    program = sr.from_einops("r c -> r", reduction, (3, None), dtype=dtype)
    want = [getattr(np, reduction)(row) for row in x[::2].astype("f8")]
    want.insert(1, {"nansum": 0, "nanprod": 1}.get(reduction, -1 if "arg" in reduction else np.nan))

    for got in (sr.run(sr.split_reduction(program, 4), x), sr.compile(program)(x)):
        np.testing.assert_allclose(got, want, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("reduction", "options", "result"),
    [
        ("sum", {"dtype": "f16"}, "f16"),
        ("sum", {"dtype": "f16", "acc_dtype": "f32"}, "f32"),
        ("sum", {"dtype": "i8"}, "i8"),
        ("sum", {"dtype": bool}, "i64"),
        ("mean", {"dtype": "i8"}, "f64"),
        ("mean", {"dtype": "i8", "acc_dtype": "f4"}, "f32"),
        ("var", {"dtype": "c8"}, "f32"),
        ("max", {"dtype": "f8E4M3FN"}, "f8E4M3FN"),
        ("argmin", {"dtype": "bf16"}, "i64"),
        ("any", {}, "i1"),
    ],
)
def test_result_types(reduction, options, result):
    assert f"-> tensor<{result}> {{" in str(sr.from_einops("n ->", reduction, (8,), **options))


def test_a_length_that_does_not_divide_a_dynamic_extent_is_an_error():
    program = sr.from_einops("(a 4) -> a", "sum", (None,))
    for function in (lambda x: sr.run(program, x), sr.compile(program)):
        with pytest.raises(sr.BadArgument):
            function(np.ones(9, "f4"))


@needs_mlir
def test_mlir_accepts_the_text():
    cases = [
        ("b (h 2) w -> (h b) 1", (None, None, 3)),
        ("a b -> 1 1", (4, None)),
        ("(2 3) () b -> b", (None, None, 5)),
    ]
    programs = [
        sr.from_einops(pattern, reduction, shape, dtype=dtype)
        for pattern, shape in cases
        for reduction in REDUCTIONS + SKIPPING
        for dtype in ("f16", np.uint8, bool, "c8")
    ]
    mlir_opt("// -----\n".join(map(str, programs)), "--split-input-file")
