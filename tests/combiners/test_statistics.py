"""Welford's variance and the online softmax."""

import itertools
from math import inf, nan

import numpy as np
import pytest

import splitred as sr
from tests.support.reductions import FORMS, assert_splits, reduction, refusal_codes, run_row

DATA = (1, -2, 0.5, 3, 1, 4, -1, 2, 0, 2.5, inf, -inf, nan)
COUNT = "%one = constant 1.0 : f32; %n = addf %count, %one : f32; %d = subf %x, %mean : f32;"
MEAN = "%s = divf %d, %n : f32; %m = addf %mean, %s : f32;"
SPREAD = "%e = subf %x, %m : f32; %p = mulf %d, %e : f32; %q = addf %m2, %p : f32;"
WELFORD = COUNT + MEAN + SPREAD + "%n, %m, %q"
STATE = "count: f32, mean: f32, m2: f32"
INITS = {"count": (0, 0, 3), "mean": (0, 1, -2, 1, inf), "m2": (0, 2)}


def masked(test):
    """Ends a Welford body so that it skips the elements which fail the test."""
    triples = zip("abc", ("n", "m", "q"), INITS)
    selects = (f"%{r} = select {test}, %{new}, %{old} : f32;" for r, new, old in triples)
    return "".join(selects) + "%a, %b, %c"


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_welford_in_any_order_of_results(order):
    names, yields = ([column[n] for n in order] for column in (list(INITS), ["%n", "%m", "%q"]))
    outs = ", ".join(f"{name}: f32" for name in names)
    program = reduction("x: f32", outs, COUNT + MEAN + SPREAD + ", ".join(yields))
    assert_splits(program, [DATA, *map(INITS.get, names)], tolerance=1e-4, again=order[0] == 1)


WELFORDS = {
    "reciprocal and fma": (
        COUNT
        + "%r = divf %one, %n : f32; %m = math.fma %d, %r, %mean : f32;"
        + SPREAD
        + "%n, %m, %q"
    ),
    "square of the old deviation": (
        COUNT + MEAN + "%t = mulf %d, %s : f32; %p = mulf %t, %count : f32;"
        "%q = addf %m2, %p : f32; %n, %m, %q"
    ),
    "pooled mean": (
        COUNT
        + "%t = mulf %count, %mean : f32; %u = addf %t, %x : f32; %m = divf %u, %n : f32;"
        + SPREAD
        + "%n, %m, %q"
    ),
    "skips NaN": COUNT + MEAN + SPREAD + "%ok = cmpf ord, %x, %x : f32;" + masked("%ok"),
    "skips small values": (
        COUNT
        + MEAN
        + SPREAD
        + "%low = constant 0.75 : f32; %ok = cmpf ogt, %x, %low : f32;"
        + masked("%ok")
    ),
}


@pytest.mark.parametrize("name", WELFORDS)
def test_welford_spellings(name):
    program = reduction("x: f32", STATE, WELFORDS[name])
    assert_splits(program, [DATA, *INITS.values()], tolerance=1e-4)


def test_welford_with_a_mask():
    program = reduction("x: f32, ok: i1", STATE, COUNT + MEAN + SPREAD + masked("%ok"))
    assert_splits(program, [DATA, (0, 1), *INITS.values()], tolerance=1e-4)


def integer_count(type_):
    body = (
        f"%one = constant 1 : {type_}; %k = addi %count, %one : {type_};"
        f"%n = sitofp %k : {type_} to f32; %d = subf %x, %mean : f32;" + MEAN + "%k, %m"
    )
    return reduction("x: f32", f"count: {type_}, mean: f32", body)


def test_a_running_mean_with_an_integer_count():
    assert_splits(integer_count("i64"), [DATA, INITS["count"], INITS["mean"]], tolerance=1e-4)


