"""Making an input simpler while the programs still differ on it.

This is also what makes a difference visible: a term that is lost among a million changes no
bf16 sum, but it changes the sum of itself alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from splitred.ir import ScalarType
from splitred.reference.work import Meter
from splitred.verify.data import BIG, Level, scalar
from splitred.verify.pair import Trial
from splitred.verify.probes import Probe

# What no sum, product, maximum or softmax, minimum, or `and` notices.
_BACKGROUNDS: tuple[Level, ...] = (0, 1, -math.inf, math.inf, -1, -BIG)
_MAX_PIECES = 12
_CLEAR = 1e-4  # a contrast that neither rounding nor an approximation has


class Comparable(Protocol):
    """Two programs, or a program and a black box."""

    meter: Meter

    @property
    def free_arguments(self) -> Mapping[int, ScalarType]: ...

    def trials(self, probes: Sequence[Probe]) -> Sequence[Trial | None]: ...


def simplifications(pair: Comparable, trial: Trial, deadline: float) -> Iterator[Probe]:
    """One for each background, until the meter reaches `deadline`."""
    order = sorted(pair.free_arguments, key=lambda n: trial.probe.arguments[n].size)
    for background in _BACKGROUNDS:
        if pair.meter.work > deadline:
            return
        shrinker = _Shrinker(pair, trial, deadline)
        busy = [n for n in order if not shrinker.make_constant(n, [background])]
        for n in reversed(busy):
            is_plain = shrinker.make_constant(n, [1, -1])
            if not is_plain or n == busy[-1]:
                shrinker.thin(n, background, is_plain=is_plain)
        if shrinker.probe is not trial.probe:
            yield shrinker.probe


class _Shrinker:
    def __init__(self, pair: Comparable, trial: Trial, deadline: float) -> None:
        self.pair, self.probe, self.deadline = pair, trial.probe, deadline
        self.least = min(trial.contrast / 8, _CLEAR)

    def make_constant(self, n: int, levels: Sequence[Level]) -> bool:
        return any(self._set(n, slice(None), level) for level in levels)

    def thin(self, n: int, background: Level, *, is_plain: bool) -> None:
        """Clear halves, then halves of what is left, and so on. Then make the rest plain.

        An argument that is plain already stays so, unless one or two elements would do.
        """
        start, most = self.probe, 2 if is_plain else _MAX_PIECES
        pieces = [range(start.arguments[n].size)]
        while any(len(piece) > 1 for piece in pieces):
            pieces = [kept for piece in pieces for kept in self._halve(n, piece, background)]
            if len(pieces) > most:
                self.probe = start if is_plain else self.probe
                return
        for piece in pieces:
            plain = (level for level in (1, 0, -1, 2) if level != background)
            any(self._set(n, slice(piece.start, piece.stop), level) for level in plain)

    def _halve(self, n: int, piece: range, background: Level) -> list[range]:
        """The halves that are needed. The whole was, so if one is not, the other is."""
        if len(piece) == 1:
            return [piece]
        halves = [piece[: len(piece) // 2], piece[len(piece) // 2 :]]
        for kept, cleared in (halves, halves[::-1]):
            if self._set(n, slice(cleared.start, cleared.stop), background):
                return [kept]
        return halves

    def _set(self, n: int, part: slice, level: Level) -> bool:
        """Keep the change if the programs still differ."""
        old = self.probe.arguments[n]
        new = np.array(old, order="C")
        new.reshape(-1)[part] = scalar(level, self.pair.free_arguments[n])
        if new.tobytes() == old.tobytes():
            return True
        if self.pair.meter.work > self.deadline:
            return False
        arguments = [new if m == n else array for m, array in enumerate(self.probe.arguments)]
        (trial,) = self.pair.trials([replace(self.probe, arguments=arguments)])
        if trial is None or trial.contrast < self.least:
            return False
        self.probe = trial.probe
        return True
