"""Dependent reductions are matched by algebra, proved, and guarded."""

import numpy as np
import pytest

import splitred as sr
from splitred.combiners.families import centred
from splitred.combiners.proof.prover import are_proved
from splitred.ir import F32, F64
from tests.support.native import checked
from tests.support.reductions import statements

LENGTH = 40_003  # long enough for blocks, and it leaves a remainder
STARTS = {"addf": "0.0", "max": "0xFF800000", "min": "0x7F800000"}


def chain(statistic, term):
    """`term` computes %r from %x, a weight %w, a parameter %t and the statistic %s of all %x."""
    row, scalar = f"tensor<{LENGTH}xf32>", "tensor<f32>"
    start = STARTS.get(statistic) or STARTS[statistic[:3]]
    return sr.parse(f"""func.func @main(%xs: {row}, %ws: {row}, %t: f32) -> {scalar} {{
      %zero = arith.constant dense<0.0> : {scalar}
      %start = arith.constant dense<{start}> : {scalar}
      %found = linalg.reduce {{ arith.{statistic} }} ins(%xs : {row}) outs(%start : {scalar})
          dimensions = [0]
      %sum = linalg.generic {{iterator_types = ["reduction"], indexing_maps = [
            affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>,
            affine_map<(k) -> ()>]}}
          ins(%xs, %ws, %found : {row}, {row}, {scalar}) outs(%zero : {scalar}) {{
      ^bb0(%x: f32, %w: f32, %s: f32, %acc: f32):
        {chr(10).join(statements(term))}
        %next = arith.addf %acc, %r : f32
        linalg.yield %next : f32
      }} -> {scalar}
      return %sum : {scalar}
    }}""")


def is_rewritten(kernel):
    """Only a chain's rewrite has a guard here."""
    return "scf.if" in str(kernel.program)


MEAN = f"%n = constant {LENGTH}.0 : f32; %m = divf %s, %n : f32; %two = constant 2.0 : f32;"
GAP, EXP = "%g = subf %x, %s : f32;", "%e = math.exp %g : f32;"
TEMPERED = GAP + "%h = divf %g, %t : f32; %r = math.exp %h : f32"
CHAINS = {
    "mean minus x": ("addf", MEAN + "%g = subf %m, %x : f32; %r = mulf %g, %g : f32"),
    "powf": ("addf", MEAN + "%g = subf %x, %m : f32; %r = math.powf %g, %two : f32"),
    "fpowi": (
        "addf",
        MEAN + "%g = subf %x, %m : f32; %k = constant 2 : i32; %r = math.fpowi %g, %k : f32, i32",
    ),
    "scaled square": (
        "addf",
        MEAN + "%g = subf %x, %m : f32; %z = divf %g, %t : f32; %r = mulf %z, %z : f32",
    ),
    "exp2": ("maximumf", GAP + "%r = math.exp2 %g : f32"),
    "a constant's power": (
        "maximumf",
        GAP + "%c = constant 3.0 : f32; %r = math.powf %c, %g : f32",
    ),
    "maxnumf": ("maxnumf", GAP + "%r = math.exp %g : f32"),
    "softmin": ("minimumf", "%g = subf %s, %x : f32; %r = math.exp %g : f32"),
    "temperature": ("maximumf", TEMPERED),
    "temperature on each side": (
        "maximumf",
        "%c = constant 0.75 : f32; %a = mulf %x, %c : f32; %b = mulf %s, %c : f32;"
        "%g = subf %a, %b : f32; %r = math.exp %g : f32",
    ),
    "weighted": ("maximumf", GAP + EXP + "%r = mulf %w, %e : f32"),
    "divided": ("maximumf", GAP + EXP + "%r = divf %e, %w : f32"),
}


@pytest.mark.parametrize("name", CHAINS)
def test_each_spelling_is_rewritten_and_agrees_on_any_data(name):
    program, rng = chain(*CHAINS[name]), np.random.default_rng(0)
    kernel = sr.compile(program)
    assert is_rewritten(kernel)
    for special in (0, np.nan, np.inf, -np.inf):
        for where in (slice(77, 78), slice(0, 30_000)):
            x, w = rng.normal(1, 2, (2, LENGTH)).astype("f4")
            x[where] = special
            got, want = checked(kernel, x, abs(w), 0.7), sr.run(program, x, abs(w), 0.7)
            np.testing.assert_allclose(got, want, rtol=2e-3)


NEAR_MISSES = {
    "cube": (
        "addf",
        MEAN + "%g = subf %x, %m : f32; %q = mulf %g, %g : f32; %r = mulf %q, %g : f32",
    ),
    "absolute deviation": ("addf", MEAN + "%g = subf %x, %m : f32; %r = math.absf %g : f32"),
    "clamped gap": (
        "maximumf",
        GAP + "%c = constant -80.0 : f32; %h = maximumf %g, %c : f32; %r = math.exp %h : f32",
    ),
    "gaussian": ("maximumf", GAP + "%h = mulf %g, %g : f32; %r = math.exp %h : f32"),
    "a temperature for each element": ("maximumf", TEMPERED.replace("%t", "%w")),
    "another datum": ("maximumf", "%g = subf %w, %s : f32; %r = math.exp %g : f32"),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_are_left_as_written(name):
    assert "scf.if" not in sr.lower(chain(*NEAR_MISSES[name]), to="plan")


@pytest.mark.parametrize("temperature", [-3, 0, np.inf, np.nan])
def test_a_temperature_may_be_anything_at_run_time(temperature):
    program, x = chain("maximumf", TEMPERED), np.linspace(0, 9, LENGTH, dtype="f4")
    got, want = sr.compile(program)(x, x, temperature), sr.run(program, x, x, temperature)
    np.testing.assert_allclose(got, want, rtol=2e-3)


def test_a_tiny_divisor_under_a_small_exponential_does_not_overflow():
    x, w = np.zeros(LENGTH, "f4"), np.ones(LENGTH, "f4")
    x[0], w[20_000] = 60, 1e-39
    want = np.sum(np.exp(x.astype("f8") - 60) / w)
    assert sr.compile(chain(*CHAINS["divided"]))(x, w, 0) == pytest.approx(want, rel=1e-5)


def test_the_squared_deviations_of_a_constant_are_never_negative():
    kernel = sr.compile(chain(*CHAINS["mean minus x"]))
    for constant in np.geomspace(1e-19, 1e30, 200):
        x = np.full(LENGTH, constant, "f4")
        assert kernel(x, x, 0) >= 0


@pytest.mark.parametrize("type_", [F32, F64], ids=str)
@pytest.mark.parametrize("statistic", centred.USUAL)
def test_the_usual_spellings_are_proved(statistic, type_):
    assert are_proved(tuple(centred.laws(centred.usual_kernel(statistic, type_), statistic)), 23)


@pytest.mark.parametrize(("step", "count"), [("%t{0}, %t{0}", 40), ("%t{0}, %x", 1500)])
def test_a_long_body_needs_neither_recursion_nor_exponential_time(step, count):
    steps = "".join(f"%t{n + 1} = mulf {step.format(n)} : f32;" for n in range(count))
    program = chain("maximumf", f"%t0 = subf %x, %s : f32; {steps} %r = mulf %t{count}, %w : f32")
    assert "scf.if" not in sr.lower(program, to="plan")
