"""Linear recurrences, `s = A(x) s + b(x)`: hashes, moving averages, IIR filters, gated cells.

Integers wrap, which keeps them a ring, so they need no guard.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from splitred.combiners.families.matrices import CONSTANT, Matrices, Row, Semiring
from splitred.combiners.families.reading import CASTS, Scratch, Task, read
from splitred.combiners.rule import Element
from splitred.combiners.summary import (
    Condition,
    Field,
    Summary,
    all_finite,
    all_moderate,
    all_of,
    is_ideal,
    is_moderate,
)
from splitred.combiners.update import State, Update
from splitred.ir import F32, I1, ScalarOp
from splitred.ir.arithmetic import float_info
from splitred.ir.tracing import Traced, where


def linear(task: Task) -> Iterator[Summary]:
    update, types = task.update, task.update.state_types
    if I1 in types or len({type_.kind for type_ in types}) > 1:
        return
    widest = max([*types, *[F32] * (types[0].kind == "float")], key=lambda type_: type_.bits)
    ring = Semiring(operator.add, operator.mul, 0, 1, widest)
    own = _Linear(update, Matrices.closing(ring, _step(update, ring, *Scratch.of(update))))
    if own.matrices.stored:
        yield own.summary() if widest.is_integer else own.guarded()


def _step(update: Update, ring: Semiring, beside: Traced, terms: State) -> list[Row]:
    def row(x: Any) -> Row:
        return {CONSTANT: x.astype(ring.type)} if isinstance(x, Traced) else x

    def negative(x: Any) -> Row:
        return {key: -ring.entry(own, key, beside) for own in [row(x)] for key in own}

    def product(a: Any, b: Any) -> Row | None:
        free, other = (a, b) if isinstance(a, Traced) else (b, a)
        if not isinstance(free, Traced):
            return None
        return (
            row(free * other)
            if isinstance(other, Traced)
            else ring.scaled(other, free.astype(ring.type))
        )

    def rule(op: ScalarOp, operands: list[Any]) -> Row | None:
        name, (first, *rest) = op.name.partition(".")[2], operands
        is_by_a_term = bool(rest) and isinstance(rest[0], Traced)
        if op.name in CASTS:
            return row(first)
        if name in ("addf", "addi", "add"):
            return ring.sum(list(map(row, operands)), beside)
        if name in ("subf", "subi", "sub"):
            return ring.sum([row(first), negative(rest[0])], beside)
        if name in ("negf", "neg"):
            return negative(first)
        if name in ("mulf", "muli", "mul"):
            return product(*operands)
        if name == "fma" and (scaled := product(first, rest[0])) is not None:
            return ring.sum([scaled, row(rest[1])], beside)
        if name == "divf" and is_by_a_term:
            return {
                key: ring.entry(first, key, beside) / rest[0].astype(ring.type) for key in first
            }
        if name == "shli" and is_by_a_term:
            return product(first, rest[0].like(1) << rest[0])
        if name == "select":
            return ring.chosen(first, *map(row, rest))
        return None

    starts: list[Row] = [{n: None} for n in range(len(update.accumulators))]
    return list(map(row, read(update, beside, terms, starts, rule)))


@dataclass(frozen=True)
class _Linear:
    update: Update
    matrices: Matrices

    def step(self, beside: Traced, terms: State) -> list[Row]:
        return _step(self.update, self.matrices.ring, beside, terms)

    def vector(self, s: State) -> State:
        return tuple(x.astype(self.matrices.ring.type) for x in s)

    def summary(self) -> Summary:
        matrices = self.matrices

        def apply(s: State, t: State) -> State:
            return tuple(old.like(new) for old, new in zip(s, matrices.applied(t, self.vector(s))))

        return Summary(
            "linear recurrence",
            matrices.fields(),
            lambda t, x: matrices.after(self.step(t[0], x.terms), t, t[0]),
            lambda t, u: matrices.after(matrices.rows(u), t, t[0]),
            apply,
            is_exact=True,
        )

    def guarded(self) -> Summary:
        """Against NaN, infinities, overflow, and the cancellation of a growing recurrence."""
        plain, matrices = self.summary(), self.matrices
        narrowest = min(self.update.state_types, key=lambda type_: float_info(type_).max)

        def extend(t: State, x: Element) -> State:
            step = self.step(t[0], x.terms)
            entries = ((j, own) for row in step for j, own in row.items() if own is not None)
            fit = (
                is_moderate(own, narrowest, 0.7 if j == CONSTANT else 0.25) for j, own in entries
            )
            return *self.flushed(matrices.after(step, t[:-1], t[0])), t[-1].like(
                all_of([t[-1], *fit])
            )

        def merge(t: State, u: State) -> State:
            merged = plain.merge(t[:-1], u[:-1])
            offsets = (
                [matrices.ring.entry(row, CONSTANT, t[0]) for row in matrices.rows(own)]
                for own in (t, merged)
            )
            is_valid = all_of([t[-1], u[-1], self.keeps_its_digits(u, *offsets)])
            return *self.flushed(merged), t[-1].like(is_valid)

        def accepts(s: State, t: State) -> Condition:
            if is_ideal(s[0]):
                return all_moderate(s)
            after = plain.apply(s, t)
            kept = self.keeps_its_digits(t, self.vector(s), self.vector(after))
            return all_of([all_moderate(s), all_finite(after), kept])

        return replace(
            plain,
            fields=(*plain.fields, Field.of("valid", True, I1)),
            extend=extend,
            merge=merge,
            is_exact=False,
            is_valid=lambda t: t[-1],
            accepts=accepts,
            invariant=all_finite,
        )

    def flushed(self, t: State) -> State:
        """A decaying coefficient would linger among the subnormals, which are slow."""
        if is_ideal(t[0]) or t[0].type.kind == "complex":
            return t
        least = float(float_info(t[0].type).smallest_normal)
        pairs = zip(self.matrices.stored, t)
        return tuple(
            where(abs(x) < least, 0, x) if at in self.matrices.recurrent else x for at, x in pairs
        )

    def keeps_its_digits(
        self, t: State, before: Sequence[Traced], after: Sequence[Traced]
    ) -> Condition:
        """`s = 2 s - 1` stays at 1, but a long run's `A s + b` cancels to nothing."""
        if is_ideal(t[0]):
            return True
        limit, rows = 2.0 ** (float_info(t[0].type).nmant // 4), self.matrices.rows(t)

        def size(x: Traced) -> Traced:
            return abs(x.real) + abs(x.imag) if x.type.kind == "complex" else abs(x)

        def is_kept(i: int, j: int) -> Traced:
            entry = self.matrices.ring.entry(rows[i], j, t[0])
            is_outweighed = size(entry * before[j]) <= size(after[i]) * limit
            return t[0].like((size(entry) <= limit) | is_outweighed, I1)

        return all_of(is_kept(i, j) for i, j in self.matrices.recurrent)
