"""tanh and erf: an odd polynomial near zero, and 1 less something small beyond."""

from __future__ import annotations

from splitred.ir.float_code import Rule, at_most, copysign, fma, polynomial
from splitred.ir.tracing import Traced, where
from splitred.legalise.coefficients import ERF, ERF_END, LOG_ERFC, TANH, TANH_SPLIT
from splitred.legalise.exponentials import moderate_exp

_TANH_END = 20  # from here on, tanh rounds to 1 even in f64


def _tanh(x: Traced) -> Traced:
    size = at_most(abs(x), _TANH_END)
    z = size * size
    near = fma(size, z * polynomial(z, TANH[x.type.bits]), size)
    far = 1 - 2 / (moderate_exp(size + size) + 1)
    return copysign(where(size < TANH_SPLIT, near, far), x)


def _erf(x: Traced) -> Traced:
    bits = x.type.bits
    size = at_most(abs(x), ERF_END[bits])
    near = fma(size, polynomial(size * size, ERF[bits]), size)
    far = 1 - moderate_exp(polynomial(size - 1, LOG_ERFC[bits]))
    return copysign(where(size < 1, near, far), x)


RULES: dict[str, Rule] = {"math.tanh": _tanh, "math.erf": _erf}
