"""Probe two programs in f64 within a budget, and follow up each probe on which they disagree."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from splitred.errors import BadArgument, Trap
from splitred.ir import Array, Program
from splitred.reference.arguments import checked_arguments
from splitred.reference.tensors import DEFAULT_JUNK
from splitred.verify import guards
from splitred.verify.accuracy import measure
from splitred.verify.comparison import distance
from splitred.verify.domain import Domain, generator
from splitred.verify.evidence import Evidence
from splitred.verify.pair import Pair, Trial
from splitred.verify.probes import (
    GIVEN,
    JUNK,
    OTHER_JUNK,
    Probe,
    ordinary_probes,
    overflow_probe,
    probes,
)
from splitred.verify.rounding import APPROXIMATION_ULPS, examine, is_steady
from splitred.verify.shrinking import simplifications
from splitred.verify.sparsity import clutter
from splitred.verify.verdict import Difference, Verdict

# Budgets of effort, in rough seconds.
PROBING = 9.0
EXTRAS = 0.25  # extra probes are tried only below this
SHRINKING = 6.0  # in all
POLISHING = 0.3  # to simplify further what is already a counterexample

_CORE_PROBES = 9  # these run whatever they cost
_BATCH_PROBES = 16
_BATCH_ELEMENTS = 1 << 24
_FOLLOW_UPS = 4  # disagreements that are shrunk although they show nothing at the real precision


def verify(
    before: Program,
    after: Program,
    *,
    inputs: Sequence[Any] | None = None,
    signed_zeros: bool = False,
    seed: int = 0,
) -> Verdict:
    """Judge by execution whether two programs with one signature compute the same but for rounding.

    `inputs` holds one array for each argument, to be tried beside the generated data. With
    `signed_zeros`, +0.0 against -0.0 is a difference and not just a note.
    """
    rng = generator(seed)
    pair = Pair(before, after, signed_zeros=signed_zeros)
    if isinstance(inputs, np.ndarray) and len(before.function.arg_types) == 1:
        inputs = [inputs]
    if inputs is not None and not isinstance(inputs, list | tuple):
        raise BadArgument(f"inputs should be a list of arrays, not {type(inputs).__name__}")
    given = None if inputs is None else checked_arguments(before.function, inputs)
    with np.errstate(all="ignore"), _progress(pair) as show_progress:
        return _Verification(pair, rng, show_progress).run(given)


def assert_equivalent(
    before: Program,
    after: Program,
    *,
    inputs: Sequence[Any] | None = None,
    signed_zeros: bool = False,
    seed: int = 0,
) -> None:
    """Raise `AssertionError` with the report of `verify`, unless it says "equal"."""
    __tracebackhide__ = True
    verdict = verify(before, after, inputs=inputs, signed_zeros=signed_zeros, seed=seed)
    if not verdict:
        raise AssertionError(str(verdict))


@contextmanager
def _progress(pair: Pair) -> Iterator[Callable[[], None]]:
    """A bar on a terminal's standard error, once a run has proved long."""
    bars: list[Any] = []

    def show() -> None:
        if not bars and pair.meter.effort > 1:
            from tqdm import tqdm

            layout = "verifying {percentage:3.0f}% |{bar}| {elapsed}"
            bars.append(tqdm(total=PROBING, bar_format=layout, leave=False, disable=None))
        for bar in bars:
            bar.update(min(pair.meter.effort, 0.99 * PROBING) - bar.n)

    try:
        yield show
    finally:
        for bar in bars:
            bar.close()


