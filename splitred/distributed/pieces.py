"""The programs that tasks run: an op on one chunk, and a merge of some chunks' states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from splitred.affine import AffineMap, Dim
from splitred.ir import INDEX, Block, Builder, GenericOp, Op, Program, TensorType, Type, Value
from splitred.ir.draft import Draft, Indices, Operand
from splitred.ir.generic import indexed_loops
from splitred.ir.tracing import traced
from splitred.ir.traversal import captured
from splitred.split.loop_split import Merging, filled

Extents = tuple[int, ...]


@dataclass(frozen=True)
class Chunkwise:
    """An op, as its operands turned out. A `uniform` one has one value, passed as a scalar."""

    op: GenericOp
    shapes: tuple[Extents, ...]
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

    def _argument_type(self, n: int, extents: Extents) -> Type:
        type_ = self.chunk_type(n, extents)
        return type_.element if self.uniform[n] else type_

    def _init(self, b: Builder, n: int, extents: Extents, argument: Value) -> Operand:
        if self.uniform[n]:
            type_ = self.chunk_type(n, extents)
            argument = b.fill(argument, b.empty([size or 0 for size in type_.shape], type_.element))
        return Operand(argument, self.op.indexing_maps[n])

    def chunk_block(self, extents: Extents, merging: Merging | None) -> Block:
        """It takes the operands, the captures and the offsets. A partial takes no inits."""
        op, outside = self.op, captured(self.op.body)
        taken = range(op.num_inputs if merging else len(op.operands))

        def build(b: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
            rest = args[len(taken) :]
            renaming = dict(zip([value.name for value in outside], rest))
            offsets = dict(zip(self.offset_loops, rest[len(outside) :]))
            inputs = [
                Operand(args[n], AffineMap.of(len(extents)) if self.uniform[n] else indexing)
                for n, indexing in enumerate(op.input_maps)
            ]
            if merging:
                shapes = (
                    self.chunk_type(n, extents).shape
                    for n in range(op.num_inputs, len(op.operands))
                )
                starts = [
                    filled(b, [n or 0 for n in shape], x)
                    for shape, x in zip(shapes, merging.neutral)
                ]
                outputs = list(map(Operand, starts, op.output_maps))
            else:
                outputs = [self._init(b, n, extents, args[n]) for n in taken[op.num_inputs :]]

            def body(
                inner: Builder, ins: Sequence[Value], accs: Sequence[Value], at: Indices
            ) -> Sequence[Value]:
                def index(dim: int) -> Value:
                    return inner.index(
                        inner.affine(lambda i, n: i + n, offsets[dim], dims=[at(dim)])
                    )

                return inner.inline(op.body, [*ins, *accs], index, renaming)

            return Draft(tuple(inputs), tuple(outputs), op.iterator_types, extents, body).emit(b)

        types = [*(self._argument_type(n, extents) for n in taken), *self.captures]
        types += [INDEX] * len(self.offset_loops)
        return Builder().block([("arg", t) for t in types], build)

    def merge_program(
        self, extents: Extents, merging: Merging, count: int, *, from_init: bool
    ) -> str:
        """It merges, in order, a first state, which may be the op's inits, and `count` more."""
        op, results = self.op, range(self.op.num_inputs, len(self.op.operands))
        states = [self.chunk_type(n, extents) for n in results]
        first = [self._argument_type(n, extents) for n in results] if from_init else states

        def body(
            b: Builder, ins: Sequence[Value], accs: Sequence[Value], _: Indices
        ) -> list[Value]:
            later = (traced(b, ins[at : at + len(accs)]) for at in range(0, len(ins), len(accs)))
            return [x.value for x in reduce(merging.merge, later, traced(b, accs))]

        def build(b: Builder, args: tuple[Value, ...]) -> Sequence[Value]:
            outputs = [
                self._init(b, n, extents, arg) if from_init else Operand(arg, op.indexing_maps[n])
                for n, arg in zip(results, args)
            ]
            inputs = list(map(Operand, args[len(results) :], op.output_maps * count))
            return (
                Draft((), (), op.iterator_types, extents, body)
                .over_outputs(inputs, outputs, body)
                .emit(b)
            )

        return as_text(Builder().block([("state", t) for t in [*first, *states * count]], build))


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
