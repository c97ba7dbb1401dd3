"""The rules that the operators apply as they build a node.

They are MLIR 22's, in MLIR's order, so that both print the same text; those that change a value
are left out. In the comments `a`, `b` and `c` are constants, and `q` has no dimensions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from splitred.affine.expr import Binary, Const, Dim, Expr, Kind, Symbol, require_affine


def add(*terms: Expr) -> Expr:
    """The sum of one or more terms, taken from the left."""
    pending = list(reversed(terms))
    total = pending.pop()
    while pending:
        term = pending.pop()
        if rewritten := _rewrite_sum(total, term):
            pending += reversed(rewritten)
            total = pending.pop()
        else:
            total = Binary(Kind.ADD, *_sort_variables(total, term))
    return total


def _rewrite_sum(left: Expr, right: Expr) -> Sequence[Expr]:
    """Terms to add in place of these two; none if no rule applies.

    One rule can set off another all along a sum, so rules return terms instead of recursing.
    """
    if isinstance(left, Const) and isinstance(right, Const):
        return [Const(left.value + right.value)]
    if _belongs_right(left, right):
        return [right, left]
    match left, right:
        case _, Const(0):
            return [left]
        case Binary(Kind.ADD, x, Const(a)), Const(b):
            return [x, Const(a + b)]

    (x, a), (y, b) = _split_factor(left), _split_factor(right)
    if x == y:  # x*a + x*b = x*(a + b)
        return [x * (a + b)]

    match left, right:
        case Binary(Kind.ADD, x, Const() as constant), _:  # the constant stays last
            return [x, right, constant]
        case _, Binary(Kind.MUL, Binary(Kind.MUL, Binary(Kind.FLOORDIV, x, q), factor), Const(-1)):
            if x == left and q == factor:  # x - (x // q) * q = x % q
                return [x % q]
        case _, Binary(Kind.MUL, Binary(Kind.FLOORDIV, x, q), factor):
            if x == left and isinstance(q, Const) and factor == -q:  # x + (x // c) * -c = x % c
                return [x % q]
            match left:  # the quotient may belong to the last term alone
                case Binary(Kind.ADD, rest, last) if joined := _rewrite_sum(last, right):
                    return [rest, add(*joined)]
    return []


def multiply(left: Expr, right: Expr) -> Expr:
    require_affine(Kind.MUL, left, right)
    if isinstance(left, Const) and isinstance(right, Const):
        return Const(left.value * right.value)
    if _belongs_right(left, right):
        left, right = right, left
    match left, right:
        case _, Const(1):
            return left
        case _, Const(0):
            return right
        case Binary(Kind.MUL, x, Const(a)), Const(b):
            return multiply(x, Const(a * b))
        case Binary(Kind.MUL, x, Const() as constant), _:  # the constant stays last
            return multiply(multiply(x, right), constant)
    return Binary(Kind.MUL, *_sort_variables(left, right))


def floordiv(left: Expr, right: Expr) -> Expr:
    require_affine(Kind.FLOORDIV, left, right)
    # (x + y) // c = x // c + y // c, if c divides either
    split_off = []
    while isinstance(right, Const) and right.value > 1 and _has_multiple(left, right.value):
        assert isinstance(left, Binary)
        split_off.append(floordiv(left.right, right))
        left = left.left
    return add(_divide(Kind.FLOORDIV, left, right), *reversed(split_off))


def ceildiv(left: Expr, right: Expr) -> Expr:
    require_affine(Kind.CEILDIV, left, right)
    return _divide(Kind.CEILDIV, left, right)


def _divide(kind: Kind, left: Expr, right: Expr) -> Expr:
    match left, right:
        case Const(a), Const(c):
            return Const(a // c if kind is Kind.FLOORDIV else -(-a // c))
        case _, Const(1):
            return left
        case Binary(Kind.MUL, x, Const(a)), Const(c) if a % c == 0:
            return x * (a // c)
    return Binary(kind, left, right)


def modulo(left: Expr, right: Expr) -> Expr:
    require_affine(Kind.MOD, left, right)
    while isinstance(right, Const):
        c = right.value
        match left:
            case Const(a):
                return Const(a % c)
            case _ if left.is_multiple_of(c):
                return Const(0)
            case Binary(Kind.ADD, x, y) if _has_multiple(left, c):
                left = y if x.is_multiple_of(c) else x
            case Binary(Kind.MOD, x, Const(a)) if a % c == 0:
                left = x
            case _:
                break
    return Binary(Kind.MOD, left, right)


_BUILDERS: dict[Kind, Callable[[Expr, Expr], Expr]] = {
    Kind.ADD: add,
    Kind.MUL: multiply,
    Kind.MOD: modulo,
    Kind.FLOORDIV: floordiv,
    Kind.CEILDIV: ceildiv,
}


def build(kind: Kind, left: Expr, right: Expr) -> Expr:
    """`left <kind> right`, simplified; the result may be of another kind."""
    return _BUILDERS[kind](left, right)


def _belongs_right(left: Expr, right: Expr) -> bool:
    """Operands that commute go in the order: with dimensions, with symbols only, constant."""
    return isinstance(left, Const) or (right.has_dims and not left.has_dims)


def _sort_variables(left: Expr, right: Expr) -> tuple[Expr, Expr]:
    match left, right:
        case (Dim(i), Dim(j)) | (Symbol(i), Symbol(j)) if i > j:
            return right, left
    return left, right


def _split_factor(expr: Expr) -> tuple[Expr, int]:
    match expr:
        case Binary(Kind.MUL, x, Const(a)):
            return x, a
    return expr, 1


def _has_multiple(expr: Expr, factor: int) -> bool:
    """Whether `expr` is a sum of which `factor` divides a side."""
    match expr:
        case Binary(Kind.ADD, x, y):
            return x.is_multiple_of(factor) or y.is_multiple_of(factor)
    return False
