"""What splits take on trust is proved here, and the solver's terms are held to the reference."""

import itertools
import re
import subprocess
import sys
from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest

import splitred as sr
from benchmarks.loops import LOOPS
from splitred.combiners.derivation import CONSTRUCTIONS, derive
from splitred.combiners.families.monoids import MONOIDS
from splitred.combiners.families.reading import Task
from splitred.combiners.families.replay import guarded, own_state
from splitred.combiners.proof.laws import Variables
from splitred.combiners.proof.prover import Prover
from splitred.combiners.proof.solver import Solver
from splitred.combiners.rule import Literal
from splitred.combiners.update import Update
from splitred.ir import F32, F64, I1, I32, scalar_type
from splitred.ir.tracing import apply, trace, where
from splitred.reference import apply_block
from tests.support.loops import program_of


def update_of(step, terms, states):
    return Update.of(trace(lambda x, s: step(*x, *s), terms, states), len(terms))


@pytest.mark.parametrize("monoid", MONOIDS, ids=lambda monoid: monoid.op)
def test_each_row_of_the_table_of_monoids(monoid):
    is_integer = monoid.op.endswith("i")
    names = ["i8", "i64"] if is_integer else ["complex<f32>" if "complex" in monoid.op else "f32"]
    for type_ in map(scalar_type, names):
        update = update_of(lambda x, s: [s.op(monoid.op, x)], [type_], [type_])
        neutral = Literal.of(monoid.neutral(type_, frozenset()), type_)
        summary = own_state(update, monoid.name, [neutral], monoid.merge())
        summary, prover = replace(summary, is_exact=not monoid.rounds), Prover(update, I32)
        if monoid.op == "complex.mul":  # it is not associative on infinities
            summary = prover.strengthened(guarded(summary))
        assert prover.is_right(summary) and prover.commutes(summary)


def hashed(h, x):
    return h * 31 + x


CONSTRUCTED = {
    "masked": [
        (lambda ok, x, s: [where(ok, hashed(s, x), s)], [I1, I32], [I32]),
        (lambda ok, x, s: [where(ok, 0.5 * s + x, s)], [I1, F64], [F64]),
    ],
    "restarting": [
        (lambda new, x, s: [where(new, x, apply("maximum", s, x))], [I1, I32], [I32]),
        (lambda new, x, s: [where(new, x, hashed(s, x))], [I1, I32], [I32]),
    ],
    "forgetful": [
        (lambda x, last, s: [x, hashed(s, x - last)], [I32], [I32, I32]),
        (lambda x, last, s: [x, 0.5 * s + (x - last)], [F64], [F64, F64]),
    ],
    "finite": [
        (lambda flip, x, on, s: [on ^ flip, hashed(s, where(on, x, 0))], [I1, I32], [I1, I32]),
        (lambda flip, x, on, s: [on ^ flip, 0.5 * s + where(on, x, 0)], [I1, F64], [I1, F64]),
    ],
}


@pytest.mark.parametrize("family", CONSTRUCTIONS, ids=lambda family: family.__name__)
def test_each_construction_around_summaries_that_need_their_order_or_a_guard(family):
    for step, terms, states in CONSTRUCTED[family.__name__]:
        prover = Prover(update_of(step, terms, states), I32)
        summary = next(family(Task(prover, lambda inner: derive(inner, I32))))
        assert prover.is_right(summary)


def test_a_merge_that_fails_on_one_value_in_four_billion_is_not_proved():
    update = update_of(lambda x, s: [where(x * 3 == 123_456_789, 0, s + x)], [I32], [I32])
    summary = own_state(update, "sum", [Literal.of(0, I32)], lambda a, b: (a[0] + b[0],))
    prover = Prover(update, I32)
    assert prover.is_plausible(summary) and not prover.is_right(summary)


ON_FLOATS = "add subtract multiply divide maximum minimum fmax fmin copysign less equal not_equal"
ON_INTEGERS = "add subtract multiply maximum minimum bitwise_and bitwise_xor less greater_equal"


