"""Affine maps. Expressions are built with the operators, which simplify as MLIR's parser does."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping

from splitred.affine import AffineMap, Const, Dim, Expr, Symbol
from splitred.errors import Error
from splitred.parser.lexer import Cursor, is_word

Operators = Mapping[str, Callable[[Expr, Expr], Expr]]
Variables = dict[str, Expr]

_SUMS: Operators = {"+": operator.add, "-": operator.sub}
_PRODUCTS: Operators = {
    "*": operator.mul,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": Expr.ceildiv,
}


def parse_map_attribute(cursor: Cursor) -> AffineMap:
    """`affine_map<(d0)[s0] -> (d0 + s0)>`."""
    token = cursor.token
    if not token.startswith("affine_map<"):
        cursor.expect("affine_map")
        cursor.expect("<")
        parsed = parse_map(cursor)
        cursor.expect(">")
        return parsed
    start = cursor.starts[cursor.at]
    cursor.at += 1
    if token not in cursor.known:
        inner = cursor.within(start + len("affine_map<"), cursor.offset - 1)
        cursor.known[token] = parse_map(inner)
        inner.expect("")
    known: AffineMap = cursor.known[token]
    return known


def parse_map(cursor: Cursor) -> AffineMap:
    """`(d0)[s0] -> (d0 + s0)`."""
    variables: Variables = {}
    outer_depth, cursor.depth = cursor.depth, 0  # a map that can be built can be read anywhere
    try:
        dims = _declare(cursor, "(", Dim, variables)
        symbols = _declare(cursor, "[", Symbol, variables) if cursor.token == "[" else 0
        cursor.expect("->")
        results = cursor.bracketed("(", lambda _: _sum(cursor, variables))
        cursor.depth = outer_depth
        return AffineMap(dims, symbols, tuple(results))
    except Error as error:
        error.locate(cursor.place(max(cursor.at - 1, 0)))
        raise


def _declare(cursor: Cursor, opener: str, kind: Callable[[int], Expr], variables: Variables) -> int:
    before = len(variables)

    def declare(_: Cursor) -> None:
        if cursor.token in variables:
            raise cursor.error(f"the map declares {cursor.token} twice")
        variables[cursor.word("a name")] = kind(len(variables) - before)

    return len(cursor.bracketed(opener, declare))


def _sum(cursor: Cursor, variables: Variables) -> Expr:
    return _chain(
        cursor, _SUMS, lambda: _chain(cursor, _PRODUCTS, lambda: _atom(cursor, variables))
    )


def _chain(cursor: Cursor, operators: Operators, operand: Callable[[], Expr]) -> Expr:
    expr = operand()
    while cursor.token in operators:
        at = cursor.at
        apply, right = operators[cursor.take()], operand()
        try:
            expr = apply(expr, right)
        except Error as error:
            error.locate(cursor.place(at))
            raise
    return expr


def _atom(cursor: Cursor, variables: Variables) -> Expr:
    is_negated = False
    while cursor.accept("-"):
        is_negated = not is_negated
    token = cursor.token
    if token in variables:
        expr = variables[cursor.take()]
    elif token[:1].isdigit():
        expr = Const(cursor.integer())
    elif cursor.accept("("):
        cursor.descend()
        expr = _sum(cursor, variables)
        cursor.depth -= 1
        cursor.expect(")")
    elif is_word(token):
        raise cursor.error(f"the map does not declare {token}")
    else:
        raise cursor.expected("an affine expression")
    return -expr if is_negated else expr
