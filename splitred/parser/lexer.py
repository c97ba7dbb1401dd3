"""Text to tokens, and a cursor over them.

A token is a plain string, whose first character tells its kind. The empty one ends the text.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable
from itertools import accumulate, islice
from typing import Any, TypeVar

from splitred.errors import InvalidProgram, Place
from splitred.limits import MAX_NESTING

T = TypeVar("T")

_SUFFIX = r"(?:\d++|[A-Za-z$._-][\w$.-]*+)"
_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
# Every repetition is possessive, so nothing backtracks. Ordinary tensor types and affine maps
# are one token each: a file repeats a few of them, and each is parsed once.
_TOKEN = re.compile(
    rf"""
    ((?:\s++|//[^\n\r]*+)*+)
    (?: ( [,:()\[\]<>}}] | =>?
        | %{_SUFFIX}(?:\#\d++)?
        | tensor<(?:(?:\d++|\?)x)*+[A-Za-z]\w*+>
        | affine_map<[\w ,()\[\]]*+->[\w ,()\[\]+*-]*+(?<!-)>
        | [A-Za-z_][\w$.]*+
        | 0x[0-9A-Fa-f]++ | \d++(?:\.\d*+(?:[eE][+-]?\d++)?)?
        | -> | \{{-\# | \#-\}}
        | [\#!^]{_SUFFIX}
        | @?{_STRING} | @[A-Za-z_][\w$.]*+
        | [!\#-~]
        )
      | (?s:.*+)  # nothing follows a character that starts no token
    )""",
    re.VERBOSE | re.ASCII,
)
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_MAX_DIGITS = 1000  # Python's `int` is quadratic, and raises a few thousand digits later
LOOKAHEAD = 4  # tokens that can be indexed past any real one
CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">", "{-#": "#-}"}
_BRACKETS = frozenset([*CLOSERS, *CLOSERS.values(), ""])


def is_word(token: str) -> bool:
    return (token[:1].isalpha() or token[:1] == "_") and token[-1] != ">"


def has_sigil(token: str, sigil: str) -> bool:
    """Whether it is a `%value`, a `^label`, an `@symbol`, a `#name`, a `!name` or a string."""
    return token[:1] == sigil and len(token) > 1 and token != "#-}"


def shorten(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


def to_integer(digits: str) -> int | None:
    """The value of an unsigned decimal or hexadecimal token."""
    if len(digits) > _MAX_DIGITS:
        return None
    if digits.isdigit():
        return int(digits)
    return int(digits, 16) if digits.startswith("0x") else None


class Cursor:
    """A position `at` among the tokens of `text[start:end]`."""

    def __init__(self, file: str, text: str, start: int = 0, end: int | None = None) -> None:
        self.file, self.text = file, text
        self.at = 0
        self.depth = 0
        self.known: dict[str, Any] = {}  # the meaning of each alias, and of tokens parsed before

        part = text[start:end]
        pieces = _TOKEN.split(part)  # for each token: nothing, the space before it, and itself
        del pieces[pieces.index(None) :], pieces[::3]
        offsets = accumulate(map(len, pieces), initial=start)
        self.starts = array("q", islice(offsets, 1, None, 2))
        self.tokens: list[str] = pieces[1::2] + [""] * (LOOKAHEAD + 1)
        stop = self.starts[-1]
        self.starts.extend([stop] * LOOKAHEAD)
        if stop < start + len(part):
            what = text[stop]
            problem = (
                "this string does not end" if what == '"' else f"unexpected character {what!a}"
            )
            raise InvalidProgram(problem, Place(file, text, stop))

    def within(self, start: int, end: int) -> Cursor:
        """A cursor over a part of the text that needs other tokens than it got."""
        inner = Cursor(self.file, self.text, start, end)
        inner.depth, inner.known = self.depth, self.known
        return inner

    @property
    def token(self) -> str:
        return self.tokens[self.at]

    @property
    def offset(self) -> int:
        """Where the last token that was taken ends."""
        return self.starts[self.at - 1] + len(self.tokens[self.at - 1])

    def text_since(self, first: int) -> str:
        return self.text[self.starts[first] : self.offset]

    def starts_line(self, at: int) -> bool:
        return self.text.find("\n", self.starts[at - 1], self.starts[at]) >= 0

    def place(self, at: int | None = None) -> Place:
        return Place(self.file, self.text, self.starts[self.at if at is None else at])

    def error(self, message: str, at: int | None = None) -> InvalidProgram:
        return InvalidProgram(message, self.place(at))

    def expected(self, what: str) -> InvalidProgram:
        found = f"`{shorten(self.token)}`" if self.token else "the end of the text"
        return self.error(f"expected {what}, not {found}")

    def accept(self, token: str) -> bool:
        if self.tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def expect(self, token: str) -> None:
        if self.tokens[self.at] != token:
            raise self.expected(f"`{token}`" if token else "nothing more")
        self.at += 1

    def take(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1]

    def word(self, what: str) -> str:
        if not is_word(self.token):
            raise self.expected(what)
        return self.take()

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        value = to_integer(self.token)
        if value is None or value > (1 << 63) - (sign > 0):
            raise self.expected("an integer of at most 64 bits")
        self.at += 1
        return sign * value

    def string(self, sigil: str = "") -> str:
        if not self.token.startswith(f'{sigil}"'):
            raise self.expected("a string")
        body = self.take()[len(sigil) + 1 : -1]
        if "\\" not in body:
            return body
        try:
            data = _ESCAPE.sub(_unescape, body.encode(errors="replace"))
        except KeyError:
            raise self.error("this string has an unknown escape", self.at - 1) from None
        return data.decode(errors="replace")

    def symbol(self) -> str:
        if not has_sigil(self.token, "@"):
            raise self.expected("a symbol, such as `@main`")
        return self.string("@") if self.token[1] == '"' else self.take()[1:]

    def separated(self, item: Callable[[Any], T]) -> list[T]:
        """One or more items with commas between them. `item` takes this cursor."""
        items = [item(self)]
        while self.tokens[self.at] == ",":
            self.at += 1
            items.append(item(self))
        return items

    def bracketed(self, opener: str, item: Callable[[Any], T]) -> list[T]:
        """Any number of items in brackets."""
        self.expect(opener)
        self.descend()
        closer = CLOSERS[opener]
        items = [] if self.tokens[self.at] == closer else self.separated(item)
        self.expect(closer)
        self.depth -= 1
        return items

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(f"nesting is limited to {MAX_NESTING} levels")

    def skip_brackets(self) -> None:
        """Go past the bracket that is next, and all that it holds."""
        tokens, pending = self.tokens, list[int]()
        if self.token not in CLOSERS:
            raise self.expected("a bracket")
        while True:
            if tokens[self.at] in _BRACKETS:
                self.balance(pending)
            self.at += 1
            if not pending:
                return

    def balance(self, pending: list[int]) -> None:
        """Keep the positions of the open brackets up to date with the next token."""
        tokens, token = self.tokens, self.token
        is_comparison = tokens[self.at + 1] == "=" and token in ("<", ">")
        if is_comparison and not (token == ">" and pending and tokens[pending[-1]] == "<"):
            return
        if token in CLOSERS:
            pending.append(self.at)
            if self.depth + len(pending) > MAX_NESTING:
                raise self.error(f"nesting is limited to {MAX_NESTING} levels")
        elif token in _BRACKETS:
            if not pending:
                raise self.error(f"this `{token}` closes nothing")
            if not token:
                raise self.error(f"this `{tokens[pending[-1]]}` is never closed", pending[-1])
            if token != (closer := CLOSERS[tokens[pending.pop()]]):
                raise self.expected(f"`{closer}`")

    def skip_location(self) -> None:
        if self.tokens[self.at] == "loc" and self.tokens[self.at + 1] == "(":
            self.at += 1
            self.skip_brackets()


def _unescape(match: re.Match[bytes]) -> bytes:
    return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else _ESCAPED[match[1]]
