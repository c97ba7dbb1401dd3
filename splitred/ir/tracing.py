"""Scalar code written as Python: operators, NumPy ufuncs and `np.where` append ops to a block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from splitred.errors import BadArgument
from splitred.ir import F32, F64, I1, I64, Block, Builder, ScalarType, Value, scalar_type
from splitred.ir.elements import DType, Element
from splitred.ir.scalar_table import SCALAR_OPS

Operand = Any  # a Traced, or a number, which takes the type of the Traced that it meets

# For each ufunc, the op on floats, on integers and on complex numbers; ":" precedes a predicate.
_UFUNCS: dict[str, tuple[str | None, str | None, str | None]] = {
    "add": ("arith.addf", "arith.addi", "complex.add"),
    "subtract": ("arith.subf", "arith.subi", "complex.sub"),
    "multiply": ("arith.mulf", "arith.muli", "complex.mul"),
    "divide": ("arith.divf", None, "complex.div"),
    "floor_divide": (None, "arith.floordivsi", None),
    "fmod": ("arith.remf", "arith.remsi", None),
    "power": ("math.powf", "math.ipowi", "complex.pow"),
    "negative": ("arith.negf", None, "complex.neg"),
    "absolute": ("math.absf", "math.absi", "complex.abs"),
    "maximum": ("arith.maximumf", "arith.maxsi", None),
    "minimum": ("arith.minimumf", "arith.minsi", None),
    "fmax": ("arith.maxnumf", "arith.maxsi", None),
    "fmin": ("arith.minnumf", "arith.minsi", None),
    "bitwise_and": (None, "arith.andi", None),
    "bitwise_or": (None, "arith.ori", None),
    "bitwise_xor": (None, "arith.xori", None),
    "left_shift": (None, "arith.shli", None),
    "right_shift": (None, "arith.shrsi", None),
    "equal": ("arith.cmpf:oeq", "arith.cmpi:eq", "complex.eq"),
    "not_equal": ("arith.cmpf:une", "arith.cmpi:ne", "complex.neq"),
    "less": ("arith.cmpf:olt", "arith.cmpi:slt", None),
    "less_equal": ("arith.cmpf:ole", "arith.cmpi:sle", None),
    "greater": ("arith.cmpf:ogt", "arith.cmpi:sgt", None),
    "greater_equal": ("arith.cmpf:oge", "arith.cmpi:sge", None),
    "conjugate": (None, None, "complex.conj"),
    "rint": ("math.roundeven", None, None),
    "fabs": ("math.absf", None, None),
    **{
        f"arc{name}": (f"math.a{name}", None, None)
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **{
        name: (f"math.{name}", None, f"complex.{name}" if f"complex.{name}" in SCALAR_OPS else None)
        for name in (
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt"),
            *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
            *("floor", "ceil", "trunc", "copysign", "isinf", "isfinite"),
        )
    },
}
# NumPy's booleans are 0 and 1 and do not wrap, where MLIR's true is -1 and does.
_ON_BOOLEANS = {
    "add": "arith.ori",
    "maximum": "arith.ori",
    "minimum": "arith.andi",
    "fmax": "arith.ori",
    "fmin": "arith.andi",
    "less": "arith.cmpi:ult",
    "less_equal": "arith.cmpi:ule",
    "greater": "arith.cmpi:ugt",
    "greater_equal": "arith.cmpi:uge",
}
_COUNTING = ("add", "subtract", "multiply")


def _truth(x: Traced) -> Traced:
    return x if x.type is I1 else x != 0


def _log_add_exp(a: Traced, b: Traced) -> Traced:
    gap = where(a == b, 0, -abs(a - b))  # equal infinities have no difference
    return apply("maximum", a, b) + apply("log1p", apply("exp", gap))


def _log_add_exp2(a: Traced, b: Traced) -> Traced:
    gap = where(a == b, 0, -abs(a - b))
    return apply("maximum", a, b) + apply("log2", 1 + apply("exp2", gap))


def _hypot(a: Traced, b: Traced) -> Traced:
    if a.type.is_integer:
        return _hypot(a.astype(F64), b.astype(F64))
    real, imaginary = (x.astype(F64 if x.type is F64 else F32) for x in (a, b))
    return abs(real.op("complex.create", imaginary)).astype(a.type)


def _remainder(a: Traced, b: Traced) -> Traced:
    """It has the divisor's sign."""
    if a.type.is_integer:
        return a - a // b * b
    rest = apply("fmod", a, b)
    return apply("copysign", where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest), b)


def _floor_divide(a: Traced, b: Traced) -> Traced:
    """Of floats. `floor(a / b)` is one too large where the quotient rounds up to an integer."""
    rest = apply("fmod", a, b)
    whole = apply("rint", (a - rest) / b)
    return where(b == 0, a / b, where((rest != 0) & ((rest < 0) != (b < 0)), whole - 1, whole))


