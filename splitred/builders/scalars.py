"""A traced scalar that has a NumPy dtype, so that a step computes as it would on arrays.

`Traced` follows MLIR, whose integers have no sign. Here NumPy itself chooses each op's types.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from splitred.errors import BadArgument
from splitred.ir.elements import DType, Element
from splitred.ir.tracing import Traced, apply, where

_UNSIGNED = {
    **dict.fromkeys(("maximum", "fmax"), "arith.maxui"),
    **dict.fromkeys(("minimum", "fmin"), "arith.minui"),
    **dict.fromkeys(("remainder", "fmod"), "arith.remui"),
    "floor_divide": "arith.divui",
    "right_shift": "arith.shrui",
    "less": "arith.cmpi:ult",
    "less_equal": "arith.cmpi:ule",
    "greater": "arith.cmpi:ugt",
    "greater_equal": "arith.cmpi:uge",
}
_OF_MAGNITUDES = {"absolute": lambda x: x, "sign": lambda x: x != 0}  # for unsigned integers
_WEAK = int, float, complex  # these take the type of the array that they meet


@dataclass(frozen=True, eq=False, repr=False)
class Scalar(NDArrayOperatorsMixin):
    traced: Traced
    dtype: np.dtype[Any]

    __bool__, __float__, __index__ = Traced.__bool__, Traced.__float__, Traced.__index__

    def __repr__(self) -> str:
        return f"<traced {self.dtype}>"

    def __pow__(self, other: Any) -> Any:
        return self * self if type(other) is int and other == 2 else super().__pow__(other)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Scalar:
        name = ufunc.__name__
        if method != "__call__" or options or ufunc.nout > 1:
            raise BadArgument(f"np.{name} can only be called plainly on traced values")
        kinds = (type(x) if type(x) in _WEAK else _dtype(x) for x in inputs)
        dtype, *others, result = ufunc.resolve_dtypes((*kinds, None))
        if any(other != dtype for other in others):
            raise BadArgument(f"np.{name} needs operands of one type here; convert with .astype")
        first, *rest = (self.like(x, dtype).traced for x in inputs)
        if dtype.kind == "u" and name in _OF_MAGNITUDES:
            new = _OF_MAGNITUDES[name](first)
        elif dtype.kind == "u" and name in _UNSIGNED:
            new = first.op(_UNSIGNED[name], *rest)
        else:
            new = apply(name, first, *rest)
        return Scalar(new.astype(Element.of(result).type), result)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function is not np.where or len(args) != 3 or options:
            return Traced.__array_function__(self.traced, function, _, args, options)
        dtype = np.result_type(*(x if type(x) in _WEAK else _dtype(x) for x in args[1:]))
        condition, *cases = map(self.like, args, (np.dtype(bool), dtype, dtype))
        return Scalar(where(condition.traced, *(x.traced for x in cases)), dtype)

    @property
    def real(self) -> Scalar:
        return Scalar(self.traced.real, np.zeros(0, self.dtype).real.dtype)

    @property
    def imag(self) -> Scalar:
        return Scalar(self.traced.imag, self.real.dtype)

    def astype(self, dtype: DType) -> Scalar:
        """A name is read as NumPy reads it."""
        to, x = Element.of(np.dtype(dtype)), self.traced
        if x.type.kind == "float" and to.dtype.kind == "u":
            return Scalar(x.op("arith.fptoui", to=to.type), to.dtype)
        return Scalar(x.astype(to.type, unsigned=self.dtype.kind == "u"), to.dtype)

    def like(self, x: Any, dtype: np.dtype[Any]) -> Scalar:
        """A number or a traced value, converted to `dtype`."""
        if isinstance(x, Scalar):
            return x if x.dtype is dtype else x.astype(dtype)
        data = np.array(x if type(x) in _WEAK else _dtype(x).type(x), dtype).tobytes()
        return Scalar(self.traced.like(data, Element.of(dtype).type), dtype)


# As for NumPy's own scalars, `s += x` gives `s` a new value.
for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
):
    setattr(Scalar, f"__i{_name}__", getattr(Scalar, f"__{_name}__"))


def _dtype(x: Any) -> np.dtype[Any]:
    if isinstance(x, Scalar):
        return x.dtype
    if (array := np.asarray(x)).ndim:
        raise BadArgument("a step computes on scalars; pass each array to it as an argument")
    return Element.of(array.dtype).dtype
