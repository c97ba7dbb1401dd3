"""Complex functions, from real ones. As in the reference, they work in f64 and round once."""

from __future__ import annotations

import math

from splitred.ir import F64, I32, scalar_type
from splitred.ir.float_code import Rule, choose, copysign, fma
from splitred.ir.tracing import Traced, where
from splitred.legalise.complex_arithmetic import create, is_infinite, parts

_DOUBLE = scalar_type("complex<f64>")
_MULTIPLIED_OUT = 100  # whole exponents below this, as in NumPy; it keeps (1 + i)^2 exact


def _larger_part(z: Traced) -> Traced:
    a, b = parts(z)
    return abs(a).op("arith.maximumf", abs(b))


def _safe_scale(z: Traced) -> Traced:
    """A power of four that lets z's parts be squared."""
    size = _larger_part(z)
    return where(size > 2.0**500, 2.0**-600, choose(size < 2.0**-500, 2.0**600, 1, F64))


def _abs(z: Traced) -> Traced:
    scale = _safe_scale(z)
    a, b = (part * scale for part in parts(z))
    return where(is_infinite(z), math.inf, fma(a, a, b * b).op("math.sqrt") / scale)


def _angle(z: Traced) -> Traced:
    a, b = parts(z)
    return b.op("math.atan2", a)


def _sign(z: Traced) -> Traced:
    (a, b), size = parts(z), _abs(z)
    return where(z == 0, z, create(a / size, b / size))


def _sqrt(z: Traced) -> Traced:
    (a, b), scale = parts(z), _safe_scale(z)
    doubled = abs(a * scale) + _abs(create(a * scale, b * scale))
    large = (doubled * 0.5).op("math.sqrt") / scale.op("math.sqrt")
    small = where(z == 0, 0, abs(b) / (2 * large))
    root = create(where(a < 0, small, large), copysign(where(a < 0, large, small), b))
    return where(b.op("math.isinf"), create(abs(b), b), root)


def _log(z: Traced) -> Traced:
    (a, b), large = parts(z), _larger_part(z)
    ratio = where(large == 0, 0, abs(a).op("arith.minimumf", abs(b)) / large)
    size = fma((ratio * ratio).op("math.log1p"), 0.5, large.op("math.log"))
    return create(where(is_infinite(z), math.inf, size), _angle(z))


def _log1p(z: Traced) -> Traced:
    a, b = parts(z)
    return _log(create(a + 1, b))


def _exp(z: Traced) -> Traced:
    a, b = parts(z)
    # exp(a) alone can overflow where its product with a sine or a cosine does not.
    is_huge = a > 700
    first = where(is_huge, a * 0.5, a).op("math.exp")
    second = where(is_huge, first, 1)
    real, imaginary = (b.op(name) * first * second for name in ("math.cos", "math.sin"))
    result = create(real, where(b == 0, b, imaginary))
    no_direction = where(a < 0, create(a.like(0), copysign(0, b)), create(a, math.nan))
    return where(a.op("math.isinf") & ~b.op("math.isfinite"), no_direction, result)


def _expm1(z: Traced) -> Traced:
    a, b = parts(z)
    half_sine = (b * 0.5).op("math.sin")
    real = a.op("math.expm1") * b.op("math.cos") - 2 * half_sine * half_sine
    return create(real, a.op("math.exp") * b.op("math.sin"))


def _or_one(x: Traced) -> Traced:
    return where(x != x, 1, x)


def _times(x: Traced, y: Traced) -> Traced:
    """An exact zero stays one, even beside an infinity or a NaN, whose sign counts as plus."""
    sign = copysign(1, _or_one(x)) * copysign(1, _or_one(y))
    return where((x == 0) | (y == 0), copysign(0, sign), x * y)


def _swell(wave: Traced, growth: Traced) -> Traced:
    """The part of a sine or cosine that, as in C, is infinite even where it has no direction."""
    return _times(where(growth.op("math.isinf"), _or_one(wave), wave), growth)


def _sin(z: Traced) -> Traced:
    a, b = parts(z)
    real = _times(a.op("math.sin"), b.op("math.cosh"))
    return create(real, _swell(a.op("math.cos"), b.op("math.sinh")))


def _cos(z: Traced) -> Traced:
    a, b = parts(z)
    real = _swell(a.op("math.cos"), b.op("math.cosh"))
    return create(real, _times(-a.op("math.sin"), b.op("math.sinh")))


def _tanh(z: Traced) -> Traced:
    """(sinh a cosh a + i sin b cos b) / (sinh^2 a + cos^2 b), whose divisor does not cancel."""
    a, b = parts(z)
    sinh, cos = a.op("math.sinh"), b.op("math.cos")
    divisor, swing = fma(sinh, sinh, cos * cos), b.op("math.sin") * cos
    is_flat = abs(a) > 20  # the real part has reached 1, and the divisor may overflow
    real = where(is_flat, copysign(1, a), sinh * a.op("math.cosh") / divisor)
    imaginary = where(is_flat, _times(4 * swing, (-2 * abs(a)).op("math.exp")), swing / divisor)
    return create(where(a == 0, a, real), where(b == 0, b, imaginary))


def _tan(z: Traced) -> Traced:
    """tanh, mirrored in the diagonal."""
    a, b = parts(z)
    imaginary, real = parts(_tanh(create(b, a)))
    return create(real, imaginary)


def _whole_power(z: Traced, n: Traced) -> Traced:
    count, power, square = abs(n).astype(I32), z.like(1), z
    for bit in range(_MULTIPLIED_OUT.bit_length()):
        is_first = count & ((1 << bit) - 1) == 0  # multiplying by 1 would make NaN of an infinity
        power = where(count & (1 << bit) != 0, where(is_first, square, power * square), power)
        square = square * square
    return where(n < 0, 1 / power, power)


def _pow(z: Traced, w: Traced) -> Traced:
    c, d = parts(w)
    is_small_whole = (d == 0) & (c == c.op("math.trunc")) & (abs(c) < _MULTIPLIED_OUT)
    power = where(is_small_whole, _whole_power(z, c), _exp(w * _log(z)))
    of_zero = choose(c > 0, 0, math.nan, F64)
    return where((z == 0) & (w != 0), create(of_zero, of_zero), power)


def _atan2(y: Traced, x: Traced) -> Traced:
    return _log((x + y * 1j) / _sqrt(x * x + y * y)) * -1j


def _in_double(function: Rule) -> Rule:
    def widen(x: Traced) -> Traced:
        return (x.op("arith.sitofp", to=F64) if x.type.is_integer else x).astype(_DOUBLE)

    def rule(z: Traced, *others: Traced) -> Traced:
        result = function(*map(widen, (z, *others)))
        return result.astype(z.type if result.type is _DOUBLE else z.type.part)

    return rule


_FUNCTIONS: dict[str, Rule] = {
    "abs": _abs, "angle": _angle, "sign": _sign, "sqrt": _sqrt, "rsqrt": lambda z: 1 / _sqrt(z),
    "exp": _exp, "expm1": _expm1, "log": _log, "log1p": _log1p, "pow": _pow, "powi": _pow,
    "sin": _sin, "cos": _cos, "tan": _tan, "tanh": _tanh, "atan2": _atan2,
}  # fmt: skip
RULES = {f"complex.{name}": _in_double(function) for name, function in _FUNCTIONS.items()}
