"""A BufferProgram as MLIR. The function keeps its tensor signature, so MLIR can run it as it is."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from splitred.affine import Const
from splitred.bufferise.ops import (
    Access,
    Applied,
    Buffer,
    BufferProgram,
    Load,
    Measure,
    Store,
    Tensor,
)
from splitred.bufferise.views import dense_strides
from splitred.ir import (
    Block,
    Builder,
    CollapseShape,
    Constant,
    ExpandShape,
    Names,
    Op,
    ScalarType,
    TensorType,
    Value,
)
from splitred.ir import printer as text
from splitred.ir.printer import INDENT, commas
from splitred.ir.rewriting import replace_ops
from splitred.ir.traversal import names_in, walk
from splitred.loops.memory import buffers_in, plan_memory
from splitred.loops.ops import (
    AffineFor,
    AffineIf,
    AffineParallel,
    LaneBand,
    Prefetch,
    Tasks,
    Threads,
)
from splitred.schedule.cpu.dots import PackedDot
from splitred.sizes import Dynamic, Extent, Flattened

_ARITHMETIC = {
    "+": "addi",
    "*": "muli",
    "//": "floordivsi",
    "min": "minsi",
    "max": "maxsi",
}


def print_loops(program: BufferProgram) -> str:
    memory = plan_memory(program)
    heap = [*(result.buffer for result in program.results), *memory.shared]
    lines = [*_sizes(program), *(line for x in program.arguments for line in _argument(x))]
    lines += [
        line for x in buffers_in(program.body.ops) if x.space == "constant" for line in _table(x)
    ]
    lines += map(_allocation, heap)
    lines += "".join(text.print_ops(_in_plain_ops(program.body).ops)).splitlines()[1:]
    lines += map(_release, memory.shared)
    lines += [line for tensor in program.results for line in _result(tensor)]
    args = commas(f"%{buffer.name}.value: {type_}" for buffer, type_, _ in program.arguments)
    types = commas(result.type for result in program.results)
    names = commas(f"%{buffer.name}.value" for buffer, *_ in program.results)
    lines.append(f"return {names} : {types}" if names else "return")
    body = "".join(f"{INDENT}{line}\n" for line in lines)
    return f"func.func {text.symbol(program.symbol)}({args}) -> ({types}) {{\n{body}}}\n"


def _in_plain_ops(block: Block) -> Block:
    names = Names(names_in(block))

    def expanded(op: Op) -> list[Op] | None:
        if not isinstance(op, PackedDot):
            return None
        op.expand(b := Builder(names))
        return b.ops

    return replace_ops(block, expanded)


def _sizes(program: BufferProgram) -> Iterator[str]:
    """The dynamic sizes, computed from the arguments' extents as the runtime does."""
    ops = list(walk(program.body.ops))
    wanted = [x.size for x in buffers_in(ops)] + [op.size for op in ops if isinstance(op, Measure)]
    wanted += [n for op in ops if isinstance(op, Tasks) for n in op.extents]
    wanted += [
        n for x in program.results for n in (x.buffer.size, *x.shape, *dense_strides(x.shape))
    ]
    axes = [
        (x, n) for x in program.arguments for n in [*range(len(x.shape)), *[None] * len(x.shape)]
    ]
    flat = Flattened((size for size in wanted if isinstance(size, Dynamic)), len(axes))
    if not flat.positions:
        return
    for at, ((buffer, type_, _), axis) in enumerate(axes):
        if axis is not None:
            yield f"%axis.{at} = arith.constant {axis} : index"
            yield f"%n.{at} = tensor.dim %{buffer.name}.value, %axis.{at} : {type_}"
    values = [f"constant {n}" for n in flat.constants]
    values += [f"{_ARITHMETIC[name]} %n.{left}, %n.{right}" for name, left, right in flat.steps]
    yield from (f"%n.{at} = arith.{value} : index" for at, value in enumerate(values, len(axes)))
    for size, at in flat.positions.items():
        yield f"{_size(size)} = {_copy_of(f'%n.{at}')}"


