"""Which rule rewrites an op, given its types. An op with no rule is in the core."""

from __future__ import annotations

from collections.abc import Sequence

from splitred.ir import F32, F64, I1, ScalarType
from splitred.ir.float_code import Rule
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.ir.tracing import Traced
from splitred.ir.types import E8M0
from splitred.legalise import (
    complex_arithmetic,
    complex_functions,
    exact,
    exponentials,
    logarithms,
    narrow,
    powers,
    sigmoids,
    trigonometry,
)

# These serve every type. The next table's serve f32 and f64, and narrow floats go through f32.
_FOR_ANY_TYPE = exact.RULES | complex_arithmetic.RULES | complex_functions.RULES
_FOR_WIDE_FLOATS = exact.EXTREMA | exponentials.RULES | logarithms.RULES | sigmoids.RULES
_FOR_WIDE_FLOATS |= powers.RULES


def _as_double(x: Traced) -> Traced:
    return x if x.type.is_integer else x.astype(F64)


def rule_for(
    name: str, types: Sequence[ScalarType], predicate: str | None, exponent: float | None
) -> Rule | None:
    """`types` are the operands' and then the result's. `exponent` is a power's, if constant."""
    source, result = types[0], types[-1]
    if name == "math.ipowi" and exponent is not None and exponent > 0:
        return lambda x, _: powers.product(x, int(exponent))
    if name in _FOR_ANY_TYPE:
        return _FOR_ANY_TYPE[name]
    if result is I1 and name in exact.TO_ONE_BIT:
        return exact.TO_ONE_BIT[name]
    if name == "complex.bitcast":
        return lambda x: complex_arithmetic.bitcast(x, result)
    if name in narrow.SCALINGS:
        return lambda x, scale: narrow.scaled(name, x, scale, result)

    def original(first: Traced, *rest: Traced) -> Traced:
        return first.op(f"{name}:{predicate or ''}", *rest)

    rule = _FOR_WIDE_FLOATS.get(name)
    if exponent is not None:
        rule = powers.by_constant(exponent, F64 if source is F64 else F32) or rule
    if source is not F64:
        rule = trigonometry.RULES.get(name, rule)
        # E8M0 has no zero, so a power that underflowed in f32 would become NaN.
        if (rule is None and SCALAR_OPS[name].libm) or (source is E8M0 and name in powers.RULES):
            return lambda *xs: original(*map(_as_double, xs)).astype(result)
    if any(map(narrow.is_narrow, types)):
        return narrow.rule_for(name, source, result, rule or original)
    return rule
