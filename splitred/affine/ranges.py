"""Bounds on an expression, and the simplifications that known loop ranges allow.

Here a `mod` stays a `mod`, whose range is known, and a `ceildiv` becomes a `floordiv`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from splitred.affine.construction import build
from splitred.affine.expr import Binary, Expr, Kind, fold
from splitred.affine.rows import Column, Group, Row
from splitred.errors import BadArgument, InvalidProgram

Interval = tuple[int, int]  # both ends included
Ranges = Sequence[Interval] | Mapping[int, Interval]  # by the position of the dimension


def value_range(expr: Expr, ranges: Ranges, symbols: Ranges = ()) -> Interval:
    """Inclusive bounds on `expr` while each dimension and symbol stays in its inclusive range.

    They always hold, and for a linear expression they are reached.
    """
    reducer = _Reducer(ranges, symbols)
    bounds = reducer.bounds(reducer.reduce(expr))
    if bounds is None:
        raise BadArgument(f"cannot bound {expr}: it has a symbol, or a dimension with no range")
    return bounds


def simplify_within(expr: Expr, ranges: Ranges) -> Expr:
    """A flat sum with few divisions that equals `expr` while each dimension stays in its range.

    Symbols, and dimensions that `ranges` lacks, may have any value. If the result would pass a
    limit, `expr` is returned as it is.
    """
    reducer = _Reducer(ranges)
    try:
        return reducer.to_expr(reducer.reduce(expr))
    except InvalidProgram:
        return expr


class _Local(NamedTuple):
    """`left <kind> right`, which could not be made linear."""

    kind: Kind
    left: Row
    right: Row


class _Division(NamedTuple):
    """A term `coefficient * (numerator <kind> divisor)` of a row."""

    column: Column
    coefficient: int
    numerator: Row
    divisor: int


class _Reducer:
    """Turns expressions into rows, removing the divisions that the ranges decide."""

    def __init__(self, ranges: Ranges, symbols: Ranges = ()) -> None:
        self._ranges = {Group.DIM: ranges, Group.SYMBOL: symbols}
        self._positions: dict[_Local, int] = {}
        self._locals: list[_Local] = []
        self._local_bounds: list[Interval | None] = []
        self._local_exprs: dict[int, Expr] = {}

    def reduce(self, expr: Expr) -> Row:
        return self._recombine(fold(expr, self._leaf, self._combine))

    def to_expr(self, row: Row) -> Expr:
        return row.to_expr(self._local_expr)

    def bounds(self, row: Row) -> Interval | None:
        low = high = row.constant
        for column, coefficient in row.terms.items():
            if (ends := self._column_bounds(column)) is None:
                return None
            least, most = ends if coefficient > 0 else ends[::-1]
            low += coefficient * least
            high += coefficient * most
        return low, high

    def _column_bounds(self, column: Column) -> Interval | None:
        if column.group is Group.LOCAL:
            return self._local_bounds[column.position]
        try:
            low, high = self._ranges[column.group][column.position]
        except LookupError:
            return None
        return int(low), int(high)  # NumPy's integers would wrap

    def _local(self, local: _Local, bounds: Interval | None) -> Row:
        if local not in self._positions:
            self._positions[local] = len(self._locals)
            self._locals.append(local)
            self._local_bounds.append(bounds)
        return Row({Column(Group.LOCAL, self._positions[local]): 1})

    def _local_expr(self, position: int) -> Expr:
        if position not in self._local_exprs:
            kind, left, right = self._locals[position]
            self._local_exprs[position] = build(kind, self.to_expr(left), self.to_expr(right))
        return self._local_exprs[position]

    def _divisions(self, row: Row, kind: Kind) -> list[_Division]:
        """The terms of `row` that apply `kind` with a constant divisor."""
        found = []
        for column, coefficient in row.terms.items():
            if column.group is Group.LOCAL:
                local = self._locals[column.position]
                if local.kind is kind and _is_constant_divisor(local.right):
                    found.append(_Division(column, coefficient, local.left, local.right.constant))
        return found

    # From a tree to a row.

    def _leaf(self, leaf: Expr) -> Row:
        row = Row.of(leaf)
        value = self._known_quotient(row, 1)
        return row if value is None else Row({}, value)

    def _combine(self, node: Binary, left: Row, right: Row) -> Row:
        kind = node.kind
        if kind is Kind.ADD:
            return left + right
        if kind is Kind.MUL and not (left.terms and right.terms):
            return left * right.constant if left.terms else right * left.constant
        left = self._recombine(left)
        if kind is Kind.MUL:  # constant factors stay outside, where a division can find them
            a, b = left.content, (right := self._recombine(right)).content
            local = _Local(kind, left.split(a or 1)[0], right.split(b or 1)[0])
            return self._local(local, None) * (a * b)
        if not _is_constant_divisor(right):
            return self._local(_Local(kind, left, self._recombine(right)), None)
        if kind is Kind.MOD:
            return self._mod(left, right.constant)
        rounding = right.constant - 1 if kind is Kind.CEILDIV else 0
        return self._floordiv(left + rounding, right.constant)

    # Division by a constant c.

    def _floordiv(self, row: Row, c: int) -> Row:
        whole, rest = row.split(c)
        if (quotient := self._known_quotient(rest, c)) is not None:
            return whole + quotient
        if digits := self._split_digits(rest, c):
            high, base, _ = digits
            return whole + self._floordiv(high, c // base)
        if list(rest.terms.values()) == [1]:
            for _, _, x, a in self._divisions(rest, Kind.FLOORDIV):
                # (x // a + b) // c = (x + a*b) // (a*c)
                return whole + self._floordiv(x + a * rest.constant, a * c)
            for _, _, x, a in self._divisions(rest, Kind.MOD):
                if a % c == 0 and rest.constant == 0:  # (x % a) // c = (x // c) % (a/c)
                    return whole + self._mod(self._floordiv(x, c), a // c)
        bounds = self.bounds(rest)
        local = _Local(Kind.FLOORDIV, rest, Row({}, c))
        return whole + self._local(local, bounds and (bounds[0] // c, bounds[1] // c))

    def _mod(self, row: Row, c: int) -> Row:
        _, rest = row.split(c)
        if (quotient := self._known_quotient(rest, c)) is not None:
            return rest - quotient * c
        if digits := self._split_digits(rest, c):
            high, base, low = digits
            return self._mod(high, c // base) * base + low
        if len(rest.terms) == 1:
            for _, k, x, a in self._divisions(rest, Kind.MOD):
                if a % c == 0:  # ((x % a) * k + b) % c = (x * k + b) % c
                    return self._mod(x * k + rest.constant, c)
        return self._local(_Local(Kind.MOD, rest, Row({}, c)), (0, c - 1))

    def _known_quotient(self, row: Row, c: int) -> int | None:
        """`row // c`, if that is the same throughout the ranges."""
        bounds = self.bounds(row)
        return bounds[0] // c if bounds and bounds[0] // c == bounds[1] // c else None

    def _split_digits(self, row: Row, c: int) -> tuple[Row, int, Row] | None:
        """`(high, base, low)` with `row == high * base + low` and `0 <= low < base`.

        `base` is a proper factor of `c`, so `low` cannot affect `row // c`.
        """
        coefficients = sorted(map(abs, row.terms.values()), reverse=True)
        for base in sorted(set(accumulate(coefficients, math.gcd, initial=c)), reverse=True):
            if 1 < base < c:
                high, low = row.split(base)
                if (carry := self._known_quotient(low, base)) is not None:
                    return high + carry, base, low - carry * base
        return None

    # Putting quotients and remainders back together.

    def _recombine(self, row: Row) -> Row:
        """Add zeros to `row` for as long as one of them shortens it."""
        while True:
            before = row
            for column, zero in self._zeros(before):
                factor, inexact = divmod(row.terms.get(column, 0), zero.terms.get(column, 0) or 1)
                if factor and not inexact and _shortens(row, zero * -factor):
                    row -= zero * factor
            if row is before:
                return row

    def _zeros(self, row: Row) -> Iterator[tuple[Column, Row]]:
        """Rows that are always zero, each with the column of `row` that it could cancel."""
        remainders = self._divisions(row, Kind.MOD)
        quotients = self._divisions(row, Kind.FLOORDIV)
        # x = (x // c) * c + x % c
        for column, _, x, c in remainders + quotients:
            yield column, self._floordiv(x, c) * c + self._mod(x, c) - x
        # ((x % a) * k + y) // c = (x * k + y) // c - (x // a) * (a*k/c), if c divides a*k
        for column, _, numerator, c in quotients:
            for inner, k, x, a in self._divisions(numerator, Kind.MOD):
                if a * k % c == 0:
                    unwrapped = self._floordiv(numerator + (x - Row({inner: 1})) * k, c)
                    wraps = self._floordiv(x, a) * (a * k // c)
                    yield column, Row({column: 1}) - unwrapped + wraps
        # ((x // a) % b) * a + x % a = x % (a*b)
        for low, k, x, a in remainders:
            quotient = self._floordiv(x, a)
            for high, coefficient, y, b in remainders:
                if coefficient == k * a and not quotient.terms.keys().isdisjoint(y.terms):
                    # What y has beyond the quotient moves into x, where `% a` ignores it.
                    joined = self._mod(x + (y - quotient) * a, a * b)
                    yield low, Row({high: a}) + Row({low: 1}) - joined


def _is_constant_divisor(row: Row) -> bool:
    return not row.terms and row.constant >= 1


def _shortens(row: Row, change: Row) -> bool:
    """Whether `row + change` has fewer locals than `row`, or as many and fewer terms."""
    more_locals = more_terms = 0
    for column, coefficient in change.terms.items():
        old = row.terms.get(column, 0)
        growth = bool(old + coefficient) - bool(old)
        more_terms += growth
        more_locals += growth * (column.group is Group.LOCAL)
    return (more_locals, more_terms) < (0, 0)
