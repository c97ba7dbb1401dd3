"""The order in which an einsum contracts its operands, and the axes of what lies between."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from splitred.builders.labels import BROADCAST, Labels, Shape
from splitred.forking import NO_FORK
from splitred.layouts import FEW

_NOMINAL_EXTENT = 256  # stands in for one that is not known
_MOST_SEARCHED = 6  # operands; the order of more is found greedily
_PRODUCTS_PER_ELEMENT = 16  # that take as long as storing an element and loading it again


class Contraction(NamedTuple):
    """Its operands leave the list, and its result joins the end."""

    positions: tuple[int, ...]
    kept: Labels


Path = tuple[Contraction, ...]


def contraction_path(inputs: Sequence[Labels], output: Labels, shapes: Sequence[Shape]) -> Path:
    extents = defaultdict[int, int](lambda: _NOMINAL_EXTENT)
    for labels, shape in zip(inputs, shapes):
        extents.update((n, extent) for n, extent in zip(labels, shape) if extent)
    terms = [tuple(dict.fromkeys(n for n in labels if n != BROADCAST)) for labels in inputs]
    path = []
    for positions in map(tuple, map(sorted, _cheapest_order(terms, output, extents))):
        chosen = [terms[n] for n in positions]
        terms = [term for n, term in enumerate(terms) if n not in positions]
        terms.append(_kept(chosen, [*terms, output], extents) if terms else output)
        path.append(Contraction(positions, terms[-1]))
    return tuple(path)


def steps_of(inputs: Sequence[Labels], path: Path) -> Iterator[tuple[list[Labels], Labels]]:
    """The labels of each contraction's operands, and those of its result."""
    terms = list(inputs)
    for positions, kept in path:
        yield [terms[n] for n in positions], kept
        terms = [*(term for n, term in enumerate(terms) if n not in positions), kept]


def _cheapest_order(
    terms: Sequence[Labels], output: Labels, extents: Mapping[int, int]
) -> Sequence[Sequence[int]]:
    if len(terms) <= 2:
        return [range(len(terms))]
    with NO_FORK:
        import opt_einsum

    *inputs, right = ("".join(map(opt_einsum.get_symbol, x)) for x in [*terms, output])
    sizes = [tuple(extents[label] for label in term) for term in terms]
    search = opt_einsum.DynamicProgramming(f"combo-{_PRODUCTS_PER_ELEMENT}", search_outer=True)
    order, _ = opt_einsum.contract_path(
        f"{','.join(inputs)}->{right}",
        *sizes,
        shapes=True,
        optimize=search if len(terms) <= _MOST_SEARCHED else "greedy",
    )
    return list(order)


def _kept(chosen: Sequence[Labels], later: Sequence[Labels], extents: Mapping[int, int]) -> Labels:
    """In an order that lets vectors run along the result without shuffling a large operand."""
    largest, *others = sorted(chosen, key=lambda own: -math.prod(extents[n] for n in own))
    needed = {label for term in later for label in term}
    ours = [label for label in largest if label in needed]
    theirs = [*dict.fromkeys(n for own in others for n in own if n in needed and n not in ours)]
    if alike := [term for term in later if set(term) == {*ours, *theirs}]:
        return alike[0]
    is_broadcast = ours[-1:] != list(largest[-1:]) or any(extents[n] < FEW for n in ours[-1:])
    fills_vectors = math.prod(extents[label] for label in theirs) >= FEW
    return (*ours, *theirs) if is_broadcast and fills_vectors else (*theirs, *ours)
