"""Probe two programs in f64 within a budget, and follow up each probe on which they disagree."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from splitred.errors import BadArgument
from splitred.float_mode import ieee_mode
from splitred.ir import Array, Program
from splitred.ir.program import require_program
from splitred.reference import flat_body
from splitred.reference.arguments import checked_arguments
from splitred.reference.work import Exhausted
from splitred.split.error_bounds import error_bounds
from splitred.verify import guards
from splitred.verify.accuracy import measure
from splitred.verify.black_box.verifier import verify_black_box
from splitred.verify.constants import bands
from splitred.verify.counterexamples import CounterexampleSearch
from splitred.verify.domain import Domain, generator
from splitred.verify.evidence import Evidence
from splitred.verify.models import is_worth_dividing, verify_by_regions
from splitred.verify.pair import MAX_WIDENED, Pair, Trial
from splitred.verify.probes import (
    CORE_PROBES,
    GIVEN,
    JUNK,
    OTHER_JUNK,
    TIES,
    Probe,
    ordinary_probes,
    overflow_probe,
    probes,
    tie_probes,
)
from splitred.verify.signatures import is_executable, on_tensors
from splitred.verify.verdict import Difference, Verdict
from splitred.verify.widening import jumping_ops

# Budgets of work, in rough seconds. The first probes run whatever they cost.
EXTRAS = 0.25  # extra probes are tried only below this
PROBING = 9.0  # no batch starts that is likely to end above this
CUTOFF = 13.0  # and one that proves slower is stopped here

_BATCH_PROBES = 16
_BATCH_ELEMENTS = 1 << 19  # unless a program must step


@ieee_mode()
def verify(
    before: Program,
    after: Program | Callable[..., Any],
    *,
    inputs: Sequence[Any] | None = None,
    signed_zeros: bool = False,
    seed: int = 0,
) -> Verdict:
    """Test whether two programs compute the same results, apart from rounding.

    >>> total = sr.from_einsum("k->", (12,))
    >>> sr.verify(total, sr.split_reduction(total, 3)).status
    'equal'
    >>> sr.verify(total, lambda x: x[1:].sum()).status
    'differs'

    Both are run on many generated inputs, so they must have the same signature. `after` may be a
    Python function that takes arrays, and returns an array or a tuple of them. A program that
    `run` cannot execute, such as a vectorised or a bufferised one, is compiled with MLIR's tools.

    - `inputs`: an array for each argument, to be tried as well as the generated data.
    - `signed_zeros=True`: count +0.0 against -0.0 as a difference. By default it gets a note.
    - `seed`: the seed of the generated data.
    """
    rng = generator(seed)
    require_program(before)
    given = _given(before, inputs)
    with np.errstate(all="ignore"):
        if callable(after) or not (is_executable(before) and is_executable(after)):
            verdict = verify_black_box(before, after, given, rng, signed_zeros=signed_zeros)
        elif is_worth_dividing(pair := Pair(before, after, signed_zeros=signed_zeros)):
            verdict = verify_by_regions(pair, given, rng, partial(_verify_part, rng=rng))
        else:
            with _progress(pair) as show_progress:
                verdict = _Verification(pair, rng).run(given, show_progress)
    return replace(verdict, error_bounds=(_error_bound(before), _error_bound(after)))


def _verify_part(pair: Pair, share: float, rng: np.random.Generator) -> Verdict:
    return _Verification(pair, rng, share).run(None, lambda: None)


def _error_bound(program: Program | Callable[..., Any]) -> float | None:
    if callable(program) or not is_executable(program):
        return None
    bounds = error_bounds(Program.of(flat_body(program))).values()
    return None if None in bounds else max(filter(None, bounds), default=None)


def _given(before: Program, inputs: Sequence[Any] | None) -> list[Array] | None:
    if inputs is None:
        return None
    if isinstance(inputs, np.ndarray) and len(before.function.arg_types) == 1:
        inputs = [inputs]
    if not isinstance(inputs, list | tuple):
        raise BadArgument(f"inputs should be a list of arrays, not {type(inputs).__name__}")
    return checked_arguments(on_tensors(before).function, inputs)


def assert_equivalent(
    before: Program,
    after: Program | Callable[..., Any],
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
        if not bars and pair.meter.work > 1:
            from tqdm import tqdm

            layout = "verifying {percentage:3.0f}% |{bar}| {elapsed}"
            bars.append(tqdm(total=PROBING, bar_format=layout, leave=False, disable=None))
        for bar in bars:
            bar.update(min(pair.meter.work, 0.99 * PROBING) - bar.n)

    try:
        yield show
    finally:
        for bar in bars:
            bar.close()


class _Verification:
    """It gets `share` of the budgets for probing."""

    def __init__(self, pair: Pair, rng: np.random.Generator, share: float = 1) -> None:
        self.share = share
        before, after = pair.before.facts, pair.after.facts
        known = set(before.landmarks)
        novel = [n for n in after.landmarks if n not in known]
        self.pair, self.landmarks = pair, [*novel, *before.landmarks]
        self.domain = Domain(before, rng, novel, pair.meter)
        self.evidence, self.search = Evidence(before), CounterexampleSearch(pair, rng)

    def run(self, given: Sequence[Array] | None, show_progress: Callable[[], None]) -> Verdict:
        ordinary = ordinary_probes(self.domain)
        self._weigh_promises(ordinary[0])
        if given is not None:
            ordinary.insert(0, Probe(GIVEN, "the given inputs", given))
            self.evidence.warnings += self.pair.before.admit(ordinary[0], *self.pair.domain_checks)
        opening = [*ordinary, overflow_probe(self.domain)]
        if self.pair.before.facts.has_junk:
            opening.append(replace(ordinary[0], stage=JUNK, junk=OTHER_JUNK[0]))
        for count, outcomes in enumerate(self._batches(opening)):
            trials = list(filter(None, outcomes))
            for trial in trials:
                self.evidence.record(trial)
            if difference := self.search.follow_up(trials):
                return difference.verdict(self.evidence.tried)
            if self.pair.before.race:
                break
            if count == 0:
                self._measure_rounding(
                    outcomes[: len(ordinary)], *outcomes[len(ordinary) : len(opening)]
                )
            show_progress()
        difference = self._at_ties(ordinary[: given is not None])
        return difference.verdict(self.evidence.tried) if difference else self._agrees()

    def _at_ties(self, given: Sequence[Probe]) -> Difference | None:
        """A difference that only a tie shows is lost in f64, or passes for a near-tie's flip."""
        pair = self.pair
        if not (jumping_ops(pair.before.facts) or jumping_ops(pair.after.facts)):
            return None
        # x / 49 and x * (1 / 49) part at a tie, which counts only on inputs that the user chose.
        generated = () if pair.approximation else tie_probes(self.domain, pair.thresholds)
        search = CounterexampleSearch(pair.at_ties(), self.domain.rng)
        for probe in itertools.chain(given, generated):
            if probe.stage != GIVEN and pair.meter.work > self.share * CUTOFF:
                break
            trials = list(filter(None, search.pair.trials([probe])))
            self.evidence.tried.update(TIES for _ in trials)
            if difference := search.follow_up(trials):
                return difference
        return None

    def _weigh_promises(self, probe: Probe) -> None:
        pair = self.pair
        for side, name in ((pair.before, "the original"), (pair.after, "the program after")):
            if warning := side.broken_promise(probe, name):
                self.evidence.warnings.append(warning)
                if side is pair.before:
                    pair.domain_checks = (guards.zero_divisors,)

    def _batches(self, opening: Sequence[Probe]) -> Iterator[list[Trial | None]]:
        """The first holds all of `opening`."""
        pair, meter = self.pair, self.pair.meter
        has_junk = pair.after.facts.has_junk
        given = opening[0] if opening[0].stage == GIVEN else None
        between = bands(pair.before.facts, pair.after.facts)
        supply = probes(
            self.domain, self.landmarks, pair.thresholds, between, given, has_junk=has_junk
        )
        elements = max(1, self.domain.sizing.elements)
        size = _BATCH_ELEMENTS // elements
        if size < _BATCH_PROBES and (pair.before.must_step or pair.after.must_step):
            size = MAX_WIDENED // elements
        size = max(1, min(size, _BATCH_PROBES))
        batch = [*opening, *itertools.islice(supply, max(0, size - len(opening)))]
        done, forecast = 0, 0.0
        while batch:
            start, is_optional = meter.work, done >= len(opening) + CORE_PROBES
            try:
                if is_optional and start + forecast > self.share * PROBING:
                    raise Exhausted
                with meter.limited(self.share * CUTOFF if is_optional else math.inf):
                    trials = pair.trials(batch)
            except Exhausted:
                self.evidence.note_slowness()
                return
            done, forecast = done + len(batch), meter.work - start
            yield trials
            has_time = start < self.share * EXTRAS
            batch = [p for p in itertools.islice(supply, size) if has_time or not p.is_extra]

    def _measure_rounding(
        self, ordinary: Sequence[Trial | None], large: Trial | None, rerun: Trial | None = None
    ) -> None:
        """`rerun` is the first ordinary trial again, with other junk."""
        before, after = self.pair.before, self.pair.after
        if before.facts.float_types | after.facts.float_types:
            trials = list(filter(None, ordinary))
            self.evidence.accuracy, warnings = measure(before, after.real, trials, large)
            self.evidence.warnings += warnings
        if ordinary[0] and rerun:
            self.evidence.record_rerun(ordinary[0], rerun)

    def _agrees(self) -> Verdict:
        pair = self.pair
        if pair.approximation:
            self.evidence.notes.append(
                "bitcasts or rounded constants keep some rounding in f64, so a relative change"
                f" below {pair.approximation:.1e} counted as rounding"
            )
        troubles = self.search.doubts, self.domain.failure, pair.before.race
        verdict = self.evidence.verdict(*troubles, signed_zeros=pair.signed_zeros)
        if not pair.before.race and pair.before.facts.body == pair.after.facts.body:
            return replace(verdict, status="equal", reason="the two programs are identical")
        return verdict
