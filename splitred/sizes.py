"""Sizes that are known only at run time: polynomials in a kernel's extents and strides.

Sums and products have one form, so equal sizes compare equal. A quotient, a minimum or a maximum is
a new *atom*. Each size has bounds that always hold, and an estimate to choose a schedule by.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import reduce

from splitred.forking import cached_property

LARGEST = 1 << 63  # no extent or stride of an array reaches this


@dataclass(frozen=True, order=True)
class Atom:
    text: str
    operation: str = field(compare=False)  # "input", "//", "min" or "max"
    operands: tuple[Extent, ...] = field(compare=False)  # an input's is its position
    estimate: int = field(compare=False)
    bounds: tuple[int, int] = field(compare=False)


Product = tuple[Atom, ...]


@dataclass(frozen=True, repr=False)
class Dynamic:
    """Never a constant: arithmetic that gives one gives an `int`. It cannot be compared by `<`."""

    terms: tuple[tuple[Product, int], ...]

    @staticmethod
    def input(position: int, estimate: int, least: int = -LARGEST) -> Dynamic:
        return _atom(Atom(f"n{position}", "input", (position,), estimate, (least, LARGEST)))

    def __add__(self, other: Extent) -> Extent:
        total = Counter(dict(self.terms))
        total.update(dict(terms_of(other)))
        return _sum(total)

    def __mul__(self, other: Extent) -> Extent:
        if not isinstance(other, int | Dynamic):
            return NotImplemented
        total = Counter[Product]()
        for ours, a in self.terms:
            for theirs, b in terms_of(other):
                total[tuple(sorted(ours + theirs))] += a * b
        return _sum(total)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: int) -> Extent:
        return -self + other

    def __floordiv__(self, divisor: Extent) -> Extent:
        return _quotient(self, divisor)

    def __rfloordiv__(self, numerator: int) -> Extent:
        return _quotient(numerator, self)

    def __mod__(self, divisor: Extent) -> Extent:
        rest = self - self // divisor * divisor
        if isinstance(rest, Dynamic):  # its two terms alone would give no bounds
            vars(rest)["bounds"] = 0, max(1, most(divisor)) - 1
        return rest

    def __rmod__(self, numerator: int) -> Extent:
        return numerator - numerator // self * self

    def __repr__(self) -> str:
        products = ([a.text for a in own] + [str(n)] * (n != 1 or not own) for own, n in self.terms)
        return " + ".join(map(" * ".join, products))

    @cached_property
    def estimate(self) -> int:
        return sum(n * math.prod(atom.estimate for atom in own) for own, n in self.terms)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        low = high = 0
        for product, factor in self.terms:
            ends = [factor]
            for atom in product:
                ends = [a * b for a in (min(ends), max(ends)) for b in atom.bounds]
            low, high = low + min(ends), high + max(ends)
        return low, high


Extent = int | Dynamic


def terms_of(size: Extent) -> Iterable[tuple[Product, int]]:
    return size.terms if isinstance(size, Dynamic) else [((), size)]


def estimate(size: Extent) -> int:
    return size.estimate if isinstance(size, Dynamic) else size


def shown(size: Extent) -> str:
    """A formula would be too long to read, so a dynamic size is shown by its estimate."""
    return f"~{size.estimate}" if isinstance(size, Dynamic) else str(size)


def least(size: Extent) -> int:
    return size.bounds[0] if isinstance(size, Dynamic) else size


def most(size: Extent) -> int:
    return size.bounds[1] if isinstance(size, Dynamic) else size


def product(sizes: Iterable[Extent]) -> Extent:
    total: Extent = 1
    for size in sizes:
        total = total * size
    return total


def ceildiv(size: Extent, divisor: Extent) -> Extent:
    return (size + divisor - 1) // divisor


def minimum(a: Extent, b: Extent) -> Extent:
    return a if least(b - a) >= 0 else b if least(a - b) >= 0 else _extreme("min", a, b)


def maximum(a: Extent, b: Extent) -> Extent:
    return b if least(b - a) >= 0 else a if least(a - b) >= 0 else _extreme("max", a, b)


def ratio(a: Extent, b: Extent) -> Fraction | None:
    """`a / b`, if that is a constant other than 0."""
    (_, ours), (_, theirs) = (next(iter(terms_of(size))) for size in (a, b))
    return Fraction(ours, theirs) if ours and theirs and a * theirs == b * ours else None


def _atom(atom: Atom) -> Dynamic:
    return Dynamic((((atom,), 1),))


def _sum(terms: Mapping[Product, int]) -> Extent:
    kept = tuple(sorted((term for term in terms.items() if term[1]), reverse=True))
    return Dynamic(kept) if any(own for own, _ in kept) else terms.get((), 0)


def _extreme(name: str, *operands: Extent) -> Dynamic:
    pick, (a, b) = {"min": min, "max": max}[name], sorted(operands, key=str)
    guess, low, high = (pick(read(a), read(b)) for read in (estimate, least, most))
    return _atom(Atom(f"{name}({a}, {b})", name, (a, b), guess, (low, high)))


def _quotient(size: Extent, divisor: Extent) -> Extent:
    """A divisor below 1 counts as 1."""
    divisor, whole = maximum(divisor, 1), dict[Product, int]()
    if isinstance(divisor, int):
        whole = {own: n // divisor for own, n in terms_of(size) if n % divisor == 0}
    rest = size - _sum(whole) * divisor
    ends = [a // b for a in (least(rest), most(rest)) for b in (least(divisor), most(divisor))]
    if min(ends) == max(ends):
        return _sum(whole) + ends[0]
    guess, text = estimate(rest) // max(1, estimate(divisor)), f"(({rest}) // ({divisor}))"
    return _sum(whole) + _atom(Atom(text, "//", (rest, divisor), guess, (min(ends), max(ends))))


class Flattened:
    """Some sizes as steps of two operands. Values are inputs, constants, then results."""

    def __init__(self, sizes: Iterable[Extent], inputs: int) -> None:
        # While they are collected, constant `n` has the position `~n`, and steps follow the inputs.
        self._inputs, self._atoms = inputs, dict[Atom, int]()
        self._constants, self._steps = {0: ~0}, dict[tuple[str, int, int], int]()
        roots = {size: self._size(size) for size in sizes}

        def final(at: int) -> int:
            return inputs + ~at if at < 0 else at + len(self._constants) * (at >= inputs)

        self.constants = list(self._constants)
        self.steps = [(name, final(left), final(right)) for name, left, right in self._steps]
        self.positions = {size: final(at) for size, at in roots.items()}

    def _size(self, size: Extent) -> int:
        return self._joined("+", (self._term(*term) for term in terms_of(size)))

    def _joined(self, name: str, positions: Iterable[int]) -> int:
        def step(left: int, right: int) -> int:
            return self._steps.setdefault((name, left, right), self._inputs + len(self._steps))

        return reduce(step, positions)

    def _term(self, atoms: Product, factor: int) -> int:
        factors = list(map(self._atom, atoms))
        if factor != 1 or not atoms:
            factors.append(self._constants.setdefault(factor, ~len(self._constants)))
        return self._joined("*", factors)

    def _atom(self, atom: Atom) -> int:
        if atom.operation == "input":
            return estimate(atom.operands[0])
        if atom not in self._atoms:
            self._atoms[atom] = self._joined(atom.operation, map(self._size, atom.operands))
        return self._atoms[atom]
