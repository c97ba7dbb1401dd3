"""What recognising a combiner yields: all that a split needs to know about a body."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from splitred.combiners.update import State, Update
from splitred.ir import Array, ScalarType
from splitred.ir.arithmetic import integer_range
from splitred.ir.printer import literal
from splitred.ir.scalar_ops import Number, encode
from splitred.ir.tracing import Traced, where

NOWHERE = -1  # the place of no element
Finish = Callable[[State, State, Callable[[], Traced]], State]  # of the init, state and barrier


def choose(condition: Traced, chosen: Sequence[Traced], otherwise: Sequence[Traced]) -> State:
    return tuple(where(condition, a, b) for a, b in zip(chosen, otherwise, strict=True))


class Literal(NamedTuple):
    """A scalar constant."""

    data: bytes
    type: ScalarType

    @staticmethod
    def of(value: Number, type_: ScalarType) -> Literal:
        return Literal(encode(value, type_), type_)

    @staticmethod
    def is_exact(value: Number, type_: ScalarType) -> bool:
        """Whether a float type has this value; some 8-bit ones lack infinity, or even zero."""
        return bool(Literal.of(value, type_).array.astype(complex) == value)

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data, self.type.dtype).reshape(())

    def beside(self, other: Traced) -> Traced:
        return other.like(self.data, self.type)

    def __str__(self) -> str:
        return show(self.array, self.type)


def show(value: Array, type_: ScalarType) -> str:
    return literal(np.asarray(value), type_) if type_.is_integer else str(_plain(value, type_))


def _plain(value: Array, type_: ScalarType) -> Array:
    """NumPy prints its own floats in their shortest form."""
    return value.astype(np.float32 if type_.bits < 32 else type_.dtype)


@dataclass(frozen=True)
class Setting:
    """What a rule may rely on, or must allow for, in the split that will use it."""

    keeps_order: bool  # partials are runs of the original sequence, merged in that order
    may_be_empty: bool  # a partial may get no element
    place_type: ScalarType
    inits: tuple[Literal, ...] = ()  # if they are all constants, and a user's combiner needs them


class Element(NamedTuple):
    """One step of a reduction. The last two are there for the rules that ask for them."""

    terms: State
    place: Callable[[], Traced]  # its position in the original order
    barrier: Callable[[], Traced]  # the place that the rule's `Barrier` found

    @staticmethod
    def of(terms: State) -> Element:
        """One whose place is not known."""

        def unknown() -> Traced:
            raise AssertionError("this element has no place")

        return Element(terms, unknown, unknown)


@dataclass(frozen=True)
class Barrier:
    """A search, ahead of the reduction, for the first or last element that passes a test."""

    test: Callable[[State], Traced]
    is_first: bool

    def nowhere(self, places: ScalarType) -> int:
        """What it finds if no element passes."""
        return integer_range(places)[1] if self.is_first else NOWHERE


@dataclass(frozen=True)
class Rule:
    """Partials start from `neutral`, take elements by `step`, and are joined by `merge`.

    Without `finish`, the state is the accumulators themselves, and the merge starts from the
    caller's init. With it, the merge starts from `neutral`, and `finish` brings in the init.
    """

    name: str
    is_exact: bool
    neutral: tuple[Literal, ...]
    step: Callable[[Element, State], State]
    merge: Callable[[State, State], State]  # of the earlier state and the later one
    finish: Finish | None = None
    barrier: Barrier | None = None
    steps_in_order: bool = False  # `step` takes each element to be later than all in the state
    # Of the init and the state: whether `finish` is right. Where it is not, the original op runs.
    guard: Callable[[State, State], Traced] | None = None
    evidence: str = "proved"
    names: tuple[str, ...] = ()  # of the state's parts

    @property
    def state_types(self) -> tuple[ScalarType, ...]:
        return tuple(value.type for value in self.neutral)

    @property
    def is_float_sum(self) -> bool:
        return self.name == "sum" and not self.is_exact and len(self.neutral) == 1

    def empty(self, beside: Traced) -> State:
        return tuple(value.beside(beside) for value in self.neutral)

    def giving(self, results: Sequence[int]) -> Rule:
        """A rule that finishes with only some of this one's results."""
        finish = self.finish
        assert finish
        return replace(self, finish=lambda *args: tuple(map(finish(*args).__getitem__, results)))


class Found(NamedTuple):
    """A rule, and the results of the update that it gives."""

    rule: Rule
    results: tuple[int, ...]

    @staticmethod
    def for_all(rule: Rule, update: Update) -> Found:
        return Found(rule, tuple(range(len(update.accumulators))))


def stepping(update: Update) -> Callable[[Element, State], State]:
    """The step that is the update itself."""
    return lambda element, state: update(element.terms, state)
