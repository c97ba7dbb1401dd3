"""Sparse matrices over a semiring, as the summary of a run of affine steps.

Only the entries that some run can change are stored. The others are always 0 or 1.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

from splitred.combiners.summary import Field
from splitred.combiners.update import State
from splitred.ir import ScalarType
from splitred.ir.tracing import Traced, where

CONSTANT = -1  # the column of the terms that no state multiplies
Entry = Traced | None  # None is the semiring's 1
Row = dict[int, Entry]  # an absent entry is its 0
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Semiring:
    add: Callable[[Traced, Traced], Traced]
    multiply: Callable[[Traced, Traced], Traced]
    zero: float
    one: float
    type: ScalarType

    def entry(self, row: Mapping[_Key, Entry], key: _Key, beside: Traced) -> Traced:
        found = row.get(key)
        return (
            beside.like(self.one if key in row else self.zero, self.type)
            if found is None
            else found
        )

    def times(self, a: Entry, b: Entry) -> Entry:
        return b if a is None else a if b is None else self.multiply(a, b)

    def sum(self, rows: Sequence[Mapping[_Key, Entry]], beside: Traced) -> dict[_Key, Entry]:
        total: dict[_Key, Entry] = {}
        for key in dict.fromkeys(key for row in rows for key in row):
            first, *others = (row for row in rows if key in row)
            entries = (self.entry(row, key, beside) for row in (first, *others))
            total[key] = reduce(self.add, entries) if others else first[key]
        return total

    def scaled(self, row: Mapping[_Key, Entry], factor: Entry) -> dict[_Key, Entry]:
        return {key: self.times(factor, entry) for key, entry in row.items()}

    def chosen(
        self, condition: Traced, a: Mapping[_Key, Entry], b: Mapping[_Key, Entry]
    ) -> dict[_Key, Entry]:
        def one(key: _Key) -> Entry:
            if key in a and key in b and a[key] is b[key]:
                return a[key]
            return where(condition, self.entry(a, key, condition), self.entry(b, key, condition))

        return {key: one(key) for key in {**a, **b}}

    def product(self, later: Sequence[Row], earlier: Sequence[Row], beside: Traced) -> list[Row]:
        rows: list[Row] = [*earlier, {CONSTANT: None}]
        return [
            self.sum([self.scaled(rows[k], x) for k, x in row.items()], beside) for row in later
        ]


@dataclass(frozen=True)
class Matrices:
    """Row `i` of a summary gives the new value of coordinate `i`."""

    ring: Semiring
    size: int
    stored: tuple[tuple[int, int], ...]
    recurrent: tuple[tuple[int, int], ...]  # the stored entries that lie on a cycle

    @staticmethod
    def closing(ring: Semiring, step: Sequence[Row]) -> Matrices:
        """For the products of matrices with the structure of `step`."""
        reach = [set(row) for row in step]
        for _ in step:
            reach = [own.union(*(reach[j] for j in own - {CONSTANT})) for own in reach]

        def is_always_one(i: int) -> bool:
            others = reach[i] - {i, CONSTANT}
            return i in step[i] and step[i][i] is None and not any(i in reach[j] for j in others)

        entries = ((i, j) for i, own in enumerate(reach) for j in sorted(own | {i}))
        stored = tuple((i, j) for i, j in entries if i != j or not is_always_one(i))
        recurrent = tuple((i, j) for i, j in stored if j != CONSTANT and i in reach[j])
        return Matrices(ring, len(step), stored, recurrent)

    def fields(self, *, is_whole: bool = False) -> tuple[Field, ...]:
        def field(i: int, j: int) -> Field:
            name = (f"b{i}" if j == CONSTANT else f"a{i}{j}") if self.size > 1 else "ab"[j]
            neutral = self.ring.one if i == j else self.ring.zero
            return Field.of(name, neutral, self.ring.type, is_whole=is_whole)

        return tuple(field(i, j) for i, j in self.stored)

    def rows(self, t: State) -> list[Row]:
        rows: list[Row] = [{i: None} for i in range(self.size)]
        for (i, j), entry in zip(self.stored, t):
            rows[i][j] = entry
        return rows

    def after(self, later: Sequence[Row], t: State, beside: Traced) -> State:
        rows = self.ring.product(later, self.rows(t), beside)
        return tuple(self.ring.entry(rows[i], j, beside) for i, j in self.stored)

    def applied(self, t: State, vector: State) -> State:
        rows = self.ring.product(self.rows(t), [{CONSTANT: x} for x in vector], vector[0])
        return tuple(self.ring.entry(row, CONSTANT, vector[0]) for row in rows)
