"""Ops to MLIR text. An op that still has its spelling is printed exactly as it was read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from splitred.affine import AffineMap
from splitred.float_mode import ieee_mode
from splitred.ir.arithmetic import to_bits, unsigned
from splitred.ir.control_ops import Call, For, Function, If, Opaque, ViewOp, While
from splitred.ir.core import IMPLIED, Block, Op
from splitred.ir.generic import GenericOp
from splitred.ir.scalar_ops import FLAG_NAMES, AffineApply, Assert, Constant, LoopIndex, ScalarOp
from splitred.ir.signatures import FLOAT_TEST
from splitred.ir.tensor_ops import (
    Cast,
    CollapseShape,
    Empty,
    ExpandShape,
    Extent,
    Extract,
    ExtractSlice,
    Groups,
    Insert,
    InsertSlice,
    SliceOp,
)
from splitred.ir.types import I1, INDEX, Array, ScalarType, TensorType, Value, integer_type

INDENT = "  "


def print_ops(ops: Iterable[Op], indent: str = "") -> Iterator[str]:
    """Pieces of text. Each op brings the line break before it."""
    for op in ops:
        if op.spelling == IMPLIED:
            if isinstance(op, For):  # an inner loop of scf.forall holds ops that the text shows
                shown = (x for x in op.body.ops if x.place is not op.place or x.spelling == IMPLIED)
                yield from print_ops(shown, indent)
            continue
        lead = f"\n{indent}" if op.lead is None else op.lead
        if "\n" in lead:
            indent = lead.rpartition("\n")[2]
        yield lead
        if op.spelling is None:
            yield op_text(op).replace("\n", f"\n{indent}")
            continue
        yield op.spelling[0]
        for block, piece in zip(op.regions, op.spelling[1:]):
            yield from print_ops(block.ops, indent + INDENT)
            yield piece


def op_text(op: Op) -> str:
    return _definitions(op.results) + SYNTAX[type(op)](op)


def op_name(op: Op) -> str:
    """As MLIR names it, for messages and for matching."""
    if isinstance(op, ScalarOp | GenericOp | Opaque | Function | Call):
        return op.name
    return SYNTAX[type(op)](op).split()[0].split("(")[0]


def commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def quoted(text: str) -> str:
    plain = range(0x20, 0x7F)
    data = text.encode(errors="replace")
    return '"{}"'.format(
        "".join(chr(b) if b in plain and b not in b'"\\' else f"\\{b:02X}" for b in data)
    )


def literal(element: Array, type_: ScalarType) -> str:
    """A scalar, as text that MLIR reads back to the same bits."""
    if type_.is_integer:
        return str(element.item()).lower()
    with ieee_mode():
        return _float_literal(element, type_)


def _float_literal(element: Array, type_: ScalarType) -> str:
    number = float(element)
    if not np.isfinite(number):
        bits = unsigned(to_bits(element, type_), integer_type(type_.bits))
        return f"0x{int(bits):0{type_.bits // 4}X}"
    # MLIR reads a double first, so the short form is right only if that double rounds back.
    short = np.format_float_scientific(np.float32(number) if type_.bits < 64 else number, trim="0")
    exact = type_.bits == 64 or np.float32(float(short)) == number
    return short if exact else np.format_float_scientific(number, trim="0")


def _definitions(results: Sequence[Value]) -> str:
    groups = groupby(results, lambda value: value.name.partition("#")[:2])
    names = [
        f"%{stem}:{len(list(group))}" if mark else f"%{stem}" for (stem, mark), group in groups
    ]
    return f"{commas(names)} = " if names else ""


def _types(values: Iterable[Value]) -> str:
    return commas(value.type for value in values)


def _typed(values: Sequence[Value]) -> str:
    return f"{commas(values)} : {_types(values)}"


def _arguments(values: Iterable[Value]) -> str:
    return commas(f"{value}: {value.type}" for value in values)


def _arrow(values: Sequence[Value]) -> str:
    return f" -> {values[0].type}" if len(values) == 1 else f" -> ({_types(values)})"


def symbol(name: str) -> str:
    return f"@{name}" if name.isascii() and name.isidentifier() else f"@{quoted(name)}"


def _map(indexing: AffineMap) -> str:
    return f"affine_map<{indexing}>"


def region(block: Block, terminator: str, label: str = "") -> str:
    last = f"{terminator} {_typed(block.yields)}" if block.yields else terminator
    closing = f"\n{INDENT}{last}" if last else ""
    return f"{{{label}{''.join(print_ops(block.ops, INDENT))}{closing}\n}}"


def _flags(op: ScalarOp) -> str:
    kind = op.definition.flags
    names = [name for name in FLAG_NAMES[kind] if name in op.flags]
    if not names or kind == "exact":
        return " exact" if names else ""
    listed = "fast" if len(names) == len(FLAG_NAMES["fastmath"]) else ",".join(names)
    if op.definition.signature is FLOAT_TEST:  # `math.isnan` and its kin have no short syntax
        return f" {{{kind} = #arith.{kind}<{listed}>}}"
    return f" {kind}<{listed}>"


def _scalar(op: ScalarOp) -> str:
    types = {
        "operand": op.operands[-1].type,
        "result": op.result.type,
        "operands": _types(op.operands),
        "cast": f"{_types(op.operands)} to {op.result.type}",
    }[op.definition.signature.syntax]
    operands = commas([op.predicate, *op.operands] if op.predicate else op.operands)
    if op.name == "math.clampf":
        operands = "{} to [{}, {}]".format(*op.operands)
    return f"{op.name} {operands}{_flags(op)} : {types}"


def _constant(op: Constant) -> str:
    type_ = op.result.type
    element = type_.element
    if op.data is None:
        return f"arith.constant dense_resource<{op.resource}> : {type_}"
    if not op.is_splat:
        return f"arith.constant dense<{_dense(op)}> : {type_}"
    parts = [literal(part, element.part) for part in op.elements.view(element.part.dtype)]
    if isinstance(type_, TensorType):
        splat = f"({commas(parts)})" if element.kind == "complex" else parts[0]
        return f"arith.constant dense<{splat}> : {type_}"
    if element.kind == "complex":
        return f"complex.constant [{commas(f'{p} : {element.part}' for p in parts)}] : {type_}"
    return f"arith.constant {parts[0]}" + ("" if type_ is I1 else f" : {type_}")


def _dense(op: Constant) -> str:
    element = op.result.type.element
    if not op.elements.size:
        return ""
    if (
        element.is_integer and element.bits != 8 * element.dtype.itemsize
    ):  # MLIR's raw layout differs from NumPy's
        return str(op.array.tolist()).lower()
    return f'"0x{op.elements.tobytes().hex().upper()}"'


def _generic(op: GenericOp) -> str:
    ins = f"ins({_typed(op.inputs)}) " if op.inputs else ""
    operands = f"{ins}outs({_typed(op.inits)})"
    results = _arrow(op.results) if op.results else ""
    if op.name == "linalg.fill" and op.body.yields == op.body.args[:1] and op.inputs:
        return f"linalg.fill {operands}{results}"
    body = region(op.body, "linalg.yield", f"\n^bb0({_arguments(op.body.args)}):")
    maps = f",\n{INDENT * 2}{' ' * len('indexing_maps = [')}".join(map(_map, op.indexing_maps))
    return (
        f"linalg.generic {{\n{INDENT * 2}indexing_maps = [{maps}],"
        f"\n{INDENT * 2}iterator_types = [{commas(map(quoted, op.iterator_types))}]}}"
        f"\n{INDENT * 2}{operands} {body}{results}"
    )


def _apply(op: AffineApply) -> str:
    dims, symbols = op.operands[: op.map.num_dims], op.operands[op.map.num_dims :]
    brackets = f"[{commas(symbols)}]" if symbols else ""
    return f"affine.{op.kind} {_map(op.map)}({commas(dims)}){brackets}"


def _window(op: SliceOp) -> str:
    return " ".join(f"[{commas(part)}]" for part in op.window)


def _groups(groups: Groups) -> str:
    return str(list(map(list, groups)))


def _conversion(op: Op, word: str) -> str:
    return f": {op.operands[0].type} {word} {op.result.type}"


def _for(op: For) -> str:
    counter, *carried = op.body.args
    pairs = commas(f"{arg} = {init}" for arg, init in zip(carried, op.inits))
    state = f" iter_args({pairs}) -> ({_types(carried)})" if carried else ""
    width = "" if counter.type is INDEX else f" : {counter.type}"
    bounds = "{} to {} step {}".format(*op.operands[:3])
    head = f"scf.for{' unsigned' * op.is_unsigned} {counter} = {bounds}{state}{width}"
    return f"{head} {region(op.body, 'scf.yield')}"


def _while(op: While) -> str:
    before, after = op.regions
    pairs = commas(f"{arg} = {init}" for arg, init in zip(before.args, op.operands))
    test = region(Block((), before.ops, before.yields[1:]), f"scf.condition({before.yields[0]})")
    body = region(after, "scf.yield", f"\n^bb0({_arguments(after.args)}):")
    return f"scf.while ({pairs}) : ({_types(op.operands)}){_arrow(op.results)} {test} do {body}"


def _call(op: Call) -> str:
    if not op.name.endswith(".call"):
        return f"{op.name} {symbol(op.callee)} : {op.result.type}"
    signature = f"({_types(op.operands)}){_arrow(op.results)}"
    return f"{op.name} {symbol(op.callee)}({commas(op.operands)}) : {signature}"


def _if(op: If) -> str:
    results = f" -> ({_types(op.results)})" if op.results else ""
    branches = " else ".join(region(branch, "scf.yield") for branch in op.regions)
    return f"scf.if {op.operands[0]}{results} {branches}"


def _function(op: Function) -> str:
    head = f"{'' if op.is_public else 'private '}{symbol(op.symbol)}({_arguments(op.body.args)})"
    name, last = ("util.func", "util.return") if op.name == "util.func" else ("func.func", "return")
    return f"{name} {head}{_arrow(op.body.yields)} {region(op.body, last)}"


# The loop layer adds its own ops.
SYNTAX: dict[type[Op], Callable[[Any], str]] = {
    ScalarOp: _scalar,
    Constant: _constant,
    GenericOp: _generic,
    AffineApply: _apply,
    For: _for,
    While: _while,
    If: _if,
    Function: _function,
    **dict.fromkeys((Opaque, ViewOp), lambda op: "".join(print_ops([op])).strip()),
    LoopIndex: lambda op: f"linalg.index {op.dim} : index",
    Assert: lambda op: f"cf.assert {op.operands[0]}, {quoted(op.message)}",
    Call: _call,
    Empty: lambda op: (
        f"{'bufferization.alloc_tensor' if op.alloc else 'tensor.empty'}({commas(op.operands)})"
        f" : {op.result.type}"
    ),
    Extent: lambda op: f"tensor.dim {commas(op.operands)} : {op.operands[0].type}",
    Cast: lambda op: f"tensor.cast {op.operands[0]} {_conversion(op, 'to')}",
    Extract: lambda op: (
        f"tensor.extract {op.operands[0]}[{commas(op.operands[1:])}] : {op.operands[0].type}"
    ),
    Insert: lambda op: (
        f"tensor.insert {op.operands[0]} into {op.operands[1]}[{commas(op.operands[2:])}]"
        f" : {op.result.type}"
    ),
    ExtractSlice: lambda op: (
        f"tensor.extract_slice {op.operands[0]}{_window(op)} {_conversion(op, 'to')}"
    ),
    InsertSlice: lambda op: (
        f"tensor.insert_slice {op.operands[0]} into {op.operands[1]}{_window(op)}"
        f" {_conversion(op, 'into')}"
    ),
    ExpandShape: lambda op: (
        f"tensor.expand_shape {op.operands[0]} {_groups(op.groups)}"
        f" output_shape [{commas(op.sizes)}] {_conversion(op, 'into')}"
    ),
    CollapseShape: lambda op: (
        f"tensor.collapse_shape {op.operands[0]} {_groups(op.groups)} {_conversion(op, 'into')}"
    ),
}
