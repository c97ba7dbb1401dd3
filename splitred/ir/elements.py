"""Element types and shapes as users write them."""

from __future__ import annotations

import operator
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from splitred.dtypes import as_dtype
from splitred.errors import BadArgument
from splitred.ir import F32, I1, ScalarType, Shape, scalar_type
from splitred.ir.types import type_of_dtype

DType = Any  # an MLIR type's name, or anything that `np.dtype` takes
_KINDS = {"int": 1, "index": 1, "float": 2, "complex": 3}


@dataclass(frozen=True)
class Element:
    """A scalar type, with the sign that NumPy's integers have and MLIR's lack."""

    type: ScalarType
    is_unsigned: bool = False

    @staticmethod
    def of(given: DType) -> Element:
        """MLIR's reading of a name comes first, so "i8" is a byte and "f16" is a half."""
        named = scalar_type(given) if isinstance(given, str) else given
        if isinstance(named, ScalarType) and named.is_modelled:
            return Element(named, named is I1)
        try:
            dtype: np.dtype[Any] = as_dtype(given).newbyteorder("=")
        except (TypeError, ValueError, SyntaxError):
            dtype = np.dtype(object)
        if given is None or not (type_ := type_of_dtype(dtype)).is_modelled:
            raise BadArgument(
                f"cannot compute with elements of type {given!r};"
                ' give an MLIR name such as "f32" or "i8", or a NumPy dtype of numbers'
            )
        return Element(type_, dtype.kind in "bu")

    @property
    def dtype(self) -> np.dtype[Any]:
        stored = self.type.dtype
        return (
            np.dtype(f"u{stored.itemsize}") if self.is_unsigned and stored.kind == "i" else stored
        )

    @property
    def widened(self) -> Element:
        """f32 in place of a narrower float."""
        return Element(F32) if self.type.kind == "float" and self.type.bits < 32 else self

    def require_fits(self, target: Element) -> None:
        """A conversion may round or wrap, but may not drop a fraction or an imaginary part."""
        if kind_rank(target.type) < kind_rank(self.type):
            raise BadArgument(f"cannot compute {self.dtype} elements as {target.dtype}")


def warn_if_ambiguous(given: DType) -> None:
    """For a public function to call: the warning points at its caller."""
    if isinstance(given, str) and (message := _ambiguity(given)):
        warnings.warn(message, UserWarning, stacklevel=3)


@lru_cache
def _ambiguity(name: str) -> str | None:
    """The number in a type's name counts bits in MLIR, and bytes in NumPy."""
    if not (ours := scalar_type(name)).is_modelled:
        return None
    try:
        theirs = np.dtype(name)
    except TypeError:
        return None
    spellings = [own.name for own in (ours.dtype, theirs) if type_of_dtype(own).is_modelled]
    if type_of_dtype(ours.dtype) is not ours:  # NumPy has no type of that width
        del spellings[0]
    return (
        f'dtype="{name}" is read as in MLIR, as {ours.bits} bit(s), but NumPy reads it as'
        f" {theirs.name}; write {' or '.join(map(repr, spellings))} to be unambiguous"
    )


def kind_rank(type_: ScalarType) -> int:
    """Booleans, integers, floats, complex numbers: each kind includes those before it."""
    return 0 if type_ is I1 else _KINDS[type_.kind]


def as_shape(given: Any) -> Shape:
    try:
        shape = tuple(None if extent is None else operator.index(extent) for extent in given)
        if all(extent is None or extent >= 0 for extent in shape):
            return shape
    except TypeError:
        pass
    shown = "an array" if isinstance(given, np.ndarray) else repr(given)
    raise BadArgument(f"a shape is a tuple of extents, each 0 or more or None, not {shown}")
