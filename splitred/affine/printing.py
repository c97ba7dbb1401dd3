"""Expressions as MLIR prints them."""

from __future__ import annotations

from splitred.affine.expr import Binary, Const, Dim, Expr, Kind, Symbol

_Pieces = tuple[Expr | str, ...]


def format_expr(expr: Expr) -> str:
    text = []
    pending: list[Expr | str] = [expr]
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            text.append(piece)
        else:
            pending += reversed(_spell(piece))
    return "".join(text)


def _spell(expr: Expr) -> _Pieces:
    """The text of one node, with its operands still to be spelt."""
    match expr:
        case Dim(position):
            return (f"d{position}",)
        case Symbol(position):
            return (f"s{position}",)
        case Const(value):
            return (str(value),)
        case Binary(Kind.ADD, left, right):
            return left, *_spell_addend(right)
        case Binary(Kind.MUL, left, Const(-1)):
            return "-", *_operand(left)
    assert isinstance(expr, Binary)
    return *_operand(expr.left), f" {expr.kind.value} ", *_operand(expr.right)


def _spell_addend(term: Expr) -> _Pieces:
    match term:
        case Const(value) if value < 0:
            return (f" - {-value}",)
        case Binary(Kind.MUL, Binary(Kind.ADD) as negated, Const(-1)):
            return " - ", *_operand(negated)
        case Binary(Kind.MUL, negated, Const(-1)):
            return " - ", negated
        case Binary(Kind.MUL, scaled, Const(factor)) if factor < 0:
            return " - ", *_operand(scaled), f" * {-factor}"
    # A sum gets no brackets here. Besides matching MLIR, that keeps its parser from misreading
    # `x + ((x floordiv q) * q - 1)` as `x mod q`.
    return " + ", term


def _operand(expr: Expr) -> _Pieces:
    return ("(", expr, ")") if isinstance(expr, Binary) else (expr,)