_COMPOSED: dict[str, Callable[..., Traced]] = {
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "invert": lambda x: apply("bitwise_xor", x, -1),
    "isnan": lambda x: x != x,
    "negative": lambda x: 0 - x,
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "divide": lambda a, b: a.astype(F64) / b,
    "hypot": _hypot,
    "logaddexp": _log_add_exp,
    "logaddexp2": _log_add_exp2,
    "logical_not": lambda x: ~_truth(x),
    "logical_and": lambda a, b: apply("bitwise_and", _truth(a), _truth(b)),
    "logical_or": lambda a, b: apply("bitwise_or", _truth(a), _truth(b)),
    "logical_xor": lambda a, b: apply("bitwise_xor", _truth(a), _truth(b)),
}


def _forward(ufunc: str) -> Callable[[Traced, Operand], Traced]:
    return lambda self, other: apply(ufunc, self, other)


def _reflected(ufunc: str) -> Callable[[Traced, Operand], Traced]:
    return lambda self, other: apply(ufunc, other, self)


@dataclass(frozen=True, eq=False, repr=False)
class Traced:
    """A scalar that is not known yet."""

    builder: Builder
    value: Value
    # Whether `(x > 0) * 2` is an i64, as in NumPy. Rewrites of MLIR's ops need an i1 to stay one.
    counts_booleans: bool = False

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __rpow__ = _reflected("power")
    __and__ = __rand__ = _forward("bitwise_and")
    __or__ = __ror__ = _forward("bitwise_or")
    __xor__ = __rxor__ = _forward("bitwise_xor")
    __lshift__, __rlshift__ = _forward("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _forward("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")

    def __eq__(self, other: Operand) -> Traced:  # type: ignore[override]
        return apply("equal", self, other)

    def __ne__(self, other: Operand) -> Traced:  # type: ignore[override]
        return apply("not_equal", self, other)

    def __pow__(self, other: Operand) -> Traced:
        is_square = type(other) is int and other == 2
        return self * self if is_square else apply("power", self, other)

    def __pos__(self) -> Traced:
        return self

    def __neg__(self) -> Traced:
        return apply("negative", self)

    def __abs__(self) -> Traced:
        return apply("absolute", self)

    def __invert__(self) -> Traced:
        return apply("invert", self)

    def __bool__(self) -> bool:
        raise BadArgument(
            "a traced value is not known yet, so Python cannot branch on it. Write"
            " np.where(condition, a, b) for `if`, np.maximum and np.minimum for max and min,"
            " and & | ~ for `and`, `or` and `not`"
        )

    def __float__(self) -> float:
        raise BadArgument("a traced value is not known yet; use NumPy's functions, not math's")

    def __index__(self) -> int:
        raise BadArgument(
            'a traced value is not known yet; write .astype("i32") for int(), or np.where to choose'
        )

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Operand, **options: Any
    ) -> Traced:
        if method != "__call__" or options:
            raise BadArgument(f"np.{ufunc.__name__} can only be called plainly on traced values")
        return apply(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Traced:
        if function is np.clip and len(args) == 3 and not options:
            x, low, high = args
            x = x if low is None else np.maximum(x, low)
            return cast(Traced, x if high is None else np.minimum(x, high))
        if function is not np.where or len(args) != 3 or options:
            raise BadArgument(f"np.{function.__name__} cannot be traced; ufuncs and np.where can")
        return where(*args)

    def __repr__(self) -> str:
        return f"<traced {self.type}>"

    @property
    def type(self) -> ScalarType:
        return self.value.type.element

    @property
    def real(self) -> Traced:
        return self.op("complex.re") if self.type.kind == "complex" else self

    @property
    def imag(self) -> Traced:
        return self.op("complex.im") if self.type.kind == "complex" else self.like(0)

    def like(self, operand: Operand, type_: ScalarType | None = None) -> Traced:
        """A number or a traced value, in this one's type or in `type_`."""
        type_ = type_ or self.type
        if isinstance(operand, Traced):
            return operand.astype(type_)
        number = operand.item() if isinstance(operand, np.generic) else operand
        if not isinstance(number, int | float | complex | bytes):
            raise BadArgument(f"cannot compute with a {type(operand).__name__} and a traced value")
        return Traced(self.builder, self.builder.constant(number, type_), self.counts_booleans)

    def op(self, name: str, *others: Operand, to: ScalarType | None = None) -> Traced:
        """Apply a scalar op by its MLIR name; numbers among `others` take this value's type."""
        name, _, predicate = name.partition(":")
        rest = [x.value if isinstance(x, Traced) else self.like(x).value for x in others]
        result = self.builder.scalar(name, self.value, *rest, to=to, predicate=predicate or None)
        return Traced(self.builder, result, self.counts_booleans)

    def astype(self, to: ScalarType | DType, *, unsigned: bool = False) -> Traced:
        """`unsigned` says how to read this value, if it is an integer."""
        type_ = to if isinstance(to, ScalarType) else Element.of(to).type
        return self if type_ is self.type else _convert(self, type_, unsigned)


def _convert(x: Traced, to: ScalarType, unsigned: bool) -> Traced:
    """As NumPy converts: a boolean is 0 or 1."""
    source, sign = x.type, "u" if unsigned or x.type is I1 else "s"
    if to is I1:
        return x != 0
    if to.kind == "complex":
        parts = (
            [x.real, x.imag]
            if source.kind == "complex"
            else [x.astype(to.part, unsigned=unsigned), 0]
        )
        real, imaginary = (x.like(part, to.part) for part in parts)
        return real.op("complex.create", imaginary)
    if source.kind == "complex":
        return x.op("complex.re").astype(to)
    if "index" in (source.kind, to.kind):
        if source.is_integer and to.is_integer:
            return x.op("arith.index_castui" if sign == "u" else "arith.index_cast", to=to)
        return x.astype(I64).astype(to)
    if source.kind != to.kind:
        return x.op(f"arith.{sign}itofp" if source.is_integer else "arith.fptosi", to=to)
    if source.bits == to.bits:
        return x.astype(F32).astype(to)
    if source.is_integer:
        return x.op(f"arith.ext{sign}i" if to.bits > source.bits else "arith.trunci", to=to)
    return x.op("arith.extf" if to.bits > source.bits else "arith.truncf", to=to)


def _common(operands: Sequence[Operand]) -> list[Traced]:
    """The operands in one type: the widest of the highest kind, as NumPy would choose."""
    traced = [x for x in operands if isinstance(x, Traced)]
    if len(traced) == len(operands) and len({x.value.type for x in traced}) == 1:
        return traced
    ranks = {"int": 0, "index": 0, "float": 1, "complex": 2}
    leader = max(traced, key=lambda x: (ranks[x.type.kind], x.type.bits))
    is_fractional = any(isinstance(x, float | np.floating) for x in operands)
    type_ = F64 if is_fractional and leader.type.is_integer else leader.type
    if type_.kind != "complex" and any(isinstance(x, complex | np.complex64) for x in operands):
        type_ = scalar_type(
            "complex<f32>" if type_.kind == "float" and type_ is not F64 else "complex<f64>"
        )
    return [leader.like(x, type_) for x in operands]


def apply(ufunc: str, *operands: Operand) -> Traced:
    """Trace the NumPy ufunc of that name."""
    first, *rest = _common(operands)
    may_count = first.counts_booleans and first.type is I1 and ufunc in _COUNTING
    if may_count and any(type(x) is int for x in operands):
        first, *rest = (first.like(x, I64) for x in operands)
    column = {"float": 0, "complex": 2}.get(first.type.kind, 1)
    name = first.type is I1 and _ON_BOOLEANS.get(ufunc)
    if name := name or _UFUNCS.get(ufunc, (None,) * 3)[column]:
        return first.op(name, *rest)
    if ufunc in _COMPOSED and (ufunc != "invert" or first.type.is_integer):
        return _COMPOSED[ufunc](first, *rest)
    if first.type.is_integer and ufunc in _UFUNCS and _UFUNCS[ufunc][0]:
        return apply(ufunc, first.astype(F64), *rest)
    raise BadArgument(f"np.{ufunc} cannot be traced on {first.type} values")


def where(condition: Operand, chosen: Operand, otherwise: Operand) -> Traced:
    if not isinstance(condition, Traced):
        return _common([chosen, otherwise])[0 if condition else 1]
    if not isinstance(chosen, Traced) and not isinstance(otherwise, Traced):
        kinds = {type(chosen), type(otherwise)}
        chosen = condition.like(chosen, F64 if float in kinds else I64 if int in kinds else I1)
    return _truth(condition).op("arith.select", *_common([chosen, otherwise]))


def traced(b: Builder, values: Sequence[Value]) -> tuple[Traced, ...]:
    return tuple(Traced(b, value) for value in values)


def call(block: Block, args: Sequence[Traced]) -> tuple[Traced, ...]:
    """Inline a block on traced values."""
    b = args[0].builder
    return traced(b, b.inline(block, [arg.value for arg in args]))


def trace(function: Callable[..., Sequence[Traced]], *groups: Sequence[ScalarType]) -> Block:
    """The block that `function` computes. It gets one tuple of traced values per group of types."""

    def build(b: Builder, args: tuple[Value, ...]) -> list[Value]:
        rest = iter(traced(b, args))
        return [x.value for x in function(*(tuple(next(rest) for _ in group) for group in groups))]

    return Builder().block([("x", type_) for group in groups for type_ in group], build)


def by_parts(function: Callable[..., Traced], *operands: Traced) -> Traced:
    """On real numbers; or on the real parts and on the imaginary parts of complex ones."""
    if operands[0].type.kind != "complex":
        return function(*operands)
    return function(*(x.real for x in operands)).op(
        "complex.create", function(*(x.imag for x in operands))
    )
