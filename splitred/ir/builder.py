"""Appending new ops to a list, under names that nothing else has."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from splitred.affine import AffineMap, Const, Dim, Expr, Symbol, as_expr
from splitred.errors import Place
from splitred.ir.copier import Copier, Renaming
from splitred.ir.core import Block, Op, dynamic_part, static_part
from splitred.ir.generic import GenericOp, IteratorType, indexed_loops
from splitred.ir.scalar_ops import AffineApply, Constant, LoopIndex, Number, ScalarOp, encode
from splitred.ir.scalar_table import SCALAR_OPS
from splitred.ir.tensor_ops import (
    Cast,
    CollapseShape,
    Empty,
    ExpandShape,
    Extent,
    Extract,
    ExtractSlice,
    Groups,
    InsertSlice,
    collapse,
)
from splitred.ir.types import INDEX, ScalarType, Shape, Size, TensorType, Type, Value

BodyFunction = Callable[["Builder", tuple[Value, ...]], Sequence[Value]]


class Names:
    """A supply of SSA names that avoids those taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"^\d.*|(_\d+)?(#\d+)?$", "", hint) or "v"
        name = stem
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def __iter__(self) -> Iterator[str]:
        return iter(self._taken)


class Builder:
    """The one mutable thing in the IR: a block under construction."""

    def __init__(self, names: Names | None = None, place: Place | None = None) -> None:
        self.names = names or Names()
        self.place = place  # blamed if a new op fails at run time
        self.ops: list[Op] = []
        self._constants: dict[tuple[bytes, Type], Value] = {}
        self._extents: dict[tuple[str, int], Size] = {}

    def value(self, hint: str, type_: Type) -> Value:
        return Value(self.names.fresh(hint), type_)

    def values(self, hint: str, types: Sequence[Type]) -> tuple[Value, ...]:
        """The results of one op."""
        name = self.names.fresh(hint)
        if len(types) == 1:
            return (Value(name, types[0]),)
        return tuple(Value(f"{name}#{n}", type_) for n, type_ in enumerate(types))

    def add(self, op: Op) -> Value:
        """Append an op with one result."""
        self.ops.append(op if op.place or not self.place else replace(op, place=self.place))
        return op.result

    def block(self, args: Iterable[tuple[str, Type]], build: BodyFunction) -> Block:
        """A nested block, from the name hint and the type of each argument."""
        inner = Builder(self.names, self.place)
        values = tuple(self.value(hint, type_) for hint, type_ in args)
        yields = tuple(build(inner, values))
        return Block(values, tuple(inner.ops), yields)

    def nested(
        self, args: Iterable[tuple[str, Type]], build: Callable[..., Iterable[Value]]
    ) -> Block:
        """As `block`, but this very builder fills it, so traced values from outside can be used."""
        values = tuple(self.value(hint, type_) for hint, type_ in args)
        outer = self.ops, self._constants, self._extents
        self.ops, self._constants, self._extents = [], dict(self._constants), dict(self._extents)
        try:
            yields = tuple(build(*values))
            return Block(values, tuple(self.ops), yields)
        finally:
            self.ops, self._constants, self._extents = outer

    def inline(
        self,
        block: Block,
        args: Sequence[Value],
        loop_index: Callable[[int], Value] | None = None,
        outer: Renaming | None = None,
    ) -> tuple[Value, ...]:
        """Append a copy of a block. `loop_index` stands in for its `linalg.index` ops."""
        indices = (
            {d: loop_index(d) for d in sorted(set(indexed_loops(block)))} if loop_index else {}
        )
        return _InLoops(indices, renaming=dict(outer or {})).inline(self, block, args)

    def constant(self, value: Number | bytes, type_: Type, hint: str = "") -> Value:
        data = value if isinstance(value, bytes) else encode(value, type_.element)
        if (data, type_) not in self._constants:
            result = self.value(hint or _constant_hint(value, type_.element), type_)
            self._constants[data, type_] = self.add(Constant((), (result,), data))
        return self._constants[data, type_]

    def scalar(
        self,
        name: str,
        *operands: Value,
        to: ScalarType | None = None,
        predicate: str | None = None,
        flags: frozenset[str] = frozenset(),
    ) -> Value:
        """Apply a row of `SCALAR_OPS`. A cast needs `to`."""
        infer = SCALAR_OPS[name].signature.result
        type_ = to or (infer and infer(*[operand.type for operand in operands]))
        assert type_, f"{name} needs a result type"
        result = self.value(name.partition(".")[2], type_)
        return self.add(ScalarOp(operands, (result,), name, predicate, flags, place=self.place))

    def loop_index(self, dim: int) -> Value:
        return self.add(LoopIndex((), (self.value("i", INDEX),), dim))

    def index(self, size: Size) -> Value:
        return size if isinstance(size, Value) else self.constant(size, INDEX)

    def affine(
        self, function: Callable[..., Expr | int], *sizes: Size, dims: Sequence[Value] = ()
    ) -> Size:
        """`function` of the dimensions and then the sizes, folded if it can be."""
        symbols = tuple(dict.fromkeys(dynamic_part(sizes)))
        leaves = [Symbol(symbols.index(s)) if isinstance(s, Value) else Const(s) for s in sizes]
        expr = as_expr(function(*map(Dim, range(len(dims))), *leaves))
        if isinstance(expr, Const):
            return expr.value
        if isinstance(expr, Dim | Symbol):
            return (dims if isinstance(expr, Dim) else symbols)[expr.position]
        apply = AffineMap(len(dims), len(symbols), (expr,))
        result = self.value("i" if dims else "n", INDEX)
        return self.add(AffineApply((*dims, *symbols), (result,), apply))

    def indices(self, indexing: AffineMap, dims: Sequence[Value]) -> list[Size]:
        """Where an indexing map points, at these values of its dimensions."""
        return [self.affine(lambda *_, e=e: e, dims=dims) for e in indexing.results]

    def extreme(
        self, kind: Literal["min", "max"], terms: Callable[[Expr], Sequence[Expr | int]], size: Size
    ) -> Size:
        """The least or the greatest of some functions of a size."""
        if isinstance(size, int):
            values = [int(as_expr(term).evaluate(())) for term in terms(Const(size))]
            return min(values) if kind == "min" else max(values)
        indexing = AffineMap(0, 1, tuple(map(as_expr, terms(Symbol(0)))))
        return self.add(AffineApply((size,), (self.value("n", INDEX),), indexing, kind))

    def extent(self, tensor: Value, axis: int) -> Size:
        if (static := tensor.type.shape[axis]) is not None:
            return static
        if (tensor.name, axis) not in self._extents:
            op = Extent((tensor, self.index(axis)), (self.value("dim", INDEX),))
            self._extents[tensor.name, axis] = self.add(op)
        return self._extents[tensor.name, axis]

    def sizes(self, tensor: Value) -> tuple[Size, ...]:
        return tuple(self.extent(tensor, axis) for axis in range(len(tensor.type.shape)))

    def note_sizes(self, tensor: Value, sizes: Sequence[Size]) -> None:
        self._extents.update(((tensor.name, axis), size) for axis, size in enumerate(sizes))

    def keep(self, op: Op) -> None:
        """Append an op and note its sizes, so that asking for them does not keep it alive."""
        if isinstance(op, Empty | ExpandShape):
            self.note_sizes(op.result, op.sizes)
        elif isinstance(op, GenericOp):
            for result, init in zip(op.results, op.inits):
                self.note_sizes(result, self.sizes(init))
        self.ops.append(op)

    def _tensor(self, hint: str, sizes: Sequence[Size], element: ScalarType) -> tuple[Value]:
        result = self.value(hint, TensorType(static_part(sizes), element))
        self.note_sizes(result, sizes)
        return (result,)

    def empty(
        self, sizes: Sequence[Size], element: ScalarType, hint: str = "empty", alloc: bool = False
    ) -> Value:
        return self.add(Empty(dynamic_part(sizes), self._tensor(hint, sizes, element), alloc))

    def cast(self, tensor: Value, shape: Shape) -> Value:
        if tensor.type.shape == shape:
            return tensor
        result = self.value("cast", TensorType(shape, tensor.type.element))
        return self.add(Cast((tensor,), (result,)))

    def extract(self, tensor: Value, indices: Sequence[Size]) -> Value:
        result = self.value("element", tensor.type.element)
        return self.add(Extract((tensor, *map(self.index, indices)), (result,)))

    def slice(
        self,
        tensor: Value,
        offsets: Sequence[Size],
        sizes: Sequence[Size],
        dropped: int | None = None,
    ) -> Value:
        """The result lacks the axis `dropped`, whose size is 1."""
        operands = (tensor, *dynamic_part([*offsets, *sizes]))
        kept = [size for axis, size in enumerate(sizes) if axis != dropped]
        results = self._tensor("slice", kept, tensor.type.element)
        window = static_part(offsets), static_part(sizes), (1,) * len(sizes)
        return self.add(ExtractSlice(operands, results, *window))

    def insert_slice(
        self, source: Value, whole: Value, offsets: Sequence[Size], dropped: int | None = None
    ) -> Value:
        """The source lacks the axis `dropped`."""
        sizes = self.sizes(source)
        sizes = sizes if dropped is None else (*sizes[:dropped], 1, *sizes[dropped:])
        operands = (source, whole, *dynamic_part([*offsets, *sizes]))
        window = static_part(offsets), static_part(sizes), (1,) * len(sizes)
        return self.add(InsertSlice(operands, (self.value("inserted", whole.type),), *window))

    def expand(self, tensor: Value, parts: Sequence[Sequence[Size]]) -> Value:
        """Turn each axis into as many as its entry of `parts` has sizes."""
        sizes = [size for part in parts for size in part]
        axes = iter(range(len(sizes)))
        groups = tuple(tuple(next(axes) for _ in part) for part in parts)
        source = self.cast(tensor, collapse(static_part(sizes), groups))
        results = self._tensor("expanded", sizes, tensor.type.element)
        return self.add(ExpandShape((source, *dynamic_part(sizes)), results, groups))

    def collapse(self, tensor: Value, groups: Groups) -> Value:
        type_ = TensorType(collapse(tensor.type.shape, groups), tensor.type.element)
        return self.add(CollapseShape((tensor,), (self.value("collapsed", type_),), groups))

    def generic(
        self,
        inputs: Sequence[Value],
        inits: Sequence[Value],
        maps: Sequence[AffineMap],
        iterators: Sequence[IteratorType],
        body: Block | BodyFunction,
        hint: str = "result",
        name: str = "linalg.generic",
    ) -> GenericOp:
        if not isinstance(body, Block):
            args = [("in", v.type.element) for v in inputs] + [
                ("out", v.type.element) for v in inits
            ]
            body = self.block(args, body)
        op = GenericOp(
            (*inputs, *inits),
            self.values(hint, [init.type for init in inits]),
            tuple(maps),
            tuple(iterators),
            len(inputs),
            name,
            regions=(body,),
            place=self.place,
        )
        self.ops.append(op)
        return op

    def fill(self, scalar: Value, init: Value) -> Value:
        rank = len(init.type.shape)
        maps = AffineMap.of(rank), AffineMap.identity(rank)
        loops: list[IteratorType] = ["parallel"] * rank
        op = self.generic(
            [scalar], [init], maps, loops, lambda _, a: a[:1], "filled", "linalg.fill"
        )
        return op.result


@dataclass
class _InLoops(Copier):
    indices: dict[int, Value]

    def rewrite(self, b: Builder, op: Op) -> Sequence[Value]:
        if isinstance(op, LoopIndex) and op.dim in self.indices:
            return [self.indices[op.dim]]
        # A nested GenericOp has loops of its own.
        return Copier.rewrite(self.verbatim if isinstance(op, GenericOp) else self, b, op)


def _constant_hint(value: Number | bytes, type_: ScalarType) -> str:
    return f"c{value}" if type(value) is int and type_.is_integer and 0 <= value < 10**6 else "cst"
