import doctest
import pickle
import random

import numpy as np
import pytest

from splitred.affine import AffineMap, Const, Dim, Symbol, compress_unused_dims, maps, scaling
from splitred.errors import BadArgument, InvalidProgram
from tests.support.expressions import random_point, random_trees

d0, d1, d2 = map(Dim, range(3))
s0, s1 = map(Symbol, range(2))
STRIDED = AffineMap(2, 1, (d0 * s0 + d1, d1 // s0))


@pytest.mark.parametrize("module", [maps, scaling])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_text():
    assert str(STRIDED) == "(d0, d1)[s0] -> (d0 * s0 + d1, d1 floordiv s0)"
    assert str(AffineMap.of(0)) == "() -> ()"
    assert repr(AffineMap.of(1, -3)) == "affine_map('(d0) -> (-3)')"


def test_maps_are_values():
    same = AffineMap(2, 1, [d0 * s0 + d1, d1 // s0])
    assert len({STRIDED, same, pickle.loads(pickle.dumps(STRIDED))}) == 1
    assert AffineMap.of(1, d0) != AffineMap.of(2, d0)


@pytest.mark.parametrize(
    ("function", "num_dims", "expected"),
    [
        (lambda i, j: (j, 5 - i), None, AffineMap.of(2, d1, -d0 + 5)),
        (lambda i, j: i + j, None, AffineMap.of(2, d0 + d1)),
        (lambda i: [0, i], None, AffineMap.of(1, 0, d0)),
        (lambda i: (), None, AffineMap.of(1)),
        (lambda i, stride=2: i * stride, None, AffineMap.of(1, d0 * 2)),
        (lambda *dims: dims[::-1], 3, AffineMap.of(3, d2, d1, d0)),
    ],
)
def test_from_callable(function, num_dims, expected):
    assert AffineMap.from_callable(function, num_dims) == expected


def test_evaluate():
    assert STRIDED.evaluate((2, -3), (4,)) == (5, -1)
    assert STRIDED.evaluate(np.array([2**62, 0]), [4]) == (2**64, 0)
    assert STRIDED.evaluate([np.arange(3), 1], [4])[0].tolist() == [1, 5, 9]


def test_queries():
    assert AffineMap.identity(3).is_identity and AffineMap(1, 2, (d0,)).is_identity
    assert not AffineMap.of(2, d1, d0).is_identity and not AffineMap.of(2, d0).is_identity
    assert AffineMap.of(4, d2, d0 + 1, 7).used_dims == {0, 2}


def test_compose_applies_the_argument_first():
    rng = random.Random(2)
    trees = random_trees(600, seed=2, depth=2, semi_affine=True)
    for start in range(0, len(trees), 4):
        outer, *inner = trees[start : start + 4]
        f, g = AffineMap(3, 2, [outer.build()]), AffineMap(3, 2, [t.build() for t in inner])
        (dims, f_symbols), (_, g_symbols) = random_point(rng), random_point(rng)

        expected = outer.value([t.value(dims, g_symbols) for t in inner], f_symbols)

        assert f.compose(g).evaluate(dims, f_symbols + g_symbols) == (expected,)


def test_simplify():
    assert AffineMap.of(2, d0 + d1 - d1, d1 // 2 * 2 + d1 % 2).simplify().is_identity


def test_concat_shares_dimensions_but_not_symbols():
    joined = AffineMap(1, 1, (d0 + s0,)).concat(AffineMap.of(3, d2), AffineMap(0, 1, (s0,)))
    assert joined == AffineMap(3, 2, (d0 + s0, d2, s1))


def test_shift_dims():
    assert STRIDED.shift_dims(1, 1) == AffineMap(3, 1, (d0 * s0 + d2, d2 // s0))
    assert AffineMap.identity(1).shift_dims(2) == AffineMap.of(3, d2)


def test_compress_dims():
    m = AffineMap.of(4, d2, d0 + d2 * 3)
    assert m.compress_dims() == AffineMap.of(2, d1, d0 + d1 * 3)
    assert m.compress_dims([0]) == AffineMap.of(3, d1, d1 * 3)
    together = compress_unused_dims([AffineMap.of(4, d2), AffineMap.of(4, d1)])
    assert together == (AffineMap.of(2, d1), AffineMap.of(2, d0))


def test_fold_constants():
    assert STRIDED.fold_constants([None, 9], [4]) == AffineMap(2, 1, (d0 * 4 + 9, Const(2)))
    assert STRIDED.fold_constants([None, None], [None]) == STRIDED


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AffineMap.of(1, d1), "uses d1"),
        (lambda: AffineMap.of(1, s0), "uses s0"),
        (lambda: AffineMap.of(-1), "not -1"),
        (lambda: AffineMap.identity(10**12), "from 0 to 65536 dimensions"),
        (lambda: AffineMap.from_callable(lambda i, j: i * j), "not affine"),
    ],
)
def test_invalid_maps_are_refused(make, message):
    with pytest.raises(InvalidProgram, match=message):
        make()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: STRIDED.evaluate((1,), (1,)), "dimensions: the map has 2, but got values for 1"),
        (lambda: STRIDED.evaluate((1, 2)), "symbols: the map has 1, but got values for 0"),
        (lambda: STRIDED.evaluate(1, 2), "must be a sequence"),
        (lambda: STRIDED.evaluate((1, 2.5), (1,)), "must be an integer"),
        (lambda: STRIDED.evaluate((1, np.ones(2)), (1,)), "signed integers"),
        (lambda: STRIDED.evaluate((1, 2), (0,)), "at least 1"),
        (lambda: STRIDED.fold_constants((1, None), (-1,)), "at least 1"),
        (lambda: STRIDED.compose(AffineMap.identity(3)), "takes 2 dimensions"),
        (lambda: STRIDED.compose("(d0) -> (d0)"), "expected an affine map"),
        (lambda: STRIDED.shift_dims(1, 3), "offset must be from 0 to 2"),
        (lambda: STRIDED.compress_dims([2]), "from 0 to 1, not 2"),
        (lambda: compress_unused_dims([STRIDED, AffineMap.of(1)]), "equally many"),
        (lambda: AffineMap.from_callable(lambda i: i / 2), "not an affine map"),
        (lambda: AffineMap.from_callable(lambda i: i, 2), "not an affine map"),
        (lambda: AffineMap.from_callable(lambda i: None), "must be an integer"),
        (lambda: AffineMap.from_callable(lambda *dims: dims), "how many dimensions"),
        (lambda: AffineMap.from_callable(3), "expected a Python function"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(BadArgument, match=message):
        call()
