"""Ops on floats of 16 bits or fewer: computed in a wider type, and rounded as if only once.

f32 has twice their precision and two bits more, so rounding a sum, product, quotient or root twice
does no harm. Other results first round to odd, which keeps a trace of all that was lost.
"""

from __future__ import annotations

from splitred.ir import BF16, F16, F32, F64, I8, ScalarType
from splitred.ir.arithmetic import float_info
from splitred.ir.float_code import Rule, from_bits, to_bits, to_odd, two_sum
from splitred.ir.tracing import Traced, where
from splitred.ir.types import E8M0
from splitred.legalise.encodings import chop_to_bf16, decode, encode

SCALINGS = {"arith.scaling_extf": "arith.mulf", "arith.scaling_truncf": "arith.divf"}
_NEVER_ROUND = {
    "arith.negf", "arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf",
    "math.absf", "math.copysign", "math.clampf",
    "math.ceil", "math.floor", "math.trunc", "math.round", "math.roundeven",
}  # fmt: skip


def is_narrow(type_: ScalarType) -> bool:
    return type_.kind == "float" and type_.bits < 32


def rule_for(name: str, source: ScalarType, result: ScalarType, on_f32: Rule) -> Rule | None:
    """For an op with a narrow operand or result. `on_f32` is the same op on f32."""
    match name:
        case "arith.select":
            return None
        case "arith.bitcast" if source.is_integer or result.is_integer:
            return None
        case "arith.bitcast":
            return lambda x: from_bits(to_bits(x), result)
        case "arith.extf" | "arith.truncf":
            return _conversion(source, result)
        case "arith.sitofp" | "arith.uitofp":
            return lambda x: _from_integer(name, x, result)
        case "arith.fptosi" | "arith.fptoui":
            return lambda x: x.astype(F32).op(name, to=result)
        case "math.fma":
            return _fma

    def through_f32(*operands: Traced) -> Traced:
        wide = on_f32(*(x.astype(F32) if is_narrow(x.type) else x for x in operands))
        if result is BF16 and name in _NEVER_ROUND:
            return chop_to_bf16(wide)
        return wide.astype(result) if is_narrow(result) else wide

    return through_f32


def scaled(name: str, x: Traced, scale: Traced, result: ScalarType) -> Traced:
    wide = x.type if x.type.bits > result.bits else result
    if scale.type is not E8M0:
        scale = from_bits((to_bits(scale.astype(F32)) >> 23).astype(I8), E8M0)
    return x.astype(wide).op(SCALINGS[name], scale.astype(wide)).astype(result)


def _conversion(source: ScalarType, result: ScalarType) -> Rule | None:
    if {source, result} == {F16, F32}:
        return None
    if source is F64:
        return lambda x: to_odd(x.astype(F32), x - x.astype(F32).astype(F64)).astype(result)
    if source is F32:
        return lambda x: encode(x, result)
    return decode if result is F32 else lambda x: x.astype(F32).astype(result)


def _has_short_range(type_: ScalarType) -> bool:
    """Whether f32 holds every integer in the type's range, and every product of its numbers."""
    return float(float_info(type_).max) < 2**23


def _fma(a: Traced, b: Traced, c: Traced) -> Traced:
    wide = F32 if _has_short_range(a.type) else F64
    return to_odd(*two_sum(a.astype(wide) * b.astype(wide), c.astype(wide))).astype(a.type)


def _from_integer(name: str, x: Traced, result: ScalarType) -> Traced:
    if x.type.bits <= 24 or _has_short_range(result):
        return x.op(name, to=F32).astype(result)
    if x.type.bits > 53:
        low = (1 << 11) - 1  # the bits that f64 might drop
        odd = (x | ((x & low) + low)) & ~low
        x = where(abs(x.op(name, to=F64)) < 2.0**53, x, odd)
    return x.op(name, to=F64).astype(result)
