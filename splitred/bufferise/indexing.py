"""Building loads and stores from plain affine expressions.

Each loop index is a dimension and each other index value a symbol, numbered once for the whole
kernel. An op gets a map over just those that it uses.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from splitred.affine import (
    AffineMap,
    Binary,
    Const,
    Dim,
    Expr,
    Kind,
    Symbol,
    as_expr,
    simplify_within,
)
from splitred.affine.expr import fold
from splitred.bufferise.ops import Applied, Buffer, Load, Store
from splitred.ir import INDEX, Builder, Size, Value
from splitred.sizes import Dynamic, Extent


class Strides(NamedTuple):
    """`start + sum(stride * d<position>)`. No stride is zero."""

    strides: Mapping[int, Extent]
    start: Extent

    def reach(self, extents: Sequence[Extent], pick: Any) -> Extent:
        """The least or the greatest value, as `pick` is `minimum` or `maximum`."""
        return sum((pick(n, 0) * (extents[d] - 1) for d, n in self.strides.items()), self.start)


def strides_of(expr: Expr, sizes: Mapping[int, Dynamic]) -> Strides | None:
    """None unless it is linear in the dimensions, and each of its symbols is one of `sizes`."""

    def leaf(node: Expr) -> Strides | None:
        if isinstance(node, Symbol):
            return Strides({}, sizes[node.position]) if node.position in sizes else None
        return (
            Strides({node.position: 1}, 0)
            if isinstance(node, Dim)
            else Strides({}, node.evaluate(()))
        )

    def combine(node: Binary, a: Strides | None, b: Strides | None) -> Strides | None:
        if a is None or b is None or node.kind not in (Kind.ADD, Kind.MUL):
            return None
        dims = sorted({*a.strides, *b.strides})
        ours, theirs = ([own.strides.get(d, 0) for d in dims] for own in (a, b))
        if node.kind is Kind.ADD:
            strides, start = [x + y for x, y in zip(ours, theirs)], a.start + b.start
        else:
            strides = [x * b.start + y * a.start for x, y in zip(ours, theirs)]
            start = a.start * b.start
        return Strides({d: n for d, n in zip(dims, strides) if n != 0}, start)

    return fold(expr, leaf, combine)


class Indexing:
    def __init__(self, symbols: Iterable[Value] = (), sizes: Mapping[int, Dynamic] = {}) -> None:
        self.dims: list[Value] = []
        self.symbols = list(symbols)
        self.ranges: dict[int, tuple[int, int]] = {}
        self.sizes = dict(sizes)  # of the symbols that follow from the arguments' shapes
        self._positions = {size: position for position, size in sizes.items()}
        # A dimension's range never changes, and the same bounds and offsets come up often.
        self.simplified = cache(partial(simplify_within, ranges=self.ranges))

    def symbol(self, size: Size) -> Expr:
        if not isinstance(size, Value):
            return Const(size)
        self.symbols.append(size)
        return Symbol(len(self.symbols) - 1)

    def measured(self, size: Dynamic) -> Value:
        """The value that a `Measure` at the start of the kernel will define."""
        if size not in self._positions:
            self._positions[size], self.sizes[len(self.symbols)] = len(self.symbols), size
            self.symbols.append(Value(f"size.{len(self.symbols)}", INDEX))
        return self.symbols[self._positions[size]]

    def expr(self, size: Extent) -> Expr:
        if isinstance(size, int):
            return Const(size)
        self.measured(size)
        return Symbol(self._positions[size])

    def operand(self, b: Builder, size: Extent) -> Value:
        return b.index(size if isinstance(size, int) else self.measured(size))

    def offset(self, indices: Sequence[Expr], strides: Sequence[Extent]) -> Expr:
        return as_expr(sum(index * self.expr(stride) for index, stride in zip(indices, strides)))

    def applied(self, *exprs: Expr | int) -> Applied:
        results = [self.simplified(as_expr(expr)) for expr in exprs]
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
