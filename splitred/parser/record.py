"""An op as the text gives it, whichever syntax that uses, and the rows that turn it into IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from splitred.errors import InvalidProgram, Place
from splitred.ir import Block, Op, Opaque, Shape, Type, Value
from splitred.ir.core import spell
from splitred.parser.attributes import Bracketed, Number
from splitred.parser.lexer import to_integer
from splitred.parser.scope import Visibility

if TYPE_CHECKING:
    from splitred.parser.reader import Reader

T = TypeVar("T")

DYNAMIC = -(1 << 63)  # in a list of sizes, MLIR's mark for "the next operand"
SEGMENTS = "operandSegmentSizes"


@dataclass(slots=True)
class Region:
    """All its blocks as one list of ops. Labels and terminators are `Opaque` ops in it."""

    args: tuple[Value, ...]
    ops: list[Op]
    offsets: list[int]  # where the text of the ops starts, then where each op's text ends
    has_labels: bool = False

    def block(self) -> Block:
        return Block(self.args, tuple(self.ops), ())

    def terminator(self) -> Opaque | None:
        return self.ops[-1] if self.ops and isinstance(self.ops[-1], Opaque) else None

    def close(self, terminator: str, *, optional: bool = False) -> Block:
        """The block without its terminator, whose text passes to the op that owns the region."""
        last = self.terminator()
        if self.has_labels:
            raise InvalidProgram("this op's region should have one block")
        if last is None or last.name != terminator:
            if optional:
                return self.block()
            raise InvalidProgram(f"this op's region should end with {terminator}")
        del self.ops[-1], self.offsets[-1]
        return Block(self.args, tuple(self.ops), last.operands)

    def body(self, terminator: str) -> Block:
        """For an op whose text is one piece. If the body is printed anew, so is its layout."""
        block = self.close(terminator)
        for op in block.ops:
            spell(op, op.spelling, op.place, None)
        return block


@dataclass(slots=True)
class Record:
    """Attributes have the names and values of the generic syntax; an integer may be an `int`."""

    name: str
    place: Place
    operands: tuple[Value, ...] = ()
    result_types: tuple[Type, ...] | None = ()  # None where the syntax is unknown
    results: tuple[Value, ...] = ()
    attributes: dict[str, object] = field(default_factory=dict)
    attribute_texts: dict[str, str] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    definition: OpDef | None = None  # None while it is read as an unknown op

    def fault(self, message: str) -> InvalidProgram:
        return InvalidProgram(f"{self.name} {message}")

    def require_counts(self, operands: int | None, results: int | None, regions: int = 0) -> None:
        for what, wanted, found in (
            ("operand", operands, len(self.operands)),
            ("result", results, len(self.results)),
            ("region", regions, len(self.regions)),
        ):
            if wanted is not None and wanted != found:
                raise self.fault(f"takes {wanted} {what}(s), not {found}")

    def attribute(self, name: str, kind: type[T], what: str) -> T:
        return self._checked(name, self.attributes.get(name), kind, what)

    def items(self, name: str, kind: type[T], what: str) -> tuple[T, ...]:
        items = self.attribute(name, tuple, what)
        return tuple([self._checked(name, item, kind, what) for item in items])

    def integer(self, name: str) -> int:
        return self._integer(name, self.attributes.get(name))

    def integers(self, name: str) -> tuple[int, ...]:
        items = self.attribute(name, tuple, "a list of integers")
        return tuple([self._integer(name, item) for item in items])

    def integer_lists(self, name: str) -> tuple[tuple[int, ...], ...]:
        lists = self.items(name, tuple, "lists of integers")
        return tuple([tuple([self._integer(name, item) for item in items]) for items in lists])

    def sizes(self, name: str) -> Shape:
        return tuple([None if size == DYNAMIC else size for size in self.integers(name)])

    def keywords(self, name: str) -> list[str]:
        """The words of an attribute such as `#arith.fastmath<nnan, nsz>`; none if it is absent."""
        if name not in self.attributes:
            return []
        return self.attribute(name, Bracketed, "a list of keywords").tokens[::2]

    def _integer(self, name: str, value: object) -> int:
        if isinstance(value, Number):
            magnitude = to_integer(value.literal.removeprefix("-"))
            value = magnitude and (-magnitude if value.literal[0] == "-" else magnitude)
        if type(value) is not int or not DYNAMIC <= value < -DYNAMIC:
            raise self.fault(f"needs the attribute `{name}` to hold 64-bit integers")
        return value

    def _checked(self, name: str, value: object, kind: type[T], what: str) -> T:
        if not isinstance(value, kind):
            raise self.fault(f"needs the attribute `{name}` to hold {what}")
        return value


Syntax = Callable[["Reader", Record], None]
Build = Callable[["Reader", Record], Sequence[Op] | None]


@dataclass(frozen=True, slots=True)
class OpDef:
    """A known op.

    `syntax` reads the custom form, after the name, into the record. `build` gives the ops that the
    record means, or `None` to leave it `Opaque`; so does any type that is not modelled, unless
    the op `takes_any_type`. If it `is_container`, transforms may rewrite the ops in its regions.

    An op that `varies` belongs to another project or release, so that no text of it is known to be
    wrong. Where its row fails, it is read again as an unknown op.
    """

    syntax: Syntax
    build: Build | None = None
    takes_any_type: bool = False
    is_container: bool = False
    is_terminator: bool = False
    owner: str = ""  # how the name of the op that holds it starts
    visibility: Visibility = Visibility.NESTED
    varies: bool = False
