"""Dynamic sizes against Python's integers."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from splitred.runtime.formulas import Formulas
from splitred.sizes import Dynamic, Flattened, ceildiv, least, maximum, minimum, most, ratio

OPERATIONS = [
    (operator.add,) * 2,
    (operator.sub,) * 2,
    (operator.mul,) * 2,
    (minimum, min),
    (maximum, max),
    (lambda a, b: a // maximum(b, 1), lambda a, b: a // max(b, 1)),
    (lambda a, b: a % maximum(b, 1), lambda a, b: a % max(b, 1)),
]
M, N = (Dynamic.input(n, 100, least=1) for n in range(2))
leaves = st.sampled_from([M, N]) | st.integers(-9, 17)
trees = st.recursive(
    leaves, lambda own: st.tuples(st.sampled_from(OPERATIONS), own, own), max_leaves=8
)


def both_ways(tree, inputs):
    if not isinstance(tree, tuple):
        return tree, dict(zip([M, N], inputs)).get(tree, tree)
    (symbolic, plain), (a, x), (b, y) = tree[0], *(both_ways(own, inputs) for own in tree[1:])
    return symbolic(a, b), plain(x, y)


def evaluated(size, inputs, conditions=()):
    flat = Flattened([size, *conditions], 2)
    formulas = Formulas(flat.constants, flat.steps, [flat.positions[own] for own in conditions])
    values = formulas.evaluator()(inputs)
    return values and values[flat.positions[size]]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(trees, st.tuples(*[st.integers(1, 40)] * 2))
def test_a_size_has_the_value_of_its_formula_and_keeps_its_bounds(tree, inputs):
    size, want = both_ways(tree, inputs)

    assert evaluated(size, inputs) == want
    assert least(size) <= want <= most(size)


def test_equal_sizes_have_one_form():
    assert N // 8 * 8 + N % 8 == N
    assert (M + 1) * (N - 1) == N * M - M + N - 1
    assert ceildiv(4 * N, 4) == N and minimum(N, N + 1) == N
    assert ratio(6 * M * N, 4 * N * M) == 1.5 and ratio(M * N, N) is None


def test_a_failed_condition_and_an_overflow_give_no_values():
    assert evaluated(N, (3, 3), [M - N]) == 3
    assert evaluated(N, (3, 4), [M - N]) is None
    assert evaluated(M * N, (2**32, 2**32)) is None
