"""Constant globals, and the ops between tensors and IREE's buffer views."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from splitred.ir import INDEX, Block, Call, Function, Op, ScalarType, TensorType, Type, Value
from splitred.ir.abi import BUFFER_VIEW, DIM, EXPORT, IMPORT
from splitred.ir.control_ops import ViewOp
from splitred.ir.core import require_indices, require_tensor, require_types
from splitred.parser.attributes import SymbolRef, parse_attribute
from splitred.parser.dialects import constants
from splitred.parser.formats import Found, form
from splitred.parser.record import OpDef, Record
from splitred.parser.types import parse_type

if TYPE_CHECKING:
    from splitred.parser.reader import Reader


def _global_name(reader: Reader, record: Record) -> None:
    """A `mutable` one is not modelled."""
    if reader.token in ("public", "private", "nested"):
        reader.take()
    record.attributes["sym_name"] = reader.symbol()


def _util_global_syntax(reader: Reader, record: Record) -> None:
    _global_name(reader, record)
    reader.attributes(record)
    if reader.accept(":"):
        record.attributes["type"] = parse_type(reader)
    reader.expect("=")
    record.attributes["initial_value"] = value = parse_attribute(reader)
    record.attributes.setdefault("type", constants.type_of(value))


def _ml_global_syntax(reader: Reader, record: Record) -> None:
    _global_name(reader, record)
    reader.expect("(")
    record.attributes["value"] = parse_attribute(reader)
    reader.expect(")")
    reader.expect(":")
    record.attributes["type"] = parse_type(reader)
    reader.attributes(record)


def _global(reader: Reader, record: Record) -> list[Op] | None:
    """A function that gives the value, since a load may come first in the text."""
    record.require_counts(0, 0)
    given, symbol = record.attributes, record.attribute("sym_name", str, "a name")
    if "is_mutable" in given or not isinstance(type_ := given.get("type"), ScalarType | TensorType):
        return None
    value = {"value": given.get("initial_value", given.get("value"))}
    constant = replace(
        record, results=reader.builder(record).values("global", [type_]), attributes=value
    )
    if not (ops := reader.build(constants.OPS["arith.constant"], constant)):
        return None
    body = Block((), (replace(ops[0], place=record.place),), constant.results)
    return [Function((), (), symbol, False, record.name, regions=(body,))]


def _symbol(reader: Reader, record: Record, _: Found) -> None:
    record.attributes["global"] = SymbolRef(reader.symbol())


def _load(_: Reader, record: Record) -> list[Op]:
    record.require_counts(0, 1)
    return [
        Call(
            (), record.results, record.attribute("global", SymbolRef, "a symbol").name, record.name
        )
    ]


def _transfer_syntax(reader: Reader, record: Record) -> None:
    """Only the first operand is kept. The others are a device, a fence and the dynamic extents."""
    for keyword in ("on", "wait"):
        if reader.accept(keyword):
            reader.skip_brackets()
    reader.accept("=>")
    reader.accept("consume")
    name = reader.name()
    if reader.token[:1] == '"':
        reader.string()
    reader.expect(":")
    source = _encoded_type(reader, record, "source_encoding")
    reader.expect("->")
    record.result_types = (_encoded_type(reader, record, "target_encoding"),)
    record.operands = (reader.use(name, source),)
    if reader.accept("attributes"):
        reader.attributes(record)


def _encoded_type(reader: Reader, record: Record, attribute: str) -> Type:
    """`tensor<?xui8> as tensor<?xi8>{%n}`, where the first is what the caller sees."""
    type_ = record.attributes[attribute] = parse_type(reader)
    if reader.accept("as"):
        type_ = parse_type(reader)
    if reader.token == "{":
        reader.skip_brackets()
    return type_


def _transfer(_: Reader, record: Record) -> list[Op] | None:
    record.require_counts(None, 1)
    ends = record.operands[:1], record.results
    view, inner = ends if record.name == IMPORT else ends[::-1]
    require_types("the buffer view", view, [BUFFER_VIEW])
    tensor = require_tensor("the tensor", inner)
    seen = record.attributes.get("target_encoding" if record.name == IMPORT else "source_encoding")
    if not tensor.is_modelled or re.sub(r"[su](?=i\d+>)", "", str(seen or tensor)) != str(tensor):
        return None
    return [ViewOp(record.operands[:1], record.results, record.name)]


def _dim(reader: Reader, record: Record) -> list[Op]:
    require_types("the buffer view", record.operands, [BUFFER_VIEW])
    require_indices("the extent", record.results, 1)
    operands: tuple[Value, ...] = (
        *record.operands,
        (b := reader.builder(record)).index(record.integer("index")),
    )
    return [*b.ops, ViewOp(operands, record.results, record.name)]


_LOAD = form("?immutable symbol attrs : type attrs", lambda t: ([], [t]), symbol=_symbol)
_DIM = form("< % : type > [ $index ] : index", lambda t: ([t], [INDEX]))
OPS = {
    "util.global": OpDef(_util_global_syntax, _global, varies=True),
    "ml_program.global": OpDef(_ml_global_syntax, _global, varies=True),
    **dict.fromkeys(
        ("util.global.load", "ml_program.global_load", "ml_program.global_load_const"),
        OpDef(_LOAD, _load, varies=True),
    ),
    **dict.fromkeys(
        (IMPORT, EXPORT), OpDef(_transfer_syntax, _transfer, takes_any_type=True, varies=True)
    ),
    DIM: OpDef(_DIM, _dim, takes_any_type=True, varies=True),
}
