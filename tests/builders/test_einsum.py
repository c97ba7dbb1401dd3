"""`from_einsum` builds what `np.einsum` computes, as MLIR that can be split."""

import numpy as np
import pytest
from hypothesis import given, settings

import splitred as sr
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.patterns import assert_matches, einsum_cases, numbers


@settings(max_examples=200, derandomize=True, deadline=None)
@given(einsum_cases())
def test_against_numpy(case):
    pattern, shapes = case
    arrays = [numbers(shape, "i4", seed) for seed, shape in enumerate(shapes)]
    program = sr.from_einsum(pattern, *shapes, dtype=np.int32)
    assert_matches(sr.run(program, *arrays), np.einsum(pattern, *arrays))


def test_two_operands_are_one_op_that_splits():
    program = sr.from_einsum("mk,kn->mn", (None, 12), (12, 5), dtype="i8", acc_dtype="i32")
    (op,) = program.reductions
    assert (op.extents, op.reduction_dims) == ((None, 5, 12), (2,))
    a, b = numbers((3, 12), "i1"), numbers((12, 5), "i1")
    assert_matches(sr.run(sr.split_reduction(program, 4), a, b), a.astype("i4") @ b)


def test_unsigned_elements_are_extended_with_zeros():
    program = sr.from_einsum("i,i", (2,), (2,), dtype=np.uint8, acc_dtype="i32")
    assert sr.run(program, [200, 255], [1, 2]) == 710


def test_many_operands_are_contracted_in_a_cheap_order():
    program = sr.from_einsum("ij,jk,k->i", (50, 60), (60, 70), (70,))
    assert [op.extents for op in program.reductions] == [(60, 70), (50, 60)]


@needs_mlir
def test_mlir_accepts_the_text():
    programs = [
        sr.from_einsum("...ik,...kj", (1, None, 4), (7, None, 2), dtype="bf16", acc_dtype="f32"),
        sr.from_einsum("ii,ij,j->", (3, 3), (3, None), (None,), dtype=complex),
        sr.from_einsum(",i", (), (3,), dtype=bool),
    ]
    mlir_opt("// -----\n".join(map(str, programs)), "--split-input-file")


@pytest.mark.parametrize(
    ("pattern", "shapes", "cause"),
    [
        ("ij,jk", [(2, 3), (4, 5)], "axis j has extent 3, but operand 1 gives it 4"),
        ("ij,jk", [(2, 3)], "2 operand"),
        ("ij", [(2, 3, 4)], "has 3 axes"),
        ("ii", [(1, 3)], "repeats axis i"),
        ("i->j", [(2,)], "j is in no operand"),
        ("i->ii", [(2,)], "more than once"),
        ("...i->i", [(2, 3)], "needs '...'"),
        ("i1", [(2, 3)], "should be letters"),
        ("......", [(2, 3)], "at most one"),
        ("i->i->i", [(2,)], "should be letters"),
    ],
)
def test_what_numpy_refuses_is_refused(pattern, shapes, cause):
    with pytest.raises(ValueError):
        np.einsum(pattern, *map(np.ones, shapes))
    with pytest.raises(sr.BadArgument, match=cause) as caught:
        sr.from_einsum(pattern, *shapes)
    assert pattern in str(caught.value)
    assert str(shapes[0]) in str(caught.value)


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        (4, {}, "a shape is"),
        ((-1,), {}, "a shape is"),
        (np.ones(4), {}, "not an array"),
        ((1,) * 40, {}, "limit"),
        ((4,), {"dtype": "float7"}, "float7"),
        ((4,), {"dtype": None}, "None"),
        ((4,), {"acc_dtype": "i32"}, "float32 elements as int32"),
    ],
)
def test_bad_shapes_and_types(shape, options, cause):
    with pytest.raises(sr.BadArgument, match=cause):
        sr.from_einsum("...", shape, **options)
