"""`arith.constant` and `complex.constant`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from splitred.errors import InvalidProgram
from splitred.ir import I1, Constant, Op, ScalarType, TensorType, Type
from splitred.ir.types import static_shape
from splitred.parser.attributes import Bracketed, Number, parse_attribute
from splitred.parser.lexer import Cursor
from splitred.parser.literals import dense_data, resource_data, scalar_data
from splitred.parser.record import OpDef, Record
from splitred.parser.types import parse_type

if TYPE_CHECKING:
    from splitred.parser.reader import Reader


def type_of(value: object) -> Type | None:
    if isinstance(value, bool):
        return I1
    return value.type if isinstance(value, Number | Bracketed) else None


def _constant_syntax(reader: Reader, record: Record) -> None:
    reader.attributes(record)
    first = reader.at
    value = record.attributes["value"] = parse_attribute(reader)
    type_ = type_of(value)
    if type_ is None:
        raise reader.error("expected a number or dense elements, with a type", first)
    record.result_types = (type_,)


def _constant(reader: Reader, record: Record) -> list[Op] | None:
    record.require_counts(0, 1)
    value, type_ = record.attributes.get("value"), record.results[0].type
    if type_of(value) != type_:
        raise record.fault(f"needs a value of its result's type, {type_}")
    if isinstance(value, Bracketed):
        return _elements(reader, record, value)
    if not isinstance(type_, ScalarType) or type_.kind == "complex":
        raise record.fault(f"of type {type_} cannot be written as one number")
    literal = value.literal if isinstance(value, Number) else str(value).lower()
    return [Constant((), record.results, scalar_data(literal, type_))]


def _elements(reader: Reader, record: Record, value: Bracketed) -> list[Op] | None:
    type_ = record.results[0].type
    shape = static_shape(type_)
    if value.name not in ("dense", "dense_resource"):
        return None
    if shape is None or not isinstance(type_, TensorType):
        raise record.fault(f"of dense elements needs a tensor of static shape, not {type_}")
    try:
        resource = _resource_key(value.tokens) if value.name == "dense_resource" else None
        # Many ops can name one resource or one alias; its data is decoded and held once.
        key = (resource, type_) if resource else value.place and value.place.offset
        if key not in reader.constant_data:
            if resource is None:
                reader.constant_data[key] = dense_data(value.tokens, shape, type_.element)
            elif string := reader.resources.get(resource):
                reader.constant_data[key] = resource_data(string, shape, type_.element)
        return [Constant((), record.results, reader.constant_data.get(key), resource)]
    except InvalidProgram as error:
        if type_.element.saturates:  # IREE packs several into a byte
            return None
        raise InvalidProgram(error.message, value.place) from None


def _resource_key(tokens: list[str]) -> str:
    if len(tokens) != 1:
        raise InvalidProgram("dense_resource<> should hold the name of one resource")
    return Cursor("", tokens[0]).string() if tokens[0][0] == '"' else tokens[0]


def _complex_syntax(reader: Reader, record: Record) -> None:
    record.attributes["value"] = parse_attribute(reader)
    reader.attributes(record)
    reader.expect(":")
    record.result_types = (parse_type(reader),)


def _complex(_: Reader, record: Record) -> list[Op]:
    record.require_counts(0, 1)
    type_, parts = record.results[0].type, record.items("value", Number, "two numbers")
    part = type_.element.part
    if isinstance(type_, TensorType) or part is type_ or [p.type for p in parts] != [part, part]:
        raise record.fault(f"needs the two parts of a complex number, to give {type_}")
    return [Constant((), record.results, b"".join(scalar_data(p.literal, part) for p in parts))]


OPS = {
    "arith.constant": OpDef(_constant_syntax, _constant),
    "complex.constant": OpDef(_complex_syntax, _complex),
}
