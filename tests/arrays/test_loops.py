"""`sr.fold` and `sr.scan` compute what the same step computes on NumPy arrays."""

import math
from collections import namedtuple

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import splitred as sr
from benchmarks.loops import LOOPS
from tests.support.loops import assert_close, in_order, parts, spoiled


@pytest.mark.parametrize(
    "name", ["sum of numerals", "brightness", "Fourier coefficient", "trapezoids"]
)
def test_long_loops_on_lanes_and_threads(name):
    loop, rng = LOOPS[name], np.random.default_rng(0)
    data = loop.data(rng, (2, 17_003))
    data[0][1] = spoiled(rng, data[0][1], 0.001)
    want = in_order(loop.step, loop.init, data)

    one, three = (sr.scan(loop.step, loop.init, *data, threads=count) for count in (1, 3))

    assert [x.dtype for x in parts(one)] == [x.dtype for x in want]
    assert_close(one, want)
    np.testing.assert_equal(one, three)
    assert_close(sr.fold(loop.step, loop.init, *data), [x[:, -1] for x in want])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "f4", "f8", "?"])
@pytest.mark.parametrize("shape", [(300_007,), (21, 9001), (70, 1001), (5000, 37)])
def test_rows_of_every_width_are_stored_in_their_places(dtype, shape):
    x = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    ufunc = np.logical_xor if dtype == "?" else np.add
    got = sr.scan(ufunc, x.dtype.type(0), x)
    assert_array_equal(got, ufunc.accumulate(x, -1, dtype), strict=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_arrays_broadcast_and_an_init_covers_the_other_axes(axis, order):
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, (4, 5, 6)).transpose(order)
    gates = rng.integers(-2, 3, (x.shape[1], 1))
    whole = [np.moveaxis(own, axis, -1) for own in np.broadcast_arrays(x, gates, 3)]
    init = rng.integers(0, 9, whole[0].shape[1])

    def step(s, x, gate, k):
        return gate * s + k * x

    (want,) = in_order(step, init, whole, [np.broadcast_to(init, whole[0].shape[:2])])
    assert_array_equal(sr.scan(step, init, x, gates, 3, axis=axis), np.moveaxis(want, -1, axis))
    assert_array_equal(sr.fold(step, init, x, gates, 3, axis=axis), want[..., -1])


@pytest.mark.parametrize(
    ("init", "dtype", "want"),
    [
        (0, "f4", "f4"),
        (0, "u1", "u1"),
        (0.0, "i4", "f8"),
        (0, "?", "i8"),
        (np.float64(0), "f4", "f8"),
    ],
)
def test_a_python_number_takes_the_type_that_numpy_would_give_it(init, dtype, want):
    total = sr.fold(np.add, init, np.ones(3, dtype))
    assert (total, type(total)) == (3, np.dtype(want).type)


TERMS = [
    lambda a, b: a + b,
    lambda a, b: (a > b) * 2 + (a <= 100),
    lambda a, b: np.maximum(a, b) - np.minimum(a, 3),
    lambda a, b: a // 7 + a % 5,
    lambda a, b: a / 4 + b**2,
    lambda a, b: abs(a) * np.int64(2**40) + np.sign(b),
    lambda a, b: np.where(a, b, 1) + np.clip(a, 2, 90).astype("u1"),
]


@pytest.mark.parametrize(
    "dtypes", [("u1", "u1"), ("u1", "i1"), ("u4", "i2"), ("i4", "f4")], ids=str
)
def test_a_step_has_numpy_s_types_and_signs(dtypes):
    a, b = (
        np.random.default_rng(n).integers(-128, 128, 50).astype(own) for n, own in enumerate(dtypes)
    )
    wants = [term(a, b) for term in TERMS]

    def step(state, a, b):
        terms = [term(a, b) for term in TERMS]
        assert [x.dtype for x in terms] == [x.dtype for x in wants]
        return tuple(s + x for s, x in zip(state, terms))

    got = sr.fold(step, tuple(x.dtype.type(0) for x in wants), a[:, None], b[:, None])
    assert_close(got, wants)


def test_a_named_tuple_keeps_its_names_and_augmented_assignment_works():
    def step(state, x):
        total = state.total
        total += x
        return state._replace(total=total, seen=state.seen | (x > 2))

    state = namedtuple("State", "total seen")(0, False)
    assert sr.fold(step, state, [1, 2, 3])._asdict() == {"total": 6, "seen": True}


def test_a_changed_closure_is_traced_again():
    def step(s, x):
        return s * base + x

    for base in (2, 10):
        assert sr.fold(step, 0, [1, 0, 1]) == base**2 + 1


def test_no_elements():
    assert sr.fold(np.add, 4.0, np.empty((2, 0))).tolist() == [4, 4]
    assert sr.scan(np.add, 4.0, np.empty((0, 3))).shape == (0, 3)


def test_a_loop_with_no_merge_runs_in_order_and_warns_at_each_call():
    def step(s, x):
        return np.tanh(s + x)

    x = np.random.default_rng(0).standard_normal((2, 5000))
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match=r"in order.*math\.tanh") as caught:
            assert_close(sr.scan(step, 0.0, x), in_order(step, 0.0, [x]))
        assert caught[0].filename == __file__


