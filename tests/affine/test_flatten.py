import random

import pytest

from splitred.affine import Const, Dim, Symbol, simplify, simplify_within
from splitred.errors import InvalidProgram
from tests.support.expressions import random_point, random_trees

d0, d1 = map(Dim, range(2))
s0, s1 = map(Symbol, range(2))


@pytest.mark.parametrize("semi_affine", [False, True])
def test_random_expressions_keep_their_values(semi_affine):
    rng = random.Random(0)
    for tree in random_trees(1500, semi_affine=semi_affine):
        points = [random_point(rng) for _ in range(3)]
        built = tree.build()
        # Narrow ranges about the first point, so that they decide some divisions.
        ranges = [(x - rng.randrange(4), x + rng.randrange(4)) for x in points[0][0]]
        flat, reduced = simplify(built), simplify_within(built, ranges)

        assert reduced.evaluate(*points[0]) == tree.value(*points[0]), (str(tree), ranges)
        for point in points:
            value = tree.value(*point)
            assert built.evaluate(*point) == flat.evaluate(*point) == value, (str(tree), point)
            assert built.known_divisor == value == 0 or value % built.known_divisor == 0


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (d1 * 4 + d0 + d0, "d0 * 2 + d1 * 4"),
        (d0 // 4 * 4 + d0 % 4, "d0"),
        (d0 * 2 // 4, "d0 floordiv 2"),
        (d0 % 32 * 64, "d0 * 64 - (d0 floordiv 32) * 2048"),
        (d0 // 2 // 3, "(d0 floordiv 2) floordiv 3"),
        (d0 - (d0 + 1), "-1"),
        ((d1 - (d1 + 2)) // 8 % 8, "7"),
        ((d0 * s0 + s0 * 3) // s0, "d0 + 3"),
        ((d0 * s0 * s1).ceildiv(s1), "d0 * s0"),
        ((d0 * s0 + s0) % s0, "0"),
        (d0 * s0 % (s0 * 4) // s0, "d0 mod 4"),
        ((d0 - d0 % s0) % s0, "0"),
        (d0 % s0 % s0, "d0 mod s0"),
        ((s0 + s1) // (s1 + s0), "1"),
        (d0 * -2 * s0 + d1 + d0 * s0 * 2, "d1"),
        (d0 * (s0 + 3 - s0), "d0 * 3"),
    ],
)
def test_simplified_text(expr, text):
    assert str(simplify(expr)) == text


@pytest.mark.parametrize(
    ("expr", "dims", "symbol", "value"),
    [
        pytest.param(d0 + (d0 // s0 * s0 - 1), [7], 2, 12, id="a sum is no product"),
        pytest.param(d0 + (d0 // 2 * 2 - 1), [7], 2, 12, id="nor with a constant divisor"),
        pytest.param(d0 // s0 + d0 % s0 + d1, [7, 0], 4, 4, id="floordiv is not mod"),
        pytest.param((s0 // 2 + s0 * 3 // 2) // s0, [], 2, 2, id="quotients in a sum"),
        pytest.param((s0 // 2 + s0) * 4 // s0, [], 2, 6, id="a quotient in a product"),
        pytest.param((d0 - d0 % s0) // s0, [7], 2, 3, id="a multiple has a quotient"),
        pytest.param((d0 - d0 % 4) // 4 + d1 * s0, [9, 1], 2, 4, id="by a constant too"),
        pytest.param(d0 * s0 // s0 // s0, [9], 2, 4, id="a factor cancels once"),
        pytest.param((d0 * s0 * 2).ceildiv(s0).ceildiv(s0), [9], 4, 5, id="under ceildiv too"),
        pytest.param(d0 * 2 // 4 % 2, [2], 1, 1, id="a quotient loses its factors"),
    ],
)
def test_what_mlir_gets_wrong(expr, dims, symbol, value):
    for form in [expr, simplify(expr), simplify_within(expr, {})]:
        assert form.evaluate(dims, [symbol]) == value


def test_a_product_that_mlir_wraps_to_zero_is_refused():
    with pytest.raises(InvalidProgram, match="64 bits"):
        d0 * 2**62 * 4


def test_a_quotient_is_not_called_even():
    assert not (d0 * 2 // 4).is_multiple_of(2)
    assert not (d0 * 2).ceildiv(4).is_multiple_of(2)


def test_what_cannot_be_flattened_within_the_limits_stays():
    doubling = d0
    for modulus in range(101, 131):
        doubling = doubling % modulus * 3
    overflowing = (d0 * 2**62 + d1) * 4
    undefined = Const(0) // (s0 + s1 - s1 - s0)

    for expr in [doubling, overflowing, undefined]:
        assert simplify(expr) is expr
    for expr in [overflowing, undefined]:
        assert simplify_within(expr, {}) is expr
