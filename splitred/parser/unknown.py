"""An op in a custom syntax that we do not know: where it ends, what it uses, and its regions.

It ends where, outside all its brackets, the next op, block or alias clearly starts.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from splitred.ir import Value
from splitred.parser.dialects import OPS, SHORT_NAMES
from splitred.parser.lexer import CLOSERS, has_sigil, is_word
from splitred.parser.record import Record
from splitred.parser.types import UNKNOWN

if TYPE_CHECKING:
    from splitred.parser.reader import Reader

_CONNECTIVES = frozenset([",", "=", ":", "->", "=>"])  # no op ends with one of these
_ENDINGS = frozenset([":", "->", "=>", ")", "]", "}", ">"])


def read_unknown(reader: Reader, record: Record) -> None:
    operands: list[Value] = []
    introduced: dict[str, int] = {}  # names that the next region may know as arguments
    brackets: list[int] = []
    has_ending = False  # whether it has had a type, a region or a list; nearly every op ends so
    record.result_types = None
    reader.at += 1
    while brackets or not is_at_end(reader, record, has_ending):
        at, token = reader.at, reader.token
        if token == "{" and _opens_region(reader, at + 1):
            reader.region(record, [(name, UNKNOWN) for name in introduced.values()])
            introduced, has_ending = {}, True
            continue
        if has_sigil(token, "%"):
            value = reader.scope.find(token)
            if value:
                operands.append(value)
            # `%x: type` and `%x = %init` may hide an outer value of another type.
            if "#" not in token and (value is None or reader.tokens[at + 1] in (":", "=")):
                introduced[token] = at
        reader.balance(brackets)
        has_ending = has_ending or (token in _ENDINGS and not brackets)
        reader.at += 1
    record.operands = tuple(operands)


def is_at_end(reader: Reader, record: Record, has_ending: bool) -> bool:
    """Whether the next token belongs to what follows the op."""
    tokens, at = reader.tokens, reader.at
    token = tokens[at]
    if token in ("", "}", "{-#"):
        return True
    if tokens[at - 1] in _CONNECTIVES:
        return False
    if token[0] == "%":
        return _starts_results(reader, at)
    if token[0] == "^":
        return _starts_block(reader)
    if token[0] in "#!":
        return reader.depth == 0 and "." not in token and tokens[at + 1] == "="
    if token == "constant" or not _is_op_name(tokens, at):  # without a result, it is a keyword
        return False
    if has_ending or reader.starts_line(at) or SHORT_NAMES.get(token, token.strip('"')) in OPS:
        return True
    raise reader.error(
        f"cannot tell whether this belongs to the unknown op {record.name} or starts another;"
        " start each op on a new line, or print the file with --mlir-print-op-generic"
    )


def _is_op_name(tokens: list[str], at: int) -> bool:
    token = tokens[at]
    if token[:1] == '"':
        return "." in token and tokens[at + 1] == "("
    is_name = token in SHORT_NAMES or (is_word(token) and "." in token)
    return is_name and tokens[at + 1] not in ("=", ",")


def _starts_results(reader: Reader, at: int) -> bool:
    """`%a, %b:2 = dialect.op`, unlike the `%i = 0 to 4` of a loop."""
    tokens, first = reader.tokens, at
    while tokens[at][:1] == "%":
        end = at + (3 if tokens[at + 1] == ":" and tokens[at + 2].isdigit() else 1)
        if tokens[end] == "=":
            is_short_name = is_word(tokens[end + 1]) and reader.starts_line(first)
            return is_short_name or _is_op_name(tokens, end + 1)
        if tokens[end] != ",":
            break
        at = end + 1
    return False


def _starts_block(reader: Reader) -> bool:
    """`^label(%a: i32):`, unlike the successor `^label(%a : i32)`."""
    start = reader.at
    reader.at += 1
    if reader.token == "(":
        reader.skip_brackets()
    after, reader.at = reader.at, start
    following = reader.tokens[after + 1]
    return reader.tokens[after] == ":" and following not in CLOSERS and following[:1] != "!"


def _opens_region(reader: Reader, at: int) -> bool:
    """Whether braces that start with this token hold ops, unlike `{a = 1}` and `{%size}`."""
    token, following = reader.tokens[at : at + 2]
    if token[:1] == "%":
        end = at
        while reader.tokens[end][:1] == "%" or reader.tokens[end] in (",", ":"):
            end += 2 if reader.tokens[end] == ":" else 1
        return reader.tokens[end] == "=" and reader.tokens[end + 1][:1] != "%"
    if token[:1] == '"':
        return following == "("
    return token[:1] == "^" or (is_word(token) and following not in ("=", ",", ":", "}"))