def test_a_count_that_wraps_does_so_in_the_split_too():
    assert_splits(integer_count("i8"), [DATA, (0, 122, 127), INITS["mean"]], tolerance=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_welford_gives_numpys_variance(form):
    x = np.random.default_rng(0).normal(1000, 2, 101).astype(np.float32)
    count, mean, m2 = run_row(FORMS[form](reduction("x: f32", STATE, WELFORD), 8), x, 0, 0, 0)
    assert (count, mean) == (101, pytest.approx(x.mean(dtype=float), rel=1e-6))
    assert m2 / count == pytest.approx(x.var(dtype=float), rel=1e-3)


NOT_WELFORD = {
    "one sign changed": WELFORD.replace("%e = subf", "%e = addf"),
    "mean moves away": WELFORD.replace("%m = addf", "%m = subf"),
    "divides by the old count": WELFORD.replace("%d, %n", "%d, %count"),
    "squares the old deviation": WELFORD.replace("%d, %e", "%d, %d"),
    "count capped at 1e30": WELFORD.replace(
        "%n = addf %count, %one : f32;",
        "%cap = constant 1.0e30 : f32; %k = addf %count, %one : f32; %n = minimumf %k, %cap : f32;",
    ),
    "threshold behind a factor": WELFORD.replace(
        "%q = addf %m2, %p : f32;",
        "%t = addf %m2, %p : f32; %tiny = constant 1.0e-30 : f32; %u = mulf %t, %tiny : f32;"
        "%big = cmpf ogt, %u, %one : f32; %q = select %big, %m2, %t : f32;",
    ),
    "forgets very slowly": WELFORD.replace(
        "%q = addf %m2, %p : f32;",
        "%tiny = constant -1.0e-12 : f32; %t = math.fma %m2, %tiny, %p : f32;"
        "%q = addf %m2, %t : f32;",
    ),
}


@pytest.mark.parametrize("name", NOT_WELFORD)
def test_look_alikes_of_welford_are_refused(name):
    assert None not in refusal_codes(reduction("x: f32", STATE, NOT_WELFORD[name]))


LOGITS = (-inf, -inf, -inf, 1, -2, 0.5, 3, 1, 0.0, -0.0, inf, nan)
SOFTMAX_POOLS = [LOGITS, (-inf, -inf, -inf, -1, 2, inf, nan), (0, 2)]
TOP = "%top = maximumf %peak, %x : f32;"
GAPS = "%a = subf %peak, %top : f32; %b = subf %x, %top : f32;"
EXPS = "%r = math.exp %a : f32; %w = math.exp %b : f32;"
SUM = "%o = mulf %sum, %r : f32; %s = addf %o, %w : f32;"
LOWEST = "%low = constant 0xFF800000 : f32; %zero = constant 0.0 : f32;"
SOFTMAX = TOP + GAPS + EXPS + SUM + "%top, %s"
SOFTMAXES = {
    "plain": SOFTMAX,
    "exp2": SOFTMAX.replace("math.exp", "math.exp2"),
    "maxnumf": SOFTMAX.replace("maximumf", "maxnumf"),
    "select": SOFTMAX.replace(
        TOP, "%g = cmpf ogt, %x, %peak : f32; %top = select %g, %x, %peak : f32;"
    ),
    "exp2 of a multiple": (
        TOP + GAPS + "%c = constant 1.44269502 : f32; %ac = mulf %a, %c : f32;"
        "%bc = mulf %c, %b : f32; %r = math.exp2 %ac : f32; %w = math.exp2 %bc : f32;"
        "%s = math.fma %sum, %r, %w : f32; %top, %s"
    ),
    "shifts by zero while all is -inf": (
        TOP
        + LOWEST
        + "%idle = cmpf oeq, %top, %low : f32; %by = select %idle, %zero, %top : f32;"
        + GAPS.replace("%top", "%by")
        + EXPS
        + SUM
        + "%top, %s"
    ),
    "skips -inf": (
        TOP + LOWEST + GAPS + EXPS + SUM + "%skip = cmpf oeq, %x, %low : f32;"
        "%t = select %skip, %sum, %s : f32; %top, %t"
    ),
    "one exp in each branch": (
        "%one = constant 1.0 : f32; %g = cmpf ogt, %x, %peak : f32;"
        "%new:2 = scf.if %g -> (f32, f32) {; %a = subf %peak, %x : f32; %r = math.exp %a : f32;"
        "%s = math.fma %sum, %r, %one : f32; scf.yield %x, %s : f32, f32 } else {;"
        "%b = subf %x, %peak : f32; %w = math.exp %b : f32; %t = addf %sum, %w : f32;"
        "scf.yield %peak, %t : f32, f32 }; %new#0, %new#1"
    ),
}


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_spellings_give_nan_where_the_op_does(name):
    program = reduction("x: f32", "peak: f32, sum: f32", SOFTMAXES[name])
    assert_splits(program, SOFTMAX_POOLS, tolerance=1e-4, again=name == "select")


def test_masked_attention():
    body = (
        TOP + GAPS + EXPS + SUM + "%p = mulf %w, %v : f32; %u = math.fma %out, %r, %p : f32;"
        "%u2 = select %ok, %u, %out : f32; %top2 = select %ok, %top, %peak : f32;"
        "%s2 = select %ok, %s, %sum : f32; %u2, %top2, %s2"
    )
    program = reduction("x: f32, v: f32, ok: i1", "out: f32, peak: f32, sum: f32", body)
    assert_splits(
        program, [LOGITS, DATA, (0, 1), (0, -1), *SOFTMAX_POOLS[1:]], tolerance=1e-4, again=False
    )


def test_a_peak_that_keeps_its_first_zero_does_so_across_lanes():
    program = reduction("x: f32", "peak: f32, sum: f32", SOFTMAXES["select"], length=4)
    peak, _ = run_row(FORMS["strided"](program, 2), [-1, -0.0, 0.0, -1], -inf, 0)
    assert peak == 0 and np.signbit(peak)


NOT_SOFTMAX = {
    "never rescaled": TOP + GAPS + EXPS + "%s = addf %sum, %w : f32; %top, %s",
    "two bases": SOFTMAX.replace("%w = math.exp", "%w = math.exp2"),
    "weight from the old peak": SOFTMAX.replace("%x, %top", "%x, %peak"),
    "sum clamped at 1e30": (
        TOP + GAPS + EXPS + SUM + "%c = constant 1.0e30 : f32; %t = minimumf %s, %c : f32; %top, %t"
    ),
    "gap clamped at -10": SOFTMAX.replace(
        "%r = math.exp %a",
        "%c = constant -10.0 : f32; %ac = maximumf %a, %c : f32; %r = math.exp %ac",
    ),
}


@pytest.mark.parametrize("name", NOT_SOFTMAX)
def test_look_alikes_of_softmax_are_refused(name):
    assert None not in refusal_codes(reduction("x: f32", "peak: f32, sum: f32", NOT_SOFTMAX[name]))


def test_explain_names_both():
    welford = reduction("x: f32", STATE, WELFORD, length=8)
    softmax = reduction("x: f32", "peak: f32, sum: f32", SOFTMAX, length=8)
    rows = [sr.explain(program)[0] for program in (welford, softmax)]
    assert [(r.combiner, r.exact) for r in rows] == [("Welford", False), ("online softmax", False)]
