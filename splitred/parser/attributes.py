"""Attributes, as plain Python values.

    unit  None            true, false  bool     "text"  str      [a, b], array<i64: 1>  tuple
    {a = b}  dict         affine_map<>  AffineMap       a type  Type or FunctionType

The others are the classes below. Their contents are decoded only by an op that needs them.
"""

from __future__ import annotations

from dataclasses import dataclass

from splitred.errors import Place
from splitred.ir import F64, I64, Type
from splitred.parser.affine import parse_map_attribute
from splitred.parser.lexer import Cursor, has_sigil, is_word
from splitred.parser.types import parse_function_type, parse_type, starts_type

_KEYWORDS = {"true": True, "false": False, "unit": None}
_ELEMENTS = ("dense", "dense_resource", "sparse")
_BUILTIN = (*_ELEMENTS, "affine_set", "strided", "distinct", "loc")


@dataclass(frozen=True, slots=True)
class Number:
    """`-1.5 : f32`. The type decides what a hexadecimal literal means."""

    literal: str
    type: Type


@dataclass(frozen=True, slots=True)
class SymbolRef:
    name: str  # of a nested reference, the parts with `::` between them


@dataclass(frozen=True, slots=True)
class Bracketed:
    """`dense<[1, 2]> : tensor<2xi8>`, `#arith.fastmath<nnan>`, and all others of that form."""

    name: str
    tokens: list[str]  # inside the brackets
    type: Type | None = None
    place: Place | None = None


def parse_attribute(cursor: Cursor) -> object:
    token = cursor.tokens[cursor.at]
    first = token[:1]
    if first == "#" and token in cursor.known:
        return cursor.known[cursor.take()]
    if first == '"':
        text = cursor.string()
        _optional_type(cursor)
        return text
    if first == "[":
        return tuple(cursor.bracketed("[", parse_attribute))
    if first == "-" or first.isdigit():
        literal = _literal(cursor)
        return Number(literal, _optional_type(cursor) or (F64 if "." in literal else I64))
    if token.startswith("affine_map"):
        return parse_map_attribute(cursor)
    if token in _BUILTIN or has_sigil(token, "#"):
        return _bracketed(cursor)
    if token in _KEYWORDS:
        return _KEYWORDS[cursor.take()]
    if token == "array":
        return _array(cursor)
    if token == "{":
        return parse_dictionary(cursor)
    if first == "@":
        return _symbol(cursor)
    if token == "(":
        return parse_function_type(cursor)
    if starts_type(token):
        return parse_type(cursor)
    raise cursor.expected("an attribute")


def parse_dictionary(
    cursor: Cursor, texts: dict[str, str] | None = None, opener: str = "{"
) -> dict[str, object]:
    """`{a = 1, b}`. `texts` learns how each value is spelt."""
    entries: dict[str, object] = {}

    def entry(_: Cursor) -> None:
        at = cursor.at
        key = cursor.string() if cursor.token[:1] == '"' else cursor.word("an attribute's name")
        if key in entries:
            raise cursor.error(f"the attribute `{key}` is given twice", at)
        has_value = cursor.accept("=")
        entries[key] = parse_attribute(cursor) if has_value else None
        if texts is not None:
            texts[key] = cursor.text_since(at + 2) if has_value else "unit"

    cursor.bracketed(opener, entry)
    return entries


def _optional_type(cursor: Cursor) -> Type | None:
    return parse_type(cursor) if cursor.accept(":") else None


def _literal(cursor: Cursor) -> str:
    sign = "-" if cursor.accept("-") else ""
    if not cursor.token[:1].isdigit():
        raise cursor.expected("a number")
    return sign + cursor.take()


def _symbol(cursor: Cursor) -> SymbolRef:
    parts = [cursor.symbol()]
    while cursor.token == cursor.tokens[cursor.at + 1] == ":":
        cursor.at += 2
        parts.append(cursor.symbol())
    return SymbolRef("::".join(parts))


def _array(cursor: Cursor) -> tuple[object, ...]:
    cursor.expect("array")
    cursor.expect("<")
    type_ = parse_type(cursor)

    def element(_: Cursor) -> object:
        if cursor.token in ("true", "false"):
            return _KEYWORDS[cursor.take()]
        return Number(_literal(cursor), type_)

    elements = cursor.separated(element) if cursor.accept(":") else []
    cursor.expect(">")
    return tuple(elements)


def _bracketed(cursor: Cursor) -> Bracketed:
    first = cursor.at
    name = cursor.take()
    if name == "distinct":
        cursor.skip_brackets()
    opener, start = "(" if name == "loc" else "<", cursor.at
    if cursor.token == opener:
        cursor.skip_brackets()
    elif name in _BUILTIN:
        raise cursor.expected(f"`{opener}`")
    elif "." not in name:
        raise cursor.error(f"the attribute alias {name} is not defined", first)
    tokens = cursor.tokens[start + 1 : cursor.at - 1]
    if name in _ELEMENTS:
        cursor.expect(":")
        return Bracketed(name, tokens, parse_type(cursor), cursor.place(first))
    if name[0] == "#" and "." not in name and tokens[1:2] == ["<"] and is_word(tokens[0]):
        name, tokens = (
            f"{name}.{tokens[0]}",
            tokens[2:-1],
        )  # the long form, `#arith<fastmath<nnan>>`
    return Bracketed(name, tokens, _optional_type(cursor) if name[0] == "#" else None)
