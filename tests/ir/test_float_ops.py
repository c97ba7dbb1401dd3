"""The float rows of the scalar table against exact rational arithmetic, rounded once."""

import math
import operator
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np
import pytest

from splitred.ir import F32, F64, I1, I64
from tests.ir.scalars import (
    E8M0,
    F8S,
    FLOATS,
    INTEGERS,
    Instance,
    around,
    as_signed,
    assert_gives,
    halfway_points,
    instances,
    integer_array,
    operands,
    random_values,
    widen,
)

each_float = pytest.mark.parametrize("type_", FLOATS, ids=str)
finfo = cache(lambda type_: ml_dtypes.finfo(type_.dtype))


def rounded(exact, type_):
    """To nearest, ties to even, as a Python float. `exact` is a float if zero or not finite."""
    info, sign = finfo(type_), -1 if exact < 0 else 1
    if exact and (isinstance(exact, Fraction | int) or math.isfinite(exact)):
        size = abs(Fraction(exact))
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent -= size < Fraction(2) ** exponent
        unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
        size = round(size / unit) * unit
        exact = sign * (float(size) if size <= float(info.max) else math.inf)
    if math.isinf(exact) and "FN" in type_.name:  # "finite": it has no infinity
        return math.nan
    return exact + 0.0 if "UZ" in type_.name else float(exact)  # "unsigned zero"


def exactly(function):
    """In rationals; f64 settles what is not finite, and the sign of an exact zero."""

    def compute(*values):
        with np.errstate(all="ignore"):
            ieee = float(function(*map(np.float64, values)))
        if not all(map(math.isfinite, values)):
            return ieee
        try:
            return function(*map(Fraction, values)) or ieee
        except ZeroDivisionError:
            return ieee

    return compute


def fused(a, b, c):
    if math.isfinite(a) and math.isfinite(b) and not math.isfinite(c):
        return c  # even where the product overflows in f64
    return exactly(lambda a, b, c: a * b + c)(a, b, c)


def extremum(pick, *, nan_wins):
    def compute(*values):
        numbers = [value for value in values if not math.isnan(value)]
        if len(numbers) < (len(values) if nan_wins else 1):
            return math.nan
        return pick(numbers, key=lambda value: (value, math.copysign(1, value)))

    return compute


def to_whole(function):
    return lambda x: math.copysign(function(Fraction(x)), x) if math.isfinite(x) else x


maximum, minimum = extremum(max, nan_wins=True), extremum(min, nan_wins=True)
MODELS = {
    "arith.addf": exactly(operator.add),
    "arith.subf": exactly(operator.sub),
    "arith.mulf": exactly(operator.mul),
    "arith.divf": exactly(operator.truediv),
    "arith.remf": lambda a, b: math.fmod(a, b) if b and math.isfinite(a) else math.nan,
    "arith.negf": operator.neg,
    "arith.maximumf": maximum,
    "arith.minimumf": minimum,
    "arith.maxnumf": extremum(max, nan_wins=False),
    "arith.minnumf": extremum(min, nan_wins=False),
    "arith.extf": float,
    "arith.truncf": float,
    "math.absf": abs,
    "math.ceil": to_whole(math.ceil),
    "math.floor": to_whole(math.floor),
    "math.trunc": to_whole(math.trunc),
    "math.roundeven": to_whole(round),
    "math.round": to_whole(lambda x: math.floor(abs(x) + Fraction(1, 2))),
    "math.sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,  # f64 has over twice the digits
    "math.clampf": lambda x, low, high: maximum(minimum(x, high), low),
    "math.fma": fused,
}


def rows(inputs):
    return zip(*(widen(x).tolist() for x in inputs))


def assert_rounds_once(instance, inputs):
    model, result = MODELS[instance.name], instance.types[-1]
    expected = np.array([rounded(model(*values), result) for values in rows(inputs)])
    assert_gives(instance, inputs, expected)
    # Alone, an element takes other paths: NumPy's scalar loops, and our own short cuts.
    for n in range(0, expected.size, 11):
        assert_gives(instance, [x[n] for x in inputs], expected[n])


@pytest.mark.parametrize("name", MODELS)
def test_results_are_exact_ones_rounded_once(name):
    for instance in instances(name, FLOATS):
        assert_rounds_once(instance, operands(*instance.types[:-1]))


