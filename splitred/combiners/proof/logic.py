"""Z3 formulas that fold what is already known, and quotients of polynomials.

Keeping a denominator apart, as its factors, turns an identity of quotients into one of
polynomials. Z3 settles that by multiplying out.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce, wraps
from typing import Any, TypeVar, cast

import z3

Truth = Any  # a Python bool where it is known, or else a formula
Number = Any  # a term of sort Real or Int
_Build = TypeVar("_Build", bound=Callable[..., Any])


def remembered(build: _Build) -> _Build:
    """Build a term once for the same operands, the first of which has a Z3 context.

    The paths of a proof share most of their terms, and Z3's Python layer is slow to make one.
    """

    @wraps(build)
    def once(*operands: Any) -> Any:
        known = vars(operands[0].ctx).setdefault("remembered", {})
        if (key := (build, *map(id, operands))) not in known:
            known[key] = build(*operands), operands  # an id lasts as long as its object
        return known[key][0]

    return cast(_Build, once)


def forget(context: Any) -> None:
    """Terms hold their context, so until this is called only the cycle collector could free it."""
    for name in ("remembered", "shared"):
        vars(context).pop(name, None)


_and, _or, _not = remembered(z3.And), remembered(z3.Or), remembered(z3.Not)


def both(*truths: Truth) -> Truth:
    if any(truth is False for truth in truths):
        return False
    unknown = [truth for truth in truths if truth is not True]
    return _and(*unknown) if unknown[1:] else unknown[0] if unknown else True


def either(*truths: Truth) -> Truth:
    if any(truth is True for truth in truths):
        return True
    unknown = [truth for truth in truths if truth is not False]
    return _or(*unknown) if unknown[1:] else unknown[0] if unknown else False


def negated(truth: Truth) -> Truth:
    return not truth if isinstance(truth, bool) else _not(truth)


def picked(condition: Truth, chosen: Truth, otherwise: Truth) -> Truth:
    if isinstance(condition, bool) or chosen is otherwise:
        return otherwise if condition is False else chosen
    if isinstance(chosen, bool) or isinstance(otherwise, bool):
        return either(both(condition, chosen), both(negated(condition), otherwise))
    return z3.If(condition, chosen, otherwise)


def alike(a: Truth, b: Truth) -> Truth:
    if isinstance(a, bool) or isinstance(b, bool):
        return picked(a, b, negated(b))
    return a == b


@remembered
def multiplied_out(term: Any) -> Any:
    return z3.simplify(term, som=True, sort_sums=True, som_blowup=1 << 20)


@dataclass(frozen=True, eq=False)
class Ratio:
    top: Number
    bottom: tuple[Number, ...] = ()  # factors, none of them zero
    is_positive: bool = False  # plainly so, being made of positive numbers by sums and products

    @property
    def ctx(self) -> Any:
        return self.top.ctx

    @property
    def term(self) -> Number:
        return real(self.top) / _product(self.bottom) if self.bottom else self.top

    @remembered
    def __neg__(self) -> Ratio:
        return Ratio(-self.top, self.bottom)

    @remembered
    def __add__(self, other: Ratio) -> Ratio:
        ours, theirs = _lacking(self.bottom, other.bottom), _lacking(other.bottom, self.bottom)
        top = _product([self.top, *ours]) + _product([other.top, *theirs])
        return Ratio(top, (*self.bottom, *ours), self.is_positive and other.is_positive)

    @remembered
    def __mul__(self, other: Ratio) -> Ratio:
        is_positive = self.is_positive and other.is_positive
        return Ratio(self.top * other.top, self.bottom + other.bottom, is_positive)

    @remembered
    def __truediv__(self, other: Ratio) -> Ratio:
        top, divisor = real(_product([self.top, *other.bottom])), multiplied_out(real(other.top))
        is_positive = self.is_positive and other.is_positive
        if z3.is_rational_value(divisor):
            return Ratio(top / divisor, self.bottom, is_positive)
        return Ratio(top, (*self.bottom, divisor), is_positive)

    @remembered
    def is_zero(self) -> Truth:
        return self.top == 0

    @remembered
    def is_negative(self) -> Truth:
        signs = (factor < 0 for factor in self.bottom)
        is_flipped = reduce(lambda a, b: negated(alike(a, b)), signs, False)
        return picked(is_flipped, self.top > 0, self.top < 0) if self.bottom else self.top < 0


def real(number: Number) -> Number:
    return z3.ToReal(number) if number.is_int() else number


def _product(factors: Iterable[Number]) -> Number:
    return reduce(operator.mul, factors)


def _lacking(ours: Iterable[Number], theirs: tuple[Number, ...]) -> list[Number]:
    """The factors of `theirs` that `ours` has not."""
    missing = Counter(x.get_id() for x in theirs) - Counter(x.get_id() for x in ours)
    return list(map({x.get_id(): x for x in theirs}.__getitem__, missing.elements()))
