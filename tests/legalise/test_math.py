"""The expanded functions: errors in ulps, special values and exact cases."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

from benchmarks import math_accuracy
from benchmarks.math_accuracy import F32_ONLY, FUNCTIONS, errors, greatest_error, ulps
from splitred.ir import BF16, F16, F32, F64, I8, I32, ScalarOp
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.ir.tracing import trace
from splitred.legalise import legalise, libm_calls
from splitred.reference import apply_block
from tests.ir.scalars import (
    COMPLEXES,
    E8M0,
    F8S,
    Instance,
    around,
    assert_all,
    complex_array,
    edges,
    identical,
    instances,
    operands,
    random_values,
    widen,
)
from tests.legalise.test_exact import APPROXIMATE, COMPLEX, every, legalised

BOUNDS = {"expm1": 1.6, "tanh": 1.5, "rsqrt": 1.5, "log2": 1.3, "log10": 1.3, "erf": 1.2}
CASES = [(n, t) for n in FUNCTIONS for t in (F32, F64) if t is F32 or n not in F32_ONLY]
wide_floats = pytest.mark.parametrize("type_", [F32, F64], ids=str)


def call(name, type_, *inputs):
    instance = Instance(f"math.{name}", (type_,) * (len(inputs) + 1))
    return legalised(instance, *(np.asarray(x, type_.dtype) for x in inputs))


def quiet(x):
    """Whether pow(1, NaN) is 1 for a signalling NaN is the C library's choice."""
    return x if x.dtype.kind in "bi" else widen(x).astype(x.dtype)


def assert_close(what, inputs, actual, expected, steps):
    """Zeros, infinities and NaN agree, and the rest is at most `steps` floats away."""
    a, b = (x.view(f"i{x.itemsize}").astype(np.int64) for x in (actual, expected))
    ordinary = np.isfinite(widen(expected)) & np.isfinite(widen(actual)) & (widen(expected) != 0)
    close = ordinary & ((a < 0) == (b < 0)) & (np.abs(a - b) <= steps)
    assert_all(identical(actual, expected) | close, what, inputs, actual, expected)


@pytest.mark.parametrize(("name", "type_"), CASES, ids=str)
def test_error_in_ulps(name, type_):
    count = 2000 if math_accuracy.needs_mpmath(name, type_) else 30_000
    assert 0.45 < greatest_error(name, type_, count) <= BOUNDS.get(name, 1)


@pytest.mark.parametrize(("name", "type_"), CASES, ids=str)
def test_common_functions_call_no_library(name, type_):
    assert libm_calls(math_accuracy.expanded(name, type_)) == ()


@pytest.mark.parametrize("name", sorted(APPROXIMATE))
def test_special_values(name):
    for instance in instances(name):
        inputs = list(map(quiet, operands(*instance.types[:-1])))
        steps = 2 if instance.types[-1].bits >= 32 else 1
        assert_close(instance, inputs, legalised(instance, *inputs), instance(*inputs), steps)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if "pow" not in name])
def test_every_narrow_value(name):
    for type_ in [F16, BF16, *F8S, E8M0]:
        instance, x = Instance(f"math.{name}", (type_, type_)), every(type_)
        actual, expected = legalised(instance, x), instance(x)
        assert_close(instance, [x], actual, expected, 1)
        assert np.count_nonzero(~identical(actual, expected)) <= x.size // 2000


@wide_floats
@pytest.mark.parametrize("name", ["exp", "exp2", "expm1"])
def test_thresholds_of_overflow_and_underflow(name, type_):
    info = np.finfo(type_.dtype)
    least = info.minexp - info.nmant
    ends = np.array([info.maxexp, info.minexp, least, least - 1]) * (name == "exp2" or np.log(2))
    x = around(around(ends.astype(type_.dtype)))
    actual, expected = call(name, type_, x), Instance(f"math.{name}", (type_, type_))(x)
    assert (np.isinf(actual) == np.isinf(expected)).all()
    assert ((actual == 0) == (expected == 0)).all()
    assert errors(name, type_, [x]).max() <= BOUNDS.get(name, 1)


@wide_floats
def test_powers_of_two_are_exact(type_):
    info = np.finfo(type_.dtype)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(1.0, n)
    assert identical(call("exp2", type_, n), powers).all()
    assert identical(call("powf", type_, np.full(n.shape, 2), n), powers).all()
    assert identical(call("log2", type_, powers), 1.0 * n).all()


@wide_floats
def test_logarithms_of_powers_of_ten_are_exact(type_):
    n = range(11 if type_ is F32 else 23)
    assert call("log10", type_, [float(10**k) for k in n]).tolist() == list(n)


@wide_floats
def test_representable_powers_are_exact(type_):
    limit = 2 ** (np.finfo(type_.dtype).nmant + 1)
    rows = [(x, n, x**n) for x in range(-300, 300) for n in range(54) if abs(x**n) <= limit]
    rows += [(x * x, 0.5, x) for x in range(1000)] + [(x * x, 1.5, x**3) for x in range(250)]
    x, n, expected = np.array(rows, np.float64).T
    assert identical(call("powf", type_, x, n), expected).all()


