"""Probe code that cannot be widened: a Python function, or a later stage that MLIR compiles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from splitred.errors import Trap
from splitred.ir import F32, INDEX, Array, Program
from splitred.ir.arithmetic import float_info
from splitred.reference.work import Exhausted, Meter
from splitred.verify.accuracy import measure
from splitred.verify.box_pair import BlackBox, BoxPair, BoxTrial
from splitred.verify.callables import PythonKernel
from splitred.verify.comparison import magnitude
from splitred.verify.constants import bands
from splitred.verify.domain import Domain
from splitred.verify.evidence import Evidence
from splitred.verify.originals import Compiled, Interpreted, Original
from splitred.verify.pair import Outcome, Trial
from splitred.verify.probes import (
    CORE_PROBES,
    EXACT,
    GIVEN,
    LONE,
    MIXED,
    OTHER_JUNK,
    RANDOM,
    SHUFFLED,
    SIZES,
    Probe,
    ordinary_probes,
    probes,
    tie_probes,
)
from splitred.verify.shrinking import simplifications
from splitred.verify.signatures import buffer_arguments, is_executable
from splitred.verify.sparsity import clutter
from splitred.verify.stages import CompiledStage, Hang
from splitred.verify.sweeps import SweepSearch
from splitred.verify.verdict import Accuracy, Difference, Status, Verdict
from splitred.verify.widening import widen_array

# Budgets of work, in rough seconds. The first probes run whatever they cost.
EXTRAS = 0.3  # extra probes are tried only below this
PROBING = 6.0
SWEEPING = 8.0
SHRINKING = 4.0

_SWEPT_ARGUMENTS = 4
_MAX_SWEEP = 4096  # probes; a longer sweep is only sampled
_SAMPLES = 64
_BLOCKS = (64, 1024)  # a dynamic reduction is made long enough to fill such blocks twice
_ANY_BITS = (EXACT, RANDOM, LONE, MIXED, SIZES)  # probes whose values' last bits do not matter
_TF32_MASK = np.uint32(0xFFFFE000)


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
        return _Verification(pair, buffer_arguments(before.function), rng).run(given)


class _Verification:
    def __init__(self, pair: BoxPair, buffers: Sequence[int], rng: np.random.Generator) -> None:
        facts = pair.original.facts
        self.pair, self.meter, self.buffers = pair, pair.meter, buffers
        self.evidence = Evidence(facts)
        named = [n for n in pair.box.landmarks if n not in facts.landmarks]
        self.domain = Domain(
            facts, rng, [n for n in named if n <= _BLOCKS[-1]] or _BLOCKS, self.meter
        )
        if isinstance(pair.original, Compiled):  # an index may be a size, and no trial can tell
            indices = [n for n, type_ in enumerate(self.domain.types) if type_ is INDEX]
            self.domain.restrict(indices, (0, 3))
            pair.free_arguments = {n: t for n, t in pair.free_arguments.items() if n not in indices}
        longest = max(itertools.chain([0], *self.domain.sizing.shapes))
        self.landmarks = [*named, *_usual_cuts(longest), *facts.landmarks]
        self.accuracy: Accuracy | None = None
        self.doubts: list[str] = []
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def run(self, arguments: Sequence[Array] | None) -> Verdict:
        given = None if arguments is None else Probe(GIVEN, "the given inputs", arguments)
        ordinary = ordinary_probes(self.domain)
        self.warnings += self.pair.original.prepare(ordinary[0], given)
        supply = self._probes(given, ordinary)
        difference = self._first_difference(itertools.islice(supply, CORE_PROBES + 3))
        difference = difference or self._planned(supply) or self._swept()
        if difference:
            return difference.verdict(self.evidence.tried)
        self._study([given, *ordinary] if given else ordinary)
        return self._agrees()

    def _probes(self, given: Probe | None, ordinary: Sequence[Probe]) -> Iterator[Probe]:
        facts, has_junk = self.pair.original.facts, self.pair.box.has_junk
        thresholds = sorted(facts.thresholds | facts.turning_points)
        between = bands(facts, facts)[1], ()
        general = probes(self.domain, self.landmarks, thresholds, between, given, has_junk=has_junk)
        first = itertools.islice(general, CORE_PROBES)
        ties = tie_probes(self.domain, thresholds)
        for probe in itertools.chain(filter(None, [given]), first, ordinary, ties, general):
            if probe.is_extra and self.meter.work > EXTRAS:
                return
            if probe.stage in (GIVEN, SHUFFLED) or not self._may_overflow(probe):
                yield _shortened(probe) if probe.stage in _ANY_BITS else probe

    def _may_overflow(self, probe: Probe) -> bool:
        """On values at the end of their range, any other formula may."""
        return not self.pair.original.is_exact and any(
            magnitude(widen_array(x, type_)).max(initial=0) > float(float_info(type_).max) / 4
            for x, type_ in zip(probe.arguments, self.domain.types)
            if not type_.is_integer and type_.bits >= 16
        )

    def _first_difference(self, supply: Iterable[Probe]) -> Difference | None:
        for probe in supply:
            (trial,) = self.pair.trials([probe])
            if trial is None:
                continue
            self.evidence.record(trial, self._uninformative(trial))
            if trial.contrast and (difference := self._confirmed(trial)):
                return difference
        return None

    def _uninformative(self, trial: BoxTrial) -> Sequence[Array]:
        """A memref that the original only reads shows nothing either."""
        masks = list(trial.blurred)
        for n, argument in enumerate(self.buffers if masks else (), len(masks) - len(self.buffers)):
            given = widen_array(trial.probe.arguments[argument], self.domain.types[argument])
            masks[n] = masks[n] | (given == trial.before[n])
        return masks

    def _confirmed(self, trial: BoxTrial) -> Difference | None:
        limit, self.meter.limit = self.meter.limit, math.inf
        if isinstance(trial.after, Hang):  # each further run would take as long
            return self.pair.failure(trial.probe, trial.after)
        if best := self.pair.difference(trial.probe):
            for probe in simplifications(self.pair, trial, self.meter.work + SHRINKING):
                if clutter(probe.arguments) <= clutter(best.probe.arguments):
                    best = self.pair.difference(probe) or best
                if clutter(best.probe.arguments) <= 2:
                    break
        self.meter.limit = limit
        return best

    def _within(self, budget: float, search: Callable[[], Difference | None]) -> Difference | None:
        """Raises `Exhausted`."""
        self.meter.limit = self.meter.work + budget
        try:
            return search()
        finally:
            self.meter.limit = math.inf

    def _planned(self, supply: Iterator[Probe]) -> Difference | None:
        try:
            return self._within(PROBING, lambda: self._first_difference(supply))
        except Exhausted:
            self.notes.append("the programs are slow to run, so the later probes were left out")
            return None

    def _swept(self) -> Difference | None:
        sizes = list(map(math.prod, self.domain.sizing.shapes))
        free = [n for n in self.pair.free_arguments if self.domain.is_free(n) and sizes[n] > 1]
        order = sorted(free, key=lambda n: -sizes[n])[:_SWEPT_ARGUMENTS]
        deadline = self.meter.work + SWEEPING
        for n in order:
            search, start = SweepSearch(self.pair, self.domain, n), self.evidence.tried.total()
            sweep = None
            try:
                self.meter.limit = deadline
                if sweep := search.densest():
                    count = sweep.stride if sweep.stride <= _MAX_SWEEP else _SAMPLES
                    if found := self._first_difference(itertools.islice(sweep.probes(), count)):
                        return found
                elif search.is_blurred and n == order[0]:
                    self.doubts.append(f"no probe was found on which a lost term of in{n} shows")
            except Exhausted:
                if sweep is None:
                    self.notes.append(f"the programs are slow to run, so in{n} was not swept")
                    return None
            finally:
                self.meter.limit = math.inf
            if sweep and (done := self.evidence.tried.total() - start) < sweep.stride:
                self.notes.append(
                    f"a lost term of in{n} shows only on sparse data, which covered"
                    f" {100 * done / sweep.stride:.2g}% of it, and the usual ends of blocks"
                )
        return None

    def _study(self, ordinary: Sequence[Probe]) -> None:
        original = self.pair.original
        if not isinstance(original, Interpreted):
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
            self.accuracy, warnings = measure(original.side, run_box, trials, None)
            self.warnings += warnings

    def _agrees(self) -> Verdict:
        original, tried = self.pair.original, dict(self.evidence.tried)
        doubts = [*self.evidence.blind_spots(), *self.doubts]
        if not tried:
            doubts = ["the original accepted none of the probes; give it inputs"]
        if isinstance(original, Interpreted) and original.side.race:
            doubts = [f"the original's result is undefined: {original.side.race}"]
        status: Status = "inconclusive" if doubts else "equal"
        reason = doubts[0] if doubts else f"no difference on {sum(tried.values())} inputs"
        notes = (*self.evidence.caveats(signed_zeros=self.pair.signed_zeros), *self.notes)
        return Verdict(status, reason, None, tried, self.accuracy, notes, tuple(self.warnings))


def _usual_cuts(extent: int) -> list[int]:
    """Where kernels tend to cut an axis: into a few equal parts, or into blocks and a tail."""
    powers = [1 << n for n in range(1, extent.bit_length())]
    parts = [
        size for count in (8, 4, 16, 2, 32, 3) for size in (-(-extent // count), extent // count)
    ]
    tails = [extent - extent % block for block in powers]
    ranked = itertools.chain(*itertools.zip_longest(parts, powers[4:], dict.fromkeys(tails)))
    return [n for n in dict.fromkeys([*ranked, *powers]) if n]


def _shortened(probe: Probe) -> Probe:
    """With f32 data that TF32 holds exactly, since GPUs multiply in it by default."""

    def shorten(x: Array) -> Array:
        if x.dtype != F32.dtype:
            return x
        return np.where(np.isfinite(x), (x.view(np.uint32) & _TF32_MASK).view(x.dtype), x)

    return replace(probe, arguments=list(map(shorten, probe.arguments)))
