"""Ops whose result is exact or correctly rounded keep the reference's bits."""

import numpy as np
import pytest

from splitred.errors import Trap
from splitred.ir import BF16, F16, F32, F64, I8, I16, I32, I64, Block, integer_type
from splitred.ir.arithmetic import signed
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.legalise import legalise
from splitred.reference import apply_block
from tests.ir.scalars import (
    ALL_TYPES,
    COMPLEXES,
    E8M0,
    F8S,
    Instance,
    around,
    assert_all,
    identical,
    instances,
    operands,
    random_values,
    types,
    widen,
)

NARROW = [F16, BF16, *F8S, E8M0]
COMPLEX = [
    f"complex.{name}"
    for name in ("add", "sub", "mul", "div", "neg", "conj", "eq", "neq", "bitcast")
]
APPROXIMATE = {name for name, row in SCALAR_OPS.items() if row.libm} - {"arith.remf"}
APPROXIMATE |= {"math.rsqrt", "math.fpowi"}
EXACT = [n for n in SCALAR_OPS if n not in APPROXIMATE and not n.startswith("complex")] + COMPLEX


def legalised(instance, *inputs):
    op = instance.op()
    (result,) = apply_block(legalise(Block(op.operands, (op,), op.results)), inputs)
    assert result.dtype == instance.types[-1].dtype
    return result


def assert_same_bits(instance, inputs):
    if SCALAR_OPS[instance.name].can_trap:
        a, b = inputs
        traps = (a == 0) & (signed(b, instance.types[1]) < 0) if "pow" in instance.name else b == 0
        inputs = [a[~traps], b[~traps]]
    actual, expected = legalised(instance, *inputs), instance(*inputs)
    assert_all(identical(actual, expected), instance, inputs, actual, expected)


def every(type_):
    return np.arange(1 << type_.bits).astype(f"u{type_.bits // 8}").view(type_.dtype)


def ties(type_):
    """Every number of a narrow type, and the points halfway to its neighbours."""
    values = np.unique(np.abs(widen(every(type_))))
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    return np.concatenate([values, (values[1:] + values[:-1]) / 2, values[:2] / 2])


@pytest.mark.parametrize("name", EXACT)
def test_edges_and_random_values(name):
    few = types("f8E4M3FN f8E5M2FNUZ f8E8M0FNU f16 bf16 f32 f64")
    for instance in instances(name, few if "scaling" in name else ALL_TYPES):
        assert_same_bits(instance, operands(*instance.types[:-1]))


@pytest.mark.parametrize("name", [n for n in EXACT if SCALAR_OPS[n].signature.arity == 1])
def test_every_value_of_8_and_16_bits(name):
    for instance in instances(name, [*NARROW, F32, F64, I8, I16, I64]):
        if instance.types[0].bits <= 16:
            assert_same_bits(instance, [every(instance.types[0])])


@pytest.mark.parametrize("name", [n for n in EXACT if SCALAR_OPS[n].signature.arity == 2])
def test_every_pair_of_8_bits(name):
    for instance in instances(name, [*F8S, E8M0, I8, integer_type(1)]):
        if instance.types[0].bits == 8 and instance.predicate in (None, "olt", "ueq"):
            grids = np.meshgrid(*map(every, instance.types[:2]))
            assert_same_bits(instance, [grid.ravel() for grid in grids])


@pytest.mark.parametrize("type_", [F16, BF16], ids=str)
@pytest.mark.parametrize("name", ["arith.addf", "arith.mulf", "arith.divf", "arith.maxnumf"])
def test_every_value_of_16_bits_with_random_partners(name, type_):
    partners = random_values(type_, 1 << 16, np.random.default_rng(0))
    assert_same_bits(Instance(name, (type_,) * 3), [every(type_), partners])


@pytest.mark.parametrize("source", [F32, F64], ids=str)
@pytest.mark.parametrize("type_", NARROW, ids=str)
def test_truncation_at_every_tie(source, type_):
    with np.errstate(over="ignore"):
        points = around(ties(type_).astype(source.dtype))
    assert_same_bits(Instance("arith.truncf", (source, type_)), [points])


@pytest.mark.parametrize("name", ["arith.sitofp", "arith.uitofp"])
@pytest.mark.parametrize("source", [I32, integer_type(54), I64], ids=str)
@pytest.mark.parametrize("type_", [F16, BF16, F8S[-2], E8M0], ids=str)
def test_integers_at_every_tie(name, source, type_):
    near = [int(x) + d for x in ties(type_) if 1 <= x < 2.0**source.bits for d in (-1, 0, 1)]
    half = 1 << (source.bits - 1)
    wrapped = [(sign * n + half) % (2 * half) - half for n in near for sign in (1, -1)]
    assert_same_bits(Instance(name, (source, type_)), [np.array(wrapped, source.dtype)])


@pytest.mark.parametrize("type_", NARROW, ids=str)
def test_fma_rounds_once(type_):
    """A product by 1.5 is often a tie, which only a tiny addend breaks."""
    rng = np.random.default_rng(0)
    a, b, c = (random_values(type_, 1 << 16, rng) for _ in range(3))
    instance = Instance("math.fma", (type_,) * 4)
    assert_same_bits(instance, [a, b, c])
    assert_same_bits(instance, [a, np.full(a.shape, 1.5, type_.dtype), c])


@pytest.mark.parametrize("type_", COMPLEXES, ids=str)
@pytest.mark.parametrize("name", ["complex.mul", "complex.div"])
def test_complex_numbers_of_any_size(name, type_):
    rng = np.random.default_rng(0)
    inputs = [random_values(type_.part, 40_000, rng).view(type_.dtype) for _ in range(2)]
    assert_same_bits(Instance(name, (type_,) * 3), inputs)


@pytest.mark.parametrize(
    ("name", "a", "b"),
    [
        ("arith.floordivsi", 1, 0),
        ("arith.ceildivsi", 0, 0),
        ("arith.ceildivui", 0, 0),
        ("math.ipowi", 0, -2),
    ],
)
def test_division_by_zero_still_traps(name, a, b):
    with pytest.raises(Trap, match="division by zero"):
        legalised(Instance(name, (I32,) * 3), np.int32([a]), np.int32([b]))
