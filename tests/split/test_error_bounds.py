"""Error bounds, against the textbook's formulas and against errors measured with fractions."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitred as sr
from tests.support.reductions import FORMS, reduction
from tests.support.scripts import applied, match, scripted, structured
from tests.verify.programs import each, total
from tests.verify.programs import program as built

U = {"bf16": 2.0**-8, "f16": 2.0**-11, "f32": 2.0**-24, "f64": 2.0**-53}
BODIES = {
    "sum": "%r = addf %s, %x : T; %r",
    "dot": "%p = mulf %x, %y : T; %r = addf %p, %s : T; %r",
}


def summing(kind, type_, length):
    body = BODIES[kind].replace("T", type_)
    return reduction(f"x: {type_}, y: {type_}", f"s: {type_}", body, length=length)


def bound(program):
    (one,) = {row.error_bound for row in sr.explain(program)}
    return one


def test_the_bound_counts_the_roundings_on_the_longest_path():
    whole = summing("sum", "f32", 1000)
    assert bound(whole) == 1000 * U["f32"]  # the init is one more term
    assert bound(summing("dot", "f64", 1000)) == pytest.approx(1001 * U["f64"], rel=1e-9, abs=0)
    assert bound(sr.split_reduction(whole, 10)) == (99 + 10) * U["f32"]
    assert bound(sr.split_reduction_by_scaling(whole, 30)) == (29 + 33 + 1) * U["f32"]
    twice = sr.split_reduction(sr.split_reduction(whole, 10), 10, op=0)
    assert bound(twice) == (9 + 9 + 10) * U["f32"]


def test_each_stage_rounds_to_its_own_type():
    split = sr.split_reduction(summing("sum", "f16", 1000), 10, partial_type="f32")
    assert bound(split) == (99 + 9 + 1) * U["f32"] + U["f16"]


def test_the_steps_of_a_loop_count():
    tiling = structured("tile_reduction_using_for %m by tile_sizes = [0, 10]", handles=4)
    steps = match('ops{["linalg.generic"]}'), tiling
    tiled = applied(scripted(*steps, payload=summing("sum", "f32", 1000)))
    assert bound(tiled) == (99 + 10) * U["f32"]


def test_what_is_computed_from_a_sum_does_not_loosen_its_bound():
    def gelu_like(b, x):
        return [each(b, lambda s: s + s * s * s, total(b, x))]

    assert bound(built(gelu_like, "2x1000xf32")) == 999 * U["f32"]


def test_the_verdict_has_the_bound_of_each_program():
    whole = summing("sum", "f32", 100)
    verdict = sr.verify(whole, sr.split_reduction(whole, 10))
    assert verdict.error_bounds == (100 * U["f32"], (9 + 10) * U["f32"])
    assert "error bound: 6.0e-06 before, 1.1e-06 after" in str(verdict)
    argmax = sr.load("ops/argmax_first.mlir")
    assert "error bound" not in str(sr.verify(argmax, argmax))


@pytest.mark.parametrize("name", ["welford", "argmax_first", "moving_average", "dynamic_extent"])
def test_only_a_float_sum_of_known_length_has_a_bound(name):
    assert bound(sr.load(f"ops/{name}.mlir")) is None


def worst_error(program, kind, x, y, init):
    """Relative to the sum of the terms' magnitudes."""
    exact = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])
    terms = np.column_stack([exact(x) * exact(y) if kind == "dot" else exact(x), exact(init)])
    errors = abs(exact(sr.run(program, x, y, init)) - terms.sum(1))
    return float(max(errors / abs(terms).sum(1)))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(BODIES)),
    st.sampled_from(list(U)),
    st.integers(2, 120),
    st.sampled_from(list(FORMS)),
    st.integers(2, 12),
    st.booleans(),
)
def test_measured_errors_stay_under_the_bound(kind, type_, length, form, factor, widens):
    wider = "f32" if widens and "16" in type_ else None
    program = FORMS[form](summing(kind, type_, length), factor, partial_type=wider)
    dtype, rng = program.function.arg_types[0].element.dtype, np.random.default_rng(length)
    rows = rng.uniform(0.5, 2, (2, 8, length)) * rng.choice([1, 1, -1], (2, 8, length))
    rows[:, :4] = abs(rows[:, :4, :1])  # equal terms all round the same way
    x, y = rows.astype(dtype)
    limit = max(row.error_bound for row in sr.explain(program))
    assert worst_error(program, kind, x, y, x[:, 0]) <= limit


@pytest.mark.parametrize("type_", ["f16", "f32"])
def test_the_bound_is_nearly_reached(type_):
    """Each term is just too small to change the first."""
    program = summing("sum", type_, 30)
    x = np.full((1, 30), U[type_], program.function.arg_types[0].element.dtype)
    error = worst_error(program, "sum", x, x, np.ones(1, x.dtype))
    assert 0.98 * bound(program) < error <= bound(program)


_ADDING = "linalg.reduce { arith.addf } ins(%s : T<4xf32>) outs(%a : T<f32>) dimensions = [0]"
_PIECE = "%s = tensor.extract_slice %x[%i][4][1] : T<1024xf32> to T<4xf32>"
_VIEW = "memref<4xf32, strided<[1], offset: ?>>"
_IN_PLACE = f"""%s = memref.subview %x[%i][4][1] : T<1024xf32> to {_VIEW}
  {_ADDING.replace("T<4xf32>", _VIEW).replace("%a", "%o")} }}"""
CARRIED = {
    "call": (
        f"""%r = scf.for %i = %c0 to %n step %c4 iter_args(%a = %o) -> T<f32> {{ {_PIECE}
        %b = func.call @add(%s, %a) : (T<4xf32>, T<f32>) -> T<f32>
        scf.yield %b : T<f32> }}
        return }}
        func.func private @add(%s: T<4xf32>, %a: T<f32>) -> T<f32> {{
        %b = {_ADDING}
        return %b : T<f32>""",
        1024 * U["f32"],
    ),
    "while": (
        f"""%r:2 = scf.while (%i = %c0, %a = %o) : (index, T<f32>) -> (index, T<f32>) {{
        %c = arith.cmpi slt, %i, %n : index
        scf.condition(%c) %i, %a : index, T<f32>
        }} do {{ ^bb0(%i: index, %a: T<f32>): {_PIECE}
        %b = {_ADDING}
        %j = arith.addi %i, %c4 : index
        scf.yield %j, %b : index, T<f32> }}
        return""",
        None,
    ),
    "memref": (f"scf.for %i = %c0 to %n step %c4 {{ {_IN_PLACE}\nreturn", 1024 * U["f32"]),
    "memref, affine": (f"affine.for %i = 0 to 1024 step 4 {{\n{_IN_PLACE}\nreturn", None),
}


@pytest.mark.parametrize("name", CARRIED)
def test_a_bound_follows_the_accumulator_round_any_loop(name):
    body, expected = CARRIED[name]
    text = f"""func.func @main(%x: T<1024xf32>, %o: T<f32>) {{
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %n = arith.constant 1024 : index
      {body}
    }}"""
    assert (
        bound(sr.parse(text.replace("T<", "memref<" if "memref" in name else "tensor<")))
        == expected
    )
