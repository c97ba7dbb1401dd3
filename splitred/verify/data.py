"""Ways to fill one argument. Each suits every element type, and uses few enough bits for f32."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from splitred.ir import I1, Array, ScalarType
from splitred.ir.arithmetic import float_info, integer_range, make_complex, round_to, wrap

Dims = tuple[int, ...]
Fill = Callable[[np.random.Generator, Dims, ScalarType], Array]
Level = float | Literal["largest", "-largest"]  # the finite ends of the type
_Draw = Callable[[np.random.Generator, Dims], Array]
BIG = 100  # above any threshold that a model has, and yet its exponential fits in f64


def cast(numbers: Array, type_: ScalarType) -> Array:
    with np.errstate(all="ignore"):
        if type_.is_integer:
            return np.asarray(wrap(np.asarray(numbers).astype(np.int64), type_))
        return np.asarray(round_to(np.asarray(numbers), type_))


def scalar(level: Level, type_: ScalarType) -> Array:
    """An integer has its extremes for infinities, and all ones for NaN."""
    if type_ is I1:
        return np.array(level not in (0, -math.inf, "-largest"))
    if isinstance(level, str) or (math.isinf(level) and type_.kind != "float"):
        is_low = level in ("-largest", -math.inf)
        if type_.is_integer:
            return np.array(integer_range(type_)[not is_low], type_.dtype)
        # What a complex infinity gives depends on how a product is spelled, so none is tried.
        top = float(float_info(type_).max) if type_.kind == "float" else BIG
        level = -top if is_low else top
    if type_.is_integer:
        low, high = integer_range(type_)
        return np.array(-1 if math.isnan(level) else min(max(int(level), low), high), type_.dtype)
    return cast(np.array(float(level)), type_)


def constant(level: Level) -> Fill:
    return lambda _, shape, type_: np.full(shape, scalar(level, type_))


def choice(levels: Sequence[Level]) -> Fill:
    def fill(rng: np.random.Generator, shape: Dims, type_: ScalarType) -> Array:
        pool = np.array([scalar(level, type_) for level in levels])
        return np.asarray(pool[rng.integers(len(pool), size=shape)])

    return fill


def sprinkled(background: Fill, level: Level, power: float) -> Fill:
    """About `size ** power` elements, and at most half of them, hold `level`."""

    def fill(rng: np.random.Generator, shape: Dims, type_: ScalarType) -> Array:
        array = background(rng, shape, type_).copy()
        count = min(math.ceil(array.size**power), (array.size + rng.integers(2)) // 2)
        array.flat[rng.integers(max(1, array.size), size=count)] = scalar(level, type_)
        return array

    return fill


def between(low: int, high: int) -> Fill:
    return lambda rng, shape, type_: cast(rng.integers(low, high, shape, endpoint=True), type_)


def _dense(floats: _Draw, integers: _Draw | None = None) -> Fill:
    def fill(rng: np.random.Generator, shape: Dims, type_: ScalarType) -> Array:
        if type_.is_integer:
            return cast((integers or floats)(rng, shape), type_)
        real = np.asarray(floats(rng, shape), np.float32)
        if type_.kind == "complex":
            real = make_complex(real, np.asarray(floats(rng, shape), np.float32))
        return cast(real, type_)

    return fill


def _signs(rng: np.random.Generator, shape: Dims) -> Array:
    return 2 * rng.integers(2, size=shape, dtype=np.int8) - 1


def _digits(rng: np.random.Generator, shape: Dims) -> Array:
    return rng.integers(1, 10, shape, dtype=np.int8)


def _bits(rng: np.random.Generator, shape: Dims) -> Array:
    return rng.integers(-(1 << 63), 1 << 63, shape)


def _normal(rng: np.random.Generator, shape: Dims) -> Array:
    return rng.standard_normal(shape, np.float32)


def _positive(rng: np.random.Generator, shape: Dims) -> Array:
    return 0.5 + 1.5 * rng.random(shape, np.float32)


def _ramp(_: np.random.Generator, shape: Dims) -> Array:
    return np.arange(math.prod(shape)).reshape(shape) - math.prod(shape) // 2


def _slope(_: np.random.Generator, shape: Dims) -> Array:
    return np.linspace(-4, 4, math.prod(shape)).reshape(shape)


def _spread(shape: Dims) -> float:
    return 1 / math.sqrt(max(4, math.prod(shape)))


def balanced(rng: np.random.Generator, shape: Dims, type_: ScalarType) -> Array:
    """As a network is initialised, so that values keep their size through many layers.

    A vector is positive, since it may be a variance.
    """
    if type_.is_integer or len(shape) < 2:
        return positive(rng, shape, type_)
    return _dense(lambda *_: _normal(rng, shape) / math.sqrt(max(1, math.prod(shape[1:]))))(
        rng, shape, type_
    )


def near_unit(rng: np.random.Generator, shape: Dims, type_: ScalarType) -> Array:
    """Factors whose product stays in range, and changes if one is lost. Integers are odd."""
    if type_.is_integer:
        return cast(_bits(rng, shape) | 1, type_)
    sizes = np.exp(_normal(rng, shape) * max(_spread(shape), float(float_info(type_).eps)))
    if type_.kind == "complex":
        return cast(np.asarray(sizes * np.exp(1j * _normal(rng, shape)), np.complex64), type_)
    return cast(sizes * _signs(rng, shape), type_)


def past_one(_: np.random.Generator, shape: Dims, type_: ScalarType) -> Array:
    step = 2 if type_.is_integer else max(2.0**-14, float(float_info(type_).eps))
    return np.full(shape, scalar(1 + step, type_))


def alternating(_: np.random.Generator, shape: Dims, type_: ScalarType) -> Array:
    """In order, the sum stays in range even in f16. In two lanes it does not."""
    size = 1 if type_.is_integer else min(4e4, 0.6 * float(float_info(type_).max))
    return cast(np.resize(np.array([size, -size], np.float32), shape), type_)


whole = _dense(lambda rng, shape: _digits(rng, shape) * _signs(rng, shape))
normal = _dense(_normal, _bits)
small = _dense(lambda rng, shape: _normal(rng, shape) * _spread(shape), _signs)
positive = _dense(_positive, _digits)
negative = _dense(lambda rng, shape: -_positive(rng, shape), lambda r, s: -_digits(r, s))
ascending = _dense(_slope, _ramp)
descending = _dense(lambda rng, shape: -_slope(rng, shape), lambda r, s: -_ramp(r, s))
