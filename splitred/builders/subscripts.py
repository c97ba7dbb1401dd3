"""The languages of `np.einsum`, read into labels."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from splitred.builders.labels import BROADCAST, Labels, Shape
from splitred.errors import BadArgument

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in NumPy's order
_NUMBERED: dict[object, str] = dict([*enumerate(_LETTERS), (..., "...")])
_TERM = re.compile(r"([A-Za-z]*)(?:(\.\.\.)([A-Za-z]*))?")


@dataclass(frozen=True)
class Subscripts:
    """Labels count from 0, in order of first appearance."""

    inputs: tuple[Labels, ...]
    output: Labels


def read_subscripts(pattern: str, shapes: Sequence[Shape]) -> Subscripts:
    """A dynamic extent is never broadcast."""
    if not isinstance(pattern, str):
        raise BadArgument('the pattern should be text, such as "ij,jk->ik"')
    left, arrow, right = pattern.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise BadArgument(f"the pattern has {len(terms)} operand(s), but got {len(shapes)}")
    inputs = [
        _input_axes(n, term, len(shape)) for n, (term, shape) in enumerate(zip(terms, shapes))
    ]
    counts = Counter(name for names in inputs for name in names)
    elided = _elided(sum(not name.isalpha() for name in counts))
    once = sorted(name for name, count in counts.items() if count == 1 and name.isalpha())
    output = _output_axes(right, elided, counts) if arrow else elided + once
    stretched, labels = _stretched(inputs, shapes), {name: n for n, name in enumerate(counts)}
    return Subscripts(
        tuple(
            tuple(
                BROADCAST if extent == 1 and name in stretched else labels[name]
                for name, extent in zip(names, shape)
            )
            for names, shape in zip(inputs, shapes)
        ),
        tuple(labels[name] for name in output),
    )


def spell_sublists(inputs: Sequence[Any], output: Any = None) -> str:
    """The pattern that NumPy's lists of axis numbers stand for."""

    def spell(axes: Any) -> str:
        try:
            return "".join(_NUMBERED[axis] for axis in axes)
        except (KeyError, TypeError):
            raise BadArgument(
                "einsum takes a pattern, first or last, or else after each operand"
                f" a list of axis numbers below {len(_LETTERS)}"
            ) from None

    return ",".join(map(spell, inputs)) + ("" if output is None else f"->{spell(output)}")


def _elided(count: int) -> list[str]:
    """Names for the axes of an ellipsis, which line up from the right."""
    return [f"...[{n}]" for n in range(-count, 0)]


def _parts(term: str) -> tuple[str, ...]:
    if not (match := _TERM.fullmatch(term)):
        raise BadArgument(f"{term!r} should be letters and at most one '...'")
    return match.groups("")


def _input_axes(position: int, term: str, rank: int) -> list[str]:
    before, ellipsis, after = _parts(term)
    spare = rank - len(before + after)
    if spare < 0 or (spare and not ellipsis):
        raise BadArgument(f"operand {position} has {rank} axes, which {term!r} does not describe")
    return [*before, *_elided(spare), *after]


def _output_axes(term: str, elided: list[str], known: Counter[str]) -> list[str]:
    before, ellipsis, after = _parts(term)
    if elided and not ellipsis:
        raise BadArgument("the operands have axes under '...', so the output needs '...' too")
    for name, count in Counter(before + after).items():
        if name not in known:
            raise BadArgument(f"the output's axis {name} is in no operand")
        if count > 1:
            raise BadArgument(f"the output has axis {name} more than once")
    return [*before, *elided, *after]


def _stretched(inputs: Sequence[Sequence[str]], shapes: Sequence[Shape]) -> set[str]:
    """The axes whose extent is not 1 everywhere. Extents that disagree are an error."""
    known: dict[str, int | None] = {}
    for n, (names, shape) in enumerate(zip(inputs, shapes)):
        own: dict[str, int] = {}
        for name, extent in zip(names, shape):
            if extent is not None and own.setdefault(name, extent) != extent:
                raise BadArgument(f"operand {n} repeats axis {name}, with unequal extents")
            if extent != 1 and known.get(name) is None:
                known[name] = extent
            elif extent not in (1, None, known.get(name)):
                raise BadArgument(
                    f"axis {name} has extent {known[name]}, but operand {n} gives it {extent}"
                )
    return set(known)
