"""Flat sums, in which like terms meet and cancel. Both simplifiers work on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from splitred.affine.construction import add
from splitred.affine.expr import Const, Dim, Expr, Symbol


class Group(IntEnum):
    """What a column stands for, in the order in which terms are written."""

    DIM = 0
    SYMBOL = 1
    LOCAL = 2  # a subexpression that is not linear, such as a quotient


class Column(NamedTuple):
    group: Group
    position: int


@dataclass(frozen=True, slots=True)
class Row:
    """`constant + sum(coefficient * column)`. No coefficient is zero."""

    terms: Mapping[Column, int]
    constant: int = 0

    @staticmethod
    def of(leaf: Expr) -> Row:
        if isinstance(leaf, Const):
            return Row({}, leaf.value)
        assert isinstance(leaf, Dim | Symbol)
        return Row({Column(Group.DIM if leaf.has_dims else Group.SYMBOL, leaf.position): 1})

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __add__(self, other: Row | int) -> Row:
        if isinstance(other, int):
            return Row(self.terms, self.constant + other)
        terms = dict(self.terms)
        for column, coefficient in other.terms.items():
            if total := terms.pop(column, 0) + coefficient:
                terms[column] = total
        return Row(terms, self.constant + other.constant)

    def __sub__(self, other: Row | int) -> Row:
        return self + other * -1

    def __mul__(self, factor: int) -> Row:
        terms = {column: k * factor for column, k in self.terms.items()} if factor else {}
        return Row(terms, self.constant * factor)

    @property
    def content(self) -> int:
        """The greatest common divisor of the coefficients and the constant."""
        return math.gcd(self.constant, *self.terms.values())

    def split(self, factor: int) -> tuple[Row, Row]:
        """`(high, low)` with `self == high * factor + low`; `high` has what `factor` divides."""
        high = {column: k // factor for column, k in self.terms.items() if k % factor == 0}
        low = {column: k for column, k in self.terms.items() if k % factor}
        if self.constant % factor:
            return Row(high), Row(low, self.constant)
        return Row(high, self.constant // factor), Row(low)

    def to_expr(self, local: Callable[[int], Expr]) -> Expr:
        """The sum in column order. `local` gives the expression of a local by its position."""
        spell = {Group.DIM: Dim, Group.SYMBOL: Symbol, Group.LOCAL: local}
        terms = [spell[group](position) * k for (group, position), k in sorted(self.terms.items())]
        return add(*terms, Const(self.constant))
