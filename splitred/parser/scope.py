"""The SSA names that are visible at a point of the text."""

from __future__ import annotations

from enum import Enum, auto

from splitred.ir import Value


class Visibility(Enum):
    """What a region may do with the names outside it."""

    NESTED = auto()  # use them
    ISOLATED = auto()  # define them anew
    UNKNOWN = auto()  # either, because the op that owns the region is unknown


class Scope:
    """One table for all open regions, so that a look-up does not depend on the depth."""

    def __init__(self) -> None:
        self._values: dict[str, tuple[Value, ...]] = {}  # by `%name`, without `#n`
        self._reserved: set[str] = set()
        self._undo: list[tuple[str, tuple[Value, ...] | None]] = []
        self._outer: list[tuple[dict[str, tuple[Value, ...]], set[str], int]] = []

    def enter(self, visibility: Visibility) -> None:
        self._outer.append((self._values, self._reserved, len(self._undo)))
        if visibility is not Visibility.NESTED:
            self._reserved = set()
        if visibility is Visibility.ISOLATED:
            self._values = {}

    def leave(self) -> None:
        values, reserved, mark = self._outer.pop()
        for name, hidden in reversed(self._undo[mark:]):
            self._reserved.discard(name)
            if hidden is None:
                del self._values[name]
            else:
                self._values[name] = hidden
        del self._undo[mark:]
        self._values, self._reserved = values, reserved

    def return_to(self, depth: int) -> None:
        while len(self._outer) > depth:
            self.leave()

    def release(self) -> None:
        """Let the names that were defined so far be shadowed."""
        self._reserved = set()

    def define(self, name: str, values: tuple[Value, ...]) -> bool:
        """False if the name is taken."""
        if name in self._reserved:
            return False
        self._reserved.add(name)
        self._undo.append((name, self._values.get(name)))
        self._values[name] = values
        return True

    def find(self, token: str) -> Value | None:
        """The value of `%name` or `%name#n`."""
        if values := self._values.get(token):
            return values[0]
        name, _, number = token.partition("#")
        values = self._values.get(name)
        if values and len(number) < 10 and int(number) < len(values):
            return values[int(number)]
        return None
