"""What a call of `einsum` or `reduce` asks of the compiler. It names a class of shapes, not one.

A request follows from the call alone, so a result's bits never depend on earlier calls.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from splitred.arrays.stored import Stored
from splitred.builders.labels import BROADCAST, Labels, Shape
from splitred.builders.subscripts import Path
from splitred.layouts import FEW, LARGE, Hints

_TWO_VECTORS = 32  # elements
_NARROW = 3  # stands for any row that leaves vectors mostly empty
_SHORT_ROW = 128  # elements, which the lanes sum in one chain each
_LONG_ROW = 1 << 17  # bytes
_FEW_RESULTS = 1 << 15


class Operand(NamedTuple):
    labels: Labels
    shape: Shape
    dtype: np.dtype[Any]


class Options(NamedTuple):
    dtype: Any
    threads: int | None
    batch_invariant: bool


class Request(NamedTuple):
    operands: tuple[Operand, ...]
    output: Labels
    how: str | Path  # a reduction's name, or the order of an einsum's contractions
    options: Options
    hints: Hints


def request_for(
    stored: Sequence[Stored],
    output: Labels,
    how: str | Path,
    options: Options,
    fixed: Collection[int] = (),
) -> Request:
    """Extents are dynamic on a CPU, but those of the `fixed` labels and those that sway a plan."""
    extents = {label: n for x in stored for label, n in zip(x.labels, x.shape)}
    reduced = extents.keys() - {*output, BROADCAST}
    largest = max(stored, key=lambda x: math.prod(x.shape))
    is_large, length = math.prod(largest.shape) >= LARGE, math.prod([extents[n] for n in reduced])
    # A contraction has, in two operands, an axis that the other lacks.
    own = [
        set(x.labels).difference(reduced, *(y.labels for y in stored if y is not x)) for x in stored
    ]
    is_contraction = sum(map(bool, own)) > 1
    static = {BROADCAST, *fixed}
    if is_large:
        static.update(label for label, n in extents.items() if n == 1)
        static.update(
            label for labels in own for label in labels if is_contraction and extents[label] < FEW
        )
    if 0 in extents.values() or any(x.target != "cpu" for x in stored):
        static.update(extents)
    inner = next((n for n in largest.labels[::-1] if n not in static or extents[n] > 1), BROADCAST)
    results, row = math.prod([extents[n] for n in output]), extents.get(inner, 1)
    is_narrow = is_large and row < (_TWO_VECTORS if inner in reduced else FEW)
    hints = Hints(
        is_small=length < 2**31 - 1,
        row=_NARROW
        if is_narrow
        else _SHORT_ROW
        if inner in reduced and row <= _SHORT_ROW
        else None,
        has_long_rows=inner in reduced
        and row * largest.dtype.itemsize >= _LONG_ROW
        and how in ("var", "logsumexp"),
        splits_k=is_contraction
        and results <= _FEW_RESULTS
        and length >= max(1 << 13, 64 * math.isqrt(results)),
        joins_loops=len(reduced) > 1 and all(x.is_dense for x in stored),
    )
    operands = (
        Operand(
            x.labels,
            tuple([n if label in static else None for label, n in zip(x.labels, x.shape)]),
            x.dtype,
        )
        for x in stored
    )
    return Request(tuple(operands), output, how, options, hints)