def _size(size: Extent) -> str:
    """A dynamic one is named after its formula."""
    digest = hashlib.sha256(str(size).encode()).hexdigest()
    return str(size) if isinstance(size, int) else f"%n.x{digest[:10]}"


def _memref(buffer: Buffer) -> str:
    return str(_flat(buffer)).replace("tensor", "memref")


def _flat(buffer: Buffer) -> TensorType:
    return TensorType((buffer.size if isinstance(buffer.size, int) else None,), buffer.element)


def _allocation(buffer: Buffer) -> str:
    size = _size(buffer.size) if isinstance(buffer.size, Dynamic) else ""
    return f"%{buffer.name} = memref.alloc({size}) : {_memref(buffer)}"


def _release(buffer: Buffer) -> str:
    return f"memref.dealloc %{buffer.name} : {_memref(buffer)}"


def _to_buffer(buffer: Buffer) -> str:
    name, types = f"%{buffer.name}", f"{_flat(buffer)} to {_memref(buffer)}"
    return f"{name} = bufferization.to_buffer {name}.flat read_only : {types}"


def _reshape(source: Value, result: Value) -> str:
    """Between a flat tensor and any other."""
    ranks = len(source.type.shape), len(result.type.shape)
    groups = (tuple(range(max(ranks))),) if min(ranks) else ()
    kind = ExpandShape if ranks[0] < ranks[1] else CollapseShape
    return text.op_text(kind((source,), (result,), groups))


def _dynamic_result(tensor: Tensor) -> Iterator[str]:
    """MLIR 22 crashes as it lowers an `expand_shape` into two dynamic extents."""
    buffer, type_, shape = tensor
    name, shaped = f"%{buffer.name}", str(type_).replace("tensor", "memref")
    sizes, strides = (commas(map(_size, own)) for own in (shape, dense_strides(shape)))
    view = f"{name} to offset: [0], sizes: [{sizes}], strides: [{strides}]"
    yield f"{name}.shaped = memref.reinterpret_cast {view} : {_memref(buffer)} to {shaped}"
    yield f"{name}.value = bufferization.to_tensor {name}.shaped restrict : {shaped} to {type_}"


def _copy_of(symbol: str) -> str:
    return f"affine.apply affine_map<()[s0] -> (s0)>()[{symbol}]"


def _table(buffer: Buffer) -> Iterator[str]:
    assert buffer.data is not None
    yield text.op_text(
        Constant((), (Value(f"{buffer.name}.flat", _flat(buffer)),), buffer.data.tobytes())
    )
    yield _to_buffer(buffer)


def _argument(tensor: Tensor) -> Iterator[str]:
    buffer, type_, _ = tensor
    given, flat = Value(f"{buffer.name}.value", type_), Value(f"{buffer.name}.flat", _flat(buffer))
    if isinstance(type_, ScalarType):
        yield f"{flat} = tensor.from_elements {given} : {flat.type}"
    else:
        yield _reshape(given, flat)
    yield _to_buffer(buffer)


def _result(tensor: Tensor) -> Iterator[str]:
    buffer, type_, _ = tensor
    given, flat = Value(f"{buffer.name}.value", type_), Value(f"{buffer.name}.flat", _flat(buffer))
    if isinstance(type_, ScalarType):
        yield f"{given} = affine.load %{buffer.name}[0] : {_memref(buffer)}"
    elif None in type_.shape:
        yield from _dynamic_result(tensor)
    else:
        types = f"{_memref(buffer)} to {flat.type}"
        yield f"{flat} = bufferization.to_tensor %{buffer.name} restrict : {types}"
        yield _reshape(flat, given)


def _applied(applied: Applied) -> str:
    indexing, operands = applied
    dims, symbols = operands[: indexing.num_dims], operands[indexing.num_dims :]
    return f"affine_map<{indexing}>({commas(dims)})" + (f"[{commas(symbols)}]" if symbols else "")


