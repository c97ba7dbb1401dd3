"""What the constants of two programs say: which may be rounded, and where to look between them."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from splitred.ir import Array, ScalarType
from splitred.ir.arithmetic import float_info
from splitred.verify.data import cast
from splitred.verify.facts import Facts

APPROXIMATION_ULPS = 8
_SHORT = 12  # a rounded f32 seldom has so few significant bits; an f16 or a bf16 never has more
_MAX_FOLDED = 64  # constants whose pairs are tried

# What a compiler may fold a program's constants into, if the program has the op.
_FOLDS_OF_ONE: dict[str, Callable[[Array], list[Array]]] = {
    "arith.divf": lambda a: [1 / a],
    "math.sqrt": lambda a: [np.sqrt(a), 1 / np.sqrt(a)],
    "math.rsqrt": lambda a: [1 / np.sqrt(a)],
    "math.exp": lambda a: [np.append(a, 1) / math.log(2)],
    "math.log": lambda a: [np.append(a, 1) * math.log(2)],
}
_FOLDS_OF_TWO: dict[str, Callable[[Array, Array], list[Array]]] = {
    "arith.addf": lambda a, b: [a + b],
    "arith.subf": lambda a, b: [a - b],
    "arith.mulf": lambda a, b: [a * b],
    "arith.divf": lambda a, b: [a / b, 1 / (a * b)],
}


def constant_rounding(before: Facts, after: Facts) -> float:
    """The relative error that the constants of just one side may bring in; 0 if all are exact."""
    errors = [
        _rounding(value, type_, other)
        for own, other in ((before, after), (after, before))
        for value, type_ in set(own.coefficients)
        if all(value != shared for shared, _ in other.coefficients)
    ]
    return max(errors, default=0.0)


def _rounding(value: float, type_: ScalarType, other: Facts) -> float:
    """A long fraction may be any polynomial's. A short one must show what it was rounded from.

    A few ulps of a narrow type would let 0.5 pass for 0.75.
    """
    if value % 1 and math.frexp(value)[0] * 2**_SHORT % 1:
        return APPROXIMATION_ULPS * float(float_info(type_).eps)
    with np.errstate(all="ignore"):
        exact = np.concatenate(list(_folded(other)))
    errors = np.abs(exact[cast(exact, type_).astype(np.float64) == value] / value - 1)
    return 2 * float(errors.max(initial=0))


def _folded(facts: Facts) -> Iterator[Array]:
    uses = Counter(value for value, _ in facts.coefficients)
    values = np.array(sorted(uses)[:_MAX_FOLDED])
    yield values  # the other side may hold them in a narrower type
    pairs = [(a, b) for a in values for b in values if a != b or uses[a] > 1]
    names = {op.name for op in facts.scalar_ops}
    for name in _FOLDS_OF_ONE.keys() & names:
        yield from _FOLDS_OF_ONE[name](values)
    for name in _FOLDS_OF_TWO.keys() & names:
        yield from _FOLDS_OF_TWO[name](*np.reshape(pairs, (-1, 2)).T)


def bands(before: Facts, after: Facts) -> tuple[list[float], list[float]]:
    """A value between each two neighbouring bounds: next to one side's own, and the others."""
    own = before.bounds ^ after.bounds
    middles: dict[bool, list[float]] = {True: [], False: []}
    for low, high in itertools.pairwise(sorted(before.bounds | after.bounds)):
        is_whole = isinstance(low, int) and isinstance(high, int)
        middles[low in own or high in own].append(
            (low + high) // 2 if is_whole else low / 2 + high / 2
        )
    return middles[True], middles[False]
