"""Linear recurrences over (max, +) and (min, +): best segments, drawdowns, longest runs, Viterbi.

A value is read as a maximum of terms, each a signed sum of states plus a coefficient. Those sums
are the coordinates: `-low` for a minimum, or `peak - total` for a drawdown. Integers are
summarised in f64, which has a -inf and cannot wrap, and the guard sees that the loop would not.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

from splitred.combiners.families.matrices import CONSTANT, Entry, Matrices, Row, Semiring
from splitred.combiners.families.reading import CASTS, Scratch, Task, read, with_extrema
from splitred.combiners.rule import Element
from splitred.combiners.summary import (
    Condition,
    Field,
    Ideal,
    Summary,
    all_of,
    implies,
    is_ideal,
    is_moderate,
    is_moderate_or_low,
    larger,
    requiring,
)
from splitred.combiners.update import State, Update
from splitred.ir import F32, F64, I1, ScalarOp
from splitred.ir.tracing import Traced

_MAX_COORDINATES = 8
_EXACT_BITS = 52  # of the integers that f64 adds exactly
_UNSIGNED = {"arith.maxui", "arith.minui"}
Coordinate = tuple[int, ...]  # how many times it counts each state


class _Maximum(NamedTuple):
    terms: dict[Coordinate, Entry]
    has_floor: bool  # a constant term that is never -inf


class _Form(NamedTuple):
    """A value as a maximum, and its negative as one. It may have only one of the two."""

    plus: _Maximum | None
    minus: _Maximum | None


def tropical(task: Task) -> Iterator[Summary]:
    update, types = with_extrema(task.update), task.update.state_types
    if I1 in types or {type_.kind for type_ in types} not in ({"int"}, {"float"}):
        return
    widest = F64 if types[0].is_integer else max([*types, F32], key=lambda type_: type_.bits)
    reader = _Reader(update, Semiring(larger, operator.add, -math.inf, 0, widest))
    if (system := _System.of(reader)) is None:
        return
    if types[0].is_integer:
        yield system.on_integers()
        return
    for test in (is_moderate_or_low, lambda x: is_moderate_or_low(-x), is_moderate):
        if (summary := system.on_floats(test)).fields[1:]:  # more than the guard's flag
            yield summary


@dataclass(frozen=True)
class _Reader:
    update: Update
    ring: Semiring

    @property
    def origin(self) -> Coordinate:
        return (0,) * len(self.update.accumulators)

    def unit(self, n: int, sign: int) -> Coordinate:
        return tuple(sign * (m == n) for m in range(len(self.origin)))

    def total(self, a: _Maximum | None, b: _Maximum | None, beside: Traced) -> _Maximum | None:
        if a is None or b is None:
            return None
        rows = [
            {
                tuple(map(operator.add, ours, theirs)): x
                for theirs, x in self.ring.scaled(b.terms, own).items()
            }
            for ours, own in a.terms.items()
        ]
        return _Maximum(self.ring.sum(rows, beside), a.has_floor and b.has_floor)

    def forms(self, beside: Traced, terms: State) -> tuple[list[_Form], list[_Form]]:
        """Of the results, and of the values that could wrap."""
        ring, sums = self.ring, list[_Form]()

        def form(x: Any) -> _Form:
            if not isinstance(x, Traced):
                return _Form(*x)
            value = x.astype(ring.type)
            return _Form(*(_Maximum({self.origin: own}, True) for own in (value, -value)))

        def larger_of(a: _Maximum | None, b: _Maximum | None) -> _Maximum | None:
            if a is None or b is None:
                return None
            return _Maximum(ring.sum([a.terms, b.terms], beside), a.has_floor or b.has_floor)

        def chosen(condition: Traced, a: _Maximum | None, b: _Maximum | None) -> _Maximum | None:
            if a is None or b is None:
                return None
            return _Maximum(ring.chosen(condition, a.terms, b.terms), a.has_floor and b.has_floor)

        def rule(op: ScalarOp, operands: list[Any]) -> _Form | None:
            name = op.name.partition(".")[2]
            if name == "select":
                new = _Form(*map(partial(chosen, operands[0]), *map(form, operands[1:])))
            else:
                a, b = form(operands[0]), form(operands[-1])
                if name in ("addf", "addi", "subf", "subi"):
                    b = _Form(*b[::-1]) if name.startswith("sub") else b
                    new = _Form(*(self.total(*pair, beside) for pair in zip(a, b)))
                elif name in ("maximumf", "maxnumf", "maxsi", "maxui"):
                    new = _Form(larger_of(a.plus, b.plus), None)
                elif name in ("minimumf", "minnumf", "minsi", "minui"):
                    new = _Form(None, larger_of(a.minus, b.minus))
                elif name == "negf" or op.name in CASTS:
                    new = _Form(*a[::-1]) if name == "negf" else a
                else:
                    return None
            sums.extend([new] * (name in ("addi", "subi", "trunci")))
            return new if any(new) else None

        starts = [
            _Form(*(_Maximum({self.unit(n, sign): None}, False) for sign in (1, -1)))
            for n in range(len(self.origin))
        ]
        return list(map(form, read(self.update, beside, terms, starts, rule))), sums

    def next(self, results: Sequence[_Form], of: Coordinate, beside: Traced) -> _Maximum | None:
        total: _Maximum | None = _Maximum({self.origin: None}, True)
        for result, count in zip(results, of):
            for _ in range(abs(count)):
                total = self.total(total, result[count < 0], beside)
        return total


@dataclass(frozen=True)
class _System:
    """The first coordinates are the states, each with a sign."""

    reader: _Reader
    coordinates: tuple[Coordinate, ...]
    sides: tuple[int, ...]  # for each value that could wrap: whether it is read as its negative

    @staticmethod
    def of(reader: _Reader) -> _System | None:
        beside, terms = Scratch.of(reader.update)
        results, sums = reader.forms(beside, terms)

        def closure(start: Sequence[Coordinate]) -> list[Coordinate] | None:
            found = [own for own in dict.fromkeys(start) if any(own)]
            for own in found:
                after = reader.next(results, own, beside)
                if after is None or len(found) > _MAX_COORDINATES:
                    return None
                found += [new for new in after.terms if any(new) and new not in found]
            return found

        def first_to_close(options: Sequence[Sequence[Coordinate] | None]) -> int | None:
            """The option that adds the fewest coordinates."""
            closures = [None if own is None else closure([*wanted, *own]) for own in options]
            sizes = [(len(own), n) for n, own in enumerate(closures) if own is not None]
            return min(sizes)[1] if sizes else None

        # States that can have only one sign go first, since the others may follow them.
        wanted = [
            reader.unit(n, 1 if own.plus else -1) for n, own in enumerate(results) if not all(own)
        ]
        states, sides = list[Coordinate](), list[int]()
        for n in range(len(results)):
            signed = [reader.unit(n, sign) for sign in (1, -1)]
            if (side := first_to_close([[own] for own in signed])) is None:
                return None
            states.append(signed[side])
            wanted.append(signed[side])
        for form in sums:
            options = [own and list(own.terms) for own in form]
            if (side := first_to_close(options)) is None:
                return None
            sides.append(side)
            wanted += options[side] or []
        found = closure([*states, *wanted])
        return None if found is None else _System(reader, tuple(found), tuple(sides))

    def step(self, beside: Traced, terms: State) -> tuple[list[_Maximum], list[_Maximum]]:
        """The next value of each coordinate, and each value that could wrap."""
        results, sums = self.reader.forms(beside, terms)
        rows = (self.reader.next(results, own, beside) for own in self.coordinates)
        return list(filter(None, rows)), list(
            filter(None, (form[n] for form, n in zip(sums, self.sides)))
        )

    def row(self, of: _Maximum) -> Row:
        return {
            self.coordinates.index(key) if any(key) else CONSTANT: x for key, x in of.terms.items()
        }

    def vector(self, s: State) -> State:
        wide = [x.astype(self.reader.ring.type) for x in s]

        def coordinate(counts: Coordinate) -> Traced:
            parts = (
                x if count > 0 else -x for x, count in zip(wide, counts) for _ in range(abs(count))
            )
            return reduce(operator.add, parts)

        return tuple(map(coordinate, self.coordinates))

    def applied(self, s: State, after: State, is_accepted: Callable[[], Condition]) -> State:
        """The state with these coordinates. The proof needs to know that it has all of them."""
        signs = map(sum, self.coordinates)
        new = tuple(old.like(x if sign > 0 else -x) for old, x, sign in zip(s, after, signs))
        if isinstance(b := s[0].builder, Ideal):
            agree = all_of(x == y for x, y in zip(self.vector(new), after))
            b.lemmas.append(implies(s[0].like(is_accepted(), I1), agree))
        return new

    def on_floats(self, is_fit: Callable[[Traced], Traced]) -> Summary:
        def rows(beside: Traced, terms: State) -> list[Row]:
            return list(map(self.row, self.step(beside, terms)[0]))

        def accepts(s: State, _: State) -> Condition:
            return all_of(map(is_moderate_or_low, self.vector(s)))

        matrices = Matrices.closing(self.reader.ring, rows(*Scratch.of(self.reader.update)))
        summary = Summary(
            "(max, +) recurrence",
            matrices.fields(),
            lambda t, x: matrices.after(rows(t[0], x.terms), t, t[0]),
            lambda t, u: matrices.after(matrices.rows(u), t, t[0]),
            lambda s, t: self.applied(
                s, matrices.applied(t, self.vector(s)), lambda: accepts(s, t)
            ),
            accepts=accepts,
            invariant=lambda t: all_of(x < math.inf for x in t),
        )
        return requiring(
            summary, lambda terms: all_of(is_fit(x) for x in terms if x.type.kind == "float")
        )

    def on_integers(self) -> Summary:
        """One more coordinate is the highest of the values that could wrap.

        From below they are bounded by small terms and inits, and by `fall`: how far the coordinates
        that have no floor can have sunk.
        """
        ring, update, size = self.reader.ring, self.reader.update, len(self.coordinates)
        bits = min(_EXACT_BITS, *(type_.bits for type_ in update.state_types))
        highest, eighth = 2 ** (bits - 1) - 1, 2 ** (bits - 3) - 1
        names = {op.name for op in update.block.ops if isinstance(op, ScalarOp)}
        is_unsigned = bool(names & _UNSIGNED)  # which changes nothing while no value is negative
        beside, terms = Scratch.of(update)
        steps, sums = self.step(beside, terms)
        read = [own for own in sums if not own.has_floor]
        for own in read:
            found = (steps[j] for j in self.row(own) if j != CONSTANT)
            read += [x for x in found if not x.has_floor and not any(x is old for old in read)]
        bounded = sorted({j for own in read for j in self.row(own)} - {CONSTANT})
        sinking = [j for j in bounded if not steps[j].has_floor]

        def rows(beside: Traced, terms: State) -> list[Row]:
            steps, sums = self.step(beside, terms)
            return [*map(self.row, steps), ring.sum([{size: None}, *map(self.row, sums)], beside)]

        matrices = Matrices.closing(ring, rows(beside, terms))

        def best(row: Row, beside: Traced) -> Traced:
            return reduce(larger, (ring.entry(row, j, beside) for j in row))

        def extend(t: State, x: Element) -> State:
            step, fall = rows(t[0], x.terms), t[-1]
            if sinking:
                fall += reduce(larger, (-best(step[j], fall) for j in sinking), fall.like(0))
            return *matrices.after(step, t[:-1], fall), fall

        def applied(s: State, t: State) -> State:
            return matrices.applied(t, (*self.vector(s), s[0].like(-math.inf, F64)))

        def accepts(s: State, t: State) -> Condition:
            (*after, peak), before = applied(s, t), self.vector(s)
            exact = () if is_ideal(peak) else (abs(x) <= 2.0**_EXACT_BITS for x in after)
            lows = (before[j] >= -eighth for j in bounded)
            signs = (x >= 0 for x in s if is_unsigned)
            return all_of([peak <= highest, t[-1] <= 2 * eighth, *lows, *exact, *signs])

        def invariant(t: State) -> Condition:
            own, fall = matrices.rows(t), t[-1]

            def lowest(j: int) -> Traced:
                constant: Traced = ring.entry(own[j], CONSTANT, fall) + eighth
                if j not in sinking:
                    return constant >= 0
                return best({**own[j], CONSTANT: constant}, fall) >= -fall

            some_term = (best(row, fall) > -math.inf for row in own[:size])
            signs = (
                (x * sum(self.coordinates[i]) >= 0) | (x == -math.inf)
                for (i, _), x in zip(matrices.stored, t)
                if is_unsigned and i < size
            )
            return all_of(
                [*(x < math.inf for x in t), fall >= 0, *some_term, *map(lowest, bounded), *signs]
            )

        def is_small(terms: State) -> Condition:
            limit = eighth // max(1, len(sums))
            numbers = (x for x in terms if x.type.is_integer and 2 ** (x.type.bits - 1) > limit)
            low = 0 if is_unsigned else limit
            return all_of(
                (x + low).op("arith.cmpi:ule", low + limit) for x in numbers if x.type is not I1
            )

        summary = Summary(
            "(max, +) recurrence",
            (*matrices.fields(is_whole=True), Field.of("fall", 0, F64, is_whole=True)),
            extend,
            lambda t, u: (*matrices.after(matrices.rows(u), t[:-1], t[0]), t[-1] + u[-1]),
            lambda s, t: self.applied(s, applied(s, t), lambda: accepts(s, t)),
            is_exact=True,
            accepts=accepts,
            invariant=invariant,
        )
        return requiring(summary, is_small)
