"""The handles of a transform script: sets of a program's ops, and how a match finds them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from splitred.errors import InvalidProgram
from splitred.ir import Block, Function, GenericOp, Op, Opaque, Program, Value
from splitred.ir.core import IMPLIED
from splitred.ir.printer import op_name
from splitred.ir.program import MODULE
from splitred.ir.traversal import walk
from splitred.parser.attributes import Bracketed, Number, parse_attribute, parse_dictionary
from splitred.parser.dialects import SHORT_NAMES
from splitred.parser.lexer import CLOSERS, Cursor
from splitred.split.rereading import Aliases, cursor_over
from splitred.split.script_syntax import MatchStep

# A rewrite rebuilds the ops around it, so an op is known by its place, and its results or operands.
Key = tuple[int | None, tuple[Value, ...]]
Handle = frozenset[Key]

ROOT = Handle([(None, ())])
_NAME = re.compile(r"[\w$.]+")


def root_of(program: Program) -> Block:
    """MLIR wraps a file in a module, which a script can match."""
    return Block((), (Opaque((), (), MODULE, regions=(program.top,)),), ())


def key_of(op: Op) -> Key:
    return op.place.offset if op.place else None, op.results or op.operands


def within(block: Block, handle: Handle) -> Iterator[Op]:
    """The handle's ops and all those nested in them, as far as the text shows them."""
    for op in block.ops:
        if key_of(op) in handle:
            yield from (inner for inner in walk([op]) if inner.spelling != IMPLIED)
        else:
            for region in op.regions:
                yield from within(region, handle)


def written_name(op: Op) -> str:
    """As written, since an op such as `linalg.softmax` is modelled by others."""
    written = op.spelling and op.place and _NAME.search(op.place.text, op.place.offset)
    return SHORT_NAMES.get(written[0], written[0]) if written else op_name(op)


def is_linalg(op: Op) -> bool:
    return (
        isinstance(op, GenericOp) and op.name.startswith("linalg.") and op.name == written_name(op)
    )


def matches(op: Op, step: MatchStep, aliases: Aliases) -> bool:
    if step.names is not None and written_name(op) not in step.names:
        return False
    if step.linalg_only and not is_linalg(op):
        return False
    own = _attributes(op, aliases) if step.attributes else {}
    return all(
        name in own and _meaning(own[name]) == _meaning(value)
        for name, value in step.attributes.items()
    )


def _attributes(op: Op, aliases: Aliases) -> dict[str, object]:
    if not isinstance(op, GenericOp):
        found = _dictionaries(cursor_over(" ".join(op.spelling or ()), aliases))
        return found | ({"sym_name": op.symbol} if isinstance(op, Function) else {})
    found = {name: parse_attribute(cursor_over(text, aliases)) for name, text in op.attributes}
    if op.name == "linalg.generic":
        kinds = [Bracketed("#linalg.iterator_type", [kind]) for kind in op.iterator_types]
        found["iterator_types"] = tuple(kinds)
    return found


def _dictionaries(cursor: Cursor) -> dict[str, object]:
    """The entries of each `{a = 1}` and `<{a = 1}>` outside the op's other brackets."""
    found: dict[str, object] = {}
    while cursor.token:
        start = cursor.at
        if cursor.token == "{":
            try:
                found |= parse_dictionary(cursor)
                continue
            except InvalidProgram:  # these braces hold a region
                cursor.at, cursor.depth = start, 0
        if cursor.token in CLOSERS and cursor.token != "<":
            cursor.skip_brackets()
        else:
            cursor.take()
    return found


def _meaning(attribute: object) -> object:
    """Equal for two spellings of one attribute, such as `1.0` and `1.000000e+00`."""
    match attribute:
        case Number(literal, type_):
            return float(literal) if "." in literal else literal.lower(), type_
        case Bracketed(name, tokens, type_):
            return name, tokens, type_
        case tuple():
            return list(map(_meaning, attribute))
        case dict():
            return {name: _meaning(value) for name, value in attribute.items()}
    return attribute
