"""Floats for the solver: real numbers, with NaN and the infinities.

Arithmetic is exact, since a split may change rounding. The sign of a zero is known only for
values that were chosen, not computed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import z3

from splitred.combiners.proof.logic import (
    Ratio,
    Truth,
    alike,
    both,
    either,
    multiplied_out,
    negated,
    picked,
    real,
    remembered,
)


@dataclass(frozen=True, eq=False)
class Float:
    """At most one of `nan`, `up` and `down` holds. If none does, it is `value`."""

    value: Ratio
    nan: Truth = False
    up: Truth = False
    down: Truth = False
    minus: Truth = None  # if it is zero, whether it is -0.0; None if that is not known

    @property
    def is_infinite(self) -> Truth:
        return either(self.up, self.down)

    @property
    def is_finite(self) -> Truth:
        return negated(either(self.nan, self.up, self.down))


class _Term(NamedTuple):
    """Of a sum: `scale` times the product of `atoms`, over the sum's denominator."""

    scale: Fraction
    atoms: list[Ratio]
    ids: tuple[tuple[int, ...], ...]  # of the atoms, and of the denominator's factors


@remembered
def _terms(x: Ratio) -> list[_Term]:
    total, terms = multiplied_out(real(x.top)), []
    for term in total.children() if z3.is_add(total) else [total]:
        factors = term.children() if z3.is_mul(term) else [term]
        known = (own.as_fraction() for own in factors if z3.is_rational_value(own))
        atoms = [own for own in factors if not z3.is_rational_value(own)]
        ids = tuple(tuple(sorted(own.get_id() for own in group)) for group in (atoms, x.bottom))
        if scale := math.prod(known, start=Fraction(1)):
            terms.append(_Term(scale, list(map(Ratio, atoms)), ids))
    return terms


