"""A body and a merge on readable sample values, in f64 so that rounding plays no part."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from splitred.combiners.rule import Literal, show
from splitred.combiners.update import State, Update
from splitred.errors import InvalidProgram
from splitred.ir import INDEX, Array, Block, Constant, ScalarType
from splitred.ir.arithmetic import round_to, wrap
from splitred.ir.retyping import convert, retyped, to_double
from splitred.ir.tracing import trace
from splitred.reference import apply_block

SAMPLES = 256
Values = list[Array]  # a state or an element: one array of samples per scalar


@dataclass(frozen=True)
class Probe:
    """An update and a candidate merge, as functions on samples."""

    term_types: tuple[ScalarType, ...]
    state_types: tuple[ScalarType, ...]
    _update: Block
    _merge: Block | None
    neutral: Values
    _scales: Array  # of each sample: the last few are as large as the body's constants

    @staticmethod
    def of(
        update: Update,
        merge: Callable[[State, State], State] | None = None,
        neutral: Sequence[Literal] = (),
    ) -> Probe:
        types = update.state_types
        blocks = [update.block, *([trace(merge, types, types)] if merge else [])]
        retype = to_double
        try:
            blocks = [retyped(block, retype) for block in blocks]
        except InvalidProgram:  # a bitcast ties the code to its widths
            retype = lambda type_: type_  # noqa: E731
        return Probe(
            tuple(map(retype, update.term_types)),
            tuple(map(retype, types)),
            blocks[0],
            blocks[1] if merge else None,
            [np.full(SAMPLES, convert(v.array, v.type, retype(v.type))) for v in neutral],
            _scales(update),
        )

    def fold(self, state: Values, *elements: Values) -> Values:
        for terms in elements:
            state = [np.broadcast_to(x, SAMPLES) for x in apply_block(self._update, terms + state)]
        return state

    def merge(self, earlier: Values, later: Values) -> Values:
        assert self._merge
        return [np.broadcast_to(x, SAMPLES) for x in apply_block(self._merge, earlier + later)]

    def elements(self, count: int, rng: np.random.Generator) -> list[Values]:
        """Consecutive elements: a loop index among the terms grows from one to the next."""
        return [
            [np.full(SAMPLES, n) if t is INDEX else self._sample(t, rng) for t in self.term_types]
            for n in range(count)
        ]

    def init(self, rng: np.random.Generator) -> Values:
        return [self._sample(type_, rng) for type_ in self.state_types]

    def _sample(self, type_: ScalarType, rng: np.random.Generator) -> Array:
        """Small whole numbers first, which tie and read well; then fractions and wide integers."""
        small = np.concatenate(
            [rng.integers(1, 6, SAMPLES // 4), rng.integers(-5, 6, SAMPLES // 4)]
        )
        spread = np.where(self._scales > 1, self._scales, 50 if type_.is_integer else 3)
        values = np.concatenate([small, rng.normal(size=SAMPLES // 2) * spread])
        if type_.is_integer:
            return wrap(values.clip(-(2.0**62), 2.0**62).astype(np.int64), type_)
        with np.errstate(over="ignore"):
            return round_to(
                values + 1j * rng.permutation(values) if type_.kind == "complex" else values, type_
            )


def constants_of(update: Update) -> set[float]:
    """The magnitudes of its finite constants."""
    constants = (op.elements for op in update.block.ops if isinstance(op, Constant))
    return set(filter(math.isfinite, (float(abs(x.astype(complex)[0])) for x in constants)))


def _scales(update: Update) -> Array:
    large = [min(c, 1e100) for c in sorted(constants_of(update)) if c > 3] or [1.0]
    return np.concatenate([np.ones(SAMPLES // 4), np.resize(large, SAMPLES // 4)])


def mismatches(left: Values, right: Values) -> Array:
    """The samples on which two states differ by more than rounding."""
    wrong = np.zeros((), bool)
    for a, b in zip(left, right, strict=True):
        if a.dtype.kind in "ib":
            wrong = wrong | (a != b)
            continue
        slack = 1e-9 if a.real.itemsize == 8 else 2.0 ** (-4 * a.itemsize)
        with np.errstate(all="ignore"):
            for x, y in zip(_parts(a), _parts(b)):
                is_near = abs(x - y) <= slack * (1 + np.minimum(abs(x), abs(y)))
                wrong = wrong | ~(is_near | (x == y) | (x != x) & (y != y))
    return wrong


def _parts(x: Array) -> list[Array]:
    return [x.real, x.imag] if x.dtype.kind == "c" else [x.astype(np.float64, copy=False)]


def describe(values: Values, types: Sequence[ScalarType], at: int) -> str:
    shown = [show(x[at], type_) for x, type_ in zip(values, types)]
    return shown[0] if len(shown) == 1 else f"({', '.join(shown)})"
