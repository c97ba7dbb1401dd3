"""Running a law on sample values. That can refute a proposal quickly, but never proves one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from splitred.combiners.proof.laws import Law
from splitred.combiners.update import Update
from splitred.errors import InvalidProgram, Trap
from splitred.ir import I1, Array, Block, Constant, ScalarType
from splitred.ir.arithmetic import float_info, integer_range, round_to, wrap
from splitred.ir.retyping import convert, retyped, to_double
from splitred.reference import apply_block

SAMPLES = 512
_SPECIALS = -math.inf, -math.inf, math.inf, math.nan, 0


def precision(update: Update) -> int:
    """The fraction bits of the least precise accumulator. Losing more than that is not rounding."""
    floats = [type_ for type_ in update.state_types if not type_.is_integer]
    return min((int(float_info(type_).nmant) for type_ in floats), default=52)


def constants_of(update: Update) -> list[float]:
    """The magnitudes of its finite constants."""
    constants = (op.elements for op in update.block.ops if isinstance(op, Constant))
    sizes = (float(abs(x.astype(complex)[0])) for x in constants)
    return sorted(set(filter(math.isfinite, sizes)))


def drawn(block: Block, *, is_hostile: bool = False, scales: Sequence[float] = ()) -> list[Array]:
    """For each argument: small whole numbers first, which tie and read well, then fractions.

    Later ones are near `scales`; and if `is_hostile`, some are NaN, infinite or extreme.
    """
    rng, quarter = np.random.default_rng(0), SAMPLES // 4

    def numbers() -> Array:
        parts = (
            rng.integers(1, 6, quarter),
            rng.integers(-5, 6, quarter),
            rng.normal(1, 2, 2 * quarter),
        )
        values = np.concatenate(parts)
        is_far = (rng.random(SAMPLES) < 0.4) & (np.arange(SAMPLES) >= 2 * quarter)
        near = rng.choice([1, *scales], SAMPLES) * rng.choice([1, 1, -1, 0.6, 1.5], SAMPLES)
        return np.where(is_far & bool(scales), near.clip(-1e100, 1e100), values)

    def one(type_: ScalarType) -> Array:
        is_odd = (rng.random(SAMPLES) < 0.15 * is_hostile) & (np.arange(SAMPLES) >= 3 * quarter)
        if type_ is I1:
            return rng.random(SAMPLES) < 0.5
        if type_.is_integer:
            usual = numbers().clip(-(2.0**62), 2.0**62).astype(np.int64)
            return wrap(np.where(is_odd, rng.choice(integer_range(type_), SAMPLES), usual), type_)
        values = np.where(is_odd, rng.choice(_SPECIALS, SAMPLES), numbers())
        return round_to(values + 1j * numbers() if type_.kind == "complex" else values, type_)

    with np.errstate(all="ignore"):
        return [one(arg.type.element) for arg in block.args]


def evaluated(block: Block, arguments: Sequence[Array], bits: int) -> list[Array]:
    """Floats with at least `bits` of precision are computed in f64, to keep rounding out."""

    def widened(type_: ScalarType) -> ScalarType:
        is_kept = type_.is_integer or float_info(type_).nmant < bits
        return type_ if is_kept else to_double(type_)

    with suppress(InvalidProgram):  # a bitcast ties the code to its widths
        types = [arg.type.element for arg in block.args]
        block = retyped(block, widened)
        arguments = [convert(x, t, widened(t)) for x, t in zip(arguments, types)]
    shape = np.broadcast_shapes(*(x.shape for x in arguments))
    return [np.broadcast_to(x, shape) for x in apply_block(block, arguments)]


def failures(law: Law, arguments: Sequence[Array], bits: int) -> list[Array]:
    """For each pair of the law, the samples on which it differs by more than rounding."""
    try:
        premise, *sides = evaluated(law.block, arguments, bits)
    except Trap:
        return [np.zeros((), bool)] * (len(law.block.yields) // 2)
    with np.errstate(all="ignore"):
        sizes = (abs(x.astype(complex)) for x in arguments if x.dtype.kind not in "ib")
        scale = 1 + sum(np.where(size < math.inf, size, 0) for size in sizes)
        return [premise & differ(a, b, scale) for a, b in zip(sides[::2], sides[1::2])]


def differ(a: Array, b: Array, scale: Array | float = 1) -> Array:
    if a.dtype.kind in "ib":
        return np.asarray(a != b)
    slack = 1e-7 if a.real.itemsize == 8 else 2.0 ** (-4 * a.real.itemsize)
    wrong = np.zeros((), bool)
    with np.errstate(all="ignore"):
        for x, y in zip(_parts(a), _parts(b)):
            is_near = abs(x - y) <= slack * (scale + np.minimum(abs(x), abs(y)))
            wrong = wrong | ~(is_near | (x == y) | (x != x) & (y != y))
    return wrong


def holds_on_samples(law: Law, bits: int, *, is_hostile: bool = False) -> bool:
    arguments = drawn(law.block, is_hostile=is_hostile)
    return not any(wrong.any() for wrong in failures(law, arguments, bits))


def _parts(x: Array) -> list[Array]:
    return [x.real, x.imag] if x.dtype.kind == "c" else [x.astype(np.float64, copy=False)]
