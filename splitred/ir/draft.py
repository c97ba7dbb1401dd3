"""A GenericOp that is not emitted yet. Its body is a function, so loop rewrites simply compose."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from splitred.affine import AffineMap, Dim, Expr
from splitred.ir import I1, Block, Builder, GenericOp, IteratorType, Size, Value
from splitred.ir.generic import PARALLEL
from splitred.ir.simplification import without_dead_ops

Indices = Callable[[int], Value]  # the current index of each loop
# From the inputs' elements and the accumulators to the new accumulators.
Body = Callable[[Builder, Sequence[Value], Sequence[Value], Indices], Sequence[Value]]


class Operand(NamedTuple):
    value: Value
    map: AffineMap


@dataclass(frozen=True)
class Draft:
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    iterators: tuple[IteratorType, ...]
    extents: tuple[Size, ...]
    body: Body

    @staticmethod
    def of(b: Builder, op: GenericOp, body: Block | None = None) -> Draft:
        block = body or op.body
        operands = tuple(map(Operand, op.operands, op.indexing_maps))

        def extent(dim: int) -> Size:
            value, indexing = next(o for o in operands if Dim(dim) in o.map.results)
            return b.extent(value, indexing.results.index(Dim(dim)))

        return Draft(
            operands[: op.num_inputs],
            operands[op.num_inputs :],
            op.iterator_types,
            tuple(extent(d) if static is None else static for d, static in enumerate(op.extents)),
            lambda inner, ins, accs, index: inner.inline(block, [*ins, *accs], index),
        )

    def dims(self, kind: IteratorType) -> list[int]:
        return [dim for dim, own in enumerate(self.iterators) if own == kind]

    def starting_from(self, inits: Iterable[Value]) -> Draft:
        maps = [output.map for output in self.outputs]
        return replace(self, outputs=tuple(map(Operand, inits, maps)))

    def emit(self, b: Builder, hint: str = "result") -> tuple[Value, ...]:
        axes = AffineMap.concat(*(o.map for o in self.inputs + self.outputs)).results
        unspanned = [dim for dim in range(len(self.extents)) if Dim(dim) not in axes]
        whole = self.with_shape_operand(b, unspanned)
        count = len(whole.inputs)

        def build(inner: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
            return whole.body(inner, args[:count], args[count:], cache(inner.loop_index))

        args = [("in", o.value.type.element) for o in whole.inputs]
        args += [("acc", o.value.type.element) for o in whole.outputs]
        values, maps = zip(*whole.inputs, *whole.outputs)
        body = without_dead_ops(b.block(args, build))
        return b.generic(values[:count], values[count:], maps, self.iterators, body, hint).results

    def with_shape_operand(self, b: Builder, dims: Sequence[int]) -> Draft:
        """Linalg reads extents off operands, so loops that no axis spans need an unread one."""
        if not dims:
            return self
        shape = b.empty([self.extents[dim] for dim in dims], I1, "shape")
        operand = Operand(shape, AffineMap.of(len(self.extents), *map(Dim, dims)))
        return replace(
            self,
            inputs=(*self.inputs, operand),
            body=lambda inner, ins, accs, index: self.body(inner, ins[:-1], accs, index),
        )

    def with_indices(self, old_index: Callable[[Builder, Indices, int], Size]) -> Draft:
        """Say how the body finds the index of each of its old loops."""

        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], index: Indices
        ) -> Sequence[Value]:
            return self.body(b, ins, accs, cache(lambda dim: b.index(old_index(b, index, dim))))

        return replace(self, body=body)

    def permuted(self, order: Sequence[int]) -> Draft:
        """New loop `n` is the old loop `order[n]`."""
        position = [order.index(dim) for dim in range(len(order))]
        if position == list(range(len(order))):
            return self
        dims = [Dim(n) for n in position]

        def renumbered(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
            return tuple(Operand(v, m.substitute(dims, num_dims=len(dims))) for v, m in operands)

        return Draft(
            renumbered(self.inputs),
            renumbered(self.outputs),
            tuple(self.iterators[dim] for dim in order),
            tuple(self.extents[dim] for dim in order),
            self.with_indices(lambda _, index, dim: index(position[dim])).body,
        )

    def gathering(self, dim: int) -> Draft:
        """Inputs that use loop `dim` within an expression are read by `tensor.extract` instead.

        Indexing maps cannot have symbols, so they cannot follow a dynamic offset or stride.
        """
        gathered = [any(is_compound_in(e, dim) for e in o.map.results) for o in self.inputs]

        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], index: Indices
        ) -> Sequence[Value]:
            def read(operand: Operand) -> Value:
                loops = [index(d) for d in range(len(self.extents))]
                at = b.indices(operand.map, loops)
                return b.extract(operand.value, at)

            rest = iter(ins)
            elements = [read(o) if gone else next(rest) for o, gone in zip(self.inputs, gathered)]
            return self.body(b, elements, accs, index)

        inputs = tuple(operand for operand, gone in zip(self.inputs, gathered) if not gone)
        return replace(self, inputs=inputs, body=body)

    def restricted(self, b: Builder, dim: int, offset: Size, size: Size) -> Draft:
        """Only `size` iterations of a loop that no output uses, from `offset` on."""
        if offset == 0 and size == self.extents[dim]:
            return self
        source = self.gathering(dim) if isinstance(offset, Value) else self
        dims: list[Expr] = [Dim(d) for d in range(len(self.extents))]
        dims[dim] += offset if isinstance(offset, int) else 0

        def sliced(operand: Operand) -> Operand:
            value, indexing = operand
            bare = [result == Dim(dim) for result in indexing.results]
            # MLIR checks the bounds of an empty loop as if it ran backwards, but not on empty axes.
            cut = bare if size != 0 else [dim in result.used_dims for result in indexing.results]
            if any(cut):
                sizes = [
                    size if is_cut else b.extent(value, axis) for axis, is_cut in enumerate(cut)
                ]
                offsets = [offset if is_bare else 0 for is_bare in bare]
                # MLIR finds every offset out of bounds on an empty axis, even 0.
                is_empty = 0 in value.type.shape
                value = (
                    b.empty(sizes, value.type.element)
                    if is_empty
                    else b.slice(value, offsets, sizes)
                )
            results = [
                r if is_bare else r.substitute(dims) for r, is_bare in zip(indexing.results, bare)
            ]
            return Operand(value, AffineMap.of(len(dims), *results))

        def old_index(inner: Builder, index: Indices, d: int) -> Size:
            return (
                inner.affine(lambda i, n: i + n, offset, dims=[index(d)]) if d == dim else index(d)
            )

        return replace(
            source.with_indices(old_index),
            inputs=tuple(map(sliced, source.inputs)),
            extents=(*self.extents[:dim], size, *self.extents[dim + 1 :]),
        )

    def over_outputs(
        self, inputs: Sequence[Operand], outputs: Sequence[Operand], body: Body
    ) -> Draft:
        """An op with this one's parallel loops alone; the given maps are in all of its loops."""
        return self.without(self.dims("reduction"), inputs, outputs, body)

    def without(
        self,
        dropped: Collection[int],
        inputs: Sequence[Operand],
        outputs: Sequence[Operand],
        body: Body,
    ) -> Draft:
        """The same, with all loops but `dropped`, as parallel ones."""
        extents = [extent for dim, extent in enumerate(self.extents) if dim not in dropped]
        ins, outs = (
            tuple(Operand(value, m.compress_dims(dropped)) for value, m in operands)
            for operands in (inputs, outputs)
        )
        return Draft(ins, outs, (PARALLEL,) * len(extents), tuple(extents), body)


def is_compound_in(result: Expr, dim: int) -> bool:
    return dim in result.used_dims and result != Dim(dim)
