import json
import re
from functools import reduce
from math import inf

import numpy as np
import pytest

import splitred as sr
from tests.support.reductions import FORMS, assert_splits, reduction, refusal_codes, run_row

NUMBERS = (1, -2, 0.5, 3, 4, -1)
SUM = reduction("x: i32", "a: i32", "%r = addi %a, %x : i32; %r")
HORNER = reduction(
    "c: i64, x: i64",
    "value: i64, power: i64",
    "%s = muli %value, %x : i64; %v = addi %s, %c : i64; %p = muli %power, %x : i64; %v, %p",
)
POLYNOMIALS = sr.Combiner((0, 1), lambda a, b: (a[0] * b[1] + b[0], a[1] * b[1]))


def test_logaddexp():
    body = (
        "%p = math.exp %a : f32; %q = math.exp %x : f32; %s = addf %p, %q : f32;"
        "%r = math.log %s : f32; %r"
    )
    program, pool = reduction("x: f32", "a: f32", body), (*NUMBERS, -inf)
    assert_splits(program, [pool, pool], tolerance=1e-5, combiner=sr.Combiner(-inf, np.logaddexp))


def test_hypot_leaves_a_negative_init_alone_if_there_is_no_element():
    body = "%p = mulf %a, %a : f32; %s = math.fma %x, %x, %p : f32; %r = math.sqrt %s : f32; %r"
    program = reduction("x: f32", "a: f32", body)
    assert_splits(program, [NUMBERS] * 2, tolerance=1e-5, combiner=sr.Combiner(0, np.hypot))


def test_top_two():
    def merge(a, b):
        return np.maximum(a[0], b[0]), np.maximum(np.minimum(a[0], b[0]), np.maximum(a[1], b[1]))

    body = (
        "%top = maximumf %first, %x : f32; %low = minimumf %first, %x : f32;"
        "%next = maximumf %second, %low : f32; %top, %next"
    )
    program = reduction("x: f32", "first: f32, second: f32", body)
    assert_splits(program, [NUMBERS] * 3, combiner=sr.Combiner((-inf, -inf), merge))


@pytest.mark.parametrize("form", ["contiguous", "scaling"])
def test_horner_splits_where_order_is_kept(form):
    split = FORMS[form](HORNER, 3, combiner=POLYNOMIALS)
    again = FORMS[form](sr.parse(str(split)), 2, combiner=POLYNOMIALS)
    for program in (split, again):
        assert run_row(program, [1, 2, 3, 4, 5, 6, 7], [10] * 7, 9, 1) == (91234567, 10**7)


def test_horner_is_refused_across_lanes():
    with pytest.raises(sr.Refused, match="not commutative") as caught:
        sr.split_reduction(HORNER, 2, inner_parallel=True, combiner=POLYNOMIALS)
    assert caught.value.code == "order-sensitive"


def test_with_a_wider_partial_type():
    program = reduction("x: bf16", "a: bf16", "%r = addf %a, %x : bf16; %r")
    combiner = sr.Combiner(-0.0, lambda a, b: a + b)
    split = sr.split_reduction(program, 2, combiner=combiner, partial_type="f32")
    assert run_row(split, [256, 1, -256, 0], 0) == 1


def test_a_merge_that_the_solver_cannot_decide_is_tested_and_used_with_a_warning():
    """tanh adds as velocities do in relativity, which the solver does not know."""
    body = (
        "%p = math.atanh %a : f64; %t = math.tanh %x : f64; %q = math.atanh %t : f64;"
        "%s = addf %p, %q : f64; %r = math.tanh %s : f64; %r"
    )
    program = reduction("x: f64", "a: f64", body)
    combiner = sr.Combiner(0, lambda a, b: np.tanh(np.arctanh(a) + np.arctanh(b)))

    with pytest.warns(UserWarning, match="only tested"):
        split = sr.split_reduction(program, 2, combiner=combiner)
    with pytest.warns(UserWarning, match="only tested"):
        assert sr.explain(program, combiner=combiner)[0].evidence == "tested"
    assert run_row(split, [0.1, 0.2, -0.4, 0.3, 0.5], 0) == pytest.approx(np.tanh(0.7))


@pytest.mark.parametrize(
    ("neutral", "merge", "fault"),
    [
        (5, lambda a, b: a + b, "not neutral"),
        (0, lambda a, b: a | b, "disagrees"),
        (0, lambda a, b: a + b + a * a * b, "disagrees"),
        (0, lambda a, b: np.where(a * 3 == 3003, a, a + b), "disagrees"),
    ],
)
def test_a_wrong_merge_is_refuted_by_a_real_sequence(neutral, merge, fault):
    with pytest.raises(sr.Refused, match=fault) as caught:
        sr.split_reduction(SUM, 2, combiner=sr.Combiner(neutral, merge))

    pattern = r"from (.*), the elements (.*) give (.*), but .* partials of (.*) they give (.*)"
    init, elements, in_order, runs, merged = re.search(pattern, caught.value.message).groups()
    partials = [neutral + sum(json.loads(run)) for run in runs.split(" and ")]
    assert caught.value.code == "combiner-law"
    assert int(in_order) == int(init) + sum(json.loads(f"[{elements}]"))
    assert int(in_order) != int(merged) == merge(int(init), reduce(merge, partials))


@pytest.mark.parametrize(("type_", "limit"), [("f32", "1.0e30"), ("i32", "1000000")])
def test_the_laws_are_tested_up_to_the_bodys_constants(type_, limit):
    add, least = ("addf", "minimumf") if type_ == "f32" else ("addi", "minsi")
    body = f"%c = constant {limit} : T; %s = {add} %a, %x : T; %r = {least} %s, %c : T; %r"
    program = reduction(f"x: {type_}", f"a: {type_}", body.replace("T", type_))
    assert refusal_codes(program, combiner=sr.Combiner(0, lambda a, b: a + b)) == {"combiner-law"}


@pytest.mark.parametrize(
    ("combiner", "complaint"),
    [
        (np.add, "sr.Combiner"),
        (sr.Combiner(0, None), "sr.Combiner"),
        (sr.Combiner((0, 0), np.add), "1 result"),
        (sr.Combiner("0", np.add), "neutral element"),
        (sr.Combiner(0.5, np.add), "does not fit"),
        (sr.Combiner(-inf, np.maximum), "does not fit"),
        (sr.Combiner(1j, np.add), "does not fit"),
        (sr.Combiner(1 << 40, np.minimum), "does not fit"),
        (sr.Combiner(0, max), "np.maximum"),
        (sr.Combiner(0, lambda a, b: (a, b)), "returned 2"),
        (sr.Combiner(0, lambda a, b: None), "NoneType"),
        (sr.Combiner(0, lambda a: a), "two states"),
    ],
)
def test_bad_combiners(combiner, complaint):
    with pytest.raises(sr.BadArgument, match=complaint):
        sr.split_reduction(SUM, 2, combiner=combiner)
