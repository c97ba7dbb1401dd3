"""How an operand lies in memory, and so in which order a kernel takes its axes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from splitred.builders.labels import BROADCAST, Labels
from splitred.errors import BadArgument
from splitred.layouts import Extents, element_strides
from splitred.limits import CACHED_CALLS

# An array's shape, strides, dtype and class. A Dask array has no strides.
Signature = tuple[Extents, Extents | None, np.dtype[Any], type]
Adapter = Callable[[Any], Any] | None
Axes = frozenset[int] | range
SHORT = 16  # a longer extent is rounded up to a power of two


class Kind(NamedTuple):
    """What a kernel is chosen by. Arrays of one kind differ only in sizes that it is passed."""

    shape: Extents  # rounded
    dtype: np.dtype[Any]  # in the machine's byte order
    target: str  # where it is
    order: Labels  # in which the kernel takes its axes
    # In that order, whether each axis's elements lie end to end. None if it is copied, or lazy.
    adjoins: tuple[bool, ...] | None


def signature_of(x: Any) -> Signature:
    return x.shape, getattr(x, "strides", None), x.dtype, type(x)


def kinds_of(
    signatures: Sequence[Signature], *, follows_memory: bool, fixed: Axes = frozenset()
) -> tuple[Kind, ...]:
    """The `fixed` axes keep their extents. All do, if an array is lazy or empty."""
    for shape, strides, _, _ in signatures:
        if strides is None or 0 in shape:
            return tuple([_kind(x, follows_memory, range(len(x[0]))) for x in signatures])
    return tuple([_kind(x, follows_memory, fixed) for x in signatures])


@lru_cache(CACHED_CALLS)  # one operand often keeps its shape while another grows
def _kind(signature: Signature, follows_memory: bool, fixed: Axes) -> Kind:
    shape, strides, dtype, class_ = signature
    rounded = tuple([n if n <= SHORT else 1 << (n - 1).bit_length() for n in shape])
    if fixed:
        rounded = tuple([shape[n] if n in fixed else own for n, own in enumerate(rounded)])
    order, size = tuple(range(len(shape))), dtype.itemsize or 1
    target = "cpu" if class_ is np.ndarray else "dask" if strides is None else "cuda"
    if strides is None or not dtype.isnative or math.gcd(size, *strides) < size:
        return Kind(rounded, dtype.newbyteorder("="), target, order, None)
    if follows_memory and not all(map(operator.gt, strides, (*strides[1:], 0))):
        order = _memory_order(shape, strides)
        shape, strides = (tuple([own[n] for n in order]) for own in (shape, strides))
    steps = element_strides(shape, strides, size)
    spans = *map(operator.mul, steps[1:], shape[1:]), 1
    return Kind(rounded, dtype, target, order, tuple(map(operator.eq, steps, spans)))


def _memory_order(shape: Extents, strides: Extents) -> Labels:
    """By falling stride, after the axes that are broadcast. Those of one element stay in place."""
    moving = [n for n, extent in enumerate(shape) if extent > 1]
    moved = dict(zip(moving, sorted(moving, key=lambda n: -abs(strides[n]) or -math.inf)))
    return tuple([moved.get(n, n) for n in range(len(shape))])


class Stored(NamedTuple):
    """An operand as a kernel sees it. Each of its axes is a run of the array's own."""

    kind: Kind
    runs: tuple[Labels, ...]
    labels: Labels

    @staticmethod
    def of(
        kind: Kind, labels: Labels, may_join: Callable[[int, int], bool] = lambda *_: False
    ) -> Stored:
        """Axes that adjoin, and whose labels `may_join`, become one under the first label."""
        # On Dask, a reshape would move data between chunks.
        adjoins, runs = kind.adjoins or [kind.target != "dask"] * len(labels), list[Labels]()
        for n, axis in enumerate(kind.order):
            if n and adjoins[n - 1] and may_join(labels[kind.order[n - 1]], labels[axis]):
                runs[-1] += (axis,)
            else:
                runs.append((axis,))
        return Stored(kind, tuple(runs), tuple(labels[run[0]] for run in runs))

    @property
    def shape(self) -> Extents:
        return self._joined(self.kind.shape)

    def _joined(self, shape: Extents) -> Extents:
        return tuple([math.prod([shape[n] for n in run]) for run in self.runs])

    @property
    def is_dense(self) -> bool:
        return all(self.kind.adjoins or ())

    @property
    def is_copied(self) -> bool:
        return self.kind.target == "cpu" and self.kind.adjoins is None

    @property
    def is_as_given(self) -> bool:
        return not self.is_copied and self.kind.order == tuple(range(len(self.runs)))

    def adapter(self, given: Extents) -> Adapter:
        """From an array of this shape to the kernel's. It copies only if it must."""
        if self.is_as_given:
            return None
        order, shape, dtype = self.kind.order, self._joined(given), self.kind.dtype
        if self.kind.adjoins is None:
            return lambda x: np.asarray(x, dtype, "C").reshape(shape)
        return lambda x: x.transpose(order).reshape(shape)


def joined(
    kinds: Sequence[Kind],
    inputs: Sequence[Labels],
    output: Labels,
    is_allowed: Callable[[int, int], bool] = lambda *_: True,
) -> tuple[list[Stored], Labels]:
    """Two axes become one if they adjoin in every operand, and in the result, that has either."""
    pairs = [set(pairwise(output))]
    for kind, labels in zip(kinds, inputs):
        runs = Stored.of(kind, labels, lambda *_: True).runs * (len(set(labels)) == len(labels))
        pairs.append({(labels[a], labels[b]) for run in runs for a, b in pairwise(run)})

    def may_join(*pair: int) -> bool:
        owners = (own for own, labels in zip(pairs, [output, *inputs]) if set(pair) & set(labels))
        return BROADCAST not in pair and is_allowed(*pair) and all(pair in own for own in owners)

    stored = [Stored.of(kind, labels, may_join) for kind, labels in zip(kinds, inputs)]
    return stored, tuple(n for n in output if any(n in x.labels for x in stored))


def summed_as_stored(stored: Sequence[Stored], output: Labels) -> list[Stored]:
    """Loops run in the order of their labels, so summed ones trade numbers to follow memory."""
    by_size = sorted(stored, key=lambda x: -math.prod(x.shape))
    inner_first = dict.fromkeys(label for x in by_size for label in x.labels[::-1])
    summed = [label for label in inner_first if label not in (*output, BROADCAST)]
    renamed = dict(zip(summed, sorted(summed, reverse=True)))
    return [x._replace(labels=tuple(renamed.get(n, n) for n in x.labels)) for x in stored]


def adapted(adapters: Sequence[Adapter], arrays: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([adapt(x) if adapt else x for adapt, x in zip(adapters, arrays)])


def target_of(stored: Sequence[Stored]) -> str:
    target, *others = sorted({x.kind.target for x in stored} - {"cpu"}) or ["cpu"]
    if others:
        raise BadArgument("Dask arrays and arrays on a GPU cannot be mixed")
    return target
