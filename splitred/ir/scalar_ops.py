"""Ops that give a scalar, and constants."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np

from splitred.affine import AffineMap
from splitred.errors import InvalidProgram, Unsupported
from splitred.float_mode import ieee_mode
from splitred.ir.arithmetic import Function, round_to, wrap
from splitred.ir.core import Op, require, require_indices, require_types, types_of
from splitred.ir.scalar_table import SCALAR_OPS, ScalarDef
from splitred.ir.types import I1, Array, ScalarType, Type, static_shape

Number = int | float | complex
FLAG_NAMES = {
    "fastmath": ("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn"),
    "overflow": ("nsw", "nuw"),
    "exact": ("exact",),
    None: (),
}


@dataclass(frozen=True, slots=True)
class ScalarOp(Op):
    """A row of `SCALAR_OPS`, applied. `fastmath<fast>` is held as its seven flags."""

    name: str
    predicate: str | None = None
    flags: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        require(len(self.results) == 1, "a scalar op has one result")
        _check_scalar(self.name, self.types, self.predicate, self.flags)

    @property
    def definition(self) -> ScalarDef:
        return SCALAR_OPS[self.name]

    @property
    def types(self) -> tuple[Type, ...]:
        """Of the operands, then of the result."""
        return types_of(self.operands + self.results)

    @property
    def function(self) -> Function:
        """What the op computes, on NumPy arrays that broadcast."""
        return scalar_function(self.name, self.types, self.predicate)


@cache
def scalar_function(name: str, types: tuple[Type, ...], predicate: str | None = None) -> Function:
    semantics = SCALAR_OPS[name].semantics
    return semantics(*types, predicate=predicate) if predicate else semantics(*types)


@cache
def _check_scalar(
    name: str, types: tuple[Type, ...], predicate: str | None, flags: frozenset[str]
) -> None:
    require(name in SCALAR_OPS, f"{name} is not a scalar op")
    row = SCALAR_OPS[name]
    signature = row.signature
    scalars = len(types) == signature.arity + 1 and all(isinstance(t, ScalarType) for t in types)
    require(
        scalars and signature.accepts(*types),
        f"{name} expects {signature.expects}, not {list(types[:-1])} -> {types[-1]}",
    )
    require(predicate in (row.predicates or (None,)), f"{name} has no predicate {predicate}")
    require(flags <= set(FLAG_NAMES[row.flags]), f"{name} does not take the flags {sorted(flags)}")


@dataclass(frozen=True, slots=True)
class Constant(Op):
    """A scalar or a tensor. `data` holds every element, or one for a splat, as NumPy stores it.

    Bytes keep NaN equal to itself and the zeros apart. They are `None` if the text names a
    `resource` that it does not hold.
    """

    data: bytes | None = field(repr=False)
    resource: str | None = None

    def __post_init__(self) -> None:
        require(len(self.results) == 1 and not self.operands, "a constant has one result only")
        type_ = self.result.type
        shape = static_shape(type_)
        if shape is None or not type_.is_modelled:
            raise InvalidProgram(f"a constant cannot have the type {type_}")
        size, count = type_.element.dtype.itemsize, math.prod(shape)
        if self.data is not None and len(self.data) not in (size, size * count):
            raise InvalidProgram(f"{len(self.data)} bytes of data do not fill a {type_}")

    @property
    def is_splat(self) -> bool:
        return self.data is not None and len(self.data) == self.result.type.element.dtype.itemsize

    @property
    def elements(self) -> Array:
        """Flat and read-only; a splat has one."""
        if self.data is None:
            raise Unsupported(
                f"the file does not hold the data of dense_resource<{self.resource}>;"
                " print it with its resources, without --mlir-print-local-scope or eliding",
                self.place,
            )
        return np.frombuffer(self.data, self.result.type.element.dtype)

    @property
    def array(self) -> Array:
        shape = static_shape(self.result.type) or ()
        flat = self.elements
        return np.broadcast_to(flat[0], shape) if self.is_splat else flat.reshape(shape)


def encode(value: Number, type_: ScalarType) -> bytes:
    """The data of a constant: an integer wraps to the type, and a float rounds to it."""
    with np.errstate(all="ignore"), ieee_mode():
        if type_.is_integer:
            return wrap(np.array(int(value.real) % (1 << 64), np.uint64), type_).tobytes()
        wide = complex(value) if type_.kind == "complex" else float(value.real)
        return round_to(np.array(wide), type_).tobytes()


@dataclass(frozen=True, slots=True)
class LoopIndex(Op):
    """`linalg.index`."""

    dim: int

    def __post_init__(self) -> None:
        require(not self.operands and self.dim >= 0, "linalg.index takes the number of a loop")
        require_indices("the result of linalg.index", self.results, 1)


@dataclass(frozen=True, slots=True)
class AffineApply(Op):
    """`affine.apply`, `affine.min` or `affine.max`. Operands are dimensions, then symbols."""

    map: AffineMap
    kind: Literal["apply", "min", "max"] = "apply"

    def __post_init__(self) -> None:
        name, count = f"affine.{self.kind}", len(self.map.results)
        require_indices(f"the operands of {name}", self.operands, self.map.num_inputs)
        require_indices(f"the result of {name}", self.results, 1)
        fits = count == 1 if self.kind == "apply" else count >= 1
        require(fits, f"{name} cannot take a map with {count} results")


@dataclass(frozen=True, slots=True)
class Assert(Op):
    """`cf.assert`."""

    message: str

    def __post_init__(self) -> None:
        require_types("the condition of cf.assert", self.operands, (I1,))
        require(not self.results, "cf.assert has no result")