class _Verification:
    def __init__(
        self, pair: Pair, rng: np.random.Generator, show_progress: Callable[[], None]
    ) -> None:
        self.pair, self.rng, self.show_progress = pair, rng, show_progress
        before, after = pair.before.survey, pair.after.survey
        novel = [n for n in after.landmarks if n not in set(before.landmarks)]
        self.landmarks = [*novel, *before.landmarks]
        self.domain = Domain(before, rng, novel, pair.meter)
        self.evidence = Evidence(before)
        self.is_identical = before.body == after.body
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.doubts: list[str] = []
        self.shrinking_left, self.follow_ups_left = SHRINKING, _FOLLOW_UPS

    def run(self, given: Sequence[Array] | None) -> Verdict:
        pair = self.pair
        ordinary = ordinary_probes(self.domain)
        if given is not None:
            ordinary.insert(0, Probe(GIVEN, "the given inputs", given))
            self._require_accepted(ordinary[0])
        self._weigh_promises(ordinary[0])
        opening = [*ordinary, overflow_probe(self.domain)]
        if pair.before.survey.has_junk:
            opening.append(replace(ordinary[0], stage=JUNK, junk=OTHER_JUNK[0]))
        accuracy = None
        for count, batch in enumerate(self._batches(opening)):
            trials = pair.trials(batch)
            for trial in filter(None, trials):
                self.evidence.record(trial)
            if difference := self._follow_up(list(filter(None, trials))):
                return self._differs(difference)
            if count == 0:
                plain, (large, *rest) = trials[: len(ordinary)], trials[len(ordinary) :]
                accuracy, warnings = measure(pair, list(filter(None, plain)), large)
                self.warnings += warnings
                if pair.before.survey.has_junk:
                    self._check_initialised(plain[0], rest[0])
            self.show_progress()
        return replace(self._agrees(), accuracy=accuracy)

    def _require_accepted(self, probe: Probe) -> None:
        (outcome,) = self.pair.before.real([probe])
        if isinstance(outcome, Trap):
            message = f"the original fails on the given inputs: {outcome.message}"
            raise BadArgument(message, outcome.place)

    def _weigh_promises(self, probe: Probe) -> None:
        """Promises that plain data breaks would rule out every probe."""
        pair = self.pair
        for side, name in ((pair.before, "the original"), (pair.after, "the program after")):
            if not side.makes_promises:
                continue
            (outcome,) = side.wide([probe], guards.promises)
            if isinstance(outcome, Trap) and not isinstance(side.wide([probe])[0], Trap):
                self.warnings.append(
                    f"on {probe.label} in {name}, {outcome.message.partition(': ')[2]}, so a"
                    " compiler may give it any result; it was run as if it made no promise"
                )
                if side is pair.before:
                    pair.domain_checks = (guards.zero_divisors,)

    def _check_initialised(self, first: Trial | None, again: Trial | None) -> None:
        for n, (a, b) in enumerate(zip(first.before, again.before) if first and again else ()):
            if a.shape != b.shape or distance(a, b).any():
                self.doubts.append(f"the original's out{n} depends on the junk in a tensor.empty")

    def _batches(self, opening: list[Probe]) -> Iterator[list[Probe]]:
        """Ops that must step take a batch in little more time than one probe."""
        pair, meter = self.pair, self.pair.meter
        has_junk = pair.after.survey.has_junk
        supply = probes(self.domain, self.landmarks, pair.thresholds, has_junk=has_junk)
        size = max(1, min(_BATCH_PROBES, _BATCH_ELEMENTS // max(1, self.domain.sizing.elements)))
        batch = [*opening, *itertools.islice(supply, max(0, size - len(opening)))]
        drawn = len(batch) - len(opening)
        while batch:
            start = meter.effort
            yield batch
            if drawn >= _CORE_PROBES and 2 * meter.effort - start > PROBING:
                return
            batch = list(itertools.islice(supply, size))
            drawn += size
            if meter.effort > EXTRAS or drawn > 1000:
                batch = [probe for probe in batch if not probe.is_extra]

    def _follow_up(self, trials: Sequence[Trial]) -> Difference | None:
        """The plainest disagreements first."""
        suspects = [trial for trial in trials if trial.contrast]
        suspects.sort(key=lambda trial: (trial.probe.junk != DEFAULT_JUNK, -trial.contrast))
        faint = APPROXIMATION_ULPS * self.pair.approximation
        for trial in suspects:
            if trial.contrast < faint and not self.follow_ups_left:
                continue
            if is_steady(self.pair, trial, self.rng) and (difference := self._investigate(trial)):
                return difference
            self.show_progress()
        return None

    def _investigate(self, trial: Trial) -> Difference | None:
        pair, meter = self.pair, self.pair.meter
        finding = examine(pair, trial.probe, self.rng)
        best = finding if isinstance(finding, Difference) else None
        may_hide = finding == "unseen" or pair.approximation
        if best is None and not (may_hide and self.follow_ups_left):
            if finding == "unseen":
                self._doubt(trial)
            return None
        self.follow_ups_left -= best is None
        start = meter.effort
        free = [n for n in range(len(trial.probe.arguments)) if self._may_shrink(n)]
        for probe in simplifications(pair, trial, free, start + self.shrinking_left):
            if best is None or clutter(probe.arguments) <= clutter(best.probe.arguments):
                found = examine(pair, probe, self.rng)
                best = found if isinstance(found, Difference) else best
                if found is best and (
                    clutter(probe.arguments) <= 2 or meter.effort > start + POLISHING
                ):
                    break
            self.show_progress()
        self.shrinking_left -= meter.effort - start
        if best is None and finding == "unseen":
            self._doubt(trial)
        return best

    def _may_shrink(self, n: int) -> bool:
        sizes = self.pair.before.survey.sizing_arguments | self.pair.after.survey.sizing_arguments
        return n not in sizes

    def _doubt(self, trial: Trial) -> None:
        self.doubts.append(
            f"in f64 the programs differ on {trial.probe.label}, by {trial.contrast:.1e} of the"
            " result, but no input was found that shows it at their real precision"
        )

    def _differs(self, difference: Difference) -> Verdict:
        probe = difference.probe
        notes = [f"first seen on {probe.label}"]
        if probe.junk != DEFAULT_JUNK:
            notes.append(f"each byte of an empty tensor was {probe.junk:#04x} in this run")
        arguments = tuple(np.array(array) for array in probe.arguments)
        tried = dict(self.evidence.tried)
        return Verdict("differs", difference.description, arguments, tried, notes=tuple(notes))

    def _agrees(self) -> Verdict:
        tried, notes = dict(self.evidence.tried), list(self._notes())
        doubts = [*self.doubts, *map(_so_blind, self.evidence.blind_spots())]
        if not tried:
            cause = self.domain.failure or "each made it divide by zero or break a promise"
            doubts = [f"the original accepted none of the probes ({cause}); give it inputs"]
        count = sum(tried.values())
        verdict = Verdict("equal", f"no difference on {count} inputs", None, tried)
        if self.is_identical:
            verdict = replace(verdict, reason="the two programs are identical")
        elif doubts:
            verdict = replace(verdict, status="inconclusive", reason=doubts[0])
        return replace(verdict, notes=tuple(notes), warnings=tuple(self.warnings))

    def _notes(self) -> Iterator[str]:
        if self.evidence.has_opposite_zeros and not self.pair.signed_zeros:
            yield "the sign of a zero result can differ; --signed-zeros makes that a difference"
        if self.pair.approximation:
            yield (
                "bitcasts or rounded constants keep some rounding in f64, so a relative change"
                f" below {APPROXIMATION_ULPS * self.pair.approximation:.1e} counted as rounding"
            )


def _so_blind(sameness: str) -> str:
    return f"{sameness}, so none could have shown a lost term"
