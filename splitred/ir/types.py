"""Scalar and tensor types, and the SSA values that have them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from splitred.dtypes import Array as Array
from splitred.dtypes import as_dtype
from splitred.errors import InvalidProgram
from splitred.forking import cached_property
from splitred.limits import MAX_RANK

Shape = tuple[int | None, ...]  # None is a dynamic extent
TypeKind = Literal["int", "index", "float", "complex", "foreign"]


@dataclass(frozen=True, eq=False, repr=False)
class ScalarType:
    """Whatever is not shaped. Made by `scalar_type`, which interns, so `is` compares.

    A "foreign" type is one that splitred carries through but cannot compute with.
    """

    name: str
    kind: TypeKind
    bits: int
    dtype_name: str  # i1 is bool; other odd widths are sign-extended to the next NumPy one

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return as_dtype(self.dtype_name)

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
    def saturates(self) -> bool:
        """Whether it is a float without infinity or NaN. It fills only the low bits of a byte."""
        return self.kind == "float" and self.bits < 8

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


_SMALL_FLOATS = """
    f8E3M4 f8E4M3 f8E4M3B11FNUZ f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ f8E8M0FNU
    f6E2M3FN f6E3M2FN f4E2M1FN
"""
_OF_ML_DTYPES = {name: f"float{name[1]}_{name[2:].lower()}" for name in _SMALL_FLOATS.split()}
_OF_ML_DTYPES["bf16"] = "bfloat16"
_FLOATS = {f"f{bits}": f"float{bits}" for bits in (16, 32, 64)} | _OF_ML_DTYPES
_COMPLEXES = {"complex<f32>": "complex64", "complex<f64>": "complex128"}
_BY_DTYPE = {dtype: name for name, dtype in (_FLOATS | _COMPLEXES | {"i1": "bool"}).items()}


@cache
def scalar_type(name: str) -> ScalarType:
    """The type that MLIR spells `name`."""
    if name in _FLOATS:
        return ScalarType(name, "float", int(re.findall("[0-9]+", name)[0]), _FLOATS[name])
    if name in _COMPLEXES:
        return ScalarType(name, "complex", 2 * int(name[-3:-1]), _COMPLEXES[name])
    if name == "index":
        return ScalarType(name, "index", 64, "int64")
    if re.fullmatch("i[1-9][0-9]?", name) and (bits := int(name[1:])) <= 64:
        storage = "bool" if bits == 1 else f"int{max(8, 1 << (bits - 1).bit_length())}"
        return ScalarType(name, "int", bits, storage)
    return ScalarType(name, "foreign", 0, "void")


def type_of_dtype(dtype: npt.DTypeLike) -> ScalarType:
    """The type whose values a NumPy dtype holds; a foreign one if there is none."""
    try:
        given = as_dtype(dtype)
    except TypeError:
        return scalar_type(repr(dtype))
    name = f"i{8 * given.itemsize}" if given.kind in "iu" else _BY_DTYPE.get(str(given))
    return scalar_type(name or f"!{given}")


def integer_type(bits: int) -> ScalarType:
    return scalar_type(f"i{bits}")


I1, I8, I16, I32, I64 = map(integer_type, (1, 8, 16, 32, 64))
INDEX, F16, BF16, F32, F64 = map(scalar_type, ("index", "f16", "bf16", "f32", "f64"))
E8M0 = scalar_type("f8E8M0FNU")  # powers of two and NaN: no sign, no zero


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


def position_type(extents: Iterable[Size | None]) -> ScalarType:
    """For a position among so many elements. Twice as many narrow ones fit in a vector."""
    count = math.prod(max(n, 1) if isinstance(n, int) else math.inf for n in extents)
    return I32 if count < 2**31 - 1 else I64
