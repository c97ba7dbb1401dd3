"""`generic` turns a Python function into the body of one op."""

import numpy as np
import pytest

import splitred as sr
from tests.support.mlir import mlir_opt, needs_mlir
from tests.support.patterns import assert_matches, numbers


def over_rows(body, **changes):
    options = {
        "ins": ["4x12xf32"],
        "outs": ["4xf32"],
        "indexing_maps": [lambda i, k: (i, k), lambda i, k: (i,)],
        "iterator_types": ["parallel", "reduction"],
    }
    return sr.generic(body, **options | changes)


def test_a_widening_matmul_adds_to_its_initial_value():
    program = sr.generic(
        lambda a, b, acc: acc + a.astype("i32") * b,
        ins=["?x12xi8", "tensor<12x5xi8>"],
        outs=["?x5xi32"],
        indexing_maps=["(m, n, k) -> (m, k)", lambda m, n, k: (k, n), "(m, n, k) -> (m, n)"],
        iterator_types=["parallel", "parallel", "reduction"],
    )
    a, b, c = numbers((3, 12), "i1"), numbers((12, 5), "i1"), numbers((3, 5), "i4")
    assert_matches(sr.run(sr.split_reduction(program, 3), a, b, c), c + a.astype("i4") @ b)


def top_and_count():
    return sr.generic(
        lambda x, top, count: (np.maximum(top, x), count + np.where(x > 0, 1, 0)),
        ins=["12xf32"],
        outs=["f32", "i32"],
        indexing_maps=[lambda k: k, lambda k: (), lambda k: ()],
        iterator_types=["reduction"],
    )


def test_several_outputs():
    x = numbers((12,), "f4")
    assert sr.run(sr.split_reduction(top_and_count(), 4), x, -9, 1) == (x.max(), 1 + sum(x > 0))


@needs_mlir
def test_mlir_accepts_the_text():
    mlir_opt(str(top_and_count()))


def test_a_boolean_beside_an_integer_is_a_number():
    x, program = numbers((4, 12), "f4"), over_rows(lambda x, acc: acc + ((x > 0) * 2 - 1))
    assert sr.run(program, x, [0] * 4).tolist() == ((x > 0) * 2 - 1).sum(1).tolist()


def test_a_ufunc_is_a_body():
    x = numbers((4, 12), "f4")
    assert_matches(sr.run(over_rows(np.add), x, np.zeros(4, "f4")), x.sum(1))


@pytest.mark.parametrize(
    ("body", "changes", "cause"),
    [
        (lambda x, acc: x if x > acc else acc, {}, "np.where"),
        (max, {}, "np.maximum"),
        (lambda x: x, {}, "1 input"),
        (None, {}, "should be a function"),
        (lambda x, acc: None, {}, "should return 1"),
        (lambda x, acc: (x, acc), {}, "not 2"),
        (np.add, {"outs": ["4xi32"]}, "astype"),
        (np.add, {"outs": ["5xf32"]}, "extent 4"),
        (np.add, {"ins": "4x12xf32"}, "should be a list"),
        (np.add, {"ins": [(4, 12)]}, "expected a type"),
        (np.add, {"indexing_maps": [lambda i, k: (i, k)]}, "1 indexing maps"),
        (np.add, {"indexing_maps": ["(i, k) -> (i k)"] * 2}, "expected"),
        (np.add, {"iterator_types": ["parallel", "sum"]}, "iterator type"),
    ],
)
def test_errors_say_what_to_write(body, changes, cause):
    with pytest.raises(sr.BadArgument, match=cause):
        over_rows(body, **changes)
