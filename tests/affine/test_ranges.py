import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitred.affine import Dim, Symbol, linear_form, simplify_within, value_range
from splitred.errors import BadArgument
from tests.support.expressions import random_trees

d0, d1, d2 = map(Dim, range(3))
s0 = Symbol(0)
seeded = settings(derandomize=True, deadline=None, max_examples=100)


def grid(ranges):
    return np.meshgrid(*(np.arange(low, high + 1) for low, high in ranges))


def test_bounds_and_values_hold_at_every_point():
    rng = random.Random(1)
    for tree in random_trees(2000, seed=1, symbols=False):
        lows = [rng.choice([0, 0, rng.randint(-20, 20)]) for _ in range(3)]
        ranges = [(low, low + rng.choice([0, 1, 2, 3, 7, 17])) for low in lows]
        points, expr = grid(ranges), tree.build()
        values = tree.value(points, ())

        low, high = value_range(expr, ranges)

        assert low <= np.min(values) and np.max(values) <= high, (str(tree), ranges)
        assert np.all(simplify_within(expr, ranges).evaluate(points) == values), (str(tree), ranges)


@seeded
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-9, 9)), min_size=1), st.integers(-9, 9))
def test_bounds_of_a_linear_expression_are_reached(terms, constant):
    ranges = [(-3, 2), (0, 4), (5, 6)]
    points = grid(ranges)
    values = sum(points[dim] * k for dim, k in terms) + constant

    bounds = value_range(sum(Dim(dim) * k for dim, k in terms) + constant, ranges)

    assert bounds == (values.min(), values.max())


@pytest.mark.parametrize(
    ("expr", "bounds"),
    [
        (d0 % 4, (0, 3)),
        (d0 % 200, (0, 99)),
        (d0 * 4 % 8, (0, 4)),
        ((d0 - 7) // 2, (-4, 46)),
        (d0.ceildiv(8), (0, 13)),
        (d0 * 64 - d0 // 32 * 2048, (0, 31 * 64)),
    ],
)
def test_bounds_through_divisions(expr, bounds):
    assert value_range(expr, [(0, 99)]) == bounds


@pytest.mark.parametrize("expr", [d0 + s0, d1])
def test_bounds_need_a_range_for_every_input(expr):
    with pytest.raises(BadArgument, match="cannot bound"):
        value_range(expr, [(0, 3)])


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        ((d0 * 16 + d2) // 16, "d0"),
        ((d0 * 16 + d2) % 16, "d2"),
        ((d0 * 4096 + d1 * 16 + d2) // 64, "d0 * 64 + d1 floordiv 4"),
        ((d0 * 4096 + d1 * 16 + d2) % 64, "d2 + (d1 mod 4) * 16"),
        ((d0 * 16 + 15 - d2) // 16, "d0"),
        ((d0 * 16 + d2 + 35 - 3) % 16, "d2"),
        ((d0 * 16 + d2 + 1).ceildiv(16), "d0 + 1"),
        ((d0 * 3 + d2) * 2 + d0, "d0 * 7 + d2 * 2"),
        (d1 // 4 * 4 + d1 % 4, "d1"),
        ((d1 + d2) // 4 * 12 + d0 + (d1 + d2) % 4 * 3, "d0 + d1 * 3 + d2 * 3"),
        (d1 // 4 % 8 * 4 + d1 % 4, "d1 mod 32"),
        (d1 % 32 // 4 * 4 + d1 % 32 % 4, "d1 mod 32"),
        ((d1 * 3 + d2) % 6 // 2 * 2 + (d1 * 3 + d2) // 6 * 6 + (d1 * 3 + d2) % 2, "d1 * 3 + d2"),
        (d1 // 2 // 3, "d1 floordiv 6"),
        (d1 % 4 // 4, "0"),
        (d2 // 16 + s0 * d2, "d2 * s0"),
        ((Dim(7) * 16 + d2) // 16, "d7"),
    ],
)
def test_simplified_text(expr, text):
    assert str(simplify_within(expr, [(0, 9), (0, 255), (0, 15)])) == text


def test_positions_may_be_large_and_sparse():
    i, j, k = Dim(10**9), Dim(5), Dim(77)
    ranges = {10**9: (0, 9), 5: (0, 7), 77: (3, 3)}
    assert simplify_within((i * 8 + j) // 8 + k * 2, ranges) == i + 6


@seeded
@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(1, 9), st.booleans())
def test_an_index_taken_apart_and_put_together_is_linear(shape, tile, peel):
    """What addressing a reshaped tensor from a tiled loop does."""
    size = math.prod(shape)
    flat = d0 * tile + d1
    ranges = [(0, max(size // tile, 1) - 1), (0, min(tile, size) - 1)]
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    indices = [
        flat % (stride * extent) // stride if peel else flat // stride % extent
        for stride, extent in zip(strides, shape)
    ]

    address = simplify_within(sum(i * stride for i, stride in zip(indices, strides)), ranges)

    assert linear_form(address) == linear_form(simplify_within(flat, ranges))
