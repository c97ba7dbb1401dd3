"""Extents that follow from others, as a mask's length does from those of a cache and a prompt."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from splitred.sizes import Dynamic, Extent, estimate, terms_of

Symbol = Hashable
_MOST_SOLVED = 256  # each takes one more pass over the equations

SIZE_FUNCTIONS: Mapping[str, Callable[..., Extent | None]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    **dict.fromkeys(("arith.divsi", "arith.divui"), lambda a, b: a // b if b != 0 else None),
    **dict.fromkeys(("arith.maxsi", "arith.maxui"), lambda a, b: a if a == b else None),
}


class Equation(NamedTuple):
    """`symbol = function(*operands)`. The function gives None where it cannot tell."""

    symbol: Symbol
    function: Callable[..., Extent | None]
    operands: tuple[Symbol, ...]


def dependent(unknowns: Sequence[Symbol], equations: Sequence[Equation]) -> dict[Symbol, Extent]:
    """Each of the unknowns that an equation gives, in terms of those that stay free.

    Unknown `n` is the input `n` of the sizes.
    """
    values: list[Extent] = [Dynamic.input(n, 1, 1) for n in range(len(unknowns))]
    inputs = list(values)
    for _ in range(min(len(unknowns), _MOST_SOLVED)):
        found = filter(None, map(_solved, _gaps(dict(zip(unknowns, values)), equations)))
        if (solution := next(found, None)) is None:
            break
        values = [substituted(value, dict([solution])) for value in values]
    return {symbol: new for symbol, new, old in zip(unknowns, values, inputs) if new != old}


def inputs_of(size: Extent) -> set[int]:
    """Of a polynomial in inputs alone."""
    return {estimate(atom.operands[0]) for atoms, _ in terms_of(size) for atom in atoms}


def substituted(size: Extent, inputs: Mapping[int, Extent]) -> Extent:
    """Of a polynomial in inputs alone."""
    total: Extent = 0
    for atoms, factor in terms_of(size):
        term: Extent = factor
        for atom in atoms:
            term *= inputs.get(estimate(atom.operands[0]), Dynamic((((atom,), 1),)))
        total += term
    return total


def _gaps(known: dict[Symbol, Extent], equations: Sequence[Equation]) -> Iterable[Extent]:
    """Sizes that should be 0."""

    def value(symbol: Symbol) -> Extent | None:
        return symbol if isinstance(symbol, int) else known.get(symbol)

    for symbol, function, operands in equations:
        sizes = [size for size in map(value, operands) if size is not None]
        if len(sizes) < len(operands) or (new := function(*sizes)) is None or _is_huge(new):
            continue
        if (old := value(symbol)) is None:
            known[symbol] = new
        else:
            yield new - old


def _is_huge(size: Extent) -> bool:
    return sum(1 + len(atoms) for atoms, _ in terms_of(size)) > 64 or len(str(size)) > 1024


def _solved(gap: Extent) -> tuple[int, Extent] | None:
    """An input as a sum of positive terms without it, so that it is never negative."""
    terms = list(terms_of(gap))
    if any(atom.operation != "input" for atoms, _ in terms for atom in atoms):
        return None
    for atoms, factor in terms:
        others = [term for term in terms if term[0] != atoms]
        fits = others and all(n * factor < 0 and n % factor == 0 for _, n in others)
        if len(atoms) == 1 and fits and all(atoms[0] not in own for own, _ in others):
            rest = substituted(gap, {(position := estimate(atoms[0].operands[0])): 0})
            return position, (rest if factor < 0 else -rest) // abs(factor)
    return None
