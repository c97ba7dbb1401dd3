"""What every op has, and the blocks that hold ops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from splitred.errors import InvalidProgram, Place
from splitred.ir.types import INDEX, Shape, Size, TensorType, Type, Value

# An op that the text implies but does not show, such as the loops behind `linalg.softmax`.
# One op of such a group carries the text, and all of them share one `Place` object.
IMPLIED: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Op:
    """Subclasses add attributes, and check themselves when constructed.

    `spelling` is the source text of a parsed op: one piece, or one more piece than it has
    regions, whose ops go between the pieces. `dataclasses.replace` drops it, so it cannot go
    stale. `lead` is the white space and comments before the op.
    """

    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    regions: tuple[Block, ...] = field(default=(), kw_only=True)
    place: Place | None = field(default=None, kw_only=True, compare=False, repr=False)
    lead: str | None = field(default=None, kw_only=True, compare=False, repr=False)
    spelling: tuple[str, ...] | None = field(default=None, init=False, compare=False, repr=False)

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def body(self) -> Block:
        return self.regions[0]


@dataclass(frozen=True, slots=True)
class Block:
    """A region. Its terminator is not among `ops`: `yields` holds what it passes on."""

    args: tuple[Value, ...]
    ops: tuple[Op, ...]
    yields: tuple[Value, ...]


def spell(op: Op, spelling: tuple[str, ...] | None, place: Place | None, lead: str | None) -> None:
    """Attach its source to an op that was just constructed and that nothing else holds yet."""
    object.__setattr__(op, "spelling", spelling)
    object.__setattr__(op, "place", place)
    object.__setattr__(op, "lead", lead)


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidProgram(message)


def types_of(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple([value.type for value in values])


def require_types(what: str, values: Sequence[Value], expected: Sequence[Type]) -> None:
    if (found := types_of(values)) != tuple(expected):
        raise InvalidProgram(f"{what} should have types {list(expected)}, not {list(found)}")


def require_indices(what: str, values: Sequence[Value], count: int) -> None:
    require_types(what, values, (INDEX,) * count)


def require_tensor(what: str, values: Sequence[Value]) -> TensorType:
    """The type of the first value."""
    if not values or not isinstance(values[0].type, TensorType):
        raise InvalidProgram(f"{what} should be a tensor")
    return values[0].type


def static_part(sizes: Iterable[Size]) -> Shape:
    return tuple(None if isinstance(size, Value) else size for size in sizes)


def dynamic_part(sizes: Iterable[Size]) -> tuple[Value, ...]:
    return tuple(size for size in sizes if isinstance(size, Value))


def mixed(static: Shape, dynamic: Iterator[Value]) -> tuple[Size, ...]:
    """Fill each `None` with the next operand, as MLIR's mixed lists do."""
    return tuple(next(dynamic) if size is None else size for size in static)
