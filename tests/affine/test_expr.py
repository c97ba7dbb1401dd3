import copy
import operator
import pickle
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitred.affine import (
    Binary,
    Const,
    Dim,
    Kind,
    Linear,
    Symbol,
    as_expr,
    linear_form,
    simplify,
    simplify_within,
    value_range,
)
from splitred.errors import BadArgument, InvalidProgram
from splitred.limits import MAX_NESTING
from tests.support.expressions import random_trees

d0, d1, d2 = map(Dim, range(3))
s0, s1 = map(Symbol, range(2))


@pytest.mark.parametrize(
    "op", [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
)
@settings(derandomize=True, deadline=None, max_examples=50)
@given(x=st.integers(-(2**31), 2**31), y=st.integers(1, 2**31))
def test_operators_agree_with_python(op, x, y):
    for left, right in [(d0, y), (d0, s0), (x, s0), (Const(x), y), (x, Const(y))]:
        assert op(left, right).evaluate([x], [y]) == op(x, y)


@pytest.mark.parametrize(("x", "up"), [(-8, -4), (-7, -3), (-1, 0), (0, 0), (1, 1), (7, 4)])
def test_ceildiv_rounds_up(x, up):
    assert Const(x).ceildiv(2) == Const(up)
    assert d0.ceildiv(2).evaluate([x]) == d0.ceildiv(s0).evaluate([x], [2]) == up


def test_negation():
    assert (-(d0 - 2)).evaluate([7]) == -5


def test_arrays_evaluate_like_their_elements():
    dims = [np.arange(-4, 5).reshape(-1, 1), np.arange(-9, 9, 5), 3]
    for tree in random_trees(100, semi_affine=True):
        values = np.broadcast_to(tree.build().evaluate(dims, [np.int64(3), 2]), (9, 4))
        expected = [[tree.value((i, j, 3), (3, 2)) for j in range(-9, 9, 5)] for i in range(-4, 5)]
        assert values.tolist() == expected, tree


def test_numpy_integers_become_python_integers():
    expr = np.int64(3) * Dim(np.int32(0)) + np.uint8(200)
    assert expr == d0 * 3 + 200
    assert expr.evaluate([2**70]) == 3 * 2**70 + 200


@pytest.mark.parametrize("value", [1.0, "1", None, True, np.arange(2)])
def test_only_integers_are_constants(value):
    with pytest.raises(BadArgument, match="must be an integer"):
        as_expr(value)


@pytest.mark.parametrize("divisor", [0, -2, np.array([3, 0])])
def test_a_symbolic_divisor_is_checked_when_known(divisor):
    with pytest.raises(BadArgument, match="divisor in d0 mod s0 must be at least 1"):
        (d0 % s0).evaluate([5], [divisor])


def test_a_missing_value_is_named():
    with pytest.raises(BadArgument, match="for s1"):
        (d0 + s1).evaluate([1], [2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: d0 * (d1 + 1), "product of d0 and d1 \\+ 1 is not affine"),
        (lambda: Binary(Kind.MUL, d0, d0), "not affine"),
        (lambda: 4 // d0, "floordiv by d0"),
        (lambda: s0 % (d0 + s0), "mod by d0 \\+ s0"),
        (lambda: Const(7) // 0, "at least 1, not 0"),
        (lambda: d0 % -2, "at least 1, not -2"),
        (lambda: d0.ceildiv(s0 - s0), "at least 1, not 0"),
        (lambda: (d0 // s0).substitute((), [0]), "at least 1, not 0"),
        (lambda: Const(2**63), "64 bits"),
        (lambda: Const(-(2**63)), "64 bits"),
        (lambda: Const(10**5000), "64 bits"),
        (lambda: d0 + (2**63 - 1) + 1, "64 bits"),
        (lambda: (d0 * 2**40 + d1 * 2**40) * 2**40, "64 bits"),
        (lambda: Dim(-1), "count from 0"),
    ],
)
def test_invalid_expressions_are_refused(make, message):
    with pytest.raises(InvalidProgram, match=message):
        make()


def test_equality_is_structural():
    assert len({d0 * 2 + s0, Dim(0) * 2 + Symbol(0)}) == 1
    assert len({d0, s0, Const(0), d1 + d2, d1 + 2, d1 * 2, d1 - 1, d1 - 2}) == 8


@pytest.mark.parametrize("expr", [d0, Const(1), d0 + 1])
def test_expressions_are_frozen(expr):
    with pytest.raises(AttributeError):
        setattr(expr, expr.__match_args__[0], 3)


def test_substitution_is_simultaneous_and_simplifies():
    assert (d0 * 2 + d1 * 3 + d2).substitute([d1, d0]) == d1 * 2 + d0 * 3 + d2
    assert ((d0 * s0 + d1) % s0).substitute((), [4]) == d1 % 4


def test_replace_takes_the_outermost_match_once():
    expr = d0 // s0 + d0 * 5
    assert expr.replace({d0 // s0: d1, d0: d2, d1: 9, s0: 0}) == d1 + d2 * 5


def test_queries():
    expr = (d0 + d2 - d2) * s1
    assert (expr.used_dims, expr.used_symbols) == ({0, 2}, {1})
    assert expr.has_dims and not (s0 * s1 + 1).has_dims
    assert (d0 // 2 + s0 % 3 * 4).is_pure_affine
    assert not any(e.is_pure_affine for e in [expr, d0 // s0 + 1, d1 + 3 % s0])


@pytest.mark.parametrize(
    ("expr", "divisor"),
    [
        (d0, 1),
        (Const(-6), 6),
        (d0 * 4 + 6, 2),
        (d0 * 4 * (s0 * 3), 12),
        (d0 * 4 % 6, 2),
        ((d0 * 8 + 16).ceildiv(2), 4),
    ],
)
def test_known_divisor(expr, divisor):
    assert expr.known_divisor == divisor
    assert expr.is_multiple_of(-divisor) and not expr.is_multiple_of(divisor * 2)


def test_linear_form():
    assert linear_form(d1) == Linear({1: 1}, 0)
    assert linear_form((d2 * 3 + d0 + 1) * -2 + d1 + d0 * 2) == Linear({1: 1, 2: -6}, -2)
    assert linear_form(Binary(Kind.MUL, Const(3), d0)) == Linear({0: 3}, 0)
    assert [linear_form(e) for e in [s0, d0 * s0, d0 // 2 + d1, d0 % 2]] == [None] * 4


def long_sum():
    return sum(Dim(i) * 4 for i in range(1000))


def deepest():
    expr = d0
    for _ in range(MAX_NESTING // 2):
        expr = (expr * 3).ceildiv(2)
    return expr


@pytest.mark.parametrize("make", [long_sum, deepest])
def test_everything_works_up_to_the_limits(make):
    expr, point = make(), range(5, 1005)
    ranges = [(0, 2000)] * 1000
    value = expr.evaluate(point)

    assert expr == make() == pickle.loads(pickle.dumps(expr)) == copy.deepcopy(expr)
    assert str(expr).count("d0") == 1
    assert expr.substitute(point) == Const(value)
    assert simplify(expr).evaluate(point) == value
    assert simplify_within(expr, ranges).evaluate(point) == value
    assert value_range(expr, ranges)[1] == expr.evaluate([2000] * 1000)


def test_rules_run_along_a_long_sum():
    assert long_sum() // 4 == sum(map(Dim, range(1000)))
    assert (d0 + Dim(1000) * 4 + long_sum()) % 4 == d0 % 4
    assert reduce(operator.add, [Dim(i) * 4 for i in range(1, 1000)], d0) % 4 == d0 % 4
    halves = reduce(lambda x, y: Binary(Kind.ADD, x, y), [d0 // 2] * 1000, d1)
    assert halves + d0 // 2 * 2 == d1 + d0 // 2 * 1002


def test_nesting_is_limited():
    with pytest.raises(InvalidProgram, match=f"nest at most {MAX_NESTING}"):
        deepest() // 5


def test_growth_through_sharing_is_limited():
    expr = d0
    with pytest.raises(InvalidProgram, match="at most 4096 operators"):
        for _ in range(20):
            expr = expr // 3 + expr % 5
