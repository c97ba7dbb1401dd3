"""Building loads and stores from plain affine expressions.

Each loop index is a dimension and each other index value a symbol, numbered once for the whole
kernel. An op gets a map over just those that it uses.
"""

from __future__ import annotations

from collections.abc import Iterable

from splitred.affine import AffineMap, Const, Dim, Expr, Symbol, as_expr, simplify_within
from splitred.bufferise.ops import Applied, Buffer, Load, Store
from splitred.ir import Builder, Size, Value


class Indexing:
    def __init__(self, symbols: Iterable[Value] = ()) -> None:
        self.dims: list[Value] = []
        self.symbols = list(symbols)
        self.ranges: dict[int, tuple[int, int]] = {}

    def symbol(self, size: Size) -> Expr:
        if not isinstance(size, Value):
            return Const(size)
        self.symbols.append(size)
        return Symbol(len(self.symbols) - 1)

    def applied(self, *exprs: Expr | int) -> Applied:
        results = [simplify_within(as_expr(expr), self.ranges) for expr in exprs]
        dims = sorted(frozenset[int]().union(*(result.used_dims for result in results)))
        symbols = sorted(frozenset[int]().union(*(result.used_symbols for result in results)))
        renumbering: dict[Expr, Expr] = {Dim(old): Dim(new) for new, old in enumerate(dims)}
        renumbering.update((Symbol(old), Symbol(new)) for new, old in enumerate(symbols))
        indexing = AffineMap(
            len(dims), len(symbols), tuple(r.replace(renumbering) for r in results)
        )
        operands = [self.dims[n] for n in dims] + [self.symbols[n] for n in symbols]
        return Applied(indexing, tuple(operands))

    def load(self, b: Builder, buffer: Buffer, offset: Expr) -> Value:
        indexing, operands = self.applied(offset)
        return b.add(Load(operands, (b.value("x", buffer.element),), buffer, indexing))

    def store(self, b: Builder, value: Value, buffer: Buffer, offset: Expr) -> None:
        indexing, operands = self.applied(offset)
        b.ops.append(Store((value, *operands), (), buffer, indexing))
