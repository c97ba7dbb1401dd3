"""Custom syntax from a format string, in the manner of MLIR's `assemblyFormat`.

    %  a value        %*  any number of values      type  a type      types  one or more
    attrs  an optional dictionary                   region  a region
    $name  an integer attribute      [name]  a list of integers and values     ?name  a keyword

Any other word or sign stands for itself, and a function may stand for a step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from splitred.ir import INDEX, Type
from splitred.parser.record import DYNAMIC, Record, Syntax
from splitred.parser.types import parse_type

if TYPE_CHECKING:
    from splitred.parser.reader import Reader


class Found(NamedTuple):
    """What the steps have met so far."""

    names: list[int]
    types: list[Type]


Step = Callable[["Reader", Record, Found], object]
# From the types in the text, those of the first operands and of the results. Other operands
# are indices.
Typing = Callable[..., tuple[Sequence[Type], Sequence[Type]]]

_STEPS: dict[str, Step] = {
    "%": lambda reader, _, found: found.names.append(reader.name()),
    "%*": lambda reader, _, found: found.names.extend(reader.optional_names()),
    "type": lambda reader, _, found: found.types.append(parse_type(reader)),
    "types": lambda reader, _, found: found.types.extend(reader.separated(parse_type)),
    "attrs": lambda reader, record, _: reader.attributes(record),
    "region": lambda reader, record, _: reader.region(record),
}


def form(format_: str, typing: Typing, **custom: Step) -> Syntax:
    steps = [custom.get(word) or _STEPS.get(word) or _step(word) for word in format_.split()]

    def syntax(reader: Reader, record: Record) -> None:
        found = Found([], [])
        for step in steps:
            step(reader, record, found)
        leading, results = typing(*found.types)
        indices = [INDEX] * (len(found.names) - len(leading))
        record.operands = reader.uses(found.names, [*leading, *indices])
        record.result_types = tuple(results)

    return syntax


def mixed_list(reader: Reader, opener: str, names: list[int]) -> tuple[int, ...]:
    """`[4, %n]` as `(4, DYNAMIC)`. The values are appended to `names`."""

    def size(_: object) -> int:
        if reader.token[:1] != "%":
            return reader.integer()
        names.append(reader.name())
        return DYNAMIC

    return tuple(reader.bracketed(opener, size))


def _step(word: str) -> Step:
    name = word[1:].rstrip("]")

    def integer(reader: Reader, record: Record, _: Found) -> None:
        record.attributes[name] = reader.integer()

    def sizes(reader: Reader, record: Record, found: Found) -> None:
        record.attributes[name] = mixed_list(reader, "[", found.names)

    def keyword(reader: Reader, record: Record, _: Found) -> None:
        if reader.accept(name):
            record.attributes[name] = None

    by_sigil: dict[str, Step] = {"$": integer, "[": sizes, "?": keyword}
    if name and word[0] in by_sigil:
        return by_sigil[word[0]]
    return lambda reader, _, __: reader.expect(word)


def terminator(reader: Reader, record: Record) -> None:
    """`%a, %b : f32, f32`, with attributes wherever a dialect puts them."""
    reader.attributes(record)
    names = reader.optional_names()
    reader.attributes(record)
    if names:
        reader.expect(":")
        record.operands = reader.uses(names, reader.separated(parse_type))
