"""An original and a black box: where the box's results are further off than rounding explains."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from splitred.errors import Trap
from splitred.ir import F32, INDEX, Array, ScalarType
from splitred.reference.work import Meter, work_of
from splitred.verify.black_box.originals import Original
from splitred.verify.black_box.perturbation import unit_roundoff
from splitred.verify.comparison import distance, magnitude
from splitred.verify.data import cast
from splitred.verify.pair import Outcome, Trial
from splitred.verify.probes import Probe
from splitred.verify.rounding import first_difference, structural
from splitred.verify.verdict import Difference
from splitred.verify.widening import widen_array

_MARGIN = 4  # the tolerance is so many times the furthest that a variant strays
_QUICK = 3  # variants that a search goes by; what it finds is held against all
_BLURRED = 1 / 2  # of a result's largest element: a tolerance under which it shows nothing
_CALL = 1e-3  # the work of calling a box, beside copying its arrays


class BlackBox(Protocol):
    """Code that can only be run, and only in the program's own types."""

    name: str
    has_junk: bool  # whether a probe's junk reaches it

    @property
    def landmarks(self) -> tuple[int, ...]:
        """The positions that its text names."""

    def __call__(self, probe: Probe, shapes: Sequence[tuple[int, ...]]) -> list[Array] | Trap:
        """`shapes` are the expected results', for code that wants room for them."""


@dataclass(frozen=True)
class BoxTrial(Trial):
    """For each result, where the box is `wrong`, and where it is `blurred`: anything would pass."""

    wrong: Sequence[Array] = ()
    blurred: Sequence[Array] = ()


class BoxPair:
    def __init__(
        self, original: Original, box: BlackBox, meter: Meter, *, signed_zeros: bool
    ) -> None:
        self.original, self.box, self.meter, self.signed_zeros = original, box, meter, signed_zeros
        body, sizes = original.facts.body, original.facts.sizing_arguments
        self.result_types = [value.type.element for value in body.yields]
        types = [arg.type.element for arg in body.args]
        # An index may be a size, and without the reference no trial can tell.
        self.possible_sizes = [n for n, t in enumerate(types) if t is INDEX and not original.side]
        self.free_arguments: dict[int, ScalarType] = {
            n: t for n, t in enumerate(types) if n not in (*sizes, *self.possible_sizes)
        }

    def trials(self, probes: Sequence[Probe], *, quick: bool = True) -> list[BoxTrial | None]:
        """`None` is for a probe outside the original's domain."""
        start = self.meter.work
        outcomes = self.original.expected(probes)
        share = (self.meter.work - start) / len(probes)
        return [
            None if isinstance(expected, Trap) else self._trial(probe, expected, share, quick)
            for probe, expected in zip(probes, outcomes)
        ]

    def difference(self, probe: Probe) -> Difference | None:
        (trial,) = self.trials([probe], quick=False)
        if trial is None or not trial.contrast:
            return None
        (real,) = self.original.real([probe])
        if isinstance(real, Trap):
            return None
        if isinstance(trial.after, Trap):
            return self.failure(probe, trial.after)
        if not trial.wrong:
            return structural(probe, real, trial.after)
        for n, (wrong, was, now) in enumerate(zip(trial.wrong, real, trial.after)):
            if was.shape == now.shape and (shown := wrong & (self._gap(was, now) > 0)).any():
                return first_difference(probe, n, shown, (was, now), self.result_types[n])
        return None

    def failure(self, probe: Probe, trap: Trap) -> Difference:
        return Difference(probe, f"{self.box.name} fails where the original does not: {trap}")

    def run_box(self, probe: Probe, expected: Sequence[Array]) -> Outcome:
        outcome = self.box(probe, [result.shape for result in expected])
        self.meter.work += _CALL + work_of((), sum(x.size for x in probe.arguments), copies=5)
        if isinstance(outcome, Trap):
            return outcome
        return list(map(widen_array, outcome, self.result_types))

    def tolerances(
        self, probe: Probe, expected: Sequence[Array], gaps: Sequence[Array], *, quick: bool = True
    ) -> list[Array]:
        """For each element, how far a right result can be from the expected one.

        They grow with each variant, so none is run once they cover all of `gaps`.
        """
        limits = [np.zeros(result.shape) for result in expected]
        variants = self.original.variants(probe, expected)
        variants = itertools.islice(variants, _QUICK if quick else None)
        while any((gap > limit).any() for gap, limit in zip(gaps, limits)):
            if (variant := next(variants, None)) is None:
                break
            if isinstance(variant, Trap) or structural(probe, expected, variant):
                return [np.full(result.shape, np.inf) for result in expected]
            for n, (exact, other) in enumerate(zip(expected, variant)):
                stray = self._gap(exact, other)
                floor = self._floor(exact, self.result_types[n])
                limits[n] = np.maximum(limits[n], np.where(stray > 0, _MARGIN * stray + floor, 0))
        return limits

    def _floor(self, exact: Array, type_: ScalarType) -> Array | float:
        """An inexact result is rounded once more, and may be formed beside its largest element."""
        if type_.is_integer:
            return 0.0
        sizes, unit = magnitude(exact), unit_roundoff(type_)
        return 2 * unit * sizes + min(unit, unit_roundoff(F32)) * float(sizes.max(initial=0))

    def _gap(self, a: Array, b: Array) -> Array:
        return distance(a, b, signed_zeros=self.signed_zeros)

    def _trial(self, probe: Probe, expected: list[Array], work: float, quick: bool) -> BoxTrial:
        start = self.meter.work - work
        got = self.run_box(probe, expected)
        if isinstance(got, Trap) or structural(probe, expected, got):
            return BoxTrial(probe, expected, got, 1.0, self.meter.work - start)
        gaps = []
        for exact, result, type_ in zip(expected, got, self.result_types):
            rounded = widen_array(cast(exact, type_), type_)
            gaps.append(np.where(self._gap(rounded, result) == 0, 0.0, self._gap(exact, result)))
        limits = self.tolerances(probe, expected, gaps, quick=quick)
        wrong, blurred, contrast = [], [], 0.0
        for exact, result, gap, limit in zip(expected, got, gaps, limits):
            wrong.append(gap > limit)
            blurred.append((gap > 0) & (limit > _BLURRED * magnitude(exact).max(initial=0)))
            if worst := float(np.where(wrong[-1], gap, 0).max(initial=0)):
                largest = float(magnitude(exact, result).max())
                contrast = max(contrast, worst / largest if worst < largest else 1.0)
        return BoxTrial(probe, expected, got, contrast, self.meter.work - start, wrong, blurred)
