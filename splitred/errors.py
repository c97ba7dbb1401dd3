"""Every error that splitred raises on purpose."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

_EXCERPT_RADIUS = 60  # characters shown on each side of the caret, for one-line files


@dataclass(frozen=True, slots=True, repr=False)
class Place:
    """A position in a source text. Line and column are computed only when asked for."""

    file: str
    text: str
    offset: int

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        return self.offset - self.text.rfind("\n", 0, self.offset)

    def excerpt(self) -> str:
        """The line, with a caret under this position."""
        start = self.offset - min(self.column - 1, _EXCERPT_RADIUS)
        line = self.text[start : self.offset + _EXCERPT_RADIUS].partition("\n")[0]
        shown = "".join(c if c.isprintable() else " " for c in line)
        return f"  {shown}\n  {' ' * (self.offset - start)}^"

    def __repr__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Error(Exception):
    """The base of splitred's errors. `line` and `column` are `None` where no source is at fault."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.place = place

    @property
    def line(self) -> int | None:
        return self.place.line if self.place else None

    @property
    def column(self) -> int | None:
        return self.place.column if self.place else None

    def locate(self, place: Place | None) -> None:
        """Blame `place`, unless something closer to the fault is blamed already."""
        self.place = self.place or place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class InvalidProgram(Error):
    """The program breaks a rule of MLIR. The message shows the line, with a caret."""

    def __str__(self) -> str:
        headline = super().__str__()
        return f"{headline}\n{self.place.excerpt()}" if self.place else headline


class Refused(Error):
    """A reduction cannot be split as asked. `code` is a stable name for the reason."""

    def __init__(self, code: str, message: str, place: Place | None = None) -> None:
        super().__init__(message, place)
        self.code = code

    def __str__(self) -> str:
        return f"{super().__str__()} [{self.code}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message, self.place)


class Unsupported(Error):
    """Valid MLIR that splitred cannot execute or that exceeds a limit; a missing extra or GPU."""


class BadArgument(Error):
    """An option or an input array does not suit the function or the program that got it."""


class Trap(BadArgument):
    """The program failed on these inputs: an assertion, an index or a division by zero."""


class WrongGuess(Exception):
    """A kernel took something for granted that its input does not satisfy. Users never see it."""


@contextmanager
def compiling() -> Iterator[None]:
    """The user's program is valid by now, so an invalid op is one of ours that passed a limit."""
    try:
        yield
    except InvalidProgram as error:
        raise Unsupported(f"cannot compile this: {error.message}", error.place) from error


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Unsupported(f"this needs {error.name}; install splitred's `{extra}` extra") from None


def require_room(needed: int, limit: int) -> None:
    if needed > limit:
        raise Unsupported(
            f"the kernel would need {needed / 2**30:.3g} GiB,"
            f" above the limit of {limit / 2**30:g} GiB"
        )


def blame_unhashable(error: TypeError, *options: Any) -> NoReturn:
    for option in options:
        try:
            hash(option)
        except TypeError:
            raise BadArgument(
                f"a pattern or an option cannot be a {type(option).__name__}"
            ) from None
    raise error