def test_a_combiner_of_the_user_s_is_used_or_refuted():
    def step(s, x):
        return s + x + s * x * (s * 0 + 1)

    x = np.random.default_rng(0).integers(-5, 5, 20_000) * 2
    want = np.cumprod(1 + x) * 8 - 1
    assert_array_equal(sr.scan(step, 7, x, combiner=sr.Combiner(0, step)), want)
    with pytest.raises(sr.Refused, match="disagrees"):
        sr.fold(step, 7, x, combiner=sr.Combiner(0, np.add))


@pytest.mark.parametrize(
    ("step", "init", "x", "want"),
    [
        (lambda s, x: 2 * s + x, 0.0, np.r_[np.zeros(20_000), 3.0], 3),
        (lambda s, x: 2 * s + x, 1.0, np.full(20_000, -1.0), 1),
        (lambda s, x: np.maximum(s + x, 0), np.int32(0), np.full(20_001, 2**30, "i4"), 2**30),
    ],
    ids=["a coefficient overflows", "a growing recurrence cancels", "a sum wraps"],
)
def test_the_guard_gives_the_loop_s_own_result(step, init, x, want):
    assert sr.fold(step, init, x) == sr.scan(step, init, x)[-1] == want


def test_a_nan_in_one_row_changes_no_bit_of_another():
    x = np.random.default_rng(0).standard_normal((2, 20_000))
    for function in (sr.fold, sr.scan):
        clean = function(lambda s, x: 0.99 * s + x, 0, x)
        dirty = function(lambda s, x: 0.99 * s + x, 0, np.where(x == x[0, 77], np.nan, x))
        assert np.isnan(dirty[0]).any() and (dirty[1] == clean[1]).all()


def test_dask_arrays_stay_lazy():
    loop = LOOPS["peak meter"]
    (x,) = loop.data(np.random.default_rng(0), (3, 100))
    (want,) = in_order(loop.step, loop.init, [x])
    for function, own in ((sr.fold, want[:, -1]), (sr.scan, want)):
        lazy = function(loop.step, loop.init, da.from_array(x, (2, 30)))
        assert isinstance(lazy, da.Array)
        assert_close(lazy.compute(scheduler="sync"), [own])


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda s, x: s + x if x > 0 else s, "np.where"),
        (lambda s, x: max(s, x), "np.maximum"),
        (lambda s, x: s + math.exp(x), "NumPy's functions"),
        (lambda s, x: np.int32(s + x), "astype"),
        (lambda s, x: s + np.arange(4)[x], "astype|table"),
        (lambda s, x: s + np.ones(2), "pass each array"),
        (lambda s, x: np.sum([s, x], dtype=float), "NumPy's functions|cannot trace"),
        (lambda s: s, r"step\(state, 1 element"),
        (lambda s, x: None, "returns 0 value"),
        (lambda s, x: (s, x), "returns 2 value"),
        (lambda s, x: s + x / 2, "gives float64 for a state that its init makes int64"),
        (lambda s, x: s + x + 2**70, "cannot trace"),
        ("add", "takes a function"),
    ],
)
def test_a_step_that_cannot_be_traced_is_told_what_to_write(step, words):
    with pytest.raises(sr.BadArgument, match=words):
        sr.fold(step, 0, [1, 2, 3])


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((0,), {}, "at least one array"),
        (((), [1]), {}, "at least one value"),
        ((0, 5), {}, "no axis -1"),
        ((0, [1]), {"axis": 1}, "no axis 1"),
        ((0, [1]), {"axis": [0]}, "cannot be a list"),
        (([0, 0], [1, 2, 3]), {}, "should be a tuple"),
        ((300, np.uint8([1])), {}, "needs a type"),
        (("zero", [1]), {}, "the init should be"),
        ((0, np.ma.masked_equal([1, 2], 2)), {}, "masked"),
        ((0, [1]), {"threads": 0}, "threads"),
        ((0, [1]), {"combiner": np.add}, "sr.Combiner"),
        ((0, [1, 2], [1, 2, 3]), {}, "do not broadcast"),
    ],
)
def test_bad_arguments(arguments, options, words):
    with pytest.raises(sr.BadArgument, match=words):
        sr.fold(lambda s, x, *_: s + x, *arguments, **options)


@pytest.mark.parametrize(("merge", "neutral"), [(np.maximum, 0), (np.minimum, 255)])
def test_a_combiner_sees_an_unsigned_state_as_unsigned(merge, neutral):
    x = np.uint8([100, 200, 3] * 100)
    assert sr.fold(merge, neutral, x, combiner=sr.Combiner(neutral, merge)) == merge.reduce(x)


@pytest.mark.parametrize("dtype", ["i4", "u1"])
@pytest.mark.parametrize("divide", [np.floor_divide, np.remainder, np.fmod])
def test_an_integer_division_by_zero_gives_zero_as_in_numpy(divide, dtype):
    x = np.array([5, 0, 7], dtype)
    with np.errstate(divide="ignore"):
        want = divide(12, x).sum()
    assert sr.fold(lambda total, x: total + divide(12, x), 0, x) == want


@pytest.mark.parametrize(
    ("init", "message"), [(None, "the init should be"), ([0, 0], "is a tuple")]
)
def test_an_init_of_the_wrong_form_is_named(init, message):
    with pytest.raises(sr.BadArgument, match=message):
        sr.fold(lambda state, x: [state[0] + x, state[1]], init, np.ones((2, 5)))