def _subscript(op: Access) -> str:
    """The offset, with each dimension written as its loop's name."""
    names = op.address.operands
    written = re.sub(r"\bd(\d+)", lambda dim: str(names[int(dim[1])]), str(op.offset.results[0]))
    return f"%{op.buffer.name}[{written}]"


def _access(op: Access, verb: str, hint: str = "") -> str:
    """An offset with symbols may be no affine subscript, so it goes through `memref`."""
    if not op.offset.num_symbols:
        return f"affine.{verb} {_subscript(op)}{hint} : {_memref(op.buffer)}"
    access = f"memref.{verb} %{op.buffer.name}[%at.0]{hint} : {_memref(op.buffer)}"
    lines = [f"%at.0 = affine.apply {_applied(op.address)}", access, "scf.yield"]
    if op.results:
        lines[1:] = f"%x.0 = {access}", f"scf.yield %x.0 : {op.result.type}"
    body = "".join(f"{INDENT}{line}\n" for line in lines)
    return f"scf.execute_region{f' -> {op.result.type}' if op.results else ''} {{\n{body}}}"


def _bound(applied: Applied, word: str) -> str:
    results = applied.map.results
    if len(results) == 1 and isinstance(results[0], Const):
        return str(results[0])
    return f"{word} {_applied(applied)}" if len(results) > 1 else _applied(applied)


def _for(op: AffineFor) -> str:
    (lower, upper), (index, *carried) = op.bounds, op.body.args
    step = f" step {op.step}" if op.step > 1 else ""
    pairs = commas(f"{arg} = {init}" for arg, init in zip(carried, op.inits))
    state = f" iter_args({pairs}) -> ({commas(arg.type for arg in carried)})" if carried else ""
    body = text.region(op.body, "affine.yield" if carried else "")
    return (
        f"affine.for {index} = {_bound(lower, 'max')} to {_bound(upper, 'min')}{step}{state} {body}"
        + " {unrolled}" * op.unrolled
    )


def _bound_of_band(extent: Extent) -> str:
    return str(extent) if isinstance(extent, int) else f"symbol({_size(extent)})"


def _if(op: AffineIf) -> str:
    (indexing, operands), types = op.test, commas(value.type for value in op.results)
    dims, symbols = operands[: indexing.num_dims], operands[indexing.num_dims :]
    test = f"affine_set<{str(indexing).partition(' -> ')[0]} : ({indexing.results[0]} >= 0)>"
    head = f"affine.if {test}({commas(dims)})" + (f"[{commas(symbols)}]" if symbols else "")
    if not op.results:
        return f"{head} {text.region(op.body, '')}"
    then, otherwise = (
        text.region(own, "affine.yield") for own in (op.body, Block((), (), op.otherwise))
    )
    return f"{head} -> ({types}) {then} else {otherwise}"


def _band(op: AffineParallel, role: str, private: Sequence[Buffer] = ()) -> str:
    bounds = f"({commas(0 for _ in op.extents)}) to ({commas(map(_bound_of_band, op.extents))})"
    head = f"affine.parallel ({commas(op.body.args)}) = {bounds}"
    opening = "".join(f"\n{INDENT}{_allocation(buffer)}" for buffer in private)
    closing = f"\n{INDENT}".join(map(_release, private))
    return f'{head} {text.region(op.body, closing, opening)} {{role = "{role}"}}'


_SYNTAX: dict[Any, Callable[[Any], str]] = {
    Load: lambda op: _access(op, "load"),
    Store: lambda op: _access(op, f"store {op.operands[0]},"),
    Prefetch: lambda op: _access(op, "prefetch", f", read, locality<{op.locality}>, data"),
    AffineFor: _for,
    AffineIf: _if,
    Measure: lambda op: _copy_of(_size(op.size)),
    Tasks: lambda op: _band(op, "task", op.private),
    Threads: lambda op: _band(op, "thread"),
    LaneBand: lambda op: _band(op, "lane"),
}
text.SYNTAX.update(_SYNTAX)
