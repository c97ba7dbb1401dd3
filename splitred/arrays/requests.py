"""What a function on arrays asks of the compiler. It names a class of shapes, not one.

A request follows from the call alone, so a result's bits never depend on earlier calls.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from splitred.arrays.stored import SHORT, Stored
from splitred.builders.labels import BROADCAST, Labels
from splitred.builders.paths import Path, steps_of
from splitred.layouts import (
    FEW,
    FEW_ROWS,
    LARGE,
    LONG_ROW,
    NARROW,
    NARROW_ROW,
    SHORT_ROW,
    Declared,
    Hints,
    Varies,
)

_BRIEF_ROW = 1 << 10  # elements; merging its lanes is a good part of the work
_MIDDLE_ROW = 1 << 14  # elements, which fill a block or two
_CACHED_ROW = 1 << 17  # bytes
# A class of extents is planned and scheduled for one that stands in for it. Those are odd, so
# that no choice counts on a loop that its vectors or tiles divide.
_STAND_INS = {NARROW_ROW: 27, SHORT_ROW: 79, 2048: 511, math.inf: 16383}  # by the class's bound
_FEW_LOOPS, _LONG_LOOP = 32, 1 << 12  # each in order, they would leave lanes and threads idle
_TYPICAL_ROWS: dict[int | None, int] = {
    NARROW: 11,
    SHORT_ROW: 47,
    _BRIEF_ROW: 255,
    _MIDDLE_ROW: 2047,
    LONG_ROW: LONG_ROW - 1,
}
_LONG_PRODUCT = 1 << 20  # factors; near 1 in f32, the rounding of each is biased by about 1e-9
LOOP = "loop"
_IN_TWO_PASSES = "var", "logsumexp", "argmax", "argmin"
_READ_ONLY_ELEMENTS = "sum", "mean", "prod", "max", "min", "any", "all"  # not indices or results


class Operand(NamedTuple):
    labels: Labels
    shape: Declared
    dtype: np.dtype[Any]


class Extras(NamedTuple):
    """What NumPy's reductions take beyond an array and its axes."""

    names: tuple[str, ...] = ()  # of the operands after the first, as the builder knows them
    ddof: float = 0
    flags_empty: bool = False  # a second result tells where too few elements were left


class Options(NamedTuple):
    dtype: Any
    threads: int | None
    batch_invariant: bool
    exact: bool = False
    extras: Extras = Extras()


class Request(NamedTuple):
    operands: tuple[Operand, ...]
    output: Labels
    how: str | Path  # a reduction's name, `LOOP`, or the order of an einsum's contractions
    options: Options
    hints: Hints
    is_optimistic: bool = False  # it takes no care of overflow, and fails if a result is not finite
    is_widened: bool = False  # a product of floats is so long that it accumulates in f64

    @property
    def rank(self) -> int:
        return max(len(x.labels) for x in self.operands)

    @property
    def may_join_loops(self) -> bool:
        """Whether the scheduler gains by knowing that an operand has no gaps."""
        return self.hints.row == NARROW or self.rank > 2

    @property
    def attempts(self) -> list[Request]:
        """Requests to try in turn. Each gives this one's bits, if it gives a result."""
        may_overflow = _family(self.how) == "mean" and self.operands[0].dtype.char in "fdFD"
        is_guarded = may_overflow and not self.options.exact
        return [self._replace(is_optimistic=True), self] if is_guarded else [self]


def _family(how: str | Path) -> str | Path:
    """The reduction whose plan suits this one too."""
    return how.removeprefix("nan").replace("std", "var") if isinstance(how, str) else how


@dataclass(frozen=True)
class _Step:
    """One op of the program, with rounded extents."""

    operands: Sequence[Labels]
    kept: Labels
    extents: Mapping[int, int]

    def count(self, labels: Iterable[int]) -> int:
        return math.prod(self.extents[label] for label in set(labels) - {BROADCAST})

    @property
    def reduced(self) -> set[int]:
        return {label for own in self.operands for label in own} - {*self.kept, BROADCAST}

    @property
    def is_contraction(self) -> bool:
        """Whether two operands each have a kept axis that no other has."""
        owners = ([n for n, x in enumerate(self.operands) if label in x] for label in self.kept)
        return len({own[0] for own in owners if len(own) == 1}) > 1

    @property
    def is_tiled(self) -> bool:
        """Whether every element is used so often that it is worth a register tile."""
        return all(self.count(set(self.kept) - set(own)) >= FEW for own in self.operands)

    @property
    def inner_to_outer(self) -> list[int]:
        """The axes of the largest operand."""
        labels = dict.fromkeys(max(self.operands, key=self.count)[::-1])
        return [label for label in labels if self.count([label]) > 1]

    @property
    def has_few_rows(self) -> bool:
        """Whether it reduces the columns of a large table that is wide and flat."""
        inner, length = self.inner_to_outer[:1], self.count(self.reduced)
        is_flat = len(self.reduced) == 1 and length <= FEW_ROWS and self.count(inner) > SHORT_ROW
        return is_flat and length * self.count(self.kept) >= LARGE and not self.is_contraction

    @property
    def has_stacked_rows(self) -> bool:
        """Whether each result has a short row in each of many tables, as a batch norm's does."""
        axes = self.inner_to_outer
        is_stack = [axis in self.reduced for axis in axes] == [True, False, True]
        if not is_stack or self.count(axes) < LARGE:
            return False
        return FEW < self.extents[axes[0]] <= SHORT_ROW and self.extents[axes[2]] > FEW_ROWS

    @property
    def short_labels(self) -> Iterator[int]:
        """Those whose extents are worth compiling in, so that their loops unroll or shuffle."""
        every = [*self.kept, *self.reduced]
        yield from (n for n in every if self.extents[n] <= (SHORT if self.is_contraction else 1))
        yield from self.reduced if self.count(self.reduced) <= SHORT else ()
        for labels in (*self.operands, self.kept):
            yield from takewhile(lambda label: self.count([label]) <= SHORT, labels[::-1])