class Floats:
    """`decide` may settle a condition, by trying the proof once for each answer."""

    def __init__(self, context: Any, decide: Callable[[Truth], Truth]) -> None:
        self.context, self.decide = context, decide
        self.facts: list[Truth] = []  # about the values that stand for exp, log and sqrt
        self._powers: dict[object, Ratio] = {}
        self._logarithms: dict[int, tuple[str, Ratio]] = {}
        self._peers: dict[object, list[tuple[Ratio, Ratio]]] = {}  # equal exponents, equal powers
        self._shared: dict[object, Ratio] = vars(context).setdefault("shared", {})
        self._one = self._once("one", lambda: Ratio(z3.RealVal(1, context), is_positive=True))
        self._bases: set[str] = set()
        self._ties: list[tuple[Ratio, Ratio]] = []

    def _once(self, key: object, make: Callable[[], Ratio]) -> Ratio:
        """The same object on every path, so that the terms built from it are remembered."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def constant(self, x: float) -> Float:
        exact = Fraction(x if math.isfinite(x) else 0)
        make = z3.IntVal if exact.denominator == 1 else z3.RealVal
        value = self._once(exact, lambda: Ratio(make(str(exact), self.context), (), exact > 0))
        return Float(value, x != x, x == math.inf, x == -math.inf, math.copysign(1, x) < 0)

    def variable(self, name: str, *, is_whole: bool = False) -> Float:
        number = (z3.Int if is_whole else z3.Real)(name, self.context)
        odd, nan, up, minus = (z3.Bool(f"{name}.{flag}", self.context) for flag in "onum")
        infinite = both(odd, negated(nan))
        return Float(
            Ratio(number), both(odd, nan), both(infinite, up), both(infinite, negated(up)), minus
        )

    def settled(self, x: Float) -> Float:
        return replace(x, nan=self.decide(x.nan), up=self.decide(x.up), down=self.decide(x.down))

    def choose(self, condition: Truth, a: Float, b: Float) -> Float:
        if isinstance(condition := self.decide(condition), bool):
            return a if condition else b
        flags = (
            picked(condition, *pair) for pair in ((a.nan, b.nan), (a.up, b.up), (a.down, b.down))
        )
        signs = (z3.FreshBool(ctx=self.context) if x.minus is None else x.minus for x in (a, b))
        minus = None if a.minus is None and b.minus is None else picked(condition, *signs)
        nan, up, down = flags
        return Float(Ratio(z3.If(condition, a.value.term, b.value.term)), nan, up, down, minus)

    def _if_finite(self, a: Float, b: Float, test: Callable[[], Truth]) -> Truth:
        are_finite = both(a.is_finite, b.is_finite)
        return are_finite is not False and both(are_finite, self.decide(test()))

    def is_zero(self, x: Float) -> Truth:
        return not x.value.is_positive and self._if_finite(x, x, x.value.is_zero)

    def is_negative(self, x: Float) -> Truth:
        is_below = not x.value.is_positive and self._if_finite(x, x, x.value.is_negative)
        return either(x.down, is_below)

    def has_minus(self, x: Float) -> Truth:
        """The sign bit."""
        unknown = z3.FreshBool(ctx=self.context)
        of_zero = both(self.is_zero(x), unknown if x.minus is None else x.minus)
        return either(self.is_negative(x), of_zero, both(x.nan, unknown))

    def less(self, a: Float, b: Float) -> Truth:
        by_kind = either(both(a.down, either(b.is_finite, b.up)), both(a.is_finite, b.up))
        return either(by_kind, self._if_finite(a, b, (a.value + -b.value).is_negative))

    def equal(self, a: Float, b: Float) -> Truth:
        if (is_tie := self._if_finite(a, b, (a.value + -b.value).is_zero)) is True:
            self._ties.append((a.value, b.value))
        return either(both(a.up, b.up), both(a.down, b.down), is_tie)

    def same(self, a: Float, b: Float, *, with_signs: bool) -> Truth:
        """A goal: it settles nothing. All NaNs count alike."""
        kinds = both(alike(a.nan, b.nan), alike(a.up, b.up), alike(a.down, b.down))
        if kinds is False or a.is_finite is False:
            return kinds
        values = [(a.value + -b.value).is_zero()]
        for base in sorted(self._bases):
            values.append(self._have_equal_powers(base, a.value, b.value))
            self.facts += [self._have_equal_powers(base, *tie) for tie in self._ties]
        agree = either(*values)
        is_whole = a.value.top.is_int() and b.value.top.is_int()
        if with_signs and not is_whole and a.minus is not None and b.minus is not None:
            agree = both(agree, either(negated(a.value.is_zero()), alike(a.minus, b.minus)))
        return both(kinds, either(negated(a.is_finite), agree))

    def negate(self, x: Float) -> Float:
        return Float(-x.value, x.nan, x.down, x.up, None if x.minus is None else negated(x.minus))

    def absolute(self, x: Float) -> Float:
        return replace(self.choose(self.is_negative(x), self.negate(x), x), minus=False)

    def copysign(self, x: Float, sign: Float) -> Float:
        size = self.absolute(x)
        return self.choose(self.has_minus(sign), self.negate(size), size)

    def maximum(self, a: Float, b: Float, *, skips_nan: bool = False) -> Float:
        if isinstance(a.nan, bool) and isinstance(b.nan, bool) and (a.nan or b.nan):
            return b if a.nan == skips_nan else a
        chosen = self.choose(self.less(a, b), b, a)
        if chosen.minus is not None and a.minus is not None and b.minus is not None:
            pluses = (both(x.is_finite, x.value.is_zero(), negated(x.minus)) for x in (a, b))
            chosen = replace(chosen, minus=negated(either(*pluses)))
        else:
            chosen = replace(chosen, minus=None)
        if skips_nan:
            return self.choose(a.nan, b, self.choose(b.nan, a, chosen))
        return self.choose(a.nan, a, self.choose(b.nan, b, chosen))

    def minimum(self, a: Float, b: Float, *, skips_nan: bool = False) -> Float:
        """It asks whether `a < b`, as `maximum` does, so a tie gives each a different operand."""
        return self.negate(self.maximum(self.negate(b), self.negate(a), skips_nan=skips_nan))

    def add(self, a: Float, b: Float) -> Float:
        nan = either(a.nan, b.nan, both(a.up, b.down), both(a.down, b.up))
        up, down = (both(negated(nan), either(*own)) for own in ((a.up, b.up), (a.down, b.down)))
        return Float(a.value + b.value, nan, up, down)

    def multiply(self, a: Float, b: Float) -> Float:
        pairs = (a, b), (b, a)
        lost = (
            x.is_infinite is not False and both(x.is_infinite, self.is_zero(y)) for x, y in pairs
        )
        nan = either(a.nan, b.nan, *lost)
        is_infinite = both(negated(nan), either(a.is_infinite, b.is_infinite))
        return self._signed(a.value * b.value, nan, is_infinite, a, b)

    def divide(self, a: Float, b: Float) -> Float:
        by_zero = self.is_zero(b)
        of_zeros = by_zero is not False and both(by_zero, self.is_zero(a))
        nan = either(a.nan, b.nan, both(a.is_infinite, b.is_infinite), of_zeros)
        is_infinite = both(negated(nan), either(a.is_infinite, by_zero))
        zero = self.constant(0)
        if either(by_zero, negated(b.is_finite)) is not True:
            value = self.choose(b.is_infinite, zero, Float(a.value / b.value)).value
        else:
            value = zero.value
        return self._signed(value, nan, is_infinite, a, b)

    def _signed(self, value: Ratio, nan: Truth, is_infinite: Truth, a: Float, b: Float) -> Float:
        if is_infinite is False:
            return Float(value, nan)
        is_up = self.decide(alike(self.has_minus(a), self.has_minus(b)))
        return Float(value, nan, both(is_infinite, is_up), both(is_infinite, negated(is_up)))

    def exp(self, x: Float, base: str) -> Float:
        result = Float(self._power(base, x.value), x.nan, x.up)
        return self.choose(x.down, self.constant(0), result)

    def _power(self, base: str, exponent: Ratio) -> Ratio:
        """The power of a sum is a product, and each factor is an unknown positive number."""
        result = self._one
        for term in _terms(exponent):
            factor = self._factor(base, term)
            result = result * factor if term.scale > 0 else result / factor
        return result

    def _factor(self, base: str, term: _Term) -> Ratio:
        scale, (tops, bottoms) = abs(term.scale), term.ids
        inverse = self._logarithms.get(tops[0]) if len(tops) == 1 else None
        if inverse and (inverse[0], bottoms) == (base, ()) and scale in (1, 2, 3, 4):
            return reduce(Ratio.__mul__, [inverse[1]] * int(scale))
        if (key := (base, scale, tops, bottoms)) not in self._powers:
            self._powers[key] = power = self._once(
                key, lambda: Ratio(z3.FreshReal("power", self.context), is_positive=True)
            )
            self.facts.append((-power).is_negative())
            exponent = reduce(Ratio.__mul__, term.atoms, self._one)
            for other, theirs in (peers := self._peers.setdefault((base, scale, bottoms), [])):
                differs = negated((exponent + -other).is_zero())
                self.facts.append(either(differs, (power + -theirs).is_zero()))
            peers.append((exponent, power))
        return self._powers[key]

    def _have_equal_powers(self, base: str, a: Ratio, b: Ratio) -> Truth:
        return (self._power(base, a) + -self._power(base, b)).is_zero()

    def log(self, x: Float, base: str) -> Float:
        fresh = z3.FreshReal("log", self.context)
        self._powers[fresh.get_id()] = Ratio(fresh)  # keeps the id
        self._logarithms[fresh.get_id()] = base, x.value
        self._bases.add(base)
        return Float(Ratio(fresh), either(x.nan, self.is_negative(x)), x.up, self.is_zero(x))

    def sqrt(self, x: Float) -> Float:
        root, is_negative = Ratio(z3.FreshReal("root", self.context)), self.is_negative(x)
        is_root = both(root.top >= 0, (root * root + -x.value).is_zero())
        self.facts.append(either(negated(x.is_finite), is_negative, is_root))
        return Float(root, either(x.nan, is_negative), x.up)


class OrderedFloats(Floats):
    """For code that only compares and selects. A float is its rank among all floats.

    The zeros are -1 and 1, and the infinities are the two ends. That is far less logic.
    """

    def constant(self, x: float) -> Float:
        rank = 1 + int(np.float64(abs(x)).view(np.int64))
        return Float(Ratio(z3.RealVal(int(math.copysign(1, x)) * rank, self.context)), x != x)

    def variable(self, name: str, *, is_whole: bool = False) -> Float:
        rank, end = z3.Real(name, self.context), self.constant(math.inf).value.top
        self.facts += [either(rank <= -1, rank >= 1), rank <= end, rank >= -end]
        return Float(Ratio(rank), z3.Bool(f"{name}.n", self.context))

    def is_negative(self, x: Float) -> Truth:
        return x.value.top < 0

    def has_minus(self, x: Float) -> Truth:
        return picked(x.nan, z3.FreshBool(ctx=self.context), x.value.top < 0)

    def less(self, a: Float, b: Float) -> Truth:
        x, y = a.value.top, b.value.top
        return both(x < y, either(x < -1, y > 1))

    def equal(self, a: Float, b: Float) -> Truth:
        return negated(either(self.less(a, b), self.less(b, a)))

    def same(self, a: Float, b: Float, *, with_signs: bool) -> Truth:
        agree = a.value.top == b.value.top if with_signs else self.equal(a, b)
        return both(alike(a.nan, b.nan), either(a.nan, agree))

    def maximum(self, a: Float, b: Float, *, skips_nan: bool = False) -> Float:
        x, y = a.value.top, b.value.top
        if not skips_nan:
            return Float(Ratio(z3.If(x < y, y, x)), either(a.nan, b.nan))
        takes_b = either(a.nan, both(negated(b.nan), x < y))
        return Float(Ratio(picked(takes_b, y, x)), both(a.nan, b.nan))
