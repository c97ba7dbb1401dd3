"""What a function on arrays asks of the compiler. It names a class of shapes, not one.

A request follows from the call alone, so a result's bits never depend on earlier calls.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from splitred.arrays.stored import Stored
from splitred.builders.labels import BROADCAST, Labels
from splitred.builders.subscripts import Path
from splitred.layouts import FEW, LARGE, NARROW, Declared, Hints, Varies

_ONE_CHAIN = 16  # elements, which are summed in order
_HALF_VECTOR = 32  # bytes
_SHORT_ROW = 128  # elements, which the lanes sum in one chain each
_LONG_ROW = 1 << 17  # bytes
_FEW_RESULTS, _LONG_K = 1 << 15, 1 << 13
_FEW_LOOPS, _LONG_LOOP = 32, 1 << 12  # each in order, they would leave lanes and threads idle
LOOP = "loop"
_IN_TWO_PASSES = "var", "logsumexp"


class Operand(NamedTuple):
    labels: Labels
    shape: Declared
    dtype: np.dtype[Any]


class Options(NamedTuple):
    dtype: Any
    threads: int | None
    batch_invariant: bool
    exact: bool = False


class Request(NamedTuple):
    operands: tuple[Operand, ...]
    output: Labels
    how: str | Path  # a reduction's name, `LOOP`, or the order of an einsum's contractions
    options: Options
    hints: Hints


def request_for(
    operands: Sequence[Stored],
    output: Labels,
    how: str | Path,
    options: Options,
    fixed: frozenset[int] = frozenset(),
) -> Request:
    """Extents are dynamic, but for those of the `fixed` labels and some short ones."""
    if any(x.kind.target == "dask" or 0 in x.shape for x in operands):
        fixed = frozenset(label for x in operands for label in x.labels)
    extents = {label: n for x in operands for label, n in zip(x.labels, x.shape)}
    reduced = extents.keys() - {*output, BROADCAST}
    results, length = (math.prod(extents[n] for n in own) for own in (output, reduced))
    is_large = max(math.prod(x.shape) for x in operands) >= LARGE
    is_contraction = _is_contraction(operands, output)
    thin = {label for label, n in extents.items() if n == 1 or (n < FEW and is_contraction)}
    static = {BROADCAST, *fixed, *(thin if is_large else ())}
    joins_loops = len(reduced) > 1 and all(all(x.kind.adjoins or ()) for x in operands)
    axes = _inner_to_outer(operands, {label for label in static if extents.get(label, 1) == 1})
    is_summed = bool(axes) and axes[0] in reduced
    # The planner may join the innermost axes into one loop, and a hint is about that loop.
    inner = [*takewhile(lambda n: (n in reduced) == is_summed, axes if joins_loops else axes[:1])]
    row = math.prod(extents[label] for label in inner) if inner else 0
    itemsize = max(1, operands[0].kind.dtype.itemsize)
    is_narrow = is_large and 0 < row <= (_ONE_CHAIN if is_summed else _HALF_VECTOR // itemsize)
    is_long = is_summed and row * itemsize >= _LONG_ROW
    is_deep = length >= max(_LONG_K, 64 * math.isqrt(results))
    hints = Hints(
        is_small=length < 2**31 - 1,
        row=NARROW if is_narrow else _SHORT_ROW if is_summed and row <= _SHORT_ROW else None,
        has_long_rows=is_long
        and how in _IN_TWO_PASSES
        and (how, operands[0].kind.dtype.name) != ("var", "float32"),
        splits_k=is_contraction and results <= _FEW_RESULTS and is_deep,
        joins_loops=joins_loops,
        cuts_runs=results <= _FEW_LOOPS and length > _LONG_LOOP if how == LOOP else None,
    )

    unknown = dict.fromkeys(inner if is_narrow else (), Varies(NARROW))

    def declared(x: Stored) -> Operand:
        shape = (
            n if label in static else unknown.get(label) for label, n in zip(x.labels, x.shape)
        )
        return Operand(x.labels, tuple(shape), x.kind.dtype)

    return Request(tuple(map(declared, operands)), output, how, options, hints)


def _is_contraction(operands: Sequence[Stored], output: Labels) -> bool:
    """Whether two operands each have a kept axis that no other has."""
    owners = ([n for n, x in enumerate(operands) if label in x.labels] for label in output)
    return len({own[0] for own in owners if len(own) == 1}) > 1


def _inner_to_outer(operands: Sequence[Stored], ignored: set[int]) -> list[int]:
    """The labels of the operands with the most, if those agree on the innermost in one op."""
    labels = [[*dict.fromkeys(n for n in x.labels[::-1] if n not in ignored)] for x in operands]
    first, *others = (own for own in labels if len(own) == max(map(len, labels)))
    return first if len(operands) <= 2 and all(own[:1] == first[:1] for own in others) else []
