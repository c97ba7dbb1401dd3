"""Probe code that cannot be widened: a Python function, or a later stage that MLIR compiles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from splitred.errors import Trap
from splitred.ir import Array, Program
from splitred.reference.work import Exhausted, Meter
from splitred.verify.accuracy import measure
from splitred.verify.black_box.callables import PythonKernel
from splitred.verify.black_box.originals import Compiled, Interpreted, Original
from splitred.verify.black_box.pair import BlackBox, BoxPair, BoxTrial
from splitred.verify.black_box.probes import box_probes, largest_arguments, named_only_by_box
from splitred.verify.black_box.stages import CompiledStage, Hang
from splitred.verify.black_box.sweeps import SweepSearch
from splitred.verify.comparison import magnitude
from splitred.verify.domain import Domain
from splitred.verify.evidence import Evidence
from splitred.verify.pair import Outcome, Trial
from splitred.verify.probes import (
    CORE_PROBES,
    GIVEN,
    OTHER_JUNK,
    RANDOM,
    SCATTERED,
    Probe,
    ordinary_probes,
)
from splitred.verify.shrinking import simplifications
from splitred.verify.signatures import buffer_arguments, is_executable
from splitred.verify.sparsity import clutter
from splitred.verify.verdict import Difference, Verdict
from splitred.verify.widening import widen_array

# Budgets of work, in rough seconds. The first probes run whatever they cost.
EXTRAS = 0.3  # extra probes are tried only below this
PROBING = 6.0
SWEEPING = 8.0
SHRINKING = 4.0

_FIRST_PROBES = CORE_PROBES + 7  # the given ones, ordinary ones and scattered ones too
_MAX_SWEEP = 4096  # probes; a longer sweep is only sampled
_SAMPLES = 64
_BLOCKS = (64, 1024)  # a dynamic reduction is made long enough to fill such blocks twice
_VARIED = (RANDOM, SCATTERED, GIVEN)  # constants and lone values fit many a wrong formula


def verify_black_box(
    before: Program,
    after: Program | Callable[..., Any],
    given: Sequence[Array] | None,
    rng: np.random.Generator,
    *,
    signed_zeros: bool,
) -> Verdict:
    meter = Meter()
    with ExitStack() as stack:
        original: Original
        if is_executable(before):
            original = Interpreted(before, meter)
        else:
            original = Compiled(before, stack.enter_context(CompiledStage(before, before, meter)))
        box: BlackBox
        if callable(after):
            box = PythonKernel(after, before.function)
        else:
            box = stack.enter_context(CompiledStage(after, before, meter))
        pair = BoxPair(original, box, meter, signed_zeros=signed_zeros)
        return _BoxVerification(pair, buffer_arguments(before.function), rng).run(given)


class _BoxVerification:
    def __init__(self, pair: BoxPair, buffers: Sequence[int], rng: np.random.Generator) -> None:
        self.pair, self.meter, self.buffers = pair, pair.meter, buffers
        self.evidence = Evidence(pair.original.facts)
        lengths = [n for n in named_only_by_box(pair) if n <= _BLOCKS[-1]] or _BLOCKS
        self.domain = Domain(pair.original.facts, rng, lengths, self.meter)
        if pair.possible_sizes:
            self.domain.restrict(pair.possible_sizes, (0, 3))
        self.doubts: list[str] = []
        self.blurred: set[int] = set()  # the results that were so on some varied data
        self.sharp: set[int] = set()  # and those that were not
        self.special: Difference | None = None  # one that took a NaN or an infinity

    def run(self, arguments: Sequence[Array] | None) -> Verdict:
        given = None if arguments is None else Probe(GIVEN, "the given inputs", arguments)
        ordinary = ordinary_probes(self.domain)
        self.evidence.warnings += self.pair.original.prepare(ordinary[0], given)
        supply = itertools.takewhile(
            lambda probe: not probe.is_extra or self.meter.work <= EXTRAS,
            box_probes(self.pair, self.domain, given, ordinary),
        )
        difference = self._first_difference(itertools.islice(supply, _FIRST_PROBES))
        if difference := difference or self._planned(supply) or self._swept():
            return difference.verdict(self.evidence.tried)
        if self.special:
            verdict = self.special.verdict(self.evidence.tried)
            return replace(verdict, notes=("no difference was found on finite inputs",))
        self._measure_rounding([given, *ordinary] if given else ordinary)
        return self._agrees()

    def _first_difference(self, supply: Iterable[Probe]) -> Difference | None:
        """Libraries part ways on NaN and infinities, so a difference there ends no search."""
        for probe in supply:
            if self.special and not _is_finite(probe):
                continue
            (trial,) = self.pair.trials([probe])
            if trial is None:
                continue
            self._record(trial)
            if trial.contrast and (difference := self._confirmed(trial)):
                is_final = probe.stage == GIVEN or isinstance(trial.after, Trap)
                if is_final or _is_finite(difference.probe):
                    return difference
                self.special = self.special or difference
        return None

    def _record(self, trial: BoxTrial) -> None:
        """A memref that the original only reads shows nothing, as if it were blurred."""
        masks = list(trial.blurred)
        if trial.probe.stage in _VARIED:
            for n, (mask, result) in enumerate(zip(masks, trial.before)):
                self.blurred.update([n] * bool(mask.any()))
                self.sharp.update([n] * bool((~mask & (magnitude(result) > 0)).any()))
        if trial.probe.stage == GIVEN and any(mask.any() for mask in masks):
            self.evidence.notes.append("on the given inputs, rounding could explain any result")
        if masks:
            for n, argument in enumerate(self.buffers, len(masks) - len(self.buffers)):
                given = widen_array(trial.probe.arguments[argument], self.domain.types[argument])
                masks[n] = masks[n] | (given == trial.before[n])
        self.evidence.record(trial, masks)

    def _confirmed(self, trial: BoxTrial) -> Difference | None:
        if isinstance(trial.after, Hang):  # each further run would take as long
            return self.pair.failure(trial.probe, trial.after)
        with self.meter.limited(math.inf):
            if best := self.pair.difference(trial.probe):
                for probe in simplifications(self.pair, trial, self.meter.work + SHRINKING):
                    if clutter(probe.arguments) <= clutter(best.probe.arguments):
                        best = self.pair.difference(probe) or best
                    if clutter(best.probe.arguments) <= 2:
                        break
        return best

    def _planned(self, supply: Iterator[Probe]) -> Difference | None:
        try:
            with self.meter.limited(self.meter.work + PROBING):
                return self._first_difference(supply)
        except Exhausted:
            self.evidence.note_slowness()
            return None

    def _swept(self) -> Difference | None:
        order, deadline = largest_arguments(self.pair, self.domain), self.meter.work + SWEEPING
        for n in order:
            search, start = SweepSearch(self.pair, self.domain, n), self.evidence.tried.total()
            sweep = None
            with suppress(Exhausted), self.meter.limited(deadline):
                if sweep := search.densest():
                    count = sweep.stride if sweep.stride <= _MAX_SWEEP else _SAMPLES
                    if found := self._first_difference(itertools.islice(sweep.probes(), count)):
                        return found
                elif search.is_blurred and n == order[0]:
                    self.doubts.append(f"no probe was found on which a lost term of in{n} shows")
            if sweep is None and self.meter.work > deadline:
                self.evidence.notes.append(f"the programs are slow to run, so in{n} was not swept")
                return None
            if sweep and (done := self.evidence.tried.total() - start) < sweep.stride:
                self.evidence.notes.append(
                    f"a lost term of in{n} shows only on sparse data, which covered"
                    f" {100 * done / sweep.stride:.2g}% of it, and the usual ends of blocks"
                )
        return None

    def _measure_rounding(self, ordinary: Sequence[Probe]) -> None:
        original = self.pair.original
        if original.side is None:
            return
        outcomes = zip(ordinary, original.expected(ordinary))
        trials = [Trial(p, out, out, 0, 0) for p, out in outcomes if not isinstance(out, Trap)]
        if trials and original.facts.has_junk:
            probe = replace(trials[0].probe, junk=OTHER_JUNK[0])
            if not isinstance(again := original.expected([probe])[0], Trap):
                self.evidence.record_rerun(trials[0], replace(trials[0], before=again))

        def run_box(_: Sequence[Probe]) -> list[Outcome]:
            return [self.pair.run_box(trial.probe, trial.before) for trial in trials]

        if original.facts.float_types:
            self.evidence.accuracy, warnings = measure(original.side, run_box, trials, None)
            self.evidence.warnings += warnings

    def _agrees(self) -> Verdict:
        side = self.pair.original.side
        if self.domain.extents.free:
            self.evidence.notes.append(f"no dynamic extent above {self.domain.long:,} was drawn")
        doubts = self.doubts + [
            f"on varied data, rounding could explain any value of out{n}"
            for n in sorted(self.blurred - self.sharp)
        ]
        troubles = doubts, self.domain.failure, side and side.race
        return self.evidence.verdict(*troubles, signed_zeros=self.pair.signed_zeros)


def _is_finite(probe: Probe) -> bool:
    return all(np.isfinite(x).all() for x in probe.arguments)
