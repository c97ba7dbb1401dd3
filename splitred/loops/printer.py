"""A LoopProgram as MLIR. The function keeps its tensor signature, so MLIR can run it as it is."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from splitred.affine import Const
from splitred.ir import Constant, ScalarType, TensorType, Value
from splitred.ir import printer as text
from splitred.ir.printer import INDENT, commas
from splitred.loops.memory import buffers_in, plan_memory
from splitred.loops.ops import (
    Access,
    AffineFor,
    AffineParallel,
    Applied,
    Buffer,
    LaneBand,
    Load,
    LoopProgram,
    Prefetch,
    Store,
    Tasks,
    Tensor,
)


def print_loops(program: LoopProgram) -> str:
    memory = plan_memory(program)
    heap = [*(result.buffer for result in program.results), *memory.shared]
    lines = [line for tensor in program.arguments for line in _argument(tensor)]
    lines += [
        line for x in buffers_in(program.body.ops) if x.space == "constant" for line in _table(x)
    ]
    lines += map(_allocation, heap)
    lines += "".join(text.print_ops(program.body.ops)).splitlines()[1:]
    lines += map(_release, memory.shared)
    lines += [line for tensor in program.results for line in _result(tensor)]
    args = commas(f"%{buffer.name}.value: {type_}" for buffer, type_ in program.arguments)
    types = commas(type_ for _, type_ in program.results)
    names = commas(f"%{buffer.name}.value" for buffer, _ in program.results)
    lines.append(f"return {names} : {types}" if names else "return")
    body = "".join(f"{INDENT}{line}\n" for line in lines)
    return f"func.func {text.symbol(program.symbol)}({args}) -> ({types}) {{\n{body}}}\n"


def _memref(buffer: Buffer) -> str:
    return f"memref<{buffer.size}x{buffer.element}>"


def _flat(buffer: Buffer) -> TensorType:
    return TensorType((buffer.size,), buffer.element)


def _allocation(buffer: Buffer) -> str:
    return f"%{buffer.name} = memref.alloc() : {_memref(buffer)}"


def _release(buffer: Buffer) -> str:
    return f"memref.dealloc %{buffer.name} : {_memref(buffer)}"


def _to_buffer(buffer: Buffer) -> str:
    name = f"%{buffer.name}"
    return f"{name} = bufferization.to_buffer {name}.flat read_only : {_flat(buffer)} to {_memref(buffer)}"


def _table(buffer: Buffer) -> Iterator[str]:
    assert buffer.data is not None
    yield text.op_text(
        Constant((), (Value(f"{buffer.name}.flat", _flat(buffer)),), buffer.data.tobytes())
    )
    yield _to_buffer(buffer)


def _argument(tensor: Tensor) -> Iterator[str]:
    buffer, type_ = tensor
    name, axes = f"%{buffer.name}", list(range(len(type_.shape)))
    if isinstance(type_, ScalarType):
        yield f"{name}.flat = tensor.from_elements {name}.value : {_flat(buffer)}"
    elif axes:
        yield f"{name}.flat = tensor.collapse_shape {name}.value [{axes}] : {type_} into {_flat(buffer)}"
    else:
        yield f"{name}.flat = tensor.expand_shape {name}.value [] output_shape [1] : {type_} into {_flat(buffer)}"
    yield _to_buffer(buffer)


def _result(tensor: Tensor) -> Iterator[str]:
    buffer, type_ = tensor
    name, axes = f"%{buffer.name}", list(range(len(type_.shape)))
    if isinstance(type_, ScalarType):
        yield f"{name}.value = affine.load {name}[0] : {_memref(buffer)}"
        return
    yield f"{name}.flat = bufferization.to_tensor {name} restrict : {_memref(buffer)} to {_flat(buffer)}"
    how = (
        f"expand_shape {name}.flat [{axes}] output_shape {list(type_.shape)}"
        if axes
        else f"collapse_shape {name}.flat []"
    )
    yield f"{name}.value = tensor.{how} : {_flat(buffer)} into {type_}"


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
    """An offset that depends on data is no affine subscript, so it goes through `memref`."""
    if not op.offset.num_symbols:
        return f"affine.{verb} {_subscript(op)}{hint} : {_memref(op.buffer)}"
    offset = f"affine.apply {_applied(op.address)}"
    inner = f"memref.{verb} %{op.buffer.name}[%at.0]{hint} : {_memref(op.buffer)}"
    if not op.results:
        return f"scf.execute_region {{\n  %at.0 = {offset}\n  {inner}\n  scf.yield\n}}"
    type_ = op.result.type
    return f"scf.execute_region -> {type_} {{\n  %at.0 = {offset}\n  %x.0 = {inner}\n  scf.yield %x.0 : {type_}\n}}"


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
    )


def _band(op: AffineParallel, role: str, private: Sequence[Buffer] = ()) -> str:
    head = f"affine.parallel ({commas(op.body.args)}) = ({commas(0 for _ in op.extents)}) to ({commas(op.extents)})"
    opening = "".join(f"\n{INDENT}{_allocation(buffer)}" for buffer in private)
    closing = f"\n{INDENT}".join(map(_release, private))
    return f'{head} {text.region(op.body, closing, opening)} {{role = "{role}"}}'


_SYNTAX: dict[Any, Callable[[Any], str]] = {
    Load: lambda op: _access(op, "load"),
    Store: lambda op: _access(op, f"store {op.operands[0]},"),
    Prefetch: lambda op: _access(op, "prefetch", ", read, locality<3>, data"),
    AffineFor: _for,
    Tasks: lambda op: _band(op, "task", op.private),
    LaneBand: lambda op: _band(op, "lane"),
}
text.SYNTAX.update(_SYNTAX)
