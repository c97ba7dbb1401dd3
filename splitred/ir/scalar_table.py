"""Every scalar op of `arith`, `math` and `complex`: one row each.

An LLVM template is a list of instructions, separated by `;`, whose last gives the result:

    {0} {1} {2}  operands      {a} {b} {d}  the earlier instructions' results
    {t} {r} {c}  the operand's, the result's and the i1 vector type
    {e} {w}      the operand's element type and its width      {p}  the predicate
    {s} {rs}     the operand's and the result's intrinsic suffix

An op with no template is rewritten by legalisation, or is a call to `libm`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from splitred.ir import arithmetic as arith
from splitred.ir import signatures as sig
from splitred.ir.arithmetic import Function, round_to, signed, unsigned, wrap
from splitred.ir.types import E8M0, F32, I1, Array, ScalarType

# Given the operand types and the result type, the function on arrays of those types.
Semantics = Callable[..., Function]
View = Callable[[Array, ScalarType], Array]


@dataclass(frozen=True, slots=True)
class ScalarDef:
    signature: sig.Signature
    semantics: Semantics  # a comparison's also takes `predicate=`
    llvm: str | None = None
    libm: str | None = None  # the C function on doubles
    flags: Literal["fastmath", "overflow", "exact"] | None = None
    predicates: Mapping[str, Any] = field(default_factory=dict)  # in the order of MLIR's enum
    can_trap: bool = False


def _as_is(function: Function) -> Semantics:
    return lambda *_: function


def _on_integers(
    function: Function, view: View = signed, *, i1: Function | None = None
) -> Semantics:
    def specialise(*types: ScalarType) -> Function:
        operand, result = types[0], types[-1]
        if i1 and operand is I1:
            return i1
        if view is signed and operand is result and operand.bits == 8 * operand.dtype.itemsize:
            return function
        return lambda *xs: wrap(function(*(view(x, operand) for x in xs)), result)

    return specialise


def _counting(function: Callable[[Array, int], Array]) -> Semantics:
    return lambda t, _: lambda x: wrap(function(unsigned(x, t), t.bits), t)


def _shift(function: Function, view: View) -> Semantics:
    """A count of the width or more shifts everything out."""

    def specialise(t: ScalarType, *_: ScalarType) -> Function:
        def compute(x: Array, count: Array) -> Array:
            x = view(x, t)
            return wrap(function(x, np.minimum(unsigned(count, t), 64).astype(x.dtype)), t)

        return compute

    return specialise


def _in_double(function: Function) -> Semantics:
    """Computed in f64 and rounded once, so that narrower results do not depend on the CPU."""

    def widen(x: Array, t: ScalarType) -> Array:
        return signed(x, t) if t.is_integer else x.astype("c16" if t.kind == "complex" else "f8")

    def specialise(*types: ScalarType) -> Function:
        return lambda *xs: round_to(np.asarray(function(*map(widen, xs, types))), types[-1])

    return specialise


def _negated(function: Function) -> Function:
    return lambda a, b: ~function(a, b)


def _ordered(a: Array, b: Array) -> Any:
    return (a == a) & (b == b)


_FLOAT_PREDICATES: dict[str, Function] = {
    "false": lambda a, b: np.zeros(np.broadcast(a, b).shape, bool),
    "oeq": np.equal,
    "ogt": np.greater,
    "oge": np.greater_equal,
    "olt": np.less,
    "ole": np.less_equal,
    "one": arith.ordered_unequal,
    "ord": _ordered,
    "ueq": _negated(arith.ordered_unequal),
    "ugt": _negated(np.less_equal),
    "uge": _negated(np.less),
    "ult": _negated(np.greater_equal),
    "ule": _negated(np.greater),
    "une": np.not_equal,
    "uno": _negated(_ordered),
    "true": lambda a, b: np.ones(np.broadcast(a, b).shape, bool),
}
_ORDERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_INT_PREDICATES: dict[str, Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    **{f"{sign}{name}": order for sign in "su" for name, order in _ORDERS.items()},
}


def _compare_integers(t: ScalarType, *_: ScalarType, predicate: str) -> Function:
    compare, view = _INT_PREDICATES[predicate], unsigned if predicate[0] == "u" else signed
    if view is signed and t is not I1:
        return compare
    return lambda a, b: compare(view(a, t), view(b, t))


def _intrinsic(name: str, arity: int = 1, extra: str = "") -> str:
    operands = ", ".join(f"{{t}} {{{n}}}" for n in range(arity))
    return f"call {{r}} @llvm.{name}.{{s}}({operands}{extra})"


def _binary(instruction: str) -> str:
    return f"{instruction} {{t}} {{0}}, {{1}}"


def _convert(instruction: str) -> str:
    return f"{instruction} {{t}} {{0}} to {{r}}"


def _shift_out(instruction: str) -> str:
    return (
        f"{_binary(instruction)}; icmp ult {{t}} {{1}}, splat ({{e}} {{w}});"
        " select {c} {b}, {t} {a}, {t} zeroinitializer"
    )


def _integer(
    function: Function, llvm: str | None, view: View = signed, **options: Any
) -> ScalarDef:
    semantics = _on_integers(function, view, i1=options.pop("i1", None))
    return ScalarDef(sig.INT_2, semantics, llvm, **options)


def _division(
    function: Function, llvm: str | None, view: View = signed, **options: Any
) -> ScalarDef:
    return _integer(function, llvm, view, can_trap=True, **options)


_float = partial(ScalarDef, flags="fastmath")


def _extremum(*, largest: bool, nan_wins: bool) -> ScalarDef:
    """Legalisation builds the `num` flavours from the other two."""
    llvm = _intrinsic("maximum" if largest else "minimum", 2) if nan_wins else None
    return _float(sig.FLOAT_2, _as_is(arith.extremum(largest=largest, nan_wins=nan_wins)), llvm)


def _resize(view: View, llvm: str | None, signature: sig.Signature, **options: Any) -> ScalarDef:
    return ScalarDef(signature, lambda a, b: lambda x: wrap(view(x, a), b), llvm, **options)


def _to_float(view: View, llvm: str) -> ScalarDef:
    return ScalarDef(
        sig.INT_TO_FLOAT, lambda a, b: lambda x: arith.integer_to_float(view(x, a), b), llvm
    )


def _to_integer(name: str, *, is_signed: bool) -> ScalarDef:
    return ScalarDef(
        sig.FLOAT_TO_INT,
        lambda _, b: partial(arith.float_to_integer, type_=b, is_signed=is_signed),
        f"call {{r}} @llvm.{name}.sat.{{rs}}.{{s}}({{t}} {{0}})",
    )


def _rounding(_: ScalarType, result: ScalarType) -> Function:
    return partial(round_to, type_=result)


def _scaling(function: Function) -> Semantics:
    """Computed in the wider type, with only the exponent of the scale, as MLIR expands it."""

    def power(scale: Array) -> Array:
        if scale.dtype == E8M0.dtype:
            return scale
        exponent = np.asarray(round_to(scale, F32)).view(np.uint32) >> 23
        return arith.from_bits(np.asarray(exponent).astype(np.uint8), E8M0)

    def specialise(source: ScalarType, _: ScalarType, result: ScalarType) -> Function:
        wide = source if source.bits > result.bits else result
        return lambda x, scale: round_to(
            function(round_to(x, wide), round_to(power(scale), wide)), result
        )

    return specialise


def _bitcast(a: ScalarType, b: ScalarType) -> Function:
    if a is b:
        return lambda x: x
    return lambda x: arith.from_bits(arith.to_bits(np.asarray(x), a), b)


def _copysign(*types: ScalarType) -> Function:
    """Before 0.7, ml_dtypes makes a NaN of -0.0 in the f8 types that have one zero."""
    return _in_double(np.copysign)(*types) if types[0].bits == 8 else np.copysign


def _quotient(*types: ScalarType) -> Function:
    """A type without NaN takes 0 for it, which only `round_to` sees to."""
    return _in_double(np.divide)(*types) if types[0].saturates else np.divide


def _is_normal(t: ScalarType, _: ScalarType) -> Function:
    return lambda x: np.isfinite(x) & (np.abs(x) >= arith.float_info(t).smallest_normal)


_MAXIMUM = arith.extremum(largest=True, nan_wins=True)
_MINIMUM = arith.extremum(largest=False, nan_wins=True)
_ELEMENTARY: dict[str, Function] = {
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh,
}  # fmt: skip
_REAL_ONLY: dict[str, Function] = {
    "exp2": np.exp2, "log2": np.log2, "log10": np.log10, "cbrt": np.cbrt,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "erf": np.vectorize(math.erf, otypes=[float]), "erfc": np.vectorize(math.erfc, otypes=[float]),
}  # fmt: skip
_EXACT: dict[str, tuple[Function, str]] = {
    "sqrt": (np.sqrt, "sqrt"), "ceil": (np.ceil, "ceil"), "floor": (np.floor, "floor"),
    "trunc": (np.trunc, "trunc"), "roundeven": (np.rint, "roundeven"),
    "round": (arith.round_half_away, "round"),
}  # fmt: skip
_COMPLEX: dict[str, Function] = {
    **_ELEMENTARY,
    "sqrt": np.sqrt,
    "rsqrt": lambda z: 1 / np.sqrt(z),
    "sign": lambda z: np.where(z == 0, z, arith.make_complex(z.real / abs(z), z.imag / abs(z))),
}

SCALAR_OPS: dict[str, ScalarDef] = {
    "arith.addi": _integer(np.add, _binary("add"), flags="overflow"),
    "arith.subi": _integer(np.subtract, _binary("sub"), flags="overflow"),
    "arith.muli": _integer(np.multiply, _binary("mul"), flags="overflow"),
    "arith.andi": _integer(np.bitwise_and, _binary("and"), i1=np.logical_and),
    "arith.ori": _integer(np.bitwise_or, _binary("or"), i1=np.logical_or),
    "arith.xori": _integer(np.bitwise_xor, _binary("xor"), i1=np.logical_xor),
    "arith.maxsi": _integer(np.maximum, _intrinsic("smax", 2), i1=np.logical_and),
    "arith.minsi": _integer(np.minimum, _intrinsic("smin", 2), i1=np.logical_or),
    "arith.maxui": _integer(np.maximum, _intrinsic("umax", 2), unsigned, i1=np.logical_or),
    "arith.minui": _integer(np.minimum, _intrinsic("umin", 2), unsigned, i1=np.logical_and),
    # The loop layer guards the divisor of these four before LLVM sees them.
    "arith.divsi": _division(arith.divide_toward_zero, _binary("sdiv"), flags="exact"),
    "arith.divui": _division(
        lambda a, b: a // arith.divisor(b), _binary("udiv"), unsigned, flags="exact"
    ),
    "arith.remsi": _division(lambda a, b: np.fmod(a, arith.divisor(b)), _binary("srem")),
    "arith.remui": _division(lambda a, b: a % arith.divisor(b), _binary("urem"), unsigned),
    "arith.floordivsi": _division(lambda a, b: a // arith.divisor(b), None),
    "arith.ceildivsi": _division(arith.divide_upward, None),
    "arith.ceildivui": _division(arith.divide_upward, None, unsigned),
    "arith.shli": ScalarDef(
        sig.INT_2, _shift(np.left_shift, unsigned), _shift_out("shl"), flags="overflow"
    ),
    "arith.shrui": ScalarDef(
        sig.INT_2, _shift(np.right_shift, unsigned), _shift_out("lshr"), flags="exact"
    ),
    "arith.shrsi": ScalarDef(
        sig.INT_2,
        _shift(np.right_shift, signed),
        "sub {t} splat ({e} {w}), splat ({e} 1); call {t} @llvm.umin.{s}({t} {1}, {t} {a});"
        " ashr {t} {0}, {b}",
        flags="exact",
    ),
    "arith.addf": _float(sig.FLOAT_2, _as_is(np.add), _binary("fadd")),
    "arith.subf": _float(sig.FLOAT_2, _as_is(np.subtract), _binary("fsub")),
    "arith.mulf": _float(sig.FLOAT_2, _as_is(np.multiply), _binary("fmul")),
    "arith.divf": _float(sig.FLOAT_2, _quotient, _binary("fdiv")),
    "arith.remf": _float(sig.FLOAT_2, _in_double(np.fmod), libm="fmod"),
    "arith.negf": _float(sig.FLOAT_1, _as_is(np.negative), "fneg {t} {0}"),
    "arith.maximumf": _extremum(largest=True, nan_wins=True),
    "arith.minimumf": _extremum(largest=False, nan_wins=True),
    "arith.maxnumf": _extremum(largest=True, nan_wins=False),
    "arith.minnumf": _extremum(largest=False, nan_wins=False),
    "arith.cmpi": ScalarDef(
        sig.INT_COMPARE, _compare_integers, _binary("icmp {p}"), predicates=_INT_PREDICATES
    ),
    "arith.cmpf": _float(
        sig.FLOAT_COMPARE,
        lambda *_, predicate: _FLOAT_PREDICATES[predicate],
        _binary("fcmp {p}"),
        predicates=_FLOAT_PREDICATES,
    ),
    "arith.select": ScalarDef(sig.SELECT, _as_is(np.where), "select {c} {0}, {r} {1}, {r} {2}"),
    "arith.extsi": _resize(signed, _convert("sext"), sig.INT_EXTEND),
    "arith.extui": _resize(unsigned, _convert("zext"), sig.INT_EXTEND),
    "arith.trunci": _resize(signed, _convert("trunc"), sig.INT_TRUNCATE, flags="overflow"),
    "arith.index_cast": _resize(signed, _convert("{sext}"), sig.INDEX_CAST),
    "arith.index_castui": _resize(unsigned, _convert("{zext}"), sig.INDEX_CAST),
    "arith.extf": _float(sig.FLOAT_EXTEND, _rounding, _convert("fpext")),
    "arith.truncf": _float(sig.FLOAT_TRUNCATE, _rounding, _convert("fptrunc")),
    "arith.scaling_extf": _float(sig.SCALED_EXTEND, _scaling(np.multiply)),
    "arith.scaling_truncf": _float(sig.SCALED_TRUNCATE, _scaling(np.divide)),
    "arith.sitofp": _to_float(signed, _convert("sitofp")),
    "arith.uitofp": _to_float(unsigned, _convert("uitofp")),
    "arith.fptosi": _to_integer("fptosi", is_signed=True),
    "arith.fptoui": _to_integer("fptoui", is_signed=False),
    "arith.bitcast": ScalarDef(sig.BITCAST, _bitcast, _convert("bitcast")),
    **{
        f"math.{name}": _float(sig.FLOAT_1, _in_double(function), libm=name)
        for name, function in (_ELEMENTARY | _REAL_ONLY).items()
    },
    **{
        f"math.{name}": _float(sig.FLOAT_1, _in_double(function), _intrinsic(intrinsic))
        for name, (function, intrinsic) in _EXACT.items()
    },
    "math.rsqrt": _float(sig.FLOAT_1, _in_double(lambda x: 1 / np.sqrt(x))),
    "math.absf": _float(sig.FLOAT_1, _as_is(np.abs), _intrinsic("fabs")),
    "math.copysign": _float(sig.FLOAT_2, _copysign, _intrinsic("copysign", 2)),
    "math.atan2": _float(sig.FLOAT_2, _in_double(np.arctan2), libm="atan2"),
    "math.powf": _float(sig.FLOAT_2, _in_double(arith.power), libm="pow"),
    "math.fpowi": _float(sig.FLOAT_POWER, _in_double(arith.float_integer_power)),
    "math.fma": _float(
        sig.FLOAT_3, lambda t, *_: partial(arith.fma, type_=t), _intrinsic("fma", 3)
    ),
    "math.clampf": _float(sig.FLOAT_3, _as_is(lambda x, lo, hi: _MAXIMUM(_MINIMUM(x, hi), lo))),
    "math.isnan": _float(sig.FLOAT_TEST, _as_is(np.isnan)),
    "math.isinf": _float(sig.FLOAT_TEST, _as_is(np.isinf)),
    "math.isfinite": _float(sig.FLOAT_TEST, _as_is(np.isfinite)),
    "math.isnormal": _float(sig.FLOAT_TEST, _is_normal),
    "math.absi": ScalarDef(sig.INT_1, _on_integers(np.abs), _intrinsic("abs", 1, ", i1 false")),
    "math.ctlz": ScalarDef(
        sig.INT_1, _counting(arith.leading_zeros), _intrinsic("ctlz", 1, ", i1 false")
    ),
    "math.cttz": ScalarDef(
        sig.INT_1, _counting(arith.trailing_zeros), _intrinsic("cttz", 1, ", i1 false")
    ),
    "math.ctpop": ScalarDef(
        sig.INT_1, _on_integers(np.bitwise_count, unsigned), _intrinsic("ctpop")
    ),
    "math.ipowi": _division(arith.integer_power, None),
    "complex.create": ScalarDef(sig.COMPLEX_CREATE, _as_is(arith.make_complex)),
    "complex.re": _float(sig.COMPLEX_PART, _as_is(np.real)),
    "complex.im": _float(sig.COMPLEX_PART, _as_is(np.imag)),
    "complex.abs": _float(sig.COMPLEX_PART, _in_double(np.abs)),
    "complex.angle": _float(sig.COMPLEX_PART, _in_double(np.angle)),
    "complex.add": _float(sig.COMPLEX_2, _as_is(np.add)),
    "complex.sub": _float(sig.COMPLEX_2, _as_is(np.subtract)),
    "complex.mul": _float(sig.COMPLEX_2, _as_is(arith.complex_product)),
    "complex.div": _float(sig.COMPLEX_2, _as_is(arith.complex_quotient)),
    "complex.neg": _float(sig.COMPLEX_1, _as_is(np.negative)),
    "complex.conj": _float(sig.COMPLEX_1, _as_is(np.conj)),
    "complex.pow": _float(sig.COMPLEX_2, _in_double(np.power)),
    "complex.powi": _float(sig.COMPLEX_POWER, _in_double(np.power)),
    "complex.atan2": _float(
        sig.COMPLEX_2, _in_double(lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)))
    ),
    "complex.eq": ScalarDef(sig.COMPLEX_COMPARE, _as_is(np.equal)),
    "complex.neq": ScalarDef(sig.COMPLEX_COMPARE, _as_is(np.not_equal)),
    "complex.bitcast": ScalarDef(sig.COMPLEX_BITCAST, _bitcast),
    **{
        f"complex.{name}": _float(sig.COMPLEX_1, _in_double(function))
        for name, function in _COMPLEX.items()
    },
}
