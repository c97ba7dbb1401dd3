"""Scalar and tensor types, and the SSA values that have them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import ml_dtypes
import numpy as np
import numpy.typing as npt

from splitred.errors import InvalidProgram
from splitred.limits import MAX_RANK

Array = npt.NDArray[Any]
Shape = tuple[int | None, ...]  # None is a dynamic extent
TypeKind = Literal["int", "index", "float", "complex", "foreign"]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class ScalarType:
    """Whatever is not shaped. Made by `scalar_type`, which interns, so `is` compares.

    A "foreign" type is one that splitred carries through but cannot compute with.
    """

    name: str
    kind: TypeKind
    bits: int
    dtype: np.dtype[Any]  # i1 is bool; other odd widths are sign-extended to the next NumPy one

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def element(self) -> ScalarType:
        return self

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "index")

    @property
    def is_modelled(self) -> bool:
        return self.kind != "foreign"

    @property
    def part(self) -> ScalarType:
        """The type of a complex number's real part; any other type is its own part."""
        return scalar_type(f"f{self.bits // 2}") if self.kind == "complex" else self

    def with_element(self, element: ScalarType) -> ScalarType:
        return element

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return scalar_type, (self.name,)


_INEXACT: dict[str, type[np.generic]] = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8E3M4": ml_dtypes.float8_e3m4,
    "f8E4M3": ml_dtypes.float8_e4m3,
    "f8E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
}


@cache
def scalar_type(name: str) -> ScalarType:
    """The type that MLIR spells `name`."""
    if name in _INEXACT:
        dtype = np.dtype(_INEXACT[name])
        kind: TypeKind = "complex" if dtype.kind == "c" else "float"
        return ScalarType(name, kind, 8 * dtype.itemsize, dtype)
    if name == "index":
        return ScalarType(name, "index", 64, np.dtype(np.int64))
    if re.fullmatch("i[1-9][0-9]?", name) and (bits := int(name[1:])) <= 64:
        storage = "bool" if bits == 1 else f"int{max(8, 1 << (bits - 1).bit_length())}"
        return ScalarType(name, "int", bits, np.dtype(storage))
    return ScalarType(name, "foreign", 0, np.dtype(np.void))


def type_of_dtype(dtype: npt.DTypeLike) -> ScalarType:
    """The type whose values a NumPy dtype holds; a foreign one if there is none."""
    try:
        given = np.dtype(dtype)
    except TypeError:
        return scalar_type(repr(dtype))
    names = {np.dtype(stored): name for name, stored in _INEXACT.items()} | {np.dtype(bool): "i1"}
    return scalar_type(
        f"i{8 * given.itemsize}" if given.kind in "iu" else names.get(given, f"!{given}")
    )


def integer_type(bits: int) -> ScalarType:
    return scalar_type(f"i{bits}")


I1, I8, I16, I32, I64 = map(integer_type, (1, 8, 16, 32, 64))
INDEX, F16, BF16, F32, F64 = map(scalar_type, ("index", "f16", "bf16", "f32", "f64"))


@dataclass(frozen=True, slots=True, repr=False)
class TensorType:
    """A ranked tensor. A memref or an encoded tensor is one too, with its text in `foreign`."""

    shape: Shape
    element: ScalarType
    foreign: str | None = None

    def __post_init__(self) -> None:
        if len(self.shape) > MAX_RANK:
            raise InvalidProgram(f"rank {len(self.shape)} is above the limit of {MAX_RANK}")
        if any(extent is not None and not 0 <= extent < 1 << 63 for extent in self.shape):
            raise InvalidProgram(f"the extents {self.shape} do not fit in 63 bits")

    @property
    def is_modelled(self) -> bool:
        return self.foreign is None and self.element.is_modelled

    def with_element(self, element: ScalarType) -> TensorType:
        return TensorType(self.shape, element)

    def __repr__(self) -> str:
        extents = "".join("?x" if extent is None else f"{extent}x" for extent in self.shape)
        return self.foreign or f"tensor<{extents}{self.element}>"


Type = ScalarType | TensorType


class Value(NamedTuple):
    """An SSA value. `name` has no `%`; the results of `%r:2` are named `r#0` and `r#1`."""

    name: str
    type: Type

    def __str__(self) -> str:
        return f"%{self.name}"


Size = int | Value  # an index known now, or only at run time


def static_shape(type_: Type) -> tuple[int, ...] | None:
    extents = tuple(extent for extent in type_.shape if extent is not None)
    return extents if len(extents) == len(type_.shape) else None


def shapes_agree(left: Shape, right: Shape) -> bool:
    """Whether one run-time shape could be both."""
    return len(left) == len(right) and all(
        a is None or b is None or a == b for a, b in zip(left, right)
    )
