import random

import pytest

from splitred.affine import AffineMap, Dim, Symbol, insert_parallel_dim, scale_reduction_dim
from splitred.errors import BadArgument
from tests.support.expressions import random_point, random_trees

d0, d1, d2 = map(Dim, range(3))
OUTPUT = AffineMap.of(3, d0, d2)


def test_the_two_new_loops_spell_the_old_index():
    rng = random.Random(3)
    for tree in random_trees(300, seed=3, semi_affine=True):
        dims, symbols = random_point(rng)
        dim, chunk = rng.randrange(3), rng.randint(1, 9)

        scaled = scale_reduction_dim(AffineMap(3, 2, [tree.build()]), dim, chunk)

        point = (*dims[:dim], *divmod(dims[dim], chunk), *dims[dim + 1 :])
        assert scaled.evaluate(point, symbols) == (tree.value(dims, symbols),)


def test_scaling_distributes_nothing():
    scaled = scale_reduction_dim(AffineMap.of(3, d1 * 2 + d2 * 3), 2, 3)
    assert str(scaled) == "(d0, d1, d2, d3) -> (d1 * 2 + (d2 * 3 + d3) * 3)"


def test_a_symbolic_chunk_is_declared():
    scaled = scale_reduction_dim(AffineMap.identity(2), 0, Symbol(0))
    assert str(scaled) == "(d0, d1, d2)[s0] -> (d0 * s0 + d1, d2)"


@pytest.mark.parametrize(
    ("index", "results"), [(0, "d1, d0, d3"), (1, "d0, d1, d3"), (2, "d0, d3, d1")]
)
def test_the_new_result_goes_at_index(index, results):
    assert str(insert_parallel_dim(OUTPUT, 1, index)) == f"(d0, d1, d2, d3) -> ({results})"


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (scale_reduction_dim, (OUTPUT, 3, 2), "dim must be from 0 to 2, not 3"),
        (scale_reduction_dim, (OUTPUT, -1, 2), "dim must be from 0 to 2, not -1"),
        (scale_reduction_dim, (AffineMap.of(0), 0, 2), "has none"),
        (scale_reduction_dim, (OUTPUT, 0, 0), "chunk must be at least 1"),
        (scale_reduction_dim, (OUTPUT, 0, 2.0), "chunk must be an integer"),
        (scale_reduction_dim, (OUTPUT, 0, d1), "expression of symbols"),
        (scale_reduction_dim, (OUTPUT, 0, 2**63), "64 bits"),
        (insert_parallel_dim, (OUTPUT, 1, 3), "index must be from 0 to 2, not 3"),
        (insert_parallel_dim, (None, 1, 0), "expected an affine map"),
    ],
)
def test_bad_arguments_are_refused(function, arguments, message):
    with pytest.raises(BadArgument, match=message):
        function(*arguments)
