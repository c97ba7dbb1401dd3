"""Clamps, `s = min(max(s + a, lo), hi)`: saturating adds, bounded stocks, up and down counters.

Integers are summarised in f64. Their summary also holds the interval of states from which the
loop does not wrap.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from splitred.combiners.families.reading import CASTS, Scratch, Task, read, with_extrema
from splitred.combiners.summary import (
    Condition,
    Field,
    Ideal,
    Summary,
    all_moderate,
    all_of,
    implies,
    is_ideal,
    larger,
    requiring,
    smaller,
)
from splitred.combiners.update import State, Update
from splitred.ir import F32, F64, I1, ScalarOp, ScalarType
from splitred.ir.arithmetic import integer_range
from splitred.ir.tracing import Traced, where
from splitred.ir.traversal import depending_on

_EXACT = 2.0**52  # f64 adds integers up to this exactly


class _Clamp(NamedTuple):
    """None stands for the neutral value."""

    a: Traced | None = None
    lo: Traced | None = None
    hi: Traced | None = None
    safe_from: Traced | None = None
    safe_to: Traced | None = None

    def filled(self, beside: Traced) -> State:
        return tuple(beside.like(own) if x is None else x for x, own in zip(self, _NEUTRAL))

    def then(self, later: _Clamp, beside: Traced) -> _Clamp:
        def clamped(x: Traced | None, is_low: bool) -> Traced | None:
            if x is None:  # an infinity, which stays or becomes a bound
                x = later.lo if is_low else later.hi
                return x if x is None or not is_low or later.hi is None else smaller(x, later.hi)
            return later.of(x)

        a, lo, hi, safe_from, safe_to = self.filled(beside)
        # Each bound of the later interval holds always, or never, or beyond some earlier state.
        if (limit := later.safe_from) is not None:
            needed = where(lo >= limit, -math.inf, where(hi < limit, math.inf, limit - a))
            safe_from = larger(safe_from, needed)
        if (limit := later.safe_to) is not None:
            needed = where(hi <= limit, math.inf, where(lo > limit, -math.inf, limit - a))
            safe_to = smaller(safe_to, needed)
        return _Clamp(
            self.a if later.a is None else later.a if self.a is None else a + later.a,
            clamped(self.lo, is_low=True),
            clamped(self.hi, is_low=False),
            self.safe_from if later.safe_from is None else safe_from,
            self.safe_to if later.safe_to is None else safe_to,
        )

    def of(self, s: Traced) -> Traced:
        s = s if self.a is None else s + self.a
        s = s if self.lo is None else larger(s, self.lo)
        return s if self.hi is None else smaller(s, self.hi)


_NEUTRAL = 0, -math.inf, math.inf, -math.inf, math.inf


def clamps(task: Task) -> Iterator[Summary]:
    update, types = with_extrema(task.update), task.update.state_types
    if len(types) != 1 or types[0].kind not in ("int", "float") or types[0] is I1:
        return
    moving = depending_on(update.block.ops, update.accumulators)
    ops = (op for op in update.block.ops if isinstance(op, ScalarOp) and op.result.name in moving)
    unsigned = frozenset(op.types[0].element for op in ops if op.name.endswith("ui"))
    own = _Clamps(update, F64 if types[0].is_integer or types[0] is F64 else F32, unsigned)
    own.step(*Scratch.of(update))
    yield own.summary()


@dataclass(frozen=True)
class _Clamps:
    update: Update
    type: ScalarType
    unsigned: frozenset[ScalarType]  # the types that the body reads so

    def number(self, x: Traced) -> Traced:
        return x.astype(self.type, unsigned=x.type in self.unsigned)

    def step(self, beside: Traced, terms: State) -> _Clamp:
        beside = beside.like(0, self.type)

        def clamp(x: Any) -> _Clamp:
            return _Clamp(None, *[self.number(x)] * 2) if isinstance(x, Traced) else _Clamp(*x)

        def rule(op: ScalarOp, operands: list[Any]) -> _Clamp | None:
            name, type_ = op.name.partition(".")[2], op.result.type.element
            if name == "select":
                pairs = zip(
                    *map(clamp, operands[1:]), *(clamp(x).filled(beside) for x in operands[1:])
                )
                return _Clamp(*(a if a is b else where(operands[0], *own) for a, b, *own in pairs))
            (own, *others), free = _apart(operands)
            if others or (name.startswith("sub") and own is not operands[0]):
                return None
            bounds = list(map(self.number, free))
            if name in ("addf", "addi", "subf", "subi"):
                own = own.then(_Clamp(bounds[0] if name.startswith("add") else -bounds[0]), beside)
            elif name.startswith(("max", "min", "clamp")):
                own = own.then(_Clamp(None, *[None] * name.startswith("min"), *bounds), beside)
            elif op.name not in CASTS:
                return None
            if name in ("addi", "subi", "trunci"):
                ends = integer_range(type_, is_signed=type_ not in self.unsigned)
                low, high = (beside.like(max(-_EXACT, min(end, _EXACT))) for end in ends)
                own = own.then(_Clamp(safe_from=low, safe_to=high), beside)
            return own

        return clamp(read(self.update, beside, terms, [_Clamp()], rule)[0])

    def summary(self) -> Summary:
        (type_,) = self.update.state_types
        size = len(_NEUTRAL) if type_.is_integer else 3

        def after(t: State, later: _Clamp) -> State:
            return _Clamp(*t).then(later, t[0]).filled(t[0])[:size]

        def apply(s: State, t: State) -> State:
            new = _Clamp(*t).of(self.number(s[0]))
            result = new.op("arith.fptoui", to=type_) if type_ in self.unsigned else s[0].like(new)
            if isinstance(b := new.builder, Ideal) and type_.is_integer:
                b.lemmas.append(implies(new.like(accepts(s, t), I1), self.number(result) == new))
            return (result,)

        def accepts(s: State, t: State) -> Condition:
            start = self.number(s[0])
            if not type_.is_integer:
                return start == start
            exact = (
                ()
                if is_ideal(start)
                else (abs(x) <= _EXACT for x in (start, t[0], _Clamp(*t).of(start)))
            )
            return all_of([t[3] <= start, start <= t[4], *exact])

        def invariant(t: State) -> Condition:
            a, lo, hi, *safe = t
            ordered = [abs(a) < math.inf, lo <= hi, lo < math.inf, hi > -math.inf]
            return all_of([*ordered, *(x == x for x in safe)])

        def is_fit(terms: State) -> Condition:
            wide = (x for x in terms if x.type.is_integer and x.type.bits > 32 and not is_ideal(x))
            return all_of([all_moderate(terms), *(abs(x.astype(F64)) <= 2.0**31 for x in wide)])

        names = zip(_Clamp._fields[:size], _NEUTRAL)
        summary = Summary(
            "clamp",
            tuple(Field.of(*pair, self.type, is_whole=type_.is_integer) for pair in names),
            lambda t, x: after(t, self.step(t[0], x.terms)),
            lambda t, u: after(t, _Clamp(*u)),
            apply,
            is_exact=type_.is_integer,
            accepts=accepts,
            invariant=invariant,
        )
        return requiring(
            summary,
            is_fit,
            lambda t, _: is_ideal(t[0]) or not type_.is_integer or abs(t[0]) <= _EXACT,
        )


def _apart(operands: list[Any]) -> tuple[list[_Clamp], list[Traced]]:
    return [x for x in operands if isinstance(x, _Clamp)], [
        x for x in operands if isinstance(x, Traced)
    ]
