"""Run-time shapes that a program accepts: which dynamic extents must be equal, and to what."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from splitred.affine import Binary, Dim, Expr, Kind, value_range
from splitred.affine import Symbol as MapSymbol
from splitred.affine.expr import fold
from splitred.ir import (
    AffineApply,
    Assert,
    Cast,
    CollapseShape,
    Empty,
    ExpandShape,
    Extent,
    ExtractSlice,
    For,
    GenericOp,
    If,
    Insert,
    InsertSlice,
    Op,
    ScalarOp,
    Size,
    Value,
    While,
)
from splitred.sizes import Extent as Polynomial
from splitred.sizes import estimate, product
from splitred.verify.equations import SIZE_FUNCTIONS, Equation, dependent, inputs_of, substituted
from splitred.verify.facts import Facts

Symbol = Hashable  # a number, a scalar's name, an (axis, tensor) or a (loop, op)
_SHORT = (3, 5, 2, 7, 4)


@dataclass(frozen=True)
class Sizing:
    """The shape of each argument, and the values of the scalar arguments that are sizes."""

    shapes: tuple[tuple[int, ...], ...]
    scalars: Mapping[int, int]

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))


class Extents:
    """Classes of extents that must be equal, found by union-find. A number leads its class."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._parents: dict[Symbol, Symbol] = {}
        self._definers = {result.name: op for op in facts.ops for result in op.results}
        self._reduced: list[Symbol] = []
        self._spans: list[tuple[Symbol, Expr, list[Symbol]]] = []  # axes such as `i + k`
        for op in facts.ops:
            for left, right in self._equalities(op):
                left, right = self._find(left), self._find(right)
                if left != right and not (isinstance(left, int) and isinstance(right, int)):
                    child, parent = (right, left) if isinstance(left, int) else (left, right)
                    self._parents[child] = parent
        args = facts.body.args
        self._axes = [[self._find(axis) for axis in _axes(arg)] for arg in args]
        shaped = {self._find(axis) for op in facts.ops for r in op.results for axis in _axes(r)}
        self._scalars = {
            n: self._find(arg.name)
            for n, arg in enumerate(args)
            if arg.type is arg.type.element and self._find(arg.name) in shaped
        }
        symbols = [*(axis for axes in self._axes for axis in axes), *self._scalars.values()]
        self._unknowns = tuple(dict.fromkeys(s for s in symbols if not isinstance(s, int)))
        equations = [
            Equation(self._find(symbol), function, tuple(map(self._find, operands)))
            for op in facts.ops
            for symbol, function, operands in self._equations(op)
        ]
        self._dependent = dependent(self._unknowns, equations)
        self.free = tuple(s for s in self._unknowns if s not in self._dependent)
        reduced = set(map(self._find, self._reduced))
        for symbol in reduced & self._dependent.keys():
            reduced.update(self._unknowns[n] for n in inputs_of(self._dependent[symbol]))
        self.reduced = frozenset(reduced.intersection(self.free))

    def sizing(self, chosen: Mapping[Symbol, int]) -> Sizing:
        """Free extents that are not chosen are short and distinct, or as a window needs them."""
        sizes = {s: chosen.get(s, _SHORT[n % len(_SHORT)]) for n, s in enumerate(self.free)}
        inputs = {n: sizes[s] for n, s in enumerate(self._unknowns) if s in sizes}
        sizes |= {s: estimate(substituted(own, inputs)) for s, own in self._dependent.items()}

        def size(symbol: Symbol) -> int | None:
            root = self._find(symbol)
            return root if isinstance(root, int) else sizes.get(root)

        for axis, index, loops in self._spans:
            extents = [size(loop) if d in index.used_dims else 1 for d, loop in enumerate(loops)]
            if self._find(axis) in sizes and all(extents):
                high = value_range(index, [(0, (n or 0) - 1) for n in extents])[1]
                sizes[self._find(axis)] = max(0, high + 1)
        shapes = tuple(tuple(size(axis) or 0 for axis in axes) for axes in self._axes)
        return Sizing(shapes, {n: size(symbol) or 0 for n, symbol in self._scalars.items()})

    def _find(self, symbol: Symbol) -> Symbol:
        while symbol in self._parents:
            parent = self._parents[symbol]
            self._parents[symbol] = symbol = self._parents.get(parent, parent)
        return symbol

    def _size(self, size: Size) -> Symbol:
        if not isinstance(size, Value):
            return size
        constant = self._facts.constants.get(size.name)
        return int(constant[0]) if constant and constant[1].is_integer else size.name

    def _equalities(self, op: Op) -> Iterator[tuple[Symbol, Symbol]]:
        def alike(a: Sequence[Value], b: Sequence[Value]) -> Iterator[tuple[Symbol, Symbol]]:
            return (pair for x, y in zip(a, b) for pair in zip(_axes(x), _axes(y)))

        if isinstance(op, GenericOp):
            yield from self._loop_equalities(op)
            yield from alike(op.results, op.inits)
        elif isinstance(op, Extent) and isinstance(axis := self._size(op.operands[1]), int):
            yield from ((op.result.name, found) for found in _axes(op.operands[0])[axis:][:1])
        elif isinstance(op, Empty | ExpandShape):
            yield from zip(_axes(op.result), map(self._size, op.sizes))
        elif isinstance(op, ExtractSlice | InsertSlice):
            part = op.result if isinstance(op, ExtractSlice) else op.operands[0]
            dynamic = [axis for axis in _axes(part) if not isinstance(axis, int)]
            yield from zip(dynamic, [self._size(s) for s in op.window[1] if isinstance(s, Value)])
        elif isinstance(op, Cast):
            yield from alike(op.results, op.operands)
        elif isinstance(op, For):
            yield from alike(op.results + op.body.args[1:], op.inits + op.inits)
        elif isinstance(op, While):
            yield from alike(op.body.args, op.operands)
            yield from alike(op.results + op.regions[1].args, op.body.yields[1:] * 2)
        elif isinstance(op, If):
            yield from alike(op.results, op.body.yields)
        elif isinstance(op, ScalarOp) and op.name.startswith("arith.index_cast"):
            yield op.result.name, self._size(op.operands[0])
        elif isinstance(op, Assert):
            test = self._definers.get(op.operands[0].name)
            if isinstance(test, ScalarOp) and test.predicate == "eq":
                yield self._size(test.operands[0]), self._size(test.operands[1])
        if isinstance(op, Insert | InsertSlice):
            yield from alike(op.results, op.operands[1:])
        if isinstance(op, ExpandShape | CollapseShape):
            few, many = (op.operands[0], op.result)[:: 1 if isinstance(op, ExpandShape) else -1]
            for axis, group in zip(_axes(few), op.groups):
                members = [_axes(many)[n] for n in group if many.type.shape[n] != 1]
                yield from ((axis, member) for member in members if len(members) == 1)

    def _equations(self, op: Op) -> Iterator[Equation]:
        operands = tuple(map(self._size, op.operands))
        if isinstance(op, ScalarOp) and op.name in SIZE_FUNCTIONS:
            yield Equation(op.result.name, SIZE_FUNCTIONS[op.name], operands)
        elif isinstance(op, AffineApply) and op.kind == "apply":
            yield Equation(op.result.name, partial(_applied, op), operands)
        elif isinstance(op, ExpandShape | CollapseShape):
            few, many = (op.operands[0], op.result)[:: 1 if isinstance(op, ExpandShape) else -1]
            for axis, group in zip(_axes(few), op.groups):
                yield Equation(
                    axis, lambda *sizes: product(sizes), tuple(_axes(many)[n] for n in group)
                )

    def _loop_equalities(self, op: GenericOp) -> Iterator[tuple[Symbol, Symbol]]:
        loops: list[Symbol] = [(f"d{d}", op.result.name) for d in range(len(op.iterator_types))]
        self._reduced += [loops[d] for d in op.reduction_dims]
        for operand, indexing in zip(op.operands, op.indexing_maps):
            for axis, index in zip(_axes(operand), indexing.results):
                if isinstance(index, Dim):
                    yield axis, loops[index.position]
                elif index.used_dims:
                    self._spans.append((axis, index, loops))


def _applied(op: AffineApply, *sizes: Polynomial) -> Polynomial | None:
    def leaf(node: Expr) -> Polynomial | None:
        if isinstance(node, Dim | MapSymbol):
            return sizes[node.position + op.map.num_dims * isinstance(node, MapSymbol)]
        return int(node.evaluate(()))

    def combine(node: Binary, a: Polynomial | None, b: Polynomial | None) -> Polynomial | None:
        if a is None or b is None:
            return None
        return a + b if node.kind is Kind.ADD else a * b if node.kind is Kind.MUL else None

    return fold(op.map.results[0], leaf, combine)


def _axes(value: Value) -> list[Symbol]:
    return [(n, value.name) if size is None else size for n, size in enumerate(value.type.shape)]