def request_for(
    operands: Sequence[Stored],
    output: Labels,
    how: str | Path,
    options: Options,
    fixed: frozenset[int] = frozenset(),
) -> Request:
    """Extents are dynamic, but for those of the `fixed` labels and some short ones."""
    extents = {label: n for x in operands for label, n in zip(x.labels, x.shape)}
    if any(x.kind.target == "dask" or 0 in x.shape for x in operands):
        fixed = frozenset(extents)
    inputs, family = [x.labels for x in operands], _family(how)
    pairs = [(inputs, output)] if isinstance(how, str) else steps_of(inputs, how)
    steps = [_Step(own, kept, extents) for own, kept in pairs]
    sizes = math.prod(extents.values()) // 4, *(math.prod(x.shape) for x in operands)
    is_large, is_dense = max(sizes) >= LARGE // 2, all(x.is_dense for x in operands)
    narrow = _narrow_label(steps[0], family) if is_large and is_dense and not steps[1:] else None
    short = {label for step in steps for label in step.short_labels if is_large}
    static = {BROADCAST, *fixed, *short - {narrow}}
    is_tiled = is_large and any(step.is_contraction for step in steps)
    stand_ins = {label: _stand_in(n) for label, n in extents.items() if is_tiled}
    hints = None
    for step in [step for step in steps if step.reduced][::-1] or steps[:1]:
        own = _hints(step, family, operands[0].kind.dtype, static, narrow, stand_ins)
        hints = own._replace(later=hints)
    assert hints
    # Where they could be, axes have been joined already; but not on Dask.
    hints = hints._replace(joins_loops=any(x.kind.target == "dask" for x in operands))
    if is_dense and family in ("sum", "mean") and operands[0].kind.dtype == np.float32:
        # Or else each row would pay for widening its sum to f64.
        hints = hints._replace(reduces_row_last=steps[0].has_stacked_rows)
    typical = stand_ins or _typical_row(steps[0], hints, is_large=is_large)
    typical |= dict.fromkeys(steps[0].reduced, _stand_in(FEW_ROWS)) if hints.has_few_rows else {}
    varying = {label: Varies(n) for label, n in typical.items()}

    def declared(x: Stored) -> Operand:
        shape = (
            n if label in static else varying.get(label) for label, n in zip(x.labels, x.shape)
        )
        return Operand(x.labels, tuple(shape), x.kind.dtype)

    is_widened = family == "prod" and steps[0].count(steps[0].reduced) > _LONG_PRODUCT
    request = Request(tuple(map(declared, operands)), output, how, options, hints)
    return request._replace(is_widened=is_widened and not options.batch_invariant)


def _stand_in(extent: int) -> int:
    return next(own for bound, own in _STAND_INS.items() if extent <= bound)


def _typical_row(step: _Step, hints: Hints, *, is_large: bool) -> dict[int, int]:
    """The innermost axis of a table and its stand-in, if the scheduler needs to be told."""
    if len(axes := step.inner_to_outer) < 2:
        return {}
    if hints.row in _TYPICAL_ROWS:
        return {axes[0]: _TYPICAL_ROWS[hints.row]}
    is_narrow = is_large and step.extents[axes[0]] <= NARROW_ROW
    return {axes[0]: _STAND_INS[NARROW_ROW]} if is_narrow else {}


def _narrow_label(step: _Step, how: str | Path) -> int | None:
    """The columns of a tall, narrow table. One loop can run over several rows, of any width."""
    if isinstance(how, str) and how not in _READ_ONLY_ELEMENTS:
        return None
    if len(axes := step.inner_to_outer) < 2 or set(step.operands) != {tuple(axes[::-1])}:
        return None
    is_narrow = axes[0] in step.kept and step.extents[axes[0]] <= NARROW_ROW
    is_tall = axes[1] in step.reduced and step.extents[axes[1]] > SHORT_ROW
    return axes[0] if is_narrow and is_tall else None


def _hints(
    step: _Step,
    how: str | Path,
    dtype: np.dtype[Any],
    static: set[int],
    narrow: int | None,
    typical: Mapping[int, int],
) -> Hints:
    results, length = step.count(step.kept), step.count(step.reduced)
    inner = step.inner_to_outer[:1]
    row = step.count(inner) if step.reduced.intersection(inner) else 0
    bounds = (SHORT_ROW, _BRIEF_ROW, _MIDDLE_ROW) if step.inner_to_outer[1:] else (SHORT_ROW,)
    bound = next((n for n in bounds if row <= n), LONG_ROW)
    is_told = row and not static.issuperset(inner) and not step.is_tiled
    is_told = is_told and (how != LOOP or bound == SHORT_ROW)
    loops = [*step.kept, *sorted(step.reduced)] if typical else []
    return Hints(
        is_small=length < 2**31 - 1,
        row=NARROW if narrow is not None else bound if is_told else None,
        has_few_rows=step.has_few_rows and not step.reduced & static,
        has_long_rows=row * dtype.itemsize >= _CACHED_ROW
        and how in _IN_TWO_PASSES
        and (results == 1 or not str(how).startswith("arg"))
        and (how, dtype.name) != ("var", "float32"),
        extents=tuple(step.extents[n] if n in static else typical[n] for n in loops),
        joins_loops=False,
        cuts_runs=results <= _FEW_LOOPS and length > _LONG_LOOP if how == LOOP else None,
    )
