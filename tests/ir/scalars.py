"""The types, the operands and the comparisons that the tests of scalar ops share."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product

import ml_dtypes
import numpy as np

from splitred.ir import ScalarOp, Value, scalar_type
from splitred.ir.scalar_table import SCALAR_OPS


def types(names):
    return [scalar_type(name) for name in names.split()]


INTEGERS = types("i1 i2 i4 i8 i13 i16 i32 i33 i63 i64 index")
WIDE_FLOATS = types("f16 bf16 f32 f64")
F8S = types("f8E3M4 f8E4M3 f8E4M3B11FNUZ f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ")
E8M0 = scalar_type("f8E8M0FNU")  # powers of two only: no sign, no zero
FLOATS = [*WIDE_FLOATS, *F8S]
COMPLEXES = types("complex<f32> complex<f64>")
ALL_TYPES = [*INTEGERS, *FLOATS, E8M0, *COMPLEXES]


@dataclass(frozen=True)
class Instance:
    """A row of the table on given types: those of the operands, then of the result."""

    name: str
    types: tuple
    predicate: str | None = None

    def op(self, flags=frozenset()):
        *operands, result = (Value(f"x{n}", type_) for n, type_ in enumerate(self.types))
        return ScalarOp(tuple(operands), (result,), self.name, self.predicate, flags)

    def __call__(self, *operands):
        with np.errstate(all="ignore"):
            result = self.op().function(*operands)
        assert result.dtype == self.types[-1].dtype, self
        assert result.shape == np.broadcast(*operands).shape, self
        return result


@cache
def type_lists(arity, among):
    """In every row, the operands after the first have one type."""
    triples = product(among, repeat=3)
    return list(dict.fromkeys((a, *[b] * (arity - 1), c) for a, b, c in triples))


def instances(name, among=ALL_TYPES):
    row = SCALAR_OPS[name]
    arity = row.signature.arity
    return [
        Instance(name, each, predicate)
        for each in type_lists(arity, tuple(among))
        if row.signature.accepts(*each)
        for predicate in row.predicates or [None]
    ]


def as_signed(value, type_):
    half = 1 << (type_.bits - 1)
    return (value + half) % (2 * half) - half


def integer_array(values, type_):
    return np.array([as_signed(value, type_) for value in values], np.int64).astype(type_.dtype)


def widen(x):
    """To f64, with every NaN quiet."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.asarray(x).astype(np.float64) * 1)


def complex_array(real, imaginary):
    return np.stack([real, imaginary], -1).view(f"c{2 * real.itemsize}")[..., 0]


@cache
def edges(type_):
    if type_.is_integer:
        half = 1 << (type_.bits - 1)
        near = [0, 1, 2, 3, 7, type_.bits - 1, type_.bits, half // 2, half - 1, half]
        return np.unique(integer_array([*near, *(-n for n in near)], type_))
    info = ml_dtypes.finfo(type_.part.dtype)
    with np.errstate(all="ignore"):
        if type_.kind == "complex":
            parts = np.array([0, -0.0, 1, -2.5, np.inf, -np.inf, np.nan], type_.part.dtype)
            return complex_array(*np.meshgrid(parts, parts)).ravel()
        limits = map(float, (info.smallest_subnormal, info.smallest_normal, info.max))
        near = [0, 0.5 - float(info.eps) / 4, 0.5, 1, 1 + float(info.eps), 1.5, 2.5, 3, *limits]
        values = np.array([*near, np.inf, np.nan])
        values = np.concatenate([values, -values]).astype(type_.dtype)
    signalling = np.array([np.inf]).astype(type_.dtype).view(f"u{type_.bits // 8}") + 1
    return np.concatenate([values, signalling.view(type_.dtype)])


def random_values(type_, count, rng):
    """Half have random bits, and half are small enough to meet each other in a sum."""
    if type_.kind == "complex":
        return complex_array(*rng.normal(0, 2, (2, count)).astype(type_.part.dtype))
    if type_.is_integer:
        wild, tame = rng.integers(-(2**63), 2**63, count), rng.integers(-70, 70, count)
        return integer_array(np.where(rng.random(count) < 0.5, wild, tame).tolist(), type_)
    wild = np.frombuffer(rng.bytes(count * type_.dtype.itemsize), type_.dtype)
    return np.where(rng.random(count) < 0.5, wild, rng.normal(0, 3, count).astype(type_.dtype))


@cache
def operands(*operand_types, count=200):
    """Flat arrays: combinations of edge values (at most 3,000), then random values."""
    rng = np.random.default_rng(0)
    grids = [grid.ravel() for grid in np.meshgrid(*map(edges, operand_types))]
    kept = rng.permutation(grids[0].size)[:3000]
    arrays = [
        np.concatenate([grid[kept], random_values(type_, count, rng)])
        for grid, type_ in zip(grids, operand_types)
    ]
    for array in arrays:
        array.flags.writeable = False
    return arrays


def around(points):
    points = np.concatenate([points, -points])
    with np.errstate(over="ignore"):
        return np.concatenate([points, *(np.nextafter(points, to) for to in (np.inf, -np.inf))])


def halfway_points(type_):
    """Between neighbours, from below the least subnormal to above the greatest number."""
    info = ml_dtypes.finfo(type_.dtype)
    values = np.abs(widen(operands(type_)[0]))
    values = values[np.isfinite(values)]
    exponents = np.frexp(np.maximum(values, float(info.smallest_normal)))[1]
    return values + np.ldexp(0.25, exponents - info.nmant)


def identical(actual, expected):
    """Elementwise. The zeros differ; all NaNs count alike."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.dtype.kind == "c":
        return identical(actual.real, expected.real) & identical(actual.imag, expected.imag)
    if actual.dtype.kind in "bi":
        return actual == expected
    a, b = widen(actual), widen(expected)
    return (a.view(np.int64) == b.view(np.int64)) | np.isnan(a) & np.isnan(b)


def assert_all(holds, what, inputs, actual, expected):
    wrong = np.flatnonzero(~holds)
    shown = [
        f"{[np.ravel(x)[n].item() for x in inputs]} gave {np.ravel(actual)[n]!r},"
        f" not {np.ravel(expected)[n]!r}"
        for n in wrong[:4]
    ]
    assert not shown, f"{what}: {wrong.size} of {math.prod(holds.shape)} wrong: {shown}"


def assert_gives(instance, inputs, expected):
    actual = instance(*inputs)
    assert_all(identical(actual, expected), instance, inputs, actual, expected)
