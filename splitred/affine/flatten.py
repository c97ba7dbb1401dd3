"""Simplification that holds for all values: MLIR's flattening, and sound rules for symbols."""

from __future__ import annotations

import math

from splitred.affine.construction import build
from splitred.affine.expr import Binary, Const, Expr, Kind, fold
from splitred.affine.rows import Column, Group, Row
from splitred.errors import InvalidProgram


def simplify(expr: Expr) -> Expr:
    """Collect like terms and cancel common factors, as MLIR's `simplifyAffineExpr` does.

    The value is kept wherever every divisor is at least 1. The result can be longer, since a
    `mod` is written through its quotient; if it would pass a limit, `expr` is returned as it is.
    """
    if not isinstance(expr, Binary):
        return expr
    flattener = _Flattener()
    try:
        return flattener.to_expr(flattener.flatten(expr))
    except InvalidProgram:
        return expr


class _Flattener:
    """Turns expressions into rows. Equal non-linear subexpressions share one local."""

    def __init__(self) -> None:
        self._locals: list[Expr] = []
        self._positions: dict[Expr, int] = {}

    def flatten(self, expr: Expr) -> Row:
        return fold(expr, Row.of, self._combine)

    def to_expr(self, row: Row) -> Expr:
        return row.to_expr(self._locals.__getitem__)

    def _local(self, expr: Expr) -> Row:
        if expr not in self._positions:
            self._positions[expr] = len(self._locals)
            self._locals.append(expr)
        return Row({Column(Group.LOCAL, self._positions[expr]): 1})

    def _combine(self, node: Binary, left: Row, right: Row) -> Row:
        if node.kind is Kind.ADD:
            return left + right
        if node.kind is Kind.MUL:
            return self._multiply(left, right)
        if right.terms or right.constant < 1:
            return self._divide_by_symbols(node.kind, left, right)
        if node.kind is Kind.MOD:
            return left - self._divide(Kind.FLOORDIV, left, right.constant) * right.constant
        return self._divide(node.kind, left, right.constant)

    def _multiply(self, left: Row, right: Row) -> Row:
        if not right.terms:
            return left * right.constant
        if not left.terms:
            return right * left.constant
        # Constant factors stay outside the local, so that `(d0 * 2) * s0` meets `d0 * s0`.
        (x, a), (y, b) = self._factor(left), self._factor(right)
        return self._local(x * y) * (a * b)

    def _factor(self, row: Row) -> tuple[Expr, int]:
        factor = row.content if row.terms[min(row.terms)] > 0 else -row.content
        return self.to_expr(row.split(factor)[0]), factor

    def _divide(self, kind: Kind, numerator: Row, divisor: int) -> Row:
        common = math.gcd(divisor, numerator.content)
        reduced, _ = numerator.split(common)
        if common == divisor:
            return reduced
        return self._local(build(kind, self.to_expr(reduced), Const(divisor // common)))

    def _divide_by_symbols(self, kind: Kind, left: Row, right: Row) -> Row:
        divisor = self.to_expr(right)
        if kind is Kind.MOD:
            left = self._without_inner_mods(left, divisor)
        numerator = self.to_expr(left)
        quotient = _exact_quotient(numerator, divisor)
        if quotient is None:
            return self._local(build(kind, numerator, divisor))
        return Row({}) if kind is Kind.MOD else self.flatten(quotient)

    def _without_inner_mods(self, row: Row, modulus: Expr) -> Row:
        """Under `% q`, a term `x % q` is as good as `x`. So `(x - x % q) % q` is 0."""
        result = row
        for column, coefficient in row.terms.items():
            match self._locals[column.position] if column.group is Group.LOCAL else None:
                case Binary(Kind.MOD, x, q) if q == modulus:
                    result += (self.flatten(x) - Row({column: 1})) * coefficient
        return result


def _exact_quotient(numerator: Expr, divisor: Expr) -> Expr | None:
    """`numerator / divisor`, if the form of `numerator` shows that nothing remains."""

    def of_leaf(leaf: Expr) -> Expr | None:
        if leaf == divisor:
            return Const(1)
        return leaf if leaf == Const(0) else None

    def of_node(node: Binary, left: Expr | None, right: Expr | None) -> Expr | None:
        if node.kind is Kind.MUL and left is not None:
            return left * node.right
        if node.kind is Kind.MUL and right is not None:
            return node.left * right
        if node.kind in (Kind.ADD, Kind.MOD) and left is not None and right is not None:
            return build(node.kind, left, right)
        return None  # notably for a quotient, which need not share its numerator's factors

    if isinstance(divisor, Const):  # below 1, or it would not be here: there is no quotient
        return None
    return fold(numerator, of_leaf, of_node, opaque=(divisor,))