@each_float
def test_fma_near_halfway_points(type_):
    """The addend is a number, and the product lies a hair from half of its last digit."""
    rng, info = np.random.default_rng(1), finfo(type_)
    c = operands(type_, count=1500)[0]
    c = c[np.isfinite(widen(c))]
    half = np.frexp(np.maximum(np.abs(widen(c)), float(info.smallest_normal)))[1] - info.nmant - 2
    hair = rng.integers(0, 3, c.size) * float(info.eps)
    a = np.ldexp(1 + hair, half // 2) * rng.choice([-1, 1], c.size)
    b = np.ldexp(1 + hair * rng.choice([-1, 1], c.size), half - half // 2)

    fma = Instance("math.fma", (type_,) * 4)
    assert_rounds_once(fma, [a.astype(type_.dtype), b.astype(type_.dtype), c])


def test_fma_just_short_of_halfway_between_subnormals():
    """In f64 the sum is the halfway point itself, which would round up to even."""
    a, b = np.float32(2.0**-75 * (1 + 2.0**-23)), np.float32(2.0**-75 * (1 - 2.0**-23))
    odd = np.float32(2.0**-127 + 2.0**-149)

    assert_gives(Instance("math.fma", (F32,) * 4), [a, b, odd], odd)


@each_float
def test_fma_where_the_addend_breaks_a_tie_or_cancels(type_):
    rng, info = np.random.default_rng(2), finfo(type_)
    a, b = (random_values(type_, 600, rng) for _ in range(2))
    tiny = (rng.choice([-1, 1], a.size) * float(info.smallest_subnormal)).astype(type_.dtype)
    with np.errstate(all="ignore"):
        opposite = -(a * b)

    fma = Instance("math.fma", (type_,) * 4)
    assert_rounds_once(fma, [a, np.full_like(a, 1.5), tiny])
    assert_rounds_once(fma, [a, b, opposite])


@pytest.mark.parametrize("type_", [t for t in FLOATS if t is not F64], ids=str)
def test_truncation_near_halfway_points(type_):
    for source in {F32, F64} - {type_}:
        with np.errstate(over="ignore"):
            points = around(halfway_points(type_).astype(source.dtype))
        assert_rounds_once(Instance("arith.truncf", (source, type_)), [points])


@pytest.mark.parametrize("name", ["arith.sitofp", "arith.uitofp"])
def test_integers_are_rounded_once(name):
    for instance in instances(name, [*INTEGERS, *FLOATS]):
        source, target = instance.types
        digits = finfo(target).nmant + 1
        ties = [(2**digits + odd) << n for odd in (1, 3) for n in range(source.bits - digits)]
        near = [sign * (tie + step) for tie in ties for step in (-1, 0, 1) for sign in (-1, 1)]
        x = np.concatenate([operands(source, count=30)[0], integer_array(near[-120:], source)])
        values = [
            as_signed(n, source) if name == "arith.sitofp" else n % 2**source.bits
            for n in x.tolist()
        ]

        assert_gives(instance, [x], np.array([rounded(n, target) for n in values]))


@pytest.mark.parametrize("name", ["arith.fptosi", "arith.fptoui"])
def test_floats_truncate_to_integers_and_saturate(name):
    for instance in instances(name, [*INTEGERS, *FLOATS, E8M0]):
        source, target = instance.types
        low = -(2 ** (target.bits - 1)) if name == "arith.fptosi" else 0
        high = low + 2**target.bits - 1
        with np.errstate(over="ignore"):
            ends = around(np.array([low, high, high + 1], float)).astype(source.dtype)
        x = np.concatenate([operands(source)[0], ends])
        values = [0 if math.isnan(v) else int(min(max(v, low), high)) for (v,) in rows([x])]

        assert_gives(instance, [x], integer_array(values, target))


def test_comparisons():
    orders = {"eq": "=", "gt": ">", "ge": ">=", "lt": "<", "le": "<=", "ne": "<>"}
    true_when = {"false": "", "true": "<=>?", "ord": "<=>", "uno": "?"}
    true_when |= {f"o{name}": order for name, order in orders.items()}
    true_when |= {f"u{name}": order + "?" for name, order in orders.items()}
    for instance in instances("arith.cmpf", [I1, *FLOATS, E8M0]):
        inputs = operands(*instance.types[:-1])
        found = ["<" * (a < b) + "=" * (a == b) + ">" * (a > b) or "?" for a, b in rows(inputs)]

        assert_gives(instance, inputs, np.isin(found, list(true_when[instance.predicate])))


@pytest.mark.parametrize("type_", [*FLOATS, E8M0], ids=str)
def test_classification(type_):
    least = float(finfo(type_).smallest_normal)
    inputs = operands(type_)
    for name, model in {
        "isnan": math.isnan,
        "isinf": math.isinf,
        "isfinite": math.isfinite,
        "isnormal": lambda x: least <= abs(x) < math.inf,
    }.items():
        expected = np.array([model(x) for (x,) in rows(inputs)])
        assert_gives(Instance(f"math.{name}", (type_, I1)), inputs, expected)


@each_float
def test_copysign(type_):
    inputs = operands(type_, type_)
    inputs = [x[~np.isnan(widen(inputs[1]))] for x in inputs]
    expected = [rounded(math.copysign(a, b), type_) for a, b in rows(inputs)]

    assert_gives(Instance("math.copysign", (type_,) * 3), inputs, np.array(expected))


@each_float
def test_integer_powers_keep_the_parity_of_a_huge_exponent(type_):
    base = np.array([-1, -1, -2, -2, 0, 0.5], type_.dtype)
    exponent = np.array([2**62 + 1, -(2**63), 3, -1, 0, 2**62])

    expected = np.array([-1, 1, -8, -0.5, 1, 0])
    assert_gives(Instance("math.fpowi", (type_, I64, type_)), [base, exponent], expected)


@pytest.mark.parametrize("narrow", [FLOATS[0], *F8S], ids=str)
def test_scaling_casts(narrow):
    x, scale = operands(narrow, E8M0)
    products = [rounded(exactly(operator.mul)(*row), F32) for row in rows([x, scale])]
    for scale_type in (E8M0, F32):
        extend = Instance("arith.scaling_extf", (narrow, scale_type, F32))
        assert_gives(extend, [x, scale.astype(scale_type.dtype)], np.array(products))

    inputs = operands(F32, E8M0)
    quotients = [rounded(rounded(exactly(operator.truediv)(*r), F32), narrow) for r in rows(inputs)]
    assert_gives(Instance("arith.scaling_truncf", (F32, E8M0, narrow)), inputs, np.array(quotients))