@pytest.mark.parametrize("name", F32_ONLY)
def test_sine_and_cosine_next_to_their_zeros(name):
    """The best rational approximations of pi / 2 give each binade's hardest arguments."""
    points = []
    with mpmath.workprec(300):
        for exponent in range(-23, 104):
            turns = mpmath.ldexp(2 / mpmath.pi, exponent)
            ratio = Fraction(int(mpmath.ldexp(turns, 200)), 2**200)
            points.append(ratio.limit_denominator(2**24).denominator * 2.0**exponent)
        truth = np.array([float(getattr(mpmath, name)(x)) for x in points])
    assert np.abs(truth).min() < 1e-8
    assert ulps(call(name, F32, points), truth).max() <= 0.501


@pytest.mark.parametrize("type_", [F16, BF16, F32, F64], ids=str)
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 7, 60, -1, -2, -3, 0.5, -0.5, 1.7, np.nan])
def test_constant_exponents(type_, exponent):
    x = quiet(np.concatenate([edges(type_), random_values(type_, 5000, np.random.default_rng(0))]))
    for name, kind in [("math.powf", type_), *[("math.fpowi", I32)] * isinstance(exponent, int)]:
        block = trace(lambda xs, n=name, k=kind: [xs[0].op(n, xs[0].like(exponent, k))], [type_])
        expected = Instance(name, (type_, kind, type_))(x, np.full(x.shape, exponent, kind.dtype))
        assert_close(name, [x], *apply_block(legalise(block), [x]), expected, 2)


@pytest.mark.parametrize("exponent", [-3, 0, 1, 2, 5, 127])
def test_constant_integer_exponents(exponent):
    block, x = trace(lambda xs: [xs[0] ** exponent], [I8]), every(I8)[1:]
    assert (apply_block(legalise(block), [x])[0] == apply_block(block, [x])[0]).all()


def test_f32_exp_stays_short():
    names = [op.name for op in math_accuracy.expanded("exp", F32).ops if isinstance(op, ScalarOp)]
    assert len(names) - names.count("arith.bitcast") <= 20
    assert not {"arith.maximumf", "arith.minimumf", "arith.fptosi", "arith.divf"} & set(names)


COMPLEX_FUNCTIONS = [
    name
    for name in SCALAR_OPS
    if name.startswith("complex") and name not in COMPLEX and name[8:] not in ("create", "re", "im")
]


def assert_near(instance, inputs, tolerance):
    """Relative to the result's modulus, wherever the reference's result is finite."""
    actual, expected = legalised(instance, *inputs), instance(*inputs)
    info = np.finfo(expected.dtype)
    with np.errstate(all="ignore"):
        error, size = np.abs(actual - expected), np.abs(expected)
        near = (error <= tolerance * info.eps * size + info.smallest_normal) | ~np.isfinite(size)
    assert_all(near, instance, inputs, actual, expected)


@pytest.mark.parametrize("name", COMPLEX_FUNCTIONS)
def test_complex_functions(name):
    for instance in instances(name, [*COMPLEXES, F32, F64, I8]):
        # In f64, z^w magnifies the rounding of w log z, whose modulus here reaches 400.
        tolerance = 4 if len(instance.types) == 2 or instance.types[0].bits == 64 else 1000
        inputs = operands(*instance.types[:-1], count=2000)
        finite = np.isfinite(inputs[0]) & np.isfinite(inputs[-1])
        assert_near(instance, [x[finite] for x in inputs], tolerance)


@pytest.mark.parametrize("name", ["abs", "sqrt", "log", "exp", "tanh", "tan", "sign"])
def test_complex_functions_of_extreme_numbers(name):
    parts = random_values(F64, 10_000, np.random.default_rng(0))
    parts = parts[np.isfinite(parts)][:9000]
    z = complex_array(*parts.reshape(2, -1))
    assert_near(instances(f"complex.{name}", [COMPLEXES[1], F64])[0], [z], 4)


@pytest.mark.parametrize(
    "name", [n for n in COMPLEX_FUNCTIONS if SCALAR_OPS[n].signature.arity == 1]
)
def test_complex_special_values(name):
    instance = instances(name, [COMPLEXES[0], F32])[0]
    z = edges(COMPLEXES[0])
    actual, expected = legalised(instance, z), instance(z)
    same = identical(actual, expected)
    if name in ("complex.sin", "complex.cos", "complex.tan", "complex.tanh"):
        # C leaves some signs open where an angle is infinite or NaN.
        sizes = [complex_array(np.abs(w.real), np.abs(w.imag)) for w in (actual, expected)]
        same |= identical(*sizes) & ~np.isfinite(z)
    if name == "complex.rsqrt":  # at 0 and infinity it divides as `complex.div` does; NumPy differs
        same |= ~np.isfinite(expected)
    assert_all(same, instance, [z], actual, expected)
