"""IREE's and torch-mlir's reductions, against Python loops that do what IREE's lowering does."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import splitred as sr
from tests.parser.samples import opaque_names
from tests.support import exports, oracle
from tests.support.mlir import needs_mlir
from tests.support.native import checked

rng = np.random.default_rng(0)


def whole(*shape, dtype="f4"):
    return rng.integers(-4, 5, shape).astype(dtype)


def by_rows(function, dim, *arrays):
    """`function` takes one row of each array, or one element of an array of lower rank."""
    columns = [np.moveaxis(x, dim, -1) if x.ndim == 2 else x for x in arrays]
    results = (np.array(own) for own in zip(*map(function, *columns)))
    return [np.moveaxis(x, -1, dim) if x.ndim == 2 else x for x in results]


def scan(step, is_inclusive):
    def row(x, _, acc):
        out = [x[0] if is_inclusive else acc][: len(x)] if len(x) else []
        for element in x[1:] if is_inclusive else x[:-1]:
            out.append(acc := step(out[-1], element))
        return out, acc

    return row


def arg_compare(beats, base=0):
    def row(x, *rest):
        *given, best, place = rest
        for element, at in zip(x, given[0] if given else range(base, base + len(x))):
            best, place = (element, at) if beats(element, best) else (best, place)
        return best, place

    return row


def topk(beats):
    def row(x, *rest):
        *given, values, places = map(list, rest)
        for element, at in zip(x, given[0] if given else range(len(x))):
            for n, best in enumerate(values):
                wins = beats(element, best)
                if wins or (wins == beats(best, element) and at < places[n]):
                    at, places[n] = places[n], at
                if wins:
                    element, values[n] = best, element
        return values, places

    return row


X, INTS = whole(3, 11), whole(11, 3, dtype="i4")
NANS, PLACES = np.where(X == 2, np.nan, X), whole(3, 11, dtype="i4")
LOWEST = np.full((3, 2), -np.inf, "f4")
CASES = {  # the program, its arguments, and the same on rows
    "inclusive": (exports.scan((3, 11), 1, "addf", "f32"), [X, X, whole(3)], scan(operator.add, 1)),
    "exclusive": (
        exports.scan("??", 0, "subi", "i32", False), [INTS, INTS, INTS[0]], scan(operator.sub, 0),
    ),
    "torch": (
        exports.scan("??", 0, "maxsi", "i32", dialect="tm_tensor"), [INTS, INTS, INTS[5] + 9],
        scan(max, 1),
    ),
    "argmax": (
        exports.arg_compare((3, 11), 1, "ogt", "f32"), [NANS, whole(3) + 2, PLACES[:, 0]],
        arg_compare(operator.gt),
    ),
    "given_places": (
        exports.arg_compare("??", 0, "sle", "i32", given=True), [INTS, PLACES.T, INTS[0], INTS[1]],
        arg_compare(operator.le),
    ),
    "topk": (
        exports.topk((3, 11), 1, 2, "ogt", "f32"), [NANS, LOWEST, np.zeros((3, 2), "i4")],
        topk(operator.gt),
    ),
    "topk_of_places": (
        exports.topk("??", 0, "?", "slt", "i32", True), [INTS, PLACES.T, INTS[:4], INTS[4:8]],
        topk(operator.lt),
    ),
}  # fmt: skip


def expect(name, execute):
    text, arguments, row = CASES[name]
    wanted = by_rows(row, int("dimension(1)" in text), *arguments)
    for got, want in zip(execute(*arguments), wanted, strict=True):
        assert_array_equal(got, want)


@pytest.mark.parametrize("name", CASES)
def test_it_prints_back_and_runs(name, compile):
    program = sr.parse(text := CASES[name][0])

    assert str(program) == text
    expect(name, lambda *arguments: sr.run(program, *arguments))
    expect(name, lambda *arguments: checked(compile(program), *arguments))


@needs_mlir
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_a_split_is_plain_linalg_that_mlir_runs(name):
    split = str(sr.split_reduction(sr.parse(CASES[name][0]), 3))

    expect(name, lambda *arguments: oracle.run(split, [x.copy() for x in arguments]))


@pytest.mark.parametrize("length", [0, 1, 2])
@pytest.mark.parametrize("is_static", [True, False])
def test_a_scan_without_a_step_keeps_its_accumulator(length, is_static):
    program = sr.parse(exports.scan((3, length) if is_static else "??", 1, "addf", "f32"))
    arguments = X[:, :length], X[:, :length] + 1, np.full(3, 99, "f4")

    for got, want in zip(
        sr.run(program, *arguments), by_rows(scan(operator.add, 1), 1, *arguments)
    ):
        assert_array_equal(got, want)


def test_a_step_that_is_left_out_cannot_fail():
    program, x = sr.parse(exports.scan([3], 0, "divsi", "i32", False)), np.int32([2, 3, 0])

    assert sr.run(program, x, x, np.int32(60))[0].tolist() == [60, 30, 10]


def test_an_index_base_is_added():
    program = sr.parse(exports.arg_compare((3, 11), 1, "ogt", "f32", "i64", base=True))

    _, places = sr.run(program, X, LOWEST[:, 0], [0, 0, 0], 100)

    assert_array_equal(places, X.argmax(1) + 100)


def test_verify_tells_a_split_top_k_from_one_with_other_ties():
    program = sr.parse(text := exports.topk((2, 7), 1, 2, "sgt", "i8"))

    assert sr.verify(program, sr.split_reduction(program, 2)).status == "equal"
    assert sr.verify(program, sr.parse(text.replace("sgt", "sge"))).status == "differs"


@pytest.mark.parametrize(("mask", "brackets"), [(None, "{}"), ("i1", "<>"), ("f32", "<>")])
def test_attention(mask, brackets):
    extents = {"h": 2, "m": "?", "d": 4, "t": 7, "n": 5}
    axes = f"hmd htd hnt {'tm' * bool(mask)} mhn"
    program = sr.parse(exports.attention(axes, extents, mask=mask, brackets=brackets))
    q, k, v, bias = whole(2, 3, 4), whole(2, 7, 4), whole(2, 5, 7), whole(7, 3)
    masks, bias = {None: ([], 0), "f32": ([bias], bias.T)}.get(
        mask, ([bias > -2], np.where(bias.T > -2, 0, -np.inf))
    )
    weights = np.exp(q @ k.mT / 4 + bias)
    wanted = np.einsum("hmt,hnt->mhn", weights / weights.sum(2, keepdims=True), v)

    split, arguments = sr.split_reduction(program, 2), [q, k, v, 0.25, *masks, whole(3, 2, 5)]

    assert len(split.reductions) > len(program.reductions) == 4
    for got in sr.run(sr.parse(str(split)), *arguments), sr.compile(program)(*arguments):
        assert_allclose(got, wanted, atol=1e-5)


def test_the_region_of_attention_sees_scores_in_base_two():
    text = exports.attention("md td tn mn", dict.fromkeys("mdtn", 3), score="math.tanh %s : f32")
    q, k, v = whole(3, 3, 3)
    weights = np.exp2(np.tanh(q @ k.T / 8 / np.log(2)))

    got = sr.run(sr.parse(text), q, k, v, 0.125, v)

    assert_allclose(got, weights @ v / weights.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("inclusive(true)", "inclusive(true) reversed"),
        ("inclusive(true)", "inclusive(true) {is_reversed}"),
        ("dimension(1)", "dimension(2)"),
        ("arith.addf", "acme.add"),
        ("f32", "f80"),
        ("yield %c", "yield %c, %c, %c"),
        ("} ->", "} order(last) ->"),
    ],
)
def test_another_form_passes_through(old, new):
    program = sr.parse(text := CASES["inclusive"][0].replace(old, new))

    assert str(program) == text
    assert "iree_linalg_ext.scan" in opaque_names(program)


@pytest.mark.parametrize("options", [{"inner_parallel": True}, {"index": 2}])
@pytest.mark.parametrize("name", ["inclusive", "topk"])
def test_a_split_of_all_reductions_skips_one_that_it_cannot_split(name, options):
    program = sr.parse(text := CASES[name][0])

    with pytest.warns(UserWarning, match=":2:10: skipped iree_linalg_ext") as caught:
        assert str(sr.split_reduction(program, 4, **options)) == text
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(sr.Refused):
        sr.split_reduction(program, 4, op=0, **options)
