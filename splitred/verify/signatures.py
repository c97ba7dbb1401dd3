"""What is known of a program that the reference cannot execute: the arrays that go in and out."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from splitred.affine import Dim
from splitred.errors import Unsupported
from splitred.ir import (
    Assert,
    Builder,
    Cast,
    For,
    Function,
    GenericOp,
    Insert,
    InsertSlice,
    Program,
    Size,
    TensorType,
    Type,
    Value,
)
from splitred.ir.generic import is_memref
from splitred.ir.traversal import walk
from splitred.reference import flat_body

_Axis = tuple[int, int]  # an argument and one of its axes


def obstacle(program: Program) -> Unsupported | None:
    """Why the reference cannot execute it."""
    try:
        body = flat_body(program)
    except Unsupported as error:
        return error
    for value in body.args + body.yields:
        if not value.type.is_modelled:
            function = program.function
            message = f"cannot execute @{function.symbol}: it has a {value.type}"
            return Unsupported(message, function.place)
    return None


def is_executable(program: Program) -> bool:
    return obstacle(program) is None


def is_buffer(type_: Type) -> bool:
    return is_memref(Value("", type_))


def as_tensor(type_: Type) -> Type:
    return TensorType(type_.shape, type_.element) if is_buffer(type_) else type_


def buffer_arguments(function: Function) -> list[int]:
    """Their final contents are outputs, after the function's results."""
    return [n for n, type_ in enumerate(function.arg_types) if is_buffer(type_)]


def output_types(function: Function) -> list[Type]:
    buffers = [function.arg_types[n] for n in buffer_arguments(function)]
    return list(map(as_tensor, [*function.result_types, *buffers]))


def on_tensors(program: Program) -> Program:
    """The program itself if the reference can execute it. Otherwise a stand-in to draw probes for.

    That has the same arguments and outputs, as tensors, and asserts which extents must be equal.
    """
    if (error := obstacle(program)) is None:
        return program
    function = program.function
    arguments, outputs = list(map(as_tensor, function.arg_types)), output_types(function)
    if not all(type_.is_modelled for type_ in arguments + outputs):
        raise error

    def build(b: Builder, args: tuple[Value, ...]) -> list[Value]:
        for group in _equal_extents(function):
            sizes = [b.index(b.extent(args[n], axis)) for n, axis in group]
            for left, right in itertools.pairwise(sizes):
                test = b.scalar("arith.cmpi", left, right, predicate="eq")
                b.ops.append(Assert((test,), (), "the extents differ"))
        return [_placeholder(b, type_) for type_ in outputs]

    return Program.of(Builder().block([("arg", t) for t in arguments], build), function.symbol)


def _placeholder(b: Builder, type_: Type) -> Value:
    zero = b.constant(bytes(type_.element.dtype.itemsize), type_.element)
    if not isinstance(type_, TensorType):
        return zero
    sizes: list[Size] = [b.index(0) if size is None else size for size in type_.shape]
    return b.fill(zero, b.empty(sizes, type_.element))


def _equal_extents(function: Function) -> Iterator[Sequence[_Axis]]:
    """Those that share a loop of a Linalg op; and all dynamic ones, if one is in no such loop."""
    positions = {arg.name: n for n, arg in enumerate(function.body.args)}
    loops: dict[tuple[int, int], list[_Axis]] = defaultdict(list)
    for op in (op for op in walk(function.body.ops) if isinstance(op, GenericOp)):
        if not all(value.name in positions or not value.type.shape for value in op.operands):
            continue
        for operand, indexing in zip(op.operands, op.indexing_maps):
            for axis, index in enumerate(indexing.results):
                if isinstance(index, Dim):
                    loops[id(op), index.position].append((positions[operand.name], axis))
    yield from loops.values()
    shapes = enumerate(type_.shape for type_ in function.arg_types)
    dynamic = [(n, axis) for n, shape in shapes for axis, size in enumerate(shape) if size is None]
    if set(dynamic).difference(*loops.values()):
        yield dynamic


def destinations(function: Function) -> list[int | None]:
    """For each result, the argument that bufferisation may compute it in."""
    inits: dict[str, Value] = {}
    for op in function.body.ops:
        if isinstance(op, GenericOp | For):
            inits.update(zip([result.name for result in op.results], op.inits))
        elif isinstance(op, Insert | InsertSlice | Cast):
            inits[op.result.name] = op.operands[0 if isinstance(op, Cast) else 1]
    positions = {arg.name: n for n, arg in enumerate(function.body.args)}

    def destination(value: Value) -> int | None:
        while value.name in inits:
            value = inits[value.name]
        return positions.get(value.name) if isinstance(value.type, TensorType) else None

    return list(map(destination, function.body.yields))
