"""The programs that tasks run: an op on one chunk, and a merge of some chunks' states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from splitred.affine import AffineMap, Dim
from splitred.ir import (
    I1,
    INDEX,
    Block,
    Builder,
    GenericOp,
    Op,
    Program,
    Size,
    TensorType,
    Type,
    Value,
)
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.generic import indexed_loops
from splitred.ir.tracing import traced
from splitred.ir.traversal import captured
from splitred.split.loop_split import Merging

Extents = tuple[int | None, ...]  # None where the chunks differ in size


@dataclass(frozen=True)
class Chunkwise:
    """An op, as its operands turned out. A `uniform` one has one value, passed as a scalar."""

    op: GenericOp
    shapes: tuple[tuple[int, ...], ...]
    uniform: tuple[bool, ...]
    captures: tuple[Type, ...]  # of the values that the body takes from outside

    @property
    def offset_loops(self) -> list[int]:
        """Those whose index the body reads, so that a task must say where its chunk starts."""
        return sorted(set(indexed_loops(self.op.body)))

    def chunk_type(self, n: int, extents: Extents) -> TensorType:
        axes = zip(self.op.indexing_maps[n].results, self.shapes[n])
        shape = tuple(extents[r.position] if isinstance(r, Dim) else size for r, size in axes)
        return TensorType(shape, self.op.operands[n].type.element)

    def argument_type(self, n: int, extents: Extents) -> Type:
        type_ = self.chunk_type(n, extents)
        return type_.element if self.uniform[n] else type_

    def _filled(self, b: Builder, n: int, sizes: Sequence[Size], scalar: Value) -> Operand:
        indexing = self.op.indexing_maps[n]
        shape = [
            sizes[r.position] if isinstance(r, Dim) else own
            for r, own in zip(indexing.results, self.shapes[n])
        ]
        return Operand(b.fill(scalar, b.empty(shape, scalar.type.element)), indexing)

    def init(self, b: Builder, n: int, sizes: Sequence[Size], argument: Value) -> Operand:
        if self.uniform[n]:
            return self._filled(b, n, sizes, argument)
        return Operand(argument, self.op.indexing_maps[n])

    def chunk_block(self, extents: Extents, merging: Merging | None) -> Block:
        """It takes the operands, captures, offsets and rulers. A partial takes no inits."""
        op, outside = self.op, captured(self.op.body)
        taken = range(op.num_inputs if merging else len(op.operands))

        def build(b: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
            rest, sizes = args[len(taken) :], measured(b, extents, args)
            renaming = dict(zip([value.name for value in outside], rest))
            offsets = dict(zip(self.offset_loops, rest[len(outside) :]))
            inputs = [
                Operand(args[n], AffineMap.of(len(extents)) if self.uniform[n] else indexing)
                for n, indexing in enumerate(op.input_maps)
            ]
            if merging:
                starts = enumerate(
                    (b.constant(x.data, x.type) for x in merging.neutral), op.num_inputs
                )
                outputs = [self._filled(b, n, sizes, start) for n, start in starts]
            else:
                outputs = [self.init(b, n, sizes, args[n]) for n in taken[op.num_inputs :]]

            def body(
                inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
            ) -> Sequence[Value]:
                def index(dim: int) -> Value:
                    return inner.index(
                        inner.affine(lambda i, n: i + n, offsets[dim], dims=[at(dim)])
                    )

                return inner.inline(op.body, [*ins, *accs], index, renaming)

            return Draft(tuple(inputs), tuple(outputs), op.iterator_types, sizes, body).emit(b)

        types = [*(self.argument_type(n, extents) for n in taken), *self.captures]
        types += [INDEX] * len(self.offset_loops) + ruler_types(extents)
        return Builder().block([("arg", t) for t in types], build)

    def merge_program(
        self, extents: Extents, merging: Merging, count: int, *, from_init: bool
    ) -> str:
        """It merges, in order, a first state, which may be the op's inits, and `count` more."""
        op, results = self.op, range(self.op.num_inputs, len(self.op.operands))
        states = [self.chunk_type(n, extents) for n in results]
        first = [self.argument_type(n, extents) for n in results] if from_init else states

        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
        ) -> list[Value]:
            later = (traced(b, ins[at : at + len(accs)]) for at in range(0, len(ins), len(accs)))
            return [x.value for x in reduce(merging.merge, later, traced(b, accs))]

        def build(b: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
            sizes = measured(b, extents, args)
            outputs = [
                self.init(b, n, sizes, arg) if from_init else Operand(arg, op.indexing_maps[n])
                for n, arg in zip(results, args)
            ]
            inputs = list(map(Operand, args[len(results) :], op.output_maps * count))
            return (
                Draft((), (), op.iterator_types, sizes, body)
                .over_outputs(inputs, outputs, body)
                .emit(b)
            )

        return as_text(
            Builder().block(
                [("state", t) for t in [*first, *states * count, *ruler_types(extents)]], build
            )
        )


def ruler_types(extents: Extents) -> list[Type]:
    """A ruler is an unread vector, whose length is a chunk's along one loop."""
    return [TensorType((None,), I1)] * extents.count(None)


def measured(b: Builder, extents: Extents, args: Sequence[Value]) -> tuple[Size, ...]:
    rulers = iter(args[len(args) - extents.count(None) :])
    return tuple(b.extent(next(rulers), 0) if n is None else n for n in extents)


def scalar_program(op: Op) -> str:
    def build(b: Builder, args: tuple[Value, ...]) -> list[Value]:
        return [
            b.add(
                replace(op, operands=args, results=(b.value("result", op.result.type),), lead=None)
            )
        ]

    return as_text(Builder().block([("arg", value.type) for value in op.operands], build))


def as_text(body: Block) -> str:
    return str(Program.of(body))
