"""A traced scalar that has a NumPy dtype, so that a step computes as it would on arrays.

`Traced` follows MLIR, whose integers have no sign. Here NumPy itself chooses each op's types. The
ops are only recorded, which is quick enough to do at every call; a new recording is then replayed.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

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
_DIVISIONS = "floor_divide", "remainder", "fmod"
_WEAK = int, float, complex  # these take the type of the array that they meet


class Record(NamedTuple):
    """`function` takes the `Traced` values at some earlier positions, and then the options."""

    function: Callable[..., Traced]
    operands: tuple[int, ...]
    options: tuple[Hashable, ...]


def replayed(records: Sequence[Record], arguments: Sequence[Traced]) -> list[Traced]:
    """The value at each position: the arguments, and then each record's result."""
    values = list(arguments)
    for function, operands, options in records:
        values.append(function(*(values[n] for n in operands), *options))
    return values


@dataclass(frozen=True, eq=False, repr=False)
class Scalar(NDArrayOperatorsMixin):
    recording: list[Any]  # a placeholder for each argument, and then the records
    position: int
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
        kinds = [type(x) if type(x) in _WEAK else _dtype(x) for x in inputs]
        dtype, *others, result = ufunc.resolve_dtypes((*kinds, None))
        if others and others[0] != dtype:
            raise BadArgument(f"np.{name} needs operands of one type here; convert with .astype")
        return self._new(result, _ufunc, [self.like(x, dtype) for x in inputs], name, dtype, result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is not np.where or len(args) != 3 or options:
            return Traced.__array_function__(cast(Traced, self), function, types, args, options)
        dtype = np.result_type(*(x if type(x) in _WEAK else _dtype(x) for x in args[1:]))
        return self._new(dtype, where, list(map(self.like, args, (np.dtype(bool), dtype, dtype))))

    @property
    def real(self) -> Scalar:
        return self._new(np.zeros(0, self.dtype).real.dtype, getattr, [self], "real")

    @property
    def imag(self) -> Scalar:
        return self._new(np.zeros(0, self.dtype).real.dtype, getattr, [self], "imag")

    def astype(self, dtype: DType) -> Scalar:
        """A name is read as NumPy reads it."""
        return self.like(self, np.dtype(dtype))

    def like(self, x: Any, dtype: np.dtype[Any]) -> Scalar:
        """A number or a traced value, converted to `dtype`."""
        if not isinstance(x, Scalar):
            data = np.array(x if type(x) in _WEAK else _dtype(x).type(x), dtype).tobytes()
            return self._new(dtype, _constant, [self], data, dtype)
        if x.recording is not self.recording:
            raise BadArgument("a traced value was kept from another call")
        return x if x.dtype == dtype else self._new(dtype, _converted, [x], x.dtype, dtype)

    def _new(
        self, dtype: np.dtype[Any], function: Any, operands: Sequence[Scalar], *options: Hashable
    ) -> Scalar:
        self.recording.append(Record(function, tuple([x.position for x in operands]), options))
        return Scalar(self.recording, len(self.recording) - 1, dtype)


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
    return array.dtype if array.dtype.kind in "biufc" else Element.of(array.dtype).dtype


def _ufunc(*given: Any) -> Traced:
    first, *rest, name, dtype, result = given
    if dtype.kind in "iu" and name in _DIVISIONS:  # by zero, NumPy's give 0
        is_zero = rest[0] == 0
        return where(is_zero, 0, _applied(first, [where(is_zero, 1, rest[0])], name, dtype, result))
    return _applied(first, rest, name, dtype, result)


def _applied(
    first: Traced, rest: Sequence[Traced], name: str, dtype: np.dtype[Any], result: np.dtype[Any]
) -> Traced:
    if dtype.kind == "u" and name in _OF_MAGNITUDES:
        new: Traced = _OF_MAGNITUDES[name](first)
    elif dtype.kind == "u" and name in _UNSIGNED:
        new = first.op(_UNSIGNED[name], *rest)
    else:
        new = apply(name, first, *rest)
    return new.astype(Element.of(result).type)


def _constant(beside: Traced, data: bytes, dtype: np.dtype[Any]) -> Traced:
    return beside.like(data, Element.of(dtype).type)


def _converted(x: Traced, source: np.dtype[Any], target: np.dtype[Any]) -> Traced:
    if x.type.kind == "float" and target.kind == "u":
        return x.op("arith.fptoui", to=Element.of(target).type)
    return x.astype(Element.of(target).type, unsigned=source.kind == "u")