@pytest.mark.parametrize(
    ("ufunc", "type_", "values"),
    [(name, F32, (-inf, -2, -0.0, 0.0, 0.5, inf, nan)) for name in ON_FLOATS.split()]
    + [(name, scalar_type("i8"), (-128, -3, 0, 2, 127)) for name in ON_INTEGERS.split()],
)
def test_the_solver_computes_as_the_reference_does(ufunc, type_, values):
    update = update_of(lambda a, b: [apply(ufunc, a, b)], [type_], [type_])

    solver = Solver(23)

    def is_proved(pair, result):
        v = Variables(update, None, I32)
        (got,) = update([v.true.like(pair[0], type_)], [v.true.like(pair[1], type_)])
        return solver.proves(v.law(True, [(got, got.like(result))]))

    for pair in itertools.product(values, repeat=2):
        if ufunc == "copysign" and pair[1] != pair[1]:
            continue  # the sign of a NaN is not modelled
        want = apply_block(update.block, [np.array(x, type_.dtype) for x in pair])[0].item()
        assert is_proved(pair, want) and not is_proved(pair, int(want != 1)), pair


def test_usual_reductions_do_not_import_the_solver():
    code = """
import sys, numpy as np, splitred as sr
for reduction in ("sum", "max", "argmax", "var", "logsumexp"):
    sr.reduce(np.ones(100_000, "f4"), "n ->", reduction)
sr.scan(np.add, 0, np.ones(100_000))
assert "z3" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_long_body_is_refused_quickly_and_without_recursion():
    def step(state, x):
        for _ in range(1100):
            state = state * state + x
        return state

    with pytest.raises(sr.Refused):
        sr.split_reduction(program_of(step, np.float32(0), [np.ones((1, 8), "f4")]), 2)


def test_explain_writes_out_the_summary_and_the_merge():
    loop = LOOPS["discounted return"]
    program = program_of(lambda s, a, b: a * s + b, loop.init, [np.ones((1, 8))] * 2)

    (row,) = explanation = sr.explain(program, formulas=True)

    assert (row.evidence, row.guarded, row.combiner) == ("proved", True, "linear recurrence")
    assert {"b = a' * b + b'", "a = a' * a", "s = a * s + b"} <= {
        line.strip() for line in row.formulas.splitlines()
    }
    assert "a guard runs the original op" in repr(explanation)
    assert sr.explain(program)[0].formulas is None


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_every_family_has_formulas(loop):
    program = program_of(loop.step, loop.init, loop.data(np.random.default_rng(0), (1, 8)))
    assert "merges with" in sr.explain(program, formulas=True)[0].formulas


def test_a_state_that_only_passes_through_a_narrow_type_is_refused():
    with pytest.warns(RuntimeWarning, match="runs in order"):
        last = sr.fold(lambda s, x: s.astype("float16").astype("float64"), 0.1, np.ones(9))

    assert last == np.float16(0.1)


def weighted_average(weight, x, average):
    return np.where(np.isnan(x), average, 0.25 * x + weight * average)


WEIGHTED_AVERAGE = sr.generic(
    weighted_average,
    ins=["64xf64"] * 2,
    outs=["f64"],
    indexing_maps=["(i) -> (i)", "(i) -> (i)", "(i) -> ()"],
    iterator_types=["reduction"],
)


def test_a_witness_can_be_replayed_on_the_body():
    with pytest.raises(sr.Refused, match="depends on the order") as refused:
        sr.split_reduction(WEIGHTED_AVERAGE, 4, inner_parallel=True)

    init, *elements, given, swapped = map(float, re.findall(r"-?\d+\.\d+", refused.value.message))
    first, second = elements[:2], elements[2:]
    assert weighted_average(*second, weighted_average(*first, init)) == given
    assert weighted_average(*first, weighted_average(*second, init)) == swapped != given


def test_formulas_start_from_the_elements():
    formulas = sr.explain(WEIGHTED_AVERAGE, formulas=True)[0].formulas

    assert "takes an element x0, x1:" in formulas
    assert "0.25 * x1" in formulas
