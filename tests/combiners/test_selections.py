"""Bodies that compare and choose. The judge is the unsplit op, on rows full of ties and NaN."""

import contextlib
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitred as sr
from tests.support.reductions import FLOATS, FORMS, assert_splits, reduction, refusal_codes

POSITION = "%k = linalg.index 1 : index; %p = index_cast %k : index to i32;"
ORDERS = [flavour + name for flavour in "ou" for name in ("gt", "ge", "lt", "le")]
POOLS = [FLOATS, FLOATS, (-1, 0, 3)]


def arg(body):
    return reduction("x: f32", "best: f32, at: i32", POSITION + body)


@pytest.mark.parametrize("predicate", ORDERS)
@pytest.mark.parametrize("value", ["select", "imumf", "numf"])
def test_every_predicate_with_every_kind_of_value(predicate, value):
    end = "max" if "g" in predicate else "min"
    top = "select %c, %x, %best" if value == "select" else f"{end}{value} %x, %best"
    body = f"%c = cmpf {predicate}, %x, %best : f32; %v = {top} : f32;"
    program = arg(body + "%w = select %c, %p, %at : i32; %v, %w")
    assert_splits(program, POOLS, again=predicate in ("ogt", "uge"))


SPELLINGS = {
    "keeps unless beaten": (
        "%c = cmpf oge, %best, %x : f32; %v = select %c, %best, %x : f32;"
        "%w = select %c, %at, %p : i32; %v, %w"
    ),
    "the maximum is the element": (
        "%v = maximumf %best, %x : f32; %c = cmpf oeq, %v, %x : f32;"
        "%w = select %c, %p, %at : i32; %v, %w"
    ),
    "the maximum moved": (
        "%v = maxnumf %best, %x : f32; %c = cmpf une, %v, %best : f32;"
        "%w = select %c, %p, %at : i32; %v, %w"
    ),
    "JAX": (
        "%g = cmpf ogt, %best, %x : f32; %n = cmpf une, %best, %best : f32; %c = ori %g, %n : i1;"
        "%e = cmpf oeq, %best, %x : f32; %l = cmpi slt, %at, %p : i32; %t = andi %e, %l : i1;"
        "%d = ori %c, %t : i1; %v = select %c, %best, %x : f32; %w = select %d, %at, %p : i32;"
        "%v, %w"
    ),
    "NumPy": (
        "%g = cmpf ugt, %x, %best : f32; %n = cmpf ord, %best, %best : f32; %c = andi %g, %n : i1;"
        "%v = select %c, %x, %best : f32; %w = select %c, %p, %at : i32; %v, %w"
    ),
    "the last NaN wins": (
        "%g = cmpf ogt, %x, %best : f32; %n = math.isnan %x : f32; %c = ori %g, %n : i1;"
        "%v = select %c, %x, %best : f32; %w = select %c, %p, %at : i32; %v, %w"
    ),
    "the lower position of a tie": (
        "%g = cmpf ogt, %x, %best : f32; %e = cmpf oeq, %x, %best : f32; %m = minsi %p, %at : i32;"
        "%u = select %e, %m, %at : i32; %w = select %g, %p, %u : i32;"
        "%v = select %g, %x, %best : f32; %v, %w"
    ),
    "by magnitude": (
        "%s = math.absf %x : f32; %t = math.absf %best : f32; %c = cmpf ogt, %s, %t : f32;"
        "%v = select %c, %x, %best : f32; %w = select %c, %p, %at : i32; %v, %w"
    ),
    "only above a constant": (
        "%one = constant 1.0 : f32; %m = cmpf ogt, %x, %one : f32; %g = cmpf olt, %x, %best : f32;"
        "%c = andi %g, %m : i1; %v = select %c, %x, %best : f32; %w = select %c, %p, %at : i32;"
        "%v, %w"
    ),
    "a branch": (
        "%c = cmpf olt, %x, %best : f32; %r:2 = scf.if %c -> (f32, i32) {;"
        "scf.yield %x, %p : f32, i32 } else { scf.yield %best, %at : f32, i32 }; %r#0, %r#1"
    ),
    "the first hit": (
        "%none = constant -1 : i32; %z = constant 0.0 : f32; %hit = cmpf ogt, %x, %z : f32;"
        "%free = cmpi eq, %at, %none : i32; %c = andi %hit, %free : i1;"
        "%w = select %c, %p, %at : i32; %best, %w"
    ),
    "the last element": "%x, %p",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    assert_splits(arg(SPELLINGS[name]), [(*FLOATS, -2), *POOLS[1:]])


@pytest.mark.parametrize("predicate", ["sgt", "sle", "ugt", "ule"])
def test_integers_with_a_mask_and_positions_from_an_input(predicate):
    body = (
        f"%g = cmpi {predicate}, %x, %best : i8; %c = andi %g, %m : i1;"
        "%v = select %c, %x, %best : i8; %w = select %c, %p, %at : i64; %w, %v"
    )
    extremes = (-128, -1, 0, 1, 127)
    program = reduction("x: i8, p: i64, m: i1", "at: i64, best: i8", body)
    assert_splits(program, [extremes, range(9), (0, 1), (-1, 4), extremes])


LOOK_ALIKES = {
    "must win by a margin": (
        "%h = constant 0.5 : f32; %bar = addf %best, %h : f32; %c = cmpf ogt, %x, %bar : f32;"
        "%v = select %c, %x, %best : f32; %w = select %c, %p, %at : i32; %v, %w"
    ),
    "stops at a threshold": (
        "%t = constant 1.0e30 : f32; %o = cmpf olt, %best, %t : f32;"
        "%g = cmpf ogt, %x, %best : f32;"
        "%n = cmpf ogt, %best, %t : f32; %h = andi %g, %o : i1; %c = ori %h, %n : i1;"
        "%v = select %c, %x, %best : f32; %w = select %c, %p, %at : i32; %v, %w"
    ),
    "the last to fall short": (
        "%c = cmpf olt, %x, %best : f32; %v = maximumf %x, %best : f32;"
        "%w = select %c, %p, %at : i32; %v, %w"
    ),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_are_refused(name):
    assert None not in refusal_codes(arg(LOOK_ALIKES[name]))


def test_a_proof_that_would_take_too_long_is_refused():
    tests = "".join(f"%c{n} = cmpf ogt, %x{n}, %best : f32;" for n in range(9))
    logic = "".join(f"%d{n + 1} = andi %d{n}, %c{n} : i1;" for n in range(9))
    body = f"%d0 = constant true; {tests} {logic} %v = select %d9, %x0, %best : f32; %v"
    program = reduction(", ".join(f"x{n}: f32" for n in range(9)), "best: f32", body)
    assert refusal_codes(program) == {"too-many-comparisons"}


def test_the_merge_of_a_merge_splits_again():
    program = arg(SPELLINGS["keeps unless beaten"])
    twice = sr.split_reduction(sr.split_reduction(program, 4, inner_parallel=True), 2)
    assert not [row.refusal for row in sr.explain(twice) if row.refusal]


TESTS = [
    *(
        f"cmpf {predicate}, %x, %best : f32"
        for predicate in [*ORDERS, *ORDERS, "oeq", "ueq", "one"]
    ),
    *(f"cmpf {p}, %{v}, %{v} : f32" for p, v in itertools.product(("ord", "uno"), ("x", "best"))),
    *(f"cmpf {p}, %{v}, %one : f32" for p, v in itertools.product(("ogt", "une"), ("x", "best"))),
    "cmpi slt, %p, %at : i32",
]
VALUES = [
    *(f"select %{c}, {pair}" for c in ("a", "d", "e") for pair in ("%x, %best", "%best, %x")),
    *(f"{name} %x, %best" for name in ("maximumf", "maxnumf", "minnumf")),
]


def random_selection(random):
    tests = "".join(f"%{name} = {random.choice(TESTS)};" for name in "abc")
    logic = [random.choice(("ori", "andi", "ori", "andi", "xori")) for _ in range(2)]
    return reduction(
        "x: f32, p: i32",
        "best: f32, at: i32",
        f"%one = constant 1.0 : f32; {tests} %d = {logic[0]} %a, %b : i1;"
        f"%e = {logic[1]} %d, %c : i1; %v = {random.choice(VALUES)} : f32;"
        f"%w = select %{random.choice('ade')}, {random.choice(('%p, %at', '%at, %p'))} : i32;"
        "%v, %w",
    )


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True), st.sampled_from(list(FORMS)))
def test_whatever_is_proved_on_two_elements_holds_on_seven(random, form):
    values = (*FLOATS, 3, -1)
    pools = [values, range(9), values, (-1, 4)]
    with contextlib.suppress(sr.Refused):
        assert_splits(random_selection(random), pools, again=False, forms=[form])
