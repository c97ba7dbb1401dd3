"""The tensor ops of a split, as ops on memrefs.

Each tensor lies in a buffer. An op updates its init's buffer in place if nothing reads the old
contents later, and else works on a copy. What a block allocates, it frees at its end.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from splitred.affine import AffineMap
from splitred.ir import (
    Block,
    Builder,
    Cast,
    CollapseShape,
    Empty,
    ExpandShape,
    Extent,
    Extract,
    For,
    GenericOp,
    If,
    InsertSlice,
    Op,
    Opaque,
    Size,
    Value,
)
from splitred.ir.generic import PARALLEL
from splitred.ir.printer import SYNTAX, commas
from splitred.ir.rewriting import replace_ops
from splitred.ir.tensor_ops import VIEWS, SliceOp
from splitred.ir.traversal import uses
from splitred.split.memrefs.types import Memref


@dataclass(frozen=True, slots=True)
class MemrefOp(Opaque):
    """An op of the `memref` dialect. As if it had been parsed, it is only text."""

    text: str


SYNTAX[MemrefOp] = lambda op: f"{op.name}{op.text}"


def on_memrefs(
    b: Builder, split: Block, outputs: Sequence[Value], layouts: Mapping[str, Memref]
) -> list[Op]:
    """`split` reads the memrefs of `layouts` as tensors, and yields the new `outputs`."""
    buffers = {name: Value(name, layout.type) for name, layout in layouts.items()}
    buffers.update((value.name, value) for value in split.args)  # as the text spells their types
    lowering = _Lowering(Builder(b.names, b.place), buffers, dict(layouts))
    return lowering.block(split, outputs, writable=outputs)


@dataclass
class _Lowering:
    """For one block."""

    b: Builder
    buffers: dict[str, Value]  # by tensor
    layouts: dict[str, Memref]  # by buffer
    bases: dict[str, str] = field(default_factory=dict)  # of the buffers that are views
    own: set[str] = field(default_factory=set)  # the buffers that this block may overwrite
    allocated: list[Value] = field(default_factory=list)
    later: list[Value] = field(default_factory=list)  # all that is read after the current op

    def block(self, block: Block, results: Sequence[Value], writable: Iterable[Value]) -> list[Op]:
        """Its ops, which leave what it yields in the buffers `results`."""
        self.own.update(value.name for value in writable)
        for n, op in enumerate(block.ops):
            self.later = [*(x for other in block.ops[n + 1 :] for x in uses(other)), *block.yields]
            self.lower(op)
        for value, result in zip(block.yields, results):
            if self[value] != result:
                self.copy(self[value], result)
        for buffer in self.allocated:
            self.emit("dealloc", [buffer], f" {buffer} : {buffer.type}")
        return self.b.ops

    def __getitem__(self, value: Value) -> Value:
        return self.buffers.get(value.name, value)

    def lower(self, op: Op) -> None:
        results: Sequence[Value] = ()
        if isinstance(op, Empty):
            results = [self.allocate(op.result, op.operands)]
        elif isinstance(op, VIEWS):
            results = [self.view(op, self[op.operands[0]])]
        elif isinstance(op, InsertSlice):
            results = [self.destination(op.operands[1], op)]
            self.copy(self[op.operands[0]], self.view(op, results[0]))
        elif isinstance(op, GenericOp):
            results = self.destinations(op.inits, op)
            body = replace_ops(op.body, self.reading)
            operands = (*map(self.__getitem__, op.inputs), *results)
            self.b.ops.append(replace(op, operands=operands, results=(), regions=(body,)))
        elif isinstance(op, If) and op.results:  # a guard, which replaces results or keeps them
            results = self.destinations(op.body.yields, op)
            branches = (self.nested(branch, (), results) for branch in op.regions[1:])
            self.b.ops.append(replace(op, results=(), regions=(Block((), (), ()), *branches)))
        elif isinstance(op, For):
            results = self.destinations(op.inits, op)
            body = self.nested(op.body, op.body.args[1:], results)
            body = replace(body, args=op.body.args[:1])
            self.b.ops.append(replace(op, operands=op.operands[:3], results=(), regions=(body,)))
        else:
            self.b.ops += self.reading(op) or [op]
        self.buffers.update(zip([result.name for result in op.results], results))

    def nested(self, block: Block, carried: Sequence[Value], results: Sequence[Value]) -> Block:
        self.buffers.update(zip([value.name for value in carried], results))
        inner = _Lowering(
            Builder(self.b.names, self.b.place), self.buffers, self.layouts, self.bases
        )
        return Block((), tuple(inner.block(block, results, results[: len(carried)])), ())

    def reading(self, op: Op) -> list[Op] | None:
        """An op that reads an element or an extent of a buffer."""
        if not isinstance(op, Extract | Extent) or op.operands[0].name not in self.buffers:
            return None
        source, indices = self[op.operands[0]], op.operands[1:]
        name, at = ("load", "[{}]") if isinstance(op, Extract) else ("dim", ", {}")
        text = f" {source}{at.format(commas(indices))} : {source.type}"
        return [MemrefOp((source, *indices), op.results, f"memref.{name}", text, place=op.place)]

    def destinations(self, inits: Sequence[Value], op: Op) -> list[Value]:
        return [self.destination(init, op) for init in inits]

    def destination(self, init: Value, op: Op) -> Value:
        """A buffer that holds `init`, for `op` to overwrite."""
        buffer = self[init]
        readers = [self[value].name for value in (*self.later, *uses(op))]
        if (
            buffer.name in self.own
            and [self.bases.get(x, x) for x in readers].count(buffer.name) == 1
        ):
            return buffer
        axes = [axis for axis, extent in enumerate(init.type.shape) if extent is None]
        extents = [self.b.value("dim", self.b.index(axis).type) for axis in axes]
        for axis, extent in zip(axes, extents):
            self.lower(Extent((init, self.b.index(axis)), (extent,)))
        self.copy(buffer, copy := self.allocate(self.b.value("copy", init.type), extents))
        return copy

    def allocate(self, tensor: Value, extents: Sequence[Value]) -> Value:
        buffer = self.named(tensor.name, Memref.allocated(tensor.type))
        self.emit("alloc", extents, f"({commas(extents)}) : {buffer.type}", buffer)
        self.own.add(buffer.name)
        self.allocated.append(buffer)
        return buffer

    def view(self, op: Op, source: Value) -> Value:
        layout, shape = self.layouts[source.name], op.result.type.shape
        sizes: Sequence[Size] = ()
        if isinstance(op, SliceOp):
            sizes = [size for part in op.window for size in part]
            window = " ".join(f"[{commas(part)}]" for part in op.window)
            name, text, new = "subview", window, layout.subview(op.offsets, op.sizes)
        elif isinstance(op, ExpandShape):
            sizes, groups = op.sizes, list(map(list, op.groups))
            text = f" {groups} output_shape [{commas(sizes)}]"
            name, new = "expand_shape", layout.expanded(shape, op.groups)
        elif isinstance(op, CollapseShape):  # only results are collapsed, and those are allocated
            name, text = "collapse_shape", f" {list(map(list, op.groups))}"
            new = layout.resized(shape)
        else:
            name, text, new = "cast", "", layout.resized(shape)
        view = self.named(op.result.name, new)
        word = "to" if isinstance(op, SliceOp | Cast) else "into"
        operands = [source, *(size for size in sizes if isinstance(size, Value))]
        self.emit(name, operands, f" {source}{text} : {source.type} {word} {view.type}", view)
        self.bases[view.name] = self.bases.get(source.name, source.name)
        return view

    def named(self, name: str, layout: Memref) -> Value:
        self.layouts[name] = layout
        return Value(name, layout.type)

    def copy(self, source: Value, target: Value) -> None:
        """Unlike `memref.copy`, this needs no run-time library for strided operands."""
        rank, element = len(source.type.shape), source.type.element
        body = self.b.block([("in", element), ("out", element)], lambda _, args: args[:1])
        structure = (AffineMap.identity(rank),) * 2, (PARALLEL,) * rank, 1
        op = GenericOp((source, target), (), *structure, regions=(body,), place=self.b.place)
        self.b.ops.append(op)

    def emit(self, name: str, operands: Iterable[Value], text: str, *results: Value) -> None:
        op = MemrefOp(tuple(operands), results, f"memref.{name}", text, place=self.b.place)
        self.b.ops.append(op)
