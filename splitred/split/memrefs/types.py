"""Strided memref types, and those that MLIR infers for their views."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from splitred.affine import AffineMap
from splitred.ir import ScalarType, Shape, TensorType, Type
from splitred.ir.printer import commas
from splitred.ir.tensor_ops import Groups
from splitred.parser.attributes import Bracketed, parse_attribute
from splitred.parser.lexer import Cursor, to_integer
from splitred.split.rereading import Aliases, cursor_over


@dataclass(frozen=True)
class Memref:
    """Strides and the offset count elements. `None` is known only at run time."""

    shape: Shape
    element: ScalarType
    strides: Shape
    offset: int | None = 0
    is_identity: bool = False  # whether its type needs no layout
    space: str = ""

    @staticmethod
    def allocated(type_: Type, space: str = "") -> Memref:
        shape = type_.shape  # MLIR takes what lies outside an empty axis to be dynamic
        strides = tuple(_product(n or None for n in shape[at + 1 :]) for at in range(len(shape)))
        return Memref(shape, type_.element, strides, 0, True, space)

    @property
    def type(self) -> TensorType:
        extents = "".join(f"{_shown(n)}x" for n in self.shape)
        offset = "" if self.offset == 0 else f", offset: {_shown(self.offset)}"
        layout = f"strided<[{commas(map(_shown, self.strides))}]{offset}>"
        parts = f"{extents}{self.element}", "" if self.is_identity else layout, self.space
        return TensorType(self.shape, self.element, f"memref<{commas(filter(None, parts))}>")

    @property
    def overlaps_itself(self) -> bool:
        """Whether its known strides may bring two indices to one address."""
        axes = zip(self.strides, self.shape)
        span = 0
        for step, size in sorted((abs(s), n or 2) for s, n in axes if s is not None and n != 1):
            if step <= span:
                return 0 not in self.shape
            span += step * (size - 1)
        return False

    def resized(self, shape: Shape) -> Memref:
        """As by `memref.cast`."""
        if self.is_identity:
            return Memref.allocated(TensorType(shape, self.element), self.space)
        return replace(self, shape=shape)

    def subview(self, offsets: Shape, sizes: Shape) -> Memref:
        shifts = [self.offset, *map(_product, zip(offsets, self.strides))]
        offset = None if None in shifts else sum(n or 0 for n in shifts)
        return replace(self, shape=sizes, offset=offset, is_identity=False)

    def expanded(self, shape: Shape, groups: Groups) -> Memref:
        if self.is_identity or (self.strides, self.offset) == ((1,), 0):
            return replace(self, is_identity=True).resized(shape)
        strides = tuple(
            _product([stride, *(shape[inner] for inner in group if inner > axis)])
            for stride, group in zip(self.strides, groups)
            for axis in group
        )
        return replace(self, shape=shape, strides=strides)


def _product(factors: Iterable[int | None]) -> int | None:
    listed = list(factors)
    return None if None in listed and 0 not in listed else math.prod(n or 0 for n in listed)


def _shown(number: int | None) -> str:
    return "?" if number is None else str(number)


def strided(type_: TensorType, aliases: Aliases) -> Memref | None:
    """None if its layout is not a stride for each axis and an offset."""
    cursor = cursor_over(type_.foreign or "", aliases)
    layout, space = None, ""
    for attribute, text in _attributes(cursor):
        if isinstance(attribute, AffineMap) or getattr(attribute, "name", "") == "strided":
            layout = attribute
        else:
            space = text
    rank = len(type_.shape)
    if layout is None or layout == AffineMap.identity(rank):
        return Memref.allocated(type_, space)
    numbers = _of_keywords(layout) if isinstance(layout, Bracketed) else _of_map(layout)
    if len(numbers) != rank + 1:
        return None
    return Memref(type_.shape, type_.element, numbers[:-1], numbers[-1], space=space)


def _attributes(cursor: Cursor) -> Iterable[tuple[object, str]]:
    """Those after the element type, with their text."""
    cursor.at = 2
    while cursor.token not in (",", ">"):
        if cursor.token == "<":
            cursor.skip_brackets()
        else:
            cursor.take()
    while cursor.accept(","):
        first = cursor.at
        yield parse_attribute(cursor), cursor.text_since(first)


def _of_keywords(layout: Bracketed) -> Shape:
    """The strides, then the offset."""
    text = "".join(layout.tokens) + ("" if "offset" in layout.tokens else ",0")
    numbers = re.findall(r"\?|-?\d\w*", text)
    sizes = [to_integer(number.lstrip("-")) for number in numbers]
    return tuple(-n if n and number[0] == "-" else n for n, number in zip(sizes, numbers))


def _of_map(layout: object) -> Shape:
    """The same, or nothing. What two choices of the symbols disagree on is dynamic."""
    if not isinstance(layout, AffineMap) or len(layout.results) != 1:
        return ()
    if re.search("mod|div", str(layout)):
        return ()

    def numbers(base: int) -> list[int]:
        symbols, dims = [base**n for n in range(1, layout.num_symbols + 1)], range(layout.num_dims)
        *ends, origin = (
            int(layout.evaluate([int(d == unit) for d in dims], symbols)[0]) for unit in (*dims, -1)
        )
        return [*(end - origin for end in ends), origin]

    return tuple(a if a == b else None for a, b in zip(numbers(1009), numbers(2003)))
