"""Types. One that splitred does not model becomes a foreign type that keeps its text."""

from __future__ import annotations

import re
from typing import NamedTuple

from splitred.errors import InvalidProgram
from splitred.ir import ScalarType, TensorType, Type, scalar_type
from splitred.parser.lexer import Cursor, has_sigil, to_integer

# The type of a value that an unknown op defines. Each known op that uses it states the real one.
UNKNOWN = scalar_type("<unknown>")

_KEYWORD = re.compile(r"[su]?i\d{1,8}|index|none|b?f16|t?f32|f64|f80|f128|f[468]E\dM\d\w{0,8}")
_SHAPE = re.compile(r"\s*+(?:(?:\d++|[?*])\s*+x\s*+)*+", re.ASCII)
_SHAPED = ("tensor", "memref")
_BRACKETED = (*_SHAPED, "complex", "vector", "tuple")


class FunctionType(NamedTuple):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]


def starts_type(token: str) -> bool:
    return (
        token.startswith(("!", "tensor<")) or token in _BRACKETED or bool(_KEYWORD.fullmatch(token))
    )


def parse_type(cursor: Cursor) -> Type:
    first = cursor.at
    token = cursor.tokens[first]
    known = cursor.known.get(token)
    if isinstance(known, (ScalarType, TensorType)):
        cursor.at += 1
        return known
    if token == "(":
        parse_function_type(cursor)
        return _foreign(cursor, first)
    if not starts_type(token) or token == "!":
        raise cursor.expected("a type")
    cursor.at += 1
    if token in _BRACKETED or (has_sigil(token, "!") and cursor.token == "<"):
        return _bracketed(cursor, first)
    if token[0] == "!":
        if "." not in token:
            raise cursor.error(f"the type alias {token} is not defined", first)
        return scalar_type(token)
    parsed = _shaped(cursor, first) if token[-1] == ">" else scalar_type(token)
    cursor.known[token] = parsed
    return parsed


def parse_result_types(cursor: Cursor) -> tuple[Type, ...]:
    """What follows an arrow."""
    if cursor.token == "(":
        return tuple(cursor.bracketed("(", parse_type))
    return (parse_type(cursor),)


def parse_optional_results(cursor: Cursor) -> tuple[Type, ...]:
    return parse_result_types(cursor) if cursor.accept("->") else ()


def parse_function_type(cursor: Cursor) -> FunctionType:
    inputs = tuple(cursor.bracketed("(", parse_type))
    cursor.expect("->")
    return FunctionType(inputs, parse_result_types(cursor))


def _bracketed(cursor: Cursor, first: int) -> Type:
    if cursor.token != "<":
        raise cursor.expected("`<`")
    if cursor.tokens[first] == "complex":
        parts = cursor.bracketed("<", parse_type)
        if len(parts) != 1 or str(parts[0]).startswith(_BRACKETED):
            raise cursor.error("a complex type has one integer or float type in it", first)
        return scalar_type(f"complex<{parts[0]}>")
    cursor.skip_brackets()
    if cursor.tokens[first] not in _SHAPED:
        return _foreign(cursor, first)
    text = cursor.text_since(first)
    if text not in cursor.known:
        cursor.known[text] = _shaped(cursor, first)
    known: Type = cursor.known[text]
    return known


def _foreign(cursor: Cursor, first: int) -> ScalarType:
    """Spellings that differ only in spaces and comments give the same type."""
    key = " ".join(["", "".join(cursor.tokens[first : cursor.at])])
    known: ScalarType = cursor.known.setdefault(key, scalar_type(cursor.text_since(first)))
    return known


def _shaped(cursor: Cursor, first: int) -> Type:
    """A tensor or a memref that was just passed. As tokens, `0x4xf32` would be `0x4`, `xf32`."""
    end = cursor.offset
    shape = _SHAPE.match(cursor.text, cursor.text.index("<", cursor.starts[first]) + 1, end)
    assert shape
    inner = cursor.within(shape.end(), end)
    inner.descend()
    element = parse_type(inner)
    is_plain = cursor.tokens[first] != "memref" and inner.token != ","
    if inner.token != ",":
        inner.expect(">")
    extents = [extent.strip() for extent in shape[0].split("x")[:-1]]
    if "*" in extents or isinstance(element, TensorType):
        return _foreign(cursor, first)
    sizes = tuple(to_integer(extent) for extent in extents)
    try:
        if sizes.count(None) != extents.count("?"):
            raise InvalidProgram("an extent does not fit in 63 bits")
        return TensorType(sizes, element, None if is_plain else _foreign(cursor, first).name)
    except InvalidProgram as error:
        error.locate(cursor.place(first))
        raise
