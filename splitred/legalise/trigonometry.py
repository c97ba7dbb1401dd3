"""sin and cos of any f32, computed in f64 and measured in turns."""

from __future__ import annotations

from functools import reduce
from operator import add

from splitred.ir import F32, F64
from splitred.ir.float_code import Rule, fma, from_bits, polynomial, to_bits
from splitred.ir.tracing import Traced, where
from splitred.legalise.coefficients import SINE, TURNS_PER_RADIAN

_MAGIC = 1.5 * 2.0**52  # adding it rounds to an integer, whose parity is the sum's last bit


def _sine(x: Traced, phase: float) -> Traced:
    """sin(x + 2 pi phase).

    Each piece of x / (2 pi) is exact, and so is dropping its whole turns. A first sum finds the
    nearest zero of the function. A second starts from that zero, so it rounds only once it has
    stopped cancelling.
    """
    wide = x.astype(F64)
    products = [wide * piece for piece in TURNS_PER_RADIAN]
    fractions = [product - product.op("math.roundeven") for product in products]
    half_turns = fma(reduce(add, fractions) + phase, 2, _MAGIC)
    r = reduce(add, fractions, fma(half_turns - _MAGIC, -0.5, phase))
    sine = r * polynomial(r * r, SINE[64])
    return from_bits(to_bits(sine) ^ (to_bits(half_turns) << 63), F64).astype(F32)


RULES: dict[str, Rule] = {
    "math.sin": lambda x: where(x == 0, x, _sine(x, 0)),
    "math.cos": lambda x: _sine(x, 0.25),
}
