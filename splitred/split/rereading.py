"""Reading again the text that the parser carried, with the meanings of the file's aliases."""

from __future__ import annotations

from typing import Any

from splitred.ir import Block, Op, Opaque
from splitred.parser.attributes import parse_attribute
from splitred.parser.lexer import Cursor
from splitred.parser.types import parse_type

Aliases = dict[str, Any]


def aliases_of(top: Block) -> Aliases:
    aliases: Aliases = {}
    for op in top.ops:
        if isinstance(op, Opaque) and op.name[:1] in ("#", "!"):
            cursor = reread(op, aliases)
            cursor.expect("=")
            aliases[op.name] = (parse_attribute if op.name[0] == "#" else parse_type)(cursor)
    return aliases


def reread(op: Op, aliases: Aliases) -> Cursor:
    """A cursor after the op's name, in the file itself, so that errors have their true place."""
    assert op.place and op.spelling
    text, head = op.place.text, op.spelling[0]
    start = text.rindex(head, 0, op.place.offset + len(head))
    cursor = Cursor(op.place.file, text, op.place.offset, start + len(head))
    cursor.known, cursor.at = aliases, 1
    return cursor


def cursor_over(text: str, aliases: Aliases) -> Cursor:
    cursor = Cursor("<attribute>", text)
    cursor.known = aliases
    return cursor
